cimport cython
from libc.stdint cimport uint32_t, uint64_t

from kdci.mining.level_wise.pair_matrix cimport PairLayout, PairRow, get_pair_cell, get_pair_row
from kdci.runtime.memory cimport Buffer


cdef struct PairBitmap:
    PairLayout layout
    uint64_t* words  # a bit for each cell of the pair matrix
    uint32_t* min_partners  # by code: a lower bound, above the code, on a pair's second code


@cython.final
cdef class PairFilter:
    cdef PairBitmap bitmap
    cdef Buffer buffer
    cdef Buffer count_buffer
    cdef readonly double selectivity  # the fraction of the rows' pairs that pass

    cdef void _count_partners(self, uint32_t first) noexcept nogil


cdef inline size_t has_pair(const PairBitmap* bitmap, PairRow row, uint32_t second) noexcept nogil:
    cdef size_t cell = get_pair_cell(row, second)
    return bitmap.words[cell // 64] >> cell % 64 & 1


cdef inline uint32_t* select_partners(
    const PairBitmap* bitmap, uint32_t first, const uint32_t* end, uint32_t* out_end
) noexcept nogil:
    """Copy the codes that follow `first` in a sorted list and may form a frequent pair with it.

    The list ends at `end` and the copy at `out_end`. Return the start of the copy.
    """
    cdef PairRow row = get_pair_row(bitmap.layout, first)
    cdef uint32_t min_partner = bitmap.min_partners[first]
    cdef const uint32_t* source = end - 1
    cdef uint32_t* out = out_end - 1
    # Most items pair with only the most frequent ones, which end the list.
    while source[0] >= min_partner:
        out[0] = source[0]
        out -= has_pair(bitmap, row, source[0])
        source -= 1
    return out + 1
