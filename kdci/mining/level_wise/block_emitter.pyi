from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.mining.level_wise.itemset_blocks import ItemsetBlock
from kdci.results.emitter import Emitter, Miner
from kdci.storage.database import Prefix

@final
class BlockEmitter(Miner):
    def __init__(
        self, emitter: Emitter, blocks: list[ItemsetBlock], item_table: ItemTable, prefix: Prefix
    ) -> None: ...
