"""Converts pandas columns to Arrow without coercing the values of mixed-type columns."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kdci.readers.tables.arrow_text import format_decimal
from kdci.readers.tables.arrow_types import VARIANT_FIELD, get_item_type
from kdci.readers.tables.item_types import BIG_INTEGER

# Arrow would convert these types, including pd.cut's bins, to their underlying numbers.
_FORMATTED_BY_PANDAS = (pd.Interval, pd.Period, timedelta, np.timedelta64)
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def convert_column(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if str(column.dtype).startswith(("interval", "period", "timedelta")):
        column = column.astype("category")
    if isinstance(column.dtype, pd.CategoricalDtype):
        indices, used = pd.factorize(column.array)
        categories = pd.Series(used.categories.take(used.codes))
        is_plain = categories.dtype.kind in "biufM" or categories.dtype == "str"
        values = pa.array(categories) if is_plain else _convert_objects(categories.tolist())
        return values.take(pa.array(indices, mask=indices < 0))
    if column.dtype == object and pd.api.types.infer_dtype(column) == "mixed-integer":
        return _convert_objects(column.tolist())
    with suppress(*_CONVERSION_ERRORS):
        array = pa.array(column, from_pandas=True)
        # Among objects, Arrow infers these two types only if all values have them. For others it
        # coerces: True to 1.0 among floats, or 5 to a date among dates.
        if column.dtype != object or get_item_type(array.type) in (pa.string(), pa.int64()):
            return array
    return _convert_objects(column.tolist())


def _convert_objects(values: list[Any]) -> pa.Array:
    indices_by_type = defaultdict(list)
    for index in np.flatnonzero(pd.Series(values, dtype=object).notna()).tolist():
        value = values[index]
        is_naive = getattr(value, "tzinfo", None) is None
        indices_by_type[type(value), is_naive, _has_nanoseconds(value)].append(index)
    groups = list(indices_by_type.values())
    if groups and all(_is_collection(cls) for cls, *_ in indices_by_type):
        groups = [sorted(chain.from_iterable(groups))]
    fields = []
    for indices in groups:
        positions = np.full(len(values), -1)
        positions[indices] = np.arange(len(indices))
        array = _convert_uniform([values[index] for index in indices])
        fields.append(array.take(pa.array(positions, mask=positions < 0)))
    if len(fields) > 1:
        return pa.StructArray.from_arrays(fields, [VARIANT_FIELD] * len(fields))
    return fields[0] if fields else pa.nulls(len(values))


def _has_nanoseconds(value: Any) -> bool:
    return isinstance(value, pd.Timestamp) and value.nanosecond != 0


def _is_collection(cls: type) -> bool:
    return issubclass(cls, Collection) and not issubclass(cls, str | bytes | bytearray | Mapping)


def _convert_uniform(values: list[Any]) -> pa.Array:
    """Convert non-null `values` that all have one type or are all collections."""
    if _is_collection(type(values[0])):
        offsets = np.cumsum([0, *map(len, values)])
        return pa.LargeListArray.from_arrays(
            offsets, _convert_objects([*chain.from_iterable(values)])
        )
    if isinstance(values[0], Mapping):
        return pa.repeat(pa.scalar({}, pa.struct([])), len(values))
    if _has_nanoseconds(values[0]):  # Arrow would infer microseconds
        return pa.array(values, pa.timestamp("ns", values[0].tzinfo))
    if isinstance(values[0], timedelta | np.timedelta64):
        values = list(map(pd.Timedelta, values))
    if not isinstance(values[0], _FORMATTED_BY_PANDAS):
        for arrow_type in (None, BIG_INTEGER):
            with suppress(*_CONVERSION_ERRORS):
                return pa.array(values, arrow_type)
    if isinstance(values[0], Decimal):
        values = list(map(format_decimal, map(str, values)))
    # A lone surrogate becomes invalid UTF-8, which is reported if the column is used.
    return pa.array([str(value).encode(errors="surrogatepass") for value in values]).view(
        pa.string()
    )
