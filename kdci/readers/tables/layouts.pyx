"""Encodes rows of cells as transactions: baskets, categorical tables and one-hot tables."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memchr

from kdci.datatypes.transactions cimport TransactionBatch
from kdci.datatypes.values cimport MAX_READINGS, Number, is_digit, is_missing, read_numbers
from kdci.datatypes.vocabulary cimport MAX_LABEL_SIZE, Label, Vocabulary
from kdci.readers.tables.cells cimport (
    Cells, Span, copy_cell, get_cell, get_row_width, has_category
)
from kdci.readers.tables.numbers cimport Bins, get_bin_label, parse_number
from kdci.readers.tables.row_reader cimport RowReader, raise_item_too_long
from kdci.runtime.intrinsics cimport load64
from kdci.runtime.memory cimport Buffer, reserve_buffer

from kdci.errors import option
from kdci.readers.parse_errors import ParseError
from kdci.text import normalize_label

TRUE_WORDS = ("1", "1.0", "1,0", "true", "t", "yes", "y", "x")
FALSE_WORDS = ("", "0", "0.0", "0,0", "false", "f", "no", "n", "?", "nan", "na")


cdef class Layout(RowReader):
    cdef Vocabulary vocabulary
    cdef Buffer first_buffer
    cdef Buffer last_buffer
    cdef uint32_t* firsts
    cdef uint32_t* lasts
    cdef Buffer labels  # those that are not in the cells as they stand
    cdef Buffer position_buffer  # for each column of a sparse row, its selected index plus 1

    def __init__(self, Vocabulary vocabulary not None, selection):
        cdef size_t position
        super().__init__(vocabulary.table.budget, selection)
        self.vocabulary = vocabulary
        self.first_buffer = Buffer(self.index_buffer.budget)
        self.last_buffer = Buffer(self.index_buffer.budget)
        self.labels = Buffer(self.index_buffer.budget, 1)
        self.position_buffer = Buffer(
            self.index_buffer.budget, (max(selection.indices, default=0) + 1) * sizeof(uint32_t)
        )
        for position in range(self.n_columns):
            (<uint32_t*>self.position_buffer.data)[self.indices[position]] = position + 1

    def convert(self, Cells cells not None, TransactionBatch batch not None):
        """Fill `batch` with one row for each data row of `cells`, even if it has no items."""
        cdef size_t n, start, size = (cells.n_cells + cells.n_rows + 1) * sizeof(uint32_t)
        cdef const char* text
        with nogil:
            reserve_buffer(self.first_buffer, size)
            reserve_buffer(self.last_buffer, size)
            self.firsts = <uint32_t*>self.first_buffer.data
            self.lasts = <uint32_t*>self.last_buffer.data
            n = self.find_labels(cells, &text)
            batch.length = batch.unknown_size = 0
            # Encode in strides, since resizing the vocabulary waits for other threads' calls.
            for start in range(0, n, 4096):
                self.vocabulary.encode(
                    text, self.firsts + start, self.lasts + start, min(n - start, 4096), batch
                )

    cdef inline size_t count_entries(self, Cells cells, size_t row) noexcept nogil:
        return get_row_width(cells, row) if cells.columns else self.n_columns

    cdef inline Label get_entry(
        self, Cells cells, size_t row, size_t entry, size_t* column
    ) noexcept nogil:
        """Return a selected cell and its `column` in the selection, or else an empty cell."""
        if not cells.columns:
            column[0] = entry
            return get_cell(cells, row, self.indices[entry])
        entry += cells.rows[row].first
        cdef Span span = cells.spans[entry]
        cdef size_t position = 0
        if cells.columns[entry] < self.position_buffer.capacity // sizeof(uint32_t):
            position = (<uint32_t*>self.position_buffer.data)[cells.columns[entry]]
        column[0] = position - (position != 0)
        return Label(cells.text.data + span.start, span.end - span.start if position else 0)

    cdef Py_ssize_t find_labels(self, Cells cells, const char** text) except -1 nogil:
        """Set `firsts` and `lasts` to the labels and line breaks in `text`. Return the count."""
        raise NotImplementedError


@cython.final
cdef class Baskets(Layout):
    """Each cell outside the selected columns is an item. If `keeps_blank_rows`, no row is blank."""

    cdef bint keeps_blank_rows

    def __init__(self, vocabulary, selection, bint keeps_blank_rows=False):
        super().__init__(vocabulary, selection)
        self.keeps_blank_rows = keeps_blank_rows

    cdef Py_ssize_t find_labels(self, Cells cells, const char** text) except -1 nogil:
        cdef uint32_t* firsts = self.firsts
        cdef uint32_t* lasts = self.lasts
        cdef Span* spans = cells.spans
        cdef size_t row, i, n = 0
        cdef uint32_t max_length
        cells.text.data[cells.size] = c"\n"
        text[0] = cells.text.data
        for row in range(cells.n_rows):
            if self.keeps_blank_rows:
                self.n_rows += 1
            elif not self.is_data(cells, row):
                continue
            for i in range(self.n_columns):
                if self.indices[i] < get_row_width(cells, row):
                    spans[cells.rows[row].first + self.indices[i]] = Span(0, 0)
            max_length = 0
            for i in range(cells.rows[row].first, cells.rows[row + 1].first):
                firsts[n], lasts[n] = spans[i].start, spans[i].end - 1
                n += spans[i].start != spans[i].end
                max_length = max(max_length, spans[i].end - spans[i].start)
            if max_length > MAX_LABEL_SIZE:
                raise_item_too_long(row)
            firsts[n] = lasts[n] = cells.size
            n += 1
        if self.lowercaser is not None:
            self._lowercase_labels(n, text)
        return n

    cdef int _lowercase_labels(self, size_t n_labels, const char** text) except -1 nogil:
        """Replace `text` with a copy of its labels in lower case."""
        cdef size_t i, size = 0
        cdef Label label
        for i in range(n_labels):
            label = Label(text[0] + self.firsts[i], self.lasts[i] + 1 - self.firsts[i])
            self.lowercaser.convert_cell(&label)
            label.length = min(label.length, <size_t>MAX_LABEL_SIZE)
            reserve_buffer(self.labels, size + label.length)
            copy_cell(self.labels.data + size, label)
            self.firsts[i], self.lasts[i] = size, size + label.length - 1
            size += label.length
        text[0] = self.labels.data
        return 0


@cython.final
cdef class Categories(Layout):
    """Each cell becomes `column=value` or `column=bin`. `bins` has a `Bins` or None per column."""

    cdef list bins
    cdef Buffer bin_buffer
    cdef set compound_names  # names with "=", which can collide with another column's labels
    cdef bint has_compound_names

    def __init__(self, vocabulary, selection, list bins not None):
        cdef size_t i
        super().__init__(vocabulary, selection)
        self.bins = bins
        self.compound_names = {name for name in selection.names if "=" in name}
        self.has_compound_names = bool(self.compound_names)
        self.bin_buffer = Buffer(self.index_buffer.budget, self.n_columns * sizeof(void*))
        for i in range(self.n_columns):
            if bins[i] is not None:
                (<void**>self.bin_buffer.data)[i] = <void*><Bins?>bins[i]
        self.labels.data[0] = c"\n"

    cdef Py_ssize_t find_labels(self, Cells cells, const char** text) except -1 nogil:
        cdef void** bins = <void**>self.bin_buffer.data
        cdef size_t row, entry, i, length, n = 0, size = 1
        cdef Label name, value
        cdef double number
        for row in range(cells.n_rows):
            if not self.is_data(cells, row):
                continue
            for entry in range(self.count_entries(cells, row)):
                value = self.get_entry(cells, row, entry, &i)
                if not has_category(cells, value):
                    continue
                if bins[i]:
                    number = parse_number(self, row, i, value, (<Bins>bins[i]).decimal_mark)
                    if number != number:
                        continue
                    value = get_bin_label(<Bins>bins[i], number)
                elif self.lowercaser is not None:
                    self.lowercaser.convert_cell(&value)
                if self.has_compound_names and memchr(value.text, c"=", value.length):
                    self.check_unambiguous(row, i, value)
                name = self.names.get_label(i)
                length = name.length + 1 + value.length
                if length > MAX_LABEL_SIZE or (size + length) >> 32:
                    raise_item_too_long(row)
                reserve_buffer(self.labels, size + length)
                copy_cell(self.labels.data + size, name)
                self.labels.data[size + name.length] = c"="
                copy_cell(self.labels.data + size + name.length + 1, value)
                self.firsts[n], self.lasts[n] = size, size + length - 1
                size += length
                n += 1
            self.firsts[n] = self.lasts[n] = 0
            n += 1
        text[0] = self.labels.data
        return n

    cdef int check_unambiguous(self, size_t row, size_t column, Label value) except -1 with gil:
        name = self.names[column]
        item = normalize_label(f"{name}={value.text[:value.length].decode()}")
        for other in sorted(self.compound_names):
            if len(other) > len(name) and item.startswith(f"{other}="):
                raise ParseError(
                    row,
                    t"the item {item[:80]!r} of the column {name!r} collides with an item of the "
                    t"column {other!r}; rename one column, or {option('ignore')} it",
                )
        return 0


cdef uint64_t pack_word(bytes word):
    return int.from_bytes(word, "little") | 0x2020202020202020


@cython.final
cdef class OneHot(Layout):
    """Each true cell, or number above 0, becomes an item with its column's name."""

    cdef uint64_t words[32]
    cdef size_t n_true
    cdef size_t n_words

    def __init__(self, vocabulary, selection):
        super().__init__(vocabulary, selection)
        self.n_true = len(TRUE_WORDS)
        for word in TRUE_WORDS + FALSE_WORDS:
            self.words[self.n_words] = pack_word(word.encode())
            self.n_words += 1
        if self.names.max_width > MAX_LABEL_SIZE:
            raise_item_too_long(0)
        self.names.text.data[self.names.n_bytes] = c"\n"

    cdef inline int is_true(self, size_t row, size_t column, Label cell) except -1 nogil:
        cdef uint64_t key
        cdef Number readings[MAX_READINGS]
        cdef size_t i
        if cell.length == 1 and cell.text[0] | 1 == c"1":
            return cell.text[0] & 1
        if cell.length == 0:
            return False
        if cell.length < 8 and not is_digit(cell.text[0]):
            key = load64(cell.text) & (<uint64_t>1 << 8 * cell.length) - 1 | 0x2020202020202020ULL
            for i in range(self.n_words):
                if key == self.words[i]:
                    return i < self.n_true
        if read_numbers(cell, c".", readings):
            return readings[0].value > 0
        if is_missing(cell, True):
            return False
        with gil:
            return self.reject_cell(
                row, column, cell,
                t"is neither true nor false; make it 1 or 0, or {option('ignore')} the column",
            )

    cdef Py_ssize_t find_labels(self, Cells cells, const char** text) except -1 nogil:
        cdef const size_t* starts = self.names.starts
        cdef size_t row, entry, i, n = 0
        cdef Label cell
        text[0] = self.names.text.data
        for row in range(cells.n_rows):
            if self.is_data(cells, row):
                for entry in range(self.count_entries(cells, row)):
                    cell = self.get_entry(cells, row, entry, &i)
                    self.firsts[n], self.lasts[n] = starts[i], starts[i + 1] - 1
                    n += self.is_true(row, i, cell)
                self.firsts[n] = self.lasts[n] = starts[self.names.n_items]
                n += 1
        return n
