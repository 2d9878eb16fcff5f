"""DCP: counts candidates on the horizontal database, and prunes each row by its matches.

The candidates form a trie, whose first two levels are DCP's prefix table. A node with few children
tests each against the row. One with many searches them for each of the row's remaining items, so
that the work follows the row and not the number of candidates.
"""

cimport cython
from libc.stdint cimport uint32_t

from kdci.datatypes.transactions cimport ROW_END, TransactionBatch, get_row_length
from kdci.mining.level_wise.candidates cimport Candidates, get_class_prefix, get_common_length
from kdci.runtime.memory cimport Budget, Buffer


cdef enum:
    SEARCH_STEPS = 8  # the cost of one binary search, in tests of a child


cdef struct ItemState:
    uint32_t position  # 1-based, in the current row; 0 if absent
    uint32_t n_matches


cdef struct TrieLevel:
    # The nodes of one depth, in lexicographic order.
    uint32_t* codes
    uint32_t* children  # for each node and one more: its first child in the next level
    size_t n_nodes


cdef struct RowMatch:
    const uint32_t* row
    size_t length
    ItemState* item_states
    uint32_t* counts  # for each leaf


def get_max_node_steps(mean_row_length):
    """Return about the most steps that a row takes at one node, however many children it has."""
    return SEARCH_STEPS * mean_row_length


@cython.final
cdef class CandidateTrie:
    """The trie of a sorted list of Candidates of length 2 or more, with leaves in that order."""

    cdef list candidate_batch
    cdef size_t length
    cdef readonly size_t n_candidates
    cdef size_t n_codes
    cdef Buffer level_buffer
    cdef TrieLevel* levels
    cdef Buffer nodes
    cdef Buffer roots  # per code: the index of its node in the first level plus 1, or 0

    def __init__(self, Budget budget not None, list candidate_batch not None, size_t n_codes):
        cdef size_t depth, i, n_words = 0
        self.candidate_batch = candidate_batch
        self.length = candidate_batch[0].length
        self.n_codes = n_codes
        self.level_buffer = Buffer(budget, self.length * sizeof(TrieLevel))
        self.levels = <TrieLevel*>self.level_buffer.data
        self._add_nodes(False)
        self.n_candidates = self.levels[self.length - 1].n_nodes
        for depth in range(self.length - 1):
            n_words += 2 * self.levels[depth].n_nodes + 1
        self.nodes = Buffer(budget, (n_words + self.n_candidates) * sizeof(uint32_t))
        cdef uint32_t* words = <uint32_t*>self.nodes.data
        for depth in range(self.length):
            n_words = self.levels[depth].n_nodes
            self.levels[depth] = TrieLevel(words, words + n_words, 0)
            if depth + 1 < self.length:
                words += 2 * n_words + 1
        self._add_nodes(True)
        self.roots = Buffer(budget, (n_codes + 1) * sizeof(uint32_t))
        for i in range(self.levels.n_nodes):
            (<uint32_t*>self.roots.data)[self.levels.codes[i]] = i + 1

    cdef int _add_nodes(self, bint stores_nodes) except -1:
        """Count the nodes of each level, and with `stores_nodes` also initialize them."""
        cdef size_t depth, first_depth, class_index, i, prefix_length = self.length - 1
        cdef TrieLevel* levels = self.levels
        cdef TrieLevel* leaves = levels + prefix_length
        cdef const uint32_t* previous = NULL
        cdef const uint32_t* prefix
        cdef Candidates candidates
        for candidates in self.candidate_batch:
            for class_index in range(candidates.n_classes):
                prefix = get_class_prefix(candidates, class_index)
                first_depth = get_common_length(previous, prefix, prefix_length) if previous else 0
                previous = prefix
                for depth in range(first_depth, prefix_length):
                    if stores_nodes:
                        levels[depth].codes[levels[depth].n_nodes] = prefix[depth]
                        levels[depth].children[levels[depth].n_nodes] = levels[depth + 1].n_nodes
                    levels[depth].n_nodes += 1
                for i in range(candidates.index[class_index], candidates.index[class_index + 1]):
                    if stores_nodes:
                        leaves.codes[leaves.n_nodes] = candidates.entries[i].suffix
                    leaves.n_nodes += 1
        for depth in range(prefix_length if stores_nodes else 0):
            levels[depth].children[levels[depth].n_nodes] = levels[depth + 1].n_nodes
        return 0


cdef inline size_t find_last_at_most(
    const uint32_t* codes, size_t start, size_t end, uint32_t code
) noexcept nogil:
    """Return the last index in [start, end) with at most `code`, or else `start`. Branchless."""
    cdef size_t half, n = end - start
    while n > 1:
        half = n // 2
        start += half & -<size_t>(codes[start + half] <= code)
        n -= half
    return start


cdef inline uint32_t count_leaves(
    const RowMatch* match, const uint32_t* codes, size_t start, size_t end, size_t position
) noexcept nogil:
    """Count the leaves in [start, end) that are in the row from `position`. Return their number."""
    cdef ItemState* item_states = match.item_states
    cdef uint32_t* counts = match.counts
    cdef uint32_t code, is_present, n_found = 0
    cdef size_t i, leaf
    if end - start <= SEARCH_STEPS * (match.length - position):
        for leaf in range(start, end):
            is_present = item_states[codes[leaf]].position != 0
            item_states[codes[leaf]].n_matches += is_present
            counts[leaf] += is_present
            n_found += is_present
        return n_found
    for i in range(position, match.length):
        code = match.row[i]
        leaf = find_last_at_most(codes, start, end, code)
        is_present = codes[leaf] == code
        item_states[code].n_matches += is_present
        counts[leaf] += is_present
        n_found += is_present
    return n_found


cdef uint32_t count_subtree(
    const RowMatch* match, const TrieLevel* level, size_t node, size_t height
) noexcept nogil:
    """Count the candidates below a `node` that the row contains, and return their number.

    `height` is the number of levels below `level`.
    """
    cdef ItemState* state = match.item_states + level.codes[node]
    cdef size_t i, child, start = level.children[node], end = level.children[node + 1]
    cdef const uint32_t* codes = level[1].codes
    cdef uint32_t n_found = 0
    if state.position + height > match.length:
        return 0
    if height == 1:
        n_found = count_leaves(match, codes, start, end, state.position)
    elif end - start <= SEARCH_STEPS * (match.length - state.position):
        for child in range(start, end):
            if match.item_states[codes[child]].position:
                n_found += count_subtree(match, level + 1, child, height - 1)
    else:
        for i in range(state.position, match.length + 1 - height):
            child = find_last_at_most(codes, start, end, match.row[i])
            if codes[child] == match.row[i]:
                n_found += count_subtree(match, level + 1, child, height - 1)
    state.n_matches += n_found
    return n_found


@cython.final
cdef class TrieCounter:
    """Per-thread candidate counts.

    With `prunes_rows`, `trie` must contain every candidate of its length.
    """

    cdef CandidateTrie trie
    cdef bint prunes_rows
    cdef Buffer counts
    cdef Buffer item_states

    def __init__(self, CandidateTrie trie not None, bint prunes_rows):
        self.trie = trie
        self.prunes_rows = prunes_rows
        self.counts = Buffer(trie.roots.budget, trie.n_candidates * sizeof(uint32_t))
        self.item_states = Buffer(trie.roots.budget, (trie.n_codes + 1) * sizeof(ItemState))

    def add_batch(self, TransactionBatch batch not None):
        """Count the candidates in `batch`, whose rows must be sorted."""
        cdef const uint32_t* roots = <uint32_t*>self.trie.roots.data
        cdef RowMatch match
        cdef ItemState* item_states = <ItemState*>self.item_states.data
        cdef uint32_t* row = batch.codes
        cdef uint32_t* out = batch.codes
        cdef size_t i, n, n_kept, length = self.trie.length
        cdef uint32_t code
        with nogil:
            while row < batch.codes + batch.length:
                n = get_row_length(row)
                if n >= length:
                    for i in range(n):
                        item_states[row[i]] = ItemState(i + 1, 0)
                    match = RowMatch(row, n, item_states, <uint32_t*>self.counts.data)
                    for i in range(n + 1 - length):
                        if roots[row[i]]:
                            count_subtree(&match, self.trie.levels, roots[row[i]] - 1, length - 1)
                    # An item of a longer frequent itemset occurs in at least `length` candidates.
                    n_kept = 0
                    for i in range(n):
                        code = row[i]
                        item_states[code].position = 0
                        if self.prunes_rows:
                            out[n_kept] = code
                            n_kept += item_states[code].n_matches >= length
                    if n_kept > length:
                        out[n_kept] = ROW_END
                        out += n_kept + 1
                row += n + 1
        if self.prunes_rows:
            batch.length = out - batch.codes

    def flush_counts(self):
        """Add this thread's counts to the candidates."""
        cdef const uint32_t* counts = <uint32_t*>self.counts.data
        cdef Candidates candidates
        cdef size_t i
        for candidates in self.trie.candidate_batch:
            for i in range(candidates.n_candidates):
                candidates.entries[i].count += counts[i]
            counts += candidates.n_candidates
