"""The source for a table with one line per item of a transaction, in any order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

lazy import numpy as np

from kdci.datatypes.config import JobConfig
from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.values import NA_MARKERS, NULL_MARKERS
from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import DataError
from kdci.readers.parse_errors import ParseError
from kdci.readers.source import BatchCallbacks, Source, format_description
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.grouping import (
    ID_SEPARATOR,
    LineGrouper,
    LinePartitioner,
    repartition_lines,
)
from kdci.readers.tables.layouts import Baskets
from kdci.readers.tables.sources import describe_skipped_rows
from kdci.readers.tables.table import ColumnSelection, Table
from kdci.runtime import quotas
from kdci.runtime.partition_writer import MIN_PARTITION_BUFFER_SIZE, PartitionWriter
from kdci.runtime.resources import Resources
from kdci.runtime.spool import SegmentList
from kdci.text import format_quantity

# With more partitions, the write positions of their buffers no longer fit in the CPU cache.
MAX_PARTITIONS = 256
STREAM_PARTITION_COUNT = 64
NULL_IDS = NULL_MARKERS


class OrderLines(Source):
    negative_counts: Mapping[str, int] = frozendict()  # by column of quantities, if requested

    def __init__(
        self,
        table: Table,
        selection: ColumnSelection,
        has_lists: bool,
        config: JobConfig,
        notes: list[str],
    ) -> None:
        self.table, self.selection = table, selection
        self.name, self.n_blank = table.name, 0
        self._create_partitioner = partial(
            LinePartitioner,
            selection=selection,
            n_item_columns=len(config.item),
            has_lists=has_lists,
            skips_blank_ids=config.skip_blank_ids,
        )
        self._config = config
        self.notes = notes
        self._skip_notes: list[str] = []

    @property
    def null_ids(self) -> Sequence[str]:
        return NULL_IDS + NA_MARKERS * self.selection.policy.is_na_missing_id

    @property
    def description(self) -> str:
        notes = [*self.table.details, *self.notes, *self._skip_notes]
        return format_description(f"{self.table.format_name} order lines", notes)

    def restore_labels(self, labels: list[str]) -> list[Any]:
        return self.table.restore_labels(labels) if len(self._config.item) == 1 else labels

    def choose_scan_thread_count(self, resources: Resources) -> int:
        return self.table.choose_scan_thread_count(resources)

    def scan(self, vocabulary: Vocabulary, consumers: BatchCallbacks, resources: Resources) -> None:
        budget = resources.budget
        max_size = 2 * resources.tuning.block_size
        # An id is filled from the line above, which may be in the previous block.
        n_readers = 1 if self._config.fill_ids else len(consumers)
        partitions = self._partition_lines(max_size, n_readers, resources)

        def group_partition(
            consume: Callable[[TransactionBatch], None],
            layout: Baskets,
            grouper: LineGrouper,
            cells: Cells,
            batch: TransactionBatch,
            input_partition: SegmentList,
        ) -> None:
            for partition in _split_partition(input_partition, max_size, len(consumers), resources):
                grouper.group_lines(partition, cells, max_size)
                if self.reads_ids:
                    ids = [id_.replace(ID_SEPARATOR, ", ") for id_ in cells.get_column(0)]
                    batch.ids = np.array(ids, object)
                layout.convert(cells, batch)
                consume(batch)

        layouts = [
            Baskets(vocabulary, ColumnSelection([0], ["id"]), keeps_blank_rows=True)
            for _ in consumers
        ]
        workers = [
            partial(
                group_partition,
                consume,
                layout,
                LineGrouper(budget),
                Cells(budget),
                TransactionBatch(budget),
            )
            for consume, layout in zip(consumers, layouts, strict=True)
        ]
        try:
            resources.distribute_items(partitions, workers, "grouping order lines", len(partitions))
        except ParseError as error:
            raise DataError(t"{self.name}: {error.reason}") from None
        self.n_rows = sum(layout.n_rows for layout in layouts)

    def _partition_lines(
        self, max_size: int, n_threads: int, resources: Resources
    ) -> list[SegmentList]:
        size = self.table.size
        requested_count = STREAM_PARTITION_COUNT if size is None else 1 + 2 * size // max_size
        partitions = _create_partitions(
            requested_count, n_threads, resources.budget.get_quota(quotas.ORDER_LINES), resources
        )
        partition_writers = [
            PartitionWriter(partitions, resources.budget.get_quota(quotas.ORDER_LINES) // n_threads)
            for _ in range(n_threads)
        ]
        partitioners = [
            self._create_partitioner(partition_writer) for partition_writer in partition_writers
        ]
        self.table.scan([partitioner.partition_lines for partitioner in partitioners], resources)
        for partition_writer in partition_writers:
            partition_writer.finish()
        self._skip_notes = describe_skipped_rows(partitioners)
        if n_skipped := sum(partitioner.n_skipped for partitioner in partitioners):
            self._skip_notes.append(f"{format_quantity(n_skipped, 'line')} without an id skipped")
        resources.step_log.record(
            "order lines",
            lines=sum(partitioner.n_rows - partitioner.n_blank for partitioner in partitioners),
            partitions=len(partitions),
            bytes_on_disk=partitions[0].spool.bytes_on_disk,
        )
        return partitions


def _create_partitions(
    requested_count: int, n_threads: int, resident_size: int, resources: Resources
) -> list[SegmentList]:
    max_count = resources.budget.get_quota(quotas.ORDER_LINES) // (
        n_threads * MIN_PARTITION_BUFFER_SIZE
    )
    spool = resources.create_spool(resident_size)
    return [
        SegmentList(spool) for _ in range(min(requested_count, max(max_count, 2), MAX_PARTITIONS))
    ]


def _split_partition(
    partition: SegmentList, max_size: int, n_threads: int, resources: Resources, seed: int = 1
) -> Iterator[SegmentList]:
    if partition.n_bytes <= max_size:
        yield partition
        return
    resident_size = (
        0
        if partition.spool.bytes_on_disk
        else resources.budget.get_quota(quotas.ORDER_LINES) // (8 * n_threads)
    )
    subpartitions = _create_partitions(
        1 + 2 * partition.n_bytes // max_size, n_threads, resident_size, resources
    )
    partition_writer = PartitionWriter(
        subpartitions,
        min(resources.budget.get_quota(quotas.ORDER_LINES) // n_threads, partition.n_bytes // 4),
    )
    repartition_lines(partition, partition_writer, seed)
    partition_writer.finish()
    del partition_writer
    for subpartition in subpartitions:
        if subpartition.n_bytes == partition.n_bytes:
            yield subpartition  # a single transaction, which no hash can split
        elif subpartition.n_bytes:
            yield from _split_partition(subpartition, max_size, n_threads, resources, seed + 1)
