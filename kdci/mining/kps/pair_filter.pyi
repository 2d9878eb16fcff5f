from typing import final

from kdci.mining.level_wise.pair_matrix import PairMatrix
from kdci.runtime.memory import Buffer

@final
class PairFilter:
    selectivity: float
    def __init__(self, matrix: PairMatrix, min_count: int) -> None: ...
    @property
    def partner_counts(self) -> memoryview: ...

def collect_pairs(matrix: PairMatrix, min_count: int, item_bits: int) -> tuple[Buffer, Buffer]: ...
