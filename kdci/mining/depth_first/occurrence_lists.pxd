"""Sparse conditional databases, as occurrence lists. No infrequent pair is ever intersected.

A child's rows are first gathered contiguously, so that counting and projecting are flat loops. For
all itemsets, rows are sorted and an occurrence points past its item. For closed and maximal
itemsets, which need the eliminated items, it points at the start of the row.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from kdci.datatypes.item_table cimport ItemEntry
from kdci.datatypes.transactions cimport ROW_END
from kdci.mining.depth_first.node cimport SearchContext, SearchNode
from kdci.mining.tidlist cimport word
from kdci.runtime.intrinsics cimport match_zero_codes, prefetch, trailing_zeros


cdef enum:
    STRIP_LENGTH = 2048  # codes whose occurrences are delivered together, within the L1 cache
    # Codes gathered before they are counted. The prefetches for later rows complete meanwhile.
    GATHER_LENGTH = 256


cdef inline size_t get_index_size(const ItemEntry* columns, size_t n_columns) noexcept nogil:
    cdef size_t i, size = n_columns
    for i in range(n_columns):
        size += columns[i].row_count
    return size


cdef inline void deliver_occurrences(
    const uint32_t* rows, size_t length, ItemEntry* columns, size_t start, size_t end,
    uint32_t* index, uint32_t* cursors, bint whole_rows
) noexcept nogil:
    """Write the occurrence lists of the columns start..end to `index`.

    `index` must have `get_index_size` elements for those columns. `cursors` must have one element
    for each, and is zeroed on return.
    """
    cdef uint32_t positions[STRIP_LENGTH]
    cdef uint32_t targets[STRIP_LENGTH]
    cdef size_t i, offset = 0, n_positions, n_columns = end - start
    cdef uint32_t slot, cursor = 0, row_start = 0
    cdef uint32_t* occurrences
    for i in range(n_columns):
        columns[start + i].data = <size_t>(index + cursor)
        cursors[i] = cursor + 1
        cursor += columns[start + i].row_count + 1
    while offset < length:
        n_positions = 0
        if whole_rows:
            for i in range(offset, min(offset + STRIP_LENGTH, length)):
                positions[n_positions], targets[n_positions] = i, row_start
                n_positions += <uint32_t>(rows[i] - 1 - start) < n_columns
                row_start = i + 1 if rows[i] == ROW_END else row_start
        else:
            for i in range(offset, min(offset + STRIP_LENGTH, length)):
                positions[n_positions] = i
                n_positions += (
                    (<uint32_t>(rows[i] - 1 - start) < n_columns) & (rows[i + 1] != ROW_END)
                )
        for i in range(n_positions):
            slot = rows[positions[i]] - 1 - start
            index[cursors[slot]] = targets[i] if whole_rows else positions[i] + 1
            cursors[slot] += 1
        offset += STRIP_LENGTH
    for i in range(n_columns):
        occurrences = <uint32_t*>columns[start + i].data
        occurrences[0] = index + cursors[i] - occurrences - 1
    memset(cursors, 0, n_columns * sizeof(uint32_t))


cdef inline size_t set_bits(
    word* bitmaps, size_t stride, const uint32_t* codes, size_t length, size_t* row, size_t end_row
) noexcept nogil:
    """Set the bits of the rows from `row` up to `end_row`; return the number of codes consumed.

    Code c has the tidlist at c * stride. Tidlist 0 receives the ROW_END codes and is never read.
    """
    cdef size_t i = 0, current_row = row[0]
    while i < length and current_row < end_row:
        bitmaps[codes[i] * stride + current_row // 64] |= <word>1 << current_row % 64
        current_row += codes[i] == ROW_END
        i += 1
    row[0] = current_row
    return i


cdef inline size_t gather_strip(
    uint32_t* out, const uint32_t* rows, const uint32_t* occurrences, size_t* cursor
) noexcept nogil:
    cdef const uint32_t* positions = occurrences + 1
    cdef const uint32_t* row
    cdef size_t n_codes = 0, i = cursor[0], end = occurrences[0]
    cdef uint32_t row_end_mask
    while i < end and n_codes < GATHER_LENGTH:
        prefetch(rows + positions[i + 24])
        prefetch(rows + positions[i + 24] + 16)
        prefetch(rows + positions[i + 24] + 32)
        row = rows + positions[i]
        i += 1
        while True:
            memcpy(out + n_codes, row, 16 * sizeof(uint32_t))
            row_end_mask = match_zero_codes(row)
            if row_end_mask:
                break
            row += 16
            n_codes += 16
        n_codes += trailing_zeros(row_end_mask) + 1
    cursor[0] = i
    return n_codes


cdef inline size_t read_gathered(
    SearchContext* context, const SearchNode* parent, size_t index, size_t* cursor
) noexcept nogil:
    """Return the length of the just counted child's next codes in `gathered`, or 0 at the end."""
    cdef const uint32_t* occurrences = <uint32_t*>parent.columns[index].data
    if context.n_gathered > context.gather_capacity or cursor[0] == occurrences[0]:
        return gather_strip(context.gathered, parent.rows, occurrences, cursor)
    cursor[0] = occurrences[0]
    return context.n_gathered
