cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove

from kdci.runtime.intrinsics cimport uint128
from kdci.runtime.memory cimport Buffer
from kdci.runtime.sorting cimport sort_by


cdef struct ItemEntry:
    uint32_t item
    uint32_t row_count  # the stored rows that contain the item; 0 below a bitmap node
    uint64_t count  # their total weight
    size_t data  # an owner-defined reference to the item's transactions


@cython.final
cdef class ItemTable:
    cdef readonly size_t n_columns
    # The leading columns, which earlier branches eliminated; see mining/depth_first/node.pxd.
    cdef readonly size_t n_eliminated
    cdef readonly size_t n_entries  # the sum of the row counts
    cdef ItemEntry* columns
    cdef uint32_t* recoding  # maps a stored code to its column plus 1, or to 0 if absent
    cdef size_t n_codes
    cdef Buffer column_buffer
    cdef Buffer recoding_buffer

    cdef void add(self, uint32_t item, uint64_t count, uint32_t code) noexcept nogil
    cdef void finalize(self) noexcept nogil
    cdef void _build_recoding(self) noexcept nogil


cdef inline bint is_less_frequent(const ItemEntry& left, const ItemEntry& right) noexcept nogil:
    return (<uint128>left.count << 64 | left.item) < (<uint128>right.count << 64 | right.item)


cdef inline void sort_columns(ItemEntry* columns, size_t n) noexcept nogil:
    """Sort `columns` by ascending count, then by item."""
    cdef size_t i, index
    cdef ItemEntry entry
    # A child inherits its parent's order, so its columns are nearly sorted.
    if n > 48:
        sort_by(columns, columns + n, is_less_frequent)
        return
    for i in range(1, n):
        if is_less_frequent(columns[i], columns[i - 1]):
            entry, index = columns[i], i
            while index and is_less_frequent(entry, columns[index - 1]):
                columns[index] = columns[index - 1]
                index -= 1
            columns[index] = entry


cdef inline void move_marked_last(ItemEntry* columns, size_t n, const char* marked) noexcept nogil:
    """Move the columns of the `marked` items to the end, preserving their order."""
    cdef size_t i, end = n
    cdef ItemEntry entry
    for i in reversed(range(n)):
        if marked[columns[i].item]:
            entry, end = columns[i], end - 1
            memmove(columns + i, columns + i + 1, (end - i) * sizeof(ItemEntry))
            columns[end] = entry
