"""Partitions a database on disk by least frequent item, as in parallel FP-growth.

A partition is a range of items, and yields the itemsets whose least frequent item is in that range.
It needs only the rows that contain one of its items: the suffix from that item, or the whole row
for closed and maximal itemsets. An item whose projected database is too large to share a partition
becomes the prefix of a conditional database.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.mining.depth_first import runner as depth_first
from kdci.mining.depth_first.representation import MAX_LIST_CODES, build_partition_lists
from kdci.mining.out_of_core.partitioner import TransactionPartitioner
from kdci.results.executor import MinerExecutor, SearchConstraints
from kdci.runtime import quotas
from kdci.runtime.partition_writer import MIN_PARTITION_BUFFER_SIZE
from kdci.runtime.resources import Resources
from kdci.storage.database import Prefix, TransactionDatabase, choose_scan_thread_count, scan_rows
from kdci.storage.item_statistics import ItemStatistics
from kdci.storage.rewrite import DatabaseRewriter

CODE_SIZE = 4
# Each thread may build one item's projected database and index, which limits an item's fraction of
# the partition capacity.
MAX_ITEM_CAPACITY_FRACTION = 1 / 8
# Each partitioning pass reads the whole database, and writes about this multiple of its size.
PASS_OUTPUT_FACTOR = 4

DatabaseMiner = Callable[[TransactionDatabase, MinerExecutor, Resources], None]


class ItemPartition(NamedTuple):
    start: int
    end: int
    projected_size: int  # upper bound on the number of codes in its rows
    max_item_size: int  # the largest projected size of one item


class ProjectionOptions(NamedTuple):
    """Selects the part of each row that a partition receives."""

    min_length: int
    whole_rows: bool

    @classmethod
    def from_constraints(
        cls, constraints: SearchConstraints, prefix_length: int
    ) -> ProjectionOptions:
        return cls(
            max(constraints.lengths.start - prefix_length, 2),
            constraints.itemset_type.tracks_eliminated_items,
        )


def mine_by_partitioning(
    database: TransactionDatabase,
    executor: MinerExecutor,
    resources: Resources,
    mine_database: DatabaseMiner,
) -> None:
    """Emit the itemsets of `database`. `mine_database` mines each conditional database."""
    options = ProjectionOptions.from_constraints(executor.constraints, len(database.prefix.items))
    rewriter = DatabaseRewriter(database.item_table, resources, 0, *options)
    rows, item_statistics = rewriter.run(
        database, TransactionBatch.sort, resources, "sorting the transactions"
    )
    depth_first.emit_prefix(database.item_table, database.prefix, executor)
    partitions = plan_partitions(
        database.item_table, database.item_table.children, item_statistics, rows, options, resources
    )
    del item_statistics
    mine_partitions(database._replace(rows=rows), partitions, executor, resources, mine_database)


def mine_partitions(
    database: TransactionDatabase,
    partitions: list[ItemPartition],
    executor: MinerExecutor,
    resources: Resources,
    mine_database: DatabaseMiner,
) -> None:
    """Emit the itemsets of `partitions`. The rows must be sorted and in column codes."""
    options = ProjectionOptions.from_constraints(executor.constraints, len(database.prefix.items))
    passes = list(plan_passes(partitions, database.rows.n_codes, resources))
    resources.step_log.record(
        "item partitioning",
        partitions=len(partitions),
        passes=len(passes),
        max_codes=sum(partition.projected_size for partition in partitions),
    )
    # The most frequent items raise the top-k threshold soonest.
    step = -1 if executor.constraints.top_k else 1
    with resources.step_log.aggregate_steps("mining partitions"):
        for pass_partitions in passes[::step]:
            if (
                executor.constraints.top_k
                and database.item_table.get_count(pass_partitions[-1].end - 1) < executor.min_count
            ):
                break
            stores = write_partitions(database.rows, pass_partitions, options, resources)
            for partition, store in list(zip(pass_partitions, stores, strict=True))[::step]:
                mine_partition(
                    database._replace(rows=store), partition, executor, resources, mine_database
                )
                store.discard()


def mine_partition(
    database: TransactionDatabase,
    partition: ItemPartition,
    executor: MinerExecutor,
    resources: Resources,
    mine_database: DatabaseMiner,
) -> None:
    """Emit the itemsets of `partition`, whose rows are in `database`."""
    if partition.end - partition.start > 1:
        columns = range(partition.start, partition.end)
        root = build_partition_lists(
            database.item_table,
            database.rows,
            columns,
            executor.constraints.itemset_type.tracks_eliminated_items,
            resources,
        )
        root.bytes_per_thread = 2 * CODE_SIZE * partition.max_item_size
        depth_first.search_root(root, columns, database.prefix, executor, resources)
    elif branch := create_branch(
        partition.start,
        compute_item_statistics(database, ProjectionOptions(2, False), resources),
        database.item_table,
        database.prefix,
        executor,
    ):
        mine_database(TransactionDatabase(database.rows, *branch), executor, resources)


def plan_partitions(
    item_table: ItemTable,
    columns: range,
    item_statistics: ItemStatistics,
    rows: TransactionStore,
    options: ProjectionOptions,
    resources: Resources,
) -> list[ItemPartition]:
    """Split `columns` into ranges whose occurrence lists fit the budget, and single columns."""
    capacity = min(
        resources.budget.get_quota(quotas.VERTICAL_DATABASE) // CODE_SIZE, MAX_LIST_CODES
    )
    partitions = []
    start, n_codes = columns.start, rows.n_codes
    projected_size = n_indexed = max_item_size = n_partition_entries = 0
    for column in columns:
        item_size, count = (
            item_statistics.get_projected_size(column, column + 1),
            item_table.get_count(column),
        )
        exceeds_capacity = min(projected_size + item_size, n_codes) + n_indexed + count > capacity
        if column > start and (
            exceeds_capacity
            or max(max_item_size, item_size) > capacity * MAX_ITEM_CAPACITY_FRACTION
        ):
            partitions.append(
                ItemPartition(start, column, min(projected_size, n_codes), max_item_size)
            )
            n_codes -= 0 if options.whole_rows else n_partition_entries
            start, projected_size, max_item_size, n_indexed, n_partition_entries = (
                column,
                0,
                0,
                0,
                0,
            )
        projected_size, n_indexed, max_item_size = (
            projected_size + item_size,
            n_indexed + count,
            max(max_item_size, item_size),
        )
        n_partition_entries += item_statistics.get_count(column)
    if columns:
        partitions.append(
            ItemPartition(start, columns.stop, min(projected_size, n_codes), max_item_size)
        )
    return partitions


def create_branch(
    column: int,
    item_statistics: ItemStatistics,
    item_table: ItemTable,
    prefix: Prefix,
    executor: MinerExecutor,
) -> tuple[ItemTable, Prefix] | None:
    """Return the item table and prefix of the branch of `column`, or None if it has no results.

    `item_statistics` must describe the rows that contain `column`.
    """
    count = item_table.get_count(column)
    branch_table = item_statistics.select_extensions(
        column, executor.min_count, executor.constraints.itemset_type.tracks_eliminated_items
    )
    if count < executor.min_count or branch_table.has_covering_eliminated_item(count):
        return None
    return branch_table, Prefix(
        (*prefix.items, item_table.get_item(column)), prefix.inferred, count
    )


def plan_passes(
    partitions: list[ItemPartition], n_codes: int, resources: Resources
) -> Iterator[list[ItemPartition]]:
    max_partitions = max(
        resources.budget.get_quota(quotas.PARTITION_BUFFERS) // (4 * MIN_PARTITION_BUFFER_SIZE), 2
    )
    pass_partitions: list[ItemPartition] = []
    projected_size = 0
    for partition in partitions:
        pass_partitions.append(partition)
        projected_size += partition.projected_size
        if projected_size >= PASS_OUTPUT_FACTOR * n_codes or len(pass_partitions) == max_partitions:
            yield pass_partitions
            pass_partitions, projected_size = [], 0
    if pass_partitions:
        yield pass_partitions


def write_partitions(
    rows: TransactionStore,
    pass_partitions: list[ItemPartition],
    options: ProjectionOptions,
    resources: Resources,
) -> list[TransactionStore]:
    spool = resources.create_spool()
    stores = [TransactionStore(spool) for _ in pass_partitions]
    bounds = [pass_partitions[0].start, *(partition.end for partition in pass_partitions)]
    memory_limit = resources.budget.get_quota(quotas.PARTITION_BUFFERS)
    n_threads = min(
        choose_scan_thread_count(rows, resources, CODE_SIZE * (bounds[-1] - bounds[0])),
        resources.fit_thread_count(memory_limit, len(pass_partitions) * MIN_PARTITION_BUFFER_SIZE),
    )
    partitioners = [
        TransactionPartitioner(stores, memory_limit // n_threads, bounds, *options)
        for _ in range(n_threads)
    ]
    scan_rows(
        rows,
        [partitioner.partition_batch for partitioner in partitioners],
        resources,
        "partitioning transactions",
    )
    for partitioner in partitioners:
        partitioner.finish()
    return stores


def compute_item_statistics(
    database: TransactionDatabase, options: ProjectionOptions, resources: Resources
) -> ItemStatistics:
    """Return the item statistics of `database`, whose rows must be sorted and in column codes."""
    n_threads = choose_scan_thread_count(
        database.rows, resources, 16 * database.item_table.n_columns
    )
    total, *others = [ItemStatistics(database.item_table, *options) for _ in range(n_threads)]
    scan_rows(
        database.rows,
        [statistics.add for statistics in (total, *others)],
        resources,
        "counting a partition",
    )
    for other in others:
        total.merge(other)
    return total
