"""The counter of Karp, Papadimitriou and Shenker."""

cimport cython
from libc.string cimport memset

from kdci.runtime.intrinsics cimport prefetch
from kdci.runtime.key_counts cimport hash_key
from kdci.runtime.memory cimport Budget


cdef enum:
    PREFETCH_DISTANCE = 32
    MIN_INITIAL_COUNTERS = 1 << 17
    MAX_DECREMENT_STEP = 8
    REHASH_BATCH_SIZE = 512


def get_counter_capacity(n_counters):
    """Return the table capacity for `n_counters`. Small tables get a lower load factor."""
    return max(n_counters, 2 * min(n_counters, <size_t>MIN_INITIAL_COUNTERS))


cdef class SubsetCounter(KeyCounts):
    cdef int add_keys(self, const uint64_t* keys, const uint64_t* hashes, size_t n) except -1 nogil:
        """Count `n` keys. `hashes` must be padded, since prefetching reads past index `n`."""
        with gil:
            raise NotImplementedError


@cython.final
cdef class KpsCounter(SubsetCounter):
    """Counts a stream of keys, each of `n_words` 64-bit words, in memory fixed by `n_counters`.

    A stored count underestimates the true count by at most `decrement`, which after L keys is at
    most L / (n_counters + 1). Every key with a higher true count is therefore in the table.

    With `rate`, the table starts smaller and grows only as required to keep `decrement` at most
    credit / (rate + 1), because the stream is often far shorter than its upper bound.

    With `count_bits`, a key shares one word with its count, which halves the memory. That many low
    bits must then be 0 in every key, and must hold its count.
    """

    def __init__(
        self, size_t n_counters, size_t n_words=1, Budget budget=None, rate=None,
        size_t count_bits=0
    ):
        if n_words == 0 or n_counters >= 1 << 30:
            raise ValueError(
                f"expected n_words >= 1 and n_counters < 2^30, got {n_words} and {n_counters}"
            )
        if count_bits and (n_words > 1 or count_bits > 63):
            raise ValueError(
                f"expected n_words 1 and count_bits < 64, got {n_words} and {count_bits}"
            )
        self.n_words = n_words
        self.count_mask = (<uint64_t>1 << count_bits) - 1 if count_bits else ~<uint64_t>0
        self.max_counters = self.n_counters = n_counters
        if rate is not None:
            self.rate = min(rate, 1 << 62)
            while self.n_counters > MIN_INITIAL_COUNTERS:
                self.n_counters = (2 * self.n_counters + 2) // 3 + 1
        super().__init__(
            budget or Budget(1 << 62), get_counter_capacity(self.n_counters),
            0 if count_bits else n_words,
        )
        self.table.capacity = self.n_counters

    def add(self, const uint64_t[::1] words not None):
        """Count the keys in `words`, a flat array with `n_words` elements per key."""
        cdef size_t i, n_words = self.n_words
        cdef uint64_t hashes[PREFETCH_DISTANCE + 1]
        if words.shape[0] % n_words:
            raise ValueError(f"len(words) {words.shape[0]} is not a multiple of n_words {n_words}")
        for i in range(0 if self.table.n_words else words.shape[0]):
            if words[i] & self.count_mask:
                raise ValueError(f"key {words[i]} has a nonzero bit among the low count_bits")
        memset(hashes, 0, sizeof(hashes))
        with nogil:
            for i in range(words.shape[0] // n_words):
                hashes[0] = hash_key(&words[i * n_words], n_words)
                self.add_keys(&words[i * n_words], hashes, 1)

    def counts(self):
        """Return a dict from each stored key, as a tuple of words, to its count."""
        cdef size_t i
        cdef uint64_t packed_key
        cdef const uint64_t* slot
        cdef const uint64_t* key
        counts = {}
        for i in range(self.table.n_slots):
            slot = get_slot(&self.table, i)
            if slot[0]:
                key = get_slot_key(&self.table, self.count_mask, slot, &packed_key)
                counts[tuple([word for word in key[:self.n_words]])] = slot[0] & self.count_mask
        return counts

    cdef int add_keys(self, const uint64_t* keys, const uint64_t* hashes, size_t n) except -1 nogil:
        cdef size_t start, n_added = 0
        while n_added < n:
            start = n_added
            if self.table.n_words == 0:
                n_added = add_until_full(self, keys, hashes, n_added, n, 0)
            elif self.table.n_words == 1:
                n_added = add_until_full(self, keys, hashes, n_added, n, 1)
            else:
                n_added = add_until_full(self, keys, hashes, n_added, n, self.table.n_words)
            self.total_count += n_added - start
            while self.table.n_keys > self.table.capacity:
                self.evict_or_grow()
        return 0

    cdef int evict_or_grow(self) except -1 nogil:
        """Grow the table, or decrement all counts by 1 or more, as far as `credit` allows.

        A larger step evicts more keys per table scan.
        """
        cdef uint64_t step, retained = self.total_count - self.table.n_keys
        # Retained counts can contribute to later decrements, so they are excluded from the credit.
        cdef uint64_t max_decrement = (self.credit - min(retained, self.credit)) // (self.rate + 1)
        if self.n_counters < self.max_counters and self.decrement >= max_decrement:
            return self._grow_table()
        # Reserve 25%, so that a temporary shortage of credit does not grow the table.
        max_decrement -= max_decrement // 4
        step = min(
            max(max_decrement, self.decrement + 1) - self.decrement, <uint64_t>MAX_DECREMENT_STEP
        )
        self.decrement += step
        if self.table.n_words == 0:
            decrement_counts(self, step, 0)
        elif self.table.n_words == 1:
            decrement_counts(self, step, 1)
        else:
            decrement_counts(self, step, self.table.n_words)
        return 0

    cdef int _grow_table(self) except -1 with gil:
        self.n_counters = min(self.n_counters * 3 // 2, self.max_counters)
        cdef KeyCounts new_counts = KeyCounts(
            self.buffer.budget, get_counter_capacity(self.n_counters), self.table.n_words
        )
        cdef const uint64_t* slot
        cdef size_t i
        with nogil:
            for i in range(self.table.n_slots):
                slot = get_slot(&self.table, i)
                if slot[0]:
                    reinsert_slot(&new_counts.table, self.count_mask, slot, slot[0])
        self.buffer, self.table = new_counts.buffer, new_counts.table
        self.table.capacity = self.n_counters
        return 0


cdef inline void reinsert_slot(
    HashTable* table, uint64_t count_mask, const uint64_t* slot, uint64_t first_word
) noexcept nogil:
    """Add the contents of `slot`, with `first_word` in place of its first word."""
    cdef uint64_t packed_key = first_word & ~count_mask
    cdef const uint64_t* key = slot + 1 if table.n_words else &packed_key
    add_count(table, count_mask, key, hash_key(key, max(table.n_words, 1)), first_word & count_mask)


cdef inline size_t add_until_full(
    KpsCounter counter, const uint64_t* keys, const uint64_t* hashes, size_t start, size_t end,
    size_t n_words
) noexcept nogil:
    # A local copy stays in registers, and a constant `n_words` specializes the loop.
    cdef HashTable table = counter.table
    cdef uint64_t count_mask = counter.count_mask
    cdef bint has_capacity = True
    table.n_words = n_words
    while start < end and has_capacity:
        prefetch(get_home_slot(&table, hashes[start + PREFETCH_DISTANCE]))
        has_capacity = add_count(
            &table, count_mask, keys + start * max(n_words, 1), hashes[start], 1
        )
        start += 1
    counter.table.n_keys = table.n_keys
    return start


cdef inline void decrement_counts(KpsCounter counter, uint64_t step, size_t n_words) noexcept nogil:
    """Subtract `step` from every count, and remove the keys that are left with none.

    Keys are reinserted in probe order, so none moves past its previous slot.
    """
    cdef uint64_t* retained[REHASH_BATCH_SIZE]
    cdef uint64_t first_words[REHASH_BATCH_SIZE]
    cdef uint64_t* slot
    cdef HashTable table = counter.table
    cdef size_t i, n, n_remaining = table.n_slots, index = 0, end
    cdef uint64_t total = 0, count_mask = counter.count_mask
    table.n_words, table.n_keys = n_words, 0
    while get_slot(&table, index)[0]:
        index += 1
    while n_remaining:
        end = min(index + min(n_remaining, <size_t>REHASH_BATCH_SIZE), table.n_slots)
        n = 0
        for i in range(index, end):
            slot = get_slot(&table, i)
            retained[n] = slot
            first_words[n] = slot[0] - step
            n += slot[0] & count_mask > step
            slot[0] = 0
        for i in range(n):
            reinsert_slot(&table, count_mask, retained[i], first_words[i])
            total += first_words[i] & count_mask
        n_remaining -= end - index
        index = end % table.n_slots
    counter.total_count, counter.table.n_keys = total, table.n_keys
