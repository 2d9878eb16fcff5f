"""Counts level 2 on the horizontal database, and rewrites its rows sorted and in column codes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched

from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.mining.depth_first.representation import MAX_LIST_CODES
from kdci.mining.level_wise.candidates import Candidates
from kdci.mining.level_wise.miner import CandidateBatch, LevelWiseMiner
from kdci.mining.level_wise.pair_matrix import (
    PairCounter,
    PairMatrix,
    get_pair_matrix_size,
    partition_columns,
)
from kdci.mining.out_of_core import partitioning
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.storage.database import choose_scan_thread_count, scan_rows
from kdci.storage.item_statistics import ItemStatistics
from kdci.storage.rewrite import DatabaseRewriter
lazy from kdci.mining.level_wise.sparse_pairs import PairOccurrences, SparsePairCounter

# Each column range needs its own scan. Above this many, partitioning by item is faster.
MAX_PAIR_RANGES = 8
# Occurrence lists take 8 bytes for each entry. The matrix is used up to this many, and this size.
MAX_MATRIX_BYTES_PER_ENTRY = 16
SMALL_MATRIX_SIZE = 4 * MIB
BLOCKS_PER_BATCH = 4
MAX_TASKS_PER_BATCH = 32


def has_memory_for_pairs(n_columns: int, resources: Resources) -> bool:
    return get_pair_matrix_size(n_columns) <= MAX_PAIR_RANGES * resources.budget.get_quota(
        quotas.PAIR_COUNTS
    )


class PairPass:
    """Counts pairs in the triangular matrix, or from occurrence lists if that would be sparse."""

    def __init__(self, miner: LevelWiseMiner, rewriter: DatabaseRewriter) -> None:
        self._miner = miner
        self._resources = miner.resources
        self._item_table = miner.database.item_table
        self._rewriter = rewriter

    def count_level(self) -> ItemStatistics:
        """Build level 2, and return the statistics of the rewritten rows."""
        miner, n_columns = self._miner, self._item_table.n_columns
        is_sparse = not has_memory_for_pairs(n_columns, self._resources) or get_pair_matrix_size(
            n_columns
        ) > max(SMALL_MATRIX_SIZE, MAX_MATRIX_BYTES_PER_ENTRY * self._item_table.n_entries)
        if is_sparse:
            _, statistics = self._rewriter.run(
                miner.database, _sort_rows_with_pairs, self._resources, "sorting the transactions"
            )
            miner.build_next_level(self._count_occurring_pairs(statistics))
        else:
            miner.build_next_level(self._count_all_pairs())
            statistics = self._rewriter.finish()
        miner.metrics.update(candidates=n_columns * (n_columns - 1) // 2, inferred=0)
        miner.metrics.update(sparse=is_sparse)
        return statistics

    def _count_all_pairs(self) -> Iterator[CandidateBatch]:
        database, rewriter, resources = self._miner.database, self._rewriter, self._resources
        n_threads = choose_scan_thread_count(database.rows, resources, rewriter.bytes_per_thread)
        ranges = partition_columns(
            self._item_table.n_columns, resources.budget.get_quota(quotas.PAIR_COUNTS)
        )

        def count_and_write(
            counter: PairCounter,
            write_batch: Callable[[TransactionBatch], None],
            batch: TransactionBatch,
        ) -> None:
            batch.sort()
            counter.add_batch(batch)
            # Later ranges scan the rewritten rows, so these must retain rows of length 2.
            batch.drop_short_rows(3 if len(ranges) == 1 else 2)
            write_batch(batch)

        matrix = PairMatrix(self._item_table, *ranges[0])
        database.scan(
            [
                partial(count_and_write, counter, rewriter.create_writer())
                for counter in self._create_counters(matrix, n_threads)
            ],
            resources,
            "counting pairs",
        )
        database.rows.discard()
        yield from self._iter_frequent_pairs(matrix, *ranges[0])
        del matrix
        for start, end in ranges[1:]:
            yield from self._count_in_matrix(rewriter.rows, start, end)
        self._miner.metrics.update(pair_ranges=len(ranges))

    def _count_occurring_pairs(self, statistics: ItemStatistics) -> Iterator[CandidateBatch]:
        rows, resources = self._rewriter.rows, self._resources
        columns = range(self._item_table.n_columns)
        memory_limit = resources.budget.get_quota(quotas.PAIR_COUNTS)
        if rows.n_codes <= min(memory_limit // 8, MAX_LIST_CODES):
            yield from self._count_from_occurrences(rows, 0, columns.stop)
            return
        options = partitioning.ProjectionOptions(2, False)
        partitions = partitioning.plan_partitions(
            self._item_table, columns, statistics, rows, options, resources
        )
        for pass_partitions in partitioning.plan_passes(partitions, rows.n_codes, resources):
            stores = partitioning.write_partitions(rows, pass_partitions, options, resources)
            for (start, end, *_), store in zip(pass_partitions, stores, strict=True):
                # The rows of a single item may exceed the budget, but its matrix row does not.
                count = self._count_in_matrix if end == start + 1 else self._count_from_occurrences
                yield from count(store, start, end)
                store.discard()
        self._miner.metrics.update(pair_ranges=len(partitions))

    def _count_in_matrix(
        self, rows: TransactionStore, start: int, end: int
    ) -> Iterator[CandidateBatch]:
        matrix = PairMatrix(self._item_table, start, end)
        counters = self._create_counters(matrix, choose_scan_thread_count(rows, self._resources))
        consumers = [counter.add_batch for counter in counters]
        scan_rows(rows, consumers, self._resources, "counting pairs")
        yield from self._iter_frequent_pairs(matrix, start, end)

    def _create_counters(self, matrix: PairMatrix, n_threads: int) -> list[PairCounter]:
        spare_bytes = self._resources.budget.get_quota(quotas.PAIR_COUNTS) - 4 * matrix.n_cells
        return matrix.create_counters(n_threads, max(spare_bytes, 0))

    def _iter_frequent_pairs(
        self, matrix: PairMatrix, start: int, end: int
    ) -> Iterator[CandidateBatch]:
        miner = self._miner
        matrix.merge_counters()
        candidate_batch = [miner.get_pooled_candidates(index) for index in range(BLOCKS_PER_BATCH)]
        while start < end:
            for candidates in candidate_batch:
                start = matrix.collect_frequent(
                    candidates, start, miner.executor.min_count, miner.task_size
                )
            yield candidate_batch

    def _count_from_occurrences(
        self, rows: TransactionStore, start: int, end: int
    ) -> Iterator[CandidateBatch]:
        miner, resources, min_count = self._miner, self._resources, self._miner.executor.min_count
        occurrences = PairOccurrences(self._item_table, rows, start, end)
        consumers = [occurrences.add_batch] * choose_scan_thread_count(rows, resources)
        scan_rows(rows, consumers, resources, "counting pairs")
        occurrences.build_index()
        n_threads = resources.fit_thread_count(
            resources.budget.get_quota(quotas.WORKER_THREADS), 8 * self._item_table.n_columns
        )

        def run_task(
            counter: SparsePairCounter, task: tuple[Candidates, tuple[int, int, int]]
        ) -> None:
            counter.collect_frequent(*task)

        workers = [
            partial(run_task, SparsePairCounter(occurrences, min_count)) for _ in range(n_threads)
        ]
        tasks_per_batch = min(miner.max_batch_size // miner.task_size, MAX_TASKS_PER_BATCH)
        all_tasks = occurrences.iter_tasks(min_count, miner.task_size)
        for tasks in batched(all_tasks, tasks_per_batch, strict=False):
            candidate_batch = [miner.get_pooled_candidates(index) for index in range(len(tasks))]
            resources.distribute_items(zip(candidate_batch, tasks, strict=True), workers)
            yield candidate_batch


def _sort_rows_with_pairs(batch: TransactionBatch) -> None:
    batch.drop_short_rows(2)
    batch.sort()
