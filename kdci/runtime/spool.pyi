from collections.abc import Iterator
from typing import final

from kdci.runtime.memory import Budget
from kdci.runtime.tempdir import TempDir

Segment = tuple[int, int, int]

@final
class Spool:
    size: int
    bytes_on_disk: int
    max_resident_size: int
    def __init__(self, budget: Budget, temp_dir: TempDir, resident_limit: int) -> None: ...
    def prefer_disk_from(self, offset: int) -> None: ...

class SegmentList:
    spool: Spool
    n_bytes: int
    n_segments: int
    max_segment_size: int
    is_pinned: bool
    def __init__(self, spool: Spool) -> None: ...
    def __iter__(self) -> Iterator[Segment]: ...
    def discard(self) -> None: ...
