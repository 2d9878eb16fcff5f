"""Stores mined itemsets for replay and for subset count lookup."""

from collections.abc import Callable, Iterator
from functools import partial

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.histogram import LengthHistogram
from kdci.errors import ResourceError
from kdci.mining.subsets.count_store import (
    BYTES_PER_TAG,
    MAX_ITEMSET_LENGTH,
    CountStore,
    RegionLoader,
    get_packed_word_count,
)
from kdci.results.capacity import CapacityError, check_capacity
from kdci.results.consumer import ResultConsumer
from kdci.results.emitter import Emitter
from kdci.results.executor import MinerExecutor
from kdci.results.recording import Recording, Replayer
from kdci.results.sink import RowSink, Sink
from kdci.runtime import quotas
from kdci.runtime.budget import KIB
from kdci.runtime.resources import Resources

# Loading fewer keys takes less time than starting a thread.
MIN_KEYS_PER_THREAD = 20_000
BATCHES_PER_TASK = 8
# With 10^9 itemsets, tags collide for 1 seed in 100 if counts have 24 bits.
MAX_SEED_ATTEMPTS = 20
# The fraction of the cache's slots that the lookups of one range of batches should fill.
CACHE_LOAD_FACTOR = 0.55
# Reading one bucket from disk takes as long as reading this many bytes sequentially.
RANDOM_READ_SIZE = 4 * KIB


class ItemsetStore(ResultConsumer):
    """Records the itemsets mined into `executor`, for `build_count_store` and `replay`.

    `clear` discards them and replaces `executor`.
    """

    def __init__(
        self,
        catalog: ItemCatalog,
        resources: Resources,
        check_results: Callable[[LengthHistogram], None] = lambda _: None,
    ) -> None:
        """`check_results` receives the itemset histogram, and raises to reject derived results."""
        self._check_results = check_results
        self._free_bytes = resources.temp_dir.get_free_space() + resources.budget.limit
        self._catalog = catalog
        self._resources = resources
        self._resident_limit = resources.budget.reserve(
            resources.budget.get_quota(quotas.RECORDED_ITEMSETS)
        )
        self.clear()

    def clear(self) -> None:
        self._recording = Recording(self._resources.create_spool(self._resident_limit))
        self.executor = MinerExecutor(self, self._catalog, self._resources)

    def close(self) -> None:
        del self._recording, self.executor

    def create_sink(self) -> Sink:
        return self._recording.create_sink()

    def get_bytes_per_thread(self, resources: Resources) -> int:
        return 400 * KIB

    def check_size(self, histogram: LengthHistogram) -> None:
        if any(length > MAX_ITEMSET_LENGTH for _, length, _ in histogram.iter_result_counts()):
            raise CapacityError(
                f"an itemset longer than {MAX_ITEMSET_LENGTH} items cannot fit the count store"
            )
        check_capacity(
            histogram,
            self._free_bytes,
            "the counts of subsets",
            lambda _: BYTES_PER_TAG,
        )
        self._check_results(histogram)

    def build_count_store(self, has_packed_keys: bool, max_count: int = 0) -> CountStore:
        """Return the itemset counts. An exact lookup of an absent itemset needs `has_packed_keys`.

        `max_count` defaults to the number of transactions.
        """
        resources, by_length = self._resources, self.executor.histogram.get_counts_by_length()
        n_items, n_keys = len(self._catalog.labels), sum(by_length)
        for seed in range(MAX_SEED_ATTEMPTS):
            store = CountStore(
                resources.create_spool(),
                n_keys,
                n_items,
                get_packed_word_count(n_items, len(by_length) - 1) if has_packed_keys else 0,
                max_count or self._catalog.n_transactions,
                resources.budget.get_quota(quotas.SUBSET_COUNTS),
                seed,
            )
            if all(map(partial(self._load_region, store), range(store.n_regions))):
                resources.step_log.record(
                    "count store",
                    itemsets=n_keys,
                    regions=store.n_regions,
                    bytes_on_disk=store.spool.size,
                )
                return store
            del store
        raise ResourceError(
            f"cannot store the counts of {n_keys:,} itemsets: "
            f"tag collision or region overflow with all {MAX_SEED_ATTEMPTS} hash seeds"
        )

    def replay[S: RowSink](
        self,
        create_sink: Callable[[Emitter], S],
        executor: MinerExecutor,
        activity: str,
        batches: range | None = None,
    ) -> list[S]:
        """Replay the itemsets in order into sinks that emit to `executor`. Return the sinks."""
        sinks: list[S] = []

        def create_miner(emitter: Emitter) -> Replayer:
            sinks.append(create_sink(emitter))
            return Replayer(emitter, self._recording, sinks[-1])

        executor.run(
            create_miner,
            range(self._recording.n_batches) if batches is None else batches,
            executor.n_threads
            if self.executor.histogram.total() > MIN_KEYS_PER_THREAD // 10
            else 1,
            lambda _: activity,
        )
        return sinks

    def iter_cached_batches(
        self, store: CountStore, create_requester: Callable[[], RowSink]
    ) -> Iterator[range]:
        """Yield consecutive ranges of batches, each while its counts are in memory.

        If `store` is on disk, requesters add the sum keys that a range will look up to its cache,
        and one sequential pass reads them. Other keys are read and cached on first use.
        """
        if store.n_regions == 1:
            yield range(self._recording.n_batches)
            return
        request_limit = max_keys = CACHE_LOAD_FACTOR * store.replace_with_cache()
        requesters = [create_requester() for _ in range(self._get_thread_count())]
        start = n_ranges = 0
        while start < self._recording.n_batches:
            end = self._request_counts(store, requesters, start, request_limit)
            n_requested = store.n_cache_misses
            if n_requested * RANDOM_READ_SIZE >= store.spool.size:
                fill_part = partial(store.fill_cache, n_parts=len(requesters))
                self._resources.distribute_items(
                    range(len(requesters)), [fill_part] * len(requesters)
                )
            yield range(start, end)
            # Leave slots for the keys that are read on first use.
            request_limit = max_keys * (n_requested + 1) / (store.n_cache_misses + 1)
            start, n_ranges = end, n_ranges + 1
            store.clear_cache()
        self._resources.step_log.record("count cache", ranges=n_ranges)

    def _request_counts(
        self, store: CountStore, requesters: list[RowSink], start: int, request_limit: float
    ) -> int:
        """Replay batches from `start` until `request_limit` keys are cached. Return the end."""
        end = start

        def iter_batch_indices() -> Iterator[int]:
            nonlocal end
            while end < self._recording.n_batches and store.n_cache_misses < request_limit:
                end += 1
                yield end - 1

        self._resources.distribute_items(
            iter_batch_indices(), [partial(self._replay_batches, sink, 1) for sink in requesters]
        )
        return end

    def _get_thread_count(self) -> int:
        n_keys = self.executor.histogram.total()
        return min(self.executor.n_threads, 1 + n_keys // MIN_KEYS_PER_THREAD)

    def _replay_batches(self, sink: RowSink, n_batches: int, start: int) -> None:
        self._recording.replay_range(sink, start, start + n_batches)

    def _load_region(self, store: CountStore, region: int) -> bool:
        if region:
            store.spill_region()
        loaders = [RegionLoader(store) for _ in range(self._get_thread_count())]
        starts = range(0, self._recording.n_batches, BATCHES_PER_TASK)
        self._resources.distribute_items(
            starts,
            [partial(self._replay_batches, loader, BATCHES_PER_TASK) for loader in loaders],
            f"storing counts, region {region + 1} of {store.n_regions}",
            len(starts),
        )
        for loader in loaders:
            loader.finish()
        return not any(loader.has_failed for loader in loaders)
