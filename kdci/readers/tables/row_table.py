"""Tables whose rows are produced by Python code."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from kdci.readers.parse_errors import ParseError
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.filling import IntegerLog, RowFiller, format_numbers
from kdci.readers.tables.table import CellFiller, Table
from kdci.runtime.budget import KIB
from kdci.runtime.resources import Resources

MAX_BATCH_SIZE = 128 * KIB  # 10% faster than 512 KiB


class RowTable(Table):
    first_row_number = 1
    has_lists = False  # a row is None if it is blank, and may be an empty transaction
    integer_log: IntegerLog | None = None
    item_separator = ""  # splits a row that is a `str`

    def iter_rows(self) -> Iterable[Any]:
        raise NotImplementedError

    def convert(self, cell: Any) -> str | int | None:
        """Convert a cell that is neither `str` nor `int`."""
        raise NotImplementedError

    def choose_scan_thread_count(self, resources: Resources) -> int:
        # One thread holds the GIL while the other encodes its batch.
        return min(super().choose_scan_thread_count(resources), 2)

    def open(self, resources: Resources) -> CellFiller:
        filler = RowFiller(
            self.iter_rows(), self.convert, self.has_lists, self.integer_log, self.item_separator
        )
        lock, n_rows = threading.Lock(), 0
        resources.step_log.progress = lambda: f"reading: {n_rows:,} {self.unit}s"

        def fill(cells: Cells) -> Callable[[int], int] | None:
            nonlocal n_rows
            with lock:
                first = self.first_row_number + n_rows
                try:
                    filler.fill(cells, min(resources.tuning.block_size, MAX_BATCH_SIZE))
                except ParseError as error:
                    raise ParseError(first + error.position, error.reason) from None
                n_rows += cells.n_rows
            format_numbers(cells)
            return first.__add__ if cells.n_rows else None

        return fill
