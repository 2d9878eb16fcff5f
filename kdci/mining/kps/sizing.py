"""Upper bounds on the stream length, counters and memory of KPS, in exact arithmetic."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import comb
from typing import NamedTuple

from kdci.errors import ResourceError, option
from kdci.mining.kps.counter import KpsCounter, get_counter_capacity
from kdci.mining.kps.pair_filter import PairFilter
from kdci.mining.kps.stream import MAX_FILTERED_SIZE, get_key_word_count
from kdci.mining.level_wise.pair_matrix import MAX_REPLICA_BYTES, get_pair_matrix_size
from kdci.runtime.budget import MIB
from kdci.runtime.key_counts import get_table_size
from kdci.runtime.memory import Budget
from kdci.text import format_quantity

# floor(L/m) counters are sufficient. The margin keeps the decrement well below m; otherwise every
# key with a stored count of 1 would be a candidate.
COUNTER_MARGIN = Fraction(9, 8)
MAX_COUNTERS = 2**29
# A stream is rejected if it exceeds both limits. This many subsets take minutes.
MAX_STREAM_LENGTH = 5 * 10**10
# Subsets per item occurrence, so that the limit scales with a large database.
MAX_SUBSETS_PER_ENTRY = 10**4
# A deferred transaction forces a recount, which is worth this factor in counters.
MAX_UNDEFERRED_FACTOR = Fraction(5, 4)
# The triangle of pairs is used up to this size, even if hash buckets would be smaller.
SMALL_PAIR_MATRIX_SIZE = 16 * MIB
MIN_PAIR_MATRIX_SIZE = 1 * MIB  # fewer hash buckets would be no faster
# Hash buckets for each counter that KPS would need. With too few, most reach the minimum count.
MIN_BUCKETS_PER_COUNTER, MAX_BUCKETS_PER_COUNTER = 4, 16
# A filtered stream is expected to shrink at least as much as the pairs, to within this factor.
SELECTIVITY_MARGIN = 1.5
MIN_FILTERED_COUNTERS = 1 << 17
# The costs of reading an item and of streaming a subset, in units of the cost to count a pair.
READ_COST = 10
SUBSET_COST = 10


class SubsetPartition(NamedTuple):
    """One of `n_partitions` hash partitions of the k-subsets, with its counter parameters."""

    k: int  # excludes the required items
    item_bits: int
    max_row_length: int  # longer transactions are deferred to the recount pass
    n_deferred: int
    stream_length: int  # over all partitions
    rate: int  # minimum number of streamed subsets per decrement
    n_counters: int
    count_bits: int = 0  # if nonzero, a count has this many bits and shares a word with its key
    assumes_max_length: bool = False  # every transaction is credited as one of maximum length
    counts_all_keys: bool = False  # there is a counter for each key that can be streamed
    partition_index: int = 0
    n_partitions: int = 1

    @property
    def n_words(self) -> int:
        return get_key_word_count(self.k, self.item_bits)

    @property
    def n_bytes(self) -> int:
        """The peak size of one thread's counter, which occurs during its last resize."""
        n_words = 0 if self.count_bits else self.n_words
        return get_table_size(get_counter_capacity(self.n_counters), n_words) * 7 // 4

    def create_counter(self, budget: Budget) -> KpsCounter:
        return KpsCounter(self.n_counters, self.n_words, budget, self.rate, self.count_bits)

    @property
    def credits(self) -> list[int]:
        """The contribution of a transaction to the stream bound, indexed by its length."""
        if self.counts_all_keys:
            return [0]  # without credit, the table grows instead of decrementing
        lengths = (
            [self.max_row_length] if self.assumes_max_length else range(self.max_row_length + 1)
        )
        return [comb(length, self.k) for length in lengths]

    def choose_partition_count(self, memory_limit: int) -> int:
        n_partitions = max(-(-self.n_bytes // memory_limit), -(-self.n_counters // MAX_COUNTERS), 1)
        while (
            n_partitions < self.n_counters
            and self.get_first_partition(n_partitions).n_bytes > memory_limit
        ):
            n_partitions += 1 + n_partitions // 8
        return n_partitions

    def get_first_partition(self, n_partitions: int) -> SubsetPartition:
        return self._replace(
            n_counters=-(-self.n_counters // n_partitions), n_partitions=n_partitions
        )

    def split_into(self, n_partitions: int) -> list[SubsetPartition]:
        return [
            self.get_first_partition(n_partitions)._replace(partition_index=index)
            for index in range(n_partitions)
        ]

    def split_in_half(self) -> list[SubsetPartition]:
        return [
            self._replace(
                partition_index=2 * self.partition_index + i, n_partitions=2 * self.n_partitions
            )
            for i in (0, 1)
        ]


class PairPlan(NamedTuple):
    """The pass that counts pairs, to prune the stream."""

    pairs: SubsetPartition
    n_bytes: int
    is_hashed: bool

    def get_peak_size(self, n_threads: int) -> int:
        return self.n_bytes + min((n_threads - 1) * self.n_bytes // 4, MAX_REPLICA_BYTES)


def plan_from_lengths(
    k: int, lengths: Mapping[int, int], n_items: int, min_count: int
) -> SubsetPartition:
    """Return the plan whose number of deferred long transactions minimizes the counters."""
    length_counts: Counter[int] = Counter()
    for length, n_rows in lengths.items():
        length_counts[min(length, n_items)] += n_rows
    choices = []
    n_streamed, n_longer = 0, length_counts.total()
    for max_row_length in sorted({0, *length_counts}):
        n_subsets = comb(max_row_length, k)
        n_streamed += length_counts[max_row_length] * n_subsets
        n_longer -= length_counts[max_row_length]
        if 2 * n_longer <= min_count:
            # A deferred row may still be streamed once its infrequent items are removed.
            bound = n_streamed + n_longer * n_subsets
            choices.append((Fraction(bound, min_count - n_longer), n_longer, max_row_length, bound))
    best, undeferred = min(choices), choices[-1]
    min_rate, n_deferred, max_row_length, bound = (
        undeferred if undeferred[0] <= best[0] * MAX_UNDEFERRED_FACTOR else best
    )
    rate = int(min_rate * COUNTER_MARGIN)
    n_counters = min(rate, bound, comb(n_items, k))
    item_bits, count_bits = max(n_items.bit_length(), 1), length_counts.total().bit_length()
    if k * item_bits + count_bits > 64:
        count_bits = 0
    return SubsetPartition(
        k, item_bits, max_row_length, n_deferred, bound, rate, n_counters, count_bits
    )


def plan_pair_pass(
    partitions: Sequence[SubsetPartition],
    lengths: Mapping[int, int],
    n_items: int,
    min_count: int,
    memory_limit: int,
) -> PairPlan | None:
    """Return the plan for counting pairs, or None if `partitions` are faster without it."""
    pairs = plan_from_lengths(2, lengths, n_items, min_count)
    n_bytes = get_pair_matrix_size(n_items)
    hashed_size = 4 * MAX_BUCKETS_PER_COUNTER * pairs.rate
    is_hashed = n_bytes > min(memory_limit, max(hashed_size, SMALL_PAIR_MATRIX_SIZE))
    if is_hashed:
        n_bytes = min(memory_limit, max(hashed_size, MIN_PAIR_MATRIX_SIZE))
        if n_bytes < 4 * MIN_BUCKETS_PER_COUNTER * pairs.rate:
            return None
    n_entries = sum(length * n_rows for length, n_rows in lengths.items())
    n_subsets = sum(partition.stream_length for partition in partitions if partition.k >= 2)
    if SUBSET_COST * n_subsets <= READ_COST * n_entries + pairs.stream_length:
        return None
    return PairPlan(pairs, n_bytes, is_hashed)


def plan_filtered(
    partition: SubsetPartition, pair_filter: PairFilter, max_row_length: int
) -> SubsetPartition:
    """Return `partition` with fewer counters, for the subsets that pass `pair_filter`.

    If each of them gets a counter, rows of up to `max_row_length` items are not deferred.
    """
    if not 2 <= partition.k <= MAX_FILTERED_SIZE:
        return partition
    n_keys = sum(comb(n_partners, partition.k - 1) for n_partners in pair_filter.partner_counts)
    if n_keys > partition.n_counters:
        # This is an estimate and not a bound. A pass with too few counters is split and repeated.
        n_counters = int(partition.n_counters * pair_filter.selectivity * SELECTIVITY_MARGIN)
        return partition._replace(
            n_counters=min(partition.n_counters, max(n_counters, MIN_FILTERED_COUNTERS))
        )
    return partition._replace(
        n_counters=n_keys,
        max_row_length=max(partition.max_row_length, max_row_length),
        counts_all_keys=True,
    )


def plan_from_length_limit(
    k: int, max_row_length: int, support: Fraction, item_bits: int
) -> SubsetPartition:
    """Return the plan from the paper's bound, which is independent of the transaction count."""
    rate = int(comb(max_row_length, k) / support * COUNTER_MARGIN)
    return SubsetPartition(k, item_bits, max_row_length, 0, 0, rate, rate, assumes_max_length=True)


def get_max_enumerated_length(k: int, n_slots: int, n_items: int) -> int:
    """Return the row length above which testing `n_slots` slots is cheaper than enumeration."""
    return max(bisect_right(range(n_items + 1), n_slots, key=lambda n: comb(n, k)) - 1, k)


def check_stream_length(
    partitions: list[SubsetPartition], memory_limit: int, n_entries: int
) -> None:
    """Raise ResourceError if a stream is too long. Each partition enumerates the whole stream."""
    for partition in partitions:
        n_partitions = partition.choose_partition_count(memory_limit)
        if partition.stream_length * n_partitions > max(
            MAX_STREAM_LENGTH, MAX_SUBSETS_PER_ENTRY * n_entries
        ):
            passes_text = f" in each of {n_partitions:,} passes" if n_partitions > 1 else ""
            raise ResourceError(
                t"{option('strategy', 'kps')} would stream up to "
                t"{format_quantity(partition.stream_length, 'subset')}{passes_text}; "
                t"use {option('strategy', 'auto')}, "
                t"or exclude long transactions with {option('max_transaction')}"
            )
