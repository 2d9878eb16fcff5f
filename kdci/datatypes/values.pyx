"""Parses the text of a cell as a missing value, a number or a timestamp.

An ambiguous text, such as 1,200 or 1/12/2010, has several readings, and none is preferred.
"""

from libc.math cimport INFINITY
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memchr, memcmp, memset
from posix.strings cimport strncasecmp

# What databases, spreadsheets and data frames write for a missing value.
NULL_MARKERS = (
    "NULL", "Null", "null", "(null)", "(NULL)", "<null>", "[NULL]", "\\N", "None", "NONE", "none",
    "nil", "undefined", "nan", "NaN", "NAN", "-nan", "NaT", "<NA>", "N/A", "N/a", "n/a", "N.A.",
    "n.a.", "(blank)", "(empty)", "missing", "?", "-", "--", "---", ".", "\u2013", "\u2014",
    "#N/A", "#n/a", "#NA", "#NV", "#N/B", "#N/D", "#\u041d/\u0414", "#NULL!", "#REF!", "#VALUE!",
    "#DIV/0!", "#NAME?", "#NUM!", "#ERROR!",
)
# R's marker is also a country and a region, so it is missing only among numbers and dates.
NA_MARKERS = ("NA", "na")


cdef enum:
    MARKER_SLOTS = 512
    MAX_NUMBER_LENGTH = 400
    MAX_EXACT_DIGITS = 15
    DAY_FIRST = 1
    MONTH_FIRST = 2
    YEAR_FIRST = 4
    ANY_ORDER = 7
    SELF_DESCRIBING = 8  # the text shows its own order, as in 2010-12-01
    CENTURY_PIVOT = 69  # as in POSIX strptime

DATE_ORDERS = {"dmy": DAY_FIRST, "mdy": MONTH_FIRST, "ymd": YEAR_FIRST}
ALL_DATE_ORDERS = ANY_ORDER

cdef int64_t SECOND = 1_000_000
cdef int64_t DAY = 86_400 * SECOND
cdef const char* MONTH_NAMES = "janfebmaraprmayjunjulaugsepoctnovdec"
cdef double POWERS_OF_TEN[MAX_EXACT_DIGITS + 1]
POWERS_OF_TEN[:] = [float(10 ** exponent) for exponent in range(MAX_EXACT_DIGITS + 1)]


cdef struct Cursor:
    const char* text
    const char* end


cdef struct DateField:
    uint64_t value
    size_t n_digits  # 0 for the name of a month


cdef Label marker_table[MARKER_SLOTS]
cdef list encoded_markers = [marker.encode() for marker in NULL_MARKERS]


cdef inline Label* find_marker_slot(Label cell) noexcept nogil:
    cdef size_t slot = cell.text[0] * 31 + cell.text[cell.length - 1] * 7 + cell.length * 101
    cdef Label* entry = &marker_table[slot % MARKER_SLOTS]
    while entry.length and (
        entry.length != cell.length or memcmp(entry.text, cell.text, cell.length)
    ):
        slot += 1
        entry = &marker_table[slot % MARKER_SLOTS]
    return entry


for encoded_marker in encoded_markers:
    find_marker_slot(to_label(encoded_marker))[0] = to_label(encoded_marker)


cdef bint is_null_marker(Label cell, bint includes_na) noexcept nogil:
    if cell.length == 2 and not (memcmp(cell.text, "NA", 2) and memcmp(cell.text, "na", 2)):
        return includes_na
    return find_marker_slot(cell).length != 0


cdef inline char peek_byte(const Cursor* cursor) noexcept nogil:
    return cursor.text[0] if cursor.text < cursor.end else 0


cdef inline bint skip_byte(Cursor* cursor, char byte) noexcept nogil:
    cdef bint is_found = peek_byte(cursor) == byte
    cursor.text += is_found
    return is_found


cdef inline bint skip_word(Cursor* cursor, const char* word, size_t length) noexcept nogil:
    if <size_t>(cursor.end - cursor.text) < length or strncasecmp(cursor.text, word, length):
        return False
    cursor.text += length
    return True


cdef inline int read_sign(Cursor* cursor) noexcept nogil:
    if skip_byte(cursor, c"-"):
        return -1
    skip_byte(cursor, c"+")
    return 1


cdef inline size_t read_digits(Cursor* cursor, uint64_t* value) noexcept nogil:
    """Append the next digits to `value`, modulo 2 ** 64. Return their count."""
    cdef const char* start = cursor.text
    while is_digit(peek_byte(cursor)):
        value[0] = value[0] * 10 + (cursor.text[0] - c"0")
        cursor.text += 1
    return cursor.text - start


cdef double convert_digits(const char* start, const char* end, int exponent) noexcept nogil:
    """Return the digits in a range times 10 ** `exponent`. Without a mark, no locale applies."""
    cdef char text[MAX_NUMBER_LENGTH + 16]
    cdef size_t length = 0
    while start < end:
        text[length] = start[0]
        length += is_digit(start[0])
        start += 1
    snprintf(text + length, 16, "e%d", exponent)
    return strtod(text, NULL)


cdef inline bint parse_decimal(Label cell, char mark, Number* number) noexcept nogil:
    """Parse `cell` with the decimal `mark`. The other mark may separate thousands."""
    cdef Cursor cursor = Cursor(cell.text, cell.text + cell.length)
    cdef int sign = read_sign(&cursor), exponent_sign = 1
    cdef const char* start = cursor.text
    cdef uint64_t mantissa = 0, exponent = 0
    cdef size_t n_decimals = 0, n_digits = read_digits(&cursor, &mantissa)
    if 1 <= n_digits <= 3 and start[0] != c"0":
        while skip_byte(&cursor, c"," if mark == c"." else c"."):
            if read_digits(&cursor, &mantissa) != 3:
                return False
            n_digits += 3
    number.integer_part = sign * mantissa
    if skip_byte(&cursor, mark):
        n_decimals = read_digits(&cursor, &mantissa)
    cdef const char* digits_end = cursor.text
    if n_digits + n_decimals == 0:
        number[0] = Number(sign * INFINITY, 0, True)
        return (
            cursor.text == start
            and (skip_word(&cursor, "infinity", 8) or skip_word(&cursor, "inf", 3))
            and cursor.text == cursor.end
        )
    number.has_exponent = skip_byte(&cursor, c"e") or skip_byte(&cursor, c"E")
    if number.has_exponent:
        exponent_sign = read_sign(&cursor)
        if not 1 <= read_digits(&cursor, &exponent) <= 3:
            return False
    if cursor.text != cursor.end or cell.length > MAX_NUMBER_LENGTH:
        return False
    if number.has_exponent or n_digits + n_decimals > MAX_EXACT_DIGITS:
        number.value = convert_digits(start, digits_end, exponent_sign * exponent - n_decimals)
    else:
        number.value = <int64_t>mantissa / POWERS_OF_TEN[n_decimals]
    number.value *= sign
    return True


cdef inline bint parse_short_number(Label cell, Number* number) noexcept nogil:
    """Parse the common case, of at most two decimals. Only `value` matters below 2 ** 53."""
    cdef size_t i, start = cell.text[0] == c"-", point = cell.length - 1
    cdef int64_t mantissa = 0
    for i in range(start, cell.length):
        if is_digit(cell.text[i]):
            mantissa = mantissa * 10 + (cell.text[i] - c"0")
        elif cell.text[i] in b".," and point == cell.length - 1 and 1 < cell.length - i < 4:
            point = i
        else:
            return False
    number.value = -mantissa if start else mantissa
    number.value /= POWERS_OF_TEN[cell.length - 1 - point]
    return start < cell.length


cdef int read_numbers(Label cell, char decimal_mark, Number* readings) noexcept nogil:
    """Store the values that `cell` may have, and return their count.

    `decimal_mark` matters only for texts like 1.200 and 1,200. It is "." or "," if known. With "?"
    both texts have two readings, and with 0 only the second has.
    """
    if 0 < cell.length <= MAX_EXACT_DIGITS and parse_short_number(cell, readings):
        return 1
    cdef int n_readings = parse_decimal(cell, c".", readings)
    if n_readings and (cell.length < 5 or decimal_mark == c"."):
        return 1
    if n_readings and decimal_mark == 0 and not memchr(cell.text, c",", cell.length):
        return 1
    n_readings += parse_decimal(cell, c",", readings + n_readings)
    if n_readings == 2 and (decimal_mark == c"," or readings[0].value == readings[1].value):
        readings[0] = readings[1]
        return 1
    return n_readings


cdef inline bint parse_zone(Cursor* cursor, Timestamp* timestamp) noexcept nogil:
    cdef uint64_t hours = 0, minutes = 0
    cdef size_t n_digits
    cdef int sign
    timestamp.has_zone = True
    if skip_byte(cursor, c"Z") or skip_word(cursor, "utc", 3) or skip_word(cursor, "gmt", 3):
        return cursor.text == cursor.end
    if peek_byte(cursor) not in b"+-":
        return False
    sign = read_sign(cursor)
    n_digits = read_digits(cursor, &hours)
    if n_digits == 4:
        hours, minutes = hours // 100, hours % 100
    elif n_digits != 2 or (skip_byte(cursor, c":") and read_digits(cursor, &minutes) != 2):
        return False
    timestamp.utc_offset = sign * <int64_t>(hours * 60 + minutes) * 60 * SECOND
    return cursor.text == cursor.end


cdef inline bint parse_time(Cursor* cursor, Timestamp* timestamp) noexcept nogil:
    """Parse the rest of `cursor` as a time of day with an optional zone."""
    cdef uint64_t hours = 0, minutes = 0, seconds = 0
    cdef int64_t microseconds = 0, digit_weight = SECOND
    if not (1 <= read_digits(cursor, &hours) <= 2 and skip_byte(cursor, c":")):
        return False
    if read_digits(cursor, &minutes) != 2:
        return False
    if skip_byte(cursor, c":") and read_digits(cursor, &seconds) != 2:
        return False
    if skip_byte(cursor, c".") or skip_byte(cursor, c","):
        while is_digit(peek_byte(cursor)):
            digit_weight //= 10
            microseconds += digit_weight * (cursor.text[0] - c"0")
            cursor.text += 1
    skip_byte(cursor, c" ")
    if 1 <= hours <= 12 and skip_word(cursor, "am", 2):
        hours %= 12
    elif 1 <= hours <= 12 and skip_word(cursor, "pm", 2):
        hours = hours % 12 + 12
    skip_byte(cursor, c" ")
    timestamp.start = ((hours * 60 + minutes) * 60 + seconds) * SECOND + microseconds
    timestamp.duration = 1
    if hours > 24 or minutes > 59 or seconds > 60:
        return False
    return cursor.text == cursor.end or parse_zone(cursor, timestamp)


cdef inline bint parse_date_field(Cursor* cursor, DateField* field) noexcept nogil:
    """Parse digits or an English month name, and skip the separator after it."""
    cdef size_t month
    field.value = 0
    field.n_digits = read_digits(cursor, &field.value)
    if field.n_digits == 0:
        for month in range(12):
            if skip_word(cursor, MONTH_NAMES + 3 * month, 3):
                field.value = month + 1
                break
        else:
            return False
        while is_letter(peek_byte(cursor)):
            cursor.text += 1
    while peek_byte(cursor) in b"-/., " or <signed char>peek_byte(cursor) < 0:
        cursor.text += 1
    return True


cdef inline int64_t count_days(uint64_t year, uint64_t month) noexcept nogil:
    """Return the days from 1970 to the first of `month`, which may be 13."""
    year += 400 - (month <= 2)  # years start in March, so that the leap day is their last
    month = (month + 9) % 12
    return (
        <int64_t>(365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5)
        - 865_565
    )


cdef inline bint set_date(
    Timestamp* timestamp, DateField year, DateField month, DateField day
) noexcept nogil:
    """Add a date to the time of day in `timestamp`. Return whether the date exists."""
    if year.n_digits not in (2, 4) or month.n_digits > 2 or not 1 <= day.n_digits <= 2:
        return False
    if not 1 <= month.value <= 12 or day.value == 0:
        return False
    if year.n_digits == 2:
        year.value += 1900 if year.value >= CENTURY_PIVOT else 2000
    cdef int64_t days = count_days(year.value, month.value) + day.value - 1
    timestamp.start += days * DAY
    return day.value <= 28 or days < count_days(year.value, month.value + 1)


cdef int parse_timestamp(Label cell, Timestamp* readings) noexcept nogil:
    """Return the orders in which `cell` is valid. The reading for bit i is `readings[i]`.

    With `SELF_DESCRIBING`, the only reading is the first.
    """
    cdef Cursor cursor = Cursor(cell.text, cell.text + cell.length)
    cdef DateField a, b, c
    cdef int orders
    memset(readings, 0, sizeof(Timestamp))
    if not parse_date_field(&cursor, &a):
        return 0
    if peek_byte(&cursor) == c":":
        cursor.text = cell.text
        return SELF_DESCRIBING * parse_time(&cursor, readings)
    readings.has_date, readings.duration = True, DAY
    if a.n_digits == 8:
        a, b, c = (
            DateField(a.value // 10_000, 4), DateField(a.value // 100 % 100, 2),
            DateField(a.value % 100, 2),
        )
    elif not parse_date_field(&cursor, &b):
        return 0
    elif cell.length == 7 and a.n_digits == 4 and b.n_digits == 2:
        readings.duration *= count_days(a.value, b.value + 1) - count_days(a.value, b.value)
        c = DateField(1, 1)
    elif not parse_date_field(&cursor, &c):
        return 0
    skip_byte(&cursor, c"T")
    if cursor.text != cursor.end and not parse_time(&cursor, readings):
        return 0
    if a.n_digits == 4:
        return SELF_DESCRIBING * set_date(readings, a, b, c)
    if a.n_digits == 0:
        return SELF_DESCRIBING * set_date(readings, c, a, b)
    if b.n_digits == 0 and c.n_digits == 4:
        return SELF_DESCRIBING * set_date(readings, c, b, a)
    readings[1] = readings[2] = readings[0]
    orders = DAY_FIRST * set_date(readings, c, b, a)
    orders |= MONTH_FIRST * set_date(readings + 1, c, a, b)
    return orders | YEAR_FIRST * set_date(readings + 2, a, b, c)


cdef int read_timestamps(Label cell, int date_orders, Timestamp* readings) noexcept nogil:
    """Store the distinct values that `cell` has in `date_orders`, and return their count."""
    cdef int i, n_readings = 0, valid_orders = parse_timestamp(cell, readings)
    if valid_orders == SELF_DESCRIBING:
        return 1
    for i in range(MAX_READINGS):
        if (valid_orders & date_orders) >> i & 1:
            readings[n_readings] = readings[i]
            n_readings += n_readings == 0 or readings[i].start != readings[0].start
    return n_readings


def is_null(str text not None, bint includes_na=False):
    """Return whether `text` is empty or a null marker."""
    cdef bytes encoded = text.encode(errors="replace")
    return is_missing(to_label(encoded), includes_na)


def parse_numbers(str text not None, str decimal_mark=""):
    """Return the values that `text` may have. See `read_numbers` for `decimal_mark`."""
    cdef Number readings[MAX_READINGS]
    cdef bytes encoded = text.encode(errors="replace")
    cdef int i, n_readings = read_numbers(to_label(encoded), ord(decimal_mark or "\0"), readings)
    return [readings[i].value for i in range(n_readings)]


def parse_number(str text not None, str decimal_mark=""):
    """Return the first value that `text` may have, or None."""
    return next(iter(parse_numbers(text, decimal_mark)), None)


def describe_ambiguous_number(str text not None):
    return (
        f"may have a decimal {'comma' if ',' in text else 'point'} or a thousands separator; "
        "save the numbers without such separators"
    )


def find_date_orders(str text not None):
    """Return the bit set of `DATE_ORDERS` in which `text` is valid, or None if none matters."""
    cdef Timestamp readings[MAX_READINGS]
    cdef bytes encoded = text.encode(errors="replace")
    cdef int orders = parse_timestamp(to_label(encoded), readings)
    return None if orders in (0, SELF_DESCRIBING) else orders


def is_timestamp(str text not None):
    cdef Timestamp readings[MAX_READINGS]
    cdef bytes encoded = text.encode(errors="replace")
    return parse_timestamp(to_label(encoded), readings) != 0
