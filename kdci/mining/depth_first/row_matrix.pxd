"""Finds the frequent columns of a child by adding its rows, in a transposed copy of the bitmaps.

Intersections read every row of the parent for each column. Bit-sliced counters read only the
child's rows, for 64 columns per word, so they are faster where few pairs are frequent.

A group of GROUP_COLUMNS columns has a vector for each row, and a final vector of zeros.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from kdci.datatypes.item_table cimport ItemEntry
from kdci.mining.depth_first.bit_matrix cimport TILE_WORDS, transpose
from kdci.mining.depth_first.costs cimport get_word_cost, is_forced
from kdci.mining.depth_first.node cimport SearchContext, SearchNode
from kdci.mining.tidlist cimport word
from kdci.runtime.arena cimport Mark, arena_try_allocate
from kdci.runtime.intrinsics cimport (
    LANES,
    bit_length,
    broadcast_word,
    lanes,
    popcount,
    trailing_zeros,
)


cdef enum:
    GROUP_COLUMNS = 64 * LANES
    MIN_MATRIX_COLUMNS = 32  # below this, estimating costs more than the matrix could save
    ROW_BATCH = 8  # the rows that one carry-save adder tree adds


cdef inline size_t get_group_count(const SearchNode* node) noexcept nogil:
    return (node.n_columns + GROUP_COLUMNS - 1) // GROUP_COLUMNS


cdef inline lanes* get_group(const SearchNode* node, size_t group) noexcept nogil:
    return <lanes*>node.row_matrix + group * (64 * node.n_words + 1)


cdef inline double estimate_saving(
    const SearchContext* context, const SearchNode* node, size_t index
) noexcept nogil:
    """Return the nanoseconds that the matrix saves for the child in column `index`."""
    cdef size_t first = 0 if context.tracks_eliminated_items else index + 1
    cdef double count = node.columns[index].count
    cdef double n_groups = get_group_count(node) - first // GROUP_COLUMNS
    cdef double per_child = 25, per_word = 2.5, per_row = 0.5, per_vector = 1, per_column = 1.2
    cdef double cost = per_child + per_word * node.n_words
    cost += count * (per_row + per_vector * n_groups)
    cdef double median_count = node.columns[(index + node.n_columns) // 2].count
    cdef double infrequent_fraction = (
        0.7 if count * median_count < <double>context.min_count * node.count else 0.1
    )
    return infrequent_fraction * (node.n_columns - first) * (
        per_column + node.n_words * get_word_cost()
    ) - context.row_matrix_bias * cost


cdef inline void fill_group(
    lanes* group, const ItemEntry* columns, size_t n_columns, size_t n_words
) noexcept nogil:
    cdef size_t block, i, j, n_tiles = min(n_words, <size_t>LANES)
    cdef word* tiles
    for block in range(n_words // n_tiles):
        tiles = <word*>group + block * n_tiles * TILE_WORDS
        if n_columns < GROUP_COLUMNS:
            memset(tiles, 0, n_tiles * TILE_WORDS * sizeof(word))
        for i in range(n_columns):
            if n_words == 1:
                tiles[i % 64 * LANES + i // 64] = (<word*>columns[i].data)[0]
                continue
            for j in range(<size_t>LANES):
                tiles[j * TILE_WORDS + i % 64 * LANES + i // 64] = (
                    (<word*>columns[i].data)[block * LANES + j]
                )
        for j in range(n_tiles):
            transpose(<lanes*>(tiles + j * TILE_WORDS))
    group[64 * n_words] = broadcast_word(0)


cdef inline int build_row_matrix(SearchContext* context, SearchNode* node) except -1 nogil:
    """Set `node.row_matrix`, if it is profitable and fits the arena's limit."""
    cdef size_t group, n_children = node.n_columns - node.n_eliminated
    cdef size_t n_groups = get_group_count(node)
    cdef double per_tile = 170
    if (
        (node.n_columns < MIN_MATRIX_COLUMNS and not is_forced(context.row_matrix_bias))
        or node.shifts
        or node.n_words >= 1 << 25  # row numbers have 32 bits
        or n_children * estimate_saving(context, node, node.n_eliminated + n_children // 2)
        < context.row_matrix_bias * per_tile * n_groups * node.n_words
    ):
        return 0
    node.row_matrix = <word*>arena_try_allocate(
        &context.arena, n_groups * (64 * node.n_words + 1) * sizeof(lanes)
    )
    if node.row_matrix:
        for group in range(n_groups):
            fill_group(
                get_group(node, group), node.columns + group * GROUP_COLUMNS,
                min(node.n_columns - group * GROUP_COLUMNS, <size_t>GROUP_COLUMNS), node.n_words,
            )
        context.statistics.row_matrices += 1
    return 0


cdef inline size_t decode_rows(uint32_t* rows, const word* tidlist, size_t n_words) noexcept nogil:
    """Write the row numbers in `tidlist`, then a batch of the zero row. Return their number."""
    cdef size_t i, j, cursor, n_rows = 0
    cdef word bits
    for i in range(n_words):
        bits, cursor = tidlist[i], n_rows
        n_rows += popcount(bits)
        # A fixed number of rows per iteration makes the exit predictable.
        while True:
            for j in range(6):
                rows[cursor + j] = 64 * i + trailing_zeros(bits | <word>1 << 63)
                bits &= bits - 1
            cursor += 6
            if bits == 0:
                break
    for j in range(<size_t>ROW_BATCH):
        rows[n_rows + j] = 64 * n_words
    return n_rows


cdef inline lanes add_carry_save(lanes* total, lanes left, lanes right) noexcept nogil:
    """Add `left` and `right` to `total` in each bit position, and return the carries."""
    cdef lanes parity = left ^ right
    cdef lanes carries = left & right | total[0] & parity
    total[0] ^= parity
    return carries


cdef inline lanes add_four_rows(
    lanes* ones, lanes* twos, const lanes* group, const uint32_t* rows
) noexcept nogil:
    cdef lanes carries = add_carry_save(ones, group[rows[0]], group[rows[1]])
    return add_carry_save(twos, carries, add_carry_save(ones, group[rows[2]], group[rows[3]]))


cdef inline lanes find_frequent_columns(
    const lanes* group, const uint32_t* rows, size_t n_rows, uint64_t min_count
) noexcept nogil:
    """Return the mask of the columns in at least `min_count` of `rows`."""
    # The counters start at -min_count, so a column is frequent once its counter overflows.
    cdef word planes[64 * LANES]
    cdef int plane, n_planes = bit_length(min_count - 1)
    cdef uint64_t start = -min_count
    cdef lanes ones = broadcast_word(-(start & 1)), twos = broadcast_word(-(start >> 1 & 1))
    cdef lanes fours = broadcast_word(-(start >> 2 & 1)), frequent = broadcast_word(0)
    cdef lanes carries, previous
    cdef size_t _batch
    for plane in range(3, n_planes):
        (<lanes*>planes)[plane] = broadcast_word(-(start >> plane & 1))
    for _batch in range((n_rows + ROW_BATCH - 1) // ROW_BATCH):
        carries = add_four_rows(&ones, &twos, group, rows)
        carries = add_carry_save(&fours, carries, add_four_rows(&ones, &twos, group, rows + 4))
        rows += <size_t>ROW_BATCH
        for plane in range(3, n_planes):
            previous = (<lanes*>planes)[plane]
            (<lanes*>planes)[plane] = previous ^ carries
            carries &= previous
        frequent |= carries
    return frequent


cdef inline int select_frequent_columns(
    SearchContext* context, const SearchNode* parent, size_t index, SearchNode* child
) except -1 nogil:
    """Copy the columns of `parent` that are frequent in `child` to it, with the parent's counts.

    Returns False, and copies nothing, if intersections are faster or there is no memory.
    """
    cdef Mark mark = context.scratch.mark
    cdef size_t first = 0 if context.tracks_eliminated_items else index + 1
    cdef size_t group, lane, column, n_rows, n_columns = 0, n_eliminated = 0
    cdef word frequent[LANES]
    cdef word bits
    if estimate_saving(context, parent, index) <= 0:
        return False
    cdef uint32_t* rows = <uint32_t*>arena_try_allocate(
        &context.scratch, (child.count + ROW_BATCH) * sizeof(uint32_t)
    )
    if rows == NULL:
        return False
    n_rows = decode_rows(rows, child.prefix, child.n_words)
    for group in range(first // GROUP_COLUMNS, get_group_count(parent)):
        (<lanes*>frequent)[0] = find_frequent_columns(
            get_group(parent, group), rows, n_rows, context.min_count
        )
        for lane in range(<size_t>LANES):
            bits = frequent[lane]
            while bits:
                column = group * GROUP_COLUMNS + 64 * lane + trailing_zeros(bits)
                bits &= bits - 1
                child.columns[n_columns] = parent.columns[column]
                n_columns += (column >= first) & (column != index)
                n_eliminated += (column >= first) & (column < index)
    child.n_eliminated, child.n_columns = n_eliminated, n_columns
    context.scratch.mark = mark
    return True
