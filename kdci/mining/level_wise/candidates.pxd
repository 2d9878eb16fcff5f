cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from kdci.runtime.memory cimport Buffer


cdef struct Candidate:
    uint32_t suffix
    uint32_t count
    # 0 if `count` was inferred. Otherwise the candidate must be counted, and this is the minimum
    # known count of a subset: the one without the item at position `p_diff`.
    uint32_t upper_bound
    uint32_t p_diff


@cython.final
cdef class Candidates:
    cdef readonly size_t length
    cdef readonly size_t n_classes
    cdef readonly size_t n_candidates
    cdef uint32_t* prefixes
    cdef uint32_t* index
    cdef Candidate* entries
    cdef Buffer buffer

    cdef int reset(self, size_t length, size_t max_classes, size_t max_candidates) except -1 nogil


cdef inline uint32_t* get_class_prefix(Candidates candidates, size_t class_index) noexcept nogil:
    return candidates.prefixes + class_index * (candidates.length - 1)


cdef inline void close_prefix_class(Candidates candidates, const uint32_t* prefix) noexcept nogil:
    """Group the candidates added since the previous call into a prefix class, if there are any.

    Reads up to 16 codes past the end of `prefix`.
    """
    cdef size_t offset
    if candidates.n_candidates > candidates.index[candidates.n_classes]:
        for offset in range(0, candidates.length - 1, 16):
            memcpy(get_class_prefix(candidates, candidates.n_classes) + offset, prefix + offset, 64)
        candidates.n_classes += 1
        candidates.index[candidates.n_classes] = candidates.n_candidates


cdef inline size_t get_candidate_bytes(size_t length, size_t n_classes, size_t n) noexcept nogil:
    return n * sizeof(Candidate) + n_classes * length * sizeof(uint32_t)


cdef inline size_t get_common_length(
    const uint32_t* left, const uint32_t* right, size_t length
) noexcept nogil:
    cdef size_t n = 0
    while n < length and left[n] == right[n]:
        n += 1
    return n
