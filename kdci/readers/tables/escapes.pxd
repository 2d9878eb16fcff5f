"""Decodes the backslash escapes of JSON, Python and ARFF strings."""

from libc.stdint cimport uint8_t, uint32_t


cdef inline long parse_hex(const char* text, const char* end, size_t n_digits) noexcept nogil:
    """Return the value of `n_digits` hexadecimal digits at `text`, or -1."""
    cdef long value = 0
    cdef size_t i
    if text + n_digits > end:
        return -1
    for i in range(n_digits):
        if c"0" <= text[i] <= c"9":
            value = value << 4 | text[i] - c"0"
        elif c"a" <= text[i] | 0x20 <= c"f":
            value = value << 4 | (text[i] | 0x20) - c"a" + 10
        else:
            return -1
    return value


cdef inline char* encode_utf8(char* out, uint32_t code_point) noexcept nogil:
    cdef int i, n_trailing = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    out[0] = code_point >> 6 * n_trailing | (<uint8_t>(0xff80 >> n_trailing) if n_trailing else 0)
    for i in range(1, n_trailing + 1):
        out[i] = 0x80 | code_point >> 6 * (n_trailing - i) & 63
    return out + n_trailing + 1


cdef inline char get_escaped_byte(char letter) noexcept nogil:
    """Return the byte for a backslash followed by `letter`, or 0 if JSON has no such escape."""
    if letter in b'"\\/':
        return letter
    return (
        c"\n" if letter == c"n" else c"\t" if letter == c"t" else c"\r" if letter == c"r"
        else c"\b" if letter == c"b" else c"\f" if letter == c"f" else 0
    )


cdef inline Py_ssize_t unescape_text(
    char* out, const char* text, const char* end, bint keeps_unknown
) noexcept nogil:
    """Decode `text` to `out`, which may equal it. Return the length, which never grows.

    Return -1 for an escaped NUL or an unpaired surrogate. If `keeps_unknown`, an unknown escape
    retains its backslash, as in Python.
    """
    cdef char* start = out
    cdef size_t n_digits
    cdef long code_point, low
    while text < end:
        if text[0] != c"\\" or text + 1 == end:
            out[0] = text[0]
            out, text = out + 1, text + 1
            continue
        n_digits = 4 if text[1] == c"u" else 2 if text[1] == c"x" else 8 if text[1] == c"U" else 0
        code_point = parse_hex(text + 2, end, n_digits) if n_digits else -1
        if code_point < 0:
            if keeps_unknown and text[1] != c"'" and not get_escaped_byte(text[1]):
                out[0] = c"\\"
                out += 1
            out[0] = get_escaped_byte(text[1]) or text[1]
            out, text = out + 1, text + 2
            continue
        text += 2 + n_digits
        if code_point >> 10 == 0xd800 >> 10 and text[0] == c"\\" and text[1] == c"u":
            low = parse_hex(text + 2, end, 4)
            if low >> 10 == 0xdc00 >> 10:
                code_point = 0x10000 + ((code_point & 0x3ff) << 10 | low & 0x3ff)
                text += 6
        if not 0 < code_point <= 0x10ffff or 0xd800 <= code_point <= 0xdfff:
            return -1
        out = encode_utf8(out, code_point)
    return out - start
