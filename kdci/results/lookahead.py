"""Counts results ahead of the output, to reject an oversized result before it fills the disk."""

import time
from collections.abc import Callable
from copy import copy

from kdci.datatypes.histogram import LengthHistogram
from kdci.datatypes.options import NO_LIMIT
from kdci.errors import ResourceError, ResultTooLargeError
from kdci.results.capacity import CapacityError
from kdci.results.executor import MinerExecutor
from kdci.runtime import quotas

# Shorter runs have no lookahead.
LOOKAHEAD_DELAY_SECONDS = 1.0
MIN_RESULTS = 1 << 20
# Counting continues only while it is this many times faster than output, which bounds its cost.
MIN_SPEEDUP = 10


def add_lookahead(
    executor: MinerExecutor, search: Callable[[MinerExecutor], object]
) -> MinerExecutor:
    """Return a copy of `executor` that counts ahead with `search` once it has many results."""
    if executor.on_progress or not (executor.consumer and executor.constraints.emits_subsets):
        return executor
    other = copy(executor)
    other.on_progress = _Lookahead(executor, search).poll
    return other


class _AbandonedError(Exception):
    """Stops a count that is too slow."""


class _Lookahead:
    """`search` must emit, on one thread, a subset of the results that `executor` will receive."""

    def __init__(self, executor: MinerExecutor, search: Callable[[MinerExecutor], object]) -> None:
        self._executor, self._search, self._start_time = executor, search, time.monotonic()
        self._next_result_count: float = MIN_RESULTS

    def poll(self, emitted: LengthHistogram) -> None:
        """Start a count each time `emitted` has doubled, until one count completes."""
        executor, seconds = self._executor, time.monotonic() - self._start_time
        if seconds < LOOKAHEAD_DELAY_SECONDS:
            return
        if (result_count := emitted.total()) < self._next_result_count:
            return
        if executor.resources.budget.free < executor.resources.budget.get_quota(
            quotas.LOOKAHEAD_HEADROOM
        ):
            return  # allocations of the main search must not fail
        is_first = self._next_result_count == MIN_RESULTS
        self._next_result_count = 2 * result_count
        # A search without length limits finds a long itemset immediately, if one exists.
        if is_first and executor.constraints.emits_subsets and executor.max_length < NO_LIMIT:
            self._count_results(range(NO_LIMIT + 1), float("inf"))
        if self._count_results(
            executor.constraints.lengths, MIN_SPEEDUP * min(result_count, 2**100) / seconds
        ):
            self._next_result_count = float("inf")

    def _count_results(self, lengths: range, min_rate: float) -> bool:
        """Return whether the count completed at `min_rate` results per second or more."""
        executor, start_time = self._executor, time.monotonic()
        counter = _CountingExecutor(executor, lengths)

        def check_progress(histogram: LengthHistogram) -> None:
            if lengths == executor.constraints.lengths:
                executor.check_size(histogram)
            if histogram.total() < min_rate * (time.monotonic() - start_time):
                raise _AbandonedError

        counter.on_progress = check_progress
        try:
            self._search(counter)
        except CapacityError, ResultTooLargeError:
            raise
        except _AbandonedError, ResourceError, MemoryError:
            return False
        return True


class _CountingExecutor(MinerExecutor):
    def __init__(self, executor: MinerExecutor, lengths: range) -> None:
        resources = copy(executor.resources)
        resources.n_threads = 1
        super().__init__(None, executor.catalog, resources, executor.schema)
        self.constraints = executor.constraints._replace(lengths=lengths)
        self._executor = executor

    def check_subset_capacity(self, n_items: int, n_extensions: int) -> None:
        self._executor.check_subset_capacity(n_items, n_extensions)
