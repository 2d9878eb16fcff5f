cimport cython

from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.row_reader cimport RowReader
from kdci.runtime.memory cimport Buffer


@cython.final
cdef class Bins:
    cdef Labels labels
    cdef Buffer starts
    cdef char decimal_mark


cdef double parse_number(
    RowReader reader, size_t row, size_t column, Label cell, char decimal_mark
) except? -1 nogil
cdef Label get_bin_label(Bins bins, double number) noexcept nogil
