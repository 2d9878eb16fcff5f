"""Evaluates the conditions of --where on the cells of one column."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy
from posix.strings cimport strncasecmp

from kdci.datatypes.label_cache cimport call_cached
from kdci.datatypes.values cimport (
    MAX_READINGS,
    is_digit,
    is_missing,
    read_numbers,
    read_timestamps,
    to_label,
)

import re
from functools import partial

from kdci.datatypes.time_zones import convert_to_utc
from kdci.datatypes.values import ALL_DATE_ORDERS, describe_ambiguous_number, find_date_orders
from kdci.errors import UsageError, option
from kdci.text import normalize_label


# The orderings of a cell relative to a value. A set of them covers all readings of the cell.
cdef enum:
    LESS = 1
    EQUAL = 2
    GREATER = 4
    UNORDERED = 8  # unequal, and neither less nor greater, as a missing cell is
    INVALID = 16


cdef enum:
    ISO_DATE_LENGTH = 10

ACCEPTED_ORDERINGS = {
    "=": EQUAL,
    "!=": LESS | GREATER | UNORDERED,
    "<": LESS,
    "<=": LESS | EQUAL,
    ">": GREATER,
    ">=": GREATER | EQUAL,
}

cdef int64_t DAY = 86_400_000_000
cdef double MAX_EXACT_INTEGER = 2.0 ** 53


def compare_normalized(str value, str text):
    text = normalize_label(text)
    return LESS if text < value else GREATER if text > value else EQUAL


cdef inline int to_ordering(int64_t difference) noexcept nogil:
    return 1 << (difference >= 0) + (difference > 0)


cdef inline int compare_bytes(Label cell, Label value) noexcept nogil:
    cdef int64_t difference = memcmp(cell.text, value.text, min(cell.length, value.length))
    return to_ordering(difference or <int64_t>(cell.length - value.length))


cdef inline int compare_numbers(const Number* cell, const Number* value) noexcept nogil:
    if fabs(cell.value) >= MAX_EXACT_INTEGER and cell.value == value.value:
        if not (cell.has_exponent or value.has_exponent):
            return to_ordering(cell.integer_part - value.integer_part)
    return 1 << (cell.value >= value.value) + (cell.value > value.value)


cdef inline int compare_timestamps(const Timestamp* cell, const Timestamp* value) noexcept nogil:
    """Compare local times as they are written, unless `value` has a zone."""
    cdef int64_t instant = cell.start
    if value.has_zone:
        instant += value.utc_offset - cell.utc_offset
    if not value.has_date:
        instant = (instant % DAY + DAY) % DAY
    elif not cell.has_date:
        return INVALID
    return 1 << (instant >= value.start) + (instant >= value.start + value.duration)


cdef inline int read_numbers_or_boolean(Label cell, char mark, Number* readings) noexcept nogil:
    cdef int n_readings = read_numbers(cell, mark, readings)
    if n_readings == 0 and cell.length in (4, 5):
        readings[0] = Number(cell.length == 4, 0, False)
        return not strncasecmp(cell.text, "true" if cell.length == 4 else "false", cell.length)
    return n_readings


cdef inline bint starts_with_iso_date(Label cell) noexcept nogil:
    return (
        cell.length > ISO_DATE_LENGTH and cell.text[4] == cell.text[7] == c"-"
        and is_digit(cell.text[0]) and cell.text[ISO_DATE_LENGTH] in b" T"
    )


cdef inline int get_outcome(const Term* term, int orderings) noexcept nogil:
    if orderings & INVALID:
        return UNDECIDED
    return (orderings & term.accepted_orderings != 0) + (orderings & ~term.accepted_orderings == 0)


@cython.final
cdef class ColumnFilter:
    """One thread's evaluator of `conditions`, for cells in `value_format`."""

    def __init__(self, conditions, value_format):
        cdef size_t i
        self.decimal_mark = ord(value_format.decimal_mark or "\0")
        self.date_orders = value_format.date_orders or ALL_DATE_ORDERS
        self.is_na_missing = value_format.is_na_missing
        alternatives = [condition for condition in conditions if condition.operator == "="]
        others = [condition for condition in conditions if condition.operator != "="]
        self.n_alternatives, self.n_terms = len(alternatives), len(conditions)
        self.referenced_objects = []
        self.terms = <Term*>self._allocate(self.n_terms * sizeof(Term))
        for i, condition in enumerate(alternatives + others):
            self._parse_term(self.terms + i, condition, value_format.declared_date_order)
            if value_format.time_zone not in (None, "UTC"):
                localize_timestamp(&self.terms[i].timestamp, value_format.time_zone)
        self.has_only_dates = value_format.time_zone is None
        for i in range(self.n_terms):
            self.has_timestamps |= self.terms[i].value_type == TIMESTAMP
            self.has_only_dates &= self.terms[i].timestamp.duration >= DAY
        self.previous_outcome = self._evaluate_terms(Label("", 0))

    cdef void* _allocate(self, size_t size) except NULL:
        cdef bytearray memory = bytearray(size + 1)
        self.referenced_objects.append(memory)
        return <char*>memory

    cdef int _parse_term(self, Term* term, condition, int value_orders) except -1:
        cdef Number numbers[MAX_READINGS]
        cdef Timestamp timestamps[MAX_READINGS]
        cdef bytes encoded = condition.value.encode(errors="replace")
        cdef char mark = self.decimal_mark
        compare_text = partial(compare_normalized, condition.value)
        self.referenced_objects += [encoded, compare_text]
        term.text, term.compare_text = to_label(encoded), <void*>compare_text
        term.accepted_orderings = ACCEPTED_ORDERINGS[condition.operator]
        term.is_ordered = condition.is_ordered
        # A user may type a decimal point whatever the column has, so its format does not decide.
        if mark == c"," and b"." in encoded:
            mark = c"?"
        n_numbers = read_numbers_or_boolean(term.text, mark, numbers)
        n_timestamps = read_timestamps(term.text, ALL_DATE_ORDERS, timestamps)
        if n_timestamps > 1:
            n_timestamps = read_timestamps(term.text, value_orders, timestamps) or n_timestamps
        if not encoded:
            term.value_type = MISSING
        elif condition.is_text or not (n_numbers or n_timestamps):
            term.value_type = TEXT if encoded.isascii() else UNICODE_TEXT
            if term.value_type == UNICODE_TEXT:
                term.cache = <LabelCache*>self._allocate(sizeof(LabelCache))
        elif n_numbers == 1:
            term.value_type, term.number = NUMBER, numbers[0]
        elif n_numbers:
            raise UsageError(
                t"{option('where', str(condition))} may have a decimal mark or a thousands "
                t"separator; write {re.sub('[.,]', '', condition.value)} "
                t"or {condition.value.replace(',', '.')}0"
            )
        elif n_timestamps == 1:
            term.value_type, term.timestamp = TIMESTAMP, timestamps[0]
        else:
            raise UsageError(
                t"the date in {option('where', str(condition))} is ambiguous; write it as "
                t"YYYY-MM-DD, or add {option('date_order', 'dmy')} or {option('date_order', 'mdy')}"
            )
        return 0

    cdef inline int _compare_cell(self, const Term* term, Label cell) except -1 nogil:
        """Return the set of orderings that `cell` may have relative to the value of `term`."""
        cdef Number numbers[MAX_READINGS]
        cdef Timestamp timestamps[MAX_READINGS]
        cdef int i, orderings = 0
        if term.value_type == NUMBER:
            for i in range(read_numbers_or_boolean(cell, self.decimal_mark, numbers)):
                orderings |= compare_numbers(&numbers[i], &term.number)
        elif term.value_type == TIMESTAMP:
            for i in range(read_timestamps(cell, self.date_orders, timestamps)):
                orderings |= compare_timestamps(&timestamps[i], &term.timestamp)
            # A date in an unknown format must not pass as a different date.
            if not orderings and cell.length and is_digit(cell.text[0]):
                orderings = INVALID * (term.timestamp.duration == DAY)
        elif term.value_type == MISSING:
            return EQUAL if is_missing(cell, self.is_na_missing) else UNORDERED
        elif term.is_ordered and is_missing(cell, self.is_na_missing):
            return UNORDERED
        elif term.value_type == UNICODE_TEXT:
            return call_cached(term.cache, <object>term.compare_text, cell)
        elif term.is_ordered or cell.length == term.text.length:
            return compare_bytes(cell, term.text)
        return orderings or (
            INVALID if term.is_ordered and not is_missing(cell, True) else UNORDERED
        )

    cdef int test_short_cell(self, Label cell, uint64_t key) except -1 nogil:
        """Memoize `test_cell` for a `cell` of 1 to 8 bytes, which `key` contains."""
        cdef size_t slot = <uint64_t>(key * 0x9E3779B97F4A7C15ULL) >> 64 - OUTCOME_CACHE_BITS
        if self.cached_keys[slot] != key:
            self.cached_outcomes[slot] = self.test_cell(cell)
            self.cached_keys[slot] = key
        return self.cached_outcomes[slot]

    cdef int test_cell(self, Label cell) except -1 nogil:
        if not self.has_timestamps or cell.length > MAX_REPEATED_LENGTH:
            return self._evaluate_terms(cell)
        if self.has_only_dates and starts_with_iso_date(cell):
            cell.length = ISO_DATE_LENGTH
        if cell.length != self.previous_length or memcmp(
            cell.text, self.previous_text, cell.length
        ):
            self.previous_outcome = self._evaluate_terms(cell)
            self.previous_length = cell.length
            memcpy(self.previous_text, cell.text, cell.length)
        return self.previous_outcome

    cdef inline int _evaluate_terms(self, Label cell) except -1 nogil:
        cdef int term_outcome, outcome = REJECTED if self.n_alternatives else ACCEPTED
        cdef size_t i
        for i in range(self.n_terms):
            term_outcome = get_outcome(self.terms + i, self._compare_cell(self.terms + i, cell))
            if i < self.n_alternatives:
                outcome = max(outcome, term_outcome)
            else:
                outcome = min(outcome, term_outcome)
        return outcome

    def test_text(self, str text not None):
        """Return whether the cell `text` meets the conditions, or None if that is undecided."""
        cdef bytes encoded = text.encode(errors="replace")
        return (False, None, True)[self.test_cell(to_label(encoded))]

    def can_match_range(self, str minimum not None, str maximum not None, bint is_text):
        """Return False only if no cell from `minimum` to `maximum` meets the conditions."""
        cdef bytes low = minimum.encode(errors="replace"), high = maximum.encode(errors="replace")
        cdef const Term* term
        cdef int low_ordering, high_ordering
        cdef size_t i
        matches = []
        for i in range(self.n_terms):
            term = self.terms + i
            low_ordering = self._compare_cell(term, to_label(low))
            high_ordering = self._compare_cell(term, to_label(high))
            if is_text:
                value = term.text.text[:term.text.length]
                matches.append(
                    term.value_type != TEXT or i >= self.n_alternatives
                    or can_contain_text(low, high, value)
                )
            elif not is_monotonic(term) or {low_ordering, high_ordering} - {LESS, EQUAL, GREATER}:
                matches.append(True)
            else:
                matches.append((2 * high_ordering - low_ordering) & term.accepted_orderings != 0)
        return (
            any(matches[:self.n_alternatives] or [True]) and all(matches[self.n_alternatives:])
        )

    def describe_undecided(self, str text not None):
        """Return why `test_text` is None for `text`."""
        cdef bytes encoded = text.encode(errors="replace")
        cdef Number numbers[MAX_READINGS]
        cdef Timestamp timestamps[MAX_READINGS]
        cdef const Term* term = self.terms
        while get_outcome(term, self._compare_cell(term, to_label(encoded))) != UNDECIDED:
            term += 1
        if term.value_type == NUMBER:
            if read_numbers(to_label(encoded), self.decimal_mark, numbers):
                return describe_ambiguous_number(text)
            return t"is not a number, so {option('where')} cannot compare it with one"
        if read_timestamps(to_label(encoded), self.date_orders, timestamps) > 1:
            return (
                t"is an ambiguous date; add {option('date_order', 'dmy')} if the day is first, "
                t"or {option('date_order', 'mdy')} if the month is"
            )
        if find_date_orders(text):
            return "has its day and month in another order than expected"
        return t"is not a date, so {option('where')} cannot compare it with one"


cdef int localize_timestamp(Timestamp* value, str time_zone) except -1:
    """Take a `value` without a zone in `time_zone`, where a day may have 23 or 25 hours."""
    if value.has_date and not value.has_zone:
        end = convert_to_utc(value.start + value.duration, time_zone)
        value.start = convert_to_utc(value.start, time_zone)
        value.duration = 1 if value.duration == 1 else end - value.start
    elif value.duration and not value.has_zone:
        raise UsageError(
            t"a time of day in {option('where')} needs its offset from UTC, as in 09:00+01:00, "
            t"since the column is in {time_zone}"
        )
    return 0


cdef bint is_monotonic(const Term* term) noexcept:
    """Return whether the ordering of a typed column's cells follows their sort order."""
    return term.value_type == NUMBER or (term.value_type == TIMESTAMP and term.timestamp.has_date)


cdef bint can_contain_text(bytes low, bytes high, bytes value):
    """Return whether a text from `low` to `high` may be `value` once white space is trimmed."""
    may_have_leading_space = low[:1] <= b" " or not high[:1].isascii()
    return may_have_leading_space or (value <= high and low[:len(value)] <= value)
