from kdci.readers.tables.cells import Cells
from kdci.readers.tables.table import ColumnSelection, RowPolicy
from kdci.runtime.memory import Budget

ROW_COUNT_FOOTER: str

class RowReader:
    n_rows: int
    n_blank: int
    n_headers: int
    n_footers: int
    n_totals: int
    n_excluded: int
    policy: RowPolicy
    skips_headers: bool
    def __init__(self, budget: Budget, selection: ColumnSelection) -> None: ...
    def count_rows(self, cells: Cells) -> None: ...
