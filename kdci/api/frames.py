"""Reads pandas, polars and Arrow tables, or iterables of them, as Arrow record batches."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from kdci.api.frame_types import get_library, is_frame, is_pandas_frame
from kdci.api.rows import DATA_NAME
from kdci.datatypes.config import JobConfig
from kdci.errors import DataError, option
from kdci.readers.tables.arrow import BATCH_ROWS, MAX_SAMPLE_ROWS, ArrowTable
from kdci.readers.tables.arrow_pandas import PandasExtensions
from kdci.readers.tables.arrow_schemas import match_columns, merge_schemas
from kdci.readers.tables.arrow_spool import BatchSpool
from kdci.runtime.resources import Resources
lazy from kdci.api.pandas_columns import convert_column

# Slicing a pandas column has a high fixed cost, so slices are larger than batches.
MIN_PANDAS_SLICE_CELLS = 1 << 18


class _ArrowChunk:
    """An Arrow or polars table."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self._extensions = table, PandasExtensions(table.schema)
        self.schema, self.n_rows = self._extensions.format_schema(table.schema), len(table)
        self.columns = table.schema.names

    def read(self, columns: Sequence[int], n_rows: int) -> Iterator[pa.RecordBatch]:
        batches = self._table.select(list(columns)).to_batches(n_rows)
        return map(self._extensions.format_batch, batches)


class _PandasChunk:
    def __init__(self, frame: Any, config: JobConfig) -> None:
        index_levels = [level for level in frame.index.names if str(level) in config.named_columns]
        if index_levels := [level for level in index_levels if level not in frame.columns]:
            frame = frame.reset_index(index_levels)
        self._frame, self.columns, self.n_rows = frame, list(frame.columns), len(frame)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema((str(name), _infer_type(column)) for name, column in self._frame.items())

    def read(self, columns: Sequence[int], n_rows: int) -> Iterator[pa.RecordBatch]:
        if n_rows > MAX_SAMPLE_ROWS:
            n_rows = max(n_rows, MIN_PANDAS_SLICE_CELLS // max(len(columns), 1))
        for start in range(0, self.n_rows, n_rows):
            rows = self._frame.iloc[start : start + n_rows]
            arrays = [convert_column(rows.iloc[:, i]) for i in columns]
            yield from pa.table(arrays, names=[""] * len(arrays)).to_batches()


def _infer_type(column: Any) -> pa.DataType:
    """Infer the Arrow type of `column` from its first non-null values."""
    values = column.dropna() if str(column.dtype) in ("object", "category") else column
    return convert_column(values.iloc[:MAX_SAMPLE_ROWS]).type


_Chunk = _ArrowChunk | _PandasChunk


class FrameTable(ArrowTable):
    """The concatenation of frames with the same column names, in any order and of any types."""

    def __init__(
        self, library: str, frames: Iterable[Any], config: JobConfig, resources: Resources
    ) -> None:
        self.name, self._resources = DATA_NAME, resources
        self.can_reread = isinstance(frames, list | tuple) and not any(map(_is_stream, frames))
        self.is_thread_bound = not self.can_reread
        # For a stream, only the chunks of the sample are buffered; the others are read once.
        self._head: list[_Chunk] = []
        self._tail = _split_chunks(frames, config)
        self._spool: BatchSpool | None = None
        n_rows = 0
        with self.translate_errors():
            for chunk in self._tail:
                self._head.append(chunk)
                n_rows += chunk.n_rows
                if n_rows >= MAX_SAMPLE_ROWS and not self.can_reread:
                    break
            schema = self._head[0].schema
            for chunk in self._head[1:] if pa.null() in schema.types else ():
                schema = merge_schemas(schema, chunk.schema, f"a frame of {DATA_NAME}")
        super().__init__(DATA_NAME, library, schema, n_rows, self._read_chunks)
        self.original_columns = self._head[0].columns

    def make_rereadable(self) -> None:
        self._spool = BatchSpool(self._resources.temp_dir)
        with self.translate_errors():
            for batch in self._read_aligned(self._tail, range(len(self.columns)), BATCH_ROWS):
                self._spool.append(batch)

    def _read_chunks(self, columns: Sequence[int], n_rows: int) -> Iterator[pa.RecordBatch]:
        yield from self._read_aligned(self._head, columns, n_rows)
        yield from (batch.select(list(columns)) for batch in self._spool or ())
        yield from self._read_aligned(self._tail, columns, n_rows)

    def _read_aligned(
        self, chunks: Iterable[_Chunk], columns: Sequence[int], n_rows: int
    ) -> Iterator[pa.RecordBatch]:
        for chunk in chunks:
            indices = match_columns(
                self.columns, [*map(str, chunk.columns)], f"a frame of {DATA_NAME}"
            )
            yield from chunk.read([indices[i] for i in columns], n_rows)


def _is_stream(frame: Any) -> bool:
    """Return True if `frame` produces its batches on demand, as a reader or a query result does."""
    is_resident = isinstance(frame, pa.Table | pa.RecordBatch)
    return not (is_resident or is_pandas_frame(frame) or get_library(frame) == "polars")


def _split_chunks(frames: Iterable[Any], config: JobConfig) -> Iterator[_Chunk]:
    for frame in frames:
        if not is_frame(frame):
            raise DataError(f"{DATA_NAME} mixes data frames with a {type(frame).__name__}")
        if is_pandas_frame(frame):
            yield _PandasChunk(frame, config)
        elif _is_stream(frame):
            reader = pa.RecordBatchReader.from_stream(frame)
            yield _ArrowChunk(pa.Table.from_batches([], reader.schema))
            yield from (_ArrowChunk(pa.table(batch)) for batch in reader)
        else:
            yield _ArrowChunk(pa.table(frame))


def open_column(column: Any, config: JobConfig, resources: Resources) -> ArrowTable:
    """Open an Arrow array or a polars Series, each value of which is a transaction."""
    try:
        table = pa.table(
            {"items": column if isinstance(column, pa.Array) else pa.chunked_array(column)}
        )
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"cannot read {DATA_NAME} as a table: {error}") from None
    frame_table = FrameTable(get_library(column), [table], config, resources)
    if not (frame_table.list_columns or config.item_separator):
        raise DataError(
            t"a column of transactions must contain lists, not {table.schema[0].type}; "
            t"to split text, use an option such as {option('item_separator', 'comma')}"
        )
    return frame_table
