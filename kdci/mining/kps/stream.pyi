from collections.abc import Iterable, Sequence

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch
from kdci.mining.kps.counter import SubsetCounter
from kdci.mining.kps.pair_filter import PairFilter
from kdci.mining.kps.sizing import SubsetPartition
from kdci.runtime.memory import Buffer

MAX_FILTERED_SIZE: int

def get_key_word_count(k: int, item_bits: int) -> int: ...
def build_recoding(item_table: ItemTable, required_items: Iterable[int]) -> Buffer: ...
def recode_rows(
    batch: TransactionBatch, recoding: Buffer, n_required: int, max_row_length: int
) -> int: ...

class SubsetStream:
    n_deferred: int
    n_streamed: int
    def __init__(
        self,
        counter: SubsetCounter,
        partition: SubsetPartition,
        recoding: Buffer | None,
        max_row_length: int,
        credits: Sequence[int] = ...,
        pair_filter: PairFilter | None = None,
    ) -> None: ...
    def stop(self) -> None: ...
    def add_batch(self, batch: TransactionBatch) -> None: ...
