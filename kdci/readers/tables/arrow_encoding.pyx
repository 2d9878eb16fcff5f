"""Dictionary-encodes Arrow arrays of a fixed width, faster than Arrow's general kernel."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np
import pyarrow as pa


cdef enum:
    MIN_LENGTH = 512  # a shorter array does not amortize the fixed cost
    # Encoding stops once the distinct values exceed half of the rows so far by this many.
    MAX_EXCESS_VALUES = 1024


cdef struct Keys:
    const void* data
    const uint8_t* validity  # NULL if no value is null
    size_t offset
    size_t bit_width


cdef inline uint64_t get_key(const Keys* keys, size_t row) noexcept nogil:
    row += keys.offset
    if keys.bit_width == 64:
        return (<const uint64_t*>keys.data)[row]
    if keys.bit_width == 32:
        return (<const uint32_t*>keys.data)[row]
    if keys.bit_width == 16:
        return (<const uint16_t*>keys.data)[row]
    return (<const uint8_t*>keys.data)[row]


cdef inline bint is_null(const Keys* keys, size_t row) noexcept nogil:
    row += keys.offset
    return keys.validity != NULL and not keys.validity[row >> 3] >> (row & 7) & 1


cdef size_t assign_indices(
    Keys keys, int32_t[::1] indices, int32_t[::1] first_rows, int32_t[::1] slots, int n_bits
) noexcept nogil:
    """Return the number of distinct keys, or 0 if they are too many. `slots` must contain -1."""
    cdef size_t row, slot, n_values = 0, mask = (<size_t>1 << n_bits) - 1
    cdef uint64_t key
    for row in range(<size_t>indices.shape[0]):
        if is_null(&keys, row):
            slot = mask + 1
        else:
            key = get_key(&keys, row)
            slot = <uint64_t>((key ^ key >> 32) * 0x9E3779B97F4A7C15ULL) >> 64 - n_bits
            while slots[slot] >= 0 and get_key(&keys, first_rows[slots[slot]]) != key:
                slot = (slot + 1) & mask
        if slots[slot] < 0:
            if n_values == <size_t>first_rows.shape[0] or n_values > row // 2 + MAX_EXCESS_VALUES:
                return 0
            slots[slot], first_rows[n_values] = n_values, row
            n_values += 1
        indices[row] = slots[slot]
    return n_values


cdef wrap_indices(indices):
    """Convert from numpy to Arrow without the type inference of `pa.array`."""
    return pa.Array.from_buffers(pa.int32(), len(indices), [None, pa.py_buffer(indices)])


def encode_repeated(array):
    """Return the `int32` index of each value and the distinct values, or None if few repeat.

    The distinct values are exactly those that occur, including null, with the type of `array`.
    """
    data_type = array.type.index_type if pa.types.is_dictionary(array.type) else array.type
    is_number = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
    is_supported = is_number or (pa.types.is_temporal(data_type) and data_type.bit_width <= 64)
    if len(array) < MIN_LENGTH or not is_supported:
        return None
    validity, data = array.buffers()
    cdef size_t validity_address = validity.address if array.null_count else 0
    cdef Keys keys = Keys(
        <void*><size_t>data.address, <uint8_t*>validity_address, array.offset, data_type.bit_width
    )
    cdef int n_bits = len(array).bit_length()
    indices, first_rows = np.empty(len(array), np.int32), np.empty(len(array) // 2, np.int32)
    cdef int32_t[::1] index_view = indices, row_view = first_rows
    cdef int32_t[::1] slots = np.full((<size_t>1 << n_bits) + 1, -1, np.int32)  # the last for null
    cdef size_t n_values
    with nogil:
        n_values = assign_indices(keys, index_view, row_view, slots, n_bits)
    if n_values == 0:
        return None
    return wrap_indices(indices), array.take(wrap_indices(first_rows[:n_values]))
