from typing import final

from kdci.readers.tables.block_parser import BlockParser
from kdci.readers.tables.row_format import RowFormat
from kdci.runtime.memory import Budget

def unquote_value(value: str) -> str: ...

@final
class ArffParser(BlockParser):
    def __init__(
        self,
        budget: Budget,
        row_format: RowFormat,
        n_columns: int,
        first_line: int,
        defaults: dict[int, str],
    ) -> None: ...
