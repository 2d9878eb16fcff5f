"""The base of all layouts: decides which rows are data, and checks their widths."""

from libc.string cimport memcmp

from kdci.readers.tables.cells cimport Span, get_cell, get_row_width
from kdci.readers.tables.row_steps cimport raise_cell_error

import re

from kdci.datatypes.labels import create_labels
from kdci.readers.parse_errors import ITEM_TOO_LONG, ParseError

# The footer that database clients print after a result set.
ROW_COUNT_FOOTER = r"\([0-9]+ (rows?|row\(s\))( affected)?\)"


cdef int raise_item_too_long(size_t row) except -1 with gil:
    raise ParseError(row, ITEM_TOO_LONG)


cdef class RowReader:
    """One thread's reader of the columns in a `ColumnSelection`."""

    def __init__(self, budget, selection):
        cdef size_t i
        self.names = create_labels(budget, selection.names)
        self.header = create_labels(budget, selection.header)
        self.skips_headers = True
        self.width = selection.width
        self.n_columns = len(selection.indices)
        self.index_buffer = Buffer(budget, self.n_columns * sizeof(uint32_t))
        self.indices = <uint32_t*>self.index_buffer.data
        for i in range(self.n_columns):
            self.indices[i] = selection.indices[i]
        self.policy = policy = selection.policy
        self.has_full_rows, self.n_leading_cells = policy.has_full_rows, policy.n_leading_cells
        self.totals_matcher = TotalsMatcher(budget, policy) if policy.is_totals_row else None
        self.id_filler = IdFiller(budget, policy) if policy.filled_indices else None
        self.row_filter = RowFilter(budget, policy.tests) if policy.tests else None
        self.lowercaser = Lowercaser(budget) if selection.lowercases else None

    def count_rows(self, Cells cells not None):
        cdef size_t row
        with nogil:
            for row in range(cells.n_rows):
                self.is_data(cells, row)

    cdef int is_data(self, Cells cells, size_t row) except -1 nogil:
        """Classify and count `row`. Call it for each row in order, before reading its cells."""
        cdef const Span* spans = cells.spans + cells.rows[row].first
        cdef size_t width = get_row_width(cells, row), n_filled = width
        while n_filled and spans[n_filled - 1].start == spans[n_filled - 1].end:
            n_filled -= 1
        if row == 0 and self.id_filler is not None:
            self.id_filler.start_batch()
        if n_filled and is_annotation(self, cells, row, n_filled):
            return False
        if n_filled > self.width > 0 or (
            n_filled and width < self.width and (width == 1 or cells.lacks_line_end)
        ):
            self._check_width(cells, row, n_filled)
        cdef bint is_blank = width <= self.n_leading_cells if cells.has_lists else n_filled == 0
        if n_filled and self.id_filler is not None:
            self.id_filler.fill_row(cells, row)
        if self.row_filter is not None and not self.row_filter.accepts_row(cells, row):
            self.n_excluded += n_filled != 0 or not is_blank
            return False
        self.n_rows += 1
        self.n_blank += is_blank
        return not is_blank

    cdef int _check_width(self, Cells cells, size_t row, size_t n_filled) except -1 with gil:
        cdef size_t width = get_row_width(cells, row)
        if cells.lacks_line_end and row + 1 == cells.n_rows and self.has_full_rows:
            if width < self.width:
                raise ParseError(
                    row,
                    f"the file seems truncated, since its last line has {width} of {self.width} "
                    "cells and no line end; get the complete file, or delete that line",
                )
        # Trailing empty cells may be omitted, but a single cell is a comment or a truncated line.
        if n_filled > self.width or (width == 1 and self.width > 2):
            raise ParseError(
                row, f"the table has {self.width} columns, but this row has {n_filled}"
            )
        return 0

    cdef int reject_cell(self, size_t row, size_t column, Label cell, reason) except -1:
        return raise_cell_error(row, self.names[column], cell, reason)


cdef inline int is_annotation(
    RowReader reader, Cells cells, size_t row, size_t n_filled
) except -1 nogil:
    """Return whether `row` is a repeated header, a footer or a row of totals, and count it."""
    cdef Label name, cell = get_cell(cells, row, 0)
    cdef size_t i
    if n_filled == 1 and reader.width and cell.text[0] == c"(":
        with gil:
            if re.fullmatch(ROW_COUNT_FOOTER, cell.text[:cell.length].decode()):
                reader.n_footers += 1
                return True
    if n_filled == reader.header.n_items and reader.skips_headers:
        for i in range(n_filled):
            cell, name = get_cell(cells, row, i), reader.header.get_label(i)
            if cell.length != name.length or memcmp(cell.text, name.text, cell.length):
                break
        else:
            reader.n_headers += 1
            return True
    if reader.totals_matcher is not None and reader.totals_matcher.matches_row(cells, row):
        reader.n_totals += 1
        return True
    return False
