from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch

MAX_EXPECTED_DEPTH: int

def estimate_list_cost_ratio(item_table: ItemTable, n_rows: int) -> float: ...

class RootDatabase:
    item_table: ItemTable
    bytes_per_thread: int

@final
class OccurrenceListRoot(RootDatabase):
    def __init__(self, item_table: ItemTable, max_codes: int) -> None: ...
    def add(self, batch: TransactionBatch) -> None: ...
    def build_index(self, start: int, end: int, whole_rows: bool) -> None: ...

@final
class BitmapRoot(RootDatabase):
    def __init__(self, item_table: ItemTable, max_rows: int, n_tiles: int) -> None: ...
    def seal(self) -> None: ...

class Tile:
    def add(self, batch: TransactionBatch) -> None: ...
    def finish(self) -> None: ...

@final
class RootTile(Tile):
    def __init__(self, root: BitmapRoot, n_words: int) -> None: ...
