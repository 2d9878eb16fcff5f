"""Number formatting. Each formatter writes up to 32 bytes and returns the end of its text."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memchr, memcpy

from kdci.runtime.intrinsics cimport leading_zeros, load64, trailing_zeros


cdef extern from "<charconv>" namespace "std" nogil:
    cdef cppclass chars_format:
        pass
    chars_format GENERAL "std::chars_format::general"
    chars_format FIXED "std::chars_format::fixed"
    chars_format SCIENTIFIC "std::chars_format::scientific"
    ctypedef struct to_chars_result:
        char* ptr
    to_chars_result to_chars(char* first, char* last, long long number)
    to_chars_result unsigned_to_chars "std::to_chars"(char* first, char* last, uint64_t number)
    to_chars_result to_chars(char* first, char* last, double number)
    to_chars_result to_chars(char* first, char* last, double number, chars_format)
    to_chars_result to_chars(char* first, char* last, double number, chars_format, int precision)


cdef extern from *:
    "static const double SCALES[] = {1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1, 0.1};"
    const double* SCALES


cdef inline uint64_t to_unpacked_bcd(uint64_t number) noexcept nogil:
    """Return 8 decimal digits, one per byte, most significant first in memory, using SWAR."""
    cdef uint64_t groups = number // 10000 | number % 10000 << 32
    cdef uint64_t quotients = groups * 10486 >> 20 & 0x7f0000007fULL
    groups = quotients | (groups - 100 * quotients) << 16
    quotients = groups * 103 >> 10 & 0x000f000f000f000fULL
    return quotients | (groups - 10 * quotients) << 8


cdef inline char* write_digits(char* out, uint64_t digits, size_t length) noexcept nogil:
    digits |= 0x3030303030303030ULL
    memcpy(out, &digits, sizeof(digits))
    return out + length


cdef inline char* format_count(char* out, uint64_t count) noexcept nogil:
    if count >> 32:
        return unsigned_to_chars(out, out + 32, count).ptr
    cdef bint is_long = count >= 100000000
    cdef uint64_t digits = to_unpacked_bcd(count // 100000000 if is_long else count)
    cdef size_t n_zeros = trailing_zeros(digits | <uint64_t>1 << 56) // 8
    out = write_digits(out, digits >> 8 * n_zeros, 8 - n_zeros)
    return write_digits(out, to_unpacked_bcd(count % 100000000), 8) if is_long else out


cdef inline char* format_integer(char* out, long long number) noexcept nogil:
    return to_chars(out, out + 32, number).ptr if number >> 32 else format_count(out, number)


cdef inline char* ensure_float_syntax(char* out, char* end) noexcept nogil:
    if memchr(out, c".", end - out) or memchr(out, c"e", end - out):
        return end
    memcpy(end, b".0", 2)
    return end + 2


cdef inline char* format_shortest(char* out, double number) noexcept nogil:
    """Write the shortest round-trip form of a finite `number`, with a point or an exponent."""
    return ensure_float_syntax(out, to_chars(out, out + 30, number).ptr)


cdef inline char* format_as_repr(char* out, double number) noexcept nogil:
    """Write the shortest round-trip digits, in the notation that Python's `repr` selects."""
    cdef bint is_fixed = number == 0 or 1e-4 <= abs(number) < 1e16
    return ensure_float_syntax(
        out, to_chars(out, out + 30, number, FIXED if is_fixed else SCIENTIFIC).ptr
    )


cdef struct RoundedDecimal:
    # A number rounded to six significant digits. `digits` is 0 if it needs the slow path.
    uint32_t digits
    int n_integer_digits  # digits before the decimal point


cdef inline RoundedDecimal round_to_six_digits(double number) noexcept nogil:
    if not 0.01 <= number < 999999:
        return RoundedDecimal(0, 0)
    # The binary exponent leaves two choices for the number of digits before the point.
    cdef int n_integer_digits = (<int>(load64(&number) >> 52) - 1023) * 1233 + 4096 >> 12
    n_integer_digits += number * SCALES[n_integer_digits + 2] >= 1e6
    cdef double scaled = number * SCALES[n_integer_digits + 2]
    cdef int digits = <int>(scaled + 0.5)
    cdef double error = scaled - digits
    # Near a tie, the rounding error of the product could change the result.
    if error * error >= 0.2499 or scaled < 100000 or digits >= 1000000:
        return RoundedDecimal(0, 0)
    return RoundedDecimal(digits, n_integer_digits)


cdef inline char* format_six_digits(char* out, double number) noexcept nogil:
    """Write `number` as printf's %g does."""
    return to_chars(out, out + 32, number, GENERAL, 6).ptr


cdef inline char* format_rounded(char* out, RoundedDecimal decimal) noexcept nogil:
    """Write `decimal` in the %g format, faster than `format_six_digits`."""
    cdef uint64_t digits = to_unpacked_bcd(decimal.digits) >> 16
    # For a number below 1, the leading zeros are shifted in as digits.
    cdef int n_zeros = max(1 - decimal.n_integer_digits, 0)
    cdef int n_integer_digits = max(decimal.n_integer_digits, 1)
    cdef int n_digits = 8 - leading_zeros(digits) // 8 + n_zeros
    digits = digits << 8 * n_zeros | 0x3030303030303030ULL
    cdef uint64_t fraction = digits & ~<uint64_t>0 << 8 * n_integer_digits
    cdef uint64_t text = digits ^ fraction | <uint64_t>c"." << 8 * n_integer_digits | fraction << 8
    memcpy(out, &text, sizeof(text))
    out[8] = digits >> 56
    return out + max(n_digits, n_integer_digits) + (n_digits > n_integer_digits)
