from collections.abc import Iterable, Sequence
from typing import final

from kdci.readers.tables.table import ColumnTest, RowPolicy
from kdci.runtime.memory import Budget

@final
class RowFilter:
    def __init__(self, budget: Budget, tests: Sequence[ColumnTest]) -> None: ...

@final
class TotalsMatcher:
    def __init__(self, budget: Budget, policy: RowPolicy) -> None: ...
    @staticmethod
    def select_labels(texts: Iterable[str]) -> set[str]: ...

@final
class IdFiller:
    def __init__(self, budget: Budget, policy: RowPolicy) -> None: ...

@final
class Lowercaser:
    def __init__(self, budget: Budget) -> None: ...
