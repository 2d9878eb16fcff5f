"""Passes the results of an analysis to its consumer, optionally sorted or limited to the top k."""

from collections.abc import Callable
from typing import NamedTuple

from kdci.datatypes.options import ALL_RESULTS, NO_LIMIT
from kdci.datatypes.statistics import RunSummary
from kdci.results.executor import MinerExecutor
lazy from kdci.results.sorter import Sorter


class Ordering(NamedTuple):
    top: int | None = None  # the number of top-ranked results to keep
    by: str = "count"  # the ranking key: "count" or a measure
    sort: str | None = None  # the final order: "count" or "length"
    max_length: int = NO_LIMIT  # of any result
    raises_min_count: bool = False  # report the count of the last top result as the minimum count


def emit_in_order(
    mine: Callable[[MinerExecutor], None],
    ordering: Ordering,
    executor: MinerExecutor,
    summary: RunSummary,
) -> RunSummary:
    """Run `mine` through a sorter for each of `top` and `sort`, and complete `summary`."""
    top, consumer = ordering.top, executor.consumer
    limit = min(filter(None, (top, consumer.max_results if consumer else None)), default=None)
    stages = [(ordering.by, limit)] if limit else []
    stages += [(ordering.sort, ALL_RESULTS)] if consumer and ordering.sort else []
    sorters = [Sorter(by, n_kept, ordering.max_length, executor) for by, n_kept in stages]
    executors = [*(executor.with_consumer(sorter) for sorter in sorters), executor]
    mine(executors[0])
    cutoffs = [
        sorter.emit_sorted(next_executor)
        for sorter, next_executor in zip(sorters, executors[1:], strict=True)
    ]
    n_submitted = min(executors[0].histogram.total(), top or ALL_RESULTS) if sorters else 0
    if top and top == limit == executor.histogram.total():
        last_count, is_tied = cutoffs[0]
        summary = summary._replace(is_tied=is_tied)
        if ordering.raises_min_count:
            summary = summary._replace(statistics=summary.statistics._replace(min_count=last_count))
    return summary._replace(n_submitted=n_submitted)
