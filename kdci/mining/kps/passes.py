"""Algorithm 1 of the k-itemset paper, pruned by pairs and hash-partitioned to fit the budget."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from itertools import chain

from kdci.datatypes.config import JobConfig
from kdci.datatypes.transactions import TransactionBatch
from kdci.errors import option
from kdci.mining.kps import sizing
from kdci.mining.kps.counting import (
    CountedSubsets,
    CountingPass,
    PairPass,
    create_consumers,
    create_recount_stream,
    emit_frequent_subsets,
)
from kdci.mining.kps.pair_filter import PairFilter
from kdci.mining.kps.recount import CandidateTable, Recounter
from kdci.mining.kps.sizing import PairPlan, SubsetPartition
from kdci.mining.kps.stream import SubsetStream, build_recoding
from kdci.readers.source import BatchCallbacks, Source
from kdci.results.executor import MinerExecutor, SearchConstraints
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.storage.database import choose_scan_thread_count, scan_rows
from kdci.storage.first_scan import ScanOptions, ScanResult, run_first_scan
from kdci.storage.rescan import Rescanner

RAW_BITS = 32
# Rows of a source that cannot be reread, such as a pipe, spill to disk above this size.
MAX_RESIDENT_ROW_BYTES = 8 * MIB


def get_subset_sizes(config: JobConfig) -> list[int]:
    """Return the sizes of the subsets to stream, which exclude the required items."""
    n_required = len({*config.required_items})
    return [k - n_required for lengths in config.lengths for k in lengths if k >= n_required]


def scan_for_kps(
    source: Source,
    config: JobConfig,
    resources: Resources,
    batch_callbacks: Sequence[Callable[[TransactionBatch], None]] = (),
) -> ScanResult:
    quota = min(quotas.KPS_PASS, (quotas.PLAN, MAX_RESIDENT_ROW_BYTES / resources.budget.limit))
    return run_first_scan(
        source, config, resources, ScanOptions(not source.can_reread, quota, True, batch_callbacks)
    )


def plan_subset_partitions(
    lengths: Mapping[int, int], n_items: int, min_count: int, config: JobConfig
) -> list[SubsetPartition]:
    partitions = [
        sizing.plan_from_lengths(k, lengths, n_items, min_count) for k in get_subset_sizes(config)
    ]
    return [partition for partition in partitions if partition.stream_length]


class KpsMiner:
    """Runs the first pass on construction, and the remaining passes in `mine`."""

    def __init__(self, source: Source, config: JobConfig, resources: Resources) -> None:
        self._source = source
        self._config = config
        self._resources = resources
        first_pass = self._create_first_pass()
        self.scan = scan_for_kps(
            source, config, resources, create_consumers(first_pass.streams) if first_pass else ()
        )
        self._pair_filter: PairFilter | None = None
        self._raw_candidates = None
        if first_pass and not self.scan.overflowed:
            candidates, failed = first_pass.collect_candidates(self.scan.statistics.min_count)
            self._raw_candidates = None if failed else candidates

    def mine(self, executor: MinerExecutor) -> None:
        scan, resources = self.scan, self._resources
        self._executor = executor.with_constraints(SearchConstraints(scan.statistics.min_count))
        required_items = scan.catalog.find_items(self._config.with_)
        if required_items is None or not len(scan.catalog.labels):
            return
        self._rescanner = (
            Rescanner(self._source, scan, self._config.max_transaction, resources)
            if self._source.can_reread
            else None
        )
        self._item_table = item_table = (self._rescanner or scan.database).item_table
        self._recoding = build_recoding(item_table, required_items)
        self._scan_bytes_per_thread = 12 * self._recoding.capacity // 4
        self._required_items = required_items
        if self._raw_candidates is not None:
            self._recount_candidates(self._raw_candidates, RAW_BITS)
            return
        memory_limit = resources.budget.get_quota(quotas.KPS_COUNTERS)
        statistics = scan.lengths, item_table.n_columns, scan.statistics.min_count
        partitions = plan_subset_partitions(*statistics, self._config)
        sizing.check_stream_length(partitions, memory_limit, item_table.n_entries)
        if pair_plan := sizing.plan_pair_pass(partitions, *statistics, memory_limit):
            partitions = self._count_pairs(pair_plan, partitions)
        self._count_partitions(partitions, memory_limit)

    def _count_pairs(
        self, plan: PairPlan, partitions: list[SubsetPartition]
    ) -> list[SubsetPartition]:
        """Build the pair filter, and return the `partitions` that are still to be streamed."""
        min_count, resources = self.scan.statistics.min_count, self._resources
        pair_pass = PairPass(plan, self._item_table, self._recoding, len({*self._required_items}))
        # The threads also get the quota of the recount, which does not run at the same time.
        spare_bytes = sum(map(resources.budget.get_quota, (quotas.KPS_COUNTERS, quotas.KPS_PASS)))
        spare_bytes -= plan.n_bytes
        n_threads = self._choose_thread_count(spare_bytes, 0)
        spare_bytes = max(spare_bytes - n_threads * self._scan_bytes_per_thread, 0)
        pair_pass.run(partial(self._scan_rows, activity="counting pairs"), n_threads, spare_bytes)
        resources.step_log.record(
            "pair counts",
            counters=pair_pass.matrix.n_cells,
            hashed=plan.is_hashed,
            deferred_transactions=pair_pass.n_deferred,
        )
        self._pair_filter = pair_pass.create_filter(min_count)
        candidates = []
        if not plan.is_hashed and plan.pairs in partitions:
            candidates.append(pair_pass.collect_candidates(min_count))
            partitions = [partition for partition in partitions if partition != plan.pairs]
        del pair_pass
        self._emit_or_recount(candidates)
        filtered = (
            sizing.plan_filtered(partition, self._pair_filter, plan.pairs.max_row_length)
            for partition in partitions
        )
        return [partition for partition in filtered if partition.n_counters]

    def _count_partitions(
        self, unsplit_partitions: list[SubsetPartition], memory_limit: int
    ) -> None:
        pending = [
            partition
            for unsplit in unsplit_partitions
            for partition in unsplit.split_into(unsplit.choose_partition_count(memory_limit))
        ]
        while pending:
            partitions = [pending.pop(0)]
            while (
                pending
                and sum(partition.n_bytes for partition in (*partitions, pending[0]))
                <= memory_limit
            ):
                partitions.append(pending.pop(0))
            candidates, failed = self._find_candidates(partitions, memory_limit)
            pending += [half for partition in failed for half in partition.split_in_half()]
            self._emit_or_recount(candidates)

    def _create_first_pass(self) -> CountingPass | None:
        """Return a KPS pass to run during the first scan, if --longest is set and it fits."""
        config, resources = self._config, self._resources
        if config.longest is None or config.support is None or config.required_items:
            return None
        support = Fraction(config.support.numerator, config.support.denominator)
        partitions = [
            sizing.plan_from_length_limit(k, config.longest, support, RAW_BITS)
            for k in get_subset_sizes(config)
            if k <= config.longest
        ]
        memory_limit = resources.budget.get_quota(quotas.KPS_COUNTERS)
        n_bytes = sum(partition.n_bytes for partition in partitions)
        if (
            not partitions
            or n_bytes > memory_limit
            or any(partition.choose_partition_count(memory_limit) > 1 for partition in partitions)
        ):
            resources.step_log.record(
                "choice",
                next="first scan",
                reason=f"{option('longest').format_flag()} requires too many counters",
            )
            return None
        n_threads = resources.fit_thread_count(
            memory_limit, n_bytes, self._source.choose_scan_thread_count(resources)
        )
        return CountingPass(partitions, n_threads, None, resources)

    def _choose_thread_count(self, memory_limit: int, bytes_per_thread: int) -> int:
        resources = self._resources
        if self._source.can_reread:
            max_threads = self._source.choose_scan_thread_count(resources)
        else:
            max_threads = choose_scan_thread_count(self.scan.database.rows, resources)
        return resources.fit_thread_count(
            memory_limit, bytes_per_thread + self._scan_bytes_per_thread, max_threads
        )

    def _scan_rows(self, consumers: BatchCallbacks, activity: str) -> None:
        if self._rescanner:
            self._rescanner.scan(consumers, self._resources)
        else:
            scan_rows(self.scan.database.rows, consumers, self._resources, activity)

    def _scan_into_streams(self, streams: Sequence[Sequence[SubsetStream]], activity: str) -> None:
        try:
            self._scan_rows(create_consumers(streams), activity)
        finally:
            # After a failure, a single batch could keep another thread running for minutes.
            for stream in chain.from_iterable(streams):
                stream.stop()

    def _find_candidates(
        self, partitions: list[SubsetPartition], memory_limit: int
    ) -> tuple[list[CountedSubsets], list[SubsetPartition]]:
        n_threads = self._choose_thread_count(
            memory_limit, sum(partition.n_bytes for partition in partitions)
        )
        counting_pass = CountingPass(
            partitions, n_threads, self._recoding, self._resources, self._pair_filter
        )
        self._scan_into_streams(counting_pass.streams, "streaming subsets")
        return counting_pass.collect_candidates(self.scan.statistics.min_count)

    def _emit_or_recount(self, candidates: list[CountedSubsets]) -> None:
        """Emit the frequent `candidates`, with another pass only for counts that are not exact."""
        for subsets in candidates:
            if not subsets.max_error:
                self._emit_subsets(subsets)
        candidates[:] = [subsets for subsets in candidates if subsets.max_error]
        self._recount_candidates(candidates, 0)

    def _emit_subsets(self, subsets: CountedSubsets) -> None:
        emit_frequent_subsets(subsets, self._item_table, self._required_items, self._executor)

    def _recount_candidates(self, candidates: list[CountedSubsets], raw_bits: int) -> None:
        """Count and emit `candidates`, which are removed from the list to free their memory."""
        resources, item_table, executor = self._resources, self._item_table, self._executor
        tables = []
        while candidates:
            partition, keys = candidates.pop(0)[:2]
            if keys.capacity:
                partition = partition._replace(item_bits=item_table.n_columns.bit_length())
                table = CandidateTable(keys, partition, item_table, self._recoding, raw_bits)
                tables.append((partition, table))
            del keys
        if not tables:
            return
        n_candidates = sum(len(table) for _, table in tables)
        n_threads = self._choose_thread_count(
            resources.budget.get_quota(quotas.KPS_PASS),
            sum(4 * table.n_slots for _, table in tables),
        )
        recounters = [[Recounter(table) for _ in range(n_threads)] for _, table in tables]
        self._scan_into_streams(
            [
                [
                    create_recount_stream(
                        recounter, partition, table, item_table.n_columns, self._pair_filter
                    )
                    for recounter in thread_recounters
                ]
                for (partition, table), thread_recounters in zip(tables, recounters, strict=True)
            ],
            "recounting candidates",
        )
        n_before = executor.histogram.total()
        for (partition, _), (total, *others) in zip(tables, recounters, strict=True):
            for other in others:
                total.merge_counts(other.slot_counts)
            self._emit_subsets(CountedSubsets(partition, *total.collect_counts()))
        resources.step_log.record(
            "recount", candidates=n_candidates, frequent=executor.histogram.total() - n_before
        )
