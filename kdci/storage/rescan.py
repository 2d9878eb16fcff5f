"""Scans a source whose frequent items are known, so that its rows need not be stored."""

from collections.abc import Callable, Iterable
from functools import partial

from kdci.datatypes.item_counts import ItemCounts
from kdci.datatypes.item_table import create_item_table
from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import InputChangedError, TooManyItemsError
from kdci.readers.source import BatchCallbacks, Source
from kdci.runtime import quotas
from kdci.runtime.resources import Resources
from kdci.storage.first_scan import ScanResult
from kdci.storage.lengths import LengthCounter


def create_frozen_vocabulary(labels: Iterable[str], resources: Resources) -> Vocabulary:
    """Return a vocabulary that encodes each label as its index plus `first_code`.

    Any other label is unknown.
    """
    vocabulary, label_list = (
        Vocabulary(resources.budget, resources.budget.get_quota(quotas.RESCAN)),
        list(labels),
    )
    for label in label_list:
        vocabulary.add(label)
    if vocabulary.is_full:
        raise TooManyItemsError.from_count(len(label_list))
    vocabulary.freeze()
    return vocabulary


def scan_known_items(
    source: Source,
    vocabulary: Vocabulary,
    max_transaction: int | None,
    consumers: BatchCallbacks,
    resources: Resources,
) -> ItemCounts:
    """Pass each batch to one consumer, encoded with the frozen `vocabulary`; return the counts."""

    def process_batch(
        consume: Callable[[TransactionBatch], None],
        counts: ItemCounts,
        lengths: LengthCounter,
        batch: TransactionBatch,
    ) -> None:
        if max_transaction is not None:
            lengths.drop_long_rows(batch, max_transaction)
        counts.count_batch(batch, vocabulary.n_codes)
        consume(batch)

    total_counts, *other_counts = thread_counts = [ItemCounts(resources.budget) for _ in consumers]
    callbacks = [
        partial(process_batch, consume, counts, LengthCounter(resources.budget))
        for consume, counts in zip(consumers, thread_counts, strict=True)
    ]
    source.scan(vocabulary, callbacks, resources)
    total_counts.add(other_counts)
    return total_counts


class Rescanner:
    """Scans a source again after its first scan. `item_table` maps the codes of its batches."""

    def __init__(
        self, source: Source, scan: ScanResult, max_transaction: int | None, resources: Resources
    ) -> None:
        self._source = source
        self._max_transaction = max_transaction
        self._vocabulary = scan.vocabulary or create_frozen_vocabulary(
            scan.catalog.labels, resources
        )
        self._vocabulary.freeze()
        self.item_table = scan.database.item_table
        if scan.vocabulary is None:
            counts = self.item_table.get_counts_by_item()
            self.item_table = create_item_table(
                resources.budget, counts, self._vocabulary.first_code
            )

    def scan(self, consumers: BatchCallbacks, resources: Resources) -> None:
        source, item_table = self._source, self.item_table
        counts = scan_known_items(
            source, self._vocabulary, self._max_transaction, consumers, resources
        )
        for column in range(item_table.n_columns):
            if counts.get_count(item_table.get_code(column)) != item_table.get_count(column):
                raise InputChangedError.from_name(source.name)
