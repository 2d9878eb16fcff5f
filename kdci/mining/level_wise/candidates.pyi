from enum import IntEnum
from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.mining.level_wise.itemset_blocks import FrequentItemsetLevel, ItemsetBlock
from kdci.mining.level_wise.miner import JoinTask
from kdci.runtime.memory import Budget, Buffer

def estimate_candidate_bytes(length: int, n_classes: int, n_candidates: int) -> int: ...

@final
class Candidates:
    length: int
    n_classes: int
    n_candidates: int
    def __init__(self, budget: Budget) -> None: ...
    def load_single_items(self, item_table: ItemTable, n_transactions: int) -> None: ...
    def pack_frequent(
        self, level: FrequentItemsetLevel, item_table: ItemTable, min_count: int
    ) -> ItemsetBlock | None: ...

class SubsetCheck(IntEnum):
    NONE = ...
    SUBSETS = ...
    KEY_PATTERNS = ...

def select_generator_range(
    block: ItemsetBlock, start: int, max_bytes: int
) -> tuple[int, int, int]: ...

@final
class Joiner:
    n_candidates: int
    n_inferred: int
    def __init__(
        self, level: FrequentItemsetLevel, active_codes: Buffer, subset_check: SubsetCheck
    ) -> None: ...
    def generate_candidates(self, out: Candidates, task: JoinTask) -> None: ...
