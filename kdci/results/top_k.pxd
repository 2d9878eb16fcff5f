cimport cython
from libc.stdint cimport uint64_t

from kdci.runtime.locks cimport pthread_mutex_t
from kdci.runtime.memory cimport Buffer


@cython.final
cdef class TopKThreshold:
    cdef readonly uint64_t count
    cdef readonly size_t k
    cdef Buffer buckets
    cdef size_t bucket  # the bucket of `count`
    cdef size_t n_above  # results in higher buckets
    cdef pthread_mutex_t mutex

    cdef void add(self, uint64_t count) noexcept nogil
