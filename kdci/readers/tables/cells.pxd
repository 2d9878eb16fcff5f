cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.vocabulary cimport Label
from kdci.runtime.intrinsics cimport load64, mix_bits
from kdci.runtime.memory cimport Buffer


cdef struct Span:
    uint32_t start
    uint32_t end


cdef struct Row:
    uint32_t first  # index of its first cell
    uint32_t position  # byte offset in the text


@cython.final
cdef class Cells:
    cdef readonly Buffer text
    cdef readonly size_t size
    cdef Buffer span_buffer
    cdef Buffer row_buffer
    cdef Span* spans
    cdef Row* rows  # followed by a sentinel for the start of the next row
    cdef size_t n_cells
    cdef readonly size_t n_rows
    cdef bint has_lists  # only a row without cells is blank; an empty list has one empty cell
    # If rows are sparse, the column of each cell, in an array that the producer owns; or else NULL.
    cdef const uint32_t* columns
    cdef bint is_literal  # `?` is a value, since the format has its own null
    cdef public bint lacks_line_end  # the last row ends the input without a line break

    cdef int ensure_capacity(self, size_t n_bytes, size_t n_cells, size_t n_rows) except -1 nogil
    cdef int add_copy(self, const char* text, size_t length) except -1 nogil
    cdef int end_row(self) except -1 nogil
    cdef int drop_duplicates(self) except -1


cdef Span trim_unicode_spaces(const uint8_t* text, Span span) noexcept nogil


cdef inline Span trim_span(const char* chars, Span span) noexcept nogil:
    """Return `span` without leading and trailing white space."""
    cdef const uint8_t* text = <uint8_t*>chars
    if span.start < span.end and (
        (<signed char>text[span.start] <= c" ") | (<signed char>text[span.end - 1] <= c" ")
    ):
        return trim_unicode_spaces(text, span)
    return span


cdef inline size_t get_row_width(Cells cells, size_t row) noexcept nogil:
    return cells.rows[row + 1].first - cells.rows[row].first


cdef inline Label get_cell(Cells cells, size_t row, size_t column) noexcept nogil:
    """Return the cell, which is empty if `row` has none in `column`."""
    cdef Span span = Span(0, 0)
    cdef size_t i
    if cells.columns:
        for i in range(cells.rows[row].first, cells.rows[row + 1].first):
            if cells.columns[i] == column:
                span = cells.spans[i]
    elif column < get_row_width(cells, row):
        span = cells.spans[cells.rows[row].first + column]
    return Label(cells.text.data + span.start, span.end - span.start)


cdef inline bint has_category(Cells cells, Label cell) noexcept nogil:
    """Return whether `cell` gives a `column=value` item."""
    return cell.length > 1 or (cell.length == 1 and (cell.text[0] != c"?" or cells.is_literal))


cdef inline char* reserve_cell(Cells cells, size_t length) except NULL nogil:
    if (
        cells.size + length >= cells.text.capacity
        or (cells.n_cells + 1) * sizeof(Span) > cells.span_buffer.capacity
    ):
        cells.ensure_capacity(length, 1, 0)
    return cells.text.data + cells.size


cdef inline void end_cell(Cells cells, size_t length) noexcept nogil:
    cells.spans[cells.n_cells] = Span(cells.size, cells.size + length)
    cells.n_cells += 1
    cells.size += length


cdef inline uint64_t load_first_word(Label key) noexcept nogil:
    return load64(key.text) & ~<uint64_t>0 >> (64 - 8 * min(key.length, 8))


cdef inline uint64_t hash_label(Label key, uint64_t seed) noexcept nogil:
    """Return the hash of `key`, which must not be empty."""
    cdef uint64_t hashed = mix_bits(seed ^ load_first_word(key))
    cdef size_t start
    for start in range(8, key.length, 8):
        hashed = mix_bits(hashed ^ load_first_word(Label(key.text + start, key.length - start)))
    return hashed


cdef inline void copy_cell(char* out, Label cell) noexcept nogil:
    """Copy `cell` to `out`, reading and writing at least 32 bytes."""
    if cell.length <= 32:
        memcpy(out, cell.text, 32)
    else:
        memcpy(out, cell.text, cell.length)
