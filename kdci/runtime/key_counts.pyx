"""Counts keys of one or more words in an open-addressing hash table of fixed capacity."""

from libc.string cimport memset

from kdci.runtime.memory cimport Budget


cdef enum:
    SLOTS_PER_KEY = 2
    EXTRA_SLOTS = BRANCHLESS_PROBES + 2
    MAX_KEYS = 1 << 30


def get_table_size(n_keys, n_words):
    return (SLOTS_PER_KEY * n_keys + EXTRA_SLOTS) * 8 * (n_words + 1)


def get_table_capacity(size_t n_bytes, size_t n_words):
    return max(1, min(n_bytes // (SLOTS_PER_KEY * 8 * (n_words + 1)), <size_t>MAX_KEYS))


cdef class KeyCounts:
    def __init__(self, Budget budget not None, size_t capacity, size_t n_words):
        self.buffer = Buffer(budget, get_table_size(capacity, n_words))
        cdef size_t n_slots = SLOTS_PER_KEY * capacity + EXTRA_SLOTS
        self.table = HashTable(<uint64_t*>self.buffer.data, n_slots, n_words, 0, capacity)

    def __len__(self):
        return self.table.n_keys

    @property
    def overflowed(self):
        return self.table.n_keys > self.table.capacity

    @property
    def slots(self):
        """The slots as 64-bit words: each is a count, 0 if empty, followed by a key."""
        return self.buffer

    def clear(self):
        with nogil:
            if self.table.n_keys:
                memset(self.buffer.data, 0, self.buffer.capacity)
        self.table.n_keys = 0
