from typing import final

from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.runtime.key_counts import KeyCounts
from kdci.runtime.memory import Budget, Buffer
from kdci.runtime.partition_writer import PartitionWriter
from kdci.runtime.spool import Segment, SegmentList

@final
class OverflowStore(SegmentList):
    n_rows: int
    n_labels: int
    def add_batch(self, batch: TransactionBatch) -> None: ...
    def partition_keys(
        self, partition_writer: PartitionWriter, buffer: Buffer, segment: Segment
    ) -> None: ...
    def resolve_labels(
        self,
        frequent_keys: KeyCounts,
        vocabulary: Vocabulary,
        batch: TransactionBatch,
        segment: Segment,
    ) -> None: ...

@final
class FrequentKeyFilter(KeyCounts):
    n_distinct: int
    max_count: int
    def __init__(self, budget: Budget, capacity: int) -> None: ...
    def count_keys(
        self, partition: SegmentList, segment: Segment, slice_index: int, n_slices: int
    ) -> None: ...
    def write_frequent_keys(self, output: PartitionWriter, min_count: int) -> None: ...
    def add_most_frequent_key(self, other: FrequentKeyFilter) -> None: ...
