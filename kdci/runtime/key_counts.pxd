from libc.stdint cimport uint64_t

from kdci.runtime.intrinsics cimport hash_multiply_fold
from kdci.runtime.memory cimport Buffer


cdef enum:
    BRANCHLESS_PROBES = 1  # this many slots at the end are never a home slot


cdef struct HashTable:
    # A slot is a count, which is 0 if the slot is empty, followed by the words of a key.
    uint64_t* slots
    size_t n_slots
    size_t n_words
    size_t n_keys
    size_t capacity


cdef class KeyCounts:
    cdef HashTable table
    cdef Buffer buffer


cdef inline uint64_t hash_key(const uint64_t* key, size_t n_words) noexcept nogil:
    """Return a hash whose high half selects the slot and whose low half selects the partition."""
    cdef uint64_t key_hash = 0
    cdef size_t i
    for i in range(n_words):
        key_hash = hash_multiply_fold(key_hash ^ key[i])
    return key_hash


cdef inline uint64_t* get_slot(const HashTable* table, size_t index) noexcept nogil:
    return table.slots + index * (table.n_words + 1)


cdef inline size_t get_home_index(const HashTable* table, uint64_t key_hash) noexcept nogil:
    return (key_hash >> 32) * (table.n_slots - BRANCHLESS_PROBES) >> 32


cdef inline uint64_t* get_home_slot(const HashTable* table, uint64_t key_hash) noexcept nogil:
    return get_slot(table, get_home_index(table, key_hash))


cdef inline bint is_collision(
    const HashTable* table, const uint64_t* slot, const uint64_t* key
) noexcept nogil:
    cdef uint64_t difference = 0
    cdef size_t i
    for i in range(table.n_words):
        difference |= slot[i + 1] ^ key[i]
    # A single branch tests for both an empty slot and a match, since either is unpredictable.
    return min(difference, slot[0]) != 0


cdef inline uint64_t* find_slot(
    const HashTable* table, const uint64_t* key, uint64_t key_hash
) noexcept nogil:
    """Return the slot of `key`, or the empty slot in which to insert it."""
    cdef uint64_t* slot = get_home_slot(table, key_hash)
    cdef int _step
    # A collision would mispredict the loop below, so the first probes are branchless.
    for _step in range(<int>BRANCHLESS_PROBES):
        slot += (table.n_words + 1) & -<size_t>is_collision(table, slot, key)
    while is_collision(table, slot, key):
        slot += table.n_words + 1
        if slot == get_slot(table, table.n_slots):
            slot = table.slots
    return slot


cdef inline bint add_key(
    HashTable* table, const uint64_t* key, uint64_t key_hash, uint64_t count
) noexcept nogil:
    """Add `count` to `key`. Return False if the capacity is exceeded; the caller must then stop."""
    cdef uint64_t* slot = find_slot(table, key, key_hash)
    cdef size_t i
    table.n_keys += slot[0] == 0
    slot[0] += count
    for i in range(table.n_words):
        slot[i + 1] = key[i]
    return table.n_keys <= table.capacity


cdef inline size_t get_partition_index(uint64_t key_hash, size_t n_partitions) noexcept nogil:
    return (key_hash & 0xffffffffULL) * n_partitions >> 32
