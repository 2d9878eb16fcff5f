from libc.stdint cimport int64_t, uint64_t

from kdci.datatypes.vocabulary cimport Label


cdef enum:
    MAX_READINGS = 3  # of one ambiguous cell


cdef struct Number:
    double value
    uint64_t integer_part  # modulo 2 ** 64; orders the large integers that share a double
    bint has_exponent


cdef struct Timestamp:
    int64_t start  # local time, in microseconds since 1970 or, without a date, since midnight
    int64_t duration  # 1, or the length of the day or month that has no time
    int64_t utc_offset
    bint has_date
    bint has_zone


cdef bint is_null_marker(Label cell, bint includes_na) noexcept nogil
cdef int read_numbers(Label cell, char decimal_mark, Number* readings) noexcept nogil
cdef int read_timestamps(Label cell, int date_orders, Timestamp* readings) noexcept nogil


cdef inline bint is_digit(char byte) noexcept nogil:
    return c"0" <= byte <= c"9"


cdef inline bint is_letter(char byte) noexcept nogil:
    return c"a" <= byte | 0x20 <= c"z"


cdef inline bint is_missing(Label cell, bint includes_na) noexcept nogil:
    return cell.length == 0 or (not is_digit(cell.text[0]) and is_null_marker(cell, includes_na))


cdef inline Label to_label(bytes text):
    return Label(text, len(text))
