"""Scans JSON tokens in a `Buffer` whose text is followed by a NUL."""

from libc.stdint cimport uint64_t

from kdci.readers.tables.escapes cimport get_escaped_byte, parse_hex
from kdci.runtime.intrinsics cimport load64, trailing_zeros


cdef inline uint64_t repeat_byte(uint64_t byte) noexcept nogil:
    return byte * 0x0101010101010101ULL


cdef inline const char* find_string_end(const char* text, bint* has_escapes) noexcept nogil:
    """Return the closing quote, or else the first control character or invalid escape."""
    cdef uint64_t word, stops
    while True:
        word = load64(text)
        stops = ~word & repeat_byte(0x80) & (
            (word ^ repeat_byte(c'"')) - repeat_byte(1)
            | (word ^ repeat_byte(c"\\")) - repeat_byte(1)
            | word - repeat_byte(c" ")
        )
        if not stops:
            text += 8
            continue
        text += trailing_zeros(stops) >> 3
        if text[0] != c"\\" or not (
            get_escaped_byte(text[1]) or (text[1] == c"u" and parse_hex(text + 2, text + 6, 4) >= 0)
        ):
            return text
        has_escapes[0] = True
        text += 2


cdef inline const char* skip_digits(const char* text) noexcept nogil:
    cdef uint64_t word, stops
    while True:
        word = load64(text)
        stops = repeat_byte(0x80) & (word | (word ^ repeat_byte(c"0")) + repeat_byte(0x80 - 10))
        if stops:
            return text + (trailing_zeros(stops) >> 3)
        text += 8


cdef inline const char* find_number_end(const char* text) noexcept nogil:
    """Return the end of the longest valid number at `text`, or `text` if there is none."""
    cdef const char* digits = text + (text[0] == c"-")
    cdef const char* end = skip_digits(digits)
    if end == digits:
        return text
    if end - digits > 1 and digits[0] == c"0":
        return digits + 1
    if end[0] == c"." and c"0" <= end[1] <= c"9":
        end = skip_digits(end + 1)
    if end[0] | 0x20 == c"e":
        digits = end + 1 + (end[1] == c"+" or end[1] == c"-")
        if c"0" <= digits[0] <= c"9":
            end = skip_digits(digits)
    return end
