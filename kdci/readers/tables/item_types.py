"""Restores the types of the labels that came from Arrow's columns."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kdci.readers.tables.arrow_spool import BatchSpool
from kdci.readers.tables.arrow_text import TEXT
from kdci.readers.tables.arrow_types import decode_array, is_number, is_variant
from kdci.runtime.tempdir import TempDir

# The type for Python integers that exceed 64 bits.
BIG_INTEGER = pa.decimal256(76, 0)
_TEXT_TYPES = (pa.string(), TEXT, pa.string_view())


def find_common_type(data_types: Collection[pa.DataType]) -> pa.DataType | None:
    """Return a type that restores the labels of all `data_types`, if there is one."""
    merged = {
        pa.float64() if is_number(data_type) else TEXT if data_type in _TEXT_TYPES else data_type
        for data_type in data_types
        if data_type != pa.null()
    } or {TEXT}
    return merged.pop() if len(merged) == 1 and not any(map(is_variant, merged)) else None


def parse_labels(labels: list[str], data_type: pa.DataType) -> list[Any]:
    """Return the values of type `data_type`. A label that Arrow cannot parse stays text."""
    if is_number(data_type) or data_type == BIG_INTEGER:
        return [int(label) if label.lstrip("-").isdigit() else float(label) for label in labels]
    if pa.types.is_decimal(data_type):
        return list(map(Decimal, labels))
    if pa.types.is_duration(data_type):
        return list(map(_parse_duration, labels))
    if data_type in _TEXT_TYPES or pa.types.is_fixed_size_binary(data_type):
        return labels
    try:
        return list(pa.array(labels, TEXT).cast(data_type).to_pylist())
    except pa.ArrowException, ValueError, OverflowError:
        return (
            labels if len(labels) < 2 else [parse_labels([label], data_type)[0] for label in labels]
        )


def _parse_duration(label: str) -> timedelta | str:
    """Invert `format_duration`. A label with nanoseconds, which `timedelta` lacks, stays text."""
    match = re.fullmatch(r"(-?\d{1,9}) days \+?(\d\d):(\d\d):(\d\d(?:\.\d{6})?)", label)
    if not match:
        return label
    days, hours, minutes, seconds = map(float, match.groups())
    return timedelta(days, seconds, minutes=minutes, hours=hours)


class TypeLog:
    """The distinct labels of each batch with their type, for items that have several types."""

    def __init__(self, temp_dir: TempDir) -> None:
        self._spool = BatchSpool(temp_dir)

    def record(self, values: pa.Array, texts: pa.Array) -> None:
        if is_variant(values.type):
            for field in values.flatten():
                self.record(field, texts.filter(field.is_valid()))
            return
        labels = pc.utf8_trim_whitespace(texts.unique())
        typed_nulls = pa.nulls(len(labels), decode_array(values[:0]).type)
        self._spool.append(pa.record_batch({"label": labels, "type": typed_nulls}))

    def restore_labels(self, labels: list[str]) -> list[Any]:
        """Return `labels` with their types. Text labels, and those with equal values, stay text."""
        labels_by_type: dict[pa.DataType, set[str]] = {}
        requested = pa.array(labels, TEXT)
        for batch in self._spool:
            matches = batch["label"].filter(pc.is_in(batch["label"], requested))
            labels_by_type.setdefault(batch["type"].type, set()).update(matches.to_pylist())
        values: dict[str, Any] = {}
        for data_type in sorted(
            labels_by_type,
            key=lambda data_type: (data_type in _TEXT_TYPES, is_number(data_type), str(data_type)),
        ):
            texts = list(labels_by_type[data_type])
            values.update(zip(texts, parse_labels(texts, data_type), strict=True))
        counts = Counter(values.values())
        return [values[label] if counts[values.get(label)] == 1 else label for label in labels]
