from typing import final

from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.runtime.partition_writer import PartitionWriter

@final
class TransactionPartitioner(PartitionWriter):
    def __init__(
        self,
        stores: list[TransactionStore],
        memory_limit: int,
        bounds: list[int],
        min_length: int,
        whole_rows: bool,
    ) -> None: ...
    def partition_batch(self, batch: TransactionBatch) -> None: ...
