"""Dense conditional databases, represented as bitmap tidlists."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove

from kdci.datatypes.item_table cimport ItemEntry
from kdci.mining.depth_first.node cimport (
    CLOSED,
    MAXIMAL,
    SearchContext,
    SearchNode,
    classify_extension,
    mark_duplicate,
    should_mark_duplicates,
)
from kdci.mining.depth_first.row_matrix cimport select_frequent_columns
from kdci.mining.depth_first.sibling_counts cimport get_extension_counts
from kdci.mining.tidlist cimport count_intersection, intersect, is_subset, word
from kdci.runtime.arena cimport Mark, arena_allocate, arena_try_allocate
from kdci.runtime.intrinsics cimport LANES, broadcast_word, lanes, lanes_any


cdef enum:
    # Up to this tidlist length in words, a closed search counts its eliminated items and drops the
    # infrequent ones.
    MAX_COUNTED_WORDS = 16
    # With more children, a row that has them all is unlikely.
    MAX_INTERSECTED_CHILDREN = 32


cdef inline void count_columns(
    SearchContext* context, SearchNode* child, const ItemEntry* columns, size_t n_columns,
    const word* shifts, size_t n_words
) noexcept nogil:
    # Local copies stay in registers. Constant arguments specialize the inlined loop.
    cdef SearchContext local_context
    cdef SearchNode local_child
    cdef const word* prefix = child.prefix
    cdef size_t i
    local_context.min_count = context.min_count
    local_context.perfect_extensions = context.perfect_extensions
    local_child.columns, local_child.count = child.columns, child.count
    local_child.n_columns = child.n_columns
    local_context.n_perfect_extensions = 0
    for i in range(n_columns):
        classify_extension(&local_context, &local_child, ItemEntry(
            columns[i].item,
            0,
            count_intersection(prefix, <word*>columns[i].data, shifts, n_words),
            columns[i].data,
        ))
    child.n_columns = local_child.n_columns
    context.n_perfect_extensions = local_context.n_perfect_extensions


cdef inline void classify_columns(
    SearchContext* context, SearchNode* child, const ItemEntry* columns, size_t n_columns,
    const uint64_t* counts
) noexcept nogil:
    cdef size_t i
    for i in range(n_columns):
        classify_extension(
            context, child, ItemEntry(columns[i].item, 0, counts[i], columns[i].data)
        )


cdef inline size_t filter_by_count(
    ItemEntry* out, const ItemEntry* columns, size_t n_columns, const word* prefix,
    const word* shifts, size_t n_words, uint64_t min_count, uint64_t* max_count_out
) noexcept nogil:
    cdef size_t i, n_kept = 0
    cdef uint64_t count, max_count = 0
    cdef ItemEntry column
    for i in range(n_columns):
        column = columns[i]
        count = count_intersection(prefix, <word*>column.data, shifts, n_words)
        out[n_kept] = ItemEntry(column.item, 0, count, column.data)
        n_kept += count >= min_count
        max_count = max(max_count, count)
    max_count_out[0] = max_count
    return n_kept


cdef inline size_t keep_frequent_columns(
    ItemEntry* out, const ItemEntry* columns, size_t n_columns, SearchNode* node,
    uint64_t min_count, uint64_t* max_count_out
) noexcept nogil:
    """Copy to `out` the columns that reach `min_count` in `node`, and return their number."""
    if node.n_words == 1 and node.shifts == NULL:
        return filter_by_count(
            out, columns, n_columns, node.prefix, NULL, 1, min_count, max_count_out
        )
    return filter_by_count(
        out, columns, n_columns, node.prefix, node.shifts, node.n_words, min_count, max_count_out
    )


cdef inline void set_eliminated(
    SearchNode* node, const ItemEntry* columns, size_t n_columns
) noexcept nogil:
    """Replace the eliminated columns of `node`. Its children stay at their addresses."""
    cdef ItemEntry* children = node.columns + node.n_eliminated
    node.columns = <ItemEntry*>memmove(children - n_columns, columns, n_columns * sizeof(ItemEntry))
    node.n_columns += n_columns - node.n_eliminated
    node.n_eliminated = n_columns


cdef inline void drop_infrequent_eliminated(
    SearchContext* context, SearchNode* node
) noexcept nogil:
    """Drop infrequent eliminated columns, which a closed search on long tidlists has kept."""
    cdef uint64_t max_count
    if context.itemset_type == CLOSED and node.prefix:
        set_eliminated(node, node.columns, keep_frequent_columns(
            node.columns, node.columns, node.n_eliminated, node, context.min_count, &max_count
        ))


cdef inline size_t keep_supersets(
    ItemEntry* out, const ItemEntry* columns, size_t n_columns, const word* tidlist, size_t n_words
) noexcept nogil:
    cdef size_t i, block, n_kept = 0
    cdef lanes missing
    for i in range(n_columns):
        out[n_kept] = columns[i]
        if n_words == 1 or n_words > MAX_COUNTED_WORDS:
            n_kept += is_subset(tidlist, <word*>columns[i].data, n_words)
            continue
        # For a few vectors, an early exit costs more in mispredictions than it saves.
        missing = broadcast_word(0)
        for block in range(n_words // LANES):
            missing |= (<lanes*>tidlist)[block] & ~(<lanes*>columns[i].data)[block]
        n_kept += not lanes_any(missing)
    return n_kept


cdef inline int keep_possible_covers(
    SearchContext* context, const ItemEntry** columns, size_t* n_columns, ItemEntry* out,
    const SearchNode* node
) except -1 nogil:
    """Replace `columns` by those in every row that has all of the `node`'s children.

    Every descendant has these rows, so no other eliminated item can be its perfect extension.
    """
    cdef Mark mark = context.scratch.mark
    cdef size_t i
    cdef const word* rows = node.prefix
    cdef word* buffer = <word*>arena_try_allocate(&context.scratch, node.n_words * sizeof(word))
    if buffer:
        for i in range(node.n_columns):
            intersect(buffer, rows, <word*>node.columns[i].data, node.n_words)
            rows = buffer
        n_columns[0] = keep_supersets(out, columns[0], n_columns[0], rows, node.n_words)
        columns[0] = out
    context.scratch.mark = mark
    return 0


cdef inline int add_eliminated_columns(
    SearchContext* context, const ItemEntry* columns, size_t n_columns, SearchNode* child
) except -1 nogil:
    """Prepend those `columns` that can still matter. Return False if one is a perfect extension.

    There must be space for all of them before the columns of `child`.
    """
    cdef ItemEntry* out = child.columns - n_columns
    cdef size_t i, word_index = 0
    cdef uint64_t max_count
    if context.itemset_type == CLOSED and child.n_columns <= MAX_INTERSECTED_CHILDREN:
        keep_possible_covers(context, &columns, &n_columns, out, child)
        if n_columns == 0:
            return True
    if context.itemset_type == MAXIMAL or child.n_words <= MAX_COUNTED_WORDS:
        set_eliminated(child, out, keep_frequent_columns(
            out, columns, n_columns, child, context.min_count, &max_count
        ))
        return max_count < child.count
    # One nonzero word rejects most columns as supersets, so they are kept without being counted.
    while child.prefix[word_index] == 0:
        word_index += 1
    for i in range(n_columns):
        if child.prefix[word_index] & ~(<word*>columns[i].data)[word_index] == 0:
            if is_subset(child.prefix, <word*>columns[i].data, child.n_words):
                return False
    set_eliminated(child, columns, n_columns)
    return True


cdef inline void mark_duplicate_siblings(
    SearchContext* context, SearchNode* parent, size_t index, const word* tidlist
) noexcept nogil:
    """Mark all but the first of the children of `parent` with the `tidlist` of column `index`."""
    cdef ItemEntry* columns = parent.columns
    cdef uint64_t count = columns[index].count
    cdef size_t i
    cdef bint is_repeated = False
    cdef bint marks_earlier = context.has_top_k and context.tracks_eliminated_items
    while marks_earlier and index > parent.n_eliminated and (
        columns[index - 1].count == count or columns[index - 1].count == 0
    ):
        index -= 1
    for i in range(index, parent.n_columns):
        if columns[i].count > count:
            break
        if columns[i].count == count and is_subset(tidlist, <word*>columns[i].data, parent.n_words):
            if is_repeated:
                mark_duplicate(context, columns + i)
            is_repeated = True


cdef inline int count_bitmaps(
    SearchContext* context, SearchNode* parent, size_t index, SearchNode* child
) except -1 nogil:
    """Count the columns of `child`. Return False if an eliminated item is a perfect extension."""
    cdef size_t n_words = parent.n_words
    cdef size_t n_eliminated = index if context.tracks_eliminated_items else 0
    cdef size_t n_extensions = parent.n_columns - index - 1
    cdef const ItemEntry* eliminated = parent.columns
    cdef const ItemEntry* extensions = parent.columns + index + 1
    cdef word* tidlist = <word*>parent.columns[index].data
    cdef bint is_uncovered = True
    child.rows = NULL
    child.shifts = parent.shifts
    child.n_words = n_words
    child.prefix = tidlist
    if parent.prefix:
        child.prefix = <word*>arena_allocate(&context.arena, n_words * sizeof(word))
        intersect(child.prefix, parent.prefix, tidlist, n_words)
    context.statistics.bitmap_nodes += 1

    child.columns = <ItemEntry*>arena_allocate(
        &context.arena, (n_eliminated + n_extensions + 1) * sizeof(ItemEntry)
    )
    if parent.row_matrix and select_frequent_columns(context, parent, index, child):
        eliminated, n_eliminated = child.columns, child.n_eliminated
        extensions, n_extensions = eliminated + n_eliminated, child.n_columns - n_eliminated
        child.n_eliminated = child.n_columns = 0
    child.columns += n_eliminated
    if parent.sibling_counts:
        classify_columns(
            context, child, extensions, n_extensions, get_extension_counts(context, parent, index)
        )
    elif child.shifts:
        count_columns(context, child, extensions, n_extensions, child.shifts, n_words)
    elif n_words == 1:
        count_columns(context, child, extensions, n_extensions, NULL, 1)
    else:
        count_columns(context, child, extensions, n_extensions, NULL, n_words)

    if n_eliminated:
        is_uncovered = add_eliminated_columns(context, eliminated, n_eliminated, child)
    if not is_uncovered or should_mark_duplicates(context, child):
        mark_duplicate_siblings(context, parent, index, child.prefix)
    return is_uncovered


cdef inline size_t count_unpruned_children(SearchContext* context, SearchNode* node) except 0 nogil:
    """Return the number of children that can lead to a maximal itemset.

    If the union of the most frequent children is frequent, they yield at most one maximal itemset,
    in the subtree of the first of them (the pivot).
    """
    cdef Mark mark = context.scratch.mark
    cdef word* intersection = <word*>arena_allocate(&context.scratch, node.n_words * sizeof(word))
    cdef size_t pivot = node.n_columns - 1
    cdef word* tidlist = <word*>node.columns[pivot].data
    intersect(intersection, node.prefix if node.prefix else tidlist, tidlist, node.n_words)
    while pivot > node.n_eliminated:
        tidlist = <word*>node.columns[pivot - 1].data
        if count_intersection(intersection, tidlist, node.shifts, node.n_words) < context.min_count:
            break
        intersect(intersection, intersection, tidlist, node.n_words)
        pivot -= 1
    context.scratch.mark = mark
    context.statistics.children_skipped += node.n_columns - pivot - 1
    return pivot + 1 - node.n_eliminated
