"""The tidlist kernel on arrays of any length. Callers reach it as `kdci._core.and_count`."""

from kdci.mining.tidlist cimport count_intersection, intersect, word
from kdci.runtime.intrinsics cimport LANES


def and_count(const word[::1] left not None, const word[::1] right not None, word[::1] out):
    cdef size_t n_words = left.shape[0]
    cdef bint has_output = out is not None
    cdef size_t start = 0, step, total = 0
    if <size_t>right.shape[0] != n_words or (has_output and <size_t>out.shape[0] != n_words):
        raise ValueError("the tidlists differ in length")
    with nogil:
        while start < n_words:
            step = max((n_words - start) // LANES * LANES, 1)
            total += count_intersection(&left[start], &right[start], NULL, step)
            if has_output:
                intersect(&out[start], &left[start], &right[start], step)
            start += step
    return total
