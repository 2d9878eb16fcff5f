from collections.abc import Iterable
from typing import final

from _typeshed import ReadableBuffer

from kdci.datatypes.item_table import ItemTable
from kdci.mining.kps.counter import KpsCounter, SubsetCounter
from kdci.mining.kps.counting import CountedSubsets
from kdci.mining.kps.pair_filter import PairFilter
from kdci.mining.kps.sizing import SubsetPartition
from kdci.mining.kps.stream import SubsetStream
from kdci.results.emitter import Emitter, Miner
from kdci.runtime.key_counts import KeyCounts
from kdci.runtime.memory import Buffer

def collect_candidates(
    counters: list[KpsCounter], min_stored_count: int
) -> tuple[Buffer, Buffer]: ...

@final
class CandidateTable(KeyCounts):
    n_slots: int
    def __init__(
        self,
        keys: ReadableBuffer,
        partition: SubsetPartition,
        item_table: ItemTable,
        recoding: Buffer,
        raw_bits: int = 0,
    ) -> None: ...

@final
class Recounter(SubsetCounter):
    slot_counts: Buffer
    def __init__(self, candidates: CandidateTable) -> None: ...
    def merge_counts(self, slot_counts: ReadableBuffer) -> None: ...
    def collect_counts(self) -> tuple[Buffer, Buffer]: ...

@final
class RecountStream(SubsetStream):
    def __init__(
        self,
        recounter: Recounter,
        partition: SubsetPartition,
        max_row_length: int,
        pair_filter: PairFilter | None,
    ) -> None: ...

@final
class CandidateEmitter(Miner):
    def __init__(
        self,
        emitter: Emitter,
        candidates: CountedSubsets,
        item_table: ItemTable,
        required_items: Iterable[int],
    ) -> None: ...
