"""Fills `Cells` from Python rows, Arrow columns and one-hot matrices."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy

from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.cells cimport Cells, Span, end_cell, reserve_cell
from kdci.readers.tables.list_cells cimport add_list_items
from kdci.runtime.digits cimport format_count, format_integer
from kdci.runtime.memory cimport Buffer
from kdci.runtime.partition_writer cimport PartitionWriter, write_to_partition
from kdci.runtime.spool cimport SegmentList

from collections.abc import Iterable, Mapping

from kdci.errors import option
from kdci.readers.parse_errors import ParseError


cdef enum:
    CELL_OVERHEAD = 4  # bounds the size of a batch of empty cells
    MAX_TOLIST_LENGTH = 4096  # elements of an array that one call of tolist() may box

cdef uint32_t UNFORMATTED = 0x80000000U  # flag in `Span.end`; offsets are below 2 ** 31


@cython.final
cdef class IntegerLog:
    """Records in a spool which labels were given as `int`, so that its memory stays bounded.

    A direct-mapped cache of 2 ** `n_bits` numbers filters out most duplicates.
    """

    cdef SegmentList segments
    cdef PartitionWriter partition_writer
    cdef Buffer cache
    cdef size_t mask
    cdef bint has_text  # some item was a `str`

    def __init__(self, spool, int n_bits):
        self.segments = SegmentList(spool)
        self.partition_writer = PartitionWriter([self.segments], 0)
        self.cache = Buffer(spool.budget, sizeof(int64_t) << n_bits)
        self.mask = (1 << n_bits) - 1

    cdef inline int add(self, long long number) except -1:
        # Stored inverted, so that an unused slot matches only -1, which is never cached.
        cdef int64_t* slot = <int64_t*>self.cache.data + (number & self.mask)
        if slot[0] == ~number and number != -1:
            return 0
        slot[0] = ~number
        return self._write_number(number)

    cdef int _write_number(self, long long number) except -1:
        cdef char[40] text
        cdef char* end = format_integer(text, number)
        end[0] = c" "
        return write_to_partition(self.partition_writer, 0, text, end + 1 - text)

    cdef int add_digits(self, str digits) except -1:
        cdef bytes text = f"{digits} ".encode()
        return write_to_partition(self.partition_writer, 0, <char*>text, len(text))

    def find_integers(self, list labels not None):
        """Return the set of those `labels` that were given as `int` at least once."""
        cdef size_t offset, size
        cdef Buffer buffer = Buffer(self.cache.budget)
        self.partition_writer.finish()
        candidates = {label for label in labels if label.lstrip("-").isdigit()}
        found = set()
        for offset, size, _ in self.segments if candidates and self.has_text else ():
            self.segments.load(offset, size, buffer)
            found |= candidates.intersection(buffer.data[:size].decode().split())
        return found if self.has_text else candidates


@cython.final
cdef class RowFiller:
    """Fills cells from rows of `str` and `int`. `convert` maps other cells to those or None.

    If `has_lists`, None is a blank row and an empty row is a transaction. `integer_log` is passed
    for a Python caller's baskets, which have no size limit and are therefore deduplicated.
    With a `separator`, a row may be a `str` that contains a list.
    """

    cdef object rows
    cdef object convert
    cdef bint has_lists
    cdef IntegerLog integer_log
    cdef char separator

    def __init__(
        self, rows, convert, bint has_lists, IntegerLog integer_log=None, str separator=""
    ):
        self.separator = ord(separator) if separator else 0
        self.rows = iter(rows)
        self.convert = convert
        self.has_lists = has_lists
        self.integer_log = integer_log

    def fill(self, Cells cells not None, size_t size_limit):
        cells.clear()
        cells.has_lists = self.has_lists
        for row in self.rows:
            if type(row) is not list and type(row) is not tuple:
                row = self._to_iterable(row, cells.n_rows)
            if type(row) is str:
                add_list_items(cells, encode_text(row, cells.n_rows), self.separator)
                if self.integer_log is not None:
                    self.integer_log.has_text = True
            elif row is not None:
                self._add_cells(cells, row, 2 * size_limit)
            cells.end_row()
            if estimate_batch_size(cells) >= size_limit:
                break

    cdef inline int _add_cells(self, Cells cells, row, size_t size_limit) except -1:
        cdef IntegerLog integer_log = self.integer_log
        for cell in row:
            if type(cell) is not str and type(cell) is not int:
                cell = self._convert_cell(cell, cells.n_rows)
            if cell is None:
                cells.add_copy("", 0)
            elif type(cell) is int:
                add_number(cells, cell, integer_log)
            else:
                add_text(cells, cell)
                if integer_log is not None:
                    integer_log.has_text = True
            if estimate_batch_size(cells) > size_limit and integer_log is not None:
                format_numbers(cells)
                cells.drop_duplicates()
                size_limit = max(size_limit, 2 * estimate_batch_size(cells))
        if self.has_lists and cells.n_cells == cells.rows[cells.n_rows].first:
            cells.add_copy("", 0)  # distinguishes an empty list from a blank row
        return 0

    cdef _to_iterable(self, row, size_t row_index):
        """Return the cells of `row` as an iterable, or None for a missing value."""
        if row is None or type(row) is set or type(row) is frozenset:
            return row
        if self.separator and isinstance(row, str):
            return row if type(row) is str else "".join(row)
        if isinstance(row, (str, bytes, bytearray)):
            raise ParseError(
                row_index,
                t"a transaction is a collection of items, not the text {row[:40]!r}; "
                t"split it, as with {option('item_separator', 'comma')}",
            )
        n_dimensions = getattr(row, "ndim", 1)
        if n_dimensions == 1 and isinstance(row, Iterable) and not isinstance(row, Mapping):
            # tolist() is much faster than iteration, but would turn timestamps into integers.
            dtype_kind = getattr(getattr(row, "dtype", None), "kind", "M")
            can_use_tolist = dtype_kind not in "Mm" and hasattr(row, "tolist")
            return row.tolist() if can_use_tolist and len(row) <= MAX_TOLIST_LENGTH else row
        try:
            if self.convert(row) is None:
                return None
        except ValueError:
            pass
        dimensions_note = f" with {n_dimensions} dimensions" if hasattr(row, "__len__") else ""
        raise ParseError(
            row_index,
            f"a transaction is a collection of items, not of type {type(row).__name__}"
            + dimensions_note * (n_dimensions != 1),
        )

    cdef _convert_cell(self, cell, size_t row_index):
        try:
            return None if cell is None else self.convert(cell)
        except ValueError as error:
            raise ParseError(row_index, str(error)) from None


cdef inline size_t estimate_batch_size(Cells cells) noexcept:
    return cells.size + CELL_OVERHEAD * (cells.n_cells + cells.n_rows)


cdef inline Label encode_text(str cell, size_t row) except *:
    cdef Py_ssize_t length
    cdef const char* text
    try:
        text = PyUnicode_AsUTF8AndSize(cell, &length)
    except UnicodeError:
        raise ParseError(row, f"{cell[:40]!r} is not valid Unicode") from None
    return Label(text, length)


cdef inline int add_text(Cells cells, str cell) except -1:
    cdef Label text = encode_text(cell, cells.n_rows)
    return cells.add_copy(text.text, text.length)


cdef inline int add_number(Cells cells, cell, IntegerLog integer_log) except -1:
    cdef int overflow
    cdef long long number = PyLong_AsLongLongAndOverflow(cell, &overflow)
    if overflow:
        try:
            digits = str(cell)
        except ValueError:
            raise ParseError(cells.n_rows, "an int has too many digits to be an item") from None
        if integer_log is not None:
            integer_log.add_digits(digits)
        return add_text(cells, digits)
    if integer_log is not None:
        integer_log.add(number)
    cdef char* out = reserve_cell(cells, 32)
    if not 0 <= number < 1 << 26:
        end_cell(cells, format_integer(out, number) - out)
        return 0
    # Deferred to `format_numbers`: reserve 8 digits, and store the number in the span's end.
    memcpy(out, b"00000000", 8)
    end_cell(cells, 8)
    cells.spans[cells.n_cells - 1].end = UNFORMATTED | number
    return 0


def format_numbers(Cells cells not None):
    """Format the integers that `RowFiller.fill` deferred, without the GIL."""
    cdef char* text = cells.text.data
    cdef Span* span = cells.spans
    cdef const Span* end = span + cells.n_cells
    with nogil:
        while span < end:
            if span.end & UNFORMATTED:
                span.end = format_count(text + span.start, span.end ^ UNFORMATTED) - text
            span += 1


cdef struct StringBuffers:
    const int64_t* offsets
    const char* text
    const int32_t* indices  # of each row's string, or NULL if the column is not dictionary-encoded
    const Span* spans  # of the dictionary's strings in the `Cells`, if `indices` is not NULL


cdef StringBuffers get_string_buffers(array) except *:
    """Return the buffers of an Arrow `large_string` array without nulls."""
    _, offsets, text = array.buffers()
    # A null pointer is undefined behavior in memcpy, even for 0 bytes.
    cdef const char* start = ""
    if text:
        start = <const char*><size_t>text.address
    return StringBuffers(
        <int64_t*><size_t>offsets.address + <size_t>array.offset, start, NULL, NULL
    )


cdef inline int add_string(Cells cells, StringBuffers strings, size_t i) except -1 nogil:
    cdef const int64_t* offsets = strings.offsets + i
    return cells.add_copy(strings.text + offsets[0], offsets[1] - offsets[0])


cdef Buffer load_dictionary(Cells cells, column, StringBuffers* strings):
    """Copy the dictionary of `column` to `cells`. Return the buffer that owns `strings.spans`."""
    cdef size_t i, n_values = len(column.dictionary)
    cdef Buffer spans = Buffer(cells.text.budget, n_values * sizeof(Span))
    strings[0] = get_string_buffers(column.dictionary)
    strings.indices = <int32_t*><size_t>column.buffers()[1].address + <size_t>column.offset
    strings.spans = <Span*>spans.data
    with nogil:
        for i in range(n_values):
            add_string(cells, strings[0], i)
            cells.n_cells -= 1
            (<Span*>spans.data)[i] = cells.spans[cells.n_cells]
    return spans


cdef bint has_nul(array) except -1:
    cdef StringBuffers strings = get_string_buffers(array)
    cdef int64_t start = strings.offsets[0], end = strings.offsets[<size_t>len(array)]
    return memchr(strings.text + start, 0, end - start) != NULL


cdef inline int add_column_cell(
    Cells cells, const StringBuffers* strings, size_t row
) except -1 nogil:
    if strings.indices == NULL:
        return add_string(cells, strings[0], row)
    reserve_cell(cells, 0)
    cells.spans[cells.n_cells] = strings.spans[strings.indices[row]]
    cells.n_cells += 1
    return 0


def fill_columns(
    Cells cells not None, size_t n_rows, list columns, const int64_t[::1] ends, values,
    const uint8_t[::1] is_valid=None
):
    """Fill each row with a cell from each of `columns`, then with its slice of `values`.

    `ends` has the slices' offsets, or is None. `is_valid` is 0 for each null list. Any other list
    is a transaction, even if it is empty. A column may be dictionary-encoded, with `int32` indices
    and no nulls; its equal cells then share their text.
    """
    cdef size_t row, i, n_columns = len(columns)
    cdef Buffer buffer = Buffer(cells.text.budget, (n_columns + 1) * sizeof(StringBuffers))
    cdef StringBuffers* strings = <StringBuffers*>buffer.data
    cdef bint has_values = ends is not None and len(values)
    cells.clear()
    referenced_objects = []  # own the memory that `strings` point to
    for i, column in enumerate([*columns, values] if has_values else columns):
        if not hasattr(column, "dictionary"):
            strings[i] = get_string_buffers(column)
        elif has_nul(column.dictionary):  # `end_row` must find it in the row that contains it
            referenced_objects.append(decoded := column.dictionary_decode())
            strings[i] = get_string_buffers(decoded)
        else:
            referenced_objects.append(load_dictionary(cells, column, strings + i))
    cells.has_lists = is_valid is not None
    with nogil:
        for row in range(n_rows):
            for i in range(n_columns):
                add_column_cell(cells, strings + i, row)
            if has_values:
                for i in range(ends[row], ends[row + 1]):
                    add_string(cells, strings[n_columns], i)
            if cells.has_lists and is_valid[row] and ends[row] == ends[row + 1]:
                cells.add_copy("", 0)
            cells.end_row()


def fill_flags(
    Cells cells not None, const int64_t[::1] ends not None, const int64_t[::1] columns not None,
    Labels names not None
):
    """Fill row i with the `names` of `columns[ends[i]:ends[i + 1]]`."""
    cdef size_t row, i
    cdef Label name
    cells.clear()
    with nogil:
        for row in range(ends.shape[0] - 1):
            for i in range(ends[row], ends[row + 1]):
                name = names.get_label(columns[i])
                cells.add_copy(name.text, name.length)
            cells.end_row()
