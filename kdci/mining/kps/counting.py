"""The consumers of each pass over the rows, and the subsets that they have counted."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch
from kdci.mining.kps import sizing
from kdci.mining.kps.counter import KpsCounter
from kdci.mining.kps.pair_filter import PairFilter, collect_pairs
from kdci.mining.kps.recount import (
    CandidateEmitter,
    CandidateTable,
    Recounter,
    RecountStream,
    collect_candidates,
)
from kdci.mining.kps.sizing import PairPlan, SubsetPartition
from kdci.mining.kps.stream import SubsetStream, recode_rows
from kdci.mining.level_wise.pair_matrix import PairMatrix
from kdci.readers.source import BatchCallbacks
from kdci.results.executor import MinerExecutor
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources


class CountedSubsets(NamedTuple):
    """A superset of the frequent subsets in `partition`."""

    partition: SubsetPartition
    keys: Buffer
    counts: Buffer  # a uint32 for each key
    max_error: int = 0  # the amount by which a count may be too low


class PairPass:
    """Counts the pairs of the rows that have the required items, in a matrix that threads share."""

    def __init__(
        self, plan: PairPlan, item_table: ItemTable, recoding: Buffer, n_required: int
    ) -> None:
        self._plan = plan
        self._recoding = recoding
        self._n_required = n_required
        self.matrix = PairMatrix(
            item_table, 0, item_table.n_columns, plan.n_bytes // 4 if plan.is_hashed else 0
        )
        self.n_deferred = 0

    def run(
        self, scan_rows: Callable[[BatchCallbacks], None], n_threads: int, spare_bytes: int
    ) -> None:
        counters = self.matrix.create_counters(n_threads, spare_bytes)
        deferred_by_thread = [0] * n_threads

        def add_batch(thread_index: int, batch: TransactionBatch) -> None:
            deferred_by_thread[thread_index] += recode_rows(
                batch, self._recoding, self._n_required, self._plan.pairs.max_row_length
            )
            counters[thread_index].add_batch(batch)

        scan_rows([partial(add_batch, thread_index) for thread_index in range(n_threads)])
        self.matrix.merge_counters()
        self.n_deferred = sum(deferred_by_thread)

    def create_filter(self, min_count: int) -> PairFilter:
        return PairFilter(self.matrix, min_count - self.n_deferred)

    def collect_candidates(self, min_count: int) -> CountedSubsets:
        """Return the candidate pairs. The plan must not be hashed."""
        pairs = self._plan.pairs
        keys, counts = collect_pairs(self.matrix, min_count - self.n_deferred, pairs.item_bits)
        return CountedSubsets(pairs, keys, counts, self.n_deferred)


class CountingPass:
    """One KPS pass, with a counter and a stream for each partition and thread."""

    def __init__(
        self,
        partitions: list[SubsetPartition],
        n_threads: int,
        recoding: Buffer | None,
        resources: Resources,
        pair_filter: PairFilter | None = None,
    ) -> None:
        self.partitions = partitions
        self._counters: list[list[KpsCounter]] = []
        self.streams: list[list[SubsetStream]] = []
        for partition in partitions:
            counters = [partition.create_counter(resources.budget) for _ in range(n_threads)]
            self._counters.append(counters)
            self.streams.append(
                [
                    SubsetStream(
                        counter,
                        partition,
                        recoding,
                        partition.max_row_length,
                        partition.credits,
                        pair_filter,
                    )
                    for counter in counters
                ]
            )
        self._resources = resources

    def collect_candidates(
        self, min_count: int
    ) -> tuple[list[CountedSubsets], list[SubsetPartition]]:
        """Return the candidates, and the partitions left out for possible false negatives."""
        candidates, failed = [], []
        for partition in self.partitions:
            counters, streams = self._counters.pop(0), self.streams.pop(0)
            decrement = sum(counter.decrement for counter in counters)
            n_deferred = sum(stream.n_deferred for stream in streams)
            max_error, n_candidates = decrement + n_deferred, None
            if max_error < min_count:
                keys, counts = collect_candidates(counters, min_count - max_error)
                candidates.append(CountedSubsets(partition, keys, counts, max_error))
                n_candidates = counts.capacity // 4
            else:
                failed.append(partition)
            self._resources.step_log.record(
                "KPS pass",
                k=partition.k,
                partition=partition.partition_index + 1,
                partitions=partition.n_partitions,
                threads=len(counters),
                subsets=sum(stream.n_streamed for stream in streams),
                max_counters=partition.n_counters,
                counters=max(counter.n_counters for counter in counters),
                decrement=decrement,
                deferred_transactions=n_deferred,
                candidates=n_candidates,
            )
        return candidates, failed


def create_consumers(
    streams: Sequence[Sequence[SubsetStream]],
) -> list[Callable[[TransactionBatch], None]]:
    """Return one batch consumer per thread. `streams` is indexed by partition, then by thread."""

    def add_to_streams(thread_streams: Sequence[SubsetStream], batch: TransactionBatch) -> None:
        for stream in thread_streams:
            stream.add_batch(batch)

    return [
        partial(add_to_streams, thread_streams) for thread_streams in zip(*streams, strict=True)
    ]


def create_recount_stream(
    recounter: Recounter,
    partition: SubsetPartition,
    table: CandidateTable,
    n_items: int,
    pair_filter: PairFilter | None = None,
) -> RecountStream:
    max_length = sizing.get_max_enumerated_length(partition.k, table.n_slots, n_items)
    return RecountStream(recounter, partition, max_length, pair_filter)


def emit_frequent_subsets(
    subsets: CountedSubsets,
    item_table: ItemTable,
    required_items: tuple[int, ...],
    executor: MinerExecutor,
) -> None:
    executor.run(
        lambda emitter: CandidateEmitter(emitter, subsets, item_table, required_items),
        range(1),
        1,
        lambda _: "emitting",
    )
