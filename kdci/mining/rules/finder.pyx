"""Generates the association rules of each itemset.

Moving an item from the antecedent (lhs) to the consequent (rhs) never increases the confidence.
Consequents are therefore extended one item at a time, and only by items that reached the minimum
confidence at the previous depth.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, uint8_t, uint32_t, uint64_t

from kdci.results.emitter cimport Emitter, end_row_record, begin_row_record
from kdci.results.sink cimport RowSink
from kdci.results.records cimport MAX_GROUP_RULES, RULE_FIELDS, Field, Record, Rule, get_fields
from kdci.results.scheduler cimport raise_cancelled
from kdci.datatypes.measures cimport CONFIDENCE, LIFT, RuleCounts, compute_log10_p, meets_threshold
from kdci.runtime.intrinsics cimport popcount, trailing_zeros, uint128
from kdci.runtime.memory cimport Buffer
from kdci.mining.subsets.count_store cimport (
    MAX_STORED_LENGTH,
    CountStore,
    get_stored_count,
    prefetch_count,
    get_hash_term,
    get_key_hash,
)


cdef enum ItemRole:
    WITH = 1
    LHS = 2
    RHS = 4
    TARGET = 8


cdef enum:
    PREFETCH_DEPTH = 8  # itemsets queued while their counts are prefetched
    REQUEST_BATCH_SIZE = 64  # keys whose cache buckets are prefetched before they are requested


cdef struct ItemInfo:
    uint64_t term
    uint64_t count
    uint8_t roles


cdef struct SideMasks:
    # Bitmasks over the item positions of an itemset.
    uint64_t all_items
    uint64_t rhs  # items required in the consequent
    uint64_t unassigned  # items allowed on either side


cdef struct PendingItemset:
    size_t n_items
    uint64_t count
    SideMasks sides
    uint64_t key
    uint64_t rhs_key
    uint32_t items[MAX_STORED_LENGTH + 16]
    uint64_t terms[MAX_STORED_LENGTH]
    # per item: the antecedent's hash if the item moves to the consequent
    uint64_t hashes[MAX_STORED_LENGTH]


cdef inline bint is_confident(uint64_t count, uint64_t lhs_count, double confidence) noexcept nogil:
    return meets_threshold(CONFIDENCE, RuleCounts(count, lhs_count, 0, 0), confidence)


cdef uint64_t get_max_lhs_count(uint64_t count, uint64_t total, double confidence) noexcept nogil:
    """Return the highest antecedent count with which a rule of `count` reaches `confidence`."""
    if is_confident(count, total, confidence):
        return UINT64_MAX
    # The quotient is exact up to rounding.
    cdef uint64_t lhs_count = <uint64_t>(count / confidence)
    lhs_count = min(lhs_count, total)
    while not is_confident(count, lhs_count, confidence):
        lhs_count -= 1
    while is_confident(count, lhs_count + 1, confidence):
        lhs_count += 1
    return lhs_count


@cython.final
cdef class RuleConstraints:
    """State shared by all threads. Every item that `config` names must be in `catalog`."""

    cdef CountStore store
    cdef Buffer buffer
    cdef ItemInfo* items
    cdef size_t n_required
    cdef bint has_target
    cdef size_t min_length
    cdef size_t max_rhs

    def __init__(self, CountStore store not None, item_counts, catalog, targets, config):
        cdef size_t item
        self.store = store
        self.buffer = Buffer(store.spool.budget, len(item_counts) * sizeof(ItemInfo))
        self.items = <ItemInfo*>self.buffer.data
        for item, count in enumerate(item_counts):
            self.items[item] = ItemInfo(get_hash_term(store, item), count, 0)
        for role, names in ((WITH, config.required_items), (LHS, config.lhs), (RHS, config.rhs)):
            for item in catalog.find_items(names):
                self.n_required += self.items[item].roles == 0
                self.items[item].roles |= <uint8_t>role
        for item in targets:
            self.items[item].roles |= TARGET
        self.has_target = config.target is not None
        self.max_rhs = 1 if self.has_target else config.max_rhs
        self.min_length = max(config.min_length, 2)

    cdef inline bint compute_side_masks(
        self, const uint32_t* items, size_t n, SideMasks* sides
    ) noexcept nogil:
        cdef uint64_t lhs = 0, rhs = 0, targets = 0
        cdef size_t i, n_required = 0
        cdef uint8_t roles
        for i in range(n if self.n_required or self.has_target else 0):
            roles = self.items[items[i]].roles
            n_required += roles & ~TARGET != 0
            lhs |= <uint64_t>(roles & LHS != 0) << i
            rhs |= <uint64_t>(roles & RHS != 0) << i
            targets |= <uint64_t>(roles & TARGET != 0) << i
        sides.all_items = (<uint64_t>1 << n) - 1
        if not self.has_target:
            targets = sides.all_items
        sides.rhs, sides.unassigned = rhs, targets & ~lhs & ~rhs
        return n >= self.min_length and n_required == self.n_required and rhs & ~targets == 0

    cdef inline bint prepare_itemset(
        self, PendingItemset* itemset, const uint32_t* items, size_t n_items
    ) noexcept nogil:
        """Compute the keys of `items` and prefetch their counts. Return False without rules."""
        cdef const ItemInfo* infos = self.items
        cdef uint64_t term, lhs_key, key_hash, key = 0, rhs_key = 0
        cdef size_t i
        if not self.compute_side_masks(items, n_items, &itemset.sides):
            return False
        for i in range(n_items):
            term = infos[items[i]].term
            itemset.items[i], itemset.terms[i] = items[i], term
            key += term
        for i in range(n_items if itemset.sides.rhs else 0):
            rhs_key += itemset.terms[i] * (itemset.sides.rhs >> i & 1)
        itemset.n_items, itemset.key, itemset.rhs_key = n_items, key, rhs_key
        for i in range(n_items):
            lhs_key = key - rhs_key - itemset.terms[i]
            key_hash = itemset.hashes[i] = get_key_hash(&lhs_key, 1)
            prefetch_count(self.store, key_hash)
        return True


@cython.final
cdef class RuleCounter(RowSink):
    """Counts the rules that satisfy the item and length constraints, regardless of confidence."""

    cdef RuleConstraints constraints
    cdef readonly double n_rules

    def __init__(self, RuleConstraints constraints not None):
        super().__init__(constraints.buffer.budget)
        self.constraints = constraints

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        cdef SideMasks sides
        cdef size_t size, n_fixed, n_unassigned
        cdef double n_combinations = 1
        if self.constraints.compute_side_masks(items, n_items, &sides):
            n_fixed, n_unassigned = popcount(sides.rhs), popcount(sides.unassigned)
            for size in range(n_fixed, min(self.constraints.max_rhs, n_items - 1) + 1):
                self.n_rules += n_combinations if size else 0
                n_combinations = (
                    n_combinations * (<double>n_unassigned + n_fixed - size) / (size - n_fixed + 1)
                )
        return 0


@cython.final
cdef class CountRequester(RowSink):
    """Requests the antecedent counts that a RuleFinder looks up regardless of confidence."""

    cdef RuleConstraints constraints
    cdef uint64_t hashes[REQUEST_BATCH_SIZE + MAX_STORED_LENGTH + 1]
    cdef size_t n_hashes

    def __init__(self, RuleConstraints constraints not None):
        super().__init__(constraints.buffer.budget)
        self.constraints = constraints

    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        self.decode_records(record, end)
        self._flush()
        return 0

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        cdef PendingItemset itemset
        cdef uint64_t lhs_key
        cdef size_t i, n_hashes
        if self.n_hashes >= REQUEST_BATCH_SIZE:
            self._flush()
        if not self.constraints.prepare_itemset(&itemset, items, n_items):
            return 0
        n_hashes = self.n_hashes
        for i in range(n_items):
            self.hashes[n_hashes] = itemset.hashes[i]
            n_hashes += itemset.sides.unassigned >> i & 1
        if itemset.sides.rhs:
            lhs_key = itemset.key - itemset.rhs_key
            self.hashes[n_hashes] = get_key_hash(&lhs_key, 1)
            n_hashes += 1
        self.n_hashes = n_hashes
        return 0

    cdef void _flush(self) noexcept nogil:
        self.constraints.store.request_counts(self.hashes, self.n_hashes)
        self.n_hashes = 0


@cython.final
cdef class RuleFinder(RowSink):
    cdef Emitter emitter
    cdef RuleConstraints constraints
    cdef CountStore store
    cdef uint64_t n_transactions
    cdef double min_confidence
    cdef double min_lift
    cdef bint non_redundant
    cdef double max_log10_p
    cdef bint has_filters  # other than `min_confidence`
    cdef PendingItemset pending[PREFETCH_DEPTH]
    cdef size_t n_enqueued
    cdef size_t n_dequeued
    # The current itemset.
    cdef PendingItemset* itemset
    cdef uint64_t count
    cdef uint64_t max_lhs_count  # for `min_confidence`
    cdef size_t max_rhs
    cdef Record* group
    cdef size_t n_rules  # in `group`

    def __init__(
        self, Emitter emitter not None, RuleConstraints constraints not None, config,
        n_transactions, double max_log10_p=0
    ):
        super().__init__(constraints.buffer.budget)
        self.emitter, self.constraints, self.store = emitter, constraints, constraints.store
        self.n_transactions = n_transactions
        self.min_confidence = config.confidence
        self.min_lift = config.min_lift
        self.non_redundant = config.non_redundant
        self.max_log10_p = max_log10_p
        self.has_filters = self.min_lift != 0 or self.non_redundant or max_log10_p < 0

    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        self.decode_records(record, end)
        while self.n_dequeued < self.n_enqueued:
            self._process_next_itemset()
        return 0

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        """Enqueue the itemset and prefetch its counts. Process the oldest if the queue is full."""
        cdef PendingItemset* itemset = self.pending + self.n_enqueued % PREFETCH_DEPTH
        if not self.constraints.prepare_itemset(itemset, items, n_items):
            return 0
        itemset.count = count
        self.n_enqueued += 1
        return (
            self._process_next_itemset()
            if self.n_enqueued - self.n_dequeued == PREFETCH_DEPTH
            else 0
        )

    cdef inline int _process_next_itemset(self) except -1 nogil:
        cdef PendingItemset* itemset = self.pending + self.n_dequeued % PREFETCH_DEPTH
        cdef uint64_t rhs = itemset.sides.rhs, rhs_key = itemset.rhs_key
        cdef size_t n_rhs = popcount(rhs) if rhs else 0
        self.n_dequeued += 1
        self.itemset, self.max_rhs = itemset, min(self.constraints.max_rhs, itemset.n_items - 1)
        if n_rhs > self.max_rhs:
            return 0
        if itemset.count != self.count:
            self.count = itemset.count
            self.max_lhs_count = get_max_lhs_count(
                itemset.count, self.n_transactions, self.min_confidence
            )
        self._open_group()
        if n_rhs == 0 and self.max_rhs and not self.has_filters:
            self._extend_confident(0, 0, 1, self._emit_single_item_rules())
        elif n_rhs == 0 or self._evaluate_rule(
            rhs, rhs_key, self._get_count(itemset.key - rhs_key)
        ):
            if n_rhs < self.max_rhs:
                self._extend_rhs(rhs, rhs_key, n_rhs + 1, itemset.sides.unassigned, itemset.hashes)
        return end_row_record(self.emitter, self.group, self.n_rules, RULE_FIELDS)

    cdef inline int _open_group(self) except -1 nogil:
        self.n_rules = 0
        self.group = begin_row_record(
            self.emitter, self.itemset.items, self.itemset.n_items, self.itemset.count,
            MAX_GROUP_RULES * RULE_FIELDS,
        )
        return 0

    cdef inline uint64_t _get_count(self, uint64_t key) except? -1 nogil:
        return get_stored_count(self.store, NULL, get_key_hash(&key, 1))

    cdef inline uint64_t _emit_single_item_rules(self) except? -1 nogil:
        """Add the confident rules with one rhs item to an empty group, and return those items.

        Equivalent to the first level of `_extend_rhs`, without its branches on each rule.
        """
        cdef const PendingItemset* itemset = self.itemset
        cdef const ItemInfo* infos = self.constraints.items
        cdef Rule* rule = <Rule*>get_fields(self.group)
        cdef uint64_t rhs, lhs_count, confident_items = 0, remaining = itemset.sides.unassigned
        cdef size_t i
        while remaining:
            i, rhs = trailing_zeros(remaining), remaining & -remaining
            remaining ^= rhs
            lhs_count = get_stored_count(self.store, NULL, itemset.hashes[i])
            rule.rhs, rule.lhs_count = rhs, lhs_count
            rule.rhs_count = infos[itemset.items[i]].count
            confident_items |= rhs & -<uint64_t>(lhs_count <= self.max_lhs_count)
            rule += lhs_count <= self.max_lhs_count
        self.n_rules = rule - <Rule*>get_fields(self.group)
        return confident_items

    cdef int _extend_rhs(
        self, uint64_t rhs, uint64_t rhs_key, size_t n_rhs, uint64_t unassigned,
        const uint64_t* hashes
    ) except -1 nogil:
        """Evaluate each consequent of `n_rhs` items that extends `rhs` by an `unassigned` item."""
        cdef uint64_t confident_items = 0
        cdef size_t i
        while unassigned:
            i, unassigned = trailing_zeros(unassigned), unassigned & unassigned - 1
            confident_items |= <uint64_t>self._evaluate_rule(
                rhs | <uint64_t>1 << i, rhs_key + self.itemset.terms[i],
                get_stored_count(self.store, NULL, hashes[i])
            ) << i
        return self._extend_confident(rhs, rhs_key, n_rhs, confident_items)

    cdef inline int _extend_confident(
        self, uint64_t rhs, uint64_t rhs_key, size_t n_rhs, uint64_t confident_items
    ) except -1 nogil:
        """Extend each consequent of `n_rhs` items that is `rhs` with one of `confident_items`."""
        cdef const uint64_t* terms = self.itemset.terms
        cdef uint64_t next_hashes[MAX_STORED_LENGTH]
        cdef uint64_t key, remaining_items, lhs_key = self.itemset.key - rhs_key
        cdef size_t i, j
        while n_rhs < self.max_rhs and confident_items & confident_items - 1:
            if self.emitter.scheduler.is_stopped:
                raise_cancelled()
            i = trailing_zeros(confident_items)
            confident_items &= confident_items - 1
            remaining_items = confident_items
            while remaining_items:
                j = trailing_zeros(remaining_items)
                remaining_items &= remaining_items - 1
                key = lhs_key - terms[i] - terms[j]
                next_hashes[j] = get_key_hash(&key, 1)
                prefetch_count(self.store, next_hashes[j])
            self._extend_rhs(
                rhs | <uint64_t>1 << i, rhs_key + terms[i], n_rhs + 1, confident_items, next_hashes
            )
        return 0

    cdef inline int _evaluate_rule(
        self, uint64_t rhs, uint64_t rhs_key, uint64_t lhs_count
    ) except -1 nogil:
        """Emit the rule if it passes all filters. Return True if it reaches `min_confidence`."""
        cdef RuleCounts counts = RuleCounts(self.group.count, lhs_count, 0, self.n_transactions)
        if lhs_count > self.max_lhs_count:
            return False
        if rhs & rhs - 1:
            counts.rhs = self._get_count(rhs_key)
        else:
            counts.rhs = self.constraints.items[self.itemset.items[trailing_zeros(rhs)]].count
        if (
            meets_threshold(LIFT, counts, self.min_lift)
            and (self.max_log10_p >= 0 or compute_log10_p(counts) <= self.max_log10_p)
            and not (self.non_redundant and self._is_redundant(rhs, rhs_key, counts))
        ):
            (<Rule*>get_fields(self.group))[self.n_rules] = Rule(rhs, counts.lhs, counts.rhs)
            self.n_rules += 1
            if self.n_rules == MAX_GROUP_RULES:
                end_row_record(self.emitter, self.group, self.n_rules, RULE_FIELDS)
                self._open_group()
        return True

    cdef int _is_redundant(self, uint64_t rhs, uint64_t rhs_key, RuleCounts counts) except -1 nogil:
        cdef uint64_t terms[MAX_STORED_LENGTH]
        cdef uint64_t step, key = self.itemset.key - rhs_key
        cdef uint64_t lhs = self.itemset.sides.all_items & ~rhs
        cdef size_t i, n = 0
        while lhs:
            terms[n] = self.itemset.terms[trailing_zeros(lhs)]
            n, lhs = n + 1, lhs & lhs - 1
        if n == 1:
            return False
        # The immediate subsets of the antecedent decide most rules, so test them first.
        for i in range(n):
            if self._is_dominated_by(key - terms[i], rhs_key, counts):
                return True
        # In Gray code order, consecutive subsets differ by exactly one item.
        for step in range(1, <uint64_t>1 << n if n > 2 else 0):
            i = trailing_zeros(step)
            key -= terms[i]
            terms[i] = -terms[i]
            if 1 < popcount(step ^ step >> 1) < n and self._is_dominated_by(key, rhs_key, counts):
                return True
        return False

    cdef inline int _is_dominated_by(
        self, uint64_t lhs_key, uint64_t rhs_key, RuleCounts counts
    ) except -1 nogil:
        cdef uint128 union_count = self._get_count(lhs_key + rhs_key)
        cdef uint128 lhs_count = self._get_count(lhs_key)
        return union_count * counts.lhs >= lhs_count * counts.both
