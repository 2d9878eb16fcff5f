"""Runs miners on threads, delivers their results in order to a consumer, and counts them."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import islice
from typing import NamedTuple

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import ItemsetType
from kdci.datatypes.histogram import LengthHistogram, RecordSizeCount, count_record_itemsets
from kdci.datatypes.options import NO_LIMIT
from kdci.datatypes.schema import ITEMSETS, ResultSchema
from kdci.errors import Message, option
from kdci.results.capacity import CapacityError
from kdci.results.consumer import OutputSizeEstimate, ResultConsumer
from kdci.results.emitter import Emitter, Miner, PrefixEmitter
from kdci.results.scheduler import Scheduler
from kdci.results.sink import Sink
from kdci.results.top_k import TopKThreshold
from kdci.runtime import quotas
from kdci.runtime.budget import KIB
from kdci.runtime.resources import Resources
from kdci.runtime.threads import run_jobs
from kdci.storage.database import Prefix
from kdci.text import format_quantity

# An itemset with fewer items has too few subsets, and rules, to fill a disk.
MIN_CHECKED_LENGTH = 14
# This many subset lengths of a long itemset already exceed the capacity of any disk.
MAX_CHECKED_LENGTHS = 64


class SearchConstraints(NamedTuple):
    """Specifies which itemsets the miners emit."""

    min_count: int = 1
    lengths: range = range(NO_LIMIT + 1)
    itemset_type: ItemsetType = ItemsetType.ALL
    top_k: TopKThreshold | None = None
    # If not empty, miners may omit an itemset that has no frequent extension by these items.
    anchor_items: tuple[int, ...] = ()
    # Whether every subset of a result with the required items and a valid length is a result.
    emits_subsets: bool = False
    n_required: int = 0
    # Suggested in the message of a CapacityError.
    hint: Message = t"a higher support or {option('max_length')}"


class MinerExecutor:
    def __init__(
        self,
        consumer: ResultConsumer | None,
        catalog: ItemCatalog,
        resources: Resources,
        schema: ResultSchema = ITEMSETS,
    ) -> None:
        self.catalog = catalog
        self.size_estimate = (
            consumer.start(catalog, resources) if consumer else OutputSizeEstimate(catalog.labels)
        )
        self.constraints = SearchConstraints()
        self.output_buffer_size = resources.tuning.output_buffer_size
        self.histogram = LengthHistogram()
        self.n_requeued = 0
        self.consumer = consumer
        self.resources = resources
        self.schema = schema
        self._sinks: list[Sink] = []
        self._n_acquired_sinks = 0
        self._checked_count = 1 << MIN_CHECKED_LENGTH
        # Called with the current histogram, several times per second while miners run.
        self.on_progress: Callable[[LengthHistogram], None] | None = None

    @property
    def min_count(self) -> int:
        return max(
            self.constraints.min_count,
            self.constraints.top_k.count if self.constraints.top_k else 0,
        )

    @property
    def min_length(self) -> int:
        return self.constraints.lengths.start

    @property
    def max_length(self) -> int:
        return self.constraints.lengths.stop - 1

    @property
    def bytes_per_thread(self) -> int:
        """The estimated memory of one thread's emitter and sinks."""
        sinks = self.consumer.get_bytes_per_thread(self.resources) if self.consumer else 0
        return sinks + 100 * KIB + 8 * len(self.catalog.labels)

    @property
    def n_threads(self) -> int:
        """The thread count for miners with negligible memory of their own."""
        resources = self.resources
        return resources.fit_thread_count(
            resources.budget.get_quota(quotas.WORKER_THREADS), self.bytes_per_thread
        )

    def with_constraints(self, constraints: SearchConstraints) -> MinerExecutor:
        """Return a copy with other `constraints` that shares the consumer and the histogram."""
        other = copy(self)
        other.constraints = constraints
        return other

    def with_consumer(self, consumer: ResultConsumer | None) -> MinerExecutor:
        """Return a new executor for `consumer`, with the same schema and its own histogram."""
        return MinerExecutor(consumer, self.catalog, self.resources, self.schema)

    def restart(self) -> None:
        """Discard all results, for a search that restarts with a lower threshold."""
        self.histogram, self._sinks = LengthHistogram(), []
        if self.consumer:
            self.consumer.clear()

    def with_length_above(self, length: int) -> MinerExecutor:
        lengths = range(max(self.min_length, length + 1), self.constraints.lengths.stop)
        return self.with_constraints(self.constraints._replace(lengths=lengths))

    def emit_prefix(self, prefix: Prefix) -> None:
        if len(prefix.items) in self.constraints.lengths:
            self.run(
                lambda emitter: PrefixEmitter(emitter, prefix), range(1), 1, lambda _: "emitting"
            )

    def acquire_sinks(self, n_sinks: int) -> list[Sink]:
        """Return sinks for one thread. Runs reuse them to avoid mapping their buffers again."""
        if not self.consumer:
            return []
        start, self._n_acquired_sinks = self._n_acquired_sinks, self._n_acquired_sinks + n_sinks
        if start == len(self._sinks):
            self._sinks += self.consumer.create_sinks(n_sinks)
        return self._sinks[start : start + n_sinks]

    def check_subset_capacity(self, n_items: int, n_extensions: int) -> None:
        """Check that the subsets of a record fit. Called for each new maximum record length."""
        length, n_fixed = n_items + n_extensions, self.constraints.n_required
        if self.consumer and self.constraints.emits_subsets and length >= MIN_CHECKED_LENGTH:
            limits = self.min_length, self.max_length
            subsets = count_record_itemsets(n_fixed, length - n_fixed, *limits)
            histogram = LengthHistogram()
            histogram.add(
                ((size, 0, n) for size, n in islice(subsets, MAX_CHECKED_LENGTHS)), *limits
            )
            self.check_size(histogram)

    def check_size(self, histogram: LengthHistogram) -> None:
        if self.consumer:
            try:
                self.consumer.check_size(histogram)
            except CapacityError as error:
                raise CapacityError(t"{error}; try {self.constraints.hint}") from None

    def add_to_histogram(self, size_counts: Iterable[RecordSizeCount]) -> None:
        self.histogram.add(size_counts, self.min_length, self.max_length)

    def get_queue_size(self, n_threads: int) -> int:
        """Return the byte limit for batches that are queued for delivery."""
        return min(
            self.resources.budget.get_quota(quotas.RESULT_QUEUE),
            n_threads * self.resources.tuning.max_queued_bytes,
        )

    def run[M: Miner](
        self,
        create_miner: Callable[[Emitter], M],
        tasks: range,
        n_threads: int,
        describe_activity: Callable[[Sequence[M]], str],
    ) -> list[M]:
        """Mine the root's children in `tasks`, with one miner per thread, and return the miners."""
        resources = self.resources
        scheduler = Scheduler(
            resources.budget, tasks.start, tasks.stop, n_threads, self.get_queue_size(n_threads)
        )
        self._n_acquired_sinks = 0
        miners = [create_miner(Emitter(self, scheduler)) for _ in range(n_threads)]

        def snapshot_histogram() -> LengthHistogram:
            histogram = self.histogram.copy()
            for miner in miners:
                histogram.add(miner.emitter.get_record_counts(), self.min_length, self.max_length)
            return histogram

        def format_progress() -> str:
            return (
                f"{describe_activity(miners)}, "
                f"{format_quantity(snapshot_histogram().total(), self.schema.noun)}"
            )

        def on_tick() -> None:
            resources.step_log.progress = format_progress  # a lookahead replaces it
            resources.step_log.tick()
            scheduler.request_head_split()
            if self.consumer or self.on_progress:
                histogram = snapshot_histogram()
                if (result_count := histogram.total()) > self._checked_count:
                    self._checked_count = result_count + result_count // 4
                    self.check_size(histogram)
                if self.on_progress:
                    self.on_progress(histogram)

        try:
            run_jobs([miner.run_tasks for miner in miners], scheduler.stop, on_tick)
        finally:
            resources.step_log.progress = lambda: "working"
            for miner in miners:
                self.add_to_histogram(miner.emitter.get_record_counts())
        self.n_requeued = scheduler.n_requeued
        return miners
