"""Sorts a node's children like `sort_columns`, but without unpredictable comparisons."""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from kdci.datatypes.item_table cimport ItemEntry, sort_columns
from kdci.runtime.arena cimport Arena, Mark, arena_try_allocate
from kdci.runtime.intrinsics cimport LANES, VECTOR_BATCH, bit_length, rank_batch, round_up


cdef enum:
    MIN_KEY_SORT_LENGTH = 8
    MAX_RANK_LENGTH = 64 * LANES  # ranking is quadratic
    RADIX_BITS = 8
    RADIX = 1 << RADIX_BITS


cdef inline uint32_t get_sort_key(const ItemEntry* column, int item_bits) noexcept nogil:
    return column.count << item_bits | column.item


cdef inline void sort_by_rank(
    ItemEntry* columns, size_t n, int item_bits, ItemEntry* unsorted
) noexcept nogil:
    cdef int32_t keys[MAX_RANK_LENGTH + VECTOR_BATCH]
    cdef int32_t ranks[MAX_RANK_LENGTH]
    cdef size_t i
    for i in range(n):
        unsorted[i] = columns[i]
        keys[i] = get_sort_key(columns + i, item_bits)
    memset(keys + n, 0, VECTOR_BATCH * sizeof(int32_t))
    for i in range(round_up(n, VECTOR_BATCH) // VECTOR_BATCH):
        rank_batch(ranks + i * VECTOR_BATCH, keys + i * VECTOR_BATCH, keys, n)
    for i in range(n):
        columns[ranks[i]] = unsorted[i]


cdef inline void sort_by_radix(
    ItemEntry* columns, size_t n, int item_bits, int key_bits, ItemEntry* unsorted
) noexcept nogil:
    """`unsorted` must be followed by space for 2 * `n` pairs of a key and an index."""
    cdef uint64_t* pairs = <uint64_t*>(unsorted + n)
    cdef uint64_t* out = pairs + n
    cdef uint32_t cursors[RADIX]
    cdef uint32_t total
    cdef size_t i, digit
    cdef int shift = 32
    memcpy(unsorted, columns, n * sizeof(ItemEntry))
    for i in range(n):
        pairs[i] = <uint64_t>get_sort_key(columns + i, item_bits) << 32 | i
    while shift < 32 + key_bits:
        memset(cursors, 0, sizeof(cursors))
        for i in range(n):
            cursors[(pairs[i] >> shift) % RADIX] += 1
        total = 0
        for digit in range(<size_t>RADIX):
            cursors[digit], total = total, total + cursors[digit]
        for i in range(n):
            digit = (pairs[i] >> shift) % RADIX
            out[cursors[digit]] = pairs[i]
            cursors[digit] += 1
        pairs, out = out, pairs
        shift += RADIX_BITS
    for i in range(n):
        columns[i] = unsorted[<uint32_t>pairs[i]]


cdef inline int sort_children(ItemEntry* columns, size_t n, Arena* scratch) except -1 nogil:
    cdef Mark mark = scratch.mark
    cdef ItemEntry* unsorted = NULL
    cdef uint64_t all_counts = 0
    cdef uint32_t all_items = 0
    cdef size_t i
    if n >= MIN_KEY_SORT_LENGTH:
        for i in range(n):
            all_counts |= columns[i].count
            all_items |= columns[i].item
    cdef int item_bits = bit_length(all_items), key_bits = item_bits + bit_length(all_counts)
    if 0 < key_bits < 32:
        unsorted = <ItemEntry*>arena_try_allocate(
            scratch, n * (sizeof(ItemEntry) + 2 * sizeof(uint64_t))
        )
    if unsorted == NULL:
        sort_columns(columns, n)
    elif n <= MAX_RANK_LENGTH:
        sort_by_rank(columns, n, item_bits, unsorted)
    else:
        sort_by_radix(columns, n, item_bits, key_bits, unsorted)
    scratch.mark = mark
    return 0
