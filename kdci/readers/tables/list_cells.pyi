from typing import final

from kdci.readers.tables.cells import Cells
from kdci.readers.tables.row_reader import RowReader
from kdci.readers.tables.table import ColumnSelection
from kdci.runtime.memory import Budget

QUOTED: str
NESTED: str

def is_nested(cell: str) -> bool: ...
def is_bracketed(cell: str) -> bool: ...
def split_list(cell: str, separator: str) -> list[str]: ...

@final
class ListSplitter(RowReader):
    def __init__(self, budget: Budget, selection: ColumnSelection, separator: str) -> None: ...
    def split_rows(self, cells: Cells, output: Cells) -> None: ...
