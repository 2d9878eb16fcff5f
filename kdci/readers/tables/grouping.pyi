from typing import final

from kdci.readers.tables.cells import Cells
from kdci.readers.tables.row_reader import RowReader
from kdci.readers.tables.table import ColumnSelection
from kdci.runtime.memory import Budget
from kdci.runtime.partition_writer import PartitionWriter
from kdci.runtime.spool import SegmentList

ID_SEPARATOR: str
SCIENTIFIC_NOTATION: str

@final
class LinePartitioner(RowReader):
    n_skipped: int
    def __init__(
        self,
        partition_writer: PartitionWriter,
        selection: ColumnSelection,
        n_item_columns: int,
        has_lists: bool,
        skips_blank_ids: bool,
    ) -> None: ...
    def partition_lines(self, cells: Cells) -> None: ...

def repartition_lines(
    partition: SegmentList, partition_writer: PartitionWriter, seed: int
) -> None: ...

@final
class LineGrouper:
    def __init__(self, budget: Budget) -> None: ...
    def group_lines(self, partition: SegmentList, cells: Cells, size_limit: int) -> None: ...
