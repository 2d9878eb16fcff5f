from typing import final

from _typeshed import ReadableBuffer

from kdci.runtime.key_counts import KeyCounts
from kdci.runtime.memory import Budget

def get_counter_capacity(n_counters: int) -> int: ...

class SubsetCounter(KeyCounts): ...

@final
class KpsCounter(SubsetCounter):
    n_counters: int
    decrement: int
    def __init__(
        self,
        n_counters: int,
        n_words: int = 1,
        budget: Budget | None = None,
        rate: int | None = None,
        count_bits: int = 0,
    ) -> None: ...
    def add(self, words: ReadableBuffer) -> None: ...
    def counts(self) -> dict[tuple[int, ...], int]: ...
