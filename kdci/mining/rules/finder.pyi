from collections.abc import Sequence
from typing import final

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig
from kdci.mining.subsets.count_store import CountStore
from kdci.results.emitter import Emitter
from kdci.results.sink import RowSink

@final
class RuleConstraints:
    def __init__(
        self,
        store: CountStore,
        item_counts: Sequence[int],
        catalog: ItemCatalog,
        targets: Sequence[int],
        config: JobConfig,
    ) -> None: ...

@final
class RuleCounter(RowSink):
    n_rules: float
    def __init__(self, constraints: RuleConstraints) -> None: ...

@final
class CountRequester(RowSink):
    def __init__(self, constraints: RuleConstraints) -> None: ...

@final
class RuleFinder(RowSink):
    def __init__(
        self,
        emitter: Emitter,
        constraints: RuleConstraints,
        config: JobConfig,
        n_transactions: int,
        max_log10_p: float = 0,
    ) -> None: ...
