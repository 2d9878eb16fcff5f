"""Reads the parts of a Parquet table in batches that fit the budget."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from kdci.datatypes.conditions import Condition
from kdci.errors import BudgetError, DataError, option
from kdci.readers.parse_errors import ParseError, RowError
from kdci.readers.tables.arrow import (
    COLUMN_GROUP_SIZE,
    MAX_BATCH_SIZE,
    ArrowTable,
    LazyBatch,
    insert_constants,
)
from kdci.readers.tables.arrow_pandas import PandasExtensions
from kdci.readers.tables.arrow_schemas import merge_schemas
from kdci.readers.tables.arrow_spool import BatchSpool
from kdci.readers.tables.parquet_files import ParquetFiles
from kdci.readers.tables.parquet_statistics import create_row_group_test
from kdci.readers.tables.table import CellCallbacks
from kdci.runtime import quotas
from kdci.runtime.budget import KIB, MIB
from kdci.runtime.resources import Resources

BUFFER_SIZE = 64 * KIB
# A column's reader buffers its dictionary and a page, each as stored and as decoded.
DEFAULT_PAGE_SIZE = MIB
PAGES_PER_READER = 4
READER_OVERHEAD = 256 * KIB
DECODED_VALUE_SIZE = 16
FOOTER_EXPANSION = 12
# Already included in the memory that is reserved for pyarrow.
RESERVED_FOOTER_SIZE = 48 * MIB
RESERVED_READER_SIZE = 24 * MIB
# A column with fewer bytes per row has pages of the usual size.
OVERSIZED_CELL_SIZE = 128
FIRST_BATCH_ROWS = 16
BATCH_GROWTH = 16
LIST_BATCH_ROWS = 256
DICTIONARY_INDEX_SIZE = 2
SMALL_DICTIONARY_SIZE = 256 * KIB


class ParquetTable(ArrowTable):
    def __init__(self, files: ParquetFiles, resources: Resources) -> None:
        name = self.name = files.name
        self._files, self._resources = files, resources
        self._constants: list[dict[str, str]] = []  # of each file
        self._extensions: list[PandasExtensions] = []
        self._conditions: dict[str, Sequence[Condition]] = {}
        # For each run of rows in a scan: its first row number, its file, and its offset in that.
        self._row_runs: list[tuple[int, int, int]] = []
        self._last_opened: tuple[int, pq.ParquetFile] | None = None
        self._page_sizes: Counter[str] = Counter()
        self._oversized_names: set[str] = set()  # of columns whose pages may not fit the budget
        schema, n_rows = None, 0
        for file, partition in enumerate(files.partitions):
            with self._open(file) as part:
                n_rows += part.metadata.num_rows
                part_schema = part.schema_arrow
                self._measure_columns(part)
            for duplicate in (
                key for key, count in Counter(part_schema.names).items() if count > 1
            ):
                raise DataError(f"{name} has several columns named {duplicate!r}")
            self._extensions.append(PandasExtensions(part_schema))
            part_schema = self._extensions[file].format_schema(part_schema)
            constants = {k: v for k, v in partition.items() if k not in part_schema.names}
            self._constants.append(constants)
            for key in constants:
                part_schema = part_schema.append(pa.field(key, pa.string()))
            schema = merge_schemas(
                part_schema if schema is None else schema, part_schema, files.get_name(file)
            )
        super().__init__(name, "Parquet", schema, n_rows, self._read_batches)
        self._list_names = {self.columns[i] for i in self.list_columns}
        self.oversized_columns = {
            i for i, column_name in enumerate(self.columns) if column_name in self._oversized_names
        }

    @property
    def details(self) -> list[str]:
        return self._files.details

    def set_conditions(self, conditions: Mapping[int, Sequence[Condition]]) -> None:
        super().set_conditions(conditions)
        self._conditions = {self.columns[column]: each for column, each in conditions.items()}
        self._last_opened = None  # `_find_dictionary_columns` depends on the conditions

    def scan(self, callbacks: CellCallbacks, resources: Resources) -> None:
        try:
            super().scan(callbacks, resources)
        except RowError as error:
            first_row, file, offset = max(run for run in self._row_runs if run[0] <= error.position)
            located = ParseError(error.position - first_row + offset + 1, error.reason)
            raise located.to_data_error(self._files.get_name(file), self.unit) from None

    def _measure_columns(self, part: pq.ParquetFile) -> None:
        limit, paths = (
            self._resources.budget.get_quota(quotas.ARROW_BATCH),
            part.reader.column_paths,
        )
        for group in map(part.metadata.row_group, range(part.num_row_groups)):
            for i, (name, *_) in enumerate(paths):
                size = group.column(i).total_uncompressed_size
                self._page_sizes[name] = max(self._page_sizes[name], min(size, DEFAULT_PAGE_SIZE))
                if size > max(limit, OVERSIZED_CELL_SIZE * group.num_rows):
                    self._oversized_names.add(name)

    def _group_columns(self, names: list[str]) -> list[list[str]]:
        """Split `names` so that the readers of each group fit the budget."""
        groups: list[list[str]] = [[]]
        used, quota = (
            0,
            self._resources.budget.get_quota(quotas.PARQUET_PAGES) + RESERVED_READER_SIZE,
        )
        for name in names:
            size = PAGES_PER_READER * self._page_sizes[name] + READER_OVERHEAD
            if used + size > quota:
                groups.append([])
                used = 0
            groups[-1].append(name)
            used += size
        return groups

    @contextmanager
    def _open(self, file: int) -> Iterator[pq.ParquetFile]:
        """Open `file`. Raise `InputChangedError` on exit if it has changed since it was listed."""
        failure = None
        try:
            # The footer of a wide table is large and slow to parse, so exactly one is kept.
            if not self._last_opened or self._last_opened[0] != file:
                self._last_opened = None
                content = self._files.open(file)
                self._resources.budget.reserve_external(
                    "the Parquet footer", _estimate_footer_size(content)
                )
                options = {"pre_buffer": False, "page_checksum_verification": True}
                open_file = partial(pq.ParquetFile, content, buffer_size=BUFFER_SIZE, **options)
                part = open_file()
                if columns := self._find_dictionary_columns(part):
                    part = open_file(metadata=part.metadata, read_dictionary=columns)
                self._last_opened = file, part
            yield self._last_opened[1]
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            failure = DataError(f"cannot read {self._files.get_name(file)} as Parquet: {error}")
        self._files.check_unchanged(file)
        if failure:
            raise failure

    def _find_dictionary_columns(self, part: pq.ParquetFile) -> list[int]:
        """Return the text columns of the conditions that are faster to read without decoding."""
        if not self._conditions or len(self.selected) > COLUMN_GROUP_SIZE:
            return []
        schema = part.schema_arrow
        groups = [*map(part.metadata.row_group, range(part.num_row_groups))]
        return [
            index
            for index, (name, *_) in enumerate(part.reader.column_paths)
            if name in self._conditions
            and schema.field(name).type in (pa.string(), pa.large_string())
            and all(_has_small_dictionary(group.column(index)) for group in groups)
        ]

    def _read_batches(self, columns: Sequence[int], n_rows: int) -> Iterator[pa.RecordBatch]:
        for _, arrays in self.read_lazily(columns, n_rows):
            yield pa.record_batch(list(arrays), names=[self.columns[i] for i in columns])

    def read_lazily(self, columns: Sequence[int], n_rows: int) -> Iterator[LazyBatch]:
        names = [self.columns[i] for i in columns]
        self._row_runs, self.n_excluded_rows, next_row = [], 0, 1
        for file, constants in enumerate(self._constants):
            with self._open(file) as part:
                stored = [name for name in names if name not in constants]
                row_groups = self._select_row_groups(part, file, next_row)
                for length, arrays in self._read_part(part, row_groups, stored, n_rows):
                    self._check_memory()
                    next_row += length
                    arrays = map(self._extensions[file].format_column, stored, arrays)
                    yield insert_constants((length, arrays), names, constants)

    def _select_row_groups(self, part: pq.ParquetFile, file: int, next_row: int) -> list[int]:
        """Return the row groups that may satisfy the conditions, and record their positions."""
        formatted = self._extensions[file].formatters
        conditions = {
            name: each for name, each in self._conditions.items() if name not in formatted
        }
        indices, offset, can_match = [], 0, create_row_group_test(part, conditions)
        for index in range(part.num_row_groups):
            group = part.metadata.row_group(index)
            if not can_match(group):
                self.n_excluded_rows += group.num_rows
            elif group.num_rows:
                indices.append(index)
                self._row_runs.append((next_row, file, offset))
                next_row += group.num_rows
            offset += group.num_rows
        return indices

    def _read_part(
        self, part: pq.ParquetFile, row_groups: list[int], names: list[str], n_rows: int
    ) -> Iterator[LazyBatch]:
        quota, next_rows = self._resources.budget.get_quota(quotas.PARQUET_PAGES), FIRST_BATCH_ROWS
        column_groups = self._group_columns(names)
        for index in row_groups:
            group = part.metadata.row_group(index)
            if len(column_groups) > 1:
                yield from self._read_column_groups(part, index, column_groups, n_rows)
                continue
            # The footer gives neither the size of dictionary-encoded strings nor the length of a
            # list, so each batch is sized by the one before it.
            max_rows = n_rows
            if self._list_names.intersection(names):
                n_values = sum(group.column(i).num_values for i in range(group.num_columns))
                if n_values * DECODED_VALUE_SIZE > quota:
                    max_rows = min(n_rows, LIST_BATCH_ROWS)
            first_rows = min(next_rows, max_rows)
            for batch in part.iter_batches(first_rows, [index], {*names}, use_threads=False):
                size = batch.get_total_buffer_size() + 1
                n_fitting_rows = len(batch) * min(quota // 4, MAX_BATCH_SIZE) // size + 1
                yield len(batch), map(batch.column, names)
                next_rows = min(n_fitting_rows, next_rows * BATCH_GROWTH, max_rows)
                part.reader.set_batch_size(next_rows)

    def _read_column_groups(
        self, part: pq.ParquetFile, row_group: int, groups: list[list[str]], n_rows: int
    ) -> Iterator[LazyBatch]:
        """Read column groups separately and join them on disk. Arrow buffers a page per column."""
        spool = BatchSpool(self._resources.temp_dir)
        indices: list[list[int]] = []
        for group in groups:
            indices.append([])
            for batch in part.iter_batches(n_rows, [row_group], {*group}, use_threads=False):
                self._check_memory()
                batch = batch.select(group).replace_schema_metadata()
                indices[-1].append(spool.append(batch))
        for batch_indices in zip(*indices, strict=True):
            yield (
                len(spool[batch_indices[0]]),
                chain.from_iterable(spool[i].columns for i in batch_indices),
            )

    def _check_memory(self) -> None:
        if self._resources.budget.is_near_limit:
            raise BudgetError(
                t"the pages of {self.name} exceed the memory budget; raise {option('memory')}"
            )


def _has_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Return whether `chunk` is mostly indices. Arrow copies the dictionary for every batch."""
    max_size = SMALL_DICTIONARY_SIZE + DICTIONARY_INDEX_SIZE * chunk.num_values
    return bool(
        chunk.has_dictionary_page
        and chunk.total_uncompressed_size <= min(max_size, PAGES_PER_READER * DEFAULT_PAGE_SIZE)
        and not any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    )


def _estimate_footer_size(file: str | BinaryIO) -> int:
    """Return the size of the parsed footer in excess of `RESERVED_FOOTER_SIZE`."""
    with open(file if isinstance(file, str) else os.dup(file.fileno()), "rb") as stored:
        stored.seek(max(stored.seek(0, os.SEEK_END) - 8, 0))
        length, magic = int.from_bytes(stored.read(4), "little"), stored.read()
    return max(FOOTER_EXPANSION * length - RESERVED_FOOTER_SIZE, 0) if magic == b"PAR1" else 0
