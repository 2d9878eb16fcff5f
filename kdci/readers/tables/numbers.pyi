from typing import final

from kdci.readers.tables.cells import Cells
from kdci.readers.tables.row_reader import RowReader
from kdci.readers.tables.table import ColumnSelection
from kdci.runtime.memory import Budget

BYTES_PER_SAMPLE: int

@final
class Bins:
    def __init__(
        self, budget: Budget, starts: list[float], labels: list[str], decimal_mark: str
    ) -> None: ...

@final
class NumberSampler(RowReader):
    def __init__(
        self,
        budget: Budget,
        selection: ColumnSelection,
        decimal_marks: list[str],
        may_have_text: list[bool],
    ) -> None: ...
    def sample_cells(self, cells: Cells) -> None: ...
    def get_sample(self, column: int) -> list[float]: ...
