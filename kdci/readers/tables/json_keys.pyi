from typing import final

from kdci.runtime.memory import Budget

@final
class KeyTable:
    n_keys: int
    names_size: int
    def __init__(self, budget: Budget) -> None: ...
    def get_traits(self) -> dict[str, int]: ...
