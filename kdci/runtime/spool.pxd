cimport cython

from kdci.runtime.locks cimport pthread_mutex_t
from kdci.runtime.memory cimport Budget, Buffer


@cython.final
cdef class Spool:
    cdef readonly Budget budget
    cdef readonly size_t size
    cdef readonly size_t resident_limit  # bytes below this offset are in memory, the rest on disk
    cdef size_t slab_size
    cdef Buffer slabs  # a pointer for each slab_size bytes, NULL until written
    cdef object temp_dir
    cdef object file
    cdef int descriptor
    cdef pthread_mutex_t mutex

    cdef size_t reserve_range(self, size_t size) noexcept nogil
    cdef int write(self, size_t offset, const void* data, size_t size) except -1 nogil
    cdef int read(self, size_t offset, void* data, size_t size) except -1 nogil
    cdef int _transfer(self, size_t offset, char* data, size_t size, bint is_write) except -1 nogil
    cdef char* _get_slab(self, size_t index) except NULL nogil
    cdef int _open_file(self) except -1 nogil


cdef struct SegmentHeader:
    size_t previous_offset
    size_t size
    size_t tag


cdef class SegmentList:
    cdef readonly Spool spool
    cdef readonly size_t n_bytes
    cdef readonly size_t n_segments
    cdef readonly size_t max_segment_size
    cdef size_t last_offset
    cdef public bint is_pinned  # if set, `discard` has no effect, since the list will be read again

    cdef int add(self, const void* data, size_t size, size_t tag) except -1 nogil
    cdef int put(self, const void* data, size_t size, Buffer scratch) except -1 nogil
    cdef int load(self, size_t offset, size_t size, Buffer buffer) except -1 nogil
