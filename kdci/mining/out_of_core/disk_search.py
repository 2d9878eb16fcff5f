"""The top levels of the depth-first search on dense data, with the tidlists on disk.

Each branch is projected onto its own transactions until it fits the budget, and is then searched in
memory. This serves the itemset types that need exact counts at every length, which rules out
transaction pruning.
"""

from functools import partial

from kdci.datatypes.item_table import ItemTable
from kdci.mining.depth_first import runner as depth_first
from kdci.mining.depth_first.representation import estimate_bitmaps_size
from kdci.mining.depth_first.root import BitmapRoot, RootTile
from kdci.mining.level_wise.tidlist_blocks import BlockTile, TidlistBlocks
from kdci.mining.level_wise.vertical import CACHE_BLOCK_SIZE, write_blocks
from kdci.mining.out_of_core.partitioning import create_branch
from kdci.results.executor import MinerExecutor
from kdci.runtime import isa, quotas
from kdci.runtime.resources import Resources
from kdci.storage.database import Prefix, TransactionDatabase
from kdci.storage.item_statistics import ItemStatistics
lazy from kdci.mining.level_wise.tidlist_compactor import BlockProjector

# A tile is this many words wider than the blocks projected into it, so that any block fits.
TILE_PADDING_WORDS = 8


def search_on_disk(
    database: TransactionDatabase, executor: MinerExecutor, resources: Resources
) -> None:
    item_table = database.item_table
    blocks = write_blocks(
        database, item_table, CACHE_BLOCK_SIZE // (8 * item_table.n_columns), resources
    )
    database.rows.discard()
    with resources.step_log.aggregate_steps("search on disk"):
        _search_blocks(blocks, database.prefix, executor, resources)


def _search_blocks(
    blocks: TidlistBlocks, prefix: Prefix, executor: MinerExecutor, resources: Resources
) -> None:
    item_table = blocks.item_table
    depth_first.emit_prefix(item_table, prefix, executor)
    if len(prefix.items) >= executor.max_length:
        return
    for column in item_table.children[:: -1 if executor.constraints.top_k else 1]:
        n_extensions = item_table.n_columns - column - 1
        can_reach_min_length = len(prefix.items) + 1 + n_extensions >= executor.min_length
        if can_reach_min_length and item_table.get_count(column) >= executor.min_count:
            _Branch(blocks, column, executor, resources).search(prefix)


class _Branch:
    def __init__(
        self, blocks: TidlistBlocks, column: int, executor: MinerExecutor, resources: Resources
    ) -> None:
        self._blocks = blocks
        self._column = column
        self._start = 0 if executor.constraints.itemset_type.tracks_eliminated_items else column
        self._executor = executor
        self._resources = resources
        self._projector_class: type[BlockProjector] = isa.load_module(
            "kdci.mining.level_wise.tidlist_compactor"
        ).BlockProjector
        block_size = 8 * blocks.width * blocks.item_table.n_columns
        self._n_threads = resources.fit_thread_count(
            resources.budget.get_quota(quotas.PROJECTION_THREADS), 3 * block_size, blocks.n_blocks
        )

    def search(self, parent_prefix: Prefix) -> None:
        executor, resources, blocks = self._executor, self._resources, self._blocks
        branch = create_branch(
            self._column, self._count_items(), blocks.item_table, parent_prefix, executor
        )
        if branch is None:
            return
        branch_table = branch[0]
        prefix = depth_first.absorb_perfect_extensions(*branch, executor.constraints.itemset_type)
        width = blocks.width + TILE_PADDING_WORDS
        n_rows = prefix.n_transactions + 64 * blocks.n_blocks
        if not branch_table.children or len(prefix.items) >= executor.max_length:
            depth_first.emit_prefix(branch_table, prefix, executor)
        elif estimate_bitmaps_size(branch_table.n_columns, n_rows) <= resources.budget.get_quota(
            quotas.VERTICAL_DATABASE
        ):
            root = BitmapRoot(branch_table, n_rows, self._n_threads)
            self._project_blocks(
                branch_table, [RootTile(root, width) for _ in range(self._n_threads)]
            )
            root.seal()
            depth_first.search_root(root, None, prefix, executor, resources)
        else:
            resources.step_log.record("branches on disk")
            projected_blocks = TidlistBlocks(
                branch_table, branch_table, width, resources.create_spool()
            )
            self._project_blocks(
                branch_table, [BlockTile(projected_blocks) for _ in range(self._n_threads)]
            )
            _search_blocks(projected_blocks, prefix, executor, resources)

    def _count_items(self) -> ItemStatistics:
        total, *others = [ItemStatistics(self._blocks.item_table) for _ in range(self._n_threads)]
        counters = [
            partial(
                self._projector_class(self._blocks).count_block,
                self._column,
                self._start,
                item_statistics,
            )
            for item_statistics in (total, *others)
        ]
        n_blocks = self._blocks.n_blocks
        self._resources.distribute_items(range(n_blocks), counters, "counting a branch", n_blocks)
        for other in others:
            total.merge(other)
        return total

    def _project_blocks(
        self, branch_table: ItemTable, tiles: list[RootTile] | list[BlockTile]
    ) -> None:
        workers = [
            partial(
                self._projector_class(self._blocks).project_block,
                self._column,
                self._start,
                branch_table,
                tile,
            )
            for tile in tiles
        ]
        n_blocks = self._blocks.n_blocks
        self._resources.distribute_items(range(n_blocks), workers, "projecting a branch", n_blocks)
        for tile in tiles:
            tile.finish()
