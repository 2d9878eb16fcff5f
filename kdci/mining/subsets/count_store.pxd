cimport cython
from libc.stdint cimport uint32_t, uint64_t

from kdci.mining.subsets.buckets cimport BUCKET_WORDS, get_home_bucket, match_high_halves
from kdci.mining.subsets.count_cache cimport CountCache, find_at_home, get_cache_bucket
from kdci.runtime.intrinsics cimport mix_bits, prefetch, relaxed_load64, trailing_zeros
from kdci.runtime.key_counts cimport hash_key
from kdci.runtime.memory cimport Buffer
from kdci.runtime.packing cimport Cursor, put_bits, create_write_cursor
from kdci.runtime.spool cimport Spool


cdef enum:
    # All subsets of a stored itemset are stored too, so a longer one cannot fit on any disk.
    MAX_STORED_LENGTH = 60
    MAX_KEY_WORDS = MAX_STORED_LENGTH // 2


cdef struct SlotLayout:
    # A bucket has BUCKET_WORDS tags, followed by the payload of each. A tag is 0 if its slot is
    # empty, and otherwise the low bits of the key's hash followed by `count_bits` of its count.
    int count_bits  # 0 if the count is in the payload
    size_t n_key_words  # at the start of the payload; 0 for sum keys
    size_t n_payload_words


@cython.final
cdef class CountStore:
    cdef SlotLayout layout
    cdef size_t bucket_words
    cdef int item_bits  # 0 if keys are sums of hash terms
    cdef uint64_t seed
    cdef readonly size_t n_regions
    cdef size_t region_buckets
    cdef size_t n_buckets
    cdef readonly Spool spool  # the buckets before the resident region
    cdef Buffer resident  # the buckets of one region, or the cache
    cdef size_t resident_start  # the index of the first bucket in `resident`
    cdef const uint64_t* tags  # all buckets if they are resident and have no payload, or else NULL
    cdef CountCache cache
    cdef readonly size_t n_cache_misses

    cdef uint64_t find_count(self, const uint64_t* key, uint64_t key_hash) except? -1 nogil
    cdef uint64_t _probe_buckets(self, const uint64_t* key, uint64_t key_hash) except? -1 nogil
    cdef bint insert(self, const uint64_t* key, uint64_t key_hash, uint64_t count) noexcept nogil
    cdef void request_counts(self, const uint64_t* hashes, size_t n_hashes) noexcept nogil
    cdef int _fill_cache_block(self, size_t start, size_t end, Buffer window) except -1 nogil


cdef inline uint64_t get_key_hash(const uint64_t* key, size_t n_words) noexcept nogil:
    """Return an odd hash, so that neither it nor its tag is 0."""
    return hash_key(key, n_words) | 1


cdef inline uint64_t get_hash_term(CountStore store, uint32_t item) noexcept nogil:
    """Return the pseudorandom term that `item` contributes to a sum key."""
    return mix_bits(mix_bits(item + store.seed))


cdef inline void pack_key(
    CountStore store, uint64_t* key, const uint32_t* items, size_t n_items, size_t skipped_index
) noexcept nogil:
    """Pack `items` into `key`, omitting the item at `skipped_index`."""
    cdef size_t i
    for i in range(store.layout.n_key_words):
        key[i] = 0
    cdef Cursor cursor = create_write_cursor(key)
    for i in range(n_items - (skipped_index < n_items)):
        put_bits(&cursor, items[i + (i >= skipped_index)] + 1, store.item_bits)


cdef inline uint64_t* get_resident_bucket(CountStore store, size_t index) noexcept nogil:
    return <uint64_t*>store.resident.data + (index - store.resident_start) * store.bucket_words


cdef inline void prefetch_count(CountStore store, uint64_t key_hash) noexcept nogil:
    cdef size_t index = get_home_bucket(key_hash, store.n_buckets)
    if store.tags:
        prefetch(store.tags + BUCKET_WORDS * index)
    elif store.cache.words:
        prefetch(get_cache_bucket(&store.cache, key_hash))
    elif index >= store.resident_start:
        prefetch(get_resident_bucket(store, index))
        prefetch(get_resident_bucket(store, index) + <size_t>BUCKET_WORDS)


cdef inline uint64_t find_in_tags(
    const uint64_t* bucket, uint64_t key_hash, int count_bits
) noexcept nogil:
    """Return the count in the tag of `key_hash`. May return 0 even if `bucket` has that tag."""
    cdef uint64_t tag = key_hash << count_bits
    cdef uint32_t last_slot = 1 << 2 * BUCKET_WORDS - 1
    cdef uint64_t count = tag ^ bucket[
        <size_t>trailing_zeros(match_high_halves(bucket, tag) | last_slot) // 2
    ]
    return 0 if count >> count_bits else count


cdef inline uint64_t get_stored_count(
    CountStore store, const uint64_t* key, uint64_t key_hash
) except? -1 nogil:
    """Return the count of `key`, or 0 if it is absent. A store of sum keys ignores `key`."""
    cdef uint64_t count = 0
    cdef const uint64_t* cached
    if store.tags:
        count = find_in_tags(
            store.tags + BUCKET_WORDS * get_home_bucket(key_hash, store.n_buckets), key_hash,
            store.layout.count_bits,
        )
    elif store.cache.words:
        cached = find_at_home(&store.cache, key_hash)
        count = relaxed_load64(cached) if cached else 0
    return count if count else store.find_count(key, key_hash)
