cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from kdci.results.records cimport BITSET_WORDS, Bitset
from kdci.runtime.memory cimport Buffer


cdef enum:
    MAX_GROUPS = 8 * BITSET_WORDS
    MAX_GROUP_WIDTH = 32


cdef struct GroupText:
    # The labels of one byte of a bitset, indexed by the value of the byte.
    char texts[256][MAX_GROUP_WIDTH]
    uint8_t widths[256]


@cython.final
cdef class BitsetLabels:
    cdef readonly Buffer item_bitsets
    cdef Buffer group_buffer
    cdef GroupText* groups
    cdef size_t n_groups  # even
    cdef uint32_t items[8 * MAX_GROUPS]  # by bit
    cdef uint8_t widths[8 * MAX_GROUPS]  # by bit


cdef inline char* format_group(char* out, const GroupText* group, size_t byte) noexcept nogil:
    cdef size_t width = group.widths[byte]
    memcpy(out, group.texts[byte], 16)
    if width > 16:
        memcpy(out + 16, group.texts[byte] + 16, 16)
    return out + width


cdef inline char* format_bitset(
    char* out, const GroupText* groups, size_t n_groups, const Bitset* bitset, char** group_starts
) noexcept nogil:
    """Write the labels of `bitset`, and return their end. `group_starts` is an optional output."""
    cdef const uint8_t* bytes = <uint8_t*>bitset
    cdef char* middle
    cdef size_t i
    for i in range(0, <size_t>MAX_GROUPS, 2):
        middle = format_group(out, groups + i, bytes[i])
        if group_starts:
            group_starts[i], group_starts[i + 1] = out, middle
        out = format_group(middle, groups + i + 1, bytes[i + 1])
        if i + 2 == n_groups:
            break
    return out


cdef inline const char* locate_bit(
    const GroupText* groups, const Bitset* bitset, char** group_starts, size_t bit
) noexcept nogil:
    """Return the position for the label of `bit` in the text that `format_bitset` wrote."""
    cdef size_t index = bit // 8, lower_bits = (<uint8_t*>bitset)[index] & (1 << bit % 8) - 1
    return group_starts[index] + groups[index].widths[lower_bits]
