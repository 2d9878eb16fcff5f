from typing import final

from kdci.datatypes.labels import Labels
from kdci.runtime.memory import Buffer

@final
class BitsetLabels:
    item_bitsets: Buffer
    def __init__(self, labels: Labels, bits: list[int], n_groups: int) -> None: ...

def create_bitset_labels(labels: Labels, memory_limit: int) -> BitsetLabels | None: ...
