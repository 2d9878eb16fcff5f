from collections.abc import Sequence
from typing import final

from kdci.readers.tables.cells import Cells
from kdci.runtime.memory import Budget

@final
class RowAligner:
    def __init__(
        self,
        budget: Budget,
        sources: list[int | str],
        has_tail: bool,
        width: int,
        header: Sequence[str] = ...,
        constant_names: Sequence[str] = ...,
    ) -> None: ...
    def align_rows(self, cells: Cells) -> None: ...
