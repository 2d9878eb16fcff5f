"""Counts a level on the horizontal database, and rewrites it without pruned items and rows."""

from collections.abc import Callable
from functools import partial

from kdci.datatypes.transactions import TransactionBatch
from kdci.mining.level_wise.candidates import SubsetCheck
from kdci.mining.level_wise.dcp import CandidateTrie, TrieCounter
from kdci.mining.level_wise.miner import CandidateBatch, LevelWiseMiner
from kdci.mining.level_wise.pair_pass import PairPass
from kdci.runtime import quotas
from kdci.storage.database import choose_scan_thread_count, scan_rows
from kdci.storage.item_statistics import ItemStatistics
from kdci.storage.rewrite import DatabaseRewriter


class HorizontalPasses:
    """The horizontal passes of Algorithm 1: direct pair counting, followed by DCP."""

    def __init__(self, miner: LevelWiseMiner) -> None:
        self._miner = miner
        self._resources = miner.resources
        # The projected size is the number of pairs in all rows, which partitioning would write.
        self.projected_size = self.previous_projected_size = 0
        self.n_steps = 0.0

    @property
    def has_memory_for_candidates(self) -> bool:
        return self._miner.max_candidate_bytes <= self._miner.max_batch_size

    def count_level(self) -> None:
        miner = self._miner
        length = miner.level.length + 1
        rewriter = DatabaseRewriter(
            miner.initial_item_table,
            self._resources,
            self._resources.budget.get_quota(quotas.LEVEL),
        )
        item_statistics = (
            PairPass(miner, rewriter).count_level()
            if length == 2
            else self._count_candidates(rewriter)
        )
        if item_statistics:
            miner.database.rows.discard()
            item_table = item_statistics.select_frequent(miner.executor.min_count)
            miner.database = miner.database._replace(rows=rewriter.rows, item_table=item_table)
            self.previous_projected_size, self.projected_size = (
                self.projected_size,
                item_statistics.projected_size,
            )
        self.n_steps = miner.prune_items()
        rows = miner.database.rows
        miner.record_step(
            "pair pass" if length == 2 else "DCP pass",
            remaining_items=miner.database.item_table.n_columns,
            remaining_transactions=rows.n_rows,
            remaining_bytes=rows.n_bytes,
            bytes_on_disk=rows.spool.bytes_on_disk,
            stored_width=rows.width,
        )

    def _count_candidates(self, rewriter: DatabaseRewriter) -> ItemStatistics | None:
        """Build the next level with DCP. Return the statistics of the rows, if it rewrote them."""
        miner = self._miner
        # Rows can be pruned only by a pass that counts all of the level's candidates.
        is_one_batch = self.has_memory_for_candidates
        miner.join_and_count(
            partial(self._run_dcp_pass, rewriter if is_one_batch else None),
            SubsetCheck.SUBSETS,
            miner.task_size,
            None if is_one_batch else miner.max_batch_size // miner.task_size,
        )
        return rewriter.finish() if rewriter.has_started else None

    def _run_dcp_pass(
        self, rewriter: DatabaseRewriter | None, candidate_batch: CandidateBatch
    ) -> None:
        miner, resources = self._miner, self._resources
        n_codes, rows = miner.initial_item_table.n_columns, miner.database.rows
        trie = CandidateTrie(resources.budget, candidate_batch, n_codes)
        if not trie.n_candidates:
            return
        n_threads = choose_scan_thread_count(rows, resources, 4 * trie.n_candidates + 20 * n_codes)
        counters = [TrieCounter(trie, rewriter is not None) for _ in range(n_threads)]

        def count_and_write(
            counter: TrieCounter,
            write_batch: Callable[[TransactionBatch], None],
            batch: TransactionBatch,
        ) -> None:
            counter.add_batch(batch)
            write_batch(batch)

        consumers = [
            partial(count_and_write, counter, rewriter.create_writer())
            if rewriter
            else counter.add_batch
            for counter in counters
        ]
        scan_rows(rows, consumers, resources, f"counting length {candidate_batch[0].length}")
        for counter in counters:
            counter.flush_counts()
