from typing import final

from kdci.runtime.memory import Budget

FIRST_ITEM_CODE: int

def to_nfc(label: bytes) -> bytes: ...

@final
class Vocabulary:
    n_codes: int
    first_code: int
    is_full: bool
    def __init__(
        self, budget: Budget, memory_limit: int, max_labels: int = ..., first_code: int = ...
    ) -> None: ...
    def add(self, label: str) -> int: ...
    def freeze(self) -> None: ...
