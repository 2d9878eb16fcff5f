"""The ways to read a table. Each proposes candidates, with a weight for each reason."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from kdci.datatypes.config import JobConfig, Layout
from kdci.datatypes.options import SEPARATOR_NAMES
from kdci.readers.detection import evidence
from kdci.readers.detection.evidence import DATE, FLAG, ID, NUMBER, RATING, Column, count_matches
from kdci.readers.tables.columns import MAX_DISPLAYED_COLUMNS
from kdci.readers.tables.headers import get_filled_width
from kdci.readers.tables.interpretation import CONCLUSIVE, OBJECTION, Candidate, InferredSchema
from kdci.readers.tables.list_cells import is_bracketed, split_list
from kdci.readers.tables.table import TextTable

MIN_CATEGORICAL_COLUMNS = 5
MAX_CATEGORIES = 32
_ORDER_NAME = r"(?i)order|invoice|basket|trans|receipt|ticket|session|bill|cart|\b(bon|tid)\b"
_PERSON_NAME = r"(?i)member|customer|user|client|visitor"
_ITEM_NAME = r"(?i)item|produ|descr|sku|arti|stock|movie|isbn"
_QUANTITY_NAME = r"(?i)quantit|qty|units|menge|anzahl|cantidad|aantal"
_FALSE = r"(?i:|0([.,]0)?|\?|f(alse)?|no?|nan?)"
_TRUE_WORD = r"(?i:1([.,]0)?|t(rue)?|y(es)?|x)"
_FLAG_OR_NUMBER = f"{_FALSE}|{_TRUE_WORD}|{NUMBER}"


def names_columns(config: JobConfig) -> bool:
    return bool(config.ignore or config.select) or config.target is not None


def _profile_columns(schema: InferredSchema, indices: Iterable[int]) -> list[Column]:
    """Name each column as an option can, which is by its position if its name is not unique."""
    names = {i: schema.format_name_for_option(i) for i in [*indices][:MAX_DISPLAYED_COLUMNS]}
    names |= {i: str(i + 1) for i in names if schema.names.count(schema.names[i]) > 1}
    return [Column(schema.body, index, name) for index, name in names.items()]


def find_index_columns(schema: InferredSchema, layout: Layout) -> list[int]:
    """Return the columns of row labels, which are not items."""
    first, body, name = Column(schema.body, 0), schema.body, [*schema.header.names, ""][0]
    is_named = bool(schema.header_cells or schema.table.columns)
    is_index = is_named and name in ("", "Unnamed: 0")
    if layout == Layout.ONE_HOT and first.is_unique and not first.is_all(_FALSE, _TRUE_WORD):
        # Fractions, or a few small numbers, may be quantities that happen to differ.
        is_small = len(body) < 10 and first.is_all("[0-9]{1,2}")
        is_quantity = is_small or count_matches(evidence.FRACTION, first.values)
        is_counter = evidence.has_counter([[cell, "item"] for cell in first.cells])
        is_index |= is_counter or not is_quantity or bool(re.search(f"{_ORDER_NAME}|id$", name))
    elif layout == Layout.BASKETS and is_named and not re.search("[0-9]", name):
        is_index |= evidence.has_counter(body)
    declared = schema.table.index_columns if layout == Layout.ONE_HOT else ()
    return [*[0] * (is_index and len(schema.names) > 1), *declared]


def propose_baskets(schema: InferredSchema, config: JobConfig) -> Iterator[Candidate]:
    kept = schema.get_used_columns(config, find_index_columns(schema, Layout.BASKETS))
    dropped, is_text = {*range(len(schema.names))} - {*kept}, schema.table.columns is None
    rows = [[cell for i, cell in enumerate(row) if i not in dropped] for row in schema.body]
    rows = [*filter(any, rows)]
    keys = _find_key_columns(rows, _profile_columns(schema, kept[:3]))
    filled = [row[len(keys) : get_filled_width(row)] for row in rows]
    width = max(map(len, schema.body), default=0)
    # A table may omit its trailing empty cells, but then no row is wider than its header.
    is_ragged = evidence.get_usual_width_fraction(rows) < 0.9 and width > len(schema.header_cells)
    are_sets = sum("" in row or len({*row}) < len(row) for row in filled) < 0.3 * len(rows)
    are_items = are_sets and evidence.have_moving_values(filled)
    is_padded = are_items and evidence.get_usual_width_fraction(filled) < 0.8
    has_numbers = are_items and count_matches(NUMBER, filled[-1])
    reasons = {
        "each row has one cell": 2 * CONCLUSIVE * (is_text and width <= 1),
        "the rows differ in length": (is_ragged or is_padded) * (2 * CONCLUSIVE if is_text else 5),
        "the same values occur in different columns": are_items * (1 if has_numbers else 4),
        "the cells repeat the names of their columns": 6 * schema.header.recurs,
    }
    if objection := evidence.find_annotation(rows) or _find_quantity(rows):
        reasons[objection] = OBJECTION
    if keys and any(reasons.values()):
        names = tuple(key.name if schema.header.names[0] else str(key.index + 1) for key in keys)
        reason = f"the rows start with an id or a date ({', '.join(key.name for key in keys)})"
        yield Candidate(Layout.BASKETS, schema, {"ignore": names}, reasons | {reason: 1})
        reasons[reason] = OBJECTION
    yield Candidate(Layout.BASKETS, schema, {}, reasons)


def _find_key_columns(rows: evidence.Rows, columns: list[Column]) -> list[Column]:
    """Return the leading columns of ids or dates, provided that the items look different."""
    for count in range(len(columns) if len(rows) > 2 else 0, 0, -1):
        keys, others = columns[:count], {cell for row in rows for cell in row[count:] if cell}
        are_keys = (c.is_all(DATE, ID) and all(c.cells) and not c.values & others for c in keys)
        if all(are_keys) and 10 * count_matches(f"{DATE}|{ID}", others) < len(others):
            return keys
    counters = (evidence.has_counter([row[i:] or [""] for row in rows]) for i in range(3))
    return columns[: [*counters, False].index(False)]


def _find_quantity(rows: evidence.Rows) -> str | None:
    cells = {cell for row in rows for cell in row if cell}
    pairs = (cell.partition("=") for cell in sorted(cell for cell in cells if "=" in cell))
    names = (name for name, _, value in pairs if name in cells and value.isdigit())
    return next((f"{name!r} occurs with and without a quantity" for name in names), None)


def propose_one_hot(schema: InferredSchema, config: JobConfig) -> Iterator[Candidate]:
    kept = schema.get_used_columns(config, find_index_columns(schema, Layout.ONE_HOT))
    outer = _profile_columns(schema, [*kept[:2], *kept[-1:]])
    labels = [c for c in outer if 2 * count_matches(_FLAG_OR_NUMBER, c.cells) < len(c.cells)]
    kept = [*{*kept} - {column.index for column in labels}]
    counts = Counter(row[i] for row in schema.body for i in kept if i < len(row))

    def get_fraction(pattern: str) -> float:
        return sum(n for cell, n in counts.items() if re.fullmatch(pattern, cell)) / counts.total()

    # With a few invalid cells, the question says which one prevents this layout.
    if len(kept) > 1 and any(counts) and get_fraction(_FLAG_OR_NUMBER) >= 0.9:
        weight = 3 * CONCLUSIVE if any(schema.header.names) and not labels else 9
        # A class column has a few values, none of which is false.
        classes = (c for c in outer if c in labels or len(c.cells) >= evidence.MIN_ROWS)
        classes = (c for c in classes if not count_matches(_FALSE, c.cells))
        has_class = any(1 < len(column.values) <= MAX_CATEGORIES for column in classes)
        reasons = {
            "every cell is 0, 1, true or false": weight * (get_fraction(f"|{FLAG}") == 1),
            "many cells are 0, empty or false": 6 * (get_fraction(_FALSE) > 0.3 and not has_class),
        }
        yield Candidate(Layout.ONE_HOT, schema, {"ignore": tuple(c.name for c in labels)}, reasons)


def propose_table(schema: InferredSchema, config: JobConfig, has_rival: bool) -> Candidate:
    table, kept = (
        schema.table,
        schema.get_used_columns(config, find_index_columns(schema, Layout.TABLE)),
    )
    columns, limit = (
        _profile_columns(schema, kept),
        min(MAX_CATEGORIES, max(len(schema.body) // 2, 2)),
    )
    count = sum(
        len(c.values) <= limit and not count_matches(evidence.FRACTION, c.values) for c in columns
    )
    is_frame = table.columns is not None and not isinstance(table, TextTable) and not has_rival
    is_even = evidence.get_usual_width_fraction(schema.body) >= 0.6
    is_plain = is_frame and count == len(columns) >= MIN_CATEGORICAL_COLUMNS
    reasons = {
        "the options name columns": CONCLUSIVE * names_columns(config),
        "all columns are categorical": CONCLUSIVE * is_plain,
        "the rows have equal lengths": int(is_even),
        "most columns have few values": 2 * (is_even and 2 * count > len(columns) > 2),
    }
    records = [schema.format_name_for_option(i) for i in table.record_columns if i in kept]
    return Candidate(Layout.TABLE, schema, {"ignore": tuple(records)}, reasons)


def propose_order_lines(schema: InferredSchema, config: JobConfig) -> Iterator[Candidate]:
    columns, given = (
        _profile_columns(schema, range(len(schema.names))),
        [*map(schema.find, config.item)],
    )
    keys = [c for c in columns if c.index not in given and any(_weigh_key(c).values())]
    if len(columns) < 2 or not keys or evidence.get_usual_width_fraction(schema.body) < 0.6:
        return
    key = max(keys, key=lambda column: sum(_weigh_key(column).values()))
    others = _profile_columns(schema, given) or [c for c in columns if c is not key]
    item = max(others, key=lambda column: _score_item(column, key))
    options: dict[str, Any] = {"transaction": (key.name,), "item": (item.name,)}
    if blank_count := sum(id_ in evidence.MISSING - {"NA"} for id_ in key.cells):
        is_sparse = key.cells.count("") + len(key.values) == len(key.cells) < 5 * blank_count
        options["fill_ids" if is_sparse and key.cells[0] else "skip_blank_ids"] = True
    quantities = [c for c in columns if re.search(_QUANTITY_NAME, c.name) and not config.where]
    options["where"] = tuple(
        f"{c.name}>0" for c in quantities if count_matches(f"-{NUMBER}", c.values)
    )
    is_rated = (c.is_all(evidence.TIMESTAMP, RATING) and not c.is_all(FLAG) for c in columns[2:])
    reasons = _weigh_key(key) | {
        f"{item.name} is named like an item": int(bool(re.search(_ITEM_NAME, item.name))),
        "there are few columns": (len(columns) <= 4) * (1 + 3 * (key.is_all(ID) and any(is_rated))),
        "negative quantities look like returns": len(options["where"]),
    }
    dates = [c for c in others if c.is_all(DATE) and _count_pairs(key, c) > len(key.values)]
    if dates and not re.search(_ORDER_NAME, key.name):
        is_visit = ":" not in dates[0].cells[0] or _count_pairs(key, dates[0]) < 0.8 * len(
            key.cells
        )
        reason = {f"each has several values of {dates[0].name}": 1}
        compound = options | {"transaction": (key.name, dates[0].name)}
        yield Candidate(Layout.LONG, schema, compound, reasons | reason if is_visit else reason)
    yield Candidate(Layout.LONG, schema, options, reasons)


def _weigh_key(column: Column) -> dict[str, int]:
    name, repeats = column.name, not column.is_unique or len(column.cells) < 3
    is_value = column.is_all(DATE) or count_matches(evidence.FRACTION, column.values)
    is_id = repeats and bool(column.values) and not is_value
    is_id &= len(column.cells) < 3 or not column.is_all(FLAG)
    is_named = is_id and not re.search("(?i)item|line|type|to_cart", name)
    return {
        f"{name} is named like an order": 3 * bool(is_named and re.search(_ORDER_NAME, name)),
        f"{name} is named like a customer": 2 * bool(is_named and re.search(_PERSON_NAME, name)),
        f"{name} has runs of equal ids": 2 * (is_id and column.is_grouped()),
        "the values of the first column repeat": int(is_id and column.index == 0),
    }


def _score_item(column: Column, key: Column) -> float:
    is_amount = column.is_all(NUMBER) and count_matches(evidence.FRACTION, column.values)
    is_named = re.search(_ITEM_NAME, column.name) and not re.search(_QUANTITY_NAME, column.name)
    variety = _count_pairs(key, column) / len(key.cells)  # 1 if no order has a value twice
    code_fraction = count_matches(f"{ID}|{NUMBER}", column.values) / max(len(column.values), 1)
    score = 2 * bool(is_named) + 4 * variety - code_fraction + 0.5 * (column.index == key.index + 1)
    return (
        score
        - column.is_all(RATING)
        - 5 * bool(is_amount or column.is_all(DATE, evidence.TIMESTAMP))
    )


def _count_pairs(first: Column, second: Column) -> int:
    return len({*zip(first.cells, second.cells, strict=True)})


def propose_lists(schema: InferredSchema, config: JobConfig) -> Iterator[Candidate]:
    is_narrow = evidence.get_usual_width_fraction(schema.body) >= 0.9 and len(schema.names) <= 3
    for column in _profile_columns(
        schema, [*map(schema.find, config.item)] or range(len(schema.names))
    ):
        name = find_list_separator(column.values, may_be_names=not is_narrow)
        if name and config.item_separator is None:
            is_whole = Column(schema.body, 0).is_unique or any(map(is_bracketed, column.values))
            reasons = {f"the cells of {column.name} look like lists": 9 if is_whole else 4}
            yield Candidate(
                Layout.BASKETS, schema, {"item": (column.name,), "item_separator": name}, reasons
            )


def find_list_separator(cells: set[str], may_be_names: bool) -> str | None:
    """Return the separator's name if `cells` appear to be lists.

    If `may_be_names`, parts with a fixed position, as in "cheese, grated", are not list items.
    """
    for name in ("comma", "semicolon", "bar", "space"):
        if sum(SEPARATOR_NAMES[name] in cell for cell in cells) < max(2, 0.3 * len(cells)):
            continue
        lists = [[*map(str.strip, split_list(cell, SEPARATOR_NAMES[name]))] for cell in cells]
        parts, lengths = Counter(part for row in lists for part in row), {*map(len, lists)}
        if 2 * sum(map(is_bracketed, cells)) > len(cells) and max(lengths) > 1:
            return name
        may_be_labels = may_be_names or (len(lengths) == 1 and ", " in min(cells))
        recur = not may_be_labels and parts.total() > len(parts)
        is_list = evidence.have_moving_values(lists) or (recur and name != "space")
        if name == "space" and not "".join(parts).isdigit():
            # Product names consist of words too, but of more different words than lists do.
            is_list &= not may_be_names and len(parts) <= len(cells)
        if is_list and count_matches(f"{NUMBER}|{DATE}", cells) < len(cells):
            return name
    return None
