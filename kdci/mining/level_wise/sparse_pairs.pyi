from collections.abc import Iterator
from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.mining.level_wise.candidates import Candidates

@final
class PairOccurrences:
    def __init__(
        self, item_table: ItemTable, rows: TransactionStore, start: int, end: int
    ) -> None: ...
    def add_batch(self, batch: TransactionBatch) -> None: ...
    def build_index(self) -> None: ...
    def iter_tasks(self, min_count: int, max_bytes: int) -> Iterator[tuple[int, int, int]]: ...

@final
class SparsePairCounter:
    def __init__(self, occurrences: PairOccurrences, min_count: int) -> None: ...
    def collect_frequent(self, out: Candidates, task: tuple[int, int, int]) -> None: ...
