"""The interface and base classes of tabular formats."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from kdci.datatypes.conditions import Condition, ValueFormat
from kdci.datatypes.config import Layout
from kdci.readers.blocks import choose_text_thread_count
from kdci.readers.parse_errors import ParseError, run_parser_steps
from kdci.readers.tables.cells import Cells
from kdci.readers.text import TextStream
from kdci.runtime.resources import Resources
from kdci.text import normalize_label

# Covers a block's text, its cells, their labels, and their parsed and stored codes.
BLOCKS_PER_THREAD = 20

CellCallbacks = Sequence[Callable[[Cells], None]]
# Fills a batch. Returns a function from row index to line or row number, or None at the end.
CellFiller = Callable[[Cells], Callable[[int], int] | None]


class ColumnTest(NamedTuple):
    """The conditions of --where on one column."""

    cell_index: int
    name: str
    conditions: Sequence[Condition]
    value_format: ValueFormat


class RowPolicy(NamedTuple):
    """Which rows a `RowReader` takes as data. Each index is that of a cell in a scanned row."""

    tests: Sequence[ColumnTest] = ()
    filtered_table: Table | None = None  # may omit rows that fail `tests`, and counts them
    is_totals_row: Callable[[Sequence[str]], bool] | None = None  # takes a cell for each column
    column_indices: Sequence[int | None] = ()  # of those cells; None if the column is not read
    label_indices: Sequence[int] = ()  # where a label of totals may be, beside the first cell
    # More cells with text make a row data, unless one at `label_indices` is missing.
    max_totals_text_cells: int = 0
    unlabeled_index: int | None = None  # a cell that only totals without a label leave empty
    filled_indices: Sequence[int] = ()  # the ids of --fill-ids
    inherited_indices: Sequence[int] = ()  # if blank in a line without ids, they are filled too
    is_na_missing_id: bool = False
    has_full_rows: bool = False  # no sampled row omits cells, so a short last line is truncated
    n_leading_cells: int = 0  # before a list of items; a row with no others has a null list


class ColumnSelection(NamedTuple):
    """The columns that a layout reads."""

    indices: Sequence[int] = ()  # in a row of cells
    names: Sequence[str] = ()
    width: int = 0  # of the whole table, or 0 if rows may have any width
    header: Sequence[str] = ()  # rows equal to it are skipped
    policy: RowPolicy = RowPolicy()
    lowercases: bool = False  # the items


class Table:
    name: str
    format_name: str
    unit = "row"
    size: int | None = None  # estimated, in bytes
    can_reread = False
    is_thread_bound = False  # only the calling thread may read it, as with a database cursor
    decimal_comma = False
    layout: Layout | None = None  # if the format determines it
    columns: list[str] | None = None  # if the format names them
    original_columns: Sequence[Any] = ()  # if they were not all text
    list_columns: Sequence[int] = ()
    record_columns: Sequence[int] = ()  # nested types, which cannot be formatted as labels
    index_columns: Sequence[int] = ()  # row labels, according to the format's metadata
    time_zones: Mapping[int, str] = frozendict()  # of the columns whose cells are shown in UTC
    header_recurs = False  # rows that equal the header are data
    sample: Sequence[list[str]] = ()  # the first rows
    last_rows_of_parts: Sequence[list[str]] = ()  # those in `sample`, if it joins several files
    n_comment_rows = 0  # after a scan: empty rows that replaced comments, and are not counted
    # After a scan: what the table omitted, as `set_conditions` allows.
    n_excluded_rows = 0
    n_excluded_files = 0
    _is_prepared_for_rescan = False

    @property
    def details(self) -> list[str]:
        return []

    def skip(self, n_rows: int) -> None:
        """Start every scan after the first `n_rows` rows of the sample."""
        raise NotImplementedError

    def select(self, columns: Sequence[int]) -> Sequence[int]:
        """Restrict reading to `columns`, of which the last may contain lists.

        Return their indices in the rows that a scan produces.
        """
        return columns

    def set_used_columns(self, columns: Sequence[int], are_items: bool = False) -> None:
        """Declare that only the values of `columns` are used, and the emptiness of other cells.

        If `are_items`, the cells of `columns` are labels, which will be passed to `restore_labels`.
        """

    def set_conditions(self, conditions: Mapping[int, Sequence[Condition]]) -> None:
        """Allow scans to omit rows that fail `conditions`, which are keyed by column index."""

    def to_flag_table(self, columns: Sequence[int]) -> Table | None:
        """Return a faster `FlagTable` for the one-hot `columns`, if the format supports it."""
        return None

    def restore_labels(self, labels: list[str]) -> list[Any]:
        """Return `labels` converted to their original types. Requires a completed scan."""
        return labels

    def restore_names(self, names: list[str]) -> list[Any]:
        """Return the column `names` converted to their original types."""
        originals = {normalize_label(str(column)): column for column in self.original_columns}
        return [originals.get(name, name) for name in names]

    def make_rereadable(self) -> None:
        """Enable repeated scans. Must be called before the first scan."""

    def prepare_rescan(self) -> None:
        """Call `make_rereadable`, unless an earlier call did."""
        if not self._is_prepared_for_rescan:
            self._is_prepared_for_rescan = True
            self.make_rereadable()

    def choose_scan_thread_count(self, resources: Resources) -> int:
        if self.is_thread_bound:
            return 1
        return choose_text_thread_count(self.size, BLOCKS_PER_THREAD, resources)

    def open(self, resources: Resources) -> CellFiller:
        """Return the function that fills batches, which all threads share."""
        raise NotImplementedError

    def scan(self, callbacks: CellCallbacks, resources: Resources) -> None:
        """Pass each batch to one of `callbacks`, each of which runs on its own thread."""
        fill = self.open(resources)

        def process_batch(callback: Callable[[Cells], None], cells: Cells) -> bool:
            if get_row_number := fill(cells):
                try:
                    callback(cells)
                except ParseError as error:
                    raise ParseError(get_row_number(error.position), error.reason) from None
            return get_row_number is not None

        steps = [
            partial(process_batch, callback, Cells(resources.budget)) for callback in callbacks
        ]
        was_small = resources.is_small_input
        resources.is_small_input |= self.is_thread_bound  # a single step then runs on this thread
        try:
            run_parser_steps(steps, self.name, self.unit, resources)
        finally:
            resources.is_small_input = was_small


class BatchTable(Table):
    """A table whose batches can be filled independently."""

    def iter_batches(self, resources: Resources) -> Iterator[tuple[int, Callable[[Cells], None]]]:
        """Yield each batch's row count, and a function that fills `Cells` with its rows."""
        raise NotImplementedError

    def open(self, resources: Resources) -> CellFiller:
        batches, lock, n_rows = self.iter_batches(resources), threading.Lock(), 0
        resources.step_log.progress = lambda: f"reading: {n_rows:,} rows"

        def fill(cells: Cells) -> Callable[[int], int] | None:
            nonlocal n_rows
            with lock:
                first = n_rows + 1
                length, fill_batch = next(batches, (0, None))
                n_rows += length
            if fill_batch is None:
                return None
            try:
                fill_batch(cells)
            except ParseError as error:
                raise ParseError(first + error.position, error.reason) from None
            return first.__add__

        return fill


class TextTable(Table):
    unit = "line"

    def __init__(self, text: TextStream, resources: Resources) -> None:
        self.name, self.size = text.name, text.stream.size
        self.can_reread = self.size is not None
        self._text = text
        self._resources = resources

    @property
    def details(self) -> list[str]:
        return self._text.details

    def make_rereadable(self) -> None:
        self._text.spool()
