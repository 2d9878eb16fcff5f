from typing import final

from _typeshed import ReadableBuffer

from kdci.datatypes.result_batch import ItemLists
from kdci.datatypes.transactions import TransactionBatch
from kdci.runtime.memory import Budget

@final
class RuleMatcher:
    def __init__(self, budget: Budget, lhs: ItemLists, rhs: ItemLists, n_items: int) -> None: ...
    def recommend_for_batch(
        self,
        batch: TransactionBatch,
        start: int,
        first_code: int,
        max_items: int,
        includes_empty_rows: bool,
    ) -> tuple[memoryview, int, int]: ...
    def recommend_items(self, cart: ReadableBuffer, max_items: int) -> memoryview: ...
