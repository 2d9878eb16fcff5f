from libc.stdint cimport uint32_t, uint64_t

from kdci.mining.kps.counter cimport SubsetCounter
from kdci.mining.kps.pair_filter cimport PairFilter
from kdci.runtime.memory cimport Buffer


cdef enum:
    # Marks a required item in a recoding. Rows without it are skipped, and subsets exclude it.
    REQUIRED = 0x7fffffff


cdef struct KeyBatch:
    uint64_t* keys
    uint64_t* hashes
    size_t n_keys
    uint64_t credit


cdef class SubsetStream:
    cdef SubsetCounter counter
    cdef PairFilter pair_filter
    cdef size_t k
    cdef int item_bits
    cdef size_t n_words
    cdef size_t max_row_length
    cdef size_t partition_index
    cdef size_t n_partitions
    cdef Buffer recoding
    cdef size_t n_required
    cdef Buffer credits  # indexed by row length before recoding
    cdef Buffer row
    cdef Buffer scratch
    cdef uint32_t* indices
    cdef readonly size_t n_deferred
    cdef readonly size_t n_streamed
    cdef uint32_t is_stopped

    cdef int add_long_row(self, const uint32_t* row, size_t length) except -1 nogil
    cdef inline int _enumerate_subsets(
        self, KeyBatch* key_batch, uint32_t* row, size_t length, size_t n_words
    ) except -1 nogil
    cdef inline int _enumerate_cliques(
        self, KeyBatch* key_batch, uint32_t* lists, size_t length, size_t n_words
    ) except -1 nogil
    cdef inline int _append_keys(
        self, KeyBatch* key_batch, const uint32_t* codes, size_t start, size_t end, size_t n_words
    ) except -1 nogil
    cdef inline int _flush_keys(self, KeyBatch* key_batch, size_t n_words) except -1 nogil
