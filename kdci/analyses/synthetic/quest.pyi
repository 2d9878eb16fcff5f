from typing import final

from kdci.runtime.memory import Budget

@final
class Quest:
    def __init__(
        self,
        budget: Budget,
        seed: int,
        basket_length: float,
        pattern_length: float,
        n_items: int,
        n_patterns: int,
    ) -> None: ...
    def format_baskets(self, start: int, end: int) -> bytes: ...
