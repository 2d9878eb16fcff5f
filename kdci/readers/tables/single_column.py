"""Applies `--item-separator` to a table that has one column, and so needs no `--item`."""

from copy import replace

from kdci.datatypes.config import JobConfig
from kdci.errors import UsageError, option
from kdci.readers.tables.headers import get_filled_width
from kdci.readers.tables.list_cells import is_bracketed
from kdci.readers.tables.split_table import SplitTable, reject_nested_lists
from kdci.readers.tables.table import ColumnSelection, Table


def is_single_column(table: Table) -> bool:
    """Return whether `table` has no column names, and only a first column."""
    return table.columns is None and max(map(get_filled_width, table.sample), default=0) == 1


def apply_item_separator(table: Table, config: JobConfig) -> tuple[Table, JobConfig]:
    """Return the table and options to use. A single column is split, and then read as any table."""
    if is_single_column(table) and (config.transaction or not config.item):
        first, *others = cells = [row[0] for row in table.sample if any(row)]
        is_header = others and all(map(is_bracketed, others)) and not is_bracketed(first)
        if is_header and config.header is not False and not config.named_columns:
            return table, replace(config, header=True, item=("1",))
        reject_nested_lists(table, cells)
        split = SplitTable(table, ColumnSelection([0], ["c1"], 1), config.item_separator or "")
        rows = split.split_lists(row[:1] for row in table.sample)
        split.sample = [[*map(str.strip, row or ())] for row in rows]
        return split, replace(config, item_separator=None)
    if not config.item and len(table.columns or ()) != 1:
        raise UsageError(
            t"{option('item_separator')} needs {option('item', 'COL')}, or a single column; "
            t"{option('separator')} separates a row's cells"
        )
    return table, replace(config, item=config.item or ("1",))
