"""Runs the depth-first search on a vertical representation."""

from collections import Counter
from collections.abc import Sequence

from kdci.datatypes.config import ItemsetType
from kdci.datatypes.item_table import ItemTable
from kdci.mining.depth_first.representation import (
    build_root,
    choose_representation,
    get_counted_depth,
)
from kdci.mining.depth_first.root import RootDatabase
from kdci.results.executor import MinerExecutor
from kdci.results.lookahead import add_lookahead
from kdci.runtime import isa, quotas
from kdci.runtime.budget import MIB
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources
from kdci.storage.database import Prefix, TransactionDatabase
lazy from kdci.mining.depth_first.search import DepthFirstMiner, SearchRoot

# With fewer columns, the search finishes before a second thread starts.
MIN_PARALLEL_COLUMNS = 8


def try_search_in_memory(
    database: TransactionDatabase, executor: MinerExecutor, resources: Resources
) -> bool:
    choice = choose_representation(database, resources)
    metrics = choice._asdict()
    metrics.update(
        representation=choice.representation or "does not fit",
        items=database.item_table.n_columns,
    )
    if choice.representation is None and get_counted_depth(database, executor) > 1:
        resources.step_log.record("vertical representation", **metrics)
        return False
    prefix = absorb_perfect_extensions(
        database.item_table, database.prefix, executor.constraints.itemset_type
    )
    anchor_items = _move_anchor_items_last(database.item_table, executor, resources)
    metrics["representation"], root = build_root(database, choice, executor, resources)
    database.rows.discard()
    resources.step_log.record("vertical representation", **metrics)
    search_root(root, None, prefix, executor, resources, anchor_items)
    return True


def absorb_perfect_extensions(
    item_table: ItemTable, prefix: Prefix, itemset_type: ItemsetType
) -> Prefix:
    """Remove the perfect extensions of `prefix` from `item_table`, and return the new prefix.

    They become prefix items for closed and maximal itemsets and inferred items for all itemsets.
    For generators they are dropped.
    """
    perfect_extensions = tuple(item_table.remove_perfect_extensions(prefix.n_transactions))
    if itemset_type.tracks_eliminated_items:
        return prefix._replace(items=prefix.items + perfect_extensions)
    return (
        prefix._replace(inferred=prefix.inferred + perfect_extensions)
        if itemset_type == ItemsetType.ALL
        else prefix
    )


def emits_prefix(item_table: ItemTable, executor: MinerExecutor) -> bool:
    return executor.constraints.itemset_type != ItemsetType.MAXIMAL or item_table.n_columns == 0


def emit_prefix(item_table: ItemTable, prefix: Prefix, executor: MinerExecutor) -> None:
    """Emit `prefix`, unless its extensions in `item_table` make it non-maximal."""
    if emits_prefix(item_table, executor):
        executor.emit_prefix(prefix)


def _move_anchor_items_last(
    item_table: ItemTable, executor: MinerExecutor, resources: Resources
) -> Buffer | None:
    anchor_items = executor.constraints.anchor_items
    if not anchor_items or any(item_table.find_column(item) is None for item in anchor_items):
        return None
    anchor_flags = Buffer(resources.budget, len(executor.catalog.labels))
    for item in anchor_items:
        memoryview(anchor_flags)[item] = True
    item_table.move_items_last(anchor_flags)
    return anchor_flags


def search_root(
    root: RootDatabase,
    columns: range | None,
    prefix: Prefix,
    executor: MinerExecutor,
    resources: Resources,
    anchor_items: Buffer | None = None,
) -> None:
    """Emit the itemsets whose least frequent item is in `columns`.

    If `columns` is None, emit all itemsets, including the prefix.
    """
    if len(prefix.items) > executor.max_length:
        return
    n_columns, n_eliminated = root.item_table.n_columns, root.item_table.n_eliminated
    includes_prefix = columns is None and emits_prefix(root.item_table, executor)
    columns = root.item_table.children if columns is None else columns
    if executor.constraints.top_k:
        tasks = range(n_columns - columns.stop, n_columns - columns.start)
    else:
        tasks = range(columns.start - n_eliminated, columns.stop - n_eliminated)
    bytes_per_thread = executor.bytes_per_thread + 84 * n_columns + root.bytes_per_thread
    n_threads = resources.fit_thread_count(
        resources.budget.get_quota(quotas.SEARCH_THREADS),
        bytes_per_thread + MIB,
        None if n_columns >= MIN_PARALLEL_COLUMNS else 1,
    )

    def get_spare_memory() -> int:
        reserved = executor.get_queue_size(n_threads) + n_threads * bytes_per_thread
        return max(resources.budget.free - reserved, 0)

    module = isa.load_module("kdci.mining.depth_first.search")
    miner_type: type[DepthFirstMiner] = module.DepthFirstMiner
    root_node: SearchRoot = module.SearchRoot(
        root, prefix, executor, get_spare_memory(), resources.tuning
    )
    memory_limit = get_spare_memory() // n_threads

    def format_progress(miners: Sequence[DepthFirstMiner]) -> str:
        return f"mining: item {max(miner.position for miner in miners):,} of {n_columns:,}"

    def run_miners(
        active_executor: MinerExecutor, thread_count: int, cache_size: int
    ) -> list[DepthFirstMiner]:
        return active_executor.run(
            lambda emitter: miner_type(
                emitter, root_node, includes_prefix, anchor_items, cache_size, resources.tuning
            ),
            range(0) if len(prefix.items) == active_executor.max_length else tasks,
            thread_count,
            format_progress,
        )

    # Rebinding `executor` would form a reference cycle through the closure, keeping `root` alive.
    lookahead_executor = add_lookahead(
        executor, lambda counting_executor: run_miners(counting_executor, 1, memory_limit // 8)
    )
    miners = run_miners(lookahead_executor, n_threads, memory_limit)
    statistics = Counter(root_node.statistics)
    for miner in miners:
        statistics.update(miner.statistics)
    resources.step_log.record(
        "depth-first search",
        instruction_set=isa.select_instruction_set(),
        threads=n_threads,
        tasks_requeued=lookahead_executor.n_requeued,
        **statistics,
    )
