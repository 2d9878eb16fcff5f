"""Finds row boundaries in JSON whose rows are not one per line, 64 bytes at a time."""

from libc.stdint cimport int64_t, uint64_t

from kdci.runtime.intrinsics cimport match_byte_range, trailing_zeros
from kdci.runtime.memory cimport Buffer


cdef inline uint64_t match_byte(const char* text, char byte) noexcept nogil:
    return match_byte_range(text, byte, byte)


cdef inline uint64_t find_escaped_bytes(uint64_t backslashes, uint64_t* carry) noexcept nogil:
    """Return a bit for each escaped byte. `carry` is that of the first byte, and of the next 64."""
    cdef uint64_t bit, escaped = carry[0]
    carry[0] = 0
    backslashes &= ~escaped
    while backslashes:
        bit = backslashes & -backslashes
        escaped |= bit << 1
        carry[0] = bit >> 63
        backslashes &= ~(bit | bit << 1)
    return escaped


cdef inline uint64_t compute_prefix_xor(uint64_t bits) noexcept nogil:
    cdef int step
    for step in range(6):
        bits ^= bits << (1 << step)
    return bits


cdef size_t find_last_row_start(const char* text, size_t length) noexcept nogil:
    """Return the offset of the last opening bracket at depth 0, or 0."""
    cdef uint64_t escaped, openings, brackets, in_string = 0, carry = 0
    cdef size_t base, row_start = 0
    cdef int64_t depth = 0
    cdef int index
    for base in range(0, length, 64):
        escaped = find_escaped_bytes(match_byte(text + base, c"\\"), &carry)
        in_string = <uint64_t>(<int64_t>in_string >> 63) ^ compute_prefix_xor(
            match_byte(text + base, c'"') & ~escaped
        )
        openings = match_byte(text + base, c"[") | match_byte(text + base, c"{")
        brackets = openings | match_byte(text + base, c"]") | match_byte(text + base, c"}")
        brackets &= ~in_string & ~<uint64_t>0 >> (64 - min(length - base, 64))
        while brackets:
            index = trailing_zeros(brackets)
            brackets &= brackets - 1
            row_start = base + index if depth == 0 and openings >> index & 1 else row_start
            depth += 2 * <int64_t>(openings >> index & 1) - 1
    return row_start


def find_last_row_end(Buffer text not None, size_t length, bint is_array):
    """Return the offset after the last row that another follows, or 0. `text` starts between rows.

    If `is_array`, the offset is after the row's comma. If that is missing, it is after the next
    row's bracket, so that the parser reports the error.
    """
    cdef size_t start, end
    with nogil:
        start = end = find_last_row_start(text.data, length)
    while end and text.data[end - 1] in b" \t\r\n":
        end -= 1
    return start + 1 if is_array and end and text.data[end - 1] != c"," else end
