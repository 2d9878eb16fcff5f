"""Finds a header among the first rows of a table by its column names."""

import re
from collections.abc import Sequence

from kdci.text import normalize_label

SAMPLE_ROWS = 2000
MAX_TITLE_ROWS = 30

Rows = Sequence[Sequence[str]]


def get_filled_width(row: Sequence[str]) -> int:
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width


def get_rows_below(rows: Rows, index: int) -> list[Sequence[str]]:
    """Return the rows after `index`, without blank rows and copies of that row."""
    return [row for row in rows[index + 1 :] if any(row) and row != rows[index]]


def fold_name(name: str) -> str:
    return " ".join(normalize_label(name.casefold()).split())


def is_position(name: str) -> bool:
    return bool(re.fullmatch("c?[0-9]+", name))


def find_row_with_names(rows: Rows, names: Sequence[str]) -> int | None:
    """Return the index of the first row that contains all non-positional `names`, or None."""
    expected = {fold_name(name) for name in names if not is_position(name)}
    for index, row in enumerate(rows[:MAX_TITLE_ROWS] if expected else ()):
        if expected <= {fold_name(cell) for cell in row}:
            return index
    return None
