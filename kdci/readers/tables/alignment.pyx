"""Rearranges the cells of one file into the columns of the table that it belongs to."""

cimport cython
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcmp, memcpy, memmove

from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.cells cimport Cells, Span, get_cell, get_row_width
from kdci.runtime.memory cimport Buffer, reserve_buffer

from kdci.datatypes.labels import create_labels
from kdci.readers.parse_errors import ParseError


@cython.final
cdef class RowAligner:
    """One thread's aligner for one file.

    Each of `sources` is the index of a cell, or a constant's text. If `has_tail`, the last source
    takes the rest of the row. A nonzero `width` is the file's column count. In a row that equals
    `header`, the constants are replaced by `constant_names`.
    """

    cdef Buffer source_buffer  # a cell's index, or the complement of an index in `constants`
    cdef Buffer target_buffer  # the inverse, for sparse rows
    cdef Buffer span_buffer  # of `constants`, within the current batch
    cdef Buffer column_buffer  # of the current batch, if it is sparse
    cdef Labels constants, header
    cdef size_t n_sources, n_constants, width
    cdef bint has_tail, has_short_rows

    def __init__(
        self, budget, list sources, bint has_tail, size_t width, header=(), constant_names=()
    ):
        constants = [source for source in sources if isinstance(source, str)]
        self.n_sources, self.n_constants = len(sources), len(constants)
        self.constants = create_labels(budget, [*constants, *constant_names])
        self.header = create_labels(budget, header)
        self.has_tail, self.width = has_tail, width
        self.source_buffer = Buffer(budget, self.n_sources * sizeof(int32_t))
        self.target_buffer = Buffer(budget, self.n_sources * sizeof(uint32_t))
        self.span_buffer = Buffer(budget, self.constants.n_items * sizeof(Span))
        self.column_buffer = Buffer(budget)
        cdef size_t i
        cdef int32_t n_constants = 0
        for i, source in enumerate(sources):
            if isinstance(source, str):
                (<int32_t*>self.source_buffer.data)[i] = ~n_constants
                n_constants += 1
            else:
                (<int32_t*>self.source_buffer.data)[i] = source
                if source < self.n_sources:
                    (<uint32_t*>self.target_buffer.data)[<size_t>source] = i

    def align_rows(self, Cells cells not None):
        cdef size_t row, first, old_end = cells.rows[cells.n_rows].first
        cdef size_t n_added = self.n_constants if cells.columns else self.n_sources
        cdef size_t capacity = old_end + cells.n_rows * n_added
        with nogil:
            self._store_constants(cells)
            cells.n_cells = old_end
            cells.ensure_capacity(0, capacity, 0)
            reserve_buffer(self.column_buffer, capacity * sizeof(uint32_t) if cells.columns else 0)
            # The new spans follow the old ones until all rows are aligned.
            for row in range(cells.n_rows):
                first = cells.n_cells - old_end
                if cells.columns:
                    self._append_sparse_row(cells, row, <uint32_t*>self.column_buffer.data + first)
                else:
                    self._append_row(cells, row)
                cells.rows[row].first = first
            cells.n_cells -= old_end
            cells.rows[cells.n_rows].first = cells.n_cells
            memmove(cells.spans, cells.spans + old_end, cells.n_cells * sizeof(Span))
            if cells.columns:
                cells.columns = <uint32_t*>self.column_buffer.data

    cdef int _store_constants(self, Cells cells) except -1 nogil:
        cdef size_t i
        cdef Label text
        for i in range(self.constants.n_items):
            text = self.constants.get_label(i)
            cells.ensure_capacity(text.length, 0, 0)
            memcpy(cells.text.data + cells.size, text.text, text.length)
            (<Span*>self.span_buffer.data)[i] = Span(cells.size, cells.size + text.length)
            cells.size += text.length
        return 0

    cdef int _append_row(self, Cells cells, size_t row) except -1 nogil:
        cdef const int32_t* sources = <int32_t*>self.source_buffer.data
        cdef const Span* constants = <Span*>self.span_buffer.data
        cdef const Span* spans = cells.spans + cells.rows[row].first
        cdef size_t i, width = get_row_width(cells, row), n_filled = width
        while n_filled and spans[n_filled - 1].start == spans[n_filled - 1].end:
            n_filled -= 1
        if n_filled > self.width > 0:
            raise ParseError(
                row, f"the table has {self.width} columns, but this row has {n_filled}"
            )
        # Alignment pads short rows, which would hide the sign of a truncated file.
        if n_filled and width < self.width:
            if cells.lacks_line_end and row + 1 == cells.n_rows and not self.has_short_rows:
                with gil:
                    self._check_last_line(cells, row)
            self.has_short_rows = True
        if self._is_unaligned(cells, row, n_filled):
            append_spans(cells, spans, width)
            return 0
        if n_filled == self.header.n_items != 0 and self._is_header(cells, row):
            constants += self.n_constants
        for i in range(self.n_sources - self.has_tail):
            cells.spans[cells.n_cells] = (
                constants[~sources[i]] if sources[i] < 0
                else spans[sources[i]] if <size_t>sources[i] < width
                else Span(0, 0)
            )
            cells.n_cells += 1
        if self.has_tail:
            i = min(<size_t>sources[self.n_sources - 1], width)
            append_spans(cells, spans + i, width - i)
        return 0

    cdef int _check_last_line(self, Cells cells, size_t row) except -1:
        cdef size_t width = get_row_width(cells, row)
        if width > 1 or get_cell(cells, row, 0).text[0] != c"(":
            raise ParseError(
                row,
                f"the file seems truncated, since its last line has {width} of {self.width} "
                "cells and no line end; get the complete file, or delete that line",
            )
        return 0

    cdef inline bint _is_unaligned(self, Cells cells, size_t row, size_t n_filled) noexcept nogil:
        """Return whether `row` is blank, or must reach `RowReader` as a footer or an error."""
        cdef size_t width = get_row_width(cells, row)
        if (width if cells.has_lists else n_filled) == 0:
            return True
        if n_filled == 1 and self.width > 1 and get_cell(cells, row, 0).text[0] == c"(":
            return width == 1
        return width == 1 and self.width > 2

    cdef bint _is_header(self, Cells cells, size_t row) noexcept nogil:
        cdef size_t i
        cdef Label cell, name
        for i in range(self.header.n_items):
            cell, name = get_cell(cells, row, i), self.header.get_label(i)
            if cell.length != name.length or memcmp(cell.text, name.text, cell.length):
                return False
        return True

    cdef void _append_sparse_row(self, Cells cells, size_t row, uint32_t* columns) noexcept nogil:
        cdef const int32_t* sources = <int32_t*>self.source_buffer.data
        cdef size_t i, first = cells.rows[row].first, width = get_row_width(cells, row)
        cdef Span* constant
        for i in range(width):
            columns[i] = (<uint32_t*>self.target_buffer.data)[cells.columns[first + i]]
        append_spans(cells, cells.spans + first, width)
        # Partition columns come last, and the other constants are empty.
        for i in reversed(range(self.n_sources if width else 0)):
            if sources[i] >= 0:
                break
            constant = <Span*>self.span_buffer.data + ~sources[i]
            if constant.start < constant.end:
                columns[width] = i
                width += 1
                append_spans(cells, constant, 1)


cdef inline void append_spans(Cells cells, const Span* spans, size_t count) noexcept nogil:
    memcpy(cells.spans + cells.n_cells, spans, count * sizeof(Span))
    cells.n_cells += count
