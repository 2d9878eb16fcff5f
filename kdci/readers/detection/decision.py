"""Chooses how to read a table: returns its interpretation, or the candidates, best first."""

from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import UsageError, option
from kdci.readers.detection import headers, hypotheses
from kdci.readers.detection.evidence import Column, Rows
from kdci.readers.tables.columns import Header
from kdci.readers.tables.headers import find_row_with_names, get_filled_width, is_position
from kdci.readers.tables.interpretation import CONCLUSIVE, Candidate, InferredSchema, Interpretation
from kdci.readers.tables.list_cells import is_bracketed, split_list
from kdci.readers.tables.single_column import apply_item_separator, is_single_column
from kdci.readers.tables.split_table import SplitTable
from kdci.readers.tables.table import Table

MIN_RIVAL_SCORE = 5  # of a candidate that makes a categorical data frame ambiguous
_ORANGE_TYPES = {"d", "c", "s", "discrete", "continuous", "string", "time"}
_ORANGE_ROLES = {"", "class", "meta", "ignore", "weight"}


def interpret_table(table: Table, config: JobConfig) -> Interpretation | list[Candidate]:
    """Return the interpretation of `table`, or the ranked candidates if none is certain."""
    if table.layout == Layout.BASKETS and config.needs_columns:
        raise UsageError(f"{table.name} contains baskets, and has no columns")
    is_empty = table.columns is None and not any(map(any, table.sample))
    if table.layout == Layout.BASKETS or (is_empty and not config.named_columns):
        return Interpretation(InferredSchema(table, Header()), Layout.BASKETS, config)
    may_split = config.layout in (None, Layout.LONG) and not config.has_bins
    candidates = []
    if config.item_separator:
        table, config = apply_item_separator(table, config)
    elif may_split and is_single_column(table):
        candidates = _propose_splitting(create_schema(table, None), config, 0, False)
    candidates = candidates or rank_candidates(table, config)
    return _confirm(candidates[0], config) if candidates[0].is_certain else candidates


def rank_candidates(table: Table, config: JobConfig) -> list[Candidate]:
    layout = config.layout or table.layout or (Layout.TABLE if config.has_bins else None)
    has_lists = config.item_separator or (table.list_columns and config.item)
    if (has_lists or len(table.list_columns) == 1) and config.target is None:
        layout = layout or Layout.BASKETS
    schema = _infer_schema(table, config, layout == Layout.BASKETS and not config.item)
    requested = Candidate(layout or Layout.BASKETS, schema, {}, {"": CONCLUSIVE})
    best, *others = ([] if layout else _propose_layouts(schema, config)) or [requested]
    if best.is_conclusive and (row := best.schema.doubtful_row) is not None:
        opposite = create_schema(table, None if best.schema.header_cells else row, row)
        others.insert(0, best._replace(schema=opposite, evidence={"": 1}))
    return [best, *others]


def _propose_layouts(schema: InferredSchema, config: JobConfig) -> list[Candidate]:
    if schema.table.list_columns and not config.named_columns:
        name = schema.format_name_for_option(schema.table.list_columns[0])
        message = t"{schema.table.name} has the columns {schema}, several with lists"
        raise UsageError(t"{message}; choose one, as with {option('item', name)}")
    candidates = [] if config.item else [*hypotheses.propose_one_hot(schema, config)]
    if candidates and candidates[0].is_conclusive:
        return candidates
    if not hypotheses.names_columns(config):
        candidates += hypotheses.propose_order_lines(schema, config)
        candidates += hypotheses.propose_lists(schema, config)
    if not config.item and config.target is None:
        candidates += hypotheses.propose_baskets(_infer_schema(schema.table, config, True), config)
    if not config.item:
        has_rival = any(candidate.score >= MIN_RIVAL_SCORE for candidate in candidates)
        candidates.insert(0, hypotheses.propose_table(schema, config, has_rival))
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _infer_schema(table: Table, config: JobConfig, are_baskets: bool) -> InferredSchema:
    """Return the schema with the more likely header."""
    rows = table.sample if table.columns is None and config.header is not False else []
    index = find_row_with_names(rows, config.named_columns)
    if index is not None or not any(map(any, rows)):
        return create_schema(table, index)
    index = headers.find_first_full_row(rows)
    has_header = is_sure = bool(config.header) or not all(map(is_position, config.named_columns))
    if are_baskets:  # they have no header unless the options say so, but a likely one is a doubt
        top = next(i for i, row in enumerate(rows) if any(row))
        is_lone = isinstance(table, SplitTable) and len(rows[top]) == 1
        has_header |= is_lone and headers.is_disjoint(rows[top], rows[top + 1 :])
        for i in {top} if config.layout else {top, index}:
            has_header = has_header or headers.is_basket_header(rows[i:], not config.layout)
        index = index if headers.is_numbered(rows[index]) else top
        is_sure |= not has_header
    elif not is_sure and not (is_sure := _is_list_like_others(rows[index:], config)):
        has_header, is_sure = headers.judge_column_header(rows[index:])
    return create_schema(table, index if has_header else None, None if is_sure else index)


def _is_list_like_others(rows: Rows, config: JobConfig) -> bool:
    """Return whether the first row's list, in a column given by position, shares an item."""
    if not (separator := config.item_separator) or not config.item:
        return False
    cells = Column(rows, int(config.item[0].removeprefix("c")) - 1).cells
    first, *others = ({*map(str.strip, split_list(cell, separator))} - {""} for cell in cells)
    return not all(map(first.isdisjoint, others))


def create_schema(table: Table, index: int | None, doubtful: int | None = None) -> InferredSchema:
    """Use `table.columns` as the names, or else the row at `index`, if any."""
    if table.columns is not None:
        return InferredSchema(table, Header([name.strip() for name in table.columns]))
    if index is None:
        width = max((len(row) for row in table.sample if any(row)), default=0)
        return InferredSchema(table, Header([""] * width), doubtful)
    row, second, third, *_ = *table.sample[index : index + 3], [""], [""]
    # Database clients print a rule below the header, and Orange the types and roles.
    has_rule = "---" in "".join(second) and not "".join(second).strip("-+:")
    type_count = sum(cell in _ORANGE_TYPES for cell in second)
    has_types = {*third} <= _ORANGE_ROLES and 2 * type_count > len(row) > 1
    start = index + 1 + (1 if has_rule else 2 * (has_types and len(table.sample) > index + 4))
    body = [other for other in table.sample[start:] if any(other) and other != row]
    names = [""] * headers.lacks_index(row, body) + row[: max(map(get_filled_width, (row, *body)))]
    recurs = headers.get_recurring_fraction(row, body) > 0.5
    return InferredSchema(table, Header(names, index, start, recurs), doubtful)


def _propose_splitting(
    schema: InferredSchema, config: JobConfig, column: int, may_be_names: bool
) -> list[Candidate]:
    """Return the candidates if the cells of `column`, which would be items, look like lists."""
    cells, layout = {*schema.get_values(column)} - {""}, config.layout or Layout.BASKETS
    name = config.item_separator is None and hypotheses.find_list_separator(cells, may_be_names)
    if not name:
        return []
    item = () if config.item or len(schema.names) == 1 else (str(column + 1),)
    reason = f"cells such as {max(sorted(cells), key=len)[:60]!r} look like lists"
    return [
        Candidate(layout, schema, {"item": item, "item_separator": name}, {reason: 2}),
        Candidate(layout, schema, {"item_separator": "none"}, {"each cell may be one item": 1}),
    ]


def _confirm(candidate: Candidate, config: JobConfig) -> Interpretation | list[Candidate]:
    """Return the interpretation of a certain candidate, unless its items look like lists."""
    layout, schema = candidate.layout, candidate.schema
    notes = ["no header"] * (not any(schema.header.names) and layout != Layout.BASKETS)
    if layout == Layout.LONG or config.item:
        candidates = _find_order_lists(schema, config) if layout == Layout.LONG else []
        return candidates or Interpretation(schema, layout, config, notes=notes)
    schema = _skip_index_name(schema) if layout == Layout.ONE_HOT else schema
    is_list = layout == Layout.BASKETS and schema.table.list_columns
    indices = [] if is_list else hypotheses.find_index_columns(schema, layout)
    notes += ["first column as the index"] * (0 in indices)
    if is_list or layout != Layout.BASKETS:
        return Interpretation(schema, layout, config, indices, notes=notes)
    kept, cells = schema.get_used_columns(config, indices), schema.header_cells
    fits = max(map(get_filled_width, schema.body), default=0) <= len(schema.names)
    if len(kept) == 1 and fits and (lists := _propose_splitting(schema, config, kept[0], True)):
        return lists
    # A basket may equal the header, unless that is like `item1, item2`.
    skips_headers = headers.is_numbered(cells) and headers.is_disjoint(cells, schema.body)
    return Interpretation(schema, layout, config, indices, skips_headers, notes)


def _find_order_lists(schema: InferredSchema, config: JobConfig) -> list[Candidate]:
    names = (*config.transaction, config.item[0])
    *keys, item = (Column(schema.body, schema.find(name)) for name in names)
    have_lines = len({*zip(*(key.cells for key in keys), strict=True)}) < len(item.cells)
    # If orders have several lines, "shirt, blue, large" is more likely a label than a list.
    are_names = have_lines and any(", " in cell and not is_bracketed(cell) for cell in item.values)
    may_be_lists = len(config.item) == 1 and not are_names and not schema.table.list_columns
    return _propose_splitting(schema, config, item.index, have_lines) if may_be_lists else []


def _skip_index_name(schema: InferredSchema) -> InferredSchema:
    """Skip the row with the index name that pandas writes below a multi-level header."""
    start, (first, *others) = schema.header.first_data_row, schema.body or [[]]
    if not (schema.header_cells and others[1:]) or schema.table.sample[start] is not first:
        return schema
    is_name = get_filled_width(first) == 1 and not first[0].isdigit()
    is_apart = Column(others, 0).is_all("[0-9]+") or all(map(all, others))
    if is_name and is_apart and Column(schema.body, 0).is_unique:
        return InferredSchema(schema.table, schema.header._replace(first_data_row=start + 1))
    return schema
