"""Itemset counts in a hash table, in memory or on disk. It is loaded one region at a time.

A key is either the packed items, or a one-word sum of a pseudorandom term per item, from which the
key of any subset follows by subtraction. Of a sum key, only a tag is stored. That is exact for
itemsets that are known to be stored, because loading detects equal tags in a probe sequence.

`GeneratorFilter` uses the counts to select the generators among the itemsets that a search visited.
"""

cimport cython
from libc.string cimport memcmp, memcpy, memset

from kdci.mining.subsets.buckets cimport compare_and_swap
from kdci.mining.subsets.count_cache cimport CACHE_BUCKET_KEYS, MAX_CACHE_PROBES, find_or_insert
from kdci.results.emitter cimport Emitter
from kdci.results.records cimport Field
from kdci.results.sink cimport RowSink
from kdci.runtime.intrinsics cimport atomic_add, bit_length, release_store64
from kdci.runtime.packing cimport count_packed_words

MAX_ITEMSET_LENGTH = MAX_STORED_LENGTH
# Larger counts would leave too few bits of the hash in a tag.
MAX_TAG_COUNT = (1 << 28) - 1
# Bytes per key of a table without payloads, at which 2% of the keys overflow their bucket.
BYTES_PER_TAG = 14


cdef enum:
    KEY_BATCH_SIZE = 32  # keys whose buckets are prefetched before they are inserted
    BUCKET_SIZE = 8 * BUCKET_WORDS
    SPARE_BUCKETS = 4  # per region, so that a small one does not overflow
    WINDOW_SIZE = 128 << 10  # bytes per sequential read
    MAX_BLOCK_BUCKETS = 512  # of the cache, per sequential read


def get_packed_word_count(size_t n_items, size_t length):
    return count_packed_words(length, bit_length(n_items | 1))


cdef inline size_t get_next_bucket(CountStore store, size_t index) noexcept nogil:
    """Return the bucket after `index` in a probe sequence, which wraps around in its region."""
    return index + 1 if (index + 1) % store.region_buckets else index + 1 - store.region_buckets


cdef inline uint64_t find_in_bucket(
    const SlotLayout* layout, const uint64_t* bucket, const uint64_t* key, uint64_t key_hash
) noexcept nogil:
    """Return the count of `key`, or 0 if it is not in `bucket`. A sum key needs only its hash."""
    cdef uint64_t count, tag = key_hash << layout.count_bits
    cdef uint32_t matches = match_high_halves(bucket, tag)
    cdef const uint64_t* payload
    cdef size_t slot
    while matches:
        slot, matches = <size_t>trailing_zeros(matches) // 2, matches & matches - 1
        count = bucket[slot] ^ tag
        payload = bucket + <size_t>BUCKET_WORDS + slot * layout.n_payload_words
        if count >> layout.count_bits == 0 and (
            key == NULL or layout.n_key_words == 0
            or not memcmp(payload, key, 8 * layout.n_key_words)
        ):
            return count if layout.count_bits else payload[layout.n_key_words]
    return 0


@cython.final
cdef class CountStore:
    """A table for `n_keys`, in as many regions of up to `memory_limit` bytes as it needs.

    Keys are `n_key_words` of packed items below `n_items`, or sums if `n_key_words` is 0.
    """

    def __init__(
        self, Spool spool not None, n_keys, size_t n_items, size_t n_key_words, uint64_t max_count,
        memory_limit, seed
    ):
        cdef int count_bits = bit_length(max_count) if max_count <= MAX_TAG_COUNT else 0
        self.spool = spool
        self.layout = SlotLayout(count_bits, n_key_words, n_key_words + (count_bits == 0))
        self.bucket_words = BUCKET_WORDS * (1 + self.layout.n_payload_words)
        self.item_bits = bit_length(n_items | 1) if n_key_words else 0
        self.seed = mix_bits(seed + 1)
        cdef size_t min_buckets = n_keys * BYTES_PER_TAG // BUCKET_SIZE + 1
        cdef size_t max_region_buckets = max(memory_limit // (8 * self.bucket_words), 1)
        self.n_regions = (min_buckets - 1) // max_region_buckets + 1
        self.region_buckets = min_buckets // self.n_regions + SPARE_BUCKETS
        self.n_buckets = self.n_regions * self.region_buckets
        self.resident = Buffer(spool.budget, 8 * self.bucket_words * self.region_buckets)
        if self.n_regions == 1 and self.layout.n_payload_words == 0:
            self.tags = <uint64_t*>self.resident.data

    def spill_region(self):
        """Write the resident region to disk, and replace it with the next one, which is empty."""
        cdef size_t size = self.resident.capacity
        with nogil:
            self.spool.write(self.spool.reserve_range(size), self.resident.data, size)
            memset(self.resident.data, 0, size)
        self.resident_start += self.region_buckets

    def replace_with_cache(self):
        """Spill the last region of sum keys, and cache counts in its memory. Return the slot count.

        Only stored keys may be looked up afterwards.
        """
        self.spill_region()
        self.cache = CountCache(
            <uint64_t*>self.resident.data,
            max(self.resident.capacity // BUCKET_SIZE, MAX_CACHE_PROBES + 1) - MAX_CACHE_PROBES,
        )
        return self.cache.n_buckets * CACHE_BUCKET_KEYS

    def clear_cache(self):
        with nogil:
            memset(self.resident.data, 0, self.resident.capacity)
        self.n_cache_misses = 0

    def fill_cache(self, size_t part, size_t n_parts):
        """Read the requested counts of one part of the cache, in one sequential pass."""
        cdef Buffer window = Buffer(self.spool.budget, WINDOW_SIZE)
        cdef size_t n_buckets = self.cache.n_buckets + MAX_CACHE_PROBES - 1
        cdef size_t start = part * n_buckets // n_parts, end = (part + 1) * n_buckets // n_parts
        # The keys of a block of this many buckets span most of the window.
        cdef size_t step = (
            WINDOW_SIZE * 7 // 8 // (8 * self.bucket_words) * self.cache.n_buckets // self.n_buckets
        )
        step = min(max(step, 1), <size_t>MAX_BLOCK_BUCKETS)
        with nogil:
            while start < end:
                self._fill_cache_block(start, min(start + step, end), window)
                start += step

    cdef int _fill_cache_block(self, size_t start, size_t end, Buffer window) except -1 nogil:
        """Read the counts of the cache buckets start..end, except those outside of `window`."""
        cdef uint64_t* slots[MAX_BLOCK_BUCKETS * CACHE_BUCKET_KEYS + 1]
        cdef uint64_t count, key_hash, min_hash = ~<uint64_t>0, max_hash = 0
        cdef size_t i, index, n_slots = 0, bucket_size = 8 * self.bucket_words
        for index in range(start, end):
            for i in range(<size_t>CACHE_BUCKET_KEYS):
                slots[n_slots] = self.cache.words + BUCKET_WORDS * index + i
                key_hash = slots[n_slots][0]
                min_hash, max_hash = min(min_hash, key_hash - 1), max(max_hash, key_hash)
                n_slots += key_hash != 0
        if n_slots == 0:
            return 0
        cdef size_t first = get_home_bucket(min_hash, self.n_buckets)
        cdef size_t n_read = min(
            min(get_home_bucket(max_hash, self.n_buckets) + SPARE_BUCKETS, self.n_buckets) - first,
            window.capacity // bucket_size,
        )
        self.spool.read(first * bucket_size, window.data, n_read * bucket_size)
        for i in range(n_slots):
            key_hash, count = slots[i][0], 0
            index = get_home_bucket(key_hash, self.n_buckets)
            while index - first < n_read:
                count = find_in_bucket(
                    &self.layout, <uint64_t*>(window.data + (index - first) * bucket_size), NULL,
                    key_hash,
                )
                if count:
                    break
                index += 1
                if index % self.region_buckets == 0:
                    break
            slots[i][<size_t>CACHE_BUCKET_KEYS] = count
        return 0

    cdef void request_counts(self, const uint64_t* hashes, size_t n_hashes) noexcept nogil:
        """Add `hashes` to the cache, for `fill_cache`."""
        cdef size_t i, n_missing = 0
        for i in range(n_hashes):
            if find_at_home(&self.cache, hashes[i]) == NULL:
                find_or_insert(&self.cache, hashes[i], &n_missing)
        atomic_add(&self.n_cache_misses, n_missing)

    cdef uint64_t find_count(self, const uint64_t* key, uint64_t key_hash) except? -1 nogil:
        cdef size_t n_missing = 0
        cdef uint64_t* cached = NULL
        cdef uint64_t count = 0
        if self.cache.words:
            cached = find_or_insert(&self.cache, key_hash, &n_missing)
            if n_missing:
                atomic_add(&self.n_cache_misses, n_missing)
            count = relaxed_load64(cached) if cached else 0
        if count == 0:
            count = self._probe_buckets(key, key_hash)
            if cached:
                release_store64(cached, count)
        return count

    cdef uint64_t _probe_buckets(self, const uint64_t* key, uint64_t key_hash) except? -1 nogil:
        cdef uint64_t words[BUCKET_WORDS * (MAX_KEY_WORDS + 2)]
        cdef const uint64_t* bucket = words
        cdef size_t _probe, index = get_home_bucket(key_hash, self.n_buckets)
        cdef uint64_t count = 0
        for _probe in range(self.region_buckets):
            if index >= self.resident_start:
                bucket = get_resident_bucket(self, index)
            else:
                self.spool.read(index * 8 * self.bucket_words, words, 8 * self.bucket_words)
            count = find_in_bucket(&self.layout, bucket, key, key_hash)
            if count or bucket[BUCKET_WORDS - 1] == 0:
                break
            index = get_next_bucket(self, index)
        return count

    cdef bint insert(self, const uint64_t* key, uint64_t key_hash, uint64_t count) noexcept nogil:
        """Add a key of the resident region. Return False on an equal tag or a full region."""
        cdef SlotLayout layout = self.layout
        cdef uint64_t occupant
        cdef uint64_t tag = key_hash << layout.count_bits | (count if layout.count_bits else 0)
        cdef size_t i, _probe, index = get_home_bucket(key_hash, self.n_buckets)
        cdef uint64_t* bucket
        cdef uint64_t* payload
        for _probe in range(self.region_buckets):
            bucket = get_resident_bucket(self, index)
            for i in range(<size_t>BUCKET_WORDS):
                occupant = relaxed_load64(bucket + i) or compare_and_swap(bucket + i, 0, tag)
                if occupant == 0:
                    payload = bucket + <size_t>BUCKET_WORDS + i * layout.n_payload_words
                    if layout.n_key_words:
                        memcpy(payload, key, 8 * layout.n_key_words)
                    if layout.count_bits == 0:
                        payload[layout.n_key_words] = count
                    return True
                if (occupant ^ tag) >> layout.count_bits == 0:
                    return False
            index = get_next_bucket(self, index)
        return False


@cython.final
cdef class RegionLoader(RowSink):
    """Inserts the itemsets that belong to the resident region. Loaders may run concurrently."""

    cdef CountStore store
    cdef readonly bint has_failed  # the region overflowed, or two itemsets have the same tag
    cdef uint64_t keys[KEY_BATCH_SIZE * MAX_KEY_WORDS]
    cdef uint64_t hashes[KEY_BATCH_SIZE]
    cdef uint64_t counts[KEY_BATCH_SIZE]
    cdef size_t n_staged

    def __init__(self, CountStore store not None):
        super().__init__(store.spool.budget)
        self.store = store

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        cdef size_t i, n_words = self.store.layout.n_key_words
        cdef uint64_t* key = self.keys + self.n_staged * n_words
        cdef uint64_t total = 0
        if n_words:
            pack_key(self.store, key, items, n_items, n_items)
            self._stage(get_key_hash(key, n_words), count)
        else:
            for i in range(n_items):
                total += get_hash_term(self.store, items[i])
            self._stage(get_key_hash(&total, 1), count)
        return 0

    cdef int expand_extensions(self, size_t length, uint64_t count) except -1 nogil:
        """Enumerate sum keys in Gray code order, which needs neither sorting nor item lists."""
        if self.store.layout.n_key_words:
            return RowSink.expand_extensions(self, length, count)
        cdef const uint32_t* path = <uint32_t*>self.path.data
        cdef uint64_t terms[MAX_STORED_LENGTH + 1]
        cdef uint64_t step, term, key = 0
        cdef size_t i, n_extensions = 0
        for i in range(length):
            term = terms[n_extensions] = get_hash_term(self.store, path[i] >> 1)
            key += term & <uint64_t>(path[i] & 1) - 1
            n_extensions += path[i] & 1
        self._stage(get_key_hash(&key, 1), count)
        for step in range(1, <uint64_t>1 << n_extensions):
            i = trailing_zeros(step)
            key += terms[i]
            terms[i] = -terms[i]
            self._stage(get_key_hash(&key, 1), count)
        return 0

    def finish(self):
        self._add_staged()

    cdef inline void _stage(self, uint64_t key_hash, uint64_t count) noexcept nogil:
        cdef size_t index = get_home_bucket(key_hash, self.store.n_buckets)
        self.hashes[self.n_staged], self.counts[self.n_staged] = key_hash, count
        self.n_staged += index - self.store.resident_start < self.store.region_buckets
        if self.n_staged == KEY_BATCH_SIZE:
            self._add_staged()

    cdef void _add_staged(self) noexcept nogil:
        cdef size_t i
        for i in range(self.n_staged):
            prefetch_count(self.store, self.hashes[i])
        for i in range(self.n_staged):
            self.has_failed = self.has_failed or not self.store.insert(
                self.keys + i * self.store.layout.n_key_words, self.hashes[i], self.counts[i]
            )
        self.n_staged = 0


@cython.final
cdef class GeneratorFilter(RowSink):
    """Emits the generators that contain all `required_items`.

    Every subset of a generator is a generator, and the search visits every generator. An itemset is
    therefore a generator if and only if each immediate subset is stored with a higher count.
    """

    cdef Emitter emitter
    cdef CountStore store
    cdef uint32_t required_items[MAX_STORED_LENGTH + 1]
    cdef size_t n_required

    def __init__(self, Emitter emitter not None, CountStore store not None, required_items):
        super().__init__(store.spool.budget)
        self.emitter, self.store = emitter, store
        for item in sorted(required_items)[:MAX_STORED_LENGTH + 1]:
            self.required_items[self.n_required] = item
            self.n_required += 1

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        cdef uint64_t keys[MAX_STORED_LENGTH * MAX_KEY_WORDS]
        cdef uint64_t hashes[MAX_STORED_LENGTH]
        cdef size_t i, n_matched = 0, n_words = self.store.layout.n_key_words
        for i in range(n_items):
            n_matched += n_matched < self.n_required and items[i] == self.required_items[n_matched]
        if n_matched < self.n_required or n_items < self.emitter.min_length:
            return 0
        for i in range(n_items):
            pack_key(self.store, keys + i * n_words, items, n_items, i)
            hashes[i] = get_key_hash(keys + i * n_words, n_words)
            prefetch_count(self.store, hashes[i])
        for i in range(n_items):
            if get_stored_count(self.store, keys + i * n_words, hashes[i]) <= count:
                return 0
        return self.emitter.emit_itemset(items, n_items, count)
