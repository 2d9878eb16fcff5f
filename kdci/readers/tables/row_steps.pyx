"""The optional steps of reading a row: totals, filled ids, --where and --lowercase."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from kdci.datatypes.column_filter cimport ACCEPTED, REJECTED, UNDECIDED, ColumnFilter
from kdci.datatypes.label_cache cimport call_cached
from kdci.datatypes.values cimport is_digit, is_letter, is_missing, to_label
from kdci.readers.tables.cells cimport get_cell, get_row_width, load_first_word
from kdci.runtime.memory cimport reserve_buffer

from kdci.readers.parse_errors import ParseError
from kdci.readers.tables.total_labels import classify_label, list_label_affixes


cdef enum:
    AFFIX_BITS = 14
    MAX_ID_SIZE = 32 << 10


cdef int raise_cell_error(size_t row, name, Label cell, reason) except -1:
    value = cell.text[:min(cell.length, 40)].decode("utf-8", "ignore")
    raise ParseError(row, t"{value!r} in the column {name!r} {reason}")


@cython.final
cdef class RowFilter:
    """Evaluates `tests`, a `ColumnTest` for each column of --where."""

    def __init__(self, budget, tests):
        cdef size_t i
        self.filters = [ColumnFilter(test.conditions, test.value_format) for test in tests]
        self.names = [test.name for test in tests]
        self.n_entries = len(tests)
        self.entries = Buffer(budget, self.n_entries * sizeof(FilterEntry))
        for i in range(self.n_entries):
            (<FilterEntry*>self.entries.data)[i] = FilterEntry(
                tests[i].cell_index, <void*>self.filters[i]
            )

    cdef int accepts_row(self, Cells cells, size_t row) except -1 nogil:
        """An undecided cell is an error only if no other column rejects the row."""
        cdef const FilterEntry* entries = <FilterEntry*>self.entries.data
        cdef size_t i, undecided = self.n_entries
        cdef int outcome = ACCEPTED
        cdef Label cell
        for i in range(self.n_entries):
            cell = get_cell(cells, row, entries[i].index)
            if 0 < cell.length <= 8:
                outcome = (<ColumnFilter>entries[i].column_filter).test_short_cell(
                    cell, load_first_word(cell)
                )
            else:
                outcome = (<ColumnFilter>entries[i].column_filter).test_cell(cell)
            if outcome == REJECTED:
                return False
            if outcome == UNDECIDED:
                undecided = min(undecided, i)
        if undecided < self.n_entries:
            self._raise_undecided(row, undecided, get_cell(cells, row, entries[undecided].index))
        return True

    cdef int _raise_undecided(self, size_t row, size_t entry, Label cell) except -1 with gil:
        text = cell.text[:cell.length].decode("utf-8", "replace")
        reason = self.filters[entry].describe_undecided(text)
        return raise_cell_error(row, self.names[entry], cell, reason)


# A filter of the first and last three bytes of the labels of totals, which most cells fail.
cdef uint8_t affix_table[1 << AFFIX_BITS]


cdef inline uint8_t* find_affix_slot(const char* text) noexcept nogil:
    cdef uint32_t affix = <uint8_t>text[0] | <uint8_t>text[1] << 8 | <uint8_t>text[2] << 16
    return &affix_table[<uint32_t>((affix | 0x202020U) * 0x9E3779B1U) >> 32 - AFFIX_BITS]


cdef fill_affix_table():
    cdef bytes affix
    for affix in list_label_affixes():
        find_affix_slot(affix)[0] = True


fill_affix_table()


cdef inline bint is_punctuation(char byte) noexcept nogil:
    return not (is_digit(byte) or is_letter(byte) or <signed char>byte < 0)


cdef inline bint may_be_label(Label cell) noexcept nogil:
    cdef const char* start = cell.text
    cdef const char* end = cell.text + cell.length
    while end - start > 3 and is_punctuation(start[0]):
        start += 1
    while end - start > 3 and is_punctuation((end - 1)[0]):
        end -= 1
    return end - start >= 3 and find_affix_slot(start)[0] | find_affix_slot(end - 3)[0]


@cython.final
cdef class TotalsMatcher:
    """Passes a row to `policy.is_totals_row` only if it has a label where totals may have one."""

    def __init__(self, budget, policy):
        cdef size_t i
        self.is_totals_row, self.classify_label = policy.is_totals_row, classify_label
        self.column_indices = policy.column_indices
        self.n_labels, self.max_text_cells = len(policy.label_indices), policy.max_totals_text_cells
        self.unlabeled_index = -1 if policy.unlabeled_index is None else policy.unlabeled_index
        self.label_indices = Buffer(budget, self.n_labels * sizeof(size_t))
        for i in range(self.n_labels):
            (<size_t*>self.label_indices.data)[i] = policy.label_indices[i]

    @staticmethod
    def select_labels(texts):
        """Return the set of those `texts` that may label a row of totals."""
        cdef bytes encoded
        labels = set()
        for text in texts:
            encoded = text.encode(errors="replace")
            if may_be_label(to_label(encoded)) and classify_label(text):
                labels.add(text)
        return labels

    cdef int matches_row(self, Cells cells, size_t row) except -1 nogil:
        """`row` must have a non-empty cell."""
        if self.unlabeled_index >= 0 and get_cell(cells, row, self.unlabeled_index).length == 0:
            return self._classify_row(cells, row)
        return (
            self._has_label(cells, row)
            and self._may_be_totals(cells, row)
            and self._classify_row(cells, row)
        )

    cdef inline int _has_label(self, Cells cells, size_t row) except -1 nogil:
        cdef const Span* span = cells.spans + cells.rows[row].first
        cdef size_t i
        cdef Label cell
        while span.start == span.end:
            span += 1
        cdef Label first = Label(cells.text.data + span.start, span.end - span.start)
        if may_be_label(first) and self._is_label(first):
            return True
        for i in range(self.n_labels):
            cell = get_cell(cells, row, (<size_t*>self.label_indices.data)[i])
            if cell.text != first.text and may_be_label(cell) and self._is_label(cell):
                return True
        return False

    cdef int _may_be_totals(self, Cells cells, size_t row) except -1 nogil:
        """Return False for most rows of data with a label, which then need no Python call."""
        cdef size_t i, n_text_cells = 0
        cdef Label cell
        for i in range(self.n_labels):
            if is_missing(get_cell(cells, row, (<size_t*>self.label_indices.data)[i]), False):
                return True
        for i in range(cells.rows[row].first, cells.rows[row + 1].first):
            cell = Label(
                cells.text.data + cells.spans[i].start, cells.spans[i].end - cells.spans[i].start
            )
            if not is_missing(cell, False) and is_letter(cell.text[0]):
                n_text_cells += not (may_be_label(cell) and self._is_label(cell))
        return n_text_cells <= self.max_text_cells

    cdef int _is_label(self, Label cell) except -1 nogil:
        return call_cached(&self.cache, self.classify_label, cell)

    cdef int _classify_row(self, Cells cells, size_t row) except -1 with gil:
        cdef Label cell
        texts = []
        for index in self.column_indices:
            cell = Label("", 0) if index is None else get_cell(cells, row, index)
            texts.append(cell.text[:cell.length].decode("utf-8", "replace"))
        return bool(self.is_totals_row(texts))


@cython.final
cdef class IdFiller:
    """Points each missing id to the one above it. It must see all rows, in order."""

    def __init__(self, budget, policy):
        cdef size_t i
        self.n_ids, self.is_na_missing = len(policy.filled_indices), policy.is_na_missing_id
        indices = [*policy.filled_indices, *policy.inherited_indices]
        self.n_columns = len(indices)
        self.previous_ids = Buffer(budget, self.n_columns * sizeof(PreviousId))
        self.saved_texts = Buffer(budget, self.n_columns * MAX_ID_SIZE)
        for i in range(self.n_columns):
            (<PreviousId*>self.previous_ids.data)[i].index = indices[i]

    cdef void start_batch(self) noexcept nogil:
        cdef size_t i
        for i in range(self.n_columns):
            (<PreviousId*>self.previous_ids.data)[i].span = Span(0, 0)

    cdef int fill_row(self, Cells cells, size_t row) except -1 nogil:
        cdef PreviousId* previous
        cdef Span* span
        cdef char* saved
        cdef Label cell
        cdef size_t i
        cdef bint is_source, has_id = False
        for i in range(self.n_columns):
            previous = <PreviousId*>self.previous_ids.data + i
            saved = self.saved_texts.data + i * MAX_ID_SIZE
            cell = get_cell(cells, row, previous.index)
            is_source = not is_missing(cell, self.is_na_missing) if i < self.n_ids else has_id
            has_id |= is_source
            if is_source:
                previous.span.start = cell.text - cells.text.data
                previous.span.end = previous.span.start + cell.length
                # An id that is cut here still has the length at which it is rejected.
                previous.saved_length = min(cell.length, <size_t>MAX_ID_SIZE)
                memcpy(saved, cell.text, previous.saved_length)
            elif previous.index < get_row_width(cells, row) and (i < self.n_ids or not cell.length):
                if previous.span.start == previous.span.end:
                    cells.ensure_capacity(previous.saved_length, 0, 0)
                    memcpy(cells.text.data + cells.size, saved, previous.saved_length)
                    previous.span = Span(cells.size, cells.size + previous.saved_length)
                    cells.size += previous.saved_length
                span = cells.spans + cells.rows[row].first + previous.index
                span[0] = previous.span
        return 0


@cython.final
cdef class Lowercaser:
    def __init__(self, budget):
        self.text = Buffer(budget)

    cdef int convert_cell(self, Label* cell) except -1 nogil:
        """Point `cell` to its lower case, which is valid until the next call."""
        cdef size_t i
        cdef uint8_t all_bits = 0
        reserve_buffer(self.text, 2 * cell.length + 1)
        for i in range(cell.length):
            all_bits |= cell.text[i]
            self.text.data[i] = cell.text[i] | 0x20 * is_letter(cell.text[i])
        if all_bits & 0x80:
            cell.length = write_unicode_lowercase(self.text.data, cell[0])
        cell.text = self.text.data
        return 0


cdef Py_ssize_t write_unicode_lowercase(char* out, Label cell) except -1 with gil:
    cdef bytes lowered = cell.text[:cell.length].decode().lower().encode()
    memcpy(out, <char*>lowered, len(lowered))
    return len(lowered)
