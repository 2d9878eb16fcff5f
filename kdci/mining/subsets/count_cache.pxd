"""An in-memory cache of counts that are on disk, shared by all threads.

A bucket has the nonzero hashes of its keys, followed by their counts. A count is 0 from the request
for its key until it is read. Entries are never evicted, so a key may find no free slot.
"""

from libc.stdint cimport uint32_t, uint64_t

from kdci.mining.subsets.buckets cimport (
    BUCKET_WORDS, compare_and_swap, get_home_bucket, match_high_halves
)
from kdci.runtime.intrinsics cimport relaxed_load64, trailing_zeros


cdef enum:
    CACHE_BUCKET_KEYS = BUCKET_WORDS // 2
    MAX_CACHE_PROBES = 4  # buckets per key; this many extra buckets avoid wrapping around


cdef struct CountCache:
    uint64_t* words  # NULL if there is no cache
    size_t n_buckets


cdef inline uint64_t* get_cache_bucket(const CountCache* cache, uint64_t key_hash) noexcept nogil:
    return cache.words + BUCKET_WORDS * get_home_bucket(key_hash, cache.n_buckets)


cdef inline uint64_t* find_at_home(const CountCache* cache, uint64_t key_hash) noexcept nogil:
    """Return the address of the count of `key_hash` if it is in its home bucket, or else NULL."""
    cdef uint64_t* bucket = get_cache_bucket(cache, key_hash)
    cdef uint32_t last_slot = 1 << 2 * CACHE_BUCKET_KEYS - 1
    cdef uint64_t* slot = bucket + <size_t>trailing_zeros(
        match_high_halves(bucket, key_hash) | last_slot
    ) // 2
    return slot + <size_t>CACHE_BUCKET_KEYS if slot[0] == key_hash else NULL


cdef inline uint64_t* find_or_insert(
    const CountCache* cache, uint64_t key_hash, size_t* n_missing
) noexcept nogil:
    """Return the address of the count of `key_hash`, or NULL if its buckets are full.

    Increments `n_missing` unless the key was present.
    """
    cdef uint64_t* bucket = get_cache_bucket(cache, key_hash)
    cdef uint64_t occupant
    cdef size_t i, _probe
    for _probe in range(<size_t>MAX_CACHE_PROBES):
        for i in range(<size_t>CACHE_BUCKET_KEYS):
            occupant = relaxed_load64(bucket + i) or compare_and_swap(bucket + i, 0, key_hash)
            if occupant == 0 or occupant == key_hash:
                n_missing[0] += occupant == 0
                return bucket + i + <size_t>CACHE_BUCKET_KEYS
        bucket += <size_t>BUCKET_WORDS
    n_missing[0] += 1
    return NULL
