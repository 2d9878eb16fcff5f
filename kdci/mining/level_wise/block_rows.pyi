from typing import final

from kdci.mining.level_wise.tidlist_blocks import TidlistBlocks
from kdci.runtime.memory import Buffer

@final
class BlockRows:
    def __init__(self, blocks: TidlistBlocks, active_codes: Buffer, block_index: int) -> None: ...
