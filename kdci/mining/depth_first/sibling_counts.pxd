"""Counts the extensions of several siblings in one pass over tidlists that exceed the cache."""

from libc.stdint cimport uint64_t
from libc.string cimport memset

from kdci.mining.depth_first.costs cimport is_forced
from kdci.mining.depth_first.node cimport SearchContext, SearchNode
from kdci.mining.tidlist cimport count_intersection, intersect, word
from kdci.runtime.arena cimport arena_try_allocate
from kdci.runtime.intrinsics cimport prefetch


cdef enum:
    MAX_SIBLINGS = 8
    BLOCK_WORDS = 256  # a block of each sibling's tidlist stays in the L1 cache
    LINE_WORDS = 8
    MAX_CACHED_WORDS = 1 << 20  # a thread's share of a typical L3 cache


cdef inline int allocate_sibling_counts(SearchContext* context, SearchNode* node) except -1 nogil:
    """Set `node.sibling_counts`, if the tidlists are long enough and it fits the arena's limit."""
    cdef size_t n_words = (node.n_columns - node.n_eliminated) * node.n_words
    if node.row_matrix == NULL and not context.has_top_k and (
        (n_words > MAX_CACHED_WORDS * context.compaction_bias and node.n_words > BLOCK_WORDS)
        or is_forced(context.compaction_bias)
    ):
        node.sibling_counts = <uint64_t*>arena_try_allocate(
            &context.arena, MAX_SIBLINGS * node.n_columns * sizeof(uint64_t)
        )
        node.counted_start = node.counted_end = 0
    return 0


cdef inline void count_sibling_block(
    SearchNode* node, const word* blocks, size_t offset, size_t n_words
) noexcept nogil:
    cdef size_t column, sibling, line, n_siblings, n_lines, total_lines = n_words // LINE_WORDS
    cdef const word* next_block
    for column in range(node.counted_start + 1, node.n_columns):
        next_block = <word*>node.columns[min(column + 1, node.n_columns - 1)].data + offset
        n_siblings = min(column, node.counted_end) - node.counted_start
        # The prefetches are spread over the siblings, to overlap with their counting.
        n_lines = (total_lines + n_siblings - 1) // n_siblings
        for sibling in range(n_siblings):
            for line in range(sibling * n_lines, min((sibling + 1) * n_lines, total_lines)):
                prefetch(next_block + line * LINE_WORDS)
            node.sibling_counts[sibling * node.n_columns + column] += count_intersection(
                blocks + sibling * BLOCK_WORDS, <word*>node.columns[column].data + offset,
                node.shifts + offset if node.shifts else NULL, n_words,
            )


cdef inline void count_siblings(SearchNode* node, size_t start, size_t end) noexcept nogil:
    cdef word blocks[MAX_SIBLINGS * BLOCK_WORDS]
    cdef size_t sibling, n_words, offset = 0
    cdef word* tidlist
    node.counted_start, node.counted_end = start, end
    memset(node.sibling_counts, 0, (end - start) * node.n_columns * sizeof(uint64_t))
    while offset < node.n_words:
        n_words = min(node.n_words - offset, <size_t>BLOCK_WORDS)
        for sibling in range(end - start):
            tidlist = <word*>node.columns[start + sibling].data + offset
            intersect(
                blocks + sibling * BLOCK_WORDS, node.prefix + offset if node.prefix else tidlist,
                tidlist, n_words,
            )
        count_sibling_block(node, blocks, offset, n_words)
        offset += n_words


cdef inline const uint64_t* get_extension_counts(
    SearchContext* context, SearchNode* node, size_t index
) noexcept nogil:
    """Return the counts of the columns after `index` in the child of `node` in that column."""
    # Siblings from `end_child` belong to other tasks.
    cdef size_t end = min(node.n_eliminated + node.end_child, index + <size_t>MAX_SIBLINGS)
    if not node.counted_start <= index < node.counted_end:
        count_siblings(node, index, max(end, index + 1))
        context.statistics.sibling_batches += 1
    return node.sibling_counts + (index - node.counted_start) * node.n_columns + index + 1
