from collections.abc import Callable, Iterable
from typing import Any, final

from kdci.datatypes.labels import Labels
from kdci.readers.tables.cells import Cells
from kdci.runtime.spool import Spool

@final
class IntegerLog:
    def __init__(self, spool: Spool, n_bits: int) -> None: ...
    def find_integers(self, labels: list[str]) -> set[str]: ...

@final
class RowFiller:
    def __init__(
        self,
        rows: Iterable[Any],
        convert: Callable[[Any], str | int | None],
        has_lists: bool,
        integer_log: IntegerLog | None = None,
        separator: str = "",
    ) -> None: ...
    def fill(self, cells: Cells, size_limit: int) -> None: ...

def fill_columns(
    cells: Cells, n_rows: int, columns: list[Any], ends: Any, values: Any, is_valid: Any = None
) -> None: ...
def fill_flags(cells: Cells, ends: Any, columns: Any, names: Labels) -> None: ...
def format_numbers(cells: Cells) -> None: ...
