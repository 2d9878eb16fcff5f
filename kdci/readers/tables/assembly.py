"""Creates the `Source` for an `Interpretation` of a table. It infers nothing from the data."""

from collections.abc import Sequence
from functools import partial

from kdci.datatypes.config import Layout
from kdci.errors import UsageError, option
from kdci.readers.source import Source
from kdci.readers.tables.columns import TableSchema
from kdci.readers.tables.interpretation import Interpretation
from kdci.readers.tables.layouts import Baskets, Categories, OneHot
from kdci.readers.tables.order_lines import OrderLines
from kdci.readers.tables.row_policy import RowPlanner
from kdci.readers.tables.row_reader import RowReader
from kdci.readers.tables.sources import TableSource
from kdci.readers.tables.split_table import SplitTable, reject_nested_lists
from kdci.readers.tables.table import ColumnSelection, RowPolicy, Table
from kdci.readers.tables.totals import find_total_columns
from kdci.runtime.resources import Resources
lazy from kdci.readers.tables.binning import find_bins
lazy from kdci.readers.tables.quantities import count_negative_cells, find_quantity_columns


def assemble_source(interpretation: Interpretation, resources: Resources) -> Source:
    assembler = _Assembler(interpretation, resources)
    schema, layout, config = interpretation[:3]
    if layout == Layout.LONG:
        return assembler.create_order_lines()
    if layout == Layout.BASKETS and (config.item or schema.table.list_columns):
        return assembler.create_list_source()
    kept = schema.get_used_columns(config, interpretation.index_columns)
    if layout == Layout.BASKETS:
        return assembler.create_basket_source(kept, interpretation.skips_headers)
    schema.check_items(kept)
    if layout == Layout.ONE_HOT:
        source = assembler.create_one_hot_source(kept)
    else:
        source = assembler.create_categorical_source(kept)
    source.columns = schema.names
    return source


class _Assembler:
    def __init__(self, interpretation: Interpretation, resources: Resources) -> None:
        self._schema, self._config = interpretation.schema, interpretation.config
        self._table, self._resources = self._schema.table, resources
        self._notes = [*self._schema.skip_header(), *interpretation.notes]
        self._planner = RowPlanner(self._schema, self._config, self._notes, resources)

    def create_basket_source(self, kept: list[int], skips_headers: bool) -> Source:
        schema = self._schema
        if schema.names:
            self._table.set_used_columns(self._add_required_columns(kept), are_items=True)
        dropped = sorted({*range(len(schema.names))} - {*kept})
        selection = self._create_selection(dropped)._replace(width=0)
        notes = ["header skipped", *self._notes] if schema.header_cells else self._notes
        source = TableSource(self._table, "baskets", partial(Baskets, selection=selection), notes)
        source.skips_headers = bool(dropped) or skips_headers
        return source

    def create_list_source(self) -> Source:
        schema, config, table = self._schema, self._config, self._table
        column = schema.find(config.item[0]) if config.item else table.list_columns[0]
        self._notes.append(f"items from {schema.names[column]}")
        if config.item_separator:
            # A basket of one item may equal the header.
            table.header_recurs |= len(schema.header_cells) == 1
            self._planner.detect_totals(items=[column])
            table = self._split_last_column(column, self._select_columns([column]))
            selection = ColumnSelection(lowercases=config.lowercase)
        elif column in table.list_columns:
            selection = self._select_columns([column])
            leading = range(selection.indices[0])  # the cells of --where, which are not items
            policy = selection.policy._replace(n_leading_cells=len(leading))
            selection = selection._replace(indices=leading, policy=policy)
        else:
            raise UsageError(
                t"{option('item')} needs {option('transaction')}, "
                t"or {option('item_separator')} for cells that are lists"
            )
        return TableSource(table, "baskets", partial(Baskets, selection=selection), self._notes)

    def create_order_lines(self) -> Source:
        schema, config, table = self._schema, self._config, self._table
        ids = [*map(schema.find, config.transaction)]
        items = sorted(map(schema.find, config.item), key=table.list_columns.__contains__)
        _check_order_columns(schema, ids, items)
        id_names, item_names = (
            " and ".join(schema.names[i] for i in each) for each in (ids, items)
        )
        self._notes.append(f"{item_names} by {id_names}")
        self._planner.detect_totals(ids, items)
        quantities = self._find_quantity_columns([*ids, *items])
        self._planner.required_columns.update(quantities)
        selection = self._select_columns([*ids, *items])
        quantity_indices = {schema.names[i]: self._planner.indices[i] for i in quantities}
        negative_counts = (
            count_negative_cells(table, quantity_indices, self._resources) if quantities else {}
        )
        has_lists = items[-1] in table.list_columns or bool(config.item_separator)
        if config.item_separator:
            table = self._split_last_column(items[-1], selection)
            selection = ColumnSelection(
                range(len(selection.names)),
                selection.names,
                policy=RowPolicy(is_na_missing_id=selection.policy.is_na_missing_id),
                lowercases=config.lowercase,
            )
        source = OrderLines(table, selection, has_lists, config, self._notes)
        source.negative_counts = negative_counts
        source.columns = schema.names if len(items) > 1 else ()
        return source

    def create_one_hot_source(self, kept: list[int]) -> TableSource:
        schema, table = self._schema, self._table
        if self._config.lowercase:
            raise UsageError(t"{option('lowercase')} does not apply to the layout one-hot")
        for column in find_total_columns(schema.names, schema.body, kept):
            kept.remove(column)
            self._notes.append(f"totals column {schema.names[column]} skipped")
        self._planner.detect_totals()
        flags = None if self._planner.required_columns else table.to_flag_table(kept)
        if flags and self._may_have_totals(kept):
            flags = None
        table.set_used_columns(self._add_required_columns(kept))
        create_layout = (
            partial(Baskets, selection=ColumnSelection(), keeps_blank_rows=True)
            if flags
            else partial(OneHot, selection=self._create_selection(kept))
        )
        return TableSource(
            flags or table, "one-hot table", create_layout, self._notes, table.restore_names
        )

    def create_categorical_source(self, kept: list[int]) -> TableSource:
        self._planner.detect_totals()
        self._table.set_used_columns(self._add_required_columns(kept))
        selection, bins = self._create_selection(kept), {}
        if self._config.has_bins:
            bins = find_bins(self._schema, kept, self._config, selection.policy, self._resources)
        categories = partial(Categories, selection=selection, bins=[bins.get(i) for i in kept])
        return TableSource(self._table, "table", categories, self._notes, list)

    def _add_required_columns(self, columns: Sequence[int]) -> list[int]:
        return sorted({*columns} | self._planner.required_columns)

    def _create_selection(self, columns: Sequence[int]) -> ColumnSelection:
        return self._schema.create_selection(columns)._replace(
            policy=self._planner.create_policy(), lowercases=self._config.lowercase
        )

    def _select_columns(self, columns: Sequence[int]) -> ColumnSelection:
        """Return the selection of `columns`, and restrict reading to it if possible."""
        indices = self._planner.restrict_reading(columns)
        return self._create_selection(columns)._replace(indices=indices)

    def _split_last_column(self, column: int, selection: ColumnSelection) -> Table:
        if column in (*self._table.list_columns, *self._table.record_columns):
            name = self._schema.format_name_for_option(column)
            raise UsageError(
                t"{option('item_separator')} splits text, and the column {name} is not text"
            )
        reject_nested_lists(self._table, self._schema.get_values(column))
        assert self._config.item_separator
        return SplitTable(self._table, selection, self._config.item_separator)

    def _find_quantity_columns(self, order_columns: Sequence[int]) -> list[int]:
        """Return the columns in which to count returns, except those that --where restricts."""
        schema, table = self._schema, self._table
        if not self._config.counts_negative_quantities:
            return []
        restricted = (schema.find(condition.column) for condition in self._config.where)
        excluded = {*order_columns, *restricted, *table.list_columns, *table.record_columns}
        return [i for i in find_quantity_columns(schema.names, schema.body) if i not in excluded]

    def _may_have_totals(self, kept: list[int]) -> bool:
        """Scan the first column for labels of totals, since a `FlagTable` does not read it."""
        table = self._table
        if kept[:1] == [0] or 0 in (*table.list_columns, *table.record_columns):
            return False
        if not table.can_reread:
            return True
        policy = RowPolicy(is_totals_row=any, column_indices=table.select([0]))
        reader = RowReader(self._resources.budget, ColumnSelection(policy=policy))
        table.scan([reader.count_rows], self._resources)
        table.select(range(len(self._schema.names)))
        return reader.n_totals > 0


def _check_order_columns(schema: TableSchema, ids: list[int], items: list[int]) -> None:
    for column in sorted({*ids} & {*items}):
        raise UsageError(
            t"{schema.names[column]!r} cannot be both {option('transaction')} and {option('item')}"
        )
    names = [schema.names[column] for column in items]
    for name in names:
        if sum(f"{other}=".startswith(f"{name}=") for other in names) > 1:
            raise UsageError(
                t"{option('item')} names {name!r} twice, or beside a column whose items collide "
                t"with its own"
            )
    schema.check_items(list({*ids}))
    # A row can end with only one list.
    schema.check_items([i for i in items if i != items[-1] or i in schema.table.record_columns])
