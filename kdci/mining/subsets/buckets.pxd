"""Hash buckets of one cache line, which are searched without branches and filled concurrently."""

from libc.stdint cimport uint32_t, uint64_t

from kdci.runtime.intrinsics cimport LANES, broadcast_word, lanes, match_zero_codes, uint128


cdef extern from * nogil:
    # Returns the previous value.
    uint64_t compare_and_swap "__sync_val_compare_and_swap"(
        uint64_t* address, uint64_t expected, uint64_t value
    )


cdef enum:
    BUCKET_WORDS = 8


cdef inline size_t get_home_bucket(uint64_t key_hash, size_t n_buckets) noexcept nogil:
    """Return an index that ascends with `key_hash`, so that all tables have the same key order."""
    return <uint128>key_hash * n_buckets >> 64


cdef inline uint32_t match_high_halves(const uint64_t* bucket, uint64_t word) noexcept nogil:
    """Return a mask with bit 2i + 1 set if word i of `bucket` has the high half of `word`."""
    cdef uint64_t differences[BUCKET_WORDS]
    cdef size_t i
    for i in range(<size_t>BUCKET_WORDS // LANES):
        (<lanes*>differences)[i] = (<const lanes*>bucket)[i] ^ broadcast_word(word)
    return match_zero_codes(<uint32_t*>differences) & 0xaaaa
