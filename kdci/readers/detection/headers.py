"""Finds the row that may be a table's header, and weighs the evidence that it is one."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest

from kdci.readers.detection import evidence
from kdci.readers.detection.evidence import MIN_ROWS, NUMBER, Column, Rows, count_matches
from kdci.readers.tables.headers import MAX_TITLE_ROWS, get_filled_width, get_rows_below

type Row = Sequence[str]

MAX_COMPARED_COLUMNS = 60
_BASKET_NAME = r"(?i)(items?|products?|baskets?|transactions?|t?id)(\(s\))?[ _]?(id|[0-9]*)"


def find_first_full_row(rows: Rows) -> int:
    """Return the index of the first row below any titles and blank rows."""
    widths = [*map(get_filled_width, rows)]
    mode = max(Counter(filter(None, widths)).items(), key=lambda w: w[::-1], default=(0, 0))[0]
    filled = [index for index, width in enumerate(widths[:MAX_TITLE_ROWS]) if width]

    def is_full(i: int) -> bool:
        # A title may be in any column, and be followed by a date in the last.
        is_dense = widths[i] >= mode and (2 * sum(map(bool, rows[i])) > mode or mode == 2)
        return is_dense or (widths[i] == mode - 1 and lacks_index(rows[i], get_rows_below(rows, i)))

    start = next(filter(is_full, filled), filled[0] if filled else 0)
    # A full-width preamble, such as `Date:,2024-01-01`, ends at a blank row above a header.
    index = next((i for i in filled if i > start + 1 and not widths[i - 1]), 0)
    if not re.search(":|[0-9]{4}", " ".join(chain.from_iterable(rows[:index]))):
        return start
    body = get_rows_below(rows, index)
    is_apart = not any(get_recurring_fraction(row, body) for row in rows[: index + 1])
    is_header = len(body) > 2 and count_matches(r"\D+", rows[index]) == len(rows[index])
    return index if is_apart and is_header and get_recurring_fraction(body[0], body[1:]) else start


def get_recurring_fraction(first: Row, body: Rows) -> float:
    """Return the fraction of the non-empty cells of `first` that recur in their column."""
    cells = {pair for pair in enumerate(first) if pair[1]}
    return len(cells.intersection(chain.from_iterable(map(enumerate, body)))) / max(len(cells), 1)


def is_disjoint(first: Row, body: Rows) -> bool:
    return bool(body) and ({*first} - {""}).isdisjoint(chain.from_iterable(body))


def lacks_index(first: Row, body: Rows) -> bool:
    """Return whether `first` omits the column of row names, as R's write.table does."""
    if len(first) < 2 or not all(first) or {*map(len, body)} != {len(first) + 1} or not body[1:]:
        return False
    names, is_filled = Column(body, 0), 2 * sum(bool(row[-1]) for row in body) > len(body)
    is_long = len(body) >= MIN_ROWS and get_recurring_fraction(body[0], body[1:]) > 0
    # The header may instead lack the name of its last column, or have one for all the items.
    names_ids = first[0].lower().endswith("id") and not re.search("[0-9]", body[0][1])
    return names.is_unique and (names.is_all("[0-9]+") or is_long) and is_filled and not names_ids


def is_numbered(row: Row) -> bool:
    """Return whether `row` ends like `item1, item2, item3` or `0, 1, 2`."""
    ends = row[: get_filled_width(row)][-3:]
    if len(ends) < 2 or not (match := re.fullmatch(r"(\D*)([0-9]{1,6})", ends[0])):
        return False
    expected = [f"{match[1]}{int(match[2]) + i:0{len(match[2])}}" for i in range(len(ends))]
    return [*ends] == expected and bool(match[1] or "0" in row[:2])


def _has_checkboxes(first: Row, body: Rows) -> bool:
    """Return whether each cell is empty or its column's name, as in a checkbox export."""
    pairs = (pair for row in body for pair in zip_longest(row, first, fillvalue=""))
    has_gaps = len(body) > 1 and not all(row[0] for row in body)
    return has_gaps and all(first) and all(cell in ("", name) for cell, name in pairs)


def judge_column_header(rows: Rows) -> tuple[bool, bool]:
    """Return whether the first row more likely names the columns, and whether that is sure."""
    first, body = rows[0], get_rows_below(rows, 0)
    pairs = [(cell, Column(body, i)) for i, cell in enumerate(first[:MAX_COMPARED_COLUMNS]) if cell]
    verdicts = [_has_column_type(cell, column) for cell, column in pairs]
    like_count, unlike_count = verdicts.count(True), verdicts.count(False)
    recurring = get_recurring_fraction(first, body)
    is_apart = 2 * unlike_count > len(pairs) or not (recurring or like_count)
    if is_apart or is_numbered(first) or _has_checkboxes(first, body):
        return True, True
    # A value that is new to a column of few values is more likely a name.
    is_new = (cell not in c.values and 3 * len(c.values) <= len(body) + 3 for cell, c in pairs)
    is_typed = recurring > 0 and like_count > 0 == unlike_count
    is_data = is_typed or recurring > 0.75 or (recurring >= 0.5 and not any(is_new))
    return not is_data and unlike_count >= like_count, is_data


def _has_column_type(cell: str, column: Column) -> bool | None:
    """Return whether `cell` is a flag, number, date or code like `column`, or None for text."""
    for pattern in (evidence.FLAG, f"{NUMBER}|{evidence.DATE}"):
        if cell not in evidence.MISSING and column.is_all(pattern):
            return bool(re.fullmatch(pattern, cell))
    shape = re.sub("[0-9]+", "[0-9]+", re.escape(cell))
    return True if "[0-9]+" in shape and count_matches(shape, column.values) else None


def is_basket_header(rows: Rows, suspects_even_row: bool = False) -> bool:
    """Return whether the first row differs clearly from the baskets below it."""
    first, body = rows[0], get_rows_below(rows, 0)
    even_fraction = evidence.get_usual_width_fraction([first, *body])
    is_placeholder = len(body) > 0 and even_fraction == 1 and is_numbered(first)
    if not is_disjoint(first, body):
        return _has_checkboxes(first, body) or (is_placeholder and "0" in first[:2])
    counts = Counter(cell for row in body for cell in {*row} if cell)
    are_names = count_matches(f"{_BASKET_NAME}|", first) == len(first)
    unique_count = sum(all(counts[cell] <= 1 for cell in row) for row in body)
    return (
        is_placeholder
        or (suspects_even_row and len(first) > 1 and even_fraction >= 0.6)
        or (are_names and not count_matches(_BASKET_NAME, counts))
        or max(unique_count, 1) * MIN_ROWS <= len(body)  # few baskets consist of unique items
    )


def has_word_header(rows: Rows, has_tabs: bool) -> bool:
    """Return whether `rows`, which would otherwise be FIMI text, are a table with a header."""
    first, *body = rows[find_first_full_row(rows) :] or [[]]
    if len({*first}) < max(len(first), 2) or count_matches(NUMBER, first):
        return False
    if {*map(len, body)} != {len(first)} or not is_disjoint(first, body):
        is_r_table = lacks_index(first, body)
        return is_r_table and (Column(body, 0).is_all(NUMBER) or is_disjoint(first, body))
    columns = [Column(body, index) for index in range(len(first))]
    is_typed = len(body) > 2 and (has_tabs or any(column.is_all(NUMBER) for column in columns))
    return (is_typed and not all(c.is_unique for c in columns)) or is_basket_header([first, *body])
