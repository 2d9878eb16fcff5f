"""A node of the depth-first search, and the per-thread state for expanding it."""

from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t

from kdci.datatypes.item_table cimport ItemEntry
from kdci.mining.tidlist cimport word
from kdci.runtime.arena cimport Arena, Mark


cdef enum:
    MAX_SUBSET_ITEMS = 16  # the children of a node that a subset table can search
    MAX_MASK_ROWS = 64  # the count of a node that row masks can search


cdef enum ItemsetType:
    ALL
    CLOSED
    MAXIMAL
    GENERATORS  # emits every node, without perfect extensions, for a later subset test


cdef struct SearchNode:
    # The conditional database of the prefix. A column is a frequent extension that is not a perfect
    # extension. The first `n_eliminated` were eliminated by earlier branches, and only closed and
    # maximal searches keep them. The others are the children; see search.pyx for their order.
    ItemEntry* columns
    size_t n_eliminated
    size_t n_columns
    uint64_t count

    # Occurrence lists: rows of column indices plus 1. NULL for bitmaps. A column's `data` points to
    # its occurrence count, followed by the positions of the occurrences in `rows`.
    uint32_t* rows

    # Bitmaps: a column's `data` is its tidlist in the nearest compacted ancestor, and `prefix`
    # selects this node's bits. A node thus stores one tidlist, and counting stores none.
    word* prefix  # NULL selects all
    word* shifts
    size_t n_words
    word* row_matrix  # the transposed tidlists, or NULL
    # The counts of all columns in each child of counted_start..counted_end, or NULL.
    uint64_t* sibling_counts
    size_t counted_start
    size_t counted_end

    size_t n_items
    size_t n_inferred
    bint has_anchor  # the closure of the prefix has an anchor item, or there are none
    size_t n_unpruned  # children that may have results
    size_t child_number  # among its siblings
    size_t next_child
    size_t end_child
    Mark mark


cdef struct SearchStatistics:
    size_t list_nodes
    size_t bitmap_nodes
    size_t subset_nodes
    size_t row_mask_nodes
    size_t bitmap_conversions
    size_t subset_tables
    size_t row_matrices
    size_t sibling_batches
    size_t perfect_extensions
    size_t projections
    size_t merges
    size_t children_skipped
    size_t duplicate_items


cdef struct SearchContext:
    ItemsetType itemset_type
    bint tracks_eliminated_items
    bint has_top_k  # children are visited in descending count
    uint64_t min_count
    size_t remaining_depth  # how many more items the node being expanded may gain
    # Counting a child appends here the items whose count equals the child's count.
    uint32_t* perfect_extensions
    size_t n_perfect_extensions

    Arena arena  # allocations that live as long as a node
    Arena scratch  # temporary allocations of compaction

    uint32_t* counts  # by code; all 0 between expansions
    uint32_t* recoding  # by code; all 0 between expansions
    word* short_tidlists  # by code; all 0 between expansions
    word* tidlist_words  # a word of each tidlist that is being built
    uint32_t* frequent  # the frequent codes of the child that is being counted
    uint32_t* previous_counts  # for each gathered code of a strip
    uint32_t* gathered
    size_t gather_capacity
    size_t n_gathered  # if above `gather_capacity`, the rows must be gathered again

    double list_bias
    double compaction_bias
    double subset_table_bias
    double row_matrix_bias
    double subset_table_penalty[MAX_SUBSET_ITEMS + 1]  # indexed by child count
    double merge_penalty[17]  # indexed by child count // 4; grows after an unprofitable merge
    SearchStatistics statistics


cdef inline bint keeps_order(const SearchNode* node) noexcept nogil:
    """Return whether the descendants of `node` inherit the order of its children."""
    return node.n_columns - node.n_eliminated <= MAX_SUBSET_ITEMS or node.count <= MAX_MASK_ROWS


cdef inline bint should_mark_duplicates(
    const SearchContext* context, const SearchNode* child
) noexcept nogil:
    """Return whether the just counted `child` determines the siblings that have the same rows."""
    return context.n_perfect_extensions and (
        context.tracks_eliminated_items
        or (context.itemset_type == GENERATORS and child.n_columns == 0)
    )


cdef inline void mark_duplicate(SearchContext* context, ItemEntry* column) noexcept nogil:
    """Spare the counting of a child with the same rows as an earlier column.

    That column is its perfect extension, so it is neither closed nor maximal, and gets the count 0.
    A generator is a leaf like that column, and gets the row count UINT32_MAX.
    """
    if context.tracks_eliminated_items:
        column.count = 0
    else:
        column.row_count = UINT32_MAX
    context.statistics.duplicate_items += 1


cdef inline bint is_marked_leaf(const ItemEntry* column) noexcept nogil:
    return column.row_count == UINT32_MAX and column.count < UINT32_MAX


cdef inline void classify_extension(
    SearchContext* context, SearchNode* child, ItemEntry column
) noexcept nogil:
    """Record `column` as a column, as a perfect extension or not at all, without branching."""
    child.columns[child.n_columns] = column
    child.n_columns += (column.count >= context.min_count) & (column.count != child.count)
    context.perfect_extensions[context.n_perfect_extensions] = column.item
    context.n_perfect_extensions += column.count == child.count
