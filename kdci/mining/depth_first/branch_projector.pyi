from typing import final

from kdci.datatypes.transactions import TransactionBatch
from kdci.mining.depth_first.root import RootDatabase

@final
class BranchProjector:
    def __init__(self, root: RootDatabase, n_rows: int) -> None: ...
    def add(self, batch: TransactionBatch) -> None: ...
    def finish(self) -> None: ...
