"""The tidlist kernels. They are inlined into each build, at that build's vector width.

A tidlist has a bit for each transaction. Its length in words is 1 or a multiple of LANES. After
database reduction, each bit of word i has the weight 2^shifts[i].
"""

from libc.stdint cimport uint64_t

from kdci.runtime.intrinsics cimport (
    LANES,
    lanes,
    lanes_any,
    broadcast_word,
    lanes_popcount,
    lanes_sum,
    popcount,
    round_up,
)

ctypedef uint64_t word


cdef inline size_t pad_word_count(size_t n_words) noexcept nogil:
    return 1 if n_words <= 1 else round_up(n_words, LANES)


cdef inline size_t get_word_count(size_t n_bits) noexcept nogil:
    return pad_word_count((n_bits + 63) // 64)


cdef inline uint64_t count_intersection(
    const word* left, const word* right, const word* shifts, size_t n_words
) noexcept nogil:
    """Return the weighted popcount of `left & right`. `shifts` is NULL if all weights are 1."""
    cdef lanes total = broadcast_word(0)
    cdef lanes bit_counts
    cdef size_t i
    if n_words == 1:
        return <uint64_t>popcount(left[0] & right[0]) << (shifts[0] if shifts else 0)
    for i in range(n_words // LANES):
        bit_counts = lanes_popcount((<lanes*>left)[i] & (<lanes*>right)[i])
        if shifts:
            bit_counts <<= (<lanes*>shifts)[i]
        total += bit_counts
    return lanes_sum(total)


cdef inline void intersect(
    word* out, const word* left, const word* right, size_t n_words
) noexcept nogil:
    cdef size_t i
    if n_words == 1:
        out[0] = left[0] & right[0]
    for i in range(n_words // LANES):
        (<lanes*>out)[i] = (<lanes*>left)[i] & (<lanes*>right)[i]


cdef inline bint is_subset(const word* subset, const word* superset, size_t n_words) noexcept nogil:
    cdef size_t i
    if n_words == 1:
        return subset[0] & ~superset[0] == 0
    for i in range(n_words // LANES):
        if lanes_any((<lanes*>subset)[i] & ~(<lanes*>superset)[i]):
            return False
    return True
