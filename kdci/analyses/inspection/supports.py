"""Counts frequent itemsets at decreasing supports until a timeout expires."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.labels import Labels
from kdci.datatypes.options import NO_LIMIT
from kdci.datatypes.support import Support
from kdci.mining.planner import mine_database
from kdci.results.executor import MinerExecutor, SearchConstraints
from kdci.runtime.resources import Resources
from kdci.runtime.step_log import StepLog
from kdci.storage.database import Prefix, TransactionDatabase
from kdci.storage.first_scan import ScanResult
from kdci.storage.rewrite import select_transactions

TIMEOUT_SECONDS = 2.5
MAX_SAMPLE_ENTRIES = 3_000_000
# Below this count, sampling noise produces too many false positives.
MIN_SAMPLED_COUNT = 10
MAX_ITEMSETS = 10**9
MAX_WIDTH_SAMPLE_ITEMS = 2000


class SupportTrial(NamedTuple):
    support: str
    min_count: int
    n_itemsets: int  # a lower bound unless `is_complete`
    n_bytes: int  # estimated size of the FIMI output
    is_sampled: bool
    is_complete: bool


class _TrialTimeoutError(Exception):
    """Stops a trial after TIMEOUT_SECONDS."""


class _TimeoutStepLog(StepLog):
    def __init__(self, parent_log: StepLog) -> None:
        super().__init__()
        self._parent_log = parent_log
        self._deadline = time.monotonic() + TIMEOUT_SECONDS

    def tick(self) -> None:
        self._parent_log.tick()
        if time.monotonic() > self._deadline:
            raise _TrialTimeoutError


def _iter_supports() -> Iterator[str]:
    yield from (f"{percent}%" for percent in (100, 90, 80, 70, 60, 50, 40, 30, 20, 10, 5, 2, 1))
    for n_zeros in range(9):
        yield from (f"0.{'0' * n_zeros}{digit}%" for digit in (5, 2, 1))


def run_support_trials(scan: ScanResult, resources: Resources) -> list[SupportTrial]:
    statistics, database = scan.statistics, scan.database
    step = database.item_table.n_entries // MAX_SAMPLE_ENTRIES + 1
    if step > 1:
        rows, item_statistics = select_transactions(
            database, lambda batch: batch.sample_rows(step), resources
        )
        n_sampled = statistics.n_transactions * rows.n_rows // max(sum(scan.lengths.values()), 1)
        database = TransactionDatabase(
            rows, item_statistics.select_frequent(1), Prefix((), (), n_sampled)
        )
    database.pin(resources)
    parent_log, resources.step_log = resources.step_log, _TimeoutStepLog(resources.step_log)
    parent_log.progress = lambda: "trying supports"
    trials: list[SupportTrial] = []
    for text in _iter_supports():
        support = Support.parse(text)
        min_count = support.get_min_count(statistics.n_transactions)
        mined_count = support.get_min_count(database.prefix.n_transactions)
        if min_count < statistics.min_count or (step > 1 and mined_count < MIN_SAMPLED_COUNT):
            break
        if min_count > statistics.max_item_count or (trials and trials[-1].min_count == min_count):
            continue
        executor, is_complete = MinerExecutor(None, scan.catalog, resources), True
        constraints = SearchConstraints(mined_count, range(1, NO_LIMIT + 1))
        try:
            resources.step_log.tick()
            mine_database(database, executor.with_constraints(constraints), resources)
        except _TrialTimeoutError:
            is_complete = False
        n_itemsets = executor.histogram.total()
        if is_complete or not trials or n_itemsets > trials[-1].n_itemsets:
            width = _estimate_label_width(database.item_table, mined_count, scan.catalog.labels)
            n_bytes = executor.histogram.count_items() * round(100 * width) // 100
            n_bytes += n_itemsets * len(f"({min_count})\n")
            trials.append(SupportTrial(text, min_count, n_itemsets, n_bytes, step > 1, is_complete))
        if not is_complete or n_itemsets > MAX_ITEMSETS:
            break
    resources.step_log = parent_log
    return trials


def _estimate_label_width(item_table: ItemTable, min_count: int, labels: Labels) -> float:
    """Return the mean output width of an item in bytes, weighted by item count."""
    columns = range(item_table.n_columns)[-MAX_WIDTH_SAMPLE_ITEMS:]
    counts = {c: item_table.get_count(c) for c in columns if item_table.get_count(c) >= min_count}
    widths = {column: len(labels[item_table.get_item(column)].encode()) + 1 for column in counts}
    return sum(widths[column] * n for column, n in counts.items()) / max(sum(counts.values()), 1)
