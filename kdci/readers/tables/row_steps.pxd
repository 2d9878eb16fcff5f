cimport cython

from kdci.datatypes.label_cache cimport LabelCache
from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.cells cimport Cells, Span
from kdci.runtime.memory cimport Buffer


cdef struct FilterEntry:
    size_t index
    void* column_filter


@cython.final
cdef class RowFilter:
    cdef list filters
    cdef list names
    cdef Buffer entries
    cdef size_t n_entries

    cdef int accepts_row(self, Cells cells, size_t row) except -1 nogil
    cdef int _raise_undecided(self, size_t row, size_t entry, Label cell) except -1 with gil


@cython.final
cdef class TotalsMatcher:
    cdef object is_totals_row
    cdef object classify_label
    cdef object column_indices
    cdef Buffer label_indices
    cdef size_t n_labels
    cdef size_t max_text_cells
    cdef Py_ssize_t unlabeled_index  # or -1
    cdef LabelCache cache

    cdef int matches_row(self, Cells cells, size_t row) except -1 nogil
    cdef int _is_label(self, Label cell) except -1 nogil
    cdef inline int _has_label(self, Cells cells, size_t row) except -1 nogil
    cdef int _may_be_totals(self, Cells cells, size_t row) except -1 nogil
    cdef int _classify_row(self, Cells cells, size_t row) except -1 with gil


cdef struct PreviousId:
    size_t index
    Span span  # in the current batch; empty until a row of that batch has or needs it
    size_t saved_length


@cython.final
cdef class IdFiller:
    cdef Buffer previous_ids
    cdef Buffer saved_texts
    cdef size_t n_ids
    cdef size_t n_columns  # the ids, then the columns that a line without ids inherits
    cdef bint is_na_missing

    cdef void start_batch(self) noexcept nogil
    cdef int fill_row(self, Cells cells, size_t row) except -1 nogil


@cython.final
cdef class Lowercaser:
    cdef Buffer text

    cdef int convert_cell(self, Label* cell) except -1 nogil


cdef int raise_cell_error(size_t row, name, Label cell, reason) except -1
