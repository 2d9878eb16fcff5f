cimport cython
from libc.stdint cimport uint32_t

from kdci.datatypes.vocabulary cimport Label
from kdci.runtime.memory cimport Buffer


@cython.final
cdef class Labels:
    cdef readonly size_t n_items
    cdef readonly size_t max_width
    cdef readonly Buffer text
    cdef readonly Buffer start_buffer
    cdef Buffer width_buffer
    cdef size_t* starts
    cdef uint32_t* widths

    cdef char* add(self, size_t width) except NULL nogil
    cdef Label get_label(self, size_t item) noexcept nogil
