"""Enumerates the k-combinations of the indices below n, in lexicographic order."""

from libc.stdint cimport uint32_t


cdef inline void init_combination(uint32_t* indices, size_t k) noexcept nogil:
    cdef size_t i
    for i in range(k):
        indices[i] = i


cdef inline bint advance_combination(uint32_t* indices, size_t k, size_t n) noexcept nogil:
    """Advance `indices` to the next combination. Return False after the last one."""
    cdef size_t i, suffix_start = k
    while suffix_start and indices[suffix_start - 1] == n - k + suffix_start - 1:
        suffix_start -= 1
    if suffix_start == 0:
        return False
    indices[suffix_start - 1] += 1
    for i in range(suffix_start, k):
        indices[i] = indices[i - 1] + 1
    return True
