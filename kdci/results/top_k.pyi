from typing import final

from kdci.runtime.memory import Budget

@final
class TopKThreshold:
    count: int
    def __init__(self, budget: Budget, k: int, n_transactions: int) -> None: ...
