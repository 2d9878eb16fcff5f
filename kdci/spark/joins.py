"""Derives rules: tasks split each itemset, and Spark joins both sides with their counts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from kdci.datatypes.config import JobConfig
from kdci.datatypes.result_batch import compute_measure
from kdci.datatypes.schema import ITEMSETS, RULES
from kdci.mining.rules.splits import split_itemsets
from kdci.results.arrow import from_arrow, to_coded_arrow
from kdci.runtime.background_iterator import iterate_in_background
from kdci.spark.item_counting import FrequentItems, TaskConfig
from kdci.spark.partitions import Batches

RULES_SCHEMA = "lhs array<int>, rhs array<int>, count long, lhs_count long, rhs_count long"
# The prefilter before the second join is inexact; `_filter_rules` decides borderline cases.
CONFIDENCE_TOLERANCE = 1e-9


def join_rules(
    itemsets: Any, task_config: TaskConfig, items: FrequentItems, targets: tuple[int, ...]
) -> Any:
    """Return the rules of the downward-closed `itemsets`. `targets` are the items of --target."""
    config = task_config.config
    broadcast = itemsets.sparkSession.sparkContext.broadcast(items)
    # `itemsets` is read three times. A shuffle lets Spark reuse it without caching.
    itemsets = itemsets.repartition("items")
    splittable = itemsets.where(f"size(items) >= {max(config.min_length, 2)}")
    splits = splittable.mapInArrow(
        partial(_split_batches, task_config, broadcast, targets), RULES_SCHEMA
    )
    joined = splits.drop("lhs_count", "rhs_count").join(itemsets.toDF("lhs", "lhs_count"), "lhs")
    joined = joined.where(
        joined["count"] >= joined.lhs_count * (config.confidence - CONFIDENCE_TOLERANCE)
    )
    consequents = itemsets.where(f"size(items) <= {config.max_rhs}").toDF("rhs", "rhs_count")
    joined = joined.join(consequents, "rhs").select(*RULES.lists, *RULES.counts)
    return joined.mapInArrow(
        partial(_filter_rules, config, items.statistics.n_transactions), RULES_SCHEMA
    )


def _split_batches(
    task_config: TaskConfig,
    broadcast: Any,
    targets: tuple[int, ...],
    batches: Batches,
) -> Iterator[pa.RecordBatch]:
    items: FrequentItems = broadcast.value

    def produce(batch: pa.RecordBatch, send: Callable[[pa.RecordBatch], None]) -> None:
        catalog = items.create_catalog(resources)
        split_itemsets(
            from_arrow(batch, ITEMSETS),
            catalog,
            items.counts,
            targets,
            task_config.config,
            lambda splits: send(to_coded_arrow(splits.copy())),
            resources,
        )

    for batch in filter(len, batches):
        resources = task_config.create_resources()
        yield from iterate_in_background(partial(produce, batch), resources)


def _filter_rules(
    config: JobConfig, n_transactions: int, batches: Batches
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        counts = [batch[name].to_numpy() for name in RULES.counts]
        has_lift = compute_measure("lift", counts, n_transactions) >= config.min_lift
        yield batch.filter(
            has_lift & (compute_measure("confidence", counts, n_transactions) >= config.confidence)
        )
