cimport cython
from libc.stdint cimport uint32_t

from kdci.mining.tidlist cimport word
from kdci.runtime.intrinsics cimport prefetch, trailing_zeros
from kdci.runtime.memory cimport Buffer


cdef enum:
    PREFETCH_DISTANCE = 8


@cython.final
cdef class BlockRows:
    cdef Buffer starts  # for each bit position of the block, the index of its row in `codes`
    cdef Buffer codes  # rows in descending order, each terminated by 0
    cdef double mean_length


cdef inline void project_rows(
    BlockRows rows, const word* mask, size_t n_words, uint32_t last_code, word** tidlists,
    const char* is_needed, word* scratch
) noexcept nogil:
    """Set bit i of `tidlists[code]` for each code above `last_code` in the i-th row of `mask`.

    `scratch` must have `n_words` words, and then a uint32 for each bit of `mask`.
    """
    cdef const uint32_t* starts = <uint32_t*>rows.starts.data
    cdef const uint32_t* codes = <uint32_t*>rows.codes.data
    cdef uint32_t* selected_starts = <uint32_t*>(scratch + n_words)
    cdef const uint32_t* code
    cdef word* targets[2]
    cdef word bits
    cdef size_t i, n_rows = 0
    for i in range(n_words):
        bits = mask[i]
        while bits:
            selected_starts[n_rows] = starts[64 * i + trailing_zeros(bits)]
            n_rows += 1
            bits &= bits - 1
    # The bits of codes that are not needed are discarded, which avoids a branch.
    targets[0] = scratch
    for i in range(n_rows):
        prefetch(codes + selected_starts[min(i + PREFETCH_DISTANCE, n_rows - 1)])
        code = codes + selected_starts[i]
        while code[0] > last_code:
            targets[1] = tidlists[code[0]]
            targets[<size_t>is_needed[code[0]]][i // 64] |= <word>1 << i % 64
            code += 1
