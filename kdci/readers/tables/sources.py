"""The source for a table with one transaction per row."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import option
from kdci.readers.source import BatchCallbacks, Source, format_description
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.layouts import Layout
from kdci.readers.tables.row_reader import RowReader
from kdci.readers.tables.table import Table
from kdci.runtime.resources import Resources
from kdci.text import format_quantity


def describe_skipped_rows(readers: Sequence[RowReader]) -> list[str]:
    """Return the summary's notes on the rows that were neither data nor blank."""
    counts = {
        "repeated header": sum(reader.n_headers for reader in readers),
        "row count footer": sum(reader.n_footers for reader in readers),
        "totals row": sum(reader.n_totals for reader in readers),
    }
    notes = [f"{format_quantity(count, noun)} skipped" for noun, count in counts.items() if count]
    if table := readers[0].policy.filtered_table:
        n_rows = table.n_excluded_rows + sum(reader.n_excluded for reader in readers)
        n_files = table.n_excluded_files
        files = f" and {format_quantity(n_files, 'file')}" if n_files else ""
        notes.append(
            f"{format_quantity(n_rows, 'row')}{files} excluded by {option('where').format_flag()}"
        )
    return notes


class TableSource(Source):
    n_blank: int = 0
    # Only a reader that knows where the table starts, unlike a partition of Spark, may unset this.
    skips_headers = True

    def __init__(
        self,
        table: Table,
        layout: str,
        create_layout: Callable[[Vocabulary], Layout],
        notes: Sequence[str] = (),
        restore_labels: Callable[[list[str]], list[Any]] | None = None,
    ) -> None:
        self.table = table
        self.name, self.can_reread = table.name, table.can_reread
        self.layout, self.is_one_hot = layout, layout == "one-hot table"
        self.create_layout = create_layout
        self.notes = [*notes]
        self._skip_notes: list[str] = []
        self._restore_labels = restore_labels or table.restore_labels

    @property
    def description(self) -> str:
        notes = [*self.table.details, *self.notes, *self._skip_notes]
        # Where false is an empty cell, such rows may have been meant as transactions.
        if self.n_blank and self.is_one_hot:
            notes.append(
                f"{format_quantity(self.n_blank, 'blank row')}, which only "
                f"{option('keep_empty').format_flag()} counts"
            )
        return format_description(f"{self.table.format_name} {self.layout}", notes)

    def restore_labels(self, labels: list[str]) -> list[Any]:
        return self._restore_labels(labels)

    def choose_scan_thread_count(self, resources: Resources) -> int:
        return self.table.choose_scan_thread_count(resources)

    def scan(self, vocabulary: Vocabulary, consumers: BatchCallbacks, resources: Resources) -> None:
        def convert_cells(
            layout: Layout,
            batch: TransactionBatch,
            consume: Callable[[TransactionBatch], None],
            cells: Cells,
        ) -> None:
            layout.convert(cells, batch)
            consume(batch)

        layouts = [self.create_layout(vocabulary) for _ in consumers]
        for layout in layouts:
            layout.skips_headers = self.skips_headers
        callbacks = [
            partial(convert_cells, layout, TransactionBatch(resources.budget), consume)
            for layout, consume in zip(layouts, consumers, strict=True)
        ]
        self.table.scan(callbacks, resources)
        self._skip_notes = describe_skipped_rows(layouts)
        n_blank = sum(layout.n_blank for layout in layouts)
        n_comment_rows = min(self.table.n_comment_rows, n_blank)  # --where may have excluded them
        self.n_rows = sum(layout.n_rows for layout in layouts) - n_comment_rows
        self.n_blank = n_blank - n_comment_rows
