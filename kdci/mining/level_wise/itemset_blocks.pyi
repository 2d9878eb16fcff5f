from collections.abc import Iterator
from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.runtime.memory import Buffer
from kdci.runtime.spool import Spool

@final
class ItemsetBlock:
    n_joins: int
    n_bytes: int
    widths: tuple[int, int]
    def __len__(self) -> int: ...

@final
class FrequentItemsetLevel:
    length: int
    n_itemsets: int
    n_keys: int
    n_joins: int
    n_joinable: int
    n_bytes: int
    spool: Spool
    slabs: list[Buffer]
    def __init__(
        self, length: int, spool: Spool, memory_limit: int, free_slabs: list[Buffer]
    ) -> None: ...
    def append(self, block: ItemsetBlock) -> None: ...
    def __iter__(self) -> Iterator[ItemsetBlock]: ...

def prune_items(
    level: FrequentItemsetLevel,
    initial_item_table: ItemTable,
    item_table: ItemTable,
    max_node_steps: float,
) -> tuple[ItemTable, float]: ...
