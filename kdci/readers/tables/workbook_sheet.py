"""Reads the rows of a loaded sheet as text, and reports used cells that have no reliable value."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from typing import Any

from python_calamine import CalamineSheet, CellError

from kdci.datatypes.conditions import Condition, can_match
from kdci.errors import DataError
from kdci.readers.tables.headers import SAMPLE_ROWS
from kdci.readers.tables.row_table import RowTable
from kdci.readers.tables.workbook_cells import ERROR_VALUE, UNCACHED_FORMULA, ZERO_FORMULA
from kdci.readers.tables.workbook_formats import format_value
from kdci.readers.tables.workbook_outline import MergedRange, WorkbookOutline

MAX_EXACT_INTEGER = 2**53
# Excel replaces the digits after the 15th with zeros, which this many distinct numbers reveal.
MAX_EXCEL_INTEGER = 10**15
MIN_ROUNDED_COUNT = 3
MAX_SAMPLE_SIZE = 1 << 20

_ERROR_REASON = "is an error value; correct or clear that cell, or exclude its row"
_UNCACHED_REASON = (
    "is a formula without a calculated value; open the workbook in a spreadsheet, and save it"
)
_ROUNDED_REASON = (
    "is a number with more digits than a spreadsheet keeps, so distinct values may have been "
    "rounded to it; export that column again as text"
)


class _UnreliableText(str):
    """The text of a cell that is an error for `reason` if its column is used."""

    __slots__ = ("reason",)
    reason: str


type _UnreliableCells = list[tuple[int, _UnreliableText]]  # each with its column


def _mark_unreliable(text: str, reason: str) -> _UnreliableText:
    cell = _UnreliableText(text)
    cell.reason = reason
    return cell


class Sheet(RowTable):
    format_name = "workbook"
    can_reread = True

    def __init__(
        self,
        name: str,
        sheet: CalamineSheet,
        merged_ranges: list[MergedRange],
        outline: WorkbookOutline,
    ) -> None:
        self.name, self._sheet, self._merged_ranges = name, sheet, merged_ranges
        self._formats, self._cells = outline.formats, outline.get_sheet(sheet.name)
        self._has_placeholders = (
            outline.has_placeholder_zeros and not self._cells.has_nonzero_formula
        )
        _, self._first_value_column = sheet.start or (0, 0)
        marked_columns = (column for _, column, _ in self._cells.iter_marks())
        self._first_column = min(chain([self._first_value_column], marked_columns))
        self._used_columns: Collection[int] | None = None
        self._conditions: Mapping[int, Sequence[Condition]] = {}
        self._rounded_columns = _find_rounded_columns(islice(self._iter_values(), SAMPLE_ROWS))
        self.sample, size = [], 0
        for _, row, _ in islice(self._iter_texts(), SAMPLE_ROWS):
            self.sample.append([cell.strip() for cell in row])
            if (size := size + sum(map(len, row)) + len(row)) > MAX_SAMPLE_SIZE:
                break

    @property
    def details(self) -> list[str]:
        return [f"sheet {self._sheet.name}"]

    def skip(self, n_rows: int) -> None:
        self.first_row_number += n_rows

    def select(self, columns: Sequence[int]) -> Sequence[int]:
        self.set_used_columns(columns)
        return columns

    def set_used_columns(self, columns: Sequence[int], are_items: bool = False) -> None:
        self._used_columns = {*columns}

    def set_conditions(self, conditions: Mapping[int, Sequence[Condition]]) -> None:
        self._conditions = conditions

    def iter_rows(self) -> Iterator[list[str]]:
        header_index = self.first_row_number - 2
        for index, row, unreliable in islice(self._iter_texts(), max(header_index, 0), None):
            if unreliable and not (index > header_index and self._is_excluded(row, unreliable)):
                self._reject_used_cells(index, unreliable)
            if index > header_index:
                yield row

    def _is_excluded(self, row: list[str], unreliable: _UnreliableCells) -> bool:
        """Return whether --where excludes `row` by a value that is known, or by an error value."""
        unknown = {column for column, cell in unreliable if cell.reason != _ERROR_REASON}
        return any(
            not can_match(conditions, row[column] if column < len(row) else "")
            for column, conditions in self._conditions.items()
            if column not in unknown
        )

    def _reject_used_cells(self, row_index: int, unreliable: _UnreliableCells) -> None:
        used = self._used_columns
        for column, cell in unreliable:
            if used is None or column in used or column in self._conditions:
                reference = f"{_format_column(self._first_column + column)}{row_index + 1}"
                raise DataError(
                    f"{self.name}, sheet {self._sheet.name}, cell {reference}: {cell} {cell.reason}"
                )

    def _iter_texts(self) -> Iterator[tuple[int, list[str], _UnreliableCells]]:
        """Yield each row's index, its texts, and its unreliable cells with their columns."""
        rows = self._iter_values()
        for index, row in enumerate(self._unmerge(rows) if self._merged_ranges else rows):
            unreliable = []
            for column, cell in enumerate(row):
                if type(cell) is str:
                    continue
                if type(cell) is float and cell.is_integer() and abs(cell) < MAX_EXCEL_INTEGER:
                    row[column] = str(int(cell))
                    continue
                if isinstance(text := self._format_cell(cell, column), _UnreliableText):
                    unreliable.append((column, text))
                row[column] = str(text)
            yield index, row, unreliable

    def _format_cell(self, cell: Any, column: int) -> str:
        if isinstance(cell, _UnreliableText):
            return cell
        if isinstance(cell, CellError):
            return _mark_unreliable(cell.value, _ERROR_REASON)
        limit = MAX_EXCEL_INTEGER if column in self._rounded_columns else MAX_EXACT_INTEGER
        if isinstance(cell, float | int) and abs(cell) >= limit:
            return _mark_unreliable(format_value(cell), _ROUNDED_REASON)
        return format_value(cell)

    def _iter_values(self) -> Iterator[list[Any]]:
        """Yield the rows from the first, with their marks applied."""
        rows: Iterator[list[Any]] = iter(())
        if self._sheet.height:
            rows = self._sheet.iter_rows(preserve_errors=True)
        # calamine omits the margins, in which formulas without a value may lie.
        if margin := [""] * (self._first_value_column - self._first_column):
            rows = map(margin.__add__, rows)
        padded_rows, n_rows = chain(rows, map(list, repeat(()))), 0
        for index, marks in groupby(self._cells.iter_marks(), itemgetter(0)):
            if index < n_rows:
                raise DataError(f"{self.name}: the rows of the sheet are stored out of order")
            yield from islice(padded_rows, index - n_rows)
            row, n_rows = next(padded_rows), index + 1
            for _, column, mark in marks:
                column -= self._first_column
                row += [""] * (column + 1 - len(row))
                row[column] = self._apply_mark(row[column], mark)
            yield row
        yield from rows

    def _apply_mark(self, cell: Any, mark: int) -> Any:
        if mark == UNCACHED_FORMULA or (mark == ZERO_FORMULA and self._has_placeholders):
            return _mark_unreliable("=…", _UNCACHED_REASON)
        if mark == ERROR_VALUE:
            return _mark_unreliable(cell or "#…", _ERROR_REASON)
        format_number = self._formats[mark] if mark >= 0 else None
        if format_number and type(cell) in (float, int) and abs(cell) < MAX_EXCEL_INTEGER:
            return format_number(float(cell)) or cell
        return cell

    def _unmerge(self, rows: Iterator[list[Any]]) -> Iterator[list[Any]]:
        """Yield `rows`, with each vertically merged cell repeated in all rows of its range."""
        ranges = sorted(self._merged_ranges, reverse=True)
        active_merges: dict[int, tuple[int, Any]] = {}
        for row_index, row in enumerate(rows):
            while ranges and ranges[-1][0][0] <= row_index:
                (_, column), (last_row, _) = ranges.pop()
                if 0 <= (column := column - self._first_column) < len(row):
                    active_merges[column] = last_row, row[column]
            active_merges = {
                column: merge for column, merge in active_merges.items() if merge[0] >= row_index
            }
            for column, (_, value) in active_merges.items():
                row += [""] * (column + 1 - len(row))
                row[column] = value
            yield row


def _find_rounded_columns(rows: Iterator[list[Any]]) -> set[int]:
    long_numbers: dict[int, set[float]] = {}
    for row in rows:
        for column, cell in enumerate(row):
            if isinstance(cell, float | int) and abs(cell) >= MAX_EXCEL_INTEGER:
                long_numbers.setdefault(column, set()).add(cell)
    return {
        column
        for column, numbers in long_numbers.items()
        if len(numbers) >= MIN_ROUNDED_COUNT and not any(number % 10 for number in numbers)
    }


def _format_column(index: int) -> str:
    return (_format_column(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
