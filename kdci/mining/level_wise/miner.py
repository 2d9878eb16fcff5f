"""The Apriori loop: generates and counts each level in batches, and emits its itemsets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

from kdci.mining.level_wise.block_emitter import BlockEmitter
from kdci.mining.level_wise.candidates import (
    Candidates,
    Joiner,
    SubsetCheck,
    estimate_candidate_bytes,
    select_generator_range,
)
from kdci.mining.level_wise.dcp import get_max_node_steps
from kdci.mining.level_wise.itemset_blocks import FrequentItemsetLevel, ItemsetBlock, prune_items
from kdci.results.executor import MinerExecutor
from kdci.runtime import quotas
from kdci.runtime.budget import KIB
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources
from kdci.runtime.step_log import MetricValue
from kdci.storage.database import TransactionDatabase

CandidateBatch = list[Candidates]

# Candidates of this size stay in the CPU cache between joining, counting and packing. The
# benchmarks take 35% longer at 1/8 of this size, and 3% longer at 8 times this size.
MAX_TASK_SIZE = 512 * KIB


class JoinTask(NamedTuple):
    """Ranges of first generators, with upper bounds on the size of their join."""

    ranges: list[tuple[ItemsetBlock, int, int]]
    n_classes: int
    n_candidates: int


class LevelWiseMiner:
    """Emits the database prefix and level 1 on construction. Pruning replaces `database`."""

    def __init__(
        self, database: TransactionDatabase, executor: MinerExecutor, resources: Resources
    ) -> None:
        self.initial_item_table = database.item_table
        self.database = database
        self.active_codes = self.initial_item_table.map_columns_to(self.initial_item_table)
        self.executor = executor
        self.resources = resources
        self.max_batch_size = resources.budget.get_quota(quotas.LEVEL)
        self.task_size = min(MAX_TASK_SIZE, 1 + self.max_batch_size // 8)
        self._pool: CandidateBatch = []
        self._free_slabs: list[Buffer] = []
        self.level = self._create_level(0)
        self._n_threads = executor.n_threads
        self.metrics: dict[str, MetricValue] = {}  # for the next `record_step` entry
        executor.emit_prefix(database.prefix)
        items = Candidates(resources.budget)
        items.load_single_items(self.initial_item_table, database.prefix.n_transactions)
        self.build_next_level([[items]])

    @property
    def is_finished(self) -> bool:
        return (
            self.level.n_joins == 0
            or self.database.item_table.n_columns <= self.level.length
            or self.n_items >= self.executor.max_length
        )

    @property
    def n_items(self) -> int:
        """The itemset length of the current level, including the database prefix."""
        return len(self.database.prefix.items) + self.level.length

    @property
    def max_candidate_bytes(self) -> int:
        """An upper bound on the size of the next level's candidates."""
        return estimate_candidate_bytes(
            self.level.length + 1, self.level.n_joinable, self.level.n_joins
        )

    def get_pooled_candidates(self, index: int) -> Candidates:
        """Return the Candidates at `index` of a batch. Pooling avoids remapping their memory."""
        if index == len(self._pool):
            self._pool.append(Candidates(self.resources.budget))
        return self._pool[index]

    def prune_items(self) -> float:
        """Remove items that cannot be in a longer itemset. Return the estimated DCP step count."""
        item_table, n_rows = self.database.item_table, self.database.rows.n_rows
        max_node_steps = get_max_node_steps(item_table.n_entries / max(n_rows, 1))
        item_table, n_steps = prune_items(
            self.level, self.initial_item_table, item_table, max_node_steps
        )
        self.database = self.database._replace(item_table=item_table)
        self.active_codes = self.initial_item_table.map_columns_to(item_table)
        return n_steps

    def join_and_count(
        self,
        count_batch: Callable[[CandidateBatch], None],
        subset_check: SubsetCheck,
        task_size: int,
        tasks_per_batch: int | None,
    ) -> None:
        """Build the next level in batches of `tasks_per_batch` tasks, or in one batch if None."""
        joiners = [
            Joiner(self.level, self.active_codes, subset_check) for _ in range(self._n_threads)
        ]
        workers = [
            lambda pair, joiner=joiner: joiner.generate_candidates(*pair) for joiner in joiners
        ]
        all_tasks = _iter_join_tasks(self.level, task_size)
        task_batches = (
            batched(all_tasks, tasks_per_batch, strict=False)
            if tasks_per_batch
            else [tuple(all_tasks)]
        )

        def iter_counted_batches() -> Iterator[CandidateBatch]:
            for tasks in task_batches:
                candidate_batch = [self.get_pooled_candidates(index) for index in range(len(tasks))]
                self.resources.distribute_items(zip(candidate_batch, tasks, strict=True), workers)
                count_batch(candidate_batch)
                yield candidate_batch

        self.build_next_level(iter_counted_batches())
        self._add_join_metrics(joiners)

    def join_and_count_per_thread(
        self,
        counters: Sequence[Callable[[Candidates], None]],
        subset_check: SubsetCheck,
        task_size: int,
        tasks_per_batch: int,
    ) -> None:
        """Build the next level with each task joined, counted and packed by a single thread.

        This keeps the task's candidates in that thread's CPU cache.
        """
        level = self._create_level(self.level.length + 1)
        joiners = [Joiner(self.level, self.active_codes, subset_check) for _ in counters]
        thread_candidates = [self.get_pooled_candidates(index) for index in range(len(counters))]

        def run_task(thread_index: int, task: JoinTask) -> ItemsetBlock | None:
            joiners[thread_index].generate_candidates(thread_candidates[thread_index], task)
            counters[thread_index](thread_candidates[thread_index])
            return thread_candidates[thread_index].pack_frequent(
                level, self.initial_item_table, self.executor.min_count
            )

        task_batches = batched(
            _iter_join_tasks(self.level, task_size), tasks_per_batch, strict=False
        )
        free_slabs = self.level.slabs
        self._advance_level(
            level, (self._build_blocks(tasks, run_task, len(counters)) for tasks in task_batches)
        )
        self._free_slabs = free_slabs
        self._add_join_metrics(joiners)

    def build_next_level(self, candidate_batches: Iterable[CandidateBatch]) -> None:
        """Build the next level from batches of counted candidates."""
        level = self._create_level(self.level.length + 1)

        def pack_frequent(_thread: int, candidates: Candidates) -> ItemsetBlock | None:
            return candidates.pack_frequent(level, self.initial_item_table, self.executor.min_count)

        self._advance_level(
            level,
            (
                self._build_blocks(candidate_batch, pack_frequent, self._n_threads)
                for candidate_batch in candidate_batches
            ),
        )

    def record_step(self, step_name: str, **metrics: MetricValue) -> None:
        """Write the metrics of the current level to the step log."""
        self.resources.step_log.record(
            step_name,
            **self.metrics,
            itemset_bytes=self.level.n_bytes,
            itemset_bytes_on_disk=self.level.spool.size,
            **metrics,
        )

    def _create_level(self, length: int) -> FrequentItemsetLevel:
        free_slabs, self._free_slabs = self._free_slabs, []
        return FrequentItemsetLevel(
            length,
            self.resources.create_spool(),
            self.resources.budget.get_quota(quotas.LEVEL),
            free_slabs,
        )

    def _build_blocks[T](
        self,
        sources: Sequence[T],
        build_block: Callable[[int, T], ItemsetBlock | None],
        n_threads: int,
    ) -> list[ItemsetBlock]:
        """Call `build_block(thread_index, source)` in parallel. Return the blocks in order."""
        blocks: list[ItemsetBlock | None] = [None] * len(sources)

        def store_block(thread_index: int, index: int) -> None:
            blocks[index] = build_block(thread_index, sources[index])

        workers = [
            partial(store_block, thread_index)
            for thread_index in range(min(n_threads, len(sources)))
        ]
        self.resources.distribute_items(range(len(sources)), workers)
        return [block for block in blocks if block]

    def _advance_level(
        self, level: FrequentItemsetLevel, block_batches: Iterable[list[ItemsetBlock]]
    ) -> None:
        self.metrics = {"length": level.length}
        n_frequent = 0
        for n_batches, blocks in enumerate(block_batches, 1):
            self._emit_blocks(blocks, level.length)
            self.metrics.update(batches=n_batches)
            for block in blocks:
                n_frequent += len(block)
                self.metrics["item_bytes"], self.metrics["count_bytes"] = block.widths
                if self.n_items + 1 < self.executor.max_length:
                    level.append(block)
        self.level = level
        self.metrics.update(frequent=n_frequent)

    def _add_join_metrics(self, joiners: list[Joiner]) -> None:
        self.metrics.update(
            candidates=sum(joiner.n_candidates for joiner in joiners),
            inferred=sum(joiner.n_inferred for joiner in joiners),
        )

    def _emit_blocks(self, blocks: list[ItemsetBlock], length: int) -> None:
        prefix = self.database.prefix
        if (
            blocks
            and self.executor.min_length <= len(prefix.items) + length <= self.executor.max_length
        ):
            self.executor.run(
                lambda emitter: BlockEmitter(emitter, blocks, self.initial_item_table, prefix),
                range(len(blocks)),
                min(self._n_threads, len(blocks)),
                lambda _: f"emitting length {length}",
            )


def _iter_join_tasks(level: FrequentItemsetLevel, task_size: int) -> Iterator[JoinTask]:
    task = JoinTask([], 0, 0)
    remaining_bytes = task_size
    for block in level:
        start = 0
        while start < len(block) and block.n_joins:
            end, n_classes, n_candidates = select_generator_range(block, start, remaining_bytes)
            task.ranges.append((block, start, end))
            task = JoinTask(
                task.ranges, task.n_classes + n_classes, task.n_candidates + n_candidates
            )
            # A block read from disk stays in memory until the task completes.
            remaining_bytes -= estimate_candidate_bytes(level.length + 1, n_classes, n_candidates)
            remaining_bytes -= block.n_bytes if level.spool.size and start == 0 else 0
            start = end
            if remaining_bytes <= 0:
                yield task
                task, remaining_bytes = JoinTask([], 0, 0), task_size
    if task.ranges:
        yield task
