from typing import final

from kdci.mining.level_wise.block_rows import BlockRows
from kdci.mining.level_wise.candidates import Candidates
from kdci.mining.level_wise.tidlist_blocks import TidlistBlocks

@final
class Intersector:
    statistics: dict[str, int]
    def __init__(
        self,
        blocks: TidlistBlocks,
        length: int,
        memory_limit: int,
        caches_prefixes: bool,
        projection_bias: float,
        block_rows: list[BlockRows],
    ) -> None: ...
    def count_candidates(self, task: tuple[int, list[Candidates]]) -> None: ...
