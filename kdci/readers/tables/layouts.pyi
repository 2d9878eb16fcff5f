from typing import final

from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.numbers import Bins
from kdci.readers.tables.row_reader import RowReader
from kdci.readers.tables.table import ColumnSelection

TRUE_WORDS: tuple[str, ...]
FALSE_WORDS: tuple[str, ...]

class Layout(RowReader):
    def convert(self, cells: Cells, batch: TransactionBatch) -> None: ...

@final
class Baskets(Layout):
    def __init__(
        self, vocabulary: Vocabulary, selection: ColumnSelection, keeps_blank_rows: bool = False
    ) -> None: ...

@final
class Categories(Layout):
    def __init__(
        self, vocabulary: Vocabulary, selection: ColumnSelection, bins: list[Bins | None]
    ) -> None: ...

@final
class OneHot(Layout):
    def __init__(self, vocabulary: Vocabulary, selection: ColumnSelection) -> None: ...
