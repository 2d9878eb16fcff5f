"""Formats the periods and intervals that pandas stores in Arrow, without importing pandas."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdci.readers.tables.arrow_text import TEXT, format_values, map_distinct
from kdci.readers.tables.arrow_types import decode_array

_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
# numpy's unit for each frequency. Upper-case letters for units below a day are from pandas 1.
_UNITS = {
    **dict.fromkeys(("Y", "A"), "Y"),
    **dict.fromkeys(("min", "T"), "m"),
    **{unit: unit for unit in ("M", "D", "h", "s", "ms", "us", "ns")},
    **{"H": "h", "S": "s", "L": "ms", "U": "us", "N": "ns"},
}


class PandasExtensions:
    """The columns of a schema that have an extension type of pandas."""

    def __init__(self, schema: pa.Schema) -> None:
        formatters = ((field.name, _find_formatter(field)) for field in schema)
        self.formatters = {name: formatter for name, formatter in formatters if formatter}

    def format_schema(self, schema: pa.Schema) -> pa.Schema:
        for name in self.formatters:
            for index in schema.get_all_field_indices(name):
                schema = schema.set(index, pa.field(name, TEXT))
        return schema

    def format_column(self, name: str, array: pa.Array) -> pa.Array:
        formatter = self.formatters.get(name)
        return formatter(decode_array(array)) if formatter else array

    def format_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if not self.formatters or not (names := batch.schema.names):
            return batch
        return pa.record_batch([*map(self.format_column, names, batch.columns)], names=names)


def _find_formatter(field: pa.Field) -> Callable[[pa.Array], pa.Array] | None:
    # A type that pandas has not registered appears as its storage type, with metadata.
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    serialized = metadata.get(b"ARROW:extension:metadata")
    if isinstance(field.type, pa.ExtensionType):
        name, serialized = field.type.extension_name, field.type.__arrow_ext_serialize__()
    if name == "pandas.period":
        format_period = partial(_format_period, json.loads(serialized or "{}").get("freq", ""))
        return lambda ordinals: map_distinct(ordinals, format_period)
    if name == "pandas.interval":
        return partial(_format_intervals, json.loads(serialized or "{}").get("closed"))
    return None


def _format_period(frequency: str, ordinal: int) -> str:
    base, _, anchor = frequency.lstrip("0123456789").partition("-")
    if base == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    if base == "W" and anchor in _WEEKDAYS:
        last_day = 7 * ordinal - 4 + (_WEEKDAYS.index(anchor) + 1) % 7
        return f"{np.datetime64(last_day - 6, 'D')}/{np.datetime64(last_day, 'D')}"
    if base == "B":
        return str(np.busday_offset("1970-01-01", ordinal))
    if base not in _UNITS:
        raise pa.ArrowNotImplementedError(f"the period frequency {frequency!r} is not supported")
    text = str(np.array(ordinal).astype(f"datetime64[{_UNITS[base]}]")).replace("T", " ")
    return f"{text}:00" if _UNITS[base] == "h" else text


def _format_intervals(closed: str | None, intervals: pa.Array) -> pa.Array:
    left, right = (
        map_distinct(bounds, repr) if pa.types.is_floating(bounds.type) else format_values(bounds)
        for bounds in intervals.flatten()
    )
    opening, comma, closing, separator = (
        pa.scalar(text, TEXT)
        for text in ("(["[closed in ("left", "both")], ", ", ")]"[closed in ("right", "both")], "")
    )
    texts = pc.binary_join_element_wise(opening, left, comma, right, closing, separator)
    return pc.if_else(intervals.is_valid(), texts, None)
