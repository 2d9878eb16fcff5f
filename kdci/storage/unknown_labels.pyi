from collections.abc import Callable

from kdci.datatypes.transactions import TransactionBatch

def recode_unknown(batch: TransactionBatch, find_code: Callable[[str], int | None]) -> None: ...
