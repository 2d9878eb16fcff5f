"""Parallel FP-growth partitioning: transactions are shuffled to item groups, one per task."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as sql

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.schema import ITEMSETS
from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.datatypes.vocabulary import FIRST_ITEM_CODE
from kdci.mining.depth_first import runner as depth_first
from kdci.mining.out_of_core import partitioning
from kdci.mining.out_of_core.partitioner import TransactionPartitioner
from kdci.mining.out_of_core.passes import mine_projected_database
from kdci.results.arrays import ArrayConsumer
from kdci.results.arrow import to_coded_arrow
from kdci.results.executor import MinerExecutor, SearchConstraints
from kdci.runtime import quotas
from kdci.runtime.background_iterator import iterate_in_background
from kdci.runtime.partition_writer import MIN_PARTITION_BUFFER_SIZE
from kdci.runtime.resources import Resources
from kdci.spark.item_counting import (
    COUNTS_SCHEMA,
    FrequentItems,
    TaskConfig,
    create_count_batch,
    sum_counts,
)
from kdci.spark.partitions import Batches, Stage
from kdci.storage.database import Prefix, TransactionDatabase
from kdci.storage.item_statistics import ItemStatistics

ITEMSETS_SCHEMA = "items array<int>, count long"
# Several groups per core compensate for errors in the size estimates.
GROUPS_PER_CORE = 4


class GroupPlan(NamedTuple):
    """The broadcast description of the item groups."""

    items: FrequentItems
    counts: list[int]  # conditional on the required items; 0 for items without a column
    required: tuple[int, ...]
    prefix: Prefix
    constraints: SearchConstraints
    bounds: list[int]  # the column boundaries of the groups


def mine_groups(
    frame: Any,
    task_config: TaskConfig,
    items: FrequentItems,
    required: tuple[int, ...],
    constraints: SearchConstraints,
    resources: Resources,
) -> Stage:
    spark = frame.sparkSession
    counts, n_rows = items.counts.copy(), items.statistics.n_transactions
    if required:
        counts = _count_conditional_items(frame, task_config, items, required)
        n_rows = counts[required[0]]
    if n_rows < constraints.min_count:
        return Stage(spark.createDataFrame([], ITEMSETS_SCHEMA))
    prefix = Prefix(required, (), n_rows)
    counts = [
        0 if n < constraints.min_count or item in required else n for item, n in enumerate(counts)
    ]
    item_table = items.create_item_table(resources, counts)
    if constraints.itemset_type.tracks_eliminated_items:
        prefix = depth_first.absorb_perfect_extensions(item_table, prefix, constraints.itemset_type)
        counts = [0 if n == n_rows else n for n in counts]
    n_cores = spark.sparkContext.defaultParallelism
    bounds, projected_sizes = _balance_groups(
        item_table, n_rows, constraints, n_cores, task_config.memory
    )
    resources.step_log.record(
        "groups",
        groups=len(projected_sizes),
        estimated_codes=int(sum(projected_sizes)),
        largest_group_codes=int(max(projected_sizes)),
    )
    plan = spark.sparkContext.broadcast(
        GroupPlan(items, counts, required, prefix, constraints, bounds)
    )
    partitioned = frame.mapInArrow(
        partial(_partition_transactions, task_config, plan), "group int, segment binary"
    )
    # A group without transactions must still emit its 1-itemsets.
    placeholders = spark.range(0, len(projected_sizes), 1, 1).select(
        sql.col("id").cast("int").alias("group"), sql.lit(None).cast("binary").alias("segment")
    )
    shuffled = partitioned.union(placeholders).repartitionById(len(projected_sizes), "group")
    return Stage(shuffled).then(partial(_mine_partition, task_config, plan), ITEMSETS_SCHEMA)


def _balance_groups(
    item_table: ItemTable, n_rows: int, constraints: SearchConstraints, n_cores: int, memory: int
) -> tuple[list[int], list[float]]:
    """Return group boundaries that balance projected size, and each group's estimated size.

    The estimate assumes independent items.
    """
    counts = np.array(
        [item_table.get_count(column) for column in range(item_table.n_columns)], float
    )
    suffix_counts = counts.sum() - (
        0 if constraints.itemset_type.tracks_eliminated_items else counts.cumsum()
    )
    cumulative_sizes = np.concatenate([[0], (counts * (2 + suffix_counts / n_rows)).cumsum()])
    n_groups = max(
        GROUPS_PER_CORE * n_cores, int(cumulative_sizes[-1] * 2 * partitioning.CODE_SIZE // memory)
    )
    n_groups = min(n_groups, memory // (4 * MIN_PARTITION_BUFFER_SIZE))
    split_points = cumulative_sizes.searchsorted(
        np.linspace(0, cumulative_sizes[-1], n_groups + 1)[1:-1]
    )
    bounds = [0, *sorted({*split_points.tolist()} - {0, len(counts)}), len(counts)]
    return bounds, [
        cumulative_sizes[end] - cumulative_sizes[start] for start, end in pairwise(bounds)
    ]


def _project_batch(
    required: tuple[int, ...], item_table: ItemTable, batch: TransactionBatch
) -> None:
    for item in required:
        batch.keep_rows_containing(FIRST_ITEM_CODE + item)
    item_table.apply(batch)


def _count_conditional_items(
    frame: Any, task_config: TaskConfig, items: FrequentItems, required: tuple[int, ...]
) -> list[int]:
    broadcast = frame.sparkSession.sparkContext.broadcast(items)

    def count_partition(batches: Batches) -> Iterator[pa.RecordBatch]:
        resources = task_config.create_resources()
        item_table = broadcast.value.create_item_table(resources)
        item_statistics = ItemStatistics(item_table)

        def count_batch(batch: TransactionBatch) -> None:
            _project_batch(required, item_table, batch)
            item_statistics.add(batch)

        broadcast.value.scan(task_config, batches, count_batch, resources)
        present = [column for column in item_table.children if item_statistics.get_count(column)]
        yield create_count_batch(
            [*map(item_table.get_item, present)], [*map(item_statistics.get_count, present)]
        )

    return list(
        sum_counts(frame.mapInArrow(count_partition, COUNTS_SCHEMA), len(items.labels)).tolist()
    )


def _partition_transactions(
    task_config: TaskConfig, broadcast: Any, batches: Batches
) -> Iterator[pa.RecordBatch]:
    plan: GroupPlan = broadcast.value
    resources = task_config.create_resources()
    item_table = plan.items.create_item_table(resources, plan.counts)
    spool = resources.create_spool(resources.budget.get_quota(quotas.SPARK_PARTITIONS))
    stores = [TransactionStore(spool) for _ in plan.bounds[1:]]
    projection = partitioning.ProjectionOptions.from_constraints(
        plan.constraints, len(plan.prefix.items)
    )
    partitioner = TransactionPartitioner(
        stores, resources.budget.get_quota(quotas.SPARK_PARTITION_BUFFERS), plan.bounds, *projection
    )

    def partition_batch(batch: TransactionBatch) -> None:
        _project_batch(plan.required, item_table, batch)
        batch.sort()
        partitioner.partition_batch(batch)

    plan.items.scan(task_config, batches, partition_batch, resources)
    partitioner.finish()
    schema = pa.schema([("group", pa.int32()), ("segment", pa.binary())])
    for group, store in enumerate(stores):
        for segment in store:
            yield pa.record_batch([[group], [store.export_segment(segment)]], schema=schema)


def _mine_partition(
    task_config: TaskConfig, broadcast: Any, batches: Batches
) -> Iterator[pa.RecordBatch]:
    plan: GroupPlan = broadcast.value
    resources = task_config.create_resources()
    rows = TransactionStore(
        resources.create_spool(resources.budget.get_quota(quotas.STORED_TRANSACTIONS))
    )
    group_index = None
    for batch in filter(len, batches):
        group_index = batch["group"][0].as_py()
        for segment in batch["segment"].drop_null():
            rows.import_segment(segment.as_py())

    if group_index is None:
        return
    columns = range(*plan.bounds[group_index : group_index + 2])

    def produce(send: Callable[[pa.RecordBatch], None]) -> None:
        arrays = ArrayConsumer(ITEMSETS, lambda batch: send(to_coded_arrow(batch.copy())))
        executor = MinerExecutor(
            arrays, plan.items.create_catalog(resources), resources
        ).with_constraints(plan.constraints)
        database = TransactionDatabase(
            rows, plan.items.create_item_table(resources, plan.counts), plan.prefix
        )
        _mine_columns(database, columns, executor)
        arrays.finish()

    yield from iterate_in_background(produce, resources)


def _mine_columns(database: TransactionDatabase, columns: range, executor: MinerExecutor) -> None:
    resources, item_table = executor.resources, database.item_table
    if columns.start == 0 and depth_first.emits_prefix(item_table, executor):
        executor.emit_prefix(database.prefix)
    projection = partitioning.ProjectionOptions.from_constraints(
        executor.constraints, len(database.prefix.items)
    )
    item_statistics = partitioning.compute_item_statistics(database, projection, resources)
    groups = partitioning.plan_partitions(
        item_table, columns, item_statistics, database.rows, projection, resources
    )
    if len(groups) == 1:
        partitioning.mine_partition(
            database, groups[0], executor, resources, mine_projected_database
        )
    else:
        partitioning.mine_partitions(database, groups, executor, resources, mine_projected_database)
