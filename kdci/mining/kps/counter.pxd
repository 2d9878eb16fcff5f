cimport cython
from libc.stdint cimport uint64_t

from kdci.runtime.key_counts cimport (
    HashTable, KeyCounts, add_key, find_slot, get_home_slot, get_slot
)


cdef class SubsetCounter(KeyCounts):
    cdef uint64_t credit  # upper bound on the number of keys streamed so far

    cdef int add_keys(self, const uint64_t* keys, const uint64_t* hashes, size_t n) except -1 nogil


@cython.final
cdef class KpsCounter(SubsetCounter):
    cdef readonly size_t n_counters
    cdef readonly uint64_t decrement
    cdef size_t n_words
    cdef uint64_t count_mask
    cdef size_t max_counters
    cdef uint64_t rate
    cdef uint64_t total_count

    cdef int evict_or_grow(self) except -1 nogil
    cdef int _grow_table(self) except -1 with gil


# A table with `n_words` 0 is packed: a slot is one word, with the count in the bits of `count_mask`
# and the key in the others. Otherwise `count_mask` has all bits, and the key follows the count.

cdef inline const uint64_t* get_slot_key(
    const HashTable* table, uint64_t count_mask, const uint64_t* slot, uint64_t* packed_key
) noexcept nogil:
    """Return the key of `slot`. That of a packed table is stored in `packed_key`."""
    packed_key[0] = slot[0] & ~count_mask
    return slot + 1 if table.n_words else packed_key


cdef inline uint64_t* find_counter(
    const HashTable* table, uint64_t count_mask, const uint64_t* key, uint64_t key_hash
) noexcept nogil:
    """Return the slot of `key`, or the empty slot in which to insert it."""
    if table.n_words:
        return find_slot(table, key, key_hash)
    cdef uint64_t* slot = get_home_slot(table, key_hash)
    # As in `find_slot`, the first probe is branchless, and one test covers empty and equal slots.
    slot += min((slot[0] & ~count_mask) ^ key[0], slot[0]) != 0
    while min((slot[0] & ~count_mask) ^ key[0], slot[0]):
        slot += 1
        if slot == get_slot(table, table.n_slots):
            slot = table.slots
    return slot


cdef inline bint add_count(
    HashTable* table, uint64_t count_mask, const uint64_t* key, uint64_t key_hash, uint64_t count
) noexcept nogil:
    """Add `count` to `key`. Return False if the capacity is exceeded; the caller must then stop."""
    if table.n_words:
        return add_key(table, key, key_hash, count)
    cdef uint64_t* slot = find_counter(table, count_mask, key, key_hash)
    table.n_keys += slot[0] == 0
    slot[0] = (slot[0] | key[0]) + count
    return table.n_keys <= table.capacity
