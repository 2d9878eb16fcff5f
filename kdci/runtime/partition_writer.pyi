from kdci.runtime.spool import SegmentList

MIN_PARTITION_BUFFER_SIZE: int
MAX_PARTITION_BUFFER_SIZE: int

class PartitionWriter:
    def __init__(self, segment_lists: list[SegmentList], memory_limit: int) -> None: ...
    def finish(self) -> None: ...
