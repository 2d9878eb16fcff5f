"""Looks up prefix classes in the in-memory blocks of a level.

Successive targets are usually close together, so each search resumes from the previous result.
"""

from libc.stdint cimport uint32_t

from kdci.mining.level_wise.itemset_blocks cimport (
    PackedItemsets,
    find_first_mismatch,
    get_packed,
    get_packed_prefix,
)
from kdci.runtime.intrinsics cimport load64


cdef struct SubsetCursor:
    const PackedItemsets* block
    size_t class_index
    # The remaining range of the class's suffixes.
    size_t next
    size_t end
    size_t generation  # lets the caller detect a stale cursor
    bint is_on_disk  # the class, if it exists, is in a spilled block


cdef inline int compare_prefix(
    const PackedItemsets* block, size_t class_index, const char* target
) noexcept nogil:
    """Compare the prefix of a class with `target`, which has the same packing: -1, 0 or 1."""
    cdef const char* prefix = get_packed_prefix(block, class_index)
    cdef size_t offset = find_first_mismatch(block, prefix, target) & -block.prefixes.width
    if offset == (block.length - 1) * block.prefixes.width:
        return 0
    cdef uint32_t mask = block.prefixes.mask
    return -1 if load64(prefix + offset) & mask < load64(target + offset) & mask else 1


cdef inline size_t search_binary(
    const PackedItemsets* block, size_t low, size_t high, const char* target
) noexcept nogil:
    cdef size_t middle
    while low < high:
        middle = (low + high) // 2
        if compare_prefix(block, middle, target) < 0:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline size_t search_galloping(
    const PackedItemsets* block, size_t start, const char* target
) noexcept nogil:
    """Return the index of the first class whose prefix is not less than `target`."""
    cdef size_t step = 1
    cdef int order = compare_prefix(block, start, target)
    if order == 0:
        return start
    if order < 0:
        while start + step < block.n_classes and compare_prefix(block, start + step, target) < 0:
            start += step
            step *= 2
        return search_binary(block, start + 1, min(start + step, block.n_classes), target)
    while start >= step and compare_prefix(block, start - step, target) >= 0:
        start -= step
        step *= 2
    return search_binary(block, start + 1 - min(step, start + 1), start, target)


cdef inline void seek_prefix(
    SubsetCursor* cursor, const PackedItemsets* blocks, size_t n_blocks, bint has_spilled_blocks,
    const char* target
) noexcept nogil:
    """Move `cursor` to the class with prefix `target`. Its range is empty if there is none."""
    cdef size_t middle, low = 0, high = n_blocks, class_index = 0
    cdef const PackedItemsets* block = cursor.block
    cdef int order = 1
    cursor.next = cursor.end = 0
    cursor.is_on_disk = False
    if block:
        class_index = search_galloping(
            block, min(cursor.class_index + 1, block.n_classes - 1), target
        )
        order = compare_prefix(block, class_index, target) if class_index < block.n_classes else -1
    if order < 0 or (order > 0 and class_index == 0):
        while low < high:
            middle = (low + high) // 2
            if compare_prefix(blocks + middle, blocks[middle].n_classes - 1, target) < 0:
                low = middle + 1
            else:
                high = middle
        if low == n_blocks:
            cursor.is_on_disk = has_spilled_blocks
            return
        block = cursor.block = blocks + low
        class_index = search_binary(block, 0, block.n_classes, target)
        order = compare_prefix(block, class_index, target)
    cursor.class_index = class_index
    if order == 0:
        cursor.next = get_packed(&block.index, class_index)
        cursor.end = get_packed(&block.index, class_index + 1)


cdef inline size_t find_suffix(
    const PackedItemsets* block, size_t start, size_t end, uint32_t suffix
) noexcept nogil:
    """Return the first index in [start, end) whose suffix is at least `suffix`, or `end`."""
    cdef size_t step
    while start < end and get_packed(&block.suffixes, start) < suffix:
        step = 1
        while start + 2 * step < end and get_packed(&block.suffixes, start + 2 * step) < suffix:
            step *= 2
        start += step
    return start


cdef inline bint advance_to_suffix(SubsetCursor* cursor, uint32_t suffix) noexcept nogil:
    """Advance `cursor` to `suffix`, and return True if the class contains it."""
    cursor.next = find_suffix(cursor.block, cursor.next, cursor.end, suffix)
    return cursor.next < cursor.end and get_packed(&cursor.block.suffixes, cursor.next) == suffix
