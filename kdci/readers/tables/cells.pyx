"""A batch of rows of text cells, trimmed of white space."""

cimport cython
from libc.string cimport memchr, memcmp, memcpy, memmove

from kdci.runtime.intrinsics cimport bit_length
from kdci.runtime.memory cimport Budget, reserve_buffer

from kdci.readers.parse_errors import ParseError


cdef inline size_t get_space_length(const uint8_t* text, size_t n_remaining) noexcept nogil:
    """Return the byte length of the white space or byte order mark at `text`, or 0."""
    if text[0] < 0x80:
        return text[0] == c" " or c"\t" <= text[0] <= c"\r" or 0x1c <= text[0] <= 0x1f
    if n_remaining >= 2 and text[0] == 0xc2:
        return 2 if text[1] == 0x85 or text[1] == 0xa0 else 0
    if n_remaining < 3 or text[0] >> 4 != 0xe:
        return 0
    cdef uint32_t code_point = (text[0] & 15) << 12 | (text[1] & 63) << 6 | text[2] & 63
    if 0x2000 <= code_point <= 0x200a or code_point in (
        0x1680, 0x2028, 0x2029, 0x202f, 0x205f, 0x3000, 0xfeff
    ):
        return 3
    return 0


cdef Span trim_unicode_spaces(const uint8_t* text, Span span) noexcept nogil:
    cdef size_t length = 1
    while span.start < span.end and length:
        length = get_space_length(text + span.start, span.end - span.start)
        span.start += length
    while span.start < span.end:
        length = 1
        while length < min(span.end - span.start, 3) and text[span.end - length] >> 6 == 2:
            length += 1
        if get_space_length(text + span.end - length, length) != length:
            break
        span.end -= length
    return span


@cython.final
cdef class Cells:
    """Cells of UTF-8 without NUL. `text` has capacity for a line break after `size` bytes."""

    def __init__(self, Budget budget not None):
        self.text = Buffer(budget)
        self.span_buffer = Buffer(budget)
        self.row_buffer = Buffer(budget)
        self.ensure_capacity(0, 0, 0)

    def clear(self):
        self.size = self.n_cells = self.n_rows = 0
        self.has_lists = self.is_literal = self.lacks_line_end = False
        self.columns = NULL

    def get_row_offset(self, size_t row):
        return self.rows[row].position

    def to_lists(self, size_t max_rows):
        cdef size_t row, column
        cdef Label cell
        rows = []
        for row in range(min(self.n_rows, max_rows)):
            rows.append([])
            for column in range(get_row_width(self, row)):
                cell = get_cell(self, row, column)
                rows[row].append(cell.text[:cell.length].decode("utf-8", "replace"))
        return rows

    def get_column(self, size_t column):
        cdef size_t row
        cdef Label cell
        texts = []
        for row in range(self.n_rows):
            cell = get_cell(self, row, column)
            texts.append(cell.text[:cell.length].decode())
        return texts

    def replace_values(self, dict replacements not None):
        """Replace each cell that is a key of `replacements` with its value. Both are trimmed."""
        cdef dict span_cache = {}
        cdef size_t i
        cdef bytes replacement
        for i in range(self.n_cells):
            key = self.text.data[self.spans[i].start:self.spans[i].end]
            if (span := span_cache.get(key)) is None:
                replacement = replacements.get(key, key)
                self.ensure_capacity(len(replacement), 0, 0)
                memcpy(self.text.data + self.size, <char*>replacement, len(replacement))
                span = span_cache[key] = self.size | (self.size + len(replacement)) << 32
                self.size += len(replacement)
            self.spans[i] = Span(<size_t>span, <size_t>span >> 32)

    cdef int ensure_capacity(self, size_t n_bytes, size_t n_cells, size_t n_rows) except -1 nogil:
        """Ensure capacity for this many additional bytes, cells and rows."""
        if (self.size + n_bytes) >> 31 or (self.n_cells + n_cells) >> 31:
            raise ParseError(self.n_rows, "the transaction exceeds 2 GiB")
        reserve_buffer(self.text, self.size + n_bytes + 1)
        reserve_buffer(self.span_buffer, (self.n_cells + n_cells) * sizeof(Span))
        reserve_buffer(self.row_buffer, (self.n_rows + n_rows + 1) * sizeof(Row))
        self.spans, self.rows = <Span*>self.span_buffer.data, <Row*>self.row_buffer.data
        return 0

    cdef int add_copy(self, const char* text, size_t length) except -1 nogil:
        memcpy(reserve_cell(self, length), text, length)
        end_cell(self, length)
        self.spans[self.n_cells - 1] = trim_span(
            self.text.data, Span(self.size - length, self.size)
        )
        return 0

    cdef int end_row(self) except -1 nogil:
        cdef size_t start = self.rows[self.n_rows].position
        if memchr(self.text.data + start, 0, self.size - start):
            raise ParseError(self.n_rows, "a cell contains a NUL character")
        self.ensure_capacity(0, 0, 1)
        self.n_rows += 1
        self.rows[self.n_rows] = Row(self.n_cells, self.size)
        return 0

    cdef int drop_duplicates(self) except -1:
        """Compact the unfinished row in place to its distinct non-empty cells."""
        cdef Row row = self.rows[self.n_rows]
        cdef size_t i, slot, end = self.n_cells
        cdef int n_bits = bit_length(end - row.first) + 1
        cdef Buffer table = Buffer(self.text.budget, sizeof(uint32_t) << n_bits)
        cdef uint32_t* slots = <uint32_t*>table.data  # a kept cell's index plus 1
        cdef char* text = self.text.data
        cdef Label cell
        cdef Span kept
        self.n_cells, self.size = row.first, row.position
        with nogil:
            for i in range(row.first, end):
                cell = Label(text + self.spans[i].start, self.spans[i].end - self.spans[i].start)
                if cell.length == 0:
                    continue
                slot = hash_label(cell, 0) >> (64 - n_bits)
                while slots[slot]:
                    kept = self.spans[slots[slot] - 1]
                    if kept.end - kept.start == cell.length and not memcmp(
                        text + kept.start, cell.text, cell.length
                    ):
                        break
                    slot = (slot + 1) & (<size_t>1 << n_bits) - 1
                else:
                    memmove(text + self.size, cell.text, cell.length)
                    end_cell(self, cell.length)
                    slots[slot] = self.n_cells
        return 0
