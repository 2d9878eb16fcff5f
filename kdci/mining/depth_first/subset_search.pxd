"""Searches the whole subtree of a node with few children, by lookups in a subset table.

It emits the same records in the same order as the general search, so the choice can depend on the
thread's history and memory.
"""

from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t

from kdci.mining.depth_first.bitmaps cimport drop_infrequent_eliminated
from kdci.mining.depth_first.costs cimport (
    estimate_subset_table_cost,
    estimate_subtree_size,
    get_node_cost,
    is_forced,
    update_penalty,
)
from kdci.mining.depth_first.node cimport (
    ALL,
    CLOSED,
    MAX_SUBSET_ITEMS,
    ItemsetType,
    SearchContext,
    SearchNode,
)
from kdci.mining.depth_first.subset_table cimport (
    MAX_TABLE_COLUMNS,
    SubsetTable,
    fill_subset_table,
    find_possible_covers,
    get_entry_count,
    is_covered,
)
from kdci.results.emitter cimport Emitter, emit_bitsets
from kdci.results.records cimport Bitset
from kdci.runtime.arena cimport Mark, arena_try_allocate
from kdci.runtime.intrinsics cimport leading_zeros, popcount, trailing_zeros


cdef enum:
    # Below these, estimating the subtree costs more than a table could save.
    MIN_TABLE_CHILDREN = 4
    MIN_TABLE_COUNT = 24


cdef struct SubsetSearch:
    SubsetTable table
    ItemsetType itemset_type
    uint64_t min_count
    size_t n_nodes
    size_t n_perfect_extensions


cdef inline uint32_t filter_extensions(
    const SubsetSearch* search, uint32_t subset, uint32_t candidates, uint32_t* perfect_out
) noexcept nogil:
    """Return the frequent extensions of `subset` among `candidates`, except the perfect ones."""
    cdef const uint32_t* counts = search.table.counts
    cdef uint32_t bit, count, frequent = 0, perfect = 0
    while candidates:
        bit = candidates & -candidates
        candidates ^= bit
        count = counts[subset | bit]
        frequent |= bit & -<uint32_t>(count >= search.min_count)
        perfect |= bit & -<uint32_t>(count == counts[subset])
    perfect_out[0] = perfect
    return frequent ^ perfect


cdef inline size_t append_items(
    Emitter emitter, uint32_t* out, size_t length, Bitset* bitset, SubsetSearch* search,
    uint32_t perfect
) noexcept nogil:
    while perfect:
        out[length] = search.table.items[trailing_zeros(perfect)]
        if emitter.item_bitsets:
            bitset[0] |= emitter.item_bitsets[out[length]]
        perfect &= perfect - 1
        length += 1
        search.n_perfect_extensions += 1
    return length


cdef inline int emit_children(
    SubsetSearch* search, Emitter emitter, uint32_t parent, uint32_t children, size_t depth,
    size_t parent_items, size_t parent_inferred, Bitset parent_item_set, Bitset parent_inferred_set
) except -1 nogil:
    """Emit the subtree of each of the `children` of the subset `parent`, at `depth`."""
    cdef uint32_t subset, extensions, perfect
    cdef size_t index, n_items, n_inferred
    cdef Bitset item_set, inferred_set
    while children and parent_items + parent_inferred + popcount(children) >= emitter.min_length:
        index = 63 - leading_zeros(children)
        children ^= 1 << index
        subset = parent | 1 << index
        search.n_nodes += 1
        if search.itemset_type == CLOSED and is_covered(&search.table, subset, children):
            continue
        emitter.items[parent_items] = search.table.items[index]
        n_items, n_inferred = parent_items + 1, parent_inferred
        item_set, inferred_set = parent_item_set, parent_inferred_set
        extensions = filter_extensions(search, subset, children, &perfect)
        if perfect and search.itemset_type == CLOSED:
            n_items = append_items(emitter, emitter.items, n_items, &item_set, search, perfect)
            subset |= perfect
        elif perfect and search.itemset_type == ALL and n_items < emitter.max_length:
            n_inferred = append_items(
                emitter, emitter.perfect_extensions, n_inferred, &inferred_set, search, perfect
            )
        if emitter.item_bitsets:
            item_set |= emitter.item_bitsets[search.table.items[index]]
            emit_bitsets(
                emitter, n_items, n_inferred, item_set, inferred_set, search.table.counts[subset]
            )
        else:
            emitter.enter_level(depth, n_items, n_inferred)
            emitter.emit(depth, search.table.counts[subset])
        if extensions and n_items < emitter.max_length:
            emit_children(
                search, emitter, subset, extensions, depth + 1, n_items, n_inferred, item_set,
                inferred_set,
            )
    return 0


cdef inline bint is_table_candidate(
    const SearchContext* context, const SearchNode* node
) noexcept nogil:
    cdef size_t n_children = node.n_columns - node.n_eliminated
    return n_children <= MAX_SUBSET_ITEMS and node.count <= UINT32_MAX and (
        (n_children >= MIN_TABLE_CHILDREN and node.count >= MIN_TABLE_COUNT)
        or is_forced(context.subset_table_bias)
    )


cdef inline int try_search_subsets(
    SearchContext* context, Emitter emitter, SearchNode* node, size_t depth
) except -1 nogil:
    """Emit all descendants of the bitmap `node` at `depth`, if a table is faster and fits."""
    cdef size_t n_children = node.n_columns - node.n_eliminated
    cdef size_t n_entries = get_entry_count(n_children)
    cdef size_t n_arrays = 2 if node.n_eliminated else 1
    cdef double* penalty = context.subset_table_penalty + n_children
    cdef double break_even_nodes = context.subset_table_bias * (
        estimate_subset_table_cost(node, n_arrays) / get_node_cost(node)
    )
    cdef Mark mark = context.scratch.mark
    cdef SubsetSearch search
    cdef double n_nodes = estimate_subtree_size(node, context.min_count, context.remaining_depth)
    if n_nodes < break_even_nodes:
        return False
    if n_nodes < break_even_nodes * (1 + penalty[0]):
        # The estimate has an upper bound, so without decay a penalty could be permanent.
        penalty[0] *= 0.95
        return False
    if node.n_columns > MAX_TABLE_COLUMNS:
        drop_infrequent_eliminated(context, node)
    if node.n_columns > MAX_TABLE_COLUMNS:
        return False
    search.table.counts = <uint32_t*>arena_try_allocate(
        &context.scratch, n_arrays * n_entries * sizeof(uint32_t)
    )
    if search.table.counts == NULL:
        return False
    search.table.absent = search.table.counts + n_entries if n_arrays == 2 else NULL
    search.itemset_type, search.min_count = context.itemset_type, context.min_count
    search.n_nodes = search.n_perfect_extensions = 0
    fill_subset_table(&search.table, node)
    search.table.possible_covers = find_possible_covers(&search.table, n_children)
    emit_children(
        &search, emitter, 0, (1 << n_children) - 1, depth + 1, node.n_items, node.n_inferred,
        emitter.levels[depth].item_set, emitter.levels[depth].extension_set,
    )
    context.scratch.mark = mark
    update_penalty(penalty, search.n_nodes > break_even_nodes)
    context.statistics.subset_tables += 1
    context.statistics.subset_nodes += search.n_nodes
    context.statistics.perfect_extensions += search.n_perfect_extensions
    return True
