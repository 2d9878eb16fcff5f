"""An exact and fast frequent itemset miner with bounded memory use.

>>> import kdci
>>> list(kdci.mine([["tea", "jam"], ["tea"], ["jam", "tea"]], 3))
[(('tea',), 3)]
"""

# The API is imported lazily, because importing numpy would slow the command line's start-up.
from kdci.errors import BudgetError, DataError, KdciError, ResourceError, UsageError
lazy from kdci.api.functions import (
    count,
    kitems,
    kitems_batches,
    mine,
    mine_batches,
    rules,
    rules_batches,
)
lazy from kdci.api.itemsets import Itemsets
lazy from kdci.api.rule_set import Rules
lazy from kdci.api.unpickling import read

__version__ = "0.1.0"
__all__ = [
    "BudgetError",
    "DataError",
    "Itemsets",
    "KdciError",
    "ResourceError",
    "Rules",
    "UsageError",
    "count",
    "kitems",
    "kitems_batches",
    "mine",
    "mine_batches",
    "read",
    "rules",
    "rules_batches",
]
