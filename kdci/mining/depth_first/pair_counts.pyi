from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch
from kdci.mining.depth_first.root import RootDatabase
from kdci.runtime.memory import Buffer

@final
class PairCounter:
    n_increments: int
    def __init__(
        self, item_table: ItemTable, carries: Buffer, page_flags: Buffer, uses_byte_rows: bool
    ) -> None: ...
    def add(self, batch: TransactionBatch) -> None: ...

@final
class PairCountMatrix:
    counters: list[PairCounter]
    def __init__(self, item_table: ItemTable, n_threads: int, uses_byte_rows: bool) -> None: ...
    def collect_extensions(
        self, root: RootDatabase, start: int, end: int, min_count: int
    ) -> Buffer: ...
