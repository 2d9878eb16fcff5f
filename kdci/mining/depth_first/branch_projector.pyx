"""Builds the bitmaps of all branches of a root in one scan of the transactions.

The rows of a tile become bitsets. For each row that contains a branch's item, `pext` packs the bits
of the branch's extensions into a mask, and every 64 masks are transposed into a word per tidlist.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from kdci.datatypes.item_table cimport ItemTable
from kdci.datatypes.transactions cimport ROW_END, TransactionBatch
from kdci.mining.depth_first.branches cimport Branch
from kdci.mining.depth_first.root cimport MAX_LANES, MIN_LINE_CLAIM_STRIDE, RootDatabase
from kdci.mining.tidlist cimport word
from kdci.runtime.intrinsics cimport atomic_add, extract_bits, match_byte_range
from kdci.runtime.memory cimport Buffer


cdef enum:
    GROUP_STRIDE = 128  # the pending masks of a group of 64 extensions; under 64 remain on a visit
    OCCURRENCES_PER_VISIT = 32  # the mean per branch and tile that amortizes a visit
    MIN_TILE_ROWS = 256
    MAX_TILE_WORDS = 1 << 18


cdef struct Term:
    # One word of a bitset, and the position of its selected bits in a mask.
    word selected
    uint32_t word_index
    uint32_t mask_offset  # that of the group
    uint32_t shift


cdef struct BranchState:
    Term* terms
    word* masks
    uint32_t n_terms
    uint32_t n_pending
    # The unused words of this thread's last claim.
    size_t next_word
    size_t end_word


cdef inline size_t get_group_count(const Branch* branch) noexcept nogil:
    return (branch.n_extensions + 63) // 64 if branch.stride else 0


@cython.final
cdef class BranchProjector:
    """One thread's writer to the branches of `root` that have a nonzero stride."""

    cdef RootDatabase root
    cdef size_t n_columns
    cdef Buffer recoding  # that of the item table, without the columns that no branch uses
    cdef Buffer positions  # by column code: its bit in a bitset, or 0 if it is not an extension
    cdef Buffer states
    cdef Buffer terms
    cdef Buffer masks
    cdef size_t bitset_words
    cdef size_t tile_rows
    cdef Buffer bitsets
    cdef Buffer cursors  # by column code
    cdef Buffer entry_rows
    cdef Buffer occurrences

    def __init__(self, RootDatabase root not None, size_t n_rows):
        budget = root.column_buffer.budget
        self.root, self.n_columns = root, root.node.n_columns
        self.positions = Buffer(budget, (self.n_columns + 1) * sizeof(uint32_t))
        self.cursors = Buffer(budget, (self.n_columns + 1) * sizeof(uint32_t))
        self.recoding = Buffer(budget, root.item_table.recoding_buffer.capacity)
        self.entry_rows, self.occurrences = Buffer(budget), Buffer(budget)
        self._assign_positions(root.item_table)
        self._create_states()
        cdef size_t column, n_branches = 0, n_occurrences = 1
        for column in range(self.n_columns):
            if root.branches[column].stride:
                n_branches += 1
                n_occurrences += root.node.columns[column].row_count
        self.tile_rows = max(<size_t>MIN_TILE_ROWS, min(
            OCCURRENCES_PER_VISIT * n_branches * n_rows // n_occurrences,
            MAX_TILE_WORDS // self.bitset_words,
        ))
        self.bitsets = Buffer(budget, self.tile_rows * self.bitset_words * sizeof(word))

    cdef void _assign_positions(self, ItemTable item_table) noexcept:
        cdef uint32_t* positions = <uint32_t*>self.positions.data
        cdef const Branch* branches = self.root.branches
        cdef size_t column, i, n_positions = 1
        for column in range(self.n_columns):
            if positions[column + 1]:
                positions[column + 1] = n_positions
                n_positions += 1
            if positions[column + 1] or branches[column].stride:
                (<uint32_t*>self.recoding.data)[item_table.columns[column].data] = column + 1
            for i in range(branches[column].n_extensions if branches[column].stride else 0):
                positions[branches[column].extensions[i].column + 1] = 1
        self.bitset_words = (n_positions + 63) // 64

    cdef _create_states(self):
        cdef const Branch* branches = self.root.branches
        cdef size_t column, n_groups = 0, max_terms = 0
        for column in range(self.n_columns):
            if branches[column].stride:
                n_groups += get_group_count(branches + column)
                max_terms += min(branches[column].n_extensions, self.bitset_words)
        budget = self.cursors.budget
        self.states = Buffer(budget, self.n_columns * sizeof(BranchState))
        self.terms = Buffer(budget, (max_terms + n_groups) * sizeof(Term))
        self.masks = Buffer(budget, n_groups * GROUP_STRIDE * sizeof(word))
        cdef BranchState* states = <BranchState*>self.states.data
        cdef Term* terms = <Term*>self.terms.data
        cdef word* masks = <word*>self.masks.data
        for column in range(self.n_columns):
            if branches[column].stride:
                states[column].terms, states[column].masks = terms, masks
                states[column].n_terms = self._write_terms(terms, branches + column)
                terms += states[column].n_terms
                masks += get_group_count(branches + column) * GROUP_STRIDE

    cdef size_t _write_terms(self, Term* terms, const Branch* branch) noexcept:
        cdef size_t i, n_terms = 0
        cdef uint32_t position
        for i in range(branch.n_extensions):
            position = (<uint32_t*>self.positions.data)[branch.extensions[i].column + 1]
            if i % 64 == 0 or terms[n_terms - 1].word_index != position // 64:
                terms[n_terms] = Term(0, position // 64, i // 64 * GROUP_STRIDE, i % 64)
                n_terms += 1
            terms[n_terms - 1].selected |= <word>1 << position % 64
        return n_terms

    def add(self, TransactionBatch batch not None):
        """Project the rows of `batch`, which is in stored codes and is overwritten."""
        cdef size_t start = 0
        with nogil:
            self.entry_rows.reserve(batch.length * sizeof(uint32_t))
            self.occurrences.reserve(batch.length * sizeof(uint32_t))
            while start < batch.length:
                start += self._add_tile(batch.codes + start, batch.length - start)

    def finish(self):
        cdef BranchState* states = <BranchState*>self.states.data
        cdef size_t column
        with nogil:
            for column in range(self.n_columns):
                if states[column].n_pending:
                    write_words(self.root.branches + column, states + column)

    cdef size_t _add_tile(self, uint32_t* codes, size_t max_length) noexcept nogil:
        """Project up to `tile_rows` rows, and return the number of codes consumed."""
        cdef const uint32_t* recoding = <uint32_t*>self.recoding.data
        cdef uint32_t* entry_rows = <uint32_t*>self.entry_rows.data
        cdef size_t length = 0, n_entries = 0, row_offset = 0, bitset_words = self.bitset_words
        cdef size_t end_offset = self.tile_rows * bitset_words
        cdef uint32_t code, column_code
        while length < max_length and row_offset < end_offset:
            code = codes[length]
            column_code = recoding[code]
            codes[n_entries], entry_rows[n_entries] = column_code, row_offset
            n_entries += column_code != 0
            row_offset += bitset_words & -<size_t>(code == ROW_END)
            length += 1
        memset(self.bitsets.data, 0, row_offset * sizeof(word))
        self._deliver_occurrences(codes, n_entries)
        self._visit_branches()
        return length

    cdef void _deliver_occurrences(self, const uint32_t* codes, size_t n_entries) noexcept nogil:
        """Fill the bitsets, and sort their offsets by column. A cursor ends after its column."""
        cdef const uint32_t* positions = <uint32_t*>self.positions.data
        cdef const uint32_t* entry_rows = <uint32_t*>self.entry_rows.data
        cdef uint32_t* cursors = <uint32_t*>self.cursors.data
        cdef uint32_t* occurrences = <uint32_t*>self.occurrences.data
        cdef word* bitsets = <word*>self.bitsets.data
        cdef uint32_t code, position, count, total = 0
        cdef size_t i
        memset(cursors, 0, (self.n_columns + 1) * sizeof(uint32_t))
        for i in range(n_entries):
            code = codes[i]
            position = positions[code]
            bitsets[entry_rows[i] + position // 64] |= <word>1 << position % 64
            cursors[code] += 1
        for i in range(1, self.n_columns + 1):
            count, cursors[i] = cursors[i], total
            total += count
        for i in range(n_entries):
            code = codes[i]
            position = cursors[code]
            cursors[code] = position + 1
            occurrences[position] = entry_rows[i]

    cdef void _visit_branches(self) noexcept nogil:
        cdef const uint32_t* cursors = <uint32_t*>self.cursors.data
        cdef BranchState* states = <BranchState*>self.states.data
        cdef size_t column, start
        for column in range(self.n_columns):
            if states[column].n_terms:
                for start in range(cursors[column], cursors[column + 1], 64):
                    append_masks(
                        self.root.branches + column, states + column, <word*>self.bitsets.data,
                        <uint32_t*>self.occurrences.data + start,
                        min(cursors[column + 1] - start, 64),
                    )


cdef inline void append_masks(
    Branch* branch, BranchState* state, const word* bitsets, const uint32_t* rows, size_t n_rows
) noexcept nogil:
    """Append the nonzero masks of up to 64 `rows`. Masks past the pending ones are always 0."""
    cdef word* first_masks = state.masks + state.n_pending
    cdef word* masks
    cdef const word* words
    cdef Term term
    cdef size_t i, term_index
    for term_index in range(state.n_terms):
        term = state.terms[term_index]
        masks, words = first_masks + term.mask_offset, bitsets + term.word_index
        for i in range(n_rows):
            masks[i] |= extract_bits(words[rows[i]], term.selected) << term.shift
    state.n_pending += drop_empty_masks(first_masks, n_rows, get_group_count(branch))
    if state.n_pending >= 64:
        write_words(branch, state)


cdef inline size_t drop_empty_masks(word* masks, size_t n_rows, size_t n_groups) noexcept nogil:
    """Move the rows with a nonzero mask to the front, zero the others, and return their number."""
    cdef size_t i, group, n_kept = 0
    cdef word mask, all_bits
    if n_groups == 1:
        for i in range(n_rows):
            mask, masks[i] = masks[i], 0
            masks[n_kept] = mask
            n_kept += mask != 0
        return n_kept
    for i in range(n_rows):
        all_bits = 0
        for group in range(n_groups):
            mask, masks[group * GROUP_STRIDE + i] = masks[group * GROUP_STRIDE + i], 0
            masks[group * GROUP_STRIDE + n_kept] = mask
            all_bits |= mask
        n_kept += all_bits != 0
    return n_kept


cdef inline void write_words(Branch* branch, BranchState* state) noexcept nogil:
    """Move the first 64 pending rows to the next word of each tidlist."""
    cdef size_t group, n_claimed
    cdef word* masks
    if state.next_word == state.end_word:
        n_claimed = MAX_LANES if branch.stride >= MIN_LINE_CLAIM_STRIDE else 1
        state.next_word = atomic_add(&branch.n_words, n_claimed)
        state.end_word = state.next_word + n_claimed
    for group in range(get_group_count(branch)):
        masks = state.masks + group * GROUP_STRIDE
        transpose_masks(
            branch.bitmaps + 64 * group * branch.stride + state.next_word, branch.stride, masks,
            min(branch.n_extensions - 64 * group, 64),
        )
        memcpy(masks, masks + 64, 64 * sizeof(word))
        memset(masks + 64, 0, 64 * sizeof(word))
    state.next_word += 1
    state.n_pending -= min(state.n_pending, 64)


cdef inline void transpose_masks(
    word* out, size_t stride, const word* masks, size_t n_bits
) noexcept nogil:
    """Write bit i of 64 `masks` to `out[i * stride]`. Unlike a 64 x 64 transposition, it costs
    little for few `n_bits`.
    """
    cdef uint8_t plane[64]
    cdef size_t i, bit, first_bit
    for first_bit in range(0, n_bits, 8):
        for i in range(64):
            plane[i] = masks[i] >> first_bit
        for bit in reversed(range(first_bit, first_bit + 8)):
            if bit < n_bits:
                out[bit * stride] = match_byte_range(<char*>plane, 128, 255)
            for i in range(64):
                plane[i] <<= 1
