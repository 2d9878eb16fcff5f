cimport cython

from kdci.datatypes.item_table cimport ItemTable
from kdci.runtime.memory cimport Buffer


cdef struct ItemTotals:
    size_t count
    size_t projected_size  # the number of codes that partitioning writes for this item


@cython.final
cdef class ItemStatistics:
    cdef ItemTable item_table
    cdef size_t min_length
    cdef bint whole_rows
    cdef Buffer buffer
    cdef ItemTotals* totals

    cpdef size_t get_projected_size(self, size_t start, size_t end)
