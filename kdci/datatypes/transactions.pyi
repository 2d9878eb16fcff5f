from typing import Any, final

from numpy.typing import NDArray

from kdci.runtime.memory import Budget
from kdci.runtime.spool import Segment, SegmentList

@final
class TransactionBatch:
    ids: NDArray[Any] | None
    weights: NDArray[Any] | None
    strata: NDArray[Any] | None
    length: int
    unknown_size: int
    n_rows: int
    def __init__(self, budget: Budget) -> None: ...
    def load(self, store: TransactionStore, segment: Segment) -> None: ...
    def sort(self) -> None: ...
    def keep_rows_containing(self, code: int) -> None: ...
    def sample_rows(self, step: int) -> None: ...
    def drop_short_rows(self, min_length: int) -> None: ...

@final
class TransactionStore(SegmentList):
    n_rows: int
    n_codes: int
    max_segment_length: int
    width: int
    def append(self, batch: TransactionBatch) -> None: ...
    def export_segment(self, segment: Segment) -> bytes: ...
    def import_segment(self, exported: bytes) -> None: ...
