from typing import final

from kdci.datatypes.transactions import TransactionBatch
from kdci.mining.level_wise.candidates import Candidates
from kdci.runtime.memory import Budget

def get_max_node_steps(mean_row_length: float) -> float: ...

@final
class CandidateTrie:
    n_candidates: int
    def __init__(self, budget: Budget, candidate_batch: list[Candidates], n_codes: int) -> None: ...

@final
class TrieCounter:
    def __init__(self, trie: CandidateTrie, prunes_rows: bool) -> None: ...
    def add_batch(self, batch: TransactionBatch) -> None: ...
    def flush_counts(self) -> None: ...
