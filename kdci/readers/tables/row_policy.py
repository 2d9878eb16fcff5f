"""Binds the options that decide which rows are data to the columns of a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from kdci.datatypes.conditions import Condition, ValueFormat
from kdci.datatypes.config import JobConfig
from kdci.datatypes.values import DATE_ORDERS, is_null, is_timestamp, parse_numbers
from kdci.errors import UsageError, option
from kdci.readers.tables.columns import TableSchema
from kdci.readers.tables.row_steps import TotalsMatcher
from kdci.readers.tables.table import ColumnTest, RowPolicy
from kdci.readers.tables.totals import TotalsDetector
from kdci.readers.tables.value_formats import infer_date_orders, infer_decimal_mark, is_na_missing
from kdci.runtime.resources import Resources

MAX_LABEL_COLUMNS = 6  # each costs time in every row of a table
_DATE_ORDER_NOTES = {DATE_ORDERS[name]: f"dates as {name}" for name in DATE_ORDERS}


class RowPlanner:
    """Plans what a scan reads beside the items. Each method is optional, in the order given."""

    def __init__(
        self, schema: TableSchema, config: JobConfig, notes: list[str], resources: Resources
    ) -> None:
        self._schema, self._config = schema, config
        self._notes, self._resources = notes, resources
        self._conditions = _group_conditions(schema, config.where)
        self._totals: TotalsDetector | None = None
        self._ids: Sequence[int] = ()
        self._label_columns: set[int] = set()
        self._max_text_cells = 0
        self._unlabeled_index: int | None = None
        self.required_columns = {*self._conditions}
        # The index in a scanned row of each column that is read.
        self.indices: Mapping[int, int] | range = range(len(schema.names))

    def detect_totals(self, ids: Sequence[int] = (), items: Sequence[int] = ()) -> None:
        schema, fills_ids = self._schema, self._config.fill_ids
        self._ids = ids
        self._totals = TotalsDetector(schema.body, len(schema.names), ids, items, fills_ids)
        labels = TotalsMatcher.select_labels({*chain.from_iterable(schema.body)})
        sampled_columns = self._totals.find_label_columns(labels)
        self._max_text_cells = len(schema.names) if sampled_columns else len(ids)
        self._label_columns = sampled_columns.union(ids, items or _find_text_columns(schema))
        self.required_columns |= sampled_columns
        if not items:  # all columns are then read, at their own indices
            filled = (i for i in sorted(self._label_columns) if all(schema.get_values(i)[:-1]))
            self._unlabeled_index = next(filled, None)
        if fills_ids:  # only its amounts tell a total from an item named so
            self.required_columns |= self._totals.numeric_columns.keys()

    def restrict_reading(self, columns: Sequence[int]) -> list[int]:
        """Read `columns` last, after the required ones. Return their indices in a scanned row."""
        selected = [*sorted(self.required_columns - {*columns}), *dict.fromkeys(columns)]
        indices = [*self._schema.table.select(selected)]
        if indices != selected:
            self.indices = dict(zip(selected, indices, strict=True))
        return [self.indices[column] for column in columns]

    def create_policy(self) -> RowPolicy:
        schema, config, indices = self._schema, self._config, self.indices
        tests = [self._create_test(*entry) for entry in self._conditions.items()]
        if tests and not config.fill_ids:  # an excluded row may have the id of those below it
            # The tests for skipping know no time zone.
            zones = schema.table.time_zones
            columns = [i for i in self._conditions if zones.get(i, "UTC") == "UTC"]
            schema.table.set_conditions({i: self._conditions[i] for i in columns})
        width = len(schema.names)
        return RowPolicy(
            tests=tests,
            filtered_table=schema.table if tests else None,
            is_totals_row=self._totals.is_totals_row if self._totals else None,
            column_indices=(
                indices if isinstance(indices, range) else [*map(indices.get, range(width))]
            ),
            label_indices=sorted(indices[column] for column in self._label_columns),
            max_totals_text_cells=self._max_text_cells,
            unlabeled_index=self._unlabeled_index,
            filled_indices=[indices[column] for column in self._ids if config.fill_ids],
            inherited_indices=[indices[column] for column in self._find_inherited_columns()],
            is_na_missing_id=all(is_na_missing(schema.get_values(i)) for i in self._ids),
            has_full_rows=all(
                len(row) >= width or row in schema.table.last_rows_of_parts
                for row in schema.body[:-1]
            ),
        )

    def _find_inherited_columns(self) -> list[int]:
        """Return the columns of conditions that are blank in every sampled line without ids."""
        if not (self._config.fill_ids and self._ids):
            return []
        get_values = self._schema.get_values
        lines = zip(self._schema.body, *map(get_values, self._ids), strict=True)
        rows = [i for i, (row, *ids) in enumerate(lines) if any(row) and all(map(is_null, ids))]
        return [
            column
            for column in self._conditions
            if rows
            and column not in self._ids
            and not any(map(get_values(column).__getitem__, rows))
        ]

    def _create_test(self, column: int, conditions: list[Condition]) -> ColumnTest:
        table, name = self._schema.table, self._schema.names[column]
        values, index = self._schema.get_values(column), self.indices[column]
        _check_value_types(conditions, values)
        date_orders = declared_order = DATE_ORDERS.get(self._config.date_order or "", 0)
        if not date_orders and any(is_timestamp(condition.value) for condition in conditions):
            date_orders = infer_date_orders(values, table, index, self._resources)
            if date_orders in _DATE_ORDER_NOTES:
                self._notes.append(f"{name} with {_DATE_ORDER_NOTES[date_orders]}")
        value_format = ValueFormat(
            infer_decimal_mark(values, table),
            date_orders,
            declared_order,
            is_na_missing(values),
            table.time_zones.get(column),
        )
        return ColumnTest(index, name, conditions, value_format)


def _find_text_columns(schema: TableSchema) -> list[int]:
    """Return the first columns that are not numbers in the first row."""
    cells = schema.body[0][: len(schema.names)] if schema.body else []
    return [i for i, cell in enumerate(cells[:MAX_LABEL_COLUMNS]) if not parse_numbers(cell)]


def _group_conditions(
    schema: TableSchema, conditions: Sequence[Condition]
) -> dict[int, list[Condition]]:
    by_column = defaultdict(list)
    for condition in conditions:
        column = schema.find(condition.column)
        if column in (*schema.table.list_columns, *schema.table.record_columns):
            raise UsageError(
                t"{option('where')} compares single values, but the column "
                t"{schema.names[column]!r} contains lists or records"
            )
        by_column[column].append(condition)
    return dict(by_column)


def _is_comparable(text: str) -> bool:
    return bool(parse_numbers(text)) or is_timestamp(text)


def _check_value_types(conditions: list[Condition], values: list[str]) -> None:
    """Raise if a condition would order the numbers or dates in `values` as text."""
    present = [value for value in {*values} if not is_null(value, True)]
    for condition in conditions:
        is_text_bound = condition.is_ordered and not _is_comparable(condition.value)
        if is_text_bound and present and all(map(_is_comparable, present)):
            raise UsageError(
                t"the value in {option('where', str(condition))} is neither a number nor a date, "
                t"but the column has values such as {min(present)!r}"
            )
