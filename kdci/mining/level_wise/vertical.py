"""Counts levels on tidlists, choosing between the paper's sparse and dense optimizations."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import zip_longest

from kdci.datatypes.item_table import ItemTable
from kdci.mining.depth_first.representation import MAX_LIST_CODES, build_bitmaps, fill_tiles
from kdci.mining.level_wise.candidates import Candidates, SubsetCheck
from kdci.mining.level_wise.miner import CandidateBatch, LevelWiseMiner
from kdci.mining.level_wise.tidlist_blocks import BlockTile, TidlistBlocks
from kdci.runtime import isa, quotas
from kdci.runtime.budget import KIB
from kdci.runtime.resources import Resources
from kdci.storage.database import TransactionDatabase, choose_scan_thread_count
lazy from kdci.mining.level_wise.block_rows import BlockRows
lazy from kdci.mining.level_wise.intersect import Intersector
lazy from kdci.mining.level_wise.tidlist_compactor import TidlistCompactor

# The paper's threshold for d = f x p.
DENSITY_THRESHOLD = 0.2
# The minimum mean support of the frequent items at which counting inference is enabled. On the
# benchmarks, always enabling it costs up to 46%, and using only the next criterion up to 200%.
KEY_PATTERN_MIN_SUPPORT = 0.25
# Inference is also enabled when the fraction of key patterns in a level falls below this value,
# which saves up to 9%.
MAX_KEY_PATTERN_FRACTION = 0.5
CACHE_BLOCK_SIZE = 256 * KIB
# Set bits per block in an average tidlist, enough to amortize the per-candidate overhead. A quarter
# of this value was up to 47% slower on four datasets, and 20% faster on the largest.
BITS_PER_BLOCK = 32768
# The cost of column pruning, in intersections per tidlist.
COLUMN_PRUNING_COST = 40
# The cost of item pruning, in word intersections per itemset scanned.
ITEM_PRUNING_COST = 2000
# Up to this fraction of set bits, tidlists are also kept as rows, which are faster to project.
MAX_ROW_DENSITY = 1 / 64
# Building the rows pays off from this many itemsets for each item.
MIN_ITEMSETS_PER_ITEM = 16
TASKS_PER_THREAD = 16
MIN_TASK_SIZE = 4 * KIB


def has_memory_for_tidlists(database: TransactionDatabase, resources: Resources) -> bool:
    return database.item_table.n_columns * database.rows.n_rows // 8 <= resources.budget.get_quota(
        quotas.VERTICAL_DATABASE
    )


class VerticalPasses:
    def __init__(self, miner: LevelWiseMiner) -> None:
        self._miner = miner
        self._resources = resources = miner.resources
        self._n_rows = miner.database.rows.n_rows
        self._blocks = blocks = _build_blocks(miner)
        self._tidlists_size = 8 * blocks.n_words * blocks.item_table.n_columns
        self._block_rows: list[BlockRows] = []
        block_size = 8 * blocks.width * blocks.item_table.n_columns if blocks.spool else 0
        self._n_threads = resources.fit_thread_count(
            resources.budget.get_quota(quotas.WORKER_THREADS),
            block_size + 50 * blocks.n_codes + 512 * KIB,
        )
        density, n_top = self._measure_density()
        mean_support = miner.initial_item_table.n_entries / (
            miner.initial_item_table.n_columns * miner.database.prefix.n_transactions
        )
        tuning = resources.tuning
        self._is_dense = density > DENSITY_THRESHOLD if tuning.dense is None else tuning.dense
        # Counting on disk is so expensive that inference is always profitable.
        prefers_key_patterns = mean_support >= KEY_PATTERN_MIN_SUPPORT or blocks.spool is not None
        self._uses_key_patterns = (
            prefers_key_patterns if tuning.key_patterns is None else tuning.key_patterns
        )
        if self._is_dense and tuning.reorders:
            blocks.set_top_item_count(n_top)
            self._run_compactors(lambda compactor: partial(compactor.reorder_transactions, n_top))
        resources.step_log.record(
            "tidlists",
            on_disk=blocks.spool is not None,
            items=blocks.item_table.n_columns,
            blocks=blocks.n_blocks,
            density=round(density, 3),
            dense=self._is_dense,
            mean_support=round(mean_support, 4),
            key_patterns=self._uses_key_patterns,
            words=blocks.n_words,
            identical_words=blocks.n_identical,
        )

    def count_level(self) -> None:
        miner, blocks, tuning = self._miner, self._blocks, self._resources.tuning
        length = miner.level.length + 1
        key_fraction = miner.level.n_keys / miner.level.n_itemsets
        if tuning.key_patterns is None and key_fraction < MAX_KEY_PATTERN_FRACTION:
            self._uses_key_patterns = True
        is_pruned = not self._is_dense and self._prune_columns(length)
        if is_pruned or not self._block_rows:
            self._transpose_blocks()
        intersector_class: type[Intersector] = isa.load_module(
            "kdci.mining.level_wise.intersect"
        ).Intersector
        memory_limit = self._resources.budget.get_quota(quotas.WORKER_THREADS) // self._n_threads
        projection_bias = 0 if self._is_dense else tuning.projection_bias
        counters = [
            intersector_class(
                blocks,
                length,
                memory_limit,
                tuning.caches_prefixes,
                projection_bias,
                self._block_rows,
            )
            for _ in range(self._n_threads)
        ]
        splits_by_block = blocks.n_blocks >= 4 * self._n_threads

        def count_batch(candidate_batch: CandidateBatch) -> None:
            parts = (
                [candidate_batch]
                if splits_by_block
                else [[candidates] for candidates in candidate_batch]
            )
            tasks = [(block, part) for block in range(blocks.n_blocks) for part in parts]
            workers = [counter.count_candidates for counter in counters]
            self._resources.distribute_items(
                tasks, workers, f"counting length {length}", len(tasks)
            )

        task_size, n_parallel_tasks = miner.task_size, TASKS_PER_THREAD * self._n_threads
        if not splits_by_block:
            task_size = min(
                task_size, max(miner.max_candidate_bytes // n_parallel_tasks, MIN_TASK_SIZE)
            )
        tasks_per_batch = miner.max_batch_size // task_size
        subset_check = SubsetCheck.KEY_PATTERNS if self._uses_key_patterns else SubsetCheck.NONE
        if blocks.n_blocks == 1:
            self._resources.step_log.progress = lambda: f"counting length {length}"
            block_counters = [partial(_count_single_block, counter) for counter in counters]
            miner.join_and_count_per_thread(
                block_counters, subset_check, task_size, min(tasks_per_batch, 2 * n_parallel_tasks)
            )
        else:
            tasks_per_batch = (
                tasks_per_batch if blocks.spool else min(tasks_per_batch, n_parallel_tasks)
            )
            miner.join_and_count(count_batch, subset_check, task_size, tasks_per_batch)
        statistics: Counter[str] = Counter()
        for counter in counters:
            statistics.update(counter.statistics)
        miner.record_step(
            "tidlist pass",
            previous_key_fraction=round(key_fraction, 3),
            key_patterns=self._uses_key_patterns,
            columns_pruned=is_pruned,
            remaining_transactions=self._n_rows,
            remaining_bytes=8 * blocks.n_words * miner.database.item_table.n_columns,
            **statistics,
        )

    def _measure_density(self) -> tuple[float, int]:
        """Return the maximum density f x p, and the number of items at which it occurs.

        The most frequent fraction f of the items occur together in a fraction p of the
        transactions.
        """
        compactors = self._run_compactors(lambda compactor: compactor.measure_density)
        intersection_counts = map(
            sum,
            zip_longest(*(compactor.intersection_counts for compactor in compactors), fillvalue=0),
        )
        max_area, n_top = max(
            ((n * rows, n) for n, rows in enumerate(intersection_counts, 1)), default=(0, 0)
        )
        return max_area / max(self._blocks.item_table.n_columns * self._n_rows, 1), n_top

    def _prune_columns(self, length: int) -> bool:
        miner = self._miner
        n_words = self._blocks.n_words
        cost = COLUMN_PRUNING_COST * miner.database.item_table.n_columns * n_words
        cost += ITEM_PRUNING_COST * miner.level.n_joinable
        if miner.level.n_joins * n_words <= cost * self._resources.tuning.pruning_bias:
            return False
        if length > 2:
            miner.prune_items()
        compactors = self._run_compactors(
            lambda compactor: partial(compactor.prune_transactions, length)
        )
        self._n_rows = sum(compactor.n_kept for compactor in compactors)
        return self._blocks.n_words < n_words

    def _transpose_blocks(self) -> None:
        """Rebuild `_block_rows` if the tidlists are sparse, and in memory with enough to spare."""
        blocks, resources, item_table = self._blocks, self._resources, self._blocks.item_table
        miner, self._block_rows = self._miner, []
        n_rows = 64 * blocks.n_words
        n_codes = item_table.n_entries + 2 * n_rows
        if (
            self._is_dense
            or blocks.spool is not None
            or item_table.n_entries > MAX_ROW_DENSITY * item_table.n_columns * n_rows
            or miner.level.n_itemsets < MIN_ITEMSETS_PER_ITEM * miner.database.item_table.n_columns
            or n_codes > MAX_LIST_CODES
            or 4 * n_codes + self._tidlists_size
            > resources.budget.get_quota(quotas.VERTICAL_DATABASE)
        ):
            return
        rows_by_index = {}

        def transpose_block(index: int) -> None:
            rows_by_index[index] = BlockRows(blocks, miner.active_codes, index)

        resources.distribute_items(range(blocks.n_blocks), [transpose_block] * self._n_threads)
        self._block_rows = [rows_by_index[index] for index in range(blocks.n_blocks)]

    def _run_compactors(
        self, select_method: Callable[[TidlistCompactor], Callable[[int], None]]
    ) -> list[TidlistCompactor]:
        compactor_class: type[TidlistCompactor] = isa.load_module(
            "kdci.mining.level_wise.tidlist_compactor"
        ).TidlistCompactor
        n_blocks = self._blocks.n_blocks
        compactors = [
            compactor_class(self._blocks, self._miner.active_codes)
            for _ in range(max(min(self._n_threads, n_blocks), 1))
        ]
        workers = [select_method(compactor) for compactor in compactors]
        self._resources.distribute_items(range(n_blocks), workers, "compacting tidlists", n_blocks)
        return compactors


def _count_single_block(counter: Intersector, candidates: Candidates) -> None:
    counter.count_candidates((0, [candidates]))


def _build_blocks(miner: LevelWiseMiner) -> TidlistBlocks:
    database, resources = miner.database, miner.resources
    item_table, n_rows = database.item_table, database.rows.n_rows
    word_size = 8 * item_table.n_columns
    width = max(
        CACHE_BLOCK_SIZE // word_size,
        BITS_PER_BLOCK * n_rows * item_table.n_columns // (64 * item_table.n_entries),
    )
    if has_memory_for_tidlists(database, resources):
        width = min(
            width, 1 + resources.budget.get_quota(quotas.TIDLIST_WIDTH) // 8, 1 + n_rows // 64
        )
        return TidlistBlocks(
            item_table, miner.initial_item_table, width, build_bitmaps(database, resources)
        )
    return write_blocks(database, miner.initial_item_table, width, resources)


def write_blocks(
    database: TransactionDatabase, initial_item_table: ItemTable, width: int, resources: Resources
) -> TidlistBlocks:
    """Write the tidlists to disk, in blocks of about `width` words if the budget allows."""
    word_size = 8 * database.item_table.n_columns
    # A stride of an odd number of cache lines avoids cache set conflicts between tidlists.
    width = min(
        width,
        resources.budget.get_quota(quotas.TIDLIST_BLOCK) // word_size,
        database.rows.n_rows // 64,
    )
    width = width // 16 * 16 + 8
    blocks = TidlistBlocks(database.item_table, initial_item_table, width, resources.create_spool())
    n_threads = choose_scan_thread_count(database.rows, resources, width * word_size)
    fill_tiles([BlockTile(blocks) for _ in range(n_threads)], database, resources)
    return blocks
