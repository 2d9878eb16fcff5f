"""Database reduction: merges identical rows of at most 64 columns into weighted rows.

Tidlists are transposed into one mask per row, and the weights of equal masks are summed. Each
weight is then split into powers of two, so that all bits in a word of the new tidlists have the
same weight.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from kdci.mining.depth_first.bit_matrix cimport TILE_WORDS, transpose
from kdci.mining.depth_first.node cimport CLOSED, SearchNode, SearchContext
from kdci.mining.tidlist cimport pad_word_count, word
from kdci.runtime.arena cimport Mark, arena_try_allocate
from kdci.runtime.intrinsics cimport (
    LANES,
    bit_length,
    lanes,
    lanes_any,
    broadcast_word,
    round_up,
    hash_fibonacci,
    trailing_zeros,
)


cdef enum:
    MAX_GROUPS = 1 << 20  # beyond the CPU caches, merging costs more than it saves
    MAX_WEIGHT_BITS = 64


cdef struct RowGroups:
    # Group index 0 marks an empty slot of the table.
    uint32_t* table
    int table_bits
    word* masks
    uint64_t* weights
    size_t n_groups
    # Rows are equal if they agree on these bits. For the other bits, a group stores the AND of its
    # rows, which suffices for the closure check on eliminated items.
    word key_mask


cdef inline void add_rows(
    RowGroups* groups, const word* rows, word selected, uint64_t weight
) noexcept nogil:
    """Add the selected rows of one lane of a tile."""
    cdef uint32_t* table = groups.table
    cdef word* masks = groups.masks
    cdef word row, key_mask = groups.key_mask
    cdef size_t slot, group, n_groups = groups.n_groups
    cdef size_t last_slot = (<size_t>1 << groups.table_bits) - 1
    cdef int shift = 64 - groups.table_bits
    cdef bint is_new
    while selected:
        row = rows[trailing_zeros(selected) * LANES]
        selected &= selected - 1
        slot = hash_fibonacci(row & key_mask) >> shift
        masks[0] = masks[n_groups] = row
        while (masks[table[slot]] ^ row) & key_mask:
            slot = (slot + 1) & last_slot
        # Branchless, because `is_new` is unpredictable.
        is_new = table[slot] == 0
        group = table[slot] | n_groups & -<size_t>is_new
        table[slot] = group
        masks[group] &= row
        groups.weights[group] += weight
        n_groups += is_new
    groups.n_groups = n_groups


cdef inline bint group_rows(RowGroups* groups, SearchNode* node, size_t max_groups) noexcept nogil:
    """Group the rows of `node`. Return False if more than `max_groups` are distinct."""
    cdef word tile[TILE_WORDS]
    cdef word selected[LANES]
    cdef lanes row_mask
    cdef size_t block, start, i
    for block in range(node.n_words // LANES):
        start = block * LANES
        row_mask = broadcast_word(0)
        for i in range(node.n_columns):
            (<lanes*>tile)[i] = (<lanes*>node.columns[i].data)[block]
            if i >= node.n_eliminated:
                row_mask |= (<lanes*>tile)[i]
        if node.prefix:
            row_mask &= (<lanes*>node.prefix)[block]
        if not lanes_any(row_mask):
            continue
        (<lanes*>selected)[0] = row_mask
        memset(tile + node.n_columns * LANES, 0, (64 - node.n_columns) * sizeof(lanes))
        transpose(<lanes*>tile)
        for i in range(<size_t>LANES):
            add_rows(
                groups, tile + i, selected[i],
                <uint64_t>1 << node.shifts[start + i] if node.shifts else 1,
            )
        if groups.n_groups > max_groups + 1:
            return False
    return True


cdef inline int plan_weight_layout(
    const RowGroups* groups, int power_count, size_t* n_words
) noexcept nogil:
    """Set `n_words` for each power of two, and return the highest power to use.

    Rows with a larger weight are repeated at that power, if that needs fewer words than the higher
    powers would.
    """
    cdef size_t n_rows[MAX_WEIGHT_BITS]
    cdef size_t i, max_saved_words = 0, n_repeated = 0, words_above = 0
    cdef uint64_t weight
    cdef int power, max_power = power_count - 1
    memset(n_rows, 0, power_count * sizeof(size_t))
    for i in range(1, groups.n_groups):
        weight = groups.weights[i]
        while weight:
            n_rows[trailing_zeros(weight)] += 1
            weight &= weight - 1
    cdef size_t max_power_words = (n_rows[max_power] + 63) // 64
    for power in reversed(range(power_count)):
        n_words[power] = (n_rows[power] + 63) // 64
        words_above += n_words[power]
        n_repeated = 2 * n_repeated + n_rows[power]
        if (n_repeated + 63) // 64 + max_saved_words <= words_above:
            max_power, max_power_words = power, (n_repeated + 63) // 64
            max_saved_words = words_above - max_power_words
    n_words[max_power] = max_power_words
    return max_power


cdef inline void append_row(word* tiles, size_t* cursor, word mask) noexcept nogil:
    cdef size_t index = cursor[0] // 64
    tiles[index // LANES * TILE_WORDS + cursor[0] % 64 * LANES + index % LANES] = mask
    cursor[0] += 1


cdef inline int build_weighted_tidlists(
    SearchContext* context, SearchNode* node, const RowGroups* groups
) except -1 nogil:
    """Rebuild the tidlists of `node` from `groups`, if that saves 25%. Return whether it did."""
    cdef size_t words_by_power[MAX_WEIGHT_BITS]
    cdef size_t cursors[MAX_WEIGHT_BITS]
    cdef size_t i, block, _repeat, n_words = 0
    cdef uint64_t weight
    cdef int power, max_power = plan_weight_layout(groups, bit_length(node.count), words_by_power)
    for power in range(max_power + 1):
        cursors[power] = 64 * n_words
        n_words += words_by_power[power]
    if 4 * pad_word_count(n_words) > 3 * node.n_words:
        return False
    cdef size_t stride = round_up(n_words, LANES)
    cdef word* tiles = <word*>arena_try_allocate(&context.scratch, 64 * stride * sizeof(word))
    cdef word* out = <word*>arena_try_allocate(
        &context.arena, (node.n_columns + 1) * stride * sizeof(word)
    )
    if tiles == NULL or out == NULL:
        return False

    node.shifts = out + node.n_columns * stride
    memset(node.shifts, 0, stride * sizeof(word))
    for power in range(max_power + 1):
        for i in range(words_by_power[power]):
            node.shifts[cursors[power] // 64 + i] = power
    memset(tiles, 0, 64 * stride * sizeof(word))
    for i in range(1, groups.n_groups):
        for _repeat in range(groups.weights[i] >> max_power):
            append_row(tiles, cursors + max_power, groups.masks[i])
        weight = groups.weights[i] & ((<uint64_t>1 << max_power) - 1)
        while weight:
            append_row(tiles, cursors + trailing_zeros(weight), groups.masks[i])
            weight &= weight - 1
    for block in range(stride // LANES):
        transpose(<lanes*>tiles + 64 * block)
        for i in range(node.n_columns):
            (<lanes*>(out + i * stride))[block] = (<lanes*>tiles)[64 * block + i]
    for i in range(node.n_columns):
        node.columns[i].data = <size_t>(out + i * stride)
    node.prefix = NULL
    node.n_words = pad_word_count(n_words)
    context.statistics.merges += 1
    return True


cdef inline int merge_duplicate_rows(
    SearchContext* context, SearchNode* node, size_t n_rows
) except -1 nogil:
    """Merge the identical rows of `node`, and return whether its tidlists were replaced.

    The tidlists must have `n_rows` selected bits in more than one word.
    """
    cdef Mark mark = context.scratch.mark
    cdef RowGroups groups
    cdef size_t n_ignored = node.n_eliminated if context.itemset_type == CLOSED else 0
    cdef size_t max_groups = min(n_rows, 32 * node.n_words, <size_t>MAX_GROUPS)
    max_groups = min(max_groups, <size_t>1 << min(node.n_columns - n_ignored, 32))
    cdef size_t capacity = max_groups + TILE_WORDS + 2
    cdef bint is_merged = False
    groups.key_mask = ~<word>0 << n_ignored
    groups.table_bits = bit_length(capacity) + 1
    groups.n_groups = 1
    cdef size_t zeroed_size = capacity * sizeof(uint64_t) + (sizeof(uint32_t) << groups.table_bits)
    groups.masks = <word*>arena_try_allocate(
        &context.scratch, capacity * sizeof(word) + zeroed_size
    )
    if groups.masks:
        groups.weights = groups.masks + capacity
        groups.table = <uint32_t*>(groups.weights + capacity)
        memset(groups.weights, 0, zeroed_size)
        is_merged = (
            group_rows(&groups, node, max_groups)
            and build_weighted_tidlists(context, node, &groups)
        )
    context.scratch.mark = mark
    return is_merged
