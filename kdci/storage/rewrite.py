"""Rewrites a database in column codes, and collects its item statistics in the same pass."""

from collections.abc import Callable
from functools import partial

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.runtime import quotas
from kdci.runtime.resources import Resources
from kdci.storage.database import TransactionDatabase, choose_scan_thread_count
from kdci.storage.item_statistics import ItemStatistics


class DatabaseRewriter:
    def __init__(
        self,
        item_table: ItemTable,
        resources: Resources,
        resident_limit: int,
        min_length: int = 2,
        whole_rows: bool = False,
    ) -> None:
        self.rows = TransactionStore(resources.create_spool(resident_limit))
        self.bytes_per_thread = 16 * item_table.n_columns
        self._create_statistics = partial(ItemStatistics, item_table, min_length, whole_rows)
        self._thread_statistics: list[ItemStatistics] = []

    @property
    def has_started(self) -> bool:
        return bool(self._thread_statistics)

    def create_writer(self) -> Callable[[TransactionBatch], None]:
        """Return a callback that stores batches, for use by one thread."""
        item_statistics = self._create_statistics()
        self._thread_statistics.append(item_statistics)

        def write_batch(batch: TransactionBatch) -> None:
            item_statistics.add(batch)
            self.rows.append(batch)

        return write_batch

    def finish(self) -> ItemStatistics:
        total = self._thread_statistics.pop()
        while self._thread_statistics:
            total.merge(self._thread_statistics.pop())
        return total

    def run(
        self,
        database: TransactionDatabase,
        transform: Callable[[TransactionBatch], None],
        resources: Resources,
        activity: str,
    ) -> tuple[TransactionStore, ItemStatistics]:
        """Apply `transform` to each batch and store the result. Discard `database.rows`."""

        def transform_and_write(
            write_batch: Callable[[TransactionBatch], None], batch: TransactionBatch
        ) -> None:
            transform(batch)
            write_batch(batch)

        n_threads = choose_scan_thread_count(database.rows, resources, self.bytes_per_thread)
        database.scan(
            [partial(transform_and_write, self.create_writer()) for _ in range(n_threads)],
            resources,
            activity,
        )
        database.rows.discard()
        return self.rows, self.finish()


def select_transactions(
    database: TransactionDatabase,
    filter_rows: Callable[[TransactionBatch], None],
    resources: Resources,
) -> tuple[TransactionStore, ItemStatistics]:
    """Return the rows that `filter_rows` keeps in each batch, and their item statistics."""
    rewriter = DatabaseRewriter(
        database.item_table, resources, resources.budget.get_quota(quotas.STORED_TRANSACTIONS)
    )
    return rewriter.run(database, filter_rows, resources, "selecting transactions")
