"""Classifies Arrow's types, and decodes and measures arrays whatever their encoding."""

import numpy as np
import pyarrow as pa

_LIST_PREDICATES = (
    pa.types.is_list,
    pa.types.is_large_list,
    pa.types.is_fixed_size_list,
    pa.types.is_list_view,
    pa.types.is_large_list_view,
)
_ENCODINGS = (pa.DictionaryType, pa.RunEndEncodedType)
_VIEWS = (pa.string_view(), pa.binary_view())
_VIEW_SIZE = 16
# Names the fields of a struct that stores Python objects of several types, one field for each type.
# Arrow's union types are unsuitable, since their accessors ignore the offset of a slice.
VARIANT_FIELD = "\0variant"


def decode_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type of the values, without an encoding or an extension."""
    if isinstance(data_type, pa.BaseExtensionType):
        return pa.bool_() if data_type == pa.bool8() else decode_type(data_type.storage_type)
    return decode_type(data_type.value_type) if isinstance(data_type, _ENCODINGS) else data_type


def is_list(data_type: pa.DataType) -> bool:
    data_type = decode_type(data_type)
    return any(test(data_type) for test in _LIST_PREDICATES)


def is_variant(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.StructType) and data_type.names[:1] == [VARIANT_FIELD]


def is_record(data_type: pa.DataType) -> bool:
    return (
        pa.types.is_nested(decode_type(data_type))
        and not is_list(data_type)
        and not is_variant(data_type)
    )


def is_number(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))


def get_item_type(data_type: pa.DataType) -> pa.DataType:
    data_type = decode_type(data_type)
    return decode_type(data_type.value_type) if is_list(data_type) else data_type


def decode_array(array: pa.Array) -> pa.Array:
    """Return the values of `array` with the type that `decode_type` gives."""
    if isinstance(array, pa.ExtensionArray):
        return decode_array(array.storage).cast(decode_type(array.type))
    if isinstance(array, pa.DictionaryArray):
        return decode_array(_take_values(array.dictionary, array.indices))
    if isinstance(array, pa.RunEndEncodedArray):
        rows = np.arange(array.offset, array.offset + len(array))
        runs = array.run_ends.to_numpy().searchsorted(rows, "right")
        return decode_array(_take_values(array.values, runs))
    return array


def _take_values(values: pa.Array, indices: pa.Array) -> pa.Array:
    if values.type not in _VIEWS:
        return decode_array(values).take(indices)
    # Arrow's `take` has no kernel for views, and a cast would copy the whole dictionary per batch.
    validity, views, *data = values.buffers()
    taken = pa.Array.from_buffers(
        pa.binary(_VIEW_SIZE), len(values), [validity, views], offset=values.offset
    ).take(indices)
    return pa.Array.from_buffers(values.type, len(taken), [*taken.buffers(), *data])


def estimate_size(array: pa.Array) -> int:
    """Return the decoded size in bytes, excluding parent data outside the slice."""
    if isinstance(array.type, _ENCODINGS):
        values = array.dictionary if isinstance(array, pa.DictionaryArray) else array.values
        return len(array) * (4 + int(values.get_total_buffer_size()) // max(len(values), 1))
    if is_list(array.type):
        return 8 * len(array) + estimate_size(decode_array(array).flatten())
    if array.type in _VIEWS and len(array):
        # A view is four 32-bit integers, of which the first is its length.
        lengths = np.frombuffer(array.buffers()[1], np.uint32)[4 * array.offset :: 4][: len(array)]
        return 8 * len(array) + int(lengths.sum())
    return max(int(array.nbytes), 4 * len(array))
