from collections.abc import Iterator, Sequence
from typing import final

from kdci.runtime.spool import Spool

@final
class RunWriter:
    def __init__(self, spool: Spool, run_size: int, limit: int) -> None: ...
    def finish(self) -> None: ...

def iter_runs(spool: Spool) -> Iterator[tuple[int, int]]: ...

@final
class RunMerger:
    def __init__(self, spool: Spool, runs: Sequence[tuple[int, int]], buffer_size: int) -> None: ...
    def merge_into(self, spool: Spool) -> None: ...

def sample_keys(
    spool: Spool, run: tuple[int, int], buffer_size: int, first: int, stride: int
) -> list[tuple[int, ...]]: ...

@final
class KeyRanges:
    n_ranges: int
    def __init__(
        self,
        spool: Spool,
        runs: list[tuple[int, int]],
        splitters: Sequence[tuple[int, ...]],
        buffer_size: int,
    ) -> None: ...
    def split_run(self, run_index: int) -> None: ...
    def create_merger(self) -> RunMerger: ...
