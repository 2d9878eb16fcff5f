"""The base of parsers that copy values from blocks of text into dense or sparse rows."""

from kdci.readers.parse_errors import INVALID_ESCAPE, ParseError


cdef class BlockParser:
    """One thread's parser. Each column of `row_format` has a slot, which is its index there."""

    def __init__(self, budget, row_format):
        n_slots = len(row_format.columns)
        self.text = Buffer(budget)
        self.has_lists, self.is_sparse = row_format.has_lists, row_format.is_sparse
        self.n_fixed = 0 if self.is_sparse else n_slots - self.has_lists
        self.column_buffer = Buffer(budget)
        self.stamp_buffer = Buffer(budget, n_slots * sizeof(size_t))

    def fill(self, Cells cells not None, read_block, size_t size_limit):
        """Fill `cells` with about `size_limit` bytes of rows. Return False at the end of the input.

        `read_block` is called with `text` whenever the previous block is exhausted.
        """
        if self.position >= self.end:
            if (block := read_block(self.text)) is None:
                return False
            self.block = block
            self.text.reserve(block.length + 1)
            self.text.data[block.length] = 0
            self.position, self.end = self.text.data, self.text.data + <size_t>block.length
            self.start_block()
        cells.clear()
        cells.has_lists, cells.is_literal = self.has_lists or self.has_nulls, self.has_nulls
        self.cells = cells
        with nogil:
            while (
                self.position < self.end
                and cells.size + sizeof(Span) * (cells.n_cells + cells.n_rows) < size_limit
            ):
                self.position = self.parse_row(self.position)
        if self.is_sparse:
            cells.columns = <uint32_t*>self.column_buffer.data
        return True

    def get_line_number(self, size_t row):
        """Return the line on which `row` of the last batch starts."""
        return self.block.get_line_number(self.text, self.cells.get_row_offset(row))

    cdef int start_block(self) except -1:
        return 0

    cdef const char* parse_row(self, const char* position) except NULL nogil:
        """Add at most one row, and return the position of the next."""
        with gil:
            raise NotImplementedError

    cdef const char* raise_error(self, const char* position, reason) except NULL:
        offset = position - self.text.data
        if position >= self.end:
            offset = len(self.text.data[:self.end - self.text.data].rstrip())
        raise ParseError(self.block.get_line_number(self.text, offset), reason)

    cdef const char* raise_invalid_escape(self, const char* position) except NULL nogil:
        with gil:
            return self.raise_error(position, INVALID_ESCAPE)
