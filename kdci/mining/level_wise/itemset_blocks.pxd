cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.runtime.intrinsics cimport VECTOR_BATCH, bit_length, convert_batch, load64, trailing_zeros
from kdci.runtime.memory cimport Buffer
from kdci.runtime.spool cimport Spool


cdef struct PackedArray:
    # Unsigned integers of `width` bytes: 1, 2 or 4.
    char* data
    size_t width
    uint32_t mask


cdef struct BlockHeader:
    size_t length
    size_t n_classes
    size_t n_itemsets
    size_t item_width
    size_t count_width
    size_t p_diff_width


cdef struct PackedItemsets:
    # Prefix classes (itemsets that differ only in their last item) in lexicographic order.
    size_t length
    size_t n_classes
    size_t n_itemsets
    PackedArray prefixes  # length - 1 items per class
    PackedArray index  # n_classes + 1 offsets into `suffixes`
    PackedArray suffixes
    PackedArray counts
    # Also the paper's key flag: 0 for a key pattern, otherwise the 1-based position of an item
    # whose removal does not change the count.
    PackedArray p_diff


@cython.final
cdef class ItemsetBlock:
    cdef PackedItemsets itemsets
    cdef Buffer buffer
    cdef char* data
    cdef readonly size_t n_bytes
    cdef size_t n_keys
    cdef readonly size_t n_joins  # pairs of itemsets in the same prefix class
    cdef readonly size_t n_joinable  # itemsets that are not the last of their prefix class

    cdef void count_joins(self) noexcept nogil


@cython.final
cdef class FrequentItemsetLevel:
    cdef readonly size_t length
    cdef readonly size_t n_itemsets
    cdef readonly size_t n_keys
    cdef readonly size_t n_joins
    cdef readonly size_t n_joinable
    cdef readonly size_t n_bytes
    cdef readonly Spool spool
    cdef size_t memory_limit
    cdef list blocks  # the leading blocks, which are in memory
    cdef size_t n_resident
    cdef Buffer directory  # the PackedItemsets of each block in `blocks`
    cdef list free_slabs
    cdef readonly list slabs
    cdef Buffer slab
    cdef size_t slab_used

    cdef ItemsetBlock create_block(self, BlockHeader header)


cdef inline size_t get_byte_width(size_t max_value) noexcept nogil:
    cdef size_t n_bytes = (bit_length(max_value) + 7) // 8
    return 4 if n_bytes > 2 else n_bytes


cdef inline uint32_t get_packed(const PackedArray* array, size_t i) noexcept nogil:
    return <uint32_t>load64(array.data + i * array.width) & array.mask


cdef inline void put_packed(PackedArray* array, size_t i, uint32_t value) noexcept nogil:
    """Store `value` at index `i`. This overwrites later elements, so write in index order."""
    memcpy(array.data + i * array.width, &value, sizeof(value))


cdef inline void unpack_values(
    const PackedArray* array, size_t i, uint32_t* out, size_t n
) noexcept nogil:
    """Read `n` values from index `i`. Accesses up to BATCH elements past the end of both arrays."""
    cdef const char* data = array.data + i * array.width
    cdef size_t offset = 0
    while offset < n:
        if array.width == 1:
            convert_batch(out + offset, <uint8_t*>data + offset)
        elif array.width == 2:
            convert_batch(out + offset, <uint16_t*>data + offset)
        else:
            convert_batch(out + offset, <uint32_t*>data + offset)
        offset += VECTOR_BATCH


cdef inline void pack_values(
    PackedArray* array, size_t i, const uint32_t* values, size_t n
) noexcept nogil:
    """Write `n` values at index `i`. Accesses up to BATCH elements past the end of both arrays."""
    cdef char* data = array.data + i * array.width
    cdef size_t offset = 0
    while offset < n:
        if array.width == 1:
            convert_batch(<uint8_t*>data + offset, values + offset)
        elif array.width == 2:
            convert_batch(<uint16_t*>data + offset, values + offset)
        else:
            convert_batch(<uint32_t*>data + offset, values + offset)
        offset += VECTOR_BATCH


cdef inline const char* get_packed_prefix(
    const PackedItemsets* itemsets, size_t class_index
) noexcept nogil:
    return itemsets.prefixes.data + class_index * (itemsets.length - 1) * itemsets.prefixes.width


cdef inline size_t find_first_mismatch(
    const PackedItemsets* itemsets, const char* prefix, const char* other
) noexcept nogil:
    """Return the offset of the first differing byte of two packed prefixes, or their byte size."""
    cdef size_t offset = 0, size = (itemsets.length - 1) * itemsets.prefixes.width
    cdef uint64_t difference = load64(prefix) ^ load64(other)
    while difference == 0 and offset + 8 < size:
        offset += 8
        difference = load64(prefix + offset) ^ load64(other + offset)
    return min(offset + (trailing_zeros(difference) // 8 if difference else 8), size)
