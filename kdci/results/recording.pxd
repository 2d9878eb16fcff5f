cimport cython

from kdci.results.sink cimport RowSink
from kdci.runtime.memory cimport Buffer
from kdci.runtime.spool cimport Spool


@cython.final
cdef class Recording:
    cdef readonly Spool spool
    cdef readonly size_t n_batches
    cdef Buffer offsets

    cdef int add_batch(self, const char* batch, size_t size) except -1 nogil
    cdef int replay_batch(self, size_t index, RowSink sink, Buffer buffer) except -1 nogil
