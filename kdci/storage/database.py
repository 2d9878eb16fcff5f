"""A database of encoded transactions that supports repeated scans."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.readers.source import BatchCallbacks
from kdci.runtime import quotas
from kdci.runtime.resources import Resources
from kdci.runtime.spool import Segment


class Prefix(NamedTuple):
    """The items that every transaction of a conditional database contains implicitly."""

    items: tuple[int, ...]
    inferred: tuple[int, ...]  # omitting any of these from a result keeps its count
    n_transactions: int


class TransactionDatabase(NamedTuple):
    rows: TransactionStore
    item_table: ItemTable
    prefix: Prefix

    def scan(self, consumers: BatchCallbacks, resources: Resources, activity: str) -> None:
        """Pass each batch, recoded to column codes, to one consumer. Each has its own thread."""

        def recode_batch(
            consume: Callable[[TransactionBatch], None], batch: TransactionBatch
        ) -> None:
            self.item_table.apply(batch)
            consume(batch)

        scan_rows(
            self.rows,
            [partial(recode_batch, consume) for consume in consumers],
            resources,
            activity,
        )

    def pin(self, resources: Resources) -> None:
        """Prevent `rows` from being discarded, so that several searches can scan them."""
        if not self.rows.is_pinned:
            self.rows.is_pinned = True
            resources.budget.reserve(self.rows.spool.max_resident_size, is_allocated=True)


def scan_rows(
    rows: TransactionStore,
    consumers: BatchCallbacks,
    resources: Resources,
    activity: str,
    segments: Sequence[Segment] | None = None,
) -> None:
    """Pass each batch, or each of `segments`, to one consumer without recoding it.

    Each consumer has its own thread.
    """

    def load_batch(
        batch: TransactionBatch, consume: Callable[[TransactionBatch], None], segment: Segment
    ) -> None:
        batch.load(rows, segment)
        consume(batch)

    workers = [
        partial(load_batch, TransactionBatch(resources.budget), consume) for consume in consumers
    ]
    if segments is None:
        resources.distribute_items(rows, workers, activity, rows.n_segments)
    else:
        resources.distribute_items(segments, workers, activity, len(segments))


def choose_scan_thread_count(
    rows: TransactionStore, resources: Resources, bytes_per_thread: int = 0
) -> int:
    """Return the scan thread count that fits the quota, given `bytes_per_thread` extra bytes."""
    batch_size = 12 * rows.max_segment_length  # 32-bit and packed codes, plus spare capacity
    return resources.fit_thread_count(
        resources.budget.get_quota(quotas.WORKER_THREADS),
        batch_size + bytes_per_thread,
        rows.n_segments,
    )
