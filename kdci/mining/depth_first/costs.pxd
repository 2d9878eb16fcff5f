"""Cost estimates, in nanoseconds, that select a representation. They never change a result.

The constants were fitted on the workloads of docs/performance.md. There, a fourfold error in the
list estimate adds at most 24% to the run time, and a fourfold overestimate of compaction up to
110%.
"""

from kdci.datatypes.item_table cimport ItemEntry
from kdci.mining.depth_first.node cimport SearchNode
from kdci.runtime.intrinsics cimport HAS_PEXT, LANES, cpu_emulates_pext


cdef enum:
    ELIMINATED_ITEM_WEIGHT = 2


cdef inline bint is_forced(double bias) noexcept nogil:
    """Return whether a test's `bias` selects a technique even for nodes too small to estimate."""
    return bias < 1e-3


cdef inline double get_word_cost() noexcept nogil:
    """Return the cost of the AND and popcount of one word."""
    return 0.07 if LANES == 8 else 0.2 if LANES == 4 else 0.7


cdef inline double get_projection_cost() noexcept nogil:
    """Return the cost of projecting one word."""
    return 1.2 if HAS_PEXT and not cpu_emulates_pext() else 15


cdef struct DatabaseSize:
    double n_children
    double n_eliminated
    double n_rows
    double n_entries
    double n_child_entries


cdef inline DatabaseSize get_database_size(
    const ItemEntry* columns, size_t n_eliminated, size_t n_columns, size_t n_rows
) noexcept nogil:
    """Return the size of a conditional database, excluding rows without any child's item."""
    cdef size_t i, n_eliminated_entries = 0, n_entries = 0
    for i in range(n_eliminated):
        n_eliminated_entries += columns[i].row_count
    for i in range(n_eliminated, n_columns):
        n_entries += columns[i].row_count
    return DatabaseSize(
        n_columns - n_eliminated, n_eliminated, max(min(n_rows, n_entries), 1),
        n_eliminated_entries + n_entries, n_entries,
    )


cdef inline double estimate_bitmap_cost(DatabaseSize size, double cost_per_word) noexcept nogil:
    """Return the cost of building bitmaps and counting each child's pairs."""
    # Eliminated columns must be zeroed, and are tested again deep in the subtree.
    cdef double n_pairs = size.n_children * size.n_children / 2
    n_pairs += size.n_eliminated * (ELIMINATED_ITEM_WEIGHT * size.n_children + 4)
    cdef double per_entry = 1.5, per_short_pair = 1.5, per_long_pair = 3
    return per_entry * size.n_entries + n_pairs * (
        per_short_pair if size.n_rows <= 64 else per_long_pair + size.n_rows / 64 * cost_per_word
    )


cdef inline double estimate_list_cost(DatabaseSize size) noexcept nogil:
    """Return the cost of building occurrence lists and counting each child's pairs."""
    cdef double per_child = 60, per_eliminated_entry = 1.5
    cdef double per_row_visited = 12, per_item_visited = 1.2
    return (
        per_child * size.n_children + per_eliminated_entry * (size.n_entries - size.n_child_entries)
        + size.n_child_entries * (per_row_visited + per_item_visited * size.n_entries / size.n_rows)
    )


cdef inline double estimate_intersections(
    SearchNode* node, double min_count, size_t remaining_depth
) noexcept nogil:
    """Return the number of intersections in the subtree of `node`, assuming independent items."""
    cdef double n_children = node.n_columns - node.n_eliminated, density = 0
    cdef size_t i, size = 2
    for i in range(node.n_eliminated, node.n_columns):
        density += node.columns[i].count
    density /= n_children * node.count
    cdef double n_subsets = n_children * (n_children - 1) / 2, n_intersections = n_subsets
    cdef double count = node.count * density * density
    while (
        count >= min_count
        and size < n_children
        and size < remaining_depth
        and n_intersections < 1e12
    ):
        n_subsets *= (n_children - size) / (size + 1)
        n_intersections += n_subsets
        count *= density
        size += 1
    return n_intersections


cdef inline double estimate_merge_cost(
    double n_rows, double n_words, size_t n_columns
) noexcept nogil:
    cdef bint is_cached = n_rows < 1 << 15 or n_columns < 15
    cdef double setup_cost = 800, per_row = 3 if is_cached else 9, transpose_cost_factor = 250
    return setup_cost + per_row * n_rows + transpose_cost_factor * n_words * get_word_cost()


cdef inline double estimate_subtree_size(
    SearchNode* node, double min_count, size_t remaining_depth
) noexcept nogil:
    """Return the number of descendants of `node`, erring towards too many."""
    cdef size_t n_children = node.n_columns - node.n_eliminated, size = 0
    cdef double count = node.count, reciprocal = 1 / count
    # The mean density of `estimate_intersections` hides the subsets of the most frequent children.
    while size < min(n_children, remaining_depth) and count >= min_count:
        size += 1
        count *= node.columns[node.n_columns - size].count * reciprocal
    return (<size_t>1 << size) + estimate_intersections(node, min_count, remaining_depth)


cdef inline double get_node_cost(const SearchNode* node) noexcept nogil:
    """Return the cost of a descendant of the bitmap `node`, beyond that of a table lookup."""
    cdef double per_node = 45, per_intersection = 3, n_extensions = 2
    return per_node + (n_extensions + min(node.n_eliminated, 8)) * (
        per_intersection + node.n_words * get_word_cost()
    )


cdef inline double estimate_subset_table_cost(
    const SearchNode* node, size_t n_arrays
) noexcept nogil:
    cdef size_t n_children = node.n_columns - node.n_eliminated
    cdef double setup_cost = 150, per_word = 70.0 / LANES, per_row = 1.5, per_stage = 0.12 / LANES
    return (
        setup_cost + per_word * node.n_words + per_row * min(node.count, 64 * node.n_words)
        + per_stage * n_arrays * (n_children << n_children)
    )


cdef inline void update_penalty(double* penalty, bint was_profitable) noexcept nogil:
    """Adapt the factor `1 + penalty` on a cost estimate to the result of an attempt."""
    if was_profitable:
        penalty[0] /= 2
    else:
        penalty[0] += (1 + penalty[0]) / 2
