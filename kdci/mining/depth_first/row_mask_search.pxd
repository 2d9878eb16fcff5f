"""Searches the subtree of a node of at most 64 rows, with a vector of column bits for each row.

The AND of a child's rows is its closure, so a child costs one loop over its few rows, and nothing
is allocated. The records and the child numbers are those of the general search.
"""

from libc.stdint cimport uint16_t, uint32_t, uint64_t

from kdci.datatypes.item_table cimport ItemEntry
from kdci.mining.depth_first.costs cimport is_forced
from kdci.mining.depth_first.node cimport (
    ALL,
    CLOSED,
    MAX_MASK_ROWS,
    ItemsetType,
    SearchContext,
    SearchNode,
)
from kdci.mining.depth_first.row_matrix cimport GROUP_COLUMNS, fill_group
from kdci.mining.tidlist cimport word
from kdci.results.emitter cimport Emitter
from kdci.runtime.intrinsics cimport (
    LANES,
    broadcast_word,
    lanes,
    lanes_any,
    popcount,
    relaxed_load,
    trailing_zeros,
)


cdef enum:
    MIN_MASK_CHILDREN = 3  # with fewer, transposing costs more than it saves
    MAX_MASK_MIN_COUNT = 16  # above this, a child has too many rows


cdef struct RowMaskSearch:
    word rows[(MAX_MASK_ROWS + 1) * LANES]
    word step[2 * LANES]  # zeros, then ones; a window on it masks the lanes from a given one
    const ItemEntry* columns
    ItemsetType itemset_type
    uint64_t min_count
    size_t n_nodes
    size_t n_perfect_extensions


cdef struct MaskNode:
    word tidlist
    size_t n_items
    size_t n_inferred
    size_t n_children
    uint16_t children[GROUP_COLUMNS]
    word closure[LANES]


cdef inline size_t decode_columns(uint16_t* out, lanes mask) noexcept nogil:
    """Write the positions of the bits of `mask`, in one loop with one unpredictable exit."""
    cdef word words[LANES]
    cdef size_t lane, n_columns = 0, nonzero_lanes = 0
    cdef word bits
    (<lanes*>words)[0] = mask
    for lane in range(<size_t>LANES):
        nonzero_lanes |= <size_t>(words[lane] != 0) << lane
    while nonzero_lanes:
        lane = trailing_zeros(nonzero_lanes)
        bits = words[lane]
        out[n_columns] = 64 * lane + trailing_zeros(bits)
        n_columns += 1
        words[lane] = bits = bits & (bits - 1)
        nonzero_lanes &= nonzero_lanes - (bits == 0)
    return n_columns


cdef inline lanes mask_from_column(
    const RowMaskSearch* search, size_t column, word low_bits
) noexcept nogil:
    """Return `low_bits` shifted to `column`, with all higher bits set."""
    cdef const word* window = search.step + <size_t>LANES - column // 64
    return (<lanes*>(window - 1))[0] | (<lanes*>window)[0] & broadcast_word(low_bits << column % 64)


cdef inline lanes intersect_rows(
    const RowMaskSearch* search, word tidlist, lanes* candidates
) noexcept nogil:
    """Return the columns in all rows of `tidlist`. `candidates` get those that may be frequent."""
    cdef lanes row, closure = broadcast_word(~<word>0), repeated = broadcast_word(0)
    cdef lanes seen = broadcast_word(-<word>(search.min_count < 2))
    while tidlist:
        row = (<lanes*>search.rows)[trailing_zeros(tidlist)]
        tidlist &= tidlist - 1
        closure &= row
        repeated |= seen & row
        seen |= row
    candidates[0] = repeated
    return closure


cdef inline size_t append_columns(
    uint32_t* out, size_t length, RowMaskSearch* search, lanes mask
) noexcept nogil:
    cdef uint16_t columns[GROUP_COLUMNS]
    cdef size_t i, n_columns = decode_columns(columns, mask)
    for i in range(n_columns):
        out[length + i] = search.columns[columns[i]].item
    search.n_perfect_extensions += n_columns
    return length + n_columns


cdef inline void set_children(
    const RowMaskSearch* search, MaskNode* node, lanes candidates
) noexcept nogil:
    cdef size_t i, n_candidates = decode_columns(node.children, candidates), n_children = 0
    cdef uint16_t column
    if search.min_count <= 2:
        node.n_children = n_candidates
        return
    for i in range(n_candidates):
        node.children[n_children] = column = node.children[i]
        n_children += search.min_count <= <uint64_t>popcount(
            node.tidlist & (<word*>search.columns[column].data)[0]
        )
    node.n_children = n_children


cdef inline int emit_mask_children(
    RowMaskSearch* search, Emitter emitter, const MaskNode* parent, SearchNode* stack, size_t depth
) except -1 nogil:
    """Emit the subtrees of the children of `parent`, at `depth`; see `search_row_masks`."""
    cdef MaskNode child
    cdef lanes closure, candidates, added, later
    cdef size_t i, column
    cdef int n_suspended
    if relaxed_load(&emitter.worker.split_requested):
        stack.next_child, stack.end_child = 0, parent.n_children
        return 1
    for i in range(parent.n_children):
        if parent.n_items + parent.n_inferred + parent.n_children - i < emitter.min_length:
            break
        search.n_nodes += 1
        column = parent.children[i]
        child.tidlist = parent.tidlist & (<word*>search.columns[column].data)[0]
        closure = intersect_rows(search, child.tidlist, &candidates)
        added = closure & ~(<lanes*>parent.closure)[0]
        if search.itemset_type == CLOSED and lanes_any(
            added & ~mask_from_column(search, column, ~<word>0)
        ):
            continue
        later = mask_from_column(search, column, ~<word>1)
        emitter.items[parent.n_items] = search.columns[column].item
        child.n_items, child.n_inferred = parent.n_items + 1, parent.n_inferred
        if search.itemset_type == CLOSED:
            child.n_items = append_columns(emitter.items, child.n_items, search, added & later)
        elif search.itemset_type == ALL and child.n_items < emitter.max_length:
            child.n_inferred = append_columns(
                emitter.perfect_extensions, child.n_inferred, search, added & later
            )
        emitter.enter_level(depth, child.n_items, child.n_inferred)
        emitter.emit(depth, popcount(child.tidlist))
        candidates &= later & ~closure
        if lanes_any(candidates) and child.n_items < emitter.max_length:
            (<lanes*>child.closure)[0] = closure
            set_children(search, &child, candidates)
            if n_suspended := emit_mask_children(search, emitter, &child, stack + 1, depth + 1):
                stack.next_child, stack.end_child = i + 1, parent.n_children
                stack[1].child_number = i
                return n_suspended + 1
    return 0


cdef inline bint fits_row_masks(
    const SearchContext* context, const SearchNode* node
) noexcept nogil:
    return (
        node.count <= MAX_MASK_ROWS
        and node.n_words == 1
        and node.shifts == NULL
        and node.n_columns <= GROUP_COLUMNS
        and (is_forced(context.row_matrix_bias) or (
            node.n_columns - node.n_eliminated >= context.row_matrix_bias * MIN_MASK_CHILDREN
            and context.min_count <= MAX_MASK_MIN_COUNT
        ))
    )


cdef inline int search_row_masks(
    SearchContext* context, Emitter emitter, SearchNode* node, size_t depth
) except -1 nogil:
    """Emit the descendants of `node` at `depth`, until a split is requested.

    Returns the number of unfinished levels. Their remaining children and child numbers are then in
    `node` and the stack entries after it, of which there must be MAX_MASK_ROWS.
    """
    cdef RowMaskSearch search
    cdef MaskNode root
    cdef size_t i
    cdef int n_suspended
    fill_group(<lanes*>search.rows, node.columns, node.n_columns, 1)
    (<lanes*>search.step)[0] = (<lanes*>root.closure)[0] = broadcast_word(0)
    (<lanes*>search.step)[1] = broadcast_word(~<word>0)
    search.columns = node.columns
    search.itemset_type, search.min_count = context.itemset_type, context.min_count
    search.n_nodes = search.n_perfect_extensions = 0
    root.tidlist = node.prefix[0] if node.prefix else ~<word>0
    root.n_items, root.n_inferred = node.n_items, node.n_inferred
    root.n_children = node.n_columns - node.n_eliminated
    for i in range(root.n_children):
        root.children[i] = node.n_eliminated + i
    n_suspended = emit_mask_children(&search, emitter, &root, node, depth + 1)
    context.statistics.row_mask_nodes += search.n_nodes
    context.statistics.perfect_extensions += search.n_perfect_extensions
    return n_suspended
