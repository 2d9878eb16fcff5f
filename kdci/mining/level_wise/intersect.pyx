"""Counts candidates by k-way tidlist intersection, caching the intersection of each prefix.

For sparse data, the required tidlists are first projected onto the transactions of the prefix. For
dense data, the identical segment of the most frequent items is skipped.
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memset

from kdci.mining.depth_first.costs cimport get_projection_cost, get_word_cost
from kdci.mining.level_wise.block_rows cimport BlockRows, project_rows
from kdci.mining.level_wise.tidlist_blocks cimport TidlistBlocks
from kdci.mining.level_wise.candidates cimport (
    Candidate,
    Candidates,
    get_class_prefix,
    get_common_length,
)
from kdci.mining.depth_first.projection cimport project_words
from kdci.mining.tidlist cimport count_intersection, intersect, word, get_word_count
from kdci.runtime.arena cimport Arena, Mark, arena_close, arena_allocate, arena_try_allocate
from kdci.runtime.intrinsics cimport LANES, atomic_add32, prefetch
from kdci.runtime.memory cimport Buffer


cdef enum:
    MAX_PROJECTION_DEPTH = 2  # maximum length of a prefix to project onto
    # The costs of projecting from rows, in the units of `get_projection_cost`.
    ROW_COST = 15
    ROW_ITEM_COST = 2


cdef struct PrefixState:
    # The cached state for the leading items of a prefix.
    word** tidlists  # indexed by code
    size_t n_words
    const word* intersection  # NULL means all transactions
    uint32_t identical_count  # population count of `intersection` in the identical segment
    Mark mark


cdef struct IntersectionStatistics:
    size_t intersections
    size_t projections
    size_t row_projections
    size_t skipped_segments


@cython.final
@cython.no_gc_clear
cdef class Intersector:
    """Per-thread counter of candidates with `length` items.

    `block_rows` has the BlockRows of each block, or is empty.
    """

    cdef readonly IntersectionStatistics statistics
    cdef TidlistBlocks blocks
    cdef list block_rows
    cdef BlockRows rows  # of the open block
    cdef Buffer block_buffer
    cdef Buffer tables
    cdef PrefixState* states
    cdef word** tidlists  # one array for the block, then one per projection depth
    cdef uint32_t* needed_codes
    cdef char* is_needed
    cdef Arena arena
    cdef size_t n_identical
    cdef size_t open_block_index
    cdef bint caches_prefixes
    cdef double projection_bias  # 0 disables projection

    def __init__(
        self, TidlistBlocks blocks not None, size_t length, size_t memory_limit,
        bint caches_prefixes, double projection_bias, list block_rows not None
    ):
        cdef size_t n_codes = blocks.n_codes + 1, n_tidlists = (MAX_PROJECTION_DEPTH + 1) * n_codes
        self.blocks = blocks
        self.block_rows = block_rows
        self.caches_prefixes = caches_prefixes
        self.projection_bias = projection_bias
        self.open_block_index = blocks.n_blocks
        self.block_buffer = Buffer(blocks.column_map.budget)
        self.tables = Buffer(
            blocks.column_map.budget,
            length * sizeof(PrefixState) + n_tidlists * sizeof(word*) + 5 * n_codes
        )
        self.states = <PrefixState*>self.tables.data
        self.tidlists = <word**>(self.states + length)
        self.needed_codes = <uint32_t*>(self.tidlists + n_tidlists)
        self.is_needed = <char*>(self.needed_codes + n_codes + 1)
        self.arena.usage = &self.tables.budget.usage
        self.arena.memory_limit = memory_limit
        arena_allocate(&self.arena, 0)
        self.states[0].mark = self.arena.mark

    def __dealloc__(self):
        arena_close(&self.arena)

    def count_candidates(self, task):
        """Add one block's counts to the candidates. `task` is (block index, list of Candidates)."""
        cdef size_t block_index
        cdef Candidates candidates
        block_index, candidate_batch = task
        if block_index != self.open_block_index:
            with nogil:
                self.blocks.open_block(block_index, self.tidlists, self.block_buffer)
        self.open_block_index = block_index
        self.rows = self.block_rows[block_index] if self.block_rows else None
        self.n_identical = self.blocks.blocks[block_index].n_identical
        self.states[0].tidlists = self.tidlists
        self.states[0].n_words = self.blocks.blocks[block_index].n_words
        for candidates in candidate_batch:
            with nogil:
                self._count_prefix_classes(candidates)

    cdef int _count_prefix_classes(self, Candidates candidates) except -1 nogil:
        cdef size_t class_index, depth, common_length, prefix_length = candidates.length - 1
        cdef const uint32_t* cached_prefix = NULL
        cdef const uint32_t* prefix
        cdef Candidate* entry
        cdef Candidate* end
        for class_index in range(candidates.n_classes):
            entry = candidates.entries + candidates.index[class_index]
            end = candidates.entries + candidates.index[class_index + 1]
            while entry < end and entry.upper_bound == 0:
                entry += 1
            if entry == end:
                continue
            prefix = get_class_prefix(candidates, class_index)
            common_length = (
                get_common_length(cached_prefix, prefix, prefix_length) if cached_prefix else 0
            )
            cached_prefix = prefix if self.caches_prefixes else NULL
            self.arena.mark = self.states[common_length].mark
            for depth in range(common_length, prefix_length):
                self._extend_prefix(self.states + depth, prefix[depth])
                if depth < MAX_PROJECTION_DEPTH and self.projection_bias:
                    self._project_tidlists(candidates, class_index, depth + 1)
                self.states[depth + 1].mark = self.arena.mark
            self._count_suffixes(self.states + prefix_length, entry, end)
        return 0

    cdef inline int _extend_prefix(self, PrefixState* parent, uint32_t code) except -1 nogil:
        cdef PrefixState* state = parent + 1
        cdef size_t n_skipped = self.n_identical if code >= self.blocks.first_top_code else 0
        cdef word* intersection
        state[0] = parent[0]
        state.intersection = parent.tidlists[code]
        if parent.intersection:
            intersection = <word*>arena_allocate(&self.arena, state.n_words * sizeof(word))
            intersect(
                intersection + n_skipped, parent.intersection + n_skipped,
                state.intersection + n_skipped,
                state.n_words - n_skipped,
            )
            state.intersection = intersection
            self.statistics.intersections += 1
        # All later items are top items too, so the skipped words are never read.
        if self.n_identical and not (parent.intersection and n_skipped):
            state.identical_count = count_intersection(
                state.intersection, state.intersection, NULL, self.n_identical
            )
        return 0

    cdef inline void _count_suffixes(
        self, const PrefixState* state, Candidate* entry, const Candidate* end
    ) noexcept nogil:
        cdef bint is_shared = self.blocks.n_blocks > 1
        cdef size_t n_skipped
        cdef uint32_t count
        cdef const word* tidlist
        while entry < end:
            if entry.upper_bound:
                tidlist = state.tidlists[entry.suffix]
                n_skipped = self.n_identical if entry.suffix >= self.blocks.first_top_code else 0
                count = (state.identical_count if n_skipped else 0) + count_intersection(
                    (state.intersection if state.intersection else tidlist) + n_skipped,
                    tidlist + n_skipped, NULL,
                    state.n_words - n_skipped,
                )
                if is_shared:
                    atomic_add32(&entry.count, count)
                else:
                    entry.count = count
                self.statistics.intersections += 1
                self.statistics.skipped_segments += n_skipped != 0
            entry += 1

    cdef inline int _project_tidlists(
        self, Candidates candidates, size_t class_index, size_t depth
    ) except -1 nogil:
        """Project the required tidlists onto the first `depth` items, if that lowers the cost."""
        cdef PrefixState* state = self.states + depth
        cdef size_t i, n_needed, n_uses = 0
        if state.n_words <= LANES:
            return 0
        cdef size_t n_bits = count_intersection(
            state.intersection, state.intersection, NULL, state.n_words
        )
        cdef size_t n_words = get_word_count(n_bits)
        n_needed = self._collect_needed_codes(candidates, class_index, depth, &n_uses)
        cdef double cost = n_needed * (10 + get_projection_cost() * min(n_bits, state.n_words))
        cdef double row_cost = cost
        if self.rows is not None and state.tidlists == self.tidlists:
            row_cost = n_bits * (ROW_COST + ROW_ITEM_COST * self.rows.mean_length)
            row_cost += n_needed * (2 + n_words * get_word_cost())
        cdef bint reads_rows = row_cost < cost
        cost = min(cost, row_cost)
        if self.projection_bias * cost >= n_uses * get_word_cost() * (state.n_words - n_words):
            return 0
        cdef size_t n_scratch_words = state.n_words + (n_bits if reads_rows else state.n_words) // 2
        cdef word* out = <word*>arena_try_allocate(
            &self.arena, (n_needed * n_words + 2 + n_scratch_words) * sizeof(word)
        )
        if out == NULL:
            return 0
        cdef word* scratch = out + n_needed * n_words + 1
        cdef word** projected = self.tidlists + depth * (self.blocks.n_codes + 1)
        for i in range(n_needed):
            projected[self.needed_codes[i]] = out + i * n_words
        if reads_rows:
            memset(out, 0, n_needed * n_words * sizeof(word))
            self._set_needed(n_needed, True)
            project_rows(
                self.rows, state.intersection, state.n_words,
                get_class_prefix(candidates, class_index)[depth - 1], projected, self.is_needed,
                scratch,
            )
            self._set_needed(n_needed, False)
        else:
            self._extract_words(state, out, n_needed, n_bits, scratch)
        state.tidlists, state.n_words = projected, n_words
        state.intersection = NULL
        self.statistics.projections += 1
        self.statistics.row_projections += reads_rows
        return 0

    cdef inline void _extract_words(
        self, const PrefixState* state, word* out, size_t n_needed, size_t n_bits, word* mask
    ) noexcept nogil:
        """Write the needed tidlists' bits at the `n_bits` positions of the prefix to `out`."""
        cdef size_t i, j, n_nonzero_words = 0, n_words = get_word_count(n_bits)
        # As in the paper, words in which the prefix's tidlist is zero are never read.
        cdef uint32_t* word_indices = <uint32_t*>(mask + state.n_words)
        for i in range(state.n_words):
            mask[n_nonzero_words], word_indices[n_nonzero_words] = state.intersection[i], i
            n_nonzero_words += state.intersection[i] != 0
        for i in range(n_needed):
            if n_nonzero_words < 64 and i + 1 < n_needed:
                for j in range(n_nonzero_words):
                    prefetch(state.tidlists[self.needed_codes[i + 1]] + word_indices[j])
            memset(out + n_bits // 64, 0, (n_words - n_bits // 64) * sizeof(word))
            project_words(
                out, 0, state.tidlists[self.needed_codes[i]], mask, word_indices, n_nonzero_words
            )
            out += n_words

    cdef inline void _set_needed(self, size_t n_needed, bint is_needed) noexcept nogil:
        cdef size_t i
        for i in range(n_needed):
            self.is_needed[self.needed_codes[i]] = is_needed

    cdef inline size_t _collect_needed_codes(
        self, Candidates candidates, size_t class_index, size_t depth, size_t* n_uses
    ) noexcept nogil:
        """Fill `needed_codes` with the items after position `depth`, and return their number.

        Covers the classes that share their first `depth` items with the class at `class_index`.
        """
        cdef const uint32_t* first_prefix = get_class_prefix(candidates, class_index)
        cdef const uint32_t* prefix
        cdef const Candidate* entries = candidates.entries
        cdef uint32_t* needed_codes = self.needed_codes
        cdef char* is_needed = self.is_needed
        cdef size_t i, n = 0, n_counted = 0, prefix_length = candidates.length - 1
        while class_index < candidates.n_classes:
            prefix = get_class_prefix(candidates, class_index)
            if get_common_length(first_prefix, prefix, depth) < depth:
                break
            for i in range(depth, prefix_length):
                n += mark_needed(is_needed, needed_codes + n, prefix[i])
            for i in range(candidates.index[class_index], candidates.index[class_index + 1]):
                if entries[i].upper_bound:
                    n += mark_needed(is_needed, needed_codes + n, entries[i].suffix)
                    n_counted += 1
            n_counted += depth < prefix_length
            class_index += 1
        self._set_needed(n, False)
        n_uses[0] = n_counted
        return n


cdef inline bint mark_needed(char* is_needed, uint32_t* out, uint32_t code) noexcept nogil:
    """Mark `code` and write it to `out`. Return True if it was not marked before."""
    cdef bint is_new = not is_needed[code]
    out[0], is_needed[code] = code, True
    return is_new
