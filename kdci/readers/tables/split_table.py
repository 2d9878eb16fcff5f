"""Reads a table with a column of lists as text, for `--item-separator`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from kdci.errors import DataError
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.list_cells import ListSplitter, is_nested, split_list
from kdci.readers.tables.sources import describe_skipped_rows
from kdci.readers.tables.table import CellCallbacks, ColumnSelection, Table
from kdci.runtime.resources import Resources


class SplitTable(Table):
    """The selected columns of another table, with the last one split into further cells."""

    def __init__(self, table: Table, selection: ColumnSelection, separator: str) -> None:
        self.name, self.format_name, self.unit, self.size = (
            table.name,
            table.format_name,
            table.unit,
            table.size,
        )
        self.can_reread = table.can_reread
        self._table, self._selection, self._separator = table, selection, separator
        self._skip_notes: list[str] = []

    @property
    def details(self) -> list[str]:
        return [*self._table.details, f"lists apart by {self._separator!r}", *self._skip_notes]

    def skip(self, n_rows: int) -> None:
        self._table.skip(n_rows)

    def make_rereadable(self) -> None:
        self._table.make_rereadable()

    def choose_scan_thread_count(self, resources: Resources) -> int:
        return self._table.choose_scan_thread_count(resources)

    def scan(self, callbacks: CellCallbacks, resources: Resources) -> None:
        row_counts = []

        def split_batch(
            callback: Callable[[Cells], None], splitter: ListSplitter, output: Cells, cells: Cells
        ) -> None:
            splitter.split_rows(cells, output)
            row_counts.append(cells.n_rows)
            callback(output)

        budget = resources.budget
        splitters = [ListSplitter(budget, self._selection, self._separator) for _ in callbacks]
        steps = [
            partial(split_batch, callback, splitter, Cells(budget))
            for callback, splitter in zip(callbacks, splitters, strict=True)
        ]
        self._table.scan(steps, resources)
        self._skip_notes = describe_skipped_rows(splitters)
        n_skipped = sum(row_counts) - sum(splitter.n_rows for splitter in splitters)
        self.n_comment_rows = self._table.n_comment_rows + n_skipped

    def split_lists(self, rows: Iterable[list[str]]) -> Iterator[list[str]]:
        """Yield each row of a sample with its last cell split."""
        return (row and row[:-1] + split_list(row[-1], self._separator) for row in rows)


def reject_nested_lists(table: Table, cells: Sequence[str]) -> None:
    for cell in filter(is_nested, cells):
        raise DataError(f"{table.name} has {cell[:60]!r}, which is not a flat list of items")
