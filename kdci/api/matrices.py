"""Reads one-hot data from numpy, scipy and pandas, without densifying sparse data."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from kdci.errors import DataError, UsageError
from kdci.readers.tables.flags import FlagTable, NonzeroEntries, sort_entries_by_row
from kdci.text import normalize_label

DENSE_BATCH_CELLS = 1 << 18
MIN_DENSE_BATCH_ROWS = 256
SPARSE_BATCH_ROWS = 1 << 14
ENTRIES_PER_SLICE = 200  # per sparse column, to amortize the cost of slicing it


def create_flag_table(data: Any, columns: Sequence[Any] | None, name: str) -> FlagTable:
    if len(data.shape) != 2:
        raise DataError("a matrix of transactions must have two dimensions")
    n_rows, n_columns = data.shape
    is_frame = hasattr(data, "iloc")
    labels = list(data.columns if is_frame else range(n_columns) if columns is None else columns)
    if len(labels) != n_columns:
        raise UsageError(f"columns= has {len(labels)} names, and the matrix {n_columns} columns")
    names = [normalize_label(str(label)) for label in labels]
    if duplicates := [label for label, n in Counter(names).items() if n > 1]:
        raise DataError(f"{name} has several columns named {duplicates[0]!r}")
    if is_frame and n_columns and hasattr(data.dtypes.iloc[0], "fill_value"):
        iter_entries = _iter_sparse_frame_entries
    else:
        iter_entries = (
            _iter_sparse_matrix_entries if hasattr(data, "tocsr") else _iter_dense_entries
        )
    flags = FlagTable(
        name, "pandas" if is_frame else "matrix", names, n_rows, lambda _: iter_entries(data)
    )
    flags.original_columns = [
        label.item() if isinstance(label, np.generic) else label for label in labels
    ]
    return flags


def _iter_dense_entries(data: Any) -> Iterator[NonzeroEntries]:
    n_rows, n_columns = data.shape
    step = max(DENSE_BATCH_CELLS // max(n_columns, 1), MIN_DENSE_BATCH_ROWS)
    for start in range(0, n_rows, step):
        part = getattr(data, "iloc", data)[start : start + step]
        part = np.asarray(part.filled(0) if hasattr(type(part), "filled") else part)  # masked cells
        if abs(part.strides[0]) < abs(part.strides[1]):
            # Column-major storage: traverse in memory order, then sort by row.
            columns, rows = np.divmod(np.flatnonzero(part.T), len(part))
            order = rows.astype(np.min_scalar_type(len(part))).argsort(kind="stable")
            rows, columns = rows[order], columns[order]
        else:
            rows, columns = np.divmod(np.flatnonzero(part), max(n_columns, 1))
        yield (
            len(part),
            rows,
            columns,
            np.ones(0, bool) if part.dtype == bool else part[rows, columns],
        )


def _iter_sparse_matrix_entries(data: Any) -> Iterator[NonzeroEntries]:
    matrix = data.tocsr()
    for start in range(0, matrix.shape[0], SPARSE_BATCH_ROWS):
        ends = matrix.indptr[start : start + SPARSE_BATCH_ROWS + 1]
        rows, cells = np.repeat(np.arange(len(ends) - 1), np.diff(ends)), slice(ends[0], ends[-1])
        is_nonzero = matrix.data[cells] != 0
        yield (
            len(ends) - 1,
            rows[is_nonzero],
            matrix.indices[cells][is_nonzero],
            matrix.data[cells][is_nonzero],
        )


def _iter_sparse_frame_entries(data: Any) -> Iterator[NonzeroEntries]:
    rows, values = [], []
    for _, column in data.items():
        array = column.array
        if array.fill_value == 1:
            indices, stored = np.arange(len(array)), np.asarray(array)
        else:
            indices, stored = array.sp_index.to_int_index().indices, array.sp_values
        rows.append(indices[stored != 0])
        values.append(stored[stored != 0])
    n_parts = sum(map(len, rows)) // (len(rows) * ENTRIES_PER_SLICE) + 1
    bounds = [*range(0, len(data), max(len(data) // n_parts, SPARSE_BATCH_ROWS)), len(data)]
    split_points = [indices.searchsorted(bounds).tolist() for indices in rows]
    for part, (start, end) in enumerate(pairwise(bounds)):
        cells = [slice(*points[part : part + 2]) for points in split_points]
        yield sort_entries_by_row(
            end - start,
            [
                column_rows[cell_range] - start
                for column_rows, cell_range in zip(rows, cells, strict=True)
            ],
            [
                column_values[cell_range]
                for column_values, cell_range in zip(values, cells, strict=True)
            ],
        )
