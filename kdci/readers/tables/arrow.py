"""Reads Arrow record batches from Parquet files or data frames."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdci.datatypes.conditions import Condition
from kdci.errors import DataError
from kdci.readers.tables.arrow_encoding import encode_repeated
from kdci.readers.tables.arrow_text import PLACEHOLDER, TEXT, format_unused, format_values
from kdci.readers.tables.arrow_types import (
    decode_array,
    decode_type,
    estimate_size,
    get_item_type,
    is_list,
    is_number,
    is_record,
)
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.filling import fill_columns
from kdci.readers.tables.flags import FlagTable, NonzeroEntries, sort_entries_by_row
from kdci.readers.tables.item_types import TypeLog, find_common_type, parse_labels
from kdci.readers.tables.layouts import FALSE_WORDS, TRUE_WORDS
from kdci.readers.tables.table import BatchTable, Table
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources

SAMPLE_CELLS = 20_000
MAX_SAMPLE_ROWS = 1000
MAX_SAMPLE_SIZE = MIB
BYTES_PER_CELL = 12
BYTES_PER_LIST = 200
BATCH_ROWS = 4096
MAX_BATCH_SIZE = 64 * MIB
FLAG_ROWS = 1 << 14
# Above this many columns, per-column overhead dominates, so columns are processed in groups.
COLUMN_GROUP_SIZE = 128

# Called with (column indices, approximate rows per batch). Types may differ between batches.
BatchReader = Callable[[Sequence[int], int], Iterator[pa.RecordBatch]]
# A batch's row count and its columns. Those of a wide table are loaded as they are consumed.
LazyBatch = tuple[int, Iterator[pa.Array]]


class ArrowTable(BatchTable):
    can_reread = True
    oversized_columns: Collection[int] = ()  # read only if they are needed
    _condition_columns: Collection[int] = ()

    def __init__(
        self, name: str, format_name: str, schema: pa.Schema, n_rows: int, read_batches: BatchReader
    ) -> None:
        self.name, self.format_name = name, format_name
        self.columns: list[str] = schema.names
        self._types = schema.types
        self.list_columns = [i for i, data_type in enumerate(self._types) if is_list(data_type)]
        self.record_columns = [i for i, data_type in enumerate(self._types) if is_record(data_type)]
        with suppress(ValueError, TypeError, KeyError):  # only pandas writes this metadata
            index = schema.pandas_metadata["index_columns"]
            self.index_columns = [i for i, name in enumerate(self.columns) if name in index]
        self.time_zones = {
            i: data_type.tz
            for i, data_type in enumerate(self._types)
            if getattr(data_type, "tz", None)
        }
        self._n_rows = n_rows
        self.read = read_batches
        self.select(range(len(schema)))
        self._ends_with_lists = False
        self._item_columns: Collection[int] = self._used
        self._item_types: set[pa.DataType] = set()  # seen during a scan
        self._type_log: TypeLog | None = None

    def read_lazily(self, columns: Sequence[int], n_rows: int) -> Iterator[LazyBatch]:
        return ((len(batch), iter(batch.columns)) for batch in self.read(columns, n_rows))

    @cached_property
    def sample(self) -> list[list[str]]:  # type: ignore[override]
        width = len(self.columns)
        n_rows = min(max(SAMPLE_CELLS // max(width, 1), 10), MAX_SAMPLE_ROWS)
        columns = [[PLACEHOLDER] * min(n_rows, self._n_rows or n_rows)] * width
        sampled = (i for i in range(width) if i not in self.oversized_columns)
        with self.translate_errors():
            for group in batched(sampled, COLUMN_GROUP_SIZE, strict=False):
                for i, cells in zip(group, self._read_sample(group, n_rows), strict=True):
                    columns[i] = cells
        return [list(row) for row in zip(*columns, strict=False)]

    def _read_sample(self, columns: Sequence[int], n_rows: int) -> list[list[str]]:
        sample: list[list[str]] = [[] for _ in columns]
        size = 0
        for batch in self.read(columns, n_rows):
            for cells, array in zip(sample, batch[: n_rows - len(sample[0])].columns, strict=True):
                texts = format_unused(array)
                cells += (sys.intern(text.strip()) for text in texts.to_pylist())
                size += texts.nbytes
            if len(sample[0]) == n_rows or size > MAX_SAMPLE_SIZE:
                break
        return sample

    def select(self, columns: Sequence[int]) -> Sequence[int]:
        self.selected, self._used, self._item_columns = columns, {*columns}, columns[-1:]
        self._ends_with_lists = bool(columns) and columns[-1] in self.list_columns
        self._row_size = BYTES_PER_CELL * len(columns) + BYTES_PER_LIST * self._ends_with_lists + 1
        self.size = self._n_rows * self._row_size if self.can_reread else None
        return range(len(columns))

    def set_used_columns(self, columns: Sequence[int], are_items: bool = False) -> None:
        self._used = {*columns}
        self._item_columns = self._used if are_items else ()

    def set_conditions(self, conditions: Mapping[int, Sequence[Condition]]) -> None:
        self._condition_columns = {*conditions}

    def _choose_batch_size(self, block_size: int) -> int:
        """Return the bytes per batch. Cells that are only tested need no labels or codes."""
        tested = {*self._condition_columns} - {*self._item_columns} if self._item_columns else ()
        n_others = max(len(self.selected) - len(tested), 1)
        return block_size + block_size * min(len(tested), n_others) // n_others

    def restore_labels(self, labels: list[str]) -> list[Any]:
        if (data_type := find_common_type(self._item_types)) is not None:
            return parse_labels(labels, data_type)
        if self._type_log is None:
            # Types rarely differ between batches, so they are logged in a second pass.
            self._type_log, columns = TypeLog(self._temp_dir), list(self._item_columns)
            with self.translate_errors():
                for _, arrays in self.read_lazily(columns, BATCH_ROWS):
                    for i, array in zip(columns, arrays, strict=True):
                        values = decode_array(array).flatten() if is_list(array.type) else array
                        self._format_column(i, values)
        return self._type_log.restore_labels(labels)

    def to_flag_table(self, columns: Sequence[int]) -> Table | None:
        if not all(_is_flag_type(self._types[i]) for i in columns):
            return None

        def read_entries(resources: Resources) -> Iterator[NonzeroEntries]:
            n_rows = min(FLAG_ROWS, count_batch_rows(len(columns), resources))
            with self.translate_errors():
                for length, arrays in self.read_lazily(columns, n_rows):
                    rows, values = [], []
                    for flags in map(_convert_flags, arrays, names):
                        rows.append(np.flatnonzero(flags))
                        values.append(flags[rows[-1]])
                    yield sort_entries_by_row(length, rows, values)

        names = [self.columns[i] for i in columns]
        flags = FlagTable(self.name, self.format_name, names, self._n_rows, read_entries)
        flags.can_reread, flags.is_thread_bound = self.can_reread, self.is_thread_bound
        return flags

    def iter_batches(self, resources: Resources) -> Iterator[tuple[int, Callable[[Cells], None]]]:
        self._temp_dir = resources.temp_dir
        declared_types = {get_item_type(self._types[i]) for i in self._item_columns}
        if not self.can_reread or find_common_type(declared_types) is None:
            self._type_log = TypeLog(resources.temp_dir)
        batch_size = self._choose_batch_size(resources.tuning.block_size)
        n_rows = max(batch_size // self._row_size, 1)
        omitted = dict.fromkeys({*self.oversized_columns} - self._used, PLACEHOLDER)
        columns = [i for i in self.selected if i not in omitted]
        is_wide = len(self.selected) > COLUMN_GROUP_SIZE
        batch_rows = max(n_rows, min(BATCH_ROWS, count_batch_rows(len(columns), resources)))
        with self.translate_errors():
            for stored_batch in self.read_lazily(columns, batch_rows):
                length, arrays = insert_constants(stored_batch, self.selected, omitted)
                parts = [self._format_wide(length, arrays)] if is_wide else list(arrays)
                batch = pa.record_batch(parts, names=[""] * len(parts))
                # Split by actual size, since cells and lists have unbounded lengths.
                size = sum(map(estimate_size, batch.columns)) + 1
                step = max(batch.num_rows * batch_size // size, 1)
                for start in range(0, batch.num_rows, step := min(step, n_rows)):
                    part = batch.slice(start, step)
                    yield part.num_rows, partial(_fill_wide if is_wide else self._fill_cells, part)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"cannot read {self.name}: {error}") from None

    def _format_column(self, column: int, array: pa.Array) -> pa.Array:
        if column not in self._used:
            return format_unused(array)
        try:
            texts = format_values(array)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            raise DataError(f"{self.name}, column {self.columns[column]!r}: {error}") from None
        if column in self._item_columns and array.null_count < len(array):
            self._item_types.add(decode_type(array.type))
            if self._type_log:
                self._type_log.record(array, texts)
        return texts

    def _format_distinct(self, column: int, array: pa.Array) -> pa.Array:
        """Like `_format_column`, but return a dictionary-encoded array if values repeat."""
        if (encoded := encode_repeated(array)) is None:
            return self._format_column(column, array)
        indices, values = encoded
        texts = self._format_column(column, values)
        return pa.DictionaryArray.from_arrays(indices, texts, safe=False)

    def _fill_cells(self, batch: pa.RecordBatch, cells: Cells) -> None:
        arrays, ends, values, is_valid = batch.columns, None, None, None
        with self.translate_errors():
            if self._ends_with_lists:
                lists = self._decode_lists(arrays.pop())
                lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
                ends = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
                is_valid = lists.is_valid().to_numpy(zero_copy_only=False).view(np.uint8)
                values = self._format_column(self.selected[-1], lists.flatten())
            texts = list(map(self._format_distinct, self.selected, arrays))
        fill_columns(cells, batch.num_rows, texts, ends, values, is_valid)

    def _decode_lists(self, array: pa.Array) -> pa.Array:
        if is_list(array.type):
            return decode_array(array)
        if array.null_count < len(array):
            name = self.columns[self.selected[-1]]
            raise DataError(f"{self.name}, column {name!r}: only some cells are lists")
        return pa.nulls(len(array), pa.list_(pa.null()))

    def _format_wide(self, n_rows: int, arrays: Iterator[pa.Array]) -> pa.Array:
        """Return a list for each row, with the texts of its cells."""
        texts, order = [], []
        for group in batched(enumerate(arrays), COLUMN_GROUP_SIZE, strict=False):
            columns_by_type = defaultdict(list)  # columns that can be formatted in one call
            for i, array in group:
                can_concatenate = _is_flag_type(array.type) or array.type in (pa.string(), TEXT)
                columns_by_type[(array.type, i in self._used) if can_concatenate else i].append(
                    (i, array)
                )
            for members in columns_by_type.values():
                columns, values = zip(*members, strict=True)
                texts.append(self._format_column(columns[0], pa.concat_arrays(values)))
                order += columns
        indices = np.add.outer(np.arange(n_rows), np.argsort(order) * n_rows).ravel()
        cells = pa.concat_arrays(texts)
        del texts
        return pa.FixedSizeListArray.from_arrays(cells.take(indices), len(order))


def insert_constants[K](batch: LazyBatch, keys: Sequence[K], constants: dict[K, str]) -> LazyBatch:
    """Return a column for each of `keys`. `batch` has those that are not in `constants`."""
    n_rows, arrays = batch
    return n_rows, (
        pa.repeat(constants[key], n_rows) if key in constants else next(arrays) for key in keys
    )


def count_batch_rows(n_columns: int, resources: Resources) -> int:
    """Return how many rows of short cells fit the budget as one batch."""
    return max(
        min(resources.budget.get_quota(quotas.ARROW_BATCH), MAX_BATCH_SIZE)
        // (BYTES_PER_CELL * n_columns + 1),
        1,
    )


def _fill_wide(batch: pa.RecordBatch, cells: Cells) -> None:
    rows = batch.column(0)
    fill_columns(
        cells, len(rows), [], np.arange(len(rows) + 1) * rows.type.list_size, rows.flatten()
    )


def _is_flag_type(data_type: pa.DataType) -> bool:
    return is_number(data_type) or pa.types.is_boolean(data_type)


def _convert_flags(array: pa.Array, name: str) -> Any:
    if not _is_flag_type(array.type):
        words = pc.ascii_lower(pc.utf8_trim_whitespace(format_values(array)))
        for word in words.filter(pc.invert(pc.is_in(words, pa.array(TRUE_WORDS + FALSE_WORDS))))[
            :1
        ]:
            raise DataError(f"{str(word)[:40]!r} in the column {name!r} is neither true nor false")
        array = pc.is_in(words, pa.array(TRUE_WORDS))
    if array.null_count and pa.types.is_boolean(array.type):
        array = array.fill_null(False)
    return array.to_numpy(zero_copy_only=False)  # a null number becomes NaN, which is false
