from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.mining.depth_first.root import BitmapRoot, Tile
from kdci.runtime.spool import Spool

@final
class TidlistBlocks:
    item_table: ItemTable
    spool: Spool | None
    n_blocks: int
    n_codes: int
    width: int
    n_words: int
    n_identical: int
    def __init__(
        self,
        item_table: ItemTable,
        initial_item_table: ItemTable,
        width: int,
        store: BitmapRoot | Spool,
    ) -> None: ...
    def set_top_item_count(self, n_top: int) -> None: ...

@final
class BlockTile(Tile):
    def __init__(self, blocks: TidlistBlocks) -> None: ...
