cimport cython
from libc.stdint cimport uint32_t

from kdci.runtime.memory cimport Buffer


cdef struct ItemCounter:
    uint32_t last_row
    uint32_t count


@cython.final
cdef class ItemCounts:
    cdef Buffer buffer
    cdef ItemCounter* counters
    cdef readonly size_t n_codes
    cdef uint32_t row

    cdef int reserve_codes(self, size_t n_codes) except -1 nogil
