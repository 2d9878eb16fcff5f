from libc.stdint cimport uint32_t
from libc.string cimport memset

from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.cells cimport Cells, Row, Span, copy_cell, reserve_cell, trim_span
from kdci.readers.tables.escapes cimport unescape_text
from kdci.runtime.memory cimport Buffer, reserve_buffer


cdef class BlockParser:
    cdef readonly Buffer text
    cdef object block
    cdef const char* position  # of the next row
    cdef const char* end  # points to a NUL, which stops every scanning loop
    cdef Cells cells
    cdef size_t n_fixed  # a cell with a lower slot has that index in its row; others are appended
    cdef bint has_lists
    cdef bint is_sparse
    cdef bint has_nulls  # the format has its own null, so a row of nulls is not blank
    cdef Buffer column_buffer
    cdef Buffer stamp_buffer  # for each slot, the `row_serial` at which it was last claimed
    cdef size_t row_serial

    cdef int start_block(self) except -1
    cdef const char* parse_row(self, const char* position) except NULL nogil
    cdef const char* raise_error(self, const char* position, reason) except NULL
    cdef const char* raise_invalid_escape(self, const char* position) except NULL nogil


cdef inline int begin_row(BlockParser parser, const char* position, bint is_blank) except -1 nogil:
    """Start the row at `position`. Unless `is_blank`, it has `n_fixed` empty cells."""
    cdef size_t n_fixed = 0 if is_blank else parser.n_fixed
    if (
        (parser.cells.n_rows + 2) * sizeof(Row) > parser.cells.row_buffer.capacity
        or (parser.cells.n_cells + n_fixed) * sizeof(Span) > parser.cells.span_buffer.capacity
    ):
        parser.cells.ensure_capacity(0, n_fixed, 1)
    parser.cells.rows[parser.cells.n_rows] = Row(parser.cells.n_cells, position - parser.text.data)
    if n_fixed:
        memset(parser.cells.spans + parser.cells.n_cells, 0, n_fixed * sizeof(Span))
        parser.cells.n_cells = parser.cells.n_cells + n_fixed
    parser.row_serial += 1
    return 0


cdef inline size_t get_open_row_width(Cells cells) noexcept nogil:
    return cells.n_cells - cells.rows[cells.n_rows].first


cdef inline void finish_row(Cells cells) noexcept nogil:
    cells.n_rows += 1
    cells.rows[cells.n_rows].first = cells.n_cells


cdef inline bint claim_slot(BlockParser parser, size_t slot) noexcept nogil:
    """Mark `slot` as set in the current row. Return False if it already was."""
    cdef size_t* stamp = <size_t*>parser.stamp_buffer.data + slot
    cdef bint is_free = stamp[0] != parser.row_serial
    stamp[0] = parser.row_serial
    return is_free


cdef inline int add_cell(
    BlockParser parser, size_t slot, Label value, bint has_escapes
) except -1 nogil:
    """Copy `value`, which must lie in a `Buffer`, to `slot` of the current row."""
    cdef char* out = reserve_cell(parser.cells, value.length)
    cdef Py_ssize_t length = value.length
    cdef size_t start = parser.cells.size, index = parser.cells.n_cells
    if has_escapes:
        length = unescape_text(out, value.text, value.text + value.length, False)
        if length < 0:
            parser.raise_invalid_escape(value.text)
    else:
        copy_cell(out, value)
    parser.cells.size = start + length
    if slot < parser.n_fixed:
        index = parser.cells.rows[parser.cells.n_rows].first + slot
    else:
        parser.cells.n_cells = index + 1
        if parser.is_sparse:
            reserve_buffer(parser.column_buffer, (index + 1) * sizeof(uint32_t))
            (<uint32_t*>parser.column_buffer.data)[index] = slot
    parser.cells.spans[index] = trim_span(out - start, Span(start, start + length))
    return 0
