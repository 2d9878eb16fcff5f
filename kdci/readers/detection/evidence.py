"""Column profiles, and the evidence that rows are not baskets. It imports no table reader."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, pairwise
from operator import eq

type Rows = Sequence[Sequence[str]]

MIN_ROWS = 20  # in fewer rows, most regularities also occur by chance
MISSING = {"", "?", "NA", "N/A", "NULL", "NaN", "nan", "\\N"}
FLAG = r"(?i:[01]([.,]0)?|true|false)"  # yes and no may also be categories
NUMBER = r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?"
FRACTION = r"[-+]?[0-9]*[.,][0-9]*[1-9][0-9]*"
RATING = r"[0-9]([.,][05])?|10"
DATE = r"([0-9]{1,4}[-/.]([0-9]{1,2}|[A-Z][a-z]{2})[-/.][0-9]{1,4}|[0-9]{1,2}:[0-9]{2})\b.*"
TIMESTAMP = r"[6-9][0-9]{8}|1[0-9]{9}([0-9]{3})?"
ID = r"[A-Za-z_#-]*[0-9][\w-]*(\.0)?"
_ANNOTATION = r"[^/:]+:[0-9.]+|\S*\([01]?\.[0-9]+\)|[\[{]([^\]}]*|.*[\]}])"


class Column:
    def __init__(self, rows: Rows, index: int, name: str = "") -> None:
        self.index, self.name = index, name
        self.cells = [row[index] if index < len(row) else "" for row in rows]
        self.values = {*self.cells} - MISSING
        self.is_unique = len(self.values) == len(self.cells)

    def is_all(self, *patterns: str) -> bool:
        return bool(self.values) and all(map(re.compile("|".join(patterns)).fullmatch, self.values))

    def is_grouped(self) -> bool:
        """Return whether the values are ids with one run of rows each, as in order lines."""
        runs = [*groupby(filter(self.values.__contains__, self.cells))]
        return 1 < len(runs) == len(self.values) <= 0.8 * len(self.cells) and self.is_all(ID)


def count_matches(pattern: str, cells: Iterable[str]) -> int:
    return sum(map(bool, map(re.compile(pattern).fullmatch, cells)))


def get_usual_width_fraction(rows: Rows) -> float:
    return max(Counter(map(len, rows)).values()) / len(rows) if rows else 1


def are_ascending(rows: Rows) -> bool:
    return all((len(a), a) <= (len(b), b) for row in rows for a, b in pairwise(row))


def have_moving_values(rows: Rows) -> bool:
    """Return whether over 30% of the repeated values occur in more than one column."""
    column_counts = Counter(cell for _, cell in {pair for row in rows for pair in enumerate(row)})
    repeated = [cell for cell, count in Counter(chain.from_iterable(rows)).items() if count > 1]
    return sum(column_counts[cell] > 1 for cell in repeated) > 0.3 * len(repeated)


def has_counter(rows: Rows) -> bool:
    """Return whether the first column is 1, 2, 3 or T100, T200, T300, or counts the items."""
    if all(row[0] == str(sum(map(bool, row[1:]))) for row in rows):
        min_count = MIN_ROWS if are_ascending(rows) else 5  # as in `1 5`, `2 3 4`, by chance
        return len(rows) >= min_count and len({row[0] for row in rows}) > 2
    stem = rows[0][0].rstrip("0123456789") if len(rows) > 2 else "="
    digits = [row[0].removeprefix(stem) for row in rows]
    if "=" in stem or "/" in stem or not all(n.isdecimal() and len(n) < 19 for n in digits):
        return False
    if {int(b) - int(a) for a, b in pairwise(digits)} not in ({1}, {100 if stem else 1}):
        return False
    others = {cell for row in rows for cell in row[1:] if cell}
    # A sliding window such as `1 2 3`, `2 3 4` also starts with consecutive numbers.
    is_window = are_ascending(rows) and not others.isdisjoint(digits)
    is_foreign = not any(cell.removeprefix(stem).isdecimal() for cell in others)
    return bool(others) and (is_foreign or (len(rows) >= 8 and not is_window))


def find_annotation(rows: Rows) -> str | None:
    """Describe cells such as `3:0.5`, `tea(0.5)` or `[tea`, if every row has one."""
    if not rows or not all(count_matches(_ANNOTATION, row) for row in rows):
        return None
    example = next(filter(re.compile(_ANNOTATION).fullmatch, rows[0]))
    return f"every row has a cell like {example[:40]!r}"


def find_table_evidence(rows: Rows, has_tabs: bool, is_tsv: bool) -> str | None:
    """Describe what makes `rows` of words or integers, which have equal lengths, a table."""
    width = len(rows[0])
    if width > 2 and 2 * sum(len({*row}) < width for row in rows) > len(rows):
        counts = Counter(chain.from_iterable(row[1:] for row in rows))
        if counts.keys() <= {"", "0", "1"} or 3 * (counts["0"] + counts["0.0"]) > counts.total():
            return "look like a matrix"
        aligned, shifted = (sum(sum(map(eq, a, b[n:])) for a, b in pairwise(rows)) for n in (0, 1))
        are_categories = "" not in counts and 4 * len(counts) < counts.total()
        if are_categories and aligned > 2 * shifted + MIN_ROWS and not are_ascending(rows):
            return "repeat values, in columns that differ"
    if not 1 < width <= 6 or not (ids := Column(rows, 0)).is_all(ID, NUMBER):
        return None
    items, *others = (Column(rows, index) for index in range(1, width))
    for column in others:
        kinds = [TIMESTAMP, RATING] if len(rows) > 8 else [TIMESTAMP]
        is_amount = column.is_all(NUMBER) and count_matches(FRACTION, column.values)
        kinds = [kind for kind in kinds if 2 * count_matches(kind, items.cells) < len(rows)]
        if is_amount or any(map(column.is_all, kinds)):
            return f"column {column.index + 1} looks like ratings, amounts or timestamps"
    is_disjoint = ids.values.isdisjoint(items.values)
    is_plain = has_tabs or not (ids.is_all(NUMBER) and items.is_all(NUMBER))
    is_sorted = not is_plain and are_ascending(rows) and (others or not is_disjoint)
    is_long = len(rows) >= MIN_ROWS - 1 and (is_tsv or len(ids.values) > 4) and not is_sorted
    are_lines = ids.is_grouped() and (is_long or (is_plain and is_disjoint))
    return "start like order lines" if width <= 4 and (are_lines or (is_tsv and is_long)) else None
