"""Algorithm 1 of the kDCI paper, with fallbacks for data that pruning does not shrink enough."""

from math import inf

from kdci.datatypes.config import ItemsetType
from kdci.mining.depth_first import runner as depth_first
from kdci.mining.depth_first.representation import (
    build_weighted_bitmaps,
    choose_representation,
    is_sparse,
)
from kdci.mining.level_wise.horizontal import HorizontalPasses
from kdci.mining.level_wise.miner import LevelWiseMiner
from kdci.mining.level_wise.pair_pass import has_memory_for_pairs
from kdci.mining.level_wise.vertical import VerticalPasses, has_memory_for_tidlists
from kdci.mining.out_of_core.disk_search import search_on_disk
from kdci.mining.out_of_core.partitioning import mine_by_partitioning
from kdci.results.executor import MinerExecutor
from kdci.results.lookahead import add_lookahead
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.storage.database import TransactionDatabase

DCP, TIDLISTS, PARTITIONING, SEARCH = "DCP", "tidlists", "split", "search"

# Nanoseconds, measured on the out-of-core workloads of docs/performance.md.
STEP_COST = 2.8  # of DCP
PARTITIONING_COST = 10  # to write, read and search a code
ENTRY_COST = 4  # to add one item occurrence to the vertical representation
WORD_COST = 0.25  # to intersect a word of a tidlist
WORD_ON_DISK_COST = 20  # to write a word and to read it for a few levels, at about 2 GB a second
WORD_IN_MEMORY_COST = 10  # to allocate a word and to scan it for a few levels
CANDIDATE_COST = 10  # to generate and count a candidate on short tidlists
# The remaining levels cost about this multiple of the next one. Run time is insensitive to the
# value: 1 is as fast, and 9 at most 26% slower.
REMAINING_LEVELS_FACTOR = 3
# DCP continues only while each pass leaves at most this fraction of the rows' pairs.
MAX_REMAINING_FRACTION = 0.8
# Tidlists on disk may be this many times as large as the rows.
MAX_TIDLIST_SIZE_FACTOR = 4
# The paper's rule, to use tidlists as soon as they fit, always applies up to this size.
SMALL_TIDLISTS_SIZE = 4 * MIB


def mine_level_wise(
    database: TransactionDatabase, executor: MinerExecutor, resources: Resources
) -> None:
    if database.rows.n_bytes <= resources.budget.get_quota(quotas.LOOKAHEAD_TRANSACTIONS):
        database.pin(resources)

        def count_depth_first(counting_executor: MinerExecutor) -> None:
            item_table = database.item_table.select(counting_executor.min_count)
            depth_first.try_search_in_memory(
                database._replace(item_table=item_table),
                counting_executor,
                counting_executor.resources,
            )

        executor = add_lookahead(executor, count_depth_first)
    miner = LevelWiseMiner(database, executor, resources)
    row_passes = HorizontalPasses(miner)
    if not miner.is_finished and is_sparse(database, resources):
        row_passes.count_level()
        while not miner.is_finished and _prefers_dcp(miner, row_passes):
            row_passes.count_level()
    if not miner.is_finished:
        tidlist_passes = VerticalPasses(miner)
        miner.database.rows.discard()
        while not miner.is_finished:
            tidlist_passes.count_level()


def _prefers_dcp(miner: LevelWiseMiner, row_passes: HorizontalPasses) -> bool:
    """Return whether the level-wise search should count its next level on the rows."""
    database, resources = miner.database, miner.resources
    n_words = database.item_table.n_columns * database.rows.n_rows / 64
    if not has_memory_for_tidlists(database, resources):
        tidlist_cost = _estimate_tidlist_cost(miner)
    elif 8 * n_words > max(SMALL_TIDLISTS_SIZE, MAX_TIDLIST_SIZE_FACTOR * database.rows.n_bytes):
        # After projection, the tidlists of such sparse data are a few words long.
        tidlist_cost = (
            WORD_IN_MEMORY_COST * n_words
            + REMAINING_LEVELS_FACTOR * CANDIDATE_COST * miner.level.n_joins
        )
    else:
        return resources.tuning.preferred_pass == DCP
    costs = {DCP: _estimate_dcp_cost(row_passes), TIDLISTS: tidlist_cost}
    return _choose_lowest_cost(costs, resources) == DCP


def mine_out_of_core(
    database: TransactionDatabase, executor: MinerExecutor, resources: Resources
) -> None:
    """Mine a database that exceeds the budget, switching to the in-memory search once it fits."""
    # Anchor items must be last in the item order, which the passes do not preserve.
    executor = executor.with_constraints(executor.constraints._replace(anchor_items=()))
    if executor.constraints.itemset_type != ItemsetType.ALL:
        _mine_unpruned(database, executor, resources)
        return
    is_sparse_database = is_sparse(database, resources)
    if executor.max_length > len(database.prefix.items) + 1:
        if not is_sparse_database and _try_search_deduplicated(database, executor, resources):
            return
        if is_sparse_database and not has_memory_for_pairs(
            database.item_table.n_columns, resources
        ):
            resources.step_log.record("choice", next=PARTITIONING, reason="the pairs do not fit")
            mine_by_partitioning(database, executor, resources, mine_projected_database)
            return
    miner = LevelWiseMiner(database, executor, resources)
    row_passes = HorizontalPasses(miner)
    choice = DCP if is_sparse_database else TIDLISTS
    while choice == DCP and not miner.is_finished:
        row_passes.count_level()
        choice = _choose_after_row_pass(miner, row_passes)
    if choice == TIDLISTS and not miner.is_finished:
        choice = _count_on_tidlists(miner, _estimate_partitioning_cost(miner, row_passes))
    if not miner.is_finished:
        # Pruned rows give exact counts only for itemsets longer than those already emitted.
        database, executor = miner.database, executor.with_length_above(miner.n_items)
        del miner, row_passes
        if choice == PARTITIONING:
            mine_by_partitioning(database, executor, resources, mine_projected_database)
        else:
            mine_projected_database(database, executor, resources)


def _mine_unpruned(
    database: TransactionDatabase, executor: MinerExecutor, resources: Resources
) -> None:
    prefix = depth_first.absorb_perfect_extensions(
        database.item_table, database.prefix, executor.constraints.itemset_type
    )
    database = database._replace(prefix=prefix)
    if not database.item_table.children or len(prefix.items) >= executor.max_length:
        depth_first.emit_prefix(database.item_table, prefix, executor)
    elif is_sparse(database, resources):
        mine_by_partitioning(database, executor, resources, mine_projected_database)
    elif not _try_search_deduplicated(database, executor, resources):
        search_on_disk(database, executor, resources)


def mine_projected_database(
    database: TransactionDatabase, executor: MinerExecutor, resources: Resources
) -> None:
    if not depth_first.try_search_in_memory(database, executor, resources):
        mine_out_of_core(database, executor, resources)


def _try_search_deduplicated(
    database: TransactionDatabase, executor: MinerExecutor, resources: Resources
) -> bool:
    root = build_weighted_bitmaps(database, resources)
    if root:
        database.rows.discard()
        depth_first.search_root(root, None, database.prefix, executor, resources)
    return root is not None


def _choose_after_row_pass(miner: LevelWiseMiner, row_passes: HorizontalPasses) -> str:
    resources = miner.resources
    if miner.is_finished or choose_representation(miner.database, resources).representation:
        return SEARCH
    costs = {
        DCP: _estimate_dcp_cost(row_passes),
        TIDLISTS: _estimate_tidlist_cost(miner),
        PARTITIONING: _estimate_partitioning_cost(miner, row_passes),
    }
    reason = None
    if not row_passes.has_memory_for_candidates:
        reason = "the candidates of DCP do not fit"
    elif (
        row_passes.projected_size > MAX_REMAINING_FRACTION * row_passes.previous_projected_size > 0
    ):
        reason = "pruning no longer shrinks the data"
    if reason:
        del costs[DCP]
    return _choose_lowest_cost(costs, resources, reason)


def _count_on_tidlists(miner: LevelWiseMiner, partitioning_cost: float) -> str:
    """Count levels until none remain, or until a search or partitioning is cheaper."""
    tidlist_passes = VerticalPasses(miner)
    while True:
        tidlist_passes.count_level()
        if miner.is_finished:
            return SEARCH
        miner.prune_items()
        costs = {TIDLISTS: _estimate_intersection_cost(miner), PARTITIONING: partitioning_cost}
        if choose_representation(miner.database, miner.resources).representation:
            costs[SEARCH] = (
                REMAINING_LEVELS_FACTOR * ENTRY_COST * miner.database.item_table.n_entries
            )
        if (choice := _choose_lowest_cost(costs, miner.resources)) != TIDLISTS:
            return choice


def _choose_lowest_cost(
    costs: dict[str, float], resources: Resources, reason: str | None = None
) -> str:
    choice = min(costs, key=costs.__getitem__)
    if resources.tuning.preferred_pass in costs:
        choice = resources.tuning.preferred_pass
    resources.step_log.record(
        "choice",
        next=choice,
        reason=reason or "lowest estimated cost",
        **{f"ms_by_{name}": round(cost / 1e6) for name, cost in costs.items() if cost < inf},
    )
    return choice


def _estimate_dcp_cost(row_passes: HorizontalPasses) -> float:
    return REMAINING_LEVELS_FACTOR * STEP_COST * row_passes.n_steps


def _estimate_partitioning_cost(miner: LevelWiseMiner, row_passes: HorizontalPasses) -> float:
    """Return the cost of partitioning. It is infinite for dense data, which would not shrink."""
    is_sparse_database = row_passes.projected_size and is_sparse(miner.database, miner.resources)
    return PARTITIONING_COST * row_passes.projected_size if is_sparse_database else inf


def _estimate_tidlist_cost(miner: LevelWiseMiner) -> float:
    item_table, rows = miner.database.item_table, miner.database.rows
    n_words = item_table.n_columns * rows.n_rows / 64
    if 8 * n_words > MAX_TIDLIST_SIZE_FACTOR * rows.n_bytes and is_sparse(
        miner.database, miner.resources
    ):
        return inf
    return (
        ENTRY_COST * item_table.n_entries
        + WORD_ON_DISK_COST * n_words
        + _estimate_intersection_cost(miner)
    )


def _estimate_intersection_cost(miner: LevelWiseMiner) -> float:
    return (
        REMAINING_LEVELS_FACTOR * WORD_COST * miner.level.n_joins * miner.database.rows.n_rows / 64
    )
