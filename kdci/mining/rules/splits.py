"""Enumerates all antecedent/consequent splits of itemsets, for callers that filter the rules."""

from collections.abc import Callable, Sequence
from copy import replace

import numpy as np

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig
from kdci.datatypes.result_batch import ResultBatch
from kdci.datatypes.schema import RULES
from kdci.errors import ResourceError
from kdci.mining.rules.finder import RuleConstraints, RuleFinder
from kdci.mining.subsets.count_store import MAX_ITEMSET_LENGTH
from kdci.mining.subsets.itemset_store import ItemsetStore
from kdci.results.arrays import ArrayConsumer, emit_batch
from kdci.results.executor import MinerExecutor
from kdci.runtime.resources import Resources


def split_itemsets(
    itemsets: ResultBatch,
    catalog: ItemCatalog,
    item_counts: Sequence[int],
    targets: Sequence[int],
    config: JobConfig,
    on_batch: Callable[[ResultBatch], None],
    resources: Resources,
) -> None:
    """Pass the splits of `itemsets` to `on_batch`, applying only the item constraints of `config`.

    A side that is not in `itemsets` has count 0.
    """
    unfiltered_config = replace(config, confidence=0, min_lift=0, min_length=0)
    if np.diff(itemsets.lists[0].offsets).max(initial=0) > MAX_ITEMSET_LENGTH:
        raise ResourceError(
            f"itemset length exceeds {MAX_ITEMSET_LENGTH}, the maximum for rule generation"
        )
    itemset_store = ItemsetStore(catalog, resources)
    emit_batch(itemsets, itemset_store.executor)
    constraints = RuleConstraints(
        # The widest counts get the widest tags, which an absent side does not match by chance.
        itemset_store.build_count_store(has_packed_keys=False, max_count=2**64 - 1),
        item_counts,
        catalog,
        targets,
        unfiltered_config,
    )
    consumer = ArrayConsumer(RULES, on_batch)
    itemset_store.replay(
        lambda emitter: RuleFinder(emitter, constraints, unfiltered_config, catalog.n_transactions),
        MinerExecutor(consumer, catalog, resources, RULES),
        "splitting itemsets",
    )
    itemset_store.close()
    consumer.finish()
