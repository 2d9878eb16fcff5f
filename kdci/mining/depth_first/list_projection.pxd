"""Builds the conditional database of a child from its parent's occurrence lists."""

from libc.stdint cimport uint32_t

from kdci.datatypes.transactions cimport ROW_END, recode, sort_rows
from kdci.mining.depth_first.costs cimport (
    DatabaseSize,
    estimate_bitmap_cost,
    estimate_list_cost,
    get_database_size,
    get_word_cost,
)
from kdci.mining.depth_first.node cimport SearchContext, SearchNode
from kdci.mining.depth_first.occurrence_lists cimport (
    deliver_occurrences,
    get_index_size,
    read_gathered,
)
from kdci.mining.tidlist cimport get_word_count, word
from kdci.runtime.arena cimport arena_allocate, arena_try_allocate


cdef inline void flush_tidlist_words(
    word* out, size_t stride, word* words, const SearchNode* node
) noexcept nogil:
    cdef size_t i
    for i in range(node.n_columns):
        out[i * stride], words[node.columns[i].data] = words[node.columns[i].data], 0


cdef inline void project_to_bitmaps(
    SearchContext* context, const SearchNode* parent, size_t index, SearchNode* child, word* bitmaps
) noexcept nogil:
    """Build one word of every code's tidlist at a time, and keep those of the child's columns."""
    cdef word* words = context.tidlist_words
    cdef const uint32_t* codes = context.gathered
    cdef size_t i, length, cursor = 0, n_words = 0, stride = child.n_words
    cdef word bit = 1
    for i in range(child.n_columns):
        words[child.columns[i].data] = 0
    while length := read_gathered(context, parent, index, &cursor):
        for i in range(length):
            words[codes[i]] |= bit
            bit <<= codes[i] == ROW_END
            if bit == 0:
                flush_tidlist_words(bitmaps + n_words, stride, words, child)
                n_words += 1
                bit = 1
    for i in range(n_words, stride):
        flush_tidlist_words(bitmaps + i, stride, words, child)
    for i in range(child.n_columns):
        child.columns[i].data = <size_t>(bitmaps + i * stride)
    child.prefix = child.shifts = NULL
    context.statistics.bitmap_conversions += 1


cdef inline void project_to_lists(
    SearchContext* context, const SearchNode* parent, size_t index, SearchNode* child,
    uint32_t* occurrences
) noexcept nogil:
    cdef size_t i, length, cursor = 0, n_codes = 0, n_rows = 0
    for i in range(child.n_columns):
        context.recoding[child.columns[i].data] = i + 1
    while length := read_gathered(context, parent, index, &cursor):
        n_codes += recode(child.rows + n_codes, context.gathered, length, context.recoding, &n_rows)
    for i in range(child.n_columns):
        context.recoding[child.columns[i].data] = 0
    if not context.tracks_eliminated_items:
        sort_rows(child.rows, n_codes)
    deliver_occurrences(
        child.rows, n_codes, child.columns, child.n_eliminated, child.n_columns, occurrences,
        context.counts, context.tracks_eliminated_items,
    )


cdef inline int project_lists(
    SearchContext* context, SearchNode* parent, size_t index, SearchNode* child
) except -1 nogil:
    """Build the conditional database of the just counted `child`, as lists or as bitmaps."""
    cdef size_t n_occurrences = (<uint32_t*>parent.columns[index].data)[0]
    cdef size_t n_children = child.n_columns - child.n_eliminated
    cdef DatabaseSize database_size = get_database_size(
        child.columns, child.n_eliminated, child.n_columns, n_occurrences
    )
    cdef double list_cost = context.list_bias * estimate_list_cost(database_size)
    cdef word* bitmaps = NULL
    # Recoding writes each code before it decides to drop it.
    cdef size_t rows_capacity = <size_t>database_size.n_entries + n_occurrences + 2
    cdef size_t lists_size = sizeof(uint32_t) * (
        rows_capacity + get_index_size(child.columns + child.n_eliminated, n_children)
    )
    # Bitmaps keep the rows without any child's item.
    database_size.n_rows = n_occurrences
    child.n_words = get_word_count(n_occurrences)
    cdef size_t bitmaps_size = child.n_columns * child.n_words * sizeof(word)

    # If the faster representation exceeds the arena's limit, fall back to the smaller one.
    child.rows = NULL
    if list_cost < estimate_bitmap_cost(database_size, get_word_cost()):
        child.rows = <uint32_t*>arena_try_allocate(&context.arena, lists_size)
    else:
        bitmaps = <word*>arena_try_allocate(&context.arena, bitmaps_size)
    if child.rows == NULL and bitmaps == NULL:
        if lists_size < bitmaps_size:
            child.rows = <uint32_t*>arena_allocate(&context.arena, lists_size)
        else:
            bitmaps = <word*>arena_allocate(&context.arena, bitmaps_size)
    if bitmaps:
        project_to_bitmaps(context, parent, index, child, bitmaps)
    else:
        project_to_lists(context, parent, index, child, child.rows + rows_capacity)
    return 0
