from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.mining.depth_first.root import Tile
from kdci.mining.level_wise.tidlist_blocks import TidlistBlocks
from kdci.runtime.memory import Buffer
from kdci.storage.item_statistics import ItemStatistics

@final
class TidlistCompactor:
    intersection_counts: list[int]
    n_kept: int
    def __init__(self, blocks: TidlistBlocks, active_codes: Buffer) -> None: ...
    def measure_density(self, block_index: int) -> None: ...
    def reorder_transactions(self, n_top: int, block_index: int) -> None: ...
    def prune_transactions(self, length: int, block_index: int) -> None: ...

@final
class BlockProjector:
    def __init__(self, blocks: TidlistBlocks) -> None: ...
    def count_block(
        self, column: int, start: int, item_statistics: ItemStatistics, block_index: int
    ) -> None: ...
    def project_block(
        self, column: int, start: int, branch_table: ItemTable, tile: Tile, block_index: int
    ) -> None: ...
