"""The first scan of a source: counts its items and stores its rows as item codes."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import ItemsetType, JobConfig
from kdci.datatypes.item_counts import ItemCounts
from kdci.datatypes.labels import Labels, select_frequent_items
from kdci.datatypes.statistics import DatasetStatistics
from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import BudgetError, DataError, TooManyItemsError, UsageError, option
from kdci.readers.source import Source
from kdci.runtime import quotas
from kdci.runtime.resources import Resources
from kdci.runtime.spool import Segment
from kdci.storage.database import Prefix, TransactionDatabase
from kdci.storage.lengths import LengthCounter
from kdci.storage.overflow import OverflowStore
lazy from kdci.storage.exclusion import Exclusion, find_excluded_items
lazy from kdci.storage.rare_items import find_frequent_keys
lazy from kdci.storage.top_items import (
    drop_excess_tied_items,
    find_most_frequent_labels,
    load_overflow_segment,
)
lazy from kdci.suggestions import format_suggestions

MAX_TRANSACTIONS = 2**32 - 2
# Per thread, including the temporary copy made by a resize.
COUNT_BYTES_PER_CODE = 20
# Covers the labels, item tables, root database and one thread's tables. Excludes the two copies of
# the label text.
BYTES_PER_FREQUENT_ITEM = 130
# Suggestions for an unknown label are drawn from this many of the most frequent items.
MAX_SUGGESTION_CANDIDATES = 50_000


class ScanOptions(NamedTuple):
    """The work of the first scan in addition to counting items."""

    stores_rows: bool = True
    resident_quota: quotas.Quota = quotas.STORED_TRANSACTIONS
    counts_lengths: bool = False
    # One per thread. Receives each batch, with distinct codes in each row, unless it has labels
    # that overflowed the vocabulary.
    batch_callbacks: Sequence[Callable[[TransactionBatch], None]] = ()


class ScanResult(NamedTuple):
    # Without a support, `statistics.min_count` is the lowest that the budget allows.
    statistics: DatasetStatistics
    catalog: ItemCatalog
    database: TransactionDatabase
    overflowed: bool  # some labels exceeded the vocabulary's capacity
    lengths: Counter[int]  # transaction count by length
    vocabulary: Vocabulary | None  # set if the rows were not stored and it did not overflow


def run_first_scan(
    source: Source, config: JobConfig, resources: Resources, options: ScanOptions | None = None
) -> ScanResult:
    options = options or ScanOptions()
    scanner = _FirstScanner(source, config, resources, options)
    scanner.scan_source()
    n_transactions = scanner.count_transactions()
    overflowed = scanner.overflow.n_segments > 0
    if config.without:
        scanner.exclude_items()
    min_count = config.support.get_min_count(n_transactions) if config.support else None
    # Kernels store counts in 32 bits.
    threshold = min(min_count, n_transactions + 1) if min_count else scanner.get_top_k_min_count()
    if overflowed:
        threshold = scanner.resolve_overflow(threshold, can_raise_min_count=min_count is None)
    scanner.validate_named_items()
    if min_count is None:
        min_count = threshold = max(threshold, scanner.get_top_k_min_count())
        scanner.drop_excess_ties(threshold)
    counts = scanner.counts
    n_frequent = counts.count_frequent(threshold)
    if n_frequent * BYTES_PER_FREQUENT_ITEM > resources.budget.get_quota(quotas.FREQUENT_ITEMS):
        raise TooManyItemsError.from_count(n_frequent)
    resources.budget.reserve(n_frequent * BYTES_PER_FREQUENT_ITEM, is_allocated=True)
    labels, item_table = select_frequent_items(scanner.vocabularies, counts, threshold)
    resources.budget.reserve(2 * labels.n_bytes, is_allocated=True)
    resources.step_log.record(
        "first scan",
        transactions=n_transactions,
        items=scanner.n_items,
        frequent_items=len(labels),
        stored_bytes=scanner.rows.n_bytes,
        bytes_on_disk=scanner.rows.spool.bytes_on_disk,
    )
    return ScanResult(
        DatasetStatistics(
            n_transactions, min_count, counts.get_max_count(), scanner.n_items, scanner.n_dropped
        ),
        ItemCatalog(labels, n_transactions, source.columns, source.is_one_hot),
        TransactionDatabase(scanner.rows, item_table, Prefix((), (), n_transactions)),
        overflowed,
        sum((Counter(lengths.get_histogram()) for lengths in scanner.lengths), Counter()),
        None if overflowed or options.stores_rows else scanner.vocabularies[0],
    )


class _FirstScanner:
    def __init__(
        self, source: Source, config: JobConfig, resources: Resources, options: ScanOptions
    ) -> None:
        self.rows = TransactionStore(
            resources.create_spool(resources.budget.get_quota(options.resident_quota))
        )
        if options.resident_quota == quotas.STORED_TRANSACTIONS:
            self.rows.spool.prefer_disk_from(resources.tuning.max_resident_row_bytes)
        self.overflow = OverflowStore(resources.create_spool())
        self.counts = ItemCounts(resources.budget)
        self.vocabularies: list[Vocabulary] = []
        self.lengths: list[LengthCounter] = []
        self.n_items = 0
        self._named_item_codes: dict[str, int] = {}
        self._exclusion: Exclusion | None = None
        self._excluded_codes: Sequence[int] = ()
        self._rows_by_thread: list[int] = []
        self._source = source
        self._config = config
        self._resources = resources
        self._options = options

    @property
    def n_dropped(self) -> int:
        return sum(lengths.n_dropped for lengths in self.lengths)

    def count_transactions(self) -> int:
        source = self._source
        if self._config.keep_empty:
            return self._check_transaction_count(source.n_rows - self.n_dropped)
        if source.n_blank is not None:
            return self._check_transaction_count(source.n_rows - source.n_blank - self.n_dropped)
        return self._count_nonempty_rows()

    def scan_source(self) -> None:
        resources, config = self._resources, self._config
        n_threads = len(self._options.batch_callbacks) or self._source.choose_scan_thread_count(
            resources
        )
        named_items = (*config.required_items, *config.without)
        max_labels = resources.budget.get_quota(quotas.ITEM_COUNTS) // (
            n_threads * COUNT_BYTES_PER_CODE
        )
        max_labels += len(named_items)
        vocabulary = Vocabulary(
            resources.budget, resources.budget.get_quota(quotas.VOCABULARY), max_labels
        )
        self.vocabularies.append(vocabulary)
        self._named_item_codes = {name: vocabulary.add(name) for name in named_items if name}
        if vocabulary.is_full:
            raise BudgetError(
                t"{len(named_items):,} required and excluded items exceed the memory budget; "
                t"raise {option('memory')}"
            )

        def process_batch(
            thread_index: int, counts: ItemCounts, lengths: LengthCounter, batch: TransactionBatch
        ) -> None:
            self._drop_long_rows(batch, lengths)
            if batch.unknown_size:
                self.overflow.add_batch(batch)
            else:
                self._store_batch(counts, lengths, batch)
                self._rows_by_thread[thread_index] += batch.n_rows
                if self._options.batch_callbacks:
                    self._options.batch_callbacks[thread_index](batch)
            self._count_nonempty_rows()

        self._rows_by_thread = [0] * n_threads
        thread_counts = self._create_thread_counts(n_threads)
        consumers = [
            partial(process_batch, thread_index, counts, self._create_length_counter())
            for thread_index, counts in enumerate(thread_counts)
        ]
        self._source.scan(vocabulary, consumers, resources)
        self.counts.add(thread_counts[1:])
        self.n_items = vocabulary.n_codes - vocabulary.first_code

    def exclude_items(self) -> None:
        """Remove the items that match --without, before items are ranked by count."""
        self._exclusion, self._excluded_codes, self.overflow = find_excluded_items(
            self._config, self.vocabularies[0], self.counts, self.overflow, self._resources
        )
        self.n_items -= len(self._excluded_codes)
        self._clear_excluded_counts()

    def get_top_k_min_count(self) -> int:
        """Return a lower bound on the counts of --top results, raised until the items fit."""
        min_count = (
            max(self.counts.get_count_at_rank(top), 1) if (top := self._get_top_item_count()) else 1
        )
        if self._can_select_top_items():
            return min_count
        return max(min_count, self.counts.get_count_at_rank(self._get_max_item_count() + 1) + 1)

    def drop_excess_ties(self, min_count: int) -> None:
        if (
            self._can_select_top_items()
            and self.counts.count_frequent(min_count) > self._get_max_item_count()
        ):
            # One extra item shows whether the result at rank --top is tied with the next.
            kept_count = self._get_top_item_count() + 1
            drop_excess_tied_items(self.vocabularies, self.counts, min_count, kept_count)

    def _get_top_item_count(self) -> int:
        """Return K of --top if every frequent item is a result by itself, and otherwise 0."""
        config = self._config
        emits_single_items = config.itemset_type == ItemsetType.ALL and any(
            1 in length_range for length_range in config.lengths
        )
        return config.top if config.top and emits_single_items and not config.required_items else 0

    def _can_select_top_items(self) -> bool:
        return 0 < self._get_top_item_count() < self._get_max_item_count() // 2

    def _resolve_top_k_overflow(self) -> None:
        """Encode only the overflow labels that can be among the --top results."""
        resources, first_code = self._resources, self.vocabularies[0].n_codes
        label_count = self._get_top_item_count() + 1
        vocabulary = Vocabulary(
            resources.budget,
            resources.budget.get_quota(quotas.RARE_ITEM_FILTER),
            first_code=first_code,
        )
        for label in find_most_frequent_labels(self.overflow, first_code, label_count, resources):
            vocabulary.add(label)
        if vocabulary.is_full:
            raise TooManyItemsError.from_count(label_count)
        resources.step_log.record(
            "rare items", occurrences=self.overflow.n_labels, candidates=label_count
        )
        vocabulary.freeze()
        self.vocabularies.append(vocabulary)
        lengths = self._create_length_counter()
        for segment in self.overflow:
            self._store_batch(
                self.counts,
                lengths,
                load_overflow_segment(self.overflow, segment, vocabulary, resources),
            )
        self._clear_excluded_counts()

    def resolve_overflow(self, min_count: int, can_raise_min_count: bool) -> int:
        """Encode the overflow labels that reach `min_count`, and return the count used.

        With `can_raise_min_count`, `min_count` is raised until those labels fit the budget.
        """
        resources, budget = self._resources, self._resources.budget
        while True:
            try:
                max_keys = self._get_max_item_count() if can_raise_min_count else None
                frequent_keys, n_distinct = find_frequent_keys(
                    self.overflow, min_count, max_keys, resources
                )
                break
            except TooManyItemsError:
                if not can_raise_min_count:
                    raise
                if self._can_select_top_items():
                    self._resolve_top_k_overflow()
                    return min_count
                min_count *= 2
        self.n_items += n_distinct
        first_code = self.vocabularies[0].n_codes
        vocabulary = Vocabulary(
            budget, resources.budget.get_quota(quotas.RARE_ITEM_VOCABULARY), first_code=first_code
        )
        self.vocabularies.append(vocabulary)

        def resolve_segment(
            counts: ItemCounts, lengths: LengthCounter, batch: TransactionBatch, segment: Segment
        ) -> None:
            self.overflow.resolve_labels(frequent_keys, vocabulary, batch, segment)
            if vocabulary.is_full:
                raise TooManyItemsError.from_count(len(frequent_keys))
            self._store_batch(counts, lengths, batch)

        bytes_per_thread = (
            COUNT_BYTES_PER_CODE * (first_code + len(frequent_keys))
            + 3 * self.overflow.max_segment_size
        )
        thread_counts = self._create_thread_counts(
            resources.fit_thread_count(resources.budget.get_quota(quotas.RESCAN), bytes_per_thread)
        )
        resources.distribute_items(
            self.overflow,
            [
                partial(
                    resolve_segment, counts, self._create_length_counter(), TransactionBatch(budget)
                )
                for counts in thread_counts
            ],
            "encoding rare items",
            self.overflow.n_segments,
        )
        self.counts.add(thread_counts[1:])
        self._clear_excluded_counts()
        return min_count

    def validate_named_items(self) -> None:
        """Raise UsageError for an absent required item; warn of patterns that match nothing."""
        data_name = self._source.name
        for name in self._config.required_items:
            if not name or self.counts.get_count(self._named_item_codes[name]) == 0:
                hint = format_suggestions(name, self._list_most_frequent_labels())
                raise UsageError(f"{data_name} has no item {name!r}{hint}")
        if self._exclusion:
            self._exclusion.warn_unmatched(
                data_name, self._list_most_frequent_labels, self._resources.step_log
            )

    def _list_most_frequent_labels(self) -> Labels:
        min_count = self.counts.get_count_at_rank(MAX_SUGGESTION_CANDIDATES + 1) + 1
        return select_frequent_items(self.vocabularies, self.counts, min_count)[0]

    def _clear_excluded_counts(self) -> None:
        for code in filter(self.counts.get_count, self._excluded_codes):
            self.counts.reset_count(code)

    def _get_max_item_count(self) -> int:
        return self._resources.budget.get_quota(quotas.TOP_ITEMS) // BYTES_PER_FREQUENT_ITEM

    def _create_thread_counts(self, n_threads: int) -> list[ItemCounts]:
        return [self.counts, *(ItemCounts(self._resources.budget) for _ in range(n_threads - 1))]

    def _create_length_counter(self) -> LengthCounter:
        self.lengths.append(LengthCounter(self._resources.budget))
        return self.lengths[-1]

    def _drop_long_rows(self, batch: TransactionBatch, lengths: LengthCounter) -> None:
        config = self._config
        if config.max_transaction is not None:
            lengths.drop_long_rows(batch, config.max_transaction)
        if config.longest is not None:
            violations = LengthCounter(self._resources.budget)
            violations.drop_long_rows(batch, config.longest)
            if violations.n_dropped:
                raise DataError(
                    t"{self._source.name}: transaction length {violations.max_dropped_length:,} "
                    t"exceeds {option('longest')} {config.longest:,}"
                )

    def _store_batch(
        self, counts: ItemCounts, lengths: LengthCounter, batch: TransactionBatch
    ) -> None:
        counts.count_batch(batch, self.vocabularies[-1].n_codes)
        if self._options.counts_lengths:
            lengths.add_batch(batch)
        if self._options.stores_rows:
            self.rows.append(batch)

    def _count_nonempty_rows(self) -> int:
        return self._check_transaction_count(sum(self._rows_by_thread) + self.overflow.n_rows)

    def _check_transaction_count(self, n_transactions: int) -> int:
        if n_transactions > MAX_TRANSACTIONS:
            raise DataError(f"{self._source.name} has more than {MAX_TRANSACTIONS:,} transactions")
        return n_transactions
