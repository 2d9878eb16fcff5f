from typing import final

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch
from kdci.mining.level_wise.candidates import Candidates
from kdci.runtime.memory import Buffer

MAX_REPLICA_BYTES: int

def get_pair_matrix_size(n_columns: int) -> int: ...
def partition_columns(n_columns: int, memory_limit: int) -> list[tuple[int, int]]: ...

@final
class PairMatrix:
    n_cells: int
    def __init__(
        self, item_table: ItemTable, start: int, end: int, max_buckets: int = 0
    ) -> None: ...
    def create_counters(self, n_threads: int, spare_bytes: int) -> list[PairCounter]: ...
    def merge_counters(self) -> None: ...
    def collect_frequent(
        self, out: Candidates, start: int, min_count: int, max_bytes: int
    ) -> int: ...

@final
class PairCounter:
    def __init__(self, matrix: PairMatrix, low_buffer: Buffer) -> None: ...
    def add_batch(self, batch: TransactionBatch) -> None: ...
