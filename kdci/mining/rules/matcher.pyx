"""Finds the best-ranked rules that apply to a cart and recommend an item that is not in it.

Two inverted indexes list the rules in rank order. One is keyed by the rarest antecedent item, and
is faster for small carts. The other is keyed by each consequent item, and is faster for carts that
contain most consequent items.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from kdci.datatypes.transactions cimport TransactionBatch, get_row_length
from kdci.runtime.memory cimport Budget, Buffer, reserve_buffer


cdef struct IndexEntry:
    uint64_t signature  # bit `item % 64` is set for each antecedent item
    uint32_t rule
    uint32_t first_rhs  # the sentinel `n_items` if the consequent has several items


cdef struct RuleItem:
    uint32_t rule
    uint32_t item


cdef struct Recommendation:
    uint32_t cart
    RuleItem rule_item


cdef enum:
    NO_RULE = 0x7fffffff
    RESULT_BATCH_SIZE = 8192


@cython.final
cdef class RuleMatcher:
    """Matches carts against rules that are sorted best first. Not thread-safe."""

    cdef const int64_t[::1] lhs_offsets, rhs_offsets
    cdef const int[::1] lhs_items, rhs_items
    cdef size_t n_items
    cdef size_t n_by_rhs
    # offsets into `entries`: the antecedent index, then the consequent index
    cdef Buffer list_offsets
    cdef Buffer entries
    cdef Buffer is_in_cart
    cdef Buffer results

    def __init__(self, Budget budget not None, lhs, rhs, size_t n_items):
        (self.lhs_offsets, self.lhs_items), (self.rhs_offsets, self.rhs_items) = lhs, rhs
        cdef size_t rule, i, n_rules = self.lhs_offsets.shape[0] - 1
        self.n_items = n_items
        self.list_offsets = Buffer(budget, (2 * n_items + 2) * sizeof(size_t))
        self.n_by_rhs = self.rhs_offsets[n_rules]
        self.entries = Buffer(budget, (n_rules + self.n_by_rhs) * sizeof(IndexEntry))
        self.is_in_cart = Buffer(budget, n_items + 1)
        self.results = Buffer(budget)
        cdef Buffer frequency_buffer = Buffer(budget, n_items * sizeof(size_t))
        cdef size_t* lhs_frequencies = <size_t*>frequency_buffer.data
        cdef size_t* list_offsets = <size_t*>self.list_offsets.data
        with nogil:
            for i in range(self.lhs_offsets[n_rules]):
                lhs_frequencies[self.lhs_items[i]] += 1
            for rule in range(n_rules):
                list_offsets[self._find_rarest_item(rule, lhs_frequencies) + 2] += 1
            for i in range(self.n_by_rhs):
                list_offsets[n_items + self.rhs_items[i] + 2] += 1
            for i in range(2 * n_items):
                list_offsets[i + 2] += list_offsets[i + 1]
            for rule in range(n_rules):
                self._add_index_entry(
                    rule, list_offsets + self._find_rarest_item(rule, lhs_frequencies) + 1
                )
                for i in range(self.rhs_offsets[rule], self.rhs_offsets[rule + 1]):
                    self._add_index_entry(rule, list_offsets + n_items + self.rhs_items[i] + 1)

    cdef size_t _find_rarest_item(self, size_t rule, const size_t* lhs_frequencies) noexcept nogil:
        cdef size_t i, rarest = self.lhs_items[self.lhs_offsets[rule]]
        for i in range(self.lhs_offsets[rule], self.lhs_offsets[rule + 1]):
            rarest = (
                self.lhs_items[i]
                if lhs_frequencies[self.lhs_items[i]] < lhs_frequencies[rarest]
                else rarest
            )
        return rarest

    cdef void _add_index_entry(self, size_t rule, size_t* cursor) noexcept nogil:
        cdef IndexEntry entry = IndexEntry(0, rule, self.n_items)
        cdef size_t i
        for i in range(self.lhs_offsets[rule], self.lhs_offsets[rule + 1]):
            entry.signature |= <uint64_t>1 << self.lhs_items[i] % 64
        if self.rhs_offsets[rule + 1] - self.rhs_offsets[rule] == 1:
            entry.first_rhs = self.rhs_items[self.rhs_offsets[rule]]
        (<IndexEntry*>self.entries.data)[cursor[0]] = entry
        cursor[0] += 1

    def recommend_for_batch(
        self, TransactionBatch batch not None, size_t start, size_t first_code, size_t max_items,
        bint includes_empty_rows
    ):
        """Match the rows of `batch` from offset `start`, where each code is item + `first_code`.

        Return the results in the format of `recommend_items`, the number of carts, and the end
        offset. Empty rows count as carts only if `includes_empty_rows`.
        """
        cdef size_t i, length, n, n_carts = 0, n_results = 0
        cdef uint32_t* cart
        with nogil:
            while start < batch.length and n_results < RESULT_BATCH_SIZE:
                cart = batch.codes + start
                length, n = get_row_length(cart), 0
                for i in range(length):
                    cart[n] = cart[i] - first_code
                    n += cart[n] < self.n_items
                n_results = self._match_cart(cart, n, max_items, n_carts, n_results)
                n_carts += length != 0 or includes_empty_rows
                start += length + 1
        return self._get_result_view(n_results), n_carts, start

    def recommend_items(self, const uint32_t[::1] cart not None, size_t max_items):
        """Return a flat view of (cart, rule, item) for the best `max_items` items.

        The view is valid until the next call.
        """
        return self._get_result_view(
            self._match_cart(&cart[0], cart.shape[0], max_items, 0, 0) if len(cart) else 0
        )

    cdef _get_result_view(self, size_t n):
        return memoryview(self.results)[:n * sizeof(Recommendation)].cast("I")

    cdef Py_ssize_t _match_cart(
        self, const uint32_t* cart, size_t length, size_t max_items, size_t cart_index,
        size_t n_before
    ) except -1 nogil:
        max_items = min(max_items, self.n_items + 1)
        reserve_buffer(self.results, (n_before + max_items + 1) * sizeof(Recommendation))
        cdef Recommendation* best = <Recommendation*>self.results.data + n_before
        cdef const size_t* list_offsets = <size_t*>self.list_offsets.data
        cdef char* is_in_cart = self.is_in_cart.data
        cdef uint64_t absent_mask = ~<uint64_t>0
        cdef size_t i, item, n = 0, n_by_lhs = 0, n_by_rhs = self.n_by_rhs + self.n_items
        for i in range(length):
            item = cart[i]
            if not is_in_cart[item]:
                n_by_lhs += list_offsets[item + 1] - list_offsets[item]
                n_by_rhs -= (
                    list_offsets[self.n_items + item + 1] - list_offsets[self.n_items + item]
                )
            is_in_cart[item] = True
            absent_mask &= ~(<uint64_t>1 << item % 64)
        if n_by_lhs < n_by_rhs:
            for i in range(length):
                n = self._scan_rule_list(cart[i], absent_mask, best, n, max_items)
        else:
            for item in range(self.n_items):
                if not is_in_cart[item]:
                    n = self._scan_rule_list(self.n_items + item, absent_mask, best, n, max_items)
        for i in range(length):
            is_in_cart[cart[i]] = False
        for i in range(n):
            best[i].cart = cart_index
        return n_before + n

    cdef size_t _scan_rule_list(
        self, size_t list_index, uint64_t absent_mask, Recommendation* best, size_t n,
        size_t max_items
    ) noexcept nogil:
        cdef const IndexEntry* entry = (
            <IndexEntry*>self.entries.data + (<size_t*>self.list_offsets.data)[list_index]
        )
        cdef const IndexEntry* end = (
            <IndexEntry*>self.entries.data + (<size_t*>self.list_offsets.data)[list_index + 1]
        )
        cdef const char* is_in_cart = self.is_in_cart.data
        cdef uint32_t worst_rule = best[n - 1].rule_item.rule if n == max_items else NO_RULE
        while entry < end and entry.rule <= worst_rule:
            if (
                (entry.signature & absent_mask | is_in_cart[entry.first_rhs]) == 0
                and self._is_applicable(entry.rule)
            ):
                n = self._insert_rhs_items(entry.rule, best, n, max_items)
                worst_rule = best[n - 1].rule_item.rule if n == max_items else NO_RULE
                if list_index >= self.n_items:
                    break
            entry += 1
        return n

    cdef inline bint _is_applicable(self, uint32_t rule) noexcept nogil:
        cdef size_t i
        for i in range(self.lhs_offsets[rule], self.lhs_offsets[rule + 1]):
            if not self.is_in_cart.data[self.lhs_items[i]]:
                return False
        return True

    cdef size_t _insert_rhs_items(
        self, uint32_t rule, Recommendation* best, size_t n, size_t max_items
    ) noexcept nogil:
        """Merge the consequent of `rule` into `best`, and return the new length of `best`.

        `best` contains at most `max_items` items in rank order, each with its best rule.
        """
        cdef size_t i, rank
        cdef uint32_t item
        for i in range(self.rhs_offsets[rule], self.rhs_offsets[rule + 1]):
            item, rank = self.rhs_items[i], 0
            while rank < n and best[rank].rule_item.item != item:
                rank += 1
            if self.is_in_cart.data[item] or (rank < n and best[rank].rule_item.rule <= rule):
                continue
            n = min(max(n, rank + 1), max_items)
            while rank and best[rank - 1].rule_item.rule > rule:
                best[rank] = best[rank - 1]
                rank -= 1
            best[rank].rule_item = RuleItem(rule, item)
        return n
