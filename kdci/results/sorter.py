"""Sorts results within the memory budget, optionally keeping only the top k."""

from itertools import batched, islice

from kdci.datatypes.histogram import LengthHistogram
from kdci.datatypes.options import ALL_RESULTS
from kdci.results.capacity import check_capacity
from kdci.results.consumer import ResultConsumer
from kdci.results.executor import MinerExecutor
from kdci.results.sink import Sink
from kdci.results.sort_keys import SortedResultEmitter, SortKeyCodec, SortKeySink
from kdci.runtime import quotas
from kdci.runtime.budget import KIB, MIB
from kdci.runtime.external_sort import KeyRanges, RunMerger, RunWriter, iter_runs, sample_keys
from kdci.runtime.resources import Resources

# Larger runs do not fit the CPU cache during sorting.
MAX_RUN_SIZE = 2 * MIB
READ_SIZE = 16 * KIB
MIN_RECORD_SIZE = 24
# The results of one key range must fit the queue while earlier ranges are written.
MAX_RANGE_SIZE = 512 * KIB
SAMPLES_PER_RANGE = 8


class Sorter(ResultConsumer):
    """Keeps the first `limit` results by "length", "count" or a measure."""

    def __init__(self, by: str, limit: int, max_length: int, executor: MinerExecutor) -> None:
        resources, self._consumer = executor.resources, executor.consumer
        self._free_space = resources.temp_dir.get_free_space()
        self._codec = SortKeyCodec(executor.schema, executor.catalog, max_length, by)
        self._limit = limit
        self._resources = resources
        self._run_size = min(MAX_RUN_SIZE, resources.budget.get_quota(quotas.SORT_RUN))
        self._resident_limit = resources.budget.reserve(
            resources.budget.get_quota(quotas.SORTED_RUNS)
        )
        self.clear()

    def clear(self) -> None:
        self._spool = self._resources.create_spool(self._resident_limit)
        self._run_writers: list[RunWriter] = []

    def create_sinks(self, n_sinks: int) -> list[Sink]:
        # The extra result shows whether the limit falls inside a tie.
        self._run_writers.append(RunWriter(self._spool, self._run_size, self._limit + 1))
        return [SortKeySink(self._codec, self._run_writers[-1]) for _ in range(n_sinks)]

    def get_bytes_per_thread(self, resources: Resources) -> int:
        return 5 * self._run_size + 200 * KIB

    def check_size(self, histogram: LengthHistogram) -> None:
        if self._limit == ALL_RESULTS:
            if self._consumer:
                self._consumer.check_size(histogram)
            free_bytes = self._free_space + self._resident_limit
            check_capacity(histogram, free_bytes, "sorting", lambda _: MIN_RECORD_SIZE)

    def emit_sorted(self, executor: MinerExecutor) -> tuple[int, bool]:
        """Emit the results in order. Return the last count, and whether the limit splits a tie."""
        resources = self._resources
        n_threads = min(len(self._run_writers), executor.n_threads) or 1
        resources.distribute_items(self._run_writers, [RunWriter.finish] * n_threads)
        read_size = max(READ_SIZE, self._codec.max_key_size)
        fan_in = max(resources.budget.get_quota(quotas.SORT_MERGE) // read_size, 2)
        n_passes = 1
        while len(runs := list(islice(iter_runs(self._spool), fan_in + 1))) > fan_in:
            self._merge_runs(max(fan_in // n_threads, 2), read_size, n_threads)
            n_passes += 1
        ranges, n_mergers = self._split_runs(runs, read_size, executor)
        miners = executor.run(
            lambda emitter: SortedResultEmitter(emitter, self._codec, ranges, self._limit),
            range(ranges.n_ranges),
            n_mergers,
            lambda _: "merging",
        )
        resources.step_log.record(
            "sort",
            bytes=self._spool.size,
            on_disk=self._spool.bytes_on_disk,
            merges=n_passes,
            key_ranges=ranges.n_ranges,
        )
        self.clear()
        return max((miner.last_count, miner.is_tied) for miner in miners)

    def _split_runs(
        self, runs: list[tuple[int, int]], read_size: int, executor: MinerExecutor
    ) -> tuple[KeyRanges, int]:
        """Divide the last merge by sampled keys. Return the ranges, and the threads that fit."""
        spool, key_size = self._spool, self._codec.max_key_size
        # Half of the quota is for the threads' read buffers, and half for the ranges.
        memory_limit = self._resources.budget.get_quota(quotas.SORT_MERGE) // 2
        n_runs = max(len(runs), 1)
        n_threads = min(executor.n_threads, max(memory_limit // (n_runs * (key_size + 64)), 1))
        read_size = max(min(read_size, memory_limit // (n_runs * n_threads) - 64), key_size)
        range_size = min(MAX_RANGE_SIZE, executor.get_queue_size(n_threads) // (8 * n_threads) + 1)
        # A sample is a tuple of Python integers, which is up to 6 times as large as its key.
        bytes_per_range = 8 * n_runs + SAMPLES_PER_RANGE * 6 * key_size
        n_ranges = min(spool.size // range_size, memory_limit // bytes_per_range)
        if self._limit != ALL_RESULTS or min(n_threads, n_ranges) < 2:
            return KeyRanges(spool, runs, [], read_size), n_threads
        stride = spool.size // (n_ranges * SAMPLES_PER_RANGE) + 1
        samples: list[tuple[int, ...]] = []

        def sample_run(index: int) -> None:
            # Staggered offsets keep similar runs from yielding similar samples.
            samples.extend(
                sample_keys(spool, runs[index], read_size, stride * index // n_runs, stride)
            )

        self._resources.distribute_items(
            range(n_runs), [sample_run] * n_threads, "sampling", n_runs
        )
        splitters = sorted(samples)[SAMPLES_PER_RANGE::SAMPLES_PER_RANGE]
        ranges = KeyRanges(spool, runs, splitters, read_size)
        self._resources.distribute_items(
            range(n_runs), [ranges.split_run] * n_threads, "dividing runs", n_runs
        )
        return ranges, n_threads

    def _merge_runs(self, fan_in: int, read_size: int, n_threads: int) -> None:
        spool, merged = self._spool, self._resources.create_spool()
        self._resources.step_log.progress = lambda: f"sorting: {merged.size / spool.size:.0%}"
        self._resources.distribute_items(
            map(list, batched(iter_runs(spool), fan_in, strict=False)),
            [lambda runs: RunMerger(spool, runs, read_size).merge_into(merged)] * n_threads,
        )
        self._spool = merged
