"""Decides whether compacting a node's tidlists reduces the cost of its subtree."""

from kdci.mining.depth_first.bitmaps cimport drop_infrequent_eliminated
from kdci.mining.depth_first.costs cimport (
    estimate_intersections,
    estimate_merge_cost,
    get_projection_cost,
    get_word_cost,
    update_penalty,
)
from kdci.mining.depth_first.node cimport SearchNode, SearchContext
from kdci.mining.depth_first.database_reduction cimport merge_duplicate_rows
from kdci.mining.depth_first.projection cimport project_tidlists
from kdci.mining.tidlist cimport count_intersection, get_word_count
from kdci.runtime.intrinsics cimport LANES


cdef inline int compact_tidlists(SearchContext* context, SearchNode* node) except -1 nogil:
    cdef size_t n_children = node.n_columns - node.n_eliminated
    cdef size_t n_rows = node.count, n_words = node.n_words
    cdef double* penalty = context.merge_penalty + min(n_children, 64) // 4
    cdef double cost_per_word, cost
    cdef bint is_merged
    if n_words <= LANES or (n_children < 5 and context.compaction_bias >= 1):
        return 0
    # The cost of the subtree per tidlist word.
    cost_per_word = get_word_cost() / context.compaction_bias * estimate_intersections(
        node, context.min_count, context.remaining_depth
    )
    if n_children <= 64 and cost_per_word * n_words > 2 * estimate_merge_cost(
        0, n_words, n_children
    ):
        if node.shifts:
            n_rows = 64 * n_words
            if node.prefix:
                n_rows = count_intersection(node.prefix, node.prefix, NULL, n_words)
        cost = estimate_merge_cost(n_rows, n_words, n_children)
        # The duplicate count is unknown before merging, so a penalty scales the cost estimate.
        if cost_per_word * min(n_words, n_rows // 16) > 2 * cost * (1 + penalty[0]):
            drop_infrequent_eliminated(context, node)
            if node.n_columns <= 64:
                is_merged = merge_duplicate_rows(context, node, n_rows)
                update_penalty(penalty, is_merged and (
                    cost_per_word * (min(n_words, n_rows / 64.0) - node.n_words) > cost
                ))
                if is_merged:
                    return 0
    if node.prefix and node.shifts == NULL:
        cost = get_projection_cost() * node.n_columns * n_words
        if cost_per_word * (n_words - <double>get_word_count(node.count)) > cost:
            drop_infrequent_eliminated(context, node)
            project_tidlists(context, node)
    return 0
