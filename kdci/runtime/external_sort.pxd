cimport cython
from libc.stdint cimport uint64_t

from kdci.runtime.memory cimport Buffer
from kdci.runtime.packing cimport Cursor
from kdci.runtime.spool cimport Spool


@cython.final
cdef class RunWriter:
    cdef Spool spool
    cdef size_t run_size
    cdef size_t limit
    cdef uint64_t cutoff  # a key whose first word exceeds this is not among the first `limit`
    cdef Buffer records
    cdef Buffer sorted_records
    cdef Buffer entries
    cdef size_t size
    cdef size_t n_records

    cdef int begin(self, Cursor* cursor, size_t max_words) except -1 nogil
    cdef int end(self, const Cursor* cursor) except -1 nogil
    cdef int _sort_and_flush(self, bint is_final) except -1 nogil


cdef struct RunReader:
    size_t offset
    size_t end
    char* buffer
    const uint64_t* record
    char* buffer_end


@cython.final
cdef class RunMerger:
    cdef Spool spool
    cdef Buffer memory
    cdef RunReader** heap
    cdef size_t n_runs
    cdef size_t n_readers
    cdef size_t buffer_size
    cdef bint is_started

    cdef int seek(self, const size_t* starts, const size_t* ends) except -1 nogil
    cdef const uint64_t* next_key(self) except? NULL nogil
    cdef int _refill(self, RunReader* reader) except -1 nogil
    cdef void _sift_down(self, size_t index) noexcept nogil


@cython.final
cdef class KeyRanges:
    cdef Spool spool
    cdef list runs
    cdef size_t n_runs
    cdef size_t buffer_size
    cdef readonly size_t n_ranges
    cdef Buffer offsets  # for each range and the end: its start offset in each run
    cdef Buffer splitters  # the first key of each range but the first, as records

    cdef int seek_range(self, RunMerger merger, size_t index) except -1 nogil
