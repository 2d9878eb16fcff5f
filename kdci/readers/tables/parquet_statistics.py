"""Tests the conditions of --where against the statistics of Parquet row groups."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from kdci.datatypes.conditions import Condition, can_match, can_match_range
from kdci.readers.tables.arrow_text import format_values
from kdci.readers.tables.arrow_types import decode_type

# The types whose labels have the order of their statistics: by byte, and by value.
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.bool_())
_VALUE_PREDICATES = (
    pa.types.is_integer,
    pa.types.is_float32,
    pa.types.is_float64,
    pa.types.is_decimal,
    pa.types.is_date32,
    pa.types.is_timestamp,
)


def create_row_group_test(
    file: pq.ParquetFile, conditions: Mapping[str, Sequence[Condition]]
) -> Callable[[pq.RowGroupMetaData], bool]:
    """Return a function that is False only for a row group in which no row meets `conditions`."""
    if not conditions:
        return lambda _: True
    schema = file.schema_arrow
    columns = [
        (index, decode_type(schema.field(name).type), conditions[name])
        for index, (name, *nested) in enumerate(file.reader.column_paths)
        if name in conditions and not nested
    ]
    return lambda group: all(
        _can_match_chunk(group.column(index), *arguments) for index, *arguments in columns
    )


def _can_match_chunk(
    chunk: pq.ColumnChunkMetaData, data_type: pa.DataType, conditions: Sequence[Condition]
) -> bool:
    if (statistics := chunk.statistics) is None:
        return True
    if statistics.has_null_count and statistics.null_count == chunk.num_values:
        return can_match(conditions, "")
    is_text = data_type in _TEXT_TYPES
    if not statistics.has_min_max or not (is_text or any(p(data_type) for p in _VALUE_PREDICATES)):
        return True
    try:
        # `datetime` has no nanoseconds.
        is_raw = getattr(data_type, "unit", None) == "ns"
        if is_raw and "nanoseconds" not in str(statistics.logical_type):
            return True
        bounds = (
            [statistics.min_raw, statistics.max_raw] if is_raw else [statistics.min, statistics.max]
        )
        minimum, maximum = format_values(pa.array(bounds, data_type)).to_pylist()
    except pa.ArrowException, OverflowError, TypeError, ValueError:
        return True
    # NaN is a missing value that the statistics do not count.
    has_missing = not statistics.has_null_count or statistics.null_count > 0
    has_missing |= pa.types.is_floating(data_type)
    if not is_text and not (minimum and maximum):
        return True
    return can_match_range(conditions, minimum, maximum, is_text=is_text, has_missing=has_missing)
