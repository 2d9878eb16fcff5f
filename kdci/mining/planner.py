"""Applies the constraints of a JobConfig to a scanned database, and selects the algorithm."""

from collections.abc import Callable, Iterator

from kdci.datatypes.config import ItemsetType, JobConfig, Strategy
from kdci.datatypes.transactions import TransactionBatch
from kdci.errors import BudgetError, Message, option
from kdci.mining.depth_first import runner as depth_first
from kdci.results.executor import MinerExecutor, SearchConstraints
from kdci.results.top_k import TopKThreshold
from kdci.runtime.resources import Resources
from kdci.storage.database import Prefix, TransactionDatabase
from kdci.storage.first_scan import ScanResult
lazy from kdci.mining.out_of_core.passes import mine_level_wise, mine_out_of_core
lazy from kdci.mining.subsets.count_store import GeneratorFilter
lazy from kdci.mining.subsets.itemset_store import ItemsetStore
lazy from kdci.storage.rewrite import select_transactions

# With a rising threshold, the first attempt for --top uses this many of the most frequent items.
# Starting with 8 or 4,096 takes 17% longer.
INITIAL_ITEM_COUNT = 64
# Each further attempt multiplies the item count by at least this factor.
ITEM_GROWTH_FACTOR = 8
# With a fixed threshold, a few more items can yield a thousand times the itemsets on dense data.
FIXED_THRESHOLD_ITEM_COUNT = 8
DENSE_GROWTH_FACTOR = 1.2


class MiningPlanner:
    def __init__(
        self, scan: ScanResult, config: JobConfig, resources: Resources, size_hint: Message
    ) -> None:
        self.scan, self._size_hint = scan, size_hint
        self._database = scan.database
        self._config = config
        self._resources = resources
        self._required_items = scan.catalog.find_items(config.with_)
        self._itemset_store: ItemsetStore | None = None

    def mine(self, executor: MinerExecutor) -> None:
        config, min_count = self._config, self.scan.statistics.min_count
        if self._required_items and config.itemset_type != ItemsetType.GENERATORS:
            self._database = _build_conditional_database(
                self._database, self._required_items, min_count, self._resources
            )
        if config.top is None or config.itemset_type == ItemsetType.MAXIMAL:
            self._mine_itemsets(executor, min_count, None)
        else:
            self._mine_top_k(executor, config.top, min_count)

    def _mine_top_k(self, executor: MinerExecutor, top: int, min_count: int) -> None:
        """Mine with decreasing minimum counts until there are at least `top` results."""
        resources, n_found = self._resources, 0
        # A search for generators also visits non-generators, which must not raise the threshold.
        has_top_k = self._config.itemset_type != ItemsetType.GENERATORS
        for initial_min_count in self._iterate_min_counts(
            top,
            min_count,
            lambda: n_found,  # noqa: B023 - late binding is intended
        ):
            if initial_min_count > min_count:
                self._database.pin(resources)
            executor.restart()
            top_k = (
                TopKThreshold(resources.budget, top, executor.catalog.n_transactions)
                if has_top_k
                else None
            )
            self._mine_itemsets(executor, initial_min_count, top_k)
            n_found = executor.histogram.total()
            resources.step_log.record(
                "top-k search",
                initial_min_count=initial_min_count,
                top_k=top_k.count if top_k else None,
                found=n_found,
            )
            if n_found >= top:
                return
        if min_count > 1 and self._config.support is None:
            raise BudgetError(
                t"{option('top', top)} requires items with a count below {min_count:,}, which "
                t"exceed the memory budget; raise {option('memory')} or give a support"
            )

    def _iterate_min_counts(
        self, top: int, min_count: int, get_result_count: Callable[[], int]
    ) -> Iterator[int]:
        """Yield decreasing minimum counts, taken from the item counts while any remain."""
        config, item_table = self._config, self._database.item_table
        has_rising_threshold = (
            config.itemset_type != ItemsetType.GENERATORS and config.strategy != Strategy.LEVEL_WISE
        )
        n_items = INITIAL_ITEM_COUNT if has_rising_threshold else FIXED_THRESHOLD_ITEM_COUNT
        initial_min_count = max(self._database.prefix.n_transactions, min_count) + 1
        while initial_min_count > min_count:
            if n_items < item_table.n_columns:
                next_min_count = item_table.get_count(item_table.n_columns - n_items)
            else:
                min_item_count = item_table.get_count(0) if item_table.n_columns else min_count
                next_min_count = (
                    min_count
                    if has_rising_threshold
                    else min(min_item_count, initial_min_count * 3 // 4)
                )
            if next_min_count < initial_min_count:
                initial_min_count = max(next_min_count, min_count)
                yield initial_min_count
            if has_rising_threshold:
                n_items = max(
                    n_items * ITEM_GROWTH_FACTOR, min(top, n_items * ITEM_GROWTH_FACTOR**2)
                )
            else:
                n_items = (
                    int(n_items * (DENSE_GROWTH_FACTOR if get_result_count() > 4 * n_items else 2))
                    + 1
                )

    def _mine_itemsets(
        self, executor: MinerExecutor, min_count: int, top_k: TopKThreshold | None
    ) -> None:
        config, resources = self._config, self._resources
        if self._required_items is None or min_count > self._database.prefix.n_transactions:
            return
        if config.itemset_type == ItemsetType.GENERATORS:
            self._mine_generators(executor, min_count, self._required_items)
            return
        if len(config.lengths) > 1:
            self._database.pin(resources)
        is_level_wise = (
            config.strategy == Strategy.LEVEL_WISE and config.itemset_type == ItemsetType.ALL
        )
        for lengths in config.lengths:
            constraints = SearchConstraints(
                min_count,
                lengths,
                config.itemset_type,
                top_k,
                emits_subsets=config.itemset_type == ItemsetType.ALL and top_k is None,
                n_required=len(self._required_items),
                hint=self._size_hint,
            )
            mine_database(
                self._database, executor.with_constraints(constraints), resources, is_level_wise
            )

    def _mine_generators(
        self, executor: MinerExecutor, min_count: int, required_items: tuple[int, ...]
    ) -> None:
        itemset_store = self._itemset_store = self._itemset_store or ItemsetStore(
            executor.catalog, self._resources
        )
        itemset_store.clear()
        (lengths,) = self._config.lengths
        anchor_items = select_least_frequent(self._database, required_items)
        constraints = SearchConstraints(
            min_count,
            range(lengths.stop),
            ItemsetType.GENERATORS,
            anchor_items=anchor_items,
            emits_subsets=True,
        )
        mine_database(
            self._database, itemset_store.executor.with_constraints(constraints), self._resources
        )
        subset_counts = itemset_store.build_count_store(has_packed_keys=True)
        itemset_store.replay(
            lambda emitter: GeneratorFilter(emitter, subset_counts, required_items),
            executor.with_constraints(SearchConstraints(min_count, lengths)),
            "testing subsets",
        )
        itemset_store.close()


def needs_transactions(config: JobConfig) -> bool:
    """Return False if the item counts alone determine the itemsets of `config`."""
    return (
        bool(config.with_)
        or config.strategy == Strategy.LEVEL_WISE
        or config.itemset_type.tracks_eliminated_items
        or any(lengths.stop > 2 for lengths in config.lengths)
    )


def mine_database(
    database: TransactionDatabase,
    executor: MinerExecutor,
    resources: Resources,
    is_level_wise: bool = False,
) -> None:
    if len(database.prefix.items) > executor.max_length:
        return
    database = database._replace(item_table=database.item_table.select(executor.min_count))
    if is_level_wise:
        mine_level_wise(database, executor, resources)
    elif not depth_first.try_search_in_memory(database, executor, resources):
        mine_out_of_core(database, executor, resources)


def select_least_frequent(database: TransactionDatabase, items: tuple[int, ...]) -> tuple[int, ...]:
    """Return a tuple of the least frequent of `items`, which is empty if `items` is."""
    return tuple(sorted(items, key=lambda item: database.item_table.find_column(item) or 0)[:1])


def _build_conditional_database(
    database: TransactionDatabase, items: tuple[int, ...], min_count: int, resources: Resources
) -> TransactionDatabase:
    """Return the transactions that contain all `items`, with `items` as the prefix."""
    codes = sorted((database.item_table.find_column(item) or 0) + 1 for item in items)

    def filter_rows(batch: TransactionBatch) -> None:
        for code in codes:
            batch.keep_rows_containing(code)

    rows, item_statistics = select_transactions(database, filter_rows, resources)
    item_table = item_statistics.select_frequent(min_count).select(min_count, frozenset(items))
    resources.step_log.record(
        "required items", remaining_transactions=rows.n_rows, remaining_items=item_table.n_columns
    )
    return TransactionDatabase(rows, item_table, Prefix(items, (), rows.n_rows))
