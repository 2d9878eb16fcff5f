"""Chooses and builds the vertical representation of a database, by estimated cost."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.transactions import TransactionBatch, TransactionStore
from kdci.mining.depth_first.root import (
    MAX_EXPECTED_DEPTH,
    BitmapRoot,
    BranchRoot,
    OccurrenceListRoot,
    RootDatabase,
    RootTile,
    RowChunk,
    Tile,
    estimate_root_costs,
)
from kdci.results.executor import MinerExecutor
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.runtime.threads import CancelledError
from kdci.storage.database import TransactionDatabase, choose_scan_thread_count, scan_rows
lazy from kdci.mining.depth_first.branch_root import BranchRootBuilder
lazy from kdci.mining.depth_first.deduplicator import TransactionDeduplicator
lazy from kdci.runtime.key_counts import get_table_capacity

# Positions in occurrence lists have 32 bits.
MAX_LIST_CODES = 2**32 - 1
# A cache line of each tidlist.
TILE_WORDS = 8
LISTS, BITMAPS = "occurrence lists", "bitmaps"
ITEM_COUNTS, PAIR_COUNTS = "item counts", "pair counts"
BRANCH_BITMAPS, WEIGHTED_BITMAPS = "branch bitmaps", "weighted bitmaps"

# Nanoseconds. A root's lists cost this much more per entry than a node's, which are in the cache.
ROOT_LIST_ENTRY_COST = 10
MASK_WORD_COST = 3  # to hash and compare a word of a transaction's bitmask
# Below this cost, an alternative saves less than its import and its scans take to start.
MIN_OPTIMIZED_COST = 5e6
# An attempt to merge transactions is abandoned at these limits, which bound the wasted time.
MIN_MERGED_ROOT_SIZE = 8 * MIB
MAX_MERGE_TABLE_SIZE = 8 * MIB
MAX_MERGE_TABLE_FRACTION = 1 / 16  # of the unmerged root
MAX_DISTINCT_FRACTION = 1 / 8


class RepresentationChoice(NamedTuple):
    representation: str | None  # the faster one, or None if it exceeds `memory_limit`
    list_cost_ratio: float
    bytes_as_lists: int
    bytes_as_bitmaps: int
    memory_limit: int


def is_sparse(database: TransactionDatabase, resources: Resources) -> bool:
    return _get_list_cost_ratio(database, resources) < 1


def _get_list_cost_ratio(database: TransactionDatabase, resources: Resources) -> float:
    """Return the estimated cost of occurrence lists divided by that of bitmaps."""
    list_cost, bitmap_cost = estimate_root_costs(database.item_table, database.rows.n_rows)
    return list_cost / bitmap_cost * resources.tuning.root_list_bias


def choose_representation(
    database: TransactionDatabase, resources: Resources
) -> RepresentationChoice:
    item_table, n_rows = database.item_table, database.rows.n_rows
    cost_ratio, memory_limit = (
        _get_list_cost_ratio(database, resources),
        resources.budget.get_quota(quotas.VERTICAL_DATABASE),
    )
    lists_size = 4 * (2 * item_table.n_entries + n_rows)
    lists_fit = lists_size <= min(memory_limit, 4 * MAX_LIST_CODES)
    bitmaps_size = estimate_bitmaps_size(item_table.n_columns, n_rows)
    # No fallback to the slower representation: it took 1.7 times as long as passes on disk.
    representation, fits = (
        (LISTS, lists_fit) if cost_ratio < 1 else (BITMAPS, bitmaps_size <= memory_limit)
    )
    return RepresentationChoice(
        representation if fits else None,
        round(cost_ratio, 3),
        lists_size,
        bitmaps_size,
        memory_limit,
    )


def get_counted_depth(database: TransactionDatabase, executor: MinerExecutor) -> float:
    """Return how many items a search adds to the prefix in the longest itemset that it counts."""
    if executor.constraints.itemset_type.tracks_eliminated_items:
        return inf
    return executor.max_length - len(database.prefix.items)


def build_root(
    database: TransactionDatabase,
    choice: RepresentationChoice,
    executor: MinerExecutor,
    resources: Resources,
) -> tuple[str, RootDatabase]:
    """Return the name and the root of `choice`, or of a cheaper one for the same search.

    The order of the results does not depend on the root.
    """
    item_table, constraints = database.item_table, executor.constraints
    whole_rows = constraints.itemset_type.tracks_eliminated_items
    if (depth := get_counted_depth(database, executor)) <= 1:
        return ITEM_COUNTS, BranchRoot(item_table)
    list_cost, cost = estimate_root_costs(item_table, database.rows.n_rows)
    size = choice.bytes_as_bitmaps
    if choice.representation == LISTS:
        cost, size = list_cost + ROOT_LIST_ENTRY_COST * item_table.n_entries, choice.bytes_as_lists
    if merged_root := _try_merge_transactions(database, cost, size, resources):
        return WEIGHTED_BITMAPS, merged_root
    # A branch's eliminated items would need tidlists too, and a top-k threshold starts too low.
    max_cost = cost / resources.tuning.branch_bias - MIN_OPTIMIZED_COST
    if not whole_rows and not constraints.top_k and max_cost > 0:
        builder = BranchRootBuilder(database, executor.min_count, max_cost, size, resources)
        if branch_root := builder.build(needs_bitmaps=depth > 2):
            return BRANCH_BITMAPS if depth > 2 else PAIR_COUNTS, branch_root
    if choice.representation == LISTS:
        return LISTS, build_occurrence_lists(database, whole_rows, resources)
    return BITMAPS, build_bitmaps(database, resources)


def _try_merge_transactions(
    database: TransactionDatabase, unmerged_cost: float, unmerged_size: int, resources: Resources
) -> BitmapRoot | None:
    item_table, n_rows, bias = (
        database.item_table,
        database.rows.n_rows,
        resources.tuning.root_merge_bias,
    )
    n_words = item_table.n_columns // 64 + 1

    def is_cheaper(n_bits: int) -> bool:
        return bias * estimate_root_costs(item_table, n_bits)[1] < unmerged_cost

    if (
        unmerged_size < bias * MIN_MERGED_ROOT_SIZE
        or bias * MASK_WORD_COST * n_words * n_rows > unmerged_cost
        or not is_cheaper(1)
    ):
        return None
    table_size = min(
        MAX_MERGE_TABLE_SIZE,
        int(MAX_MERGE_TABLE_FRACTION * unmerged_size / bias),
        resources.budget.get_quota(quotas.DISTINCT_TRANSACTIONS),
    )
    capacity = min(
        get_table_capacity(table_size, n_words), int(MAX_DISTINCT_FRACTION * n_rows / bias) + 1
    )
    return _merge_transactions(database, capacity, is_cheaper, resources)


def build_occurrence_lists(
    database: TransactionDatabase, whole_rows: bool, resources: Resources
) -> OccurrenceListRoot:
    item_table = database.item_table
    root = OccurrenceListRoot(item_table, item_table.n_entries + database.rows.n_rows)
    # A child's columns are all more frequent than its item, which bounds the size of its bitmaps.
    root.bytes_per_thread = item_table.n_entries // 8

    def add_batch(batch: TransactionBatch) -> None:
        if not whole_rows:
            batch.sort()
        root.add(batch)

    n_threads = choose_scan_thread_count(database.rows, resources)
    database.scan([add_batch] * n_threads, resources, "building occurrence lists")
    _build_indexes(root, item_table.children, whole_rows, n_threads, resources)
    return root


def build_partition_lists(
    item_table: ItemTable,
    rows: TransactionStore,
    columns: range,
    whole_rows: bool,
    resources: Resources,
) -> OccurrenceListRoot:
    """Build occurrence lists for `columns` only, from sorted `rows` in column codes."""
    root = OccurrenceListRoot(item_table, rows.n_codes)
    n_threads = choose_scan_thread_count(rows, resources)
    scan_rows(rows, [root.add] * n_threads, resources, "building occurrence lists")
    _build_indexes(root, columns, whole_rows, n_threads, resources)
    return root


def build_bitmaps(database: TransactionDatabase, resources: Resources) -> BitmapRoot:
    n_columns, n_rows = database.item_table.n_columns, database.rows.n_rows
    n_threads = choose_scan_thread_count(database.rows, resources, 8 * TILE_WORDS * n_columns)
    root = BitmapRoot(database.item_table, n_rows, n_threads)
    fill_tiles([RootTile(root, TILE_WORDS) for _ in range(n_threads)], database, resources)
    root.seal()
    return root


def fill_tiles(tiles: Sequence[Tile], database: TransactionDatabase, resources: Resources) -> None:
    database.scan([tile.add for tile in tiles], resources, "building bitmaps")
    for tile in tiles:
        tile.finish()


def build_weighted_bitmaps(
    database: TransactionDatabase, resources: Resources
) -> BitmapRoot | None:
    """Return bitmaps in which identical rows are merged, or None if they exceed the quota."""
    capacity = get_table_capacity(
        resources.budget.get_quota(quotas.DISTINCT_TRANSACTIONS),
        database.item_table.n_columns // 64 + 1,
    )
    return _merge_transactions(database, capacity, lambda _n_bits: True, resources)


def _merge_transactions(
    database: TransactionDatabase,
    capacity: int,
    accepts_bit_count: Callable[[int], bool],
    resources: Resources,
) -> BitmapRoot | None:
    n_columns = database.item_table.n_columns
    deduplicator = TransactionDeduplicator(database.item_table, capacity)

    def add_batch(batch: TransactionBatch) -> None:
        deduplicator.add(batch)
        if deduplicator.overflowed:
            raise CancelledError

    with suppress(CancelledError):
        n_threads = choose_scan_thread_count(database.rows, resources, 16 * n_columns)
        database.scan([add_batch] * n_threads, resources, "merging equal transactions")
    n_bits = deduplicator.count_bits()
    memory_limit = resources.budget.get_quota(quotas.WEIGHTED_BITMAPS)
    fits = (
        not deduplicator.overflowed
        and estimate_bitmaps_size(n_columns + 1, n_bits) <= memory_limit
        and accepts_bit_count(n_bits)
    )
    resources.step_log.record(
        "merging equal transactions", distinct=len(deduplicator), max_distinct=capacity, merged=fits
    )
    if not fits:
        return None
    return deduplicator.build_root()


def estimate_bitmaps_size(n_columns: int, n_rows: int) -> int:
    return (n_columns + min(n_columns, MAX_EXPECTED_DEPTH)) * (n_rows // 8 + 8)


def _build_indexes(
    root: OccurrenceListRoot, columns: range, whole_rows: bool, n_threads: int, resources: Resources
) -> None:
    n_threads = resources.fit_thread_count(
        resources.budget.get_quota(quotas.WORKER_THREADS), 4 * len(columns), n_threads
    )
    chunks = [RowChunk(root, columns, whole_rows, index, n_threads) for index in range(n_threads)]
    resources.distribute_items(chunks, [RowChunk.count] * n_threads)
    root.allocate_index(chunks)
    resources.distribute_items(chunks, [RowChunk.deliver] * n_threads)
