"""Candidate itemsets of one length, grouped by prefix class and unpacked for counting.

`Joiner` generates them, with subset pruning and counting inference. A candidate is the union of two
generators from one prefix class, `first` and `second`. Each of its other immediate subsets omits
one prefix item, and is looked up with that position's cursor.
"""

cimport cython

from kdci.datatypes.item_table cimport ItemTable
from kdci.mining.level_wise.itemset_blocks cimport (
    BlockHeader,
    PackedItemsets,
    FrequentItemsetLevel,
    ItemsetBlock,
    put_packed,
    pack_values,
    get_byte_width,
    get_packed,
    get_packed_prefix,
    unpack_values,
)
from kdci.mining.level_wise.subset_cursor cimport (
    SubsetCursor, advance_to_suffix, find_suffix, seek_prefix
)
from kdci.runtime.memory cimport Budget


def estimate_candidate_bytes(length, n_classes, n_candidates):
    return n_candidates * sizeof(Candidate) + n_classes * length * sizeof(uint32_t)


@cython.final
cdef class Candidates:
    def __init__(self, Budget budget not None):
        self.buffer = Buffer(budget)

    cdef int reset(self, size_t length, size_t max_classes, size_t max_candidates) except -1 nogil:
        cdef size_t size = (
            get_candidate_bytes(length, max_classes, max_candidates) + sizeof(uint32_t)
        )
        if size > self.buffer.capacity:
            self.buffer.resize(0)
            self.buffer.resize(size + size // 8)
        self.length = length
        self.n_classes = self.n_candidates = 0
        self.entries = <Candidate*>self.buffer.data
        self.index = <uint32_t*>(self.entries + max_candidates)
        self.prefixes = self.index + max_classes + 1
        self.index[0] = 0
        return 0

    def load_single_items(self, ItemTable item_table not None, uint32_t n_transactions):
        cdef size_t i
        self.reset(1, 1, item_table.n_columns)
        for i in range(item_table.n_columns):
            self.entries[i] = Candidate(i + 1, item_table.columns[i].count, n_transactions, 1)
        self.n_candidates = item_table.n_columns
        close_prefix_class(self, self.prefixes)

    def pack_frequent(
        self, FrequentItemsetLevel level not None, ItemTable item_table not None,
        uint32_t min_count
    ):
        """Return the frequent candidates as an ItemsetBlock of `level`, or None if there are none.

        `item_table` defines their codes.
        """
        cdef BlockHeader header = BlockHeader(
            self.length, 0, 0, get_byte_width(item_table.n_columns),
            get_byte_width(item_table.max_item_count),
            get_byte_width(self.length),
        )
        cdef size_t class_index, i, n
        with nogil:
            for class_index in range(self.n_classes):
                n = 0
                for i in range(self.index[class_index], self.index[class_index + 1]):
                    n += self.entries[i].count >= min_count
                header.n_itemsets += n
                header.n_classes += n != 0
        if header.n_itemsets == 0:
            return None
        cdef ItemsetBlock block = level.create_block(header)
        with nogil:
            block.n_keys = pack_candidates(self, block.itemsets, min_count)
            block.count_joins()
        return block


cdef size_t pack_candidates(
    Candidates candidates, PackedItemsets itemsets, uint32_t min_count
) noexcept nogil:
    """Write the frequent candidates to `itemsets`, and return the number of key patterns."""
    cdef size_t class_index, i, class_start, n = 0, n_keys = 0, n_classes = 0
    cdef size_t prefix_length = itemsets.length - 1
    cdef Candidate entry
    put_packed(&itemsets.index, 0, 0)
    for class_index in range(candidates.n_classes):
        class_start = n
        for i in range(candidates.index[class_index], candidates.index[class_index + 1]):
            entry = candidates.entries[i]
            put_packed(&itemsets.suffixes, n, entry.suffix)
            put_packed(&itemsets.counts, n, entry.count)
            # Theorem 1: a counted itemset is a key pattern unless a subset has the same count.
            put_packed(&itemsets.p_diff, n, entry.p_diff if entry.count >= entry.upper_bound else 0)
            n += entry.count >= min_count
            n_keys += min_count <= entry.count < entry.upper_bound
        if n > class_start:
            pack_values(
                &itemsets.prefixes, n_classes * prefix_length,
                get_class_prefix(candidates, class_index), prefix_length
            )
            n_classes += 1
            put_packed(&itemsets.index, n_classes, n)
    return n_keys


cpdef enum SubsetCheck:
    NONE  # as in DCI, where an intersection costs about as much as a subset lookup
    SUBSETS  # prune candidates that have an infrequent subset
    KEY_PATTERNS  # also infer the counts of candidates that are not key patterns


cdef size_t find_class_index(const PackedItemsets* itemsets, size_t position) noexcept nogil:
    cdef size_t middle, low = 0, high = itemsets.n_classes
    while low + 1 < high:
        middle = (low + high) // 2
        if get_packed(&itemsets.index, middle) <= position:
            low = middle
        else:
            high = middle
    return low


def select_generator_range(ItemsetBlock block not None, size_t start, size_t max_bytes):
    """Select first generators from index `start` until their candidates reach `max_bytes`.

    Return the end index, and upper bounds on the resulting prefix classes and candidates.
    """
    cdef PackedItemsets* itemsets = &block.itemsets
    cdef size_t class_end, n, length = itemsets.length + 1, n_classes = 0, n_candidates = 0
    if start == 0 and get_candidate_bytes(length, block.n_joinable, block.n_joins) <= max_bytes:
        return itemsets.n_itemsets, block.n_joinable, block.n_joins
    cdef size_t class_index = find_class_index(itemsets, start)
    with nogil:
        while (
            start < itemsets.n_itemsets
            and get_candidate_bytes(length, n_classes, n_candidates) < max_bytes
        ):
            class_end = get_packed(&itemsets.index, class_index + 1)
            n = class_end - start - 1
            if get_candidate_bytes(
                length, n_classes + n, n_candidates + n * (n + 1) // 2
            ) <= max_bytes:
                n_classes += n
                n_candidates += n * (n + 1) // 2
                start = class_end
                class_index += 1
            else:
                n_classes += 1
                n_candidates += n
                start += 1
    return start, n_classes, n_candidates


@cython.final
cdef class Joiner:
    """Per-thread candidate generator for `level`. `active_codes` is 0 for each pruned code."""

    cdef readonly size_t n_candidates
    cdef readonly size_t n_inferred
    cdef FrequentItemsetLevel level
    cdef Buffer active_codes
    cdef bint are_all_active
    cdef SubsetCheck subset_check
    cdef Buffer buffer
    cdef SubsetCursor* cursors
    cdef uint32_t* prefix  # of the prefix class being generated
    cdef char* target
    cdef const char* packed_prefix
    cdef size_t item_width
    cdef size_t prefix_length  # of the generators
    cdef size_t generation

    def __init__(
        self, FrequentItemsetLevel level not None, Buffer active_codes not None,
        SubsetCheck subset_check
    ):
        self.level = level
        self.active_codes = active_codes
        self.are_all_active = 0 not in memoryview(active_codes).cast("I")[1:]
        self.subset_check = subset_check
        self.prefix_length = level.length - 1
        self.buffer = Buffer(active_codes.budget, level.length * (sizeof(SubsetCursor) + 8) + 64)
        self.cursors = <SubsetCursor*>self.buffer.data
        self.prefix = <uint32_t*>(self.cursors + level.length)
        self.target = <char*>(self.prefix + level.length + 16)

    def generate_candidates(self, Candidates out not None, task):
        """Fill `out` with the candidates of the first generators in `task.ranges`."""
        cdef ItemsetBlock block
        cdef size_t start, end
        out.reset(self.level.length + 1, task.n_classes, task.n_candidates)
        for block, start, end in task.ranges:
            with nogil:
                self._join_range(out, &block.itemsets, start, end)
        self.n_candidates += out.n_candidates

    cdef void _join_range(
        self, Candidates out, const PackedItemsets* itemsets, size_t start, size_t end
    ) noexcept nogil:
        cdef const uint32_t* active_codes = <uint32_t*>self.active_codes.data
        cdef size_t i, class_end, class_index = find_class_index(itemsets, start)
        cdef size_t prefix_length = self.prefix_length
        cdef bint is_prefix_active
        self.item_width = itemsets.prefixes.width
        while start < end:
            class_end = get_packed(&itemsets.index, class_index + 1)
            if start + 1 < class_end:
                unpack_values(
                    &itemsets.prefixes, class_index * prefix_length, self.prefix, prefix_length
                )
                is_prefix_active = True
                for i in range(0 if self.are_all_active else prefix_length):
                    is_prefix_active &= active_codes[self.prefix[i]] != 0
                self.packed_prefix = get_packed_prefix(itemsets, class_index)
                for i in range(start, min(end, class_end - 1) if is_prefix_active else start):
                    self.prefix[prefix_length] = get_packed(&itemsets.suffixes, i)
                    if active_codes[self.prefix[prefix_length]]:
                        self._join_generator(out, itemsets, i, class_end)
            start = class_end
            class_index += 1

    cdef inline void _join_generator(
        self, Candidates out, const PackedItemsets* itemsets, size_t first, size_t end
    ) noexcept nogil:
        cdef const uint32_t* active_codes = <uint32_t*>self.active_codes.data
        cdef uint32_t first_count = get_packed(&itemsets.counts, first), second_count
        cdef uint32_t first_p_diff = 0
        cdef uint32_t second_p_diff = 0, last_position = self.prefix_length + 1
        cdef size_t second = first + 1, n = out.n_candidates
        cdef Candidate* entry
        cdef bint is_kept
        self.generation += 1
        while second < end:
            entry = out.entries + n
            second_count = get_packed(&itemsets.counts, second)
            if self.subset_check == KEY_PATTERNS:
                first_p_diff = get_packed(&itemsets.p_diff, first)
                second_p_diff = get_packed(&itemsets.p_diff, second)
            entry[0] = Candidate(
                get_packed(&itemsets.suffixes, second), 0, min(first_count, second_count),
                last_position + (first_count <= second_count),
            )
            is_kept = active_codes[entry.suffix] != 0
            # Corollary 2: if p_diff is one generator's last item, the candidate has the count of
            # the other generator.
            if first_p_diff == last_position or second_p_diff == last_position:
                entry.count, entry.upper_bound = entry.upper_bound, 0
            elif first_p_diff or second_p_diff:
                is_kept &= self._infer_count(entry, max(first_p_diff, second_p_diff))
            elif self.subset_check != NONE and is_kept and not self._check_subsets(entry):
                second = self._skip_pruned(itemsets, second + 1, end)
                continue
            self.n_inferred += is_kept & (entry.upper_bound == 0)
            n += is_kept
            second += 1
        out.n_candidates = n
        close_prefix_class(out, self.prefix)

    cdef inline size_t _skip_pruned(
        self, const PackedItemsets* itemsets, size_t second, size_t end
    ) noexcept nogil:
        """Return the next second generator that the subset without the last prefix item allows.

        The join thus takes time for the smaller of the two prefix classes.
        """
        cdef SubsetCursor* cursor = self._get_cursor(self.prefix_length - 1)
        if cursor.is_on_disk:
            return second
        if cursor.next == cursor.end:
            return end
        return find_suffix(itemsets, second, end, get_packed(&cursor.block.suffixes, cursor.next))

    cdef inline SubsetCursor* _get_cursor(self, size_t position) noexcept nogil:
        """Return the cursor over the subsets that omit the prefix item at 0-based `position`."""
        cdef SubsetCursor* cursor = self.cursors + position
        cdef size_t width = self.item_width, offset = position * width
        cdef size_t size = (self.prefix_length - 1) * width
        if cursor.generation != self.generation:
            cursor.generation = self.generation
            memcpy(self.target, self.packed_prefix, offset)
            memcpy(self.target + offset, self.packed_prefix + offset + width, size - offset)
            memcpy(self.target + size, self.prefix + self.prefix_length, sizeof(uint32_t))
            seek_prefix(
                cursor, <PackedItemsets*>self.level.directory.data, self.level.n_resident,
                self.level.spool.size != 0, self.target,
            )
        return cursor

    cdef inline bint _infer_count(self, Candidate* entry, uint32_t p_diff) noexcept nogil:
        """Copy the count of the subset without item `p_diff`. Return False if it is infrequent."""
        cdef SubsetCursor* cursor = self._get_cursor(p_diff - 1)
        if not advance_to_suffix(cursor, entry.suffix):
            return cursor.is_on_disk
        entry.count = get_packed(&cursor.block.counts, cursor.next)
        entry.upper_bound, entry.p_diff = 0, p_diff
        return True

    cdef inline bint _check_subsets(self, Candidate* entry) noexcept nogil:
        """Return False if a subset is infrequent. Otherwise tighten the bound or infer the count.
        """
        cdef bint has_all_subsets = True, is_key = True
        cdef size_t position
        cdef uint32_t count
        cdef SubsetCursor* cursor
        for position in reversed(range(self.prefix_length)):
            cursor = self._get_cursor(position)
            if advance_to_suffix(cursor, entry.suffix):
                count = get_packed(&cursor.block.counts, cursor.next)
                is_key &= get_packed(&cursor.block.p_diff, cursor.next) == 0
                if count < entry.upper_bound:
                    entry.upper_bound, entry.p_diff = count, position + 1
            elif cursor.is_on_disk:
                has_all_subsets = False
            else:
                return False
        if self.subset_check == KEY_PATTERNS and has_all_subsets and not is_key:
            entry.count, entry.upper_bound = entry.upper_bound, 0
        return True
