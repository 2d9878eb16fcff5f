"""Writes results as Parquet, a row group at a time."""

import io
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kdci.datatypes.histogram import LengthHistogram
from kdci.datatypes.result_batch import ResultBatch
from kdci.datatypes.schema import ResultSchema
from kdci.datatypes.statistics import RunSummary
from kdci.results.arrays import ArrayConsumer
from kdci.results.arrow import to_arrow, to_label_array
from kdci.runtime.budget import MIB
from kdci.runtime.compression import Codec
from kdci.runtime.resources import Resources
from kdci.runtime.threads import JOIN_TIMEOUT_SECONDS
from kdci.writers.destination import Destination

ROW_GROUP_SIZE = 8 * MIB
# Minimum bytes per result. The most compressible results measured take at least twice this in every
# codec.
MIN_RESULT_SIZE = 1.25
WRITE_BATCH_SIZE = 1 << 14  # 6% faster than the library's 1,024


class _DestinationFile(io.RawIOBase):
    def __init__(self, destination: Destination) -> None:
        self.destination: Destination | None = destination

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.destination:
            self.destination.write(data)
        return len(data)


class ParquetWriter(ArrayConsumer):
    """Builds the next row group while pyarrow encodes the previous one on a single thread."""

    min_batch_rows = 1 << 16

    def __init__(
        self,
        destination: Destination,
        schema: ResultSchema,
        codec: Codec | None,
        resources: Resources,
    ) -> None:
        super().__init__(schema, self._write_row_group, ROW_GROUP_SIZE)
        self._destination = destination
        self._file = _DestinationFile(destination)
        self._codec = codec
        self._writer: pq.ParquetWriter | None = None
        self._is_pipelined = resources.n_threads > 1
        self._encoder = ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None

    def close(self) -> None:
        # pyarrow would append its footer, which would make an incomplete file appear valid.
        self._file.destination = None
        self._encoder.shutdown(wait=False)
        if self._pending_write:
            wait([self._pending_write], JOIN_TIMEOUT_SECONDS)

    def check_size(self, histogram: LengthHistogram) -> None:
        self._destination.check_size(histogram, lambda _: MIN_RESULT_SIZE)

    def finish(self, summary: RunSummary | None = None) -> None:
        super().finish()
        self._wait_for_write()
        if self._writer:
            self._writer.close()

    def _write_row_group(self, results: ResultBatch) -> None:
        labels = to_label_array(self.catalog.labels)
        batch = to_arrow(results, labels, self.catalog.n_transactions, encoded=True)
        if self._writer is None:
            lists = [field.name for field in batch.schema if pa.types.is_list(field.type)]
            self._writer = pq.ParquetWriter(
                self._file,
                batch.schema,
                compression=self._codec.name if self._codec else "snappy",
                compression_level=1 if self._codec else None,
                use_dictionary=[f"{name}.list.element" for name in lists],
                write_statistics=[name for name in batch.schema.names if name not in lists],
                # Readers then get lists of strings instead of dictionary arrays.
                store_schema=False,
                write_batch_size=WRITE_BATCH_SIZE,
            )
        self._wait_for_write()
        if batch.num_rows and self._is_pipelined:
            self._pending_write = self._encoder.submit(self._writer.write_batch, batch)
        elif batch.num_rows:
            self._writer.write_batch(batch)

    def _wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()
