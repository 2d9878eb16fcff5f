from collections.abc import Callable

from kdci.readers.blocks import Block
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.row_format import RowFormat
from kdci.runtime.memory import Budget, Buffer

class BlockParser:
    text: Buffer
    def __init__(self, budget: Budget, row_format: RowFormat) -> None: ...
    def fill(
        self, cells: Cells, read_block: Callable[[Buffer], Block | None], size_limit: int
    ) -> bool: ...
    def get_line_number(self, row: int) -> int: ...
