"""Stores Arrow record batches, each with its own schema, in a temporary file."""

import threading
import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import pyarrow as pa

from kdci.runtime.budget import KIB
from kdci.runtime.tempdir import TempDir

RESIDENT_SIZE = 256 * KIB


class BatchSpool:
    def __init__(self, temp_dir: TempDir) -> None:
        self._temp_dir = temp_dir
        self._file = SpooledTemporaryFile(RESIDENT_SIZE, dir=temp_dir.path)  # noqa: SIM115
        self._offsets: list[int] = []
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, batch: pa.RecordBatch) -> int:
        """Store `batch` and return its index."""
        with self._lock, self._temp_dir.translate_errors():
            self._offsets.append(self._file.seek(0, 2))
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
            self._file.flush()
            return len(self._offsets) - 1

    def __getitem__(self, index: int) -> pa.RecordBatch:
        with self._lock, self._temp_dir.translate_errors():
            self._file.seek(self._offsets[index])
            return pa.ipc.open_stream(self._file).read_next_batch()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return map(self.__getitem__, range(len(self._offsets)))
