"""Converts between emitted results and arrays: for Python, Parquet, the report and Spark."""

from collections.abc import Callable

import numpy as np

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.result_batch import ItemLists, ResultBatch
from kdci.datatypes.schema import ResultSchema
from kdci.datatypes.statistics import RunSummary
from kdci.results.array_builder import ArrayEmitter, ArraySink, ResultArrayBuilder
from kdci.results.consumer import OutputSizeEstimate, ResultConsumer
from kdci.results.executor import MinerExecutor
from kdci.results.sink import Sink
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources


def emit_batch(batch: ResultBatch, executor: MinerExecutor) -> None:
    executor.run(
        lambda emitter: ArrayEmitter(emitter, batch),
        range(batch.n_rows),
        executor.n_threads,
        lambda _: "writing",
    )


class ArrayConsumer(ResultConsumer):
    """Collects all results, or passes them to `on_batch` in batches of about `batch_size` bytes."""

    catalog: ItemCatalog

    def __init__(
        self,
        schema: ResultSchema,
        on_batch: Callable[[ResultBatch], None] | None = None,
        batch_size: int = 4 * MIB,
    ) -> None:
        self.schema = schema
        self._on_batch = on_batch
        self._batch_size = batch_size
        self._builder: ResultArrayBuilder | None = None

    def start(self, catalog: ItemCatalog, resources: Resources) -> OutputSizeEstimate:
        self.catalog, self._budget = catalog, resources.budget
        if self.schema.is_emitted:
            if self._on_batch:
                quota = self._budget.get_quota(quotas.RESULT_BATCH)
                self._batch_size = min(self._batch_size, quota)
                self._budget.reserve(3 * self._batch_size)
            flush = self._flush if self._on_batch else None
            self._builder = ResultArrayBuilder(self._budget, self.schema, flush, self._batch_size)
        return OutputSizeEstimate(catalog.labels, 16 * len(self.schema.counts))

    def create_sink(self) -> Sink:
        assert self._builder
        return ArraySink(ResultArrayBuilder(self._budget, self.schema), self._builder)

    def write_batch(self, batch: ResultBatch) -> None:
        assert self._on_batch
        self._on_batch(batch)

    @property
    def n_bytes(self) -> int:
        """The size of the collected results."""
        return sum(map(len, self._builder.get_views())) if self._builder else 0

    def finish(self, summary: RunSummary | None = None) -> None:
        if self._on_batch and self._builder:
            self._on_batch(self.pop_batch())

    def pop_batch(self) -> ResultBatch:
        """Return the results not yet passed to `on_batch`, and release the builder."""
        batch, self._builder = self._get_buffered_batch(), None
        return batch

    def _get_buffered_batch(self) -> ResultBatch:
        assert self._builder
        views = iter(self._builder.get_views())
        lists = [
            ItemLists(np.frombuffer(next(views), np.int64), np.frombuffer(next(views), np.int32))
            for _ in self.schema.lists
        ]
        return ResultBatch(
            self.schema, [*lists, *(np.frombuffer(view, np.int64) for view in views)]
        )

    def _flush(self) -> None:
        """Write all full batches, split by row sizes so that thread timing has no effect."""
        while self._builder and (batch := self._get_buffered_batch()).n_rows:
            sizes = np.arange(batch.n_rows + 1) * 8 * len(batch.columns)
            sizes += 4 * sum(column.offsets for column in batch.lists)
            n_rows = int(sizes.searchsorted(self._batch_size))
            if n_rows > batch.n_rows:
                return
            self._builder.drop_rows(n_rows)
            self.write_batch(batch.head(n_rows))
