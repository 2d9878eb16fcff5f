from libc.stdint cimport uint32_t

from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.cells cimport Cells
from kdci.readers.tables.row_steps cimport IdFiller, Lowercaser, RowFilter, TotalsMatcher
from kdci.runtime.memory cimport Buffer


cdef class RowReader:
    cdef readonly size_t n_rows
    cdef readonly size_t n_blank
    cdef readonly size_t n_headers
    cdef readonly size_t n_footers
    cdef readonly size_t n_totals
    cdef readonly size_t n_excluded
    cdef readonly object policy
    cdef public bint skips_headers  # if unset, a row that equals `header` is data
    cdef Labels names  # of the selected columns
    cdef Buffer index_buffer
    cdef uint32_t* indices  # of those columns in a row
    cdef size_t n_columns
    cdef size_t width  # of the table, or 0 if rows may have any width
    cdef Labels header
    cdef bint has_full_rows
    cdef size_t n_leading_cells
    # Each is None unless the selection requires it.
    cdef TotalsMatcher totals_matcher
    cdef IdFiller id_filler
    cdef RowFilter row_filter
    cdef Lowercaser lowercaser

    cdef int is_data(self, Cells cells, size_t row) except -1 nogil
    cdef int _check_width(self, Cells cells, size_t row, size_t n_filled) except -1 with gil
    cdef int reject_cell(self, size_t row, size_t column, Label cell, reason) except -1


cdef int raise_item_too_long(size_t row) except -1 with gil
