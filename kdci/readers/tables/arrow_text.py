"""Formats Arrow values as labels, independently of their type, unit and scale."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdci.readers.tables.arrow_encoding import encode_repeated
from kdci.readers.tables.arrow_types import decode_array, is_variant

TEXT = pa.large_string()
# Replaces an unread value, whose cell only has to be non-empty.
PLACEHOLDER = "..."
_UUID_SIZE = 16
_TIME_UNITS = ("s", "ms", "us", "ns")


def format_values(array: pa.Array) -> pa.Array:
    """Return `TEXT` without nulls, empty for a missing value. Raises `pa.ArrowException`."""
    texts = _format_nullable(decode_array(array))
    return texts.fill_null("") if texts.null_count else texts


def format_unused(array: pa.Array) -> pa.Array:
    """Format a column that may be ignored, with `PLACEHOLDER` for unsupported values."""
    try:
        return format_values(array)
    except pa.ArrowException:
        return pc.if_else(array.is_valid(), PLACEHOLDER, "").cast(TEXT)


def _format_nullable(array: pa.Array) -> pa.Array:
    data_type = array.type
    if array.null_count == len(array):
        return pa.nulls(len(array), TEXT)
    if is_variant(data_type):
        return pc.coalesce(*(_format_nullable(decode_array(field)) for field in array.flatten()))
    if pa.types.is_nested(data_type):
        raise pa.ArrowTypeError("an item must be text or a number, and not a list or a record")
    if data_type == pa.binary(_UUID_SIZE):
        return _format_uuids(array)
    if pa.types.is_floating(data_type):
        return _format_repeated(array, _format_floats)
    if pa.types.is_timestamp(data_type) or pa.types.is_time(data_type):
        return _format_repeated(array, _format_times)
    texts = array.cast(TEXT)
    if pa.types.is_decimal(data_type) and data_type.scale:
        return map_distinct(texts, format_decimal)
    if pa.types.is_duration(data_type):
        scale = 1000 ** (3 - _TIME_UNITS.index(data_type.unit))
        return map_distinct(texts, lambda text: format_duration(int(text) * scale))
    if data_type in (pa.string(), TEXT) and not _is_ascii(texts):
        texts.validate(full=True)  # the Parquet reader does not check UTF-8
    return texts


def _format_repeated(array: pa.Array, format_array: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Format each distinct value once if values repeat, as prices and the times of orders do."""
    if (encoded := encode_repeated(array)) is None:
        return format_array(array)
    indices, values = encoded
    return format_array(values).take(indices)


def _is_ascii(texts: pa.Array) -> bool:
    """Return whether `texts` is ASCII, in one pass over the data buffer."""
    _, offsets, data = texts.buffers()
    start, end = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)[[0, -1]]
    return bool(start == end or np.frombuffer(data, np.uint8)[start:end].max() < 0x80)


def map_distinct(values: pa.Array, convert: Callable[[Any], str]) -> pa.Array:
    encoded = values.dictionary_encode()
    return pa.array(map(convert, encoded.dictionary.to_pylist()), TEXT).take(encoded.indices)


def format_decimal(text: str) -> str:
    digits = f"{Decimal(text):f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def format_duration(nanoseconds: int) -> str:
    """Format as pandas does: `1 days 02:00:00`, or `-1 days +23:59:59.500000`."""
    seconds, fraction = divmod(nanoseconds, 10**9)
    days, seconds = divmod(seconds, 86_400)
    digits = f".{fraction:09}".removesuffix("000") if fraction else ""
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{days} days {'+' * (days < 0)}{clock}{digits}"


def _format_floats(array: pa.Array) -> pa.Array:
    """Format integral values as integers, since a missing id converts a column to floats."""
    doubles = array.cast(pa.float64()).to_numpy(zero_copy_only=False)  # null becomes NaN
    with np.errstate(invalid="ignore"):
        is_integral = (doubles == np.floor(doubles)) & (np.abs(doubles) < 1e18)
        integers = pa.array(doubles.astype(np.int64), mask=~is_integral).cast(TEXT)
    if (is_excluded := is_integral | np.isnan(doubles)).all():
        return integers
    texts = pa.array(array.to_numpy(zero_copy_only=False), mask=is_excluded).cast(TEXT)
    # Arrow uses exponents, and gives float16 the digits of a double.
    if array.type == pa.float16() or b"e" in texts.buffers()[2].to_pybytes():
        texts = map_distinct(texts, partial(_format_float, array.type.bit_width))
    return pc.coalesce(integers, texts)


def _format_float(bit_width: int, text: str) -> str:
    number = np.dtype(f"float{bit_width}").type(text)
    return str(int(number)) if number.is_integer() else np.format_float_positional(number)


def _format_times(array: pa.Array) -> pa.Array:
    """Format without trailing zeros: an aware timestamp in UTC, and a naive midnight as a date."""
    data_type = array.type
    has_zone = getattr(data_type, "tz", None)
    texts = (array.cast(pa.timestamp(data_type.unit)) if has_zone else array).cast(TEXT)
    if data_type.unit != "s":
        texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    if has_zone:
        return pc.binary_join_element_wise(texts, pa.scalar("", TEXT), pa.scalar("Z", TEXT))
    dates = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0:"), " ")
    return pc.if_else(pc.ends_with(texts, " 00:00:00"), dates, texts)


def _format_uuids(array: pa.Array) -> pa.Array:
    stored = array.buffers()[1][_UUID_SIZE * array.offset :][: _UUID_SIZE * len(array)]
    digits = np.frombuffer(bytes(stored).hex().encode(), np.uint8).reshape(-1, 2 * _UUID_SIZE)
    texts = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    formatted = pa.Array.from_buffers(
        pa.binary(texts.shape[1]), len(array), [None, pa.py_buffer(texts)]
    )
    return pc.if_else(array.is_valid(), formatted.cast(TEXT), None)
