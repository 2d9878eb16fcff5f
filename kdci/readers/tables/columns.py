"""A table's column names, and the lookup of the columns that options name."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from kdci.datatypes.config import JobConfig
from kdci.datatypes.patterns import has_wildcards
from kdci.errors import DataError, UsageError, option
from kdci.readers.tables import headers
from kdci.readers.tables.table import ColumnSelection, Table
from kdci.suggestions import format_suggestions
from kdci.text import format_quantity, normalize_label

MAX_DISPLAYED_COLUMNS = 24
_PANDAS_INDEX = re.compile("__index_level_[0-9]+__")


class Header(NamedTuple):
    names: Sequence[str] = ()  # one per column; empty for an unnamed column
    row: int | None = None  # the index in the sample, unless the format names the columns
    first_data_row: int = 0
    recurs: bool = False  # rows that equal the header are data


class TableSchema:
    """A table with its header. Detection creates one for each candidate, so it changes nothing."""

    def __init__(self, table: Table, header: Header) -> None:
        self.table, self.header = table, header
        self.names = [
            normalize_label(name) or f"c{number}" for number, name in enumerate(header.names, 1)
        ]
        cells = [] if header.row is None else table.sample[header.row]
        self.header_cells = cells[: headers.get_filled_width(cells)]
        # The data rows of the sample.
        self.body = [
            row for row in table.sample[header.first_data_row :] if any(row) and row != cells
        ]

    def __str__(self) -> str:
        more = (
            f" and {len(self.names) - MAX_DISPLAYED_COLUMNS:,} more"
            if self.names[MAX_DISPLAYED_COLUMNS:]
            else ""
        )
        return ", ".join(name[:40] for name in self.names[:MAX_DISPLAYED_COLUMNS]) + more

    def skip_header(self) -> list[str]:
        """Start the table's scans below the header. Return the summary's notes on that."""
        _, row, first_data_row, recurs = self.header
        if row is None:
            return []
        self.table.skip(first_data_row)
        self.table.header_recurs = recurs
        notes = [f"header in row {row + 1}"] if row else []
        if n_below := first_data_row - row - 1:
            notes.append(f"{format_quantity(n_below, 'row')} below the header skipped")
        return notes

    def find(self, name: str) -> int:
        return find_column(name, self.names, self.table.name)

    def has_column(self, name: str) -> bool:
        return headers.fold_name(name) in map(headers.fold_name, self.names)

    def match_columns(self, pattern: str) -> list[int]:
        """Return the column of this name, or else those that match it as a shell wildcard."""
        if not has_wildcards(pattern) or self.has_column(pattern):
            return [self.find(pattern)]
        folded = headers.fold_name(pattern)
        names = enumerate(map(headers.fold_name, self.names))
        if matches := [column for column, name in names if fnmatchcase(name, folded)]:
            return matches
        raise UsageError(f"{self.table.name} has no column that matches {pattern!r} among {self}")

    def create_selection(self, columns: Sequence[int]) -> ColumnSelection:
        names = [self.names[column] for column in columns]
        width = len(self.names) if self.table.columns is None else 0
        header = () if self.table.header_recurs else self.header_cells
        return ColumnSelection(columns, names, width, header)

    def get_values(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for row in self.body]

    def get_used_columns(self, config: JobConfig, index_columns: Iterable[int] = ()) -> list[int]:
        """Return the columns that `config` selects, except `index_columns`."""
        dropped = {*index_columns, *map(self.find, config.ignore)}
        names = self.header.names
        dropped.update(i for i, name in enumerate(names) if _PANDAS_INDEX.fullmatch(name))
        if not config.select:
            return [column for column in range(len(names)) if column not in dropped]
        selected = {column for pattern in config.select for column in self.match_columns(pattern)}
        named = {self.find(name) for name in config.select if self.has_column(name)}
        return sorted((selected - dropped) | (named - {*map(self.find, config.ignore)}))

    def check_items(self, columns: Sequence[int]) -> None:
        """Raise if `columns` have duplicate names, or contain lists or records."""
        for name, n_columns in Counter(self.names[column] for column in columns).items():
            if n_columns > 1:
                raise DataError(
                    t"{self.table.name} has {n_columns} columns named {name!r}; "
                    t"rename one, or {option('ignore')} it by its position"
                )
        for column in columns:
            if column in (*self.table.list_columns, *self.table.record_columns):
                name = self.format_name_for_option(column)
                cell_type = "lists" if column in self.table.list_columns else "records"
                raise UsageError(
                    t"the column {name} contains {cell_type}; add {option('ignore', name)}"
                )

    def format_name_for_option(self, column: int) -> str:
        """Return the name of `column` with its white space collapsed."""
        return " ".join(self.names[column].split())


def find_column(name: str, names: Sequence[str], table_name: str) -> int:
    """Return a column's index by case-insensitive `name`, or else by its 1-based position."""
    for normalize in (normalize_label, headers.fold_name):
        matches = [
            column
            for column, candidate in enumerate(names)
            if normalize(candidate) == normalize(name)
        ]
        if len(matches) > 1:
            positions = " and ".join(str(column + 1) for column in matches)
            raise UsageError(f"{name!r} names the columns {positions}; give its position instead")
        if matches:
            return matches[0]
    if re.fullmatch("[1-9][0-9]{0,8}", name) and int(name) <= len(names):
        return int(name) - 1
    if not names:
        raise UsageError(f"{table_name} is empty, and so has no column {name!r}")
    shown = ", ".join(candidate[:40] for candidate in names[:MAX_DISPLAYED_COLUMNS])
    raise UsageError(
        f"{table_name} has no column {name!r} among {shown}{format_suggestions(name, names)}"
    )
