"""Reads numeric one-hot data from its nonzero entries."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdci.datatypes.labels import create_labels
from kdci.errors import DataError, option
from kdci.readers.parse_errors import ParseError
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.filling import fill_flags
from kdci.readers.tables.table import BatchTable
from kdci.runtime.resources import Resources

# The row count, then the rows, columns and values of the nonzero cells, sorted by row.
NonzeroEntries = tuple[int, NDArray[Any], NDArray[Any], NDArray[Any]]


class FlagTable(BatchTable):
    """A table in which each row contains the names of its true columns."""

    can_reread = True
    accepts_quantities = True  # any number above 0 is true; otherwise only 1 is

    def __init__(
        self,
        name: str,
        format_name: str,
        names: Sequence[str],
        n_rows: int,
        read_entries: Callable[[Resources], Iterator[NonzeroEntries]],
    ) -> None:
        self.name, self.format_name = name, format_name
        self.size = n_rows * min(len(names), 64)
        self._names = names
        self._read_entries = read_entries
        if not all(name.strip() for name in names):
            raise DataError(f"a column of {name} has no name, which its item requires")

    def iter_batches(self, resources: Resources) -> Iterator[tuple[int, Callable[[Cells], None]]]:
        names = create_labels(resources.budget, self._names)
        max_cells = resources.tuning.block_size // (4 + names.n_bytes // max(len(names), 1)) + 1
        n_before = 0
        for n_rows, rows, columns, values in self._read_entries(resources):
            if values.dtype != bool and not (is_true := values == 1).all():
                if self.accepts_quantities:
                    is_true = values > 0
                else:
                    self._check_values(values, rows + n_before, columns)
                rows, columns = rows[is_true], columns[is_true]
            ends = np.searchsorted(rows, np.arange(n_rows + 1))
            columns = np.ascontiguousarray(columns, np.int64)
            step = max(n_rows * max_cells // (len(columns) + n_rows + 1), 1)
            for start in range(0, n_rows, step):
                part = ends[start : start + step + 1]
                yield len(part) - 1, partial(fill_flags, ends=part, columns=columns, names=names)
            n_before += n_rows

    def _check_values(
        self, values: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]
    ) -> None:
        for index in np.flatnonzero((values != 1) & (values != 0) & (values == values))[:1]:
            raise ParseError(
                int(rows[index]) + 1,
                t"{values[index]} in the column {self._names[columns[index]]!r} is neither true "
                t"nor false; with {option('layout', 'one-hot')}, any number above 0 is true",
            )


def sort_entries_by_row(
    n_rows: int, rows: list[NDArray[Any]], values: list[NDArray[Any]]
) -> NonzeroEntries:
    """Merge the row indices and values of each column's nonzero cells into row order."""
    all_rows = np.concatenate([np.empty(0, np.int64), *rows])
    columns = np.repeat(np.arange(len(rows)), [len(column_rows) for column_rows in rows])
    # numpy uses radix sort for keys of at most 16 bits.
    order = all_rows.astype(np.min_scalar_type(n_rows)).argsort(kind="stable")
    all_values = np.concatenate([np.empty(0, bool), *values])
    return n_rows, all_rows[order], columns[order], all_values[order]
