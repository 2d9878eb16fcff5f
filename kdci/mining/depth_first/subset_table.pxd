"""Counts all subsets of a node's children at once, in a table indexed by subset.

Each row adds its weight at the mask of its items, and a zeta transform then sums over supersets.
The same transform with OR gives each subset's closure. Both cost under a nanosecond per subset, so
the table is faster than intersections even if few of the subsets are frequent.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from kdci.mining.depth_first.bit_matrix cimport transpose_squares
from kdci.mining.depth_first.node cimport MAX_SUBSET_ITEMS, SearchNode
from kdci.mining.tidlist cimport word
from kdci.runtime.intrinsics cimport LANES, broadcast_word, lanes, lanes_any, trailing_zeros


cdef enum:
    MAX_TABLE_COLUMNS = 32  # children and eliminated items
    VECTOR_ENTRIES = 2 * LANES
    CACHED_VECTORS = 512 // LANES * 4  # 16 KiB, half of an L1 cache


cdef struct SubsetTable:
    # Bit i of a mask is the i-th column from the end, so a subtree is a contiguous range.
    uint32_t items[MAX_SUBSET_ITEMS]
    uint32_t* counts
    uint32_t* absent  # the columns that some row of the subset lacks; NULL without eliminated ones
    uint32_t possible_covers  # the children to test for closure by their counts instead


cdef inline size_t get_entry_count(size_t n_children) noexcept nogil:
    return max(<size_t>1 << n_children, <size_t>VECTOR_ENTRIES)


cdef inline lanes broadcast_entry(uint32_t entry) noexcept nogil:
    return broadcast_word(entry * 0x100000001ULL)


cdef inline lanes combine(lanes left, lanes right, bint is_sum) noexcept nogil:
    # Sums are below 2^32, so no carry passes between the two entries of a lane.
    return left + right if is_sum else left | right


cdef inline void combine_quarters(lanes* table, size_t size, bint is_sum) noexcept nogil:
    """Apply the transform's stages for the two highest bits of the index to `4 * size` vectors."""
    cdef lanes second, third, fourth
    cdef size_t i
    for i in range(size):
        third, fourth = table[2 * size + i], table[3 * size + i]
        second = combine(table[size + i], fourth, is_sum)
        table[i] = combine(combine(table[i], third, is_sum), second, is_sum)
        table[size + i] = second
        table[2 * size + i] = combine(third, fourth, is_sum)


cdef inline void apply_stages(
    lanes* table, size_t n_vectors, size_t size, bint is_sum
) noexcept nogil:
    """Apply the stages of the transform that combine vectors `size` or more apart."""
    cdef size_t i
    while 4 * size <= n_vectors:
        i = 0
        while i < n_vectors:
            combine_quarters(table + i, size, is_sum)
            i += 4 * size
        size *= 4
    if size < n_vectors:
        for i in range(size):
            table[i] = combine(table[i], table[size + i], is_sum)


cdef inline void combine_supersets(uint32_t* entries, size_t n_entries, bint is_sum) noexcept nogil:
    cdef lanes* table = <lanes*>entries
    cdef size_t i, n_vectors = n_entries // VECTOR_ENTRIES
    cdef size_t block_size = min(n_vectors, <size_t>CACHED_VECTORS)
    for i in range(n_vectors // block_size):
        apply_stages(table + i * block_size, block_size, 1, is_sum)
    apply_stages(table, n_vectors, block_size, is_sum)


cdef inline lanes load_block(size_t tidlist, size_t block, size_t n_words) noexcept nogil:
    """Return vector `block` of the tidlist at the address `tidlist`, padded with zeros."""
    cdef word padded[LANES]
    if n_words > 1:
        return (<lanes*>tidlist)[block]
    (<lanes*>padded)[0] = broadcast_word(0)
    padded[0] = (<word*>tidlist)[0]
    return (<lanes*>padded)[0]


cdef inline void add_table_rows(
    lanes* counts, lanes* absent, uint32_t child_mask, const lanes* submasks, const uint32_t* rows,
    word selected, uint32_t weight
) noexcept nogil:
    """Add the `selected` rows of one lane of a tile, to each of their subsets within a vector."""
    cdef lanes subsets, weights = broadcast_entry(weight)
    cdef uint32_t row, position
    cdef size_t index
    while selected:
        position = trailing_zeros(selected)
        selected &= selected - 1
        row = rows[position % 32 * VECTOR_ENTRIES + position // 32]
        index = (row & child_mask) // VECTOR_ENTRIES
        subsets = submasks[row % VECTOR_ENTRIES]
        counts[index] += subsets & weights
        if absent:
            absent[index] |= subsets & broadcast_entry(~row)


cdef inline void add_node_rows(SubsetTable* table, const SearchNode* node) noexcept nogil:
    cdef word tile[MAX_TABLE_COLUMNS * LANES]
    cdef word selected[LANES]
    cdef uint32_t submasks[VECTOR_ENTRIES * VECTOR_ENTRIES]
    cdef size_t block, i, n_children = node.n_columns - node.n_eliminated
    cdef lanes row_mask
    cdef uint32_t entry
    for entry in range(<uint32_t>(VECTOR_ENTRIES * VECTOR_ENTRIES)):
        submasks[entry] = -<uint32_t>(entry % VECTOR_ENTRIES & ~(entry // VECTOR_ENTRIES) == 0)
    for block in range((node.n_words + LANES - 1) // LANES):
        row_mask = broadcast_word(0)
        for i in range(node.n_columns):
            (<lanes*>tile)[i] = load_block(
                node.columns[node.n_columns - 1 - i].data, block, node.n_words
            )
            if i < n_children:
                row_mask |= (<lanes*>tile)[i]
        if node.prefix:
            row_mask &= load_block(<size_t>node.prefix, block, node.n_words)
        if not lanes_any(row_mask):
            continue
        (<lanes*>selected)[0] = row_mask
        for i in range(node.n_columns, MAX_TABLE_COLUMNS):
            (<lanes*>tile)[i] = broadcast_word(0)
        transpose_squares(<lanes*>tile, MAX_TABLE_COLUMNS)
        for i in range(min(<size_t>LANES, node.n_words)):
            add_table_rows(
                <lanes*>table.counts, <lanes*>table.absent, (1 << n_children) - 1,
                <lanes*>submasks, <uint32_t*>(tile + i), selected[i],
                <uint64_t>1 << node.shifts[block * LANES + i] if node.shifts else 1,
            )


cdef inline void fill_subset_table(SubsetTable* table, const SearchNode* node) noexcept nogil:
    """Fill the entries of the nonempty subsets. `node.count` must be below 2^32."""
    cdef size_t i, n_children = node.n_columns - node.n_eliminated
    cdef size_t n_entries = get_entry_count(n_children)
    for i in range(n_children):
        table.items[i] = node.columns[node.n_columns - 1 - i].item
    memset(table.counts, 0, n_entries * sizeof(uint32_t))
    if table.absent:
        memset(table.absent, 0, n_entries * sizeof(uint32_t))
    add_node_rows(table, node)
    combine_supersets(table.counts, n_entries, True)
    if table.absent:
        combine_supersets(table.absent, n_entries, False)


cdef inline uint32_t find_possible_covers(
    const SubsetTable* table, size_t n_children
) noexcept nogil:
    """Return the children in every row with all other children. No other can be in a closure."""
    cdef uint32_t covers = 0, all_children = (1 << n_children) - 1
    cdef size_t i
    for i in range(n_children):
        covers |= <uint32_t>(table.counts[all_children ^ 1 << i] == table.counts[all_children]) << i
    return covers


cdef inline bint is_covered(
    const SubsetTable* table, uint32_t subset, uint32_t extensions
) noexcept nogil:
    """Return whether a column outside `subset` and `extensions` is in every row of `subset`."""
    cdef uint32_t candidates = table.possible_covers & ~(subset | extensions)
    cdef bint has_cover = False
    if table.absent:
        return ~(table.absent[subset] | subset | extensions) != 0
    while candidates:
        has_cover |= table.counts[subset | candidates & -candidates] == table.counts[subset]
        candidates &= candidates - 1
    return has_cover
