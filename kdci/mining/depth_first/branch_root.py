"""Builds a root of precounted branches, where sparse data makes that faster than occurrence lists.

One scan counts all pairs. A second builds, for each item, the bitmaps of its frequent extensions.
The search visits the same nodes as from any other root, so the choice may depend on a sample and on
the thread count without changing the order of the results.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import inf, isqrt

from kdci.mining.depth_first.root import BranchRoot
from kdci.runtime import isa, quotas
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.runtime.spool import Segment
from kdci.storage.database import TransactionDatabase, choose_scan_thread_count, scan_rows
lazy from kdci.mining.depth_first.branch_projector import BranchProjector
lazy from kdci.mining.depth_first.pair_counts import PairCountMatrix

# Matrix indices have 31 bits.
MAX_COLUMNS = 65_000
# Nanoseconds, measured on the sparse workloads of docs/performance.md.
ENTRY_COST = 3  # to load and recode an item occurrence
CACHED_PAIR_COST = 0.9
UNCACHED_PAIR_COST = 3
TILE_ENTRY_COST = 3  # to set and to clear it in a byte row
ROW_BLOCK_COST = 1.5  # to add BLOCK_WIDTH bytes of a row
MATRIX_BLOCK_COST = 28  # to add their sum to the matrix
MATRIX_BYTE_COST = 1  # to fault it in and to sum it
OCCURRENCE_COST = 5  # to deliver it to its branch
TERM_COST = 0.6  # for one `pext`
BIT_COST = 0.2  # to transpose it and to fault it in
# The pairs of all rows over those of rows of the mean length: 1 for tables, about 2 for receipts.
LENGTH_VARIANCE_FACTOR = 1.5
CACHE_SIZE = 16 * MIB
BLOCK_WIDTH = 256
BYTES_PER_COUNTED_COLUMN = 600  # in a tile of byte rows
# An extension has 8 bytes, and its buffer is copied when it grows by half.
BYTES_PER_EXTENSION = 20
# The pending masks of a BranchProjector's branch, and its terms.
BYTES_PER_GROUP = 2600
BYTES_PER_COLUMN = 48
TILE_SIZE = 3 * MIB
# One segment in this many predicts the frequent pairs, if a pair needs MIN_SAMPLE_COUNT in them.
SAMPLE_STEP = 16
MIN_SAMPLE_COUNT = 10


class BranchRootBuilder:
    """Builds a root only if it is faster than `max_cost` and its bitmaps fit `max_size` bytes."""

    def __init__(
        self,
        database: TransactionDatabase,
        min_count: int,
        max_cost: float,
        max_size: int,
        resources: Resources,
    ) -> None:
        self._rows, self._item_table = database.rows, database.item_table
        self._min_count = min_count
        self._resources = resources
        self._max_cost = max_cost
        self._memory_limit = resources.budget.get_quota(quotas.BRANCH_ROOT)
        self._max_size = min(max_size / resources.tuning.branch_bias, self._memory_limit / 2)
        n_columns = self._item_table.n_columns
        self._n_pairs = n_columns * (n_columns + 1) // 2
        self._n_threads = choose_scan_thread_count(
            self._rows,
            resources,
            BYTES_PER_COUNTED_COLUMN * min(n_columns, isqrt(2 * CACHE_SIZE)) + 16 * n_columns,
        )
        self._byte_row_cost = self._estimate_byte_row_cost()

    def build(self, needs_bitmaps: bool) -> BranchRoot | None:
        root = BranchRoot(self._item_table)
        if not self._count_pairs(root, needs_bitmaps):
            return None
        if needs_bitmaps:
            if not self._is_projection_profitable(root):
                return None
            self._project_rows(root)
        return root

    def _create_matrix(self, needs_bitmaps: bool) -> PairCountMatrix | None:
        """Return None if the item counts already show that lists or bitmaps are cheaper."""
        item_table, rows, n_pairs = self._item_table, self._rows, self._n_pairs
        mean_length = item_table.n_entries / max(rows.n_rows, 1)
        n_increments = LENGTH_VARIANCE_FACTOR * item_table.n_entries * (mean_length - 1) / 2
        # Another thread must save more than its matrix costs.
        n_threads = min(
            self._n_threads,
            max(2, int(n_increments) // (4 * n_pairs + 1)),
            int(self._memory_limit - self._estimate_shared_size(n_increments)) // (n_pairs + 1),
        )
        cost = self._estimate_counting_cost(n_increments) + MATRIX_BYTE_COST * n_pairs * n_threads
        if needs_bitmaps:
            cost += (ENTRY_COST + OCCURRENCE_COST) * item_table.n_entries
        if (
            item_table.n_columns > MAX_COLUMNS
            or n_threads < min(self._n_threads, 2)
            or cost > self._max_cost
            or (needs_bitmaps and self._estimate_independent_size() > self._max_size)
        ):
            return None
        module = isa.load_module("kdci.mining.depth_first.pair_counts")
        uses_byte_rows = self._byte_row_cost < self._estimate_increment_cost(n_increments)
        matrix: PairCountMatrix = module.PairCountMatrix(item_table, n_threads, uses_byte_rows)
        return matrix

    def _count_pairs(self, root: BranchRoot, needs_bitmaps: bool) -> bool:
        if not (matrix := self._create_matrix(needs_bitmaps)):
            return False
        segments = list(self._rows)
        step = min(SAMPLE_STEP, self._min_count // MIN_SAMPLE_COUNT, len(segments))
        if needs_bitmaps and step > 1:
            if not self._count_sample(matrix, root, segments[step // 2 :: step]):
                return False
            del segments[step // 2 :: step]
        self._count_segments(matrix, segments)
        return self._collect_extensions(matrix, root, self._min_count)

    def _count_sample(
        self, matrix: PairCountMatrix, root: BranchRoot, sample: Sequence[Segment]
    ) -> bool:
        """Count `sample`, and return whether it predicts that the remaining work is profitable."""
        fraction = sum(size for _, size, _ in sample) / self._rows.n_bytes
        n_increments = self._count_segments(matrix, sample) / fraction
        if not self._collect_extensions(matrix, root, max(round(self._min_count * fraction), 1)):
            return False
        counting_cost = self._estimate_counting_cost(n_increments) * (1 - fraction)
        return self._is_projection_profitable(root, counting_cost, fraction)

    def _estimate_counting_cost(self, n_increments: float) -> float:
        pair_cost = min(self._byte_row_cost, self._estimate_increment_cost(n_increments))
        return ENTRY_COST * self._item_table.n_entries + pair_cost

    def _estimate_increment_cost(self, n_increments: float) -> float:
        pair_cost = CACHED_PAIR_COST if self._n_pairs <= CACHE_SIZE else UNCACHED_PAIR_COST
        return pair_cost * max(n_increments, 0)

    def _estimate_byte_row_cost(self) -> float:
        item_table, n_columns = self._item_table, self._item_table.n_columns
        if self._n_pairs > CACHE_SIZE:
            return inf
        n_tiles = self._rows.n_rows / BLOCK_WIDTH + self._rows.n_segments / 2
        cost: float = TILE_ENTRY_COST * item_table.n_entries
        for column in range(n_columns):
            count, n_blocks = item_table.get_count(column), (n_columns - column) // BLOCK_WIDTH + 1
            cost += n_blocks * (ROW_BLOCK_COST * count + MATRIX_BLOCK_COST * min(count, n_tiles))
        return cost * self._resources.tuning.byte_row_bias

    def _estimate_independent_size(self) -> float:
        """Return the bytes of the bitmaps if items were independent, which is usually too low."""
        counts = list(map(self._item_table.get_count, range(self._item_table.n_columns)))
        min_product, n_bits = self._min_count * self._rows.n_rows, 0
        for column, count in enumerate(counts):
            n_extensions = len(counts) - bisect_left(
                counts, min_product / max(count, 1), column + 1
            )
            n_bits += n_extensions * min(count, n_extensions * self._min_count)
        return n_bits / 8

    def _estimate_shared_size(self, n_increments: float, min_count: int = 0) -> float:
        """Return the bytes of the carries, and a bound on those of the frequent pairs."""
        max_frequent = min(self._n_pairs, n_increments / (min_count or self._min_count))
        return 4 * self._n_pairs + BYTES_PER_EXTENSION * max_frequent

    def _count_segments(self, matrix: PairCountMatrix, segments: Sequence[Segment]) -> int:
        """Return the number of increments so far."""
        consumers = [counter.add for counter in matrix.counters]
        scan_rows(self._rows, consumers, self._resources, "counting pairs", segments)
        return sum(counter.n_increments for counter in matrix.counters)

    def _collect_extensions(
        self, matrix: PairCountMatrix, root: BranchRoot, min_count: int
    ) -> bool:
        """Return False if the frequent pairs might exceed the memory quota."""
        n_threads, n_columns = len(matrix.counters), self._item_table.n_columns
        n_increments = sum(counter.n_increments for counter in matrix.counters)
        size = self._estimate_shared_size(n_increments, min_count) + n_threads * self._n_pairs
        if size > self._memory_limit:
            return False

        def collect_range(bounds: tuple[int, int]) -> None:
            root.extension_buffers.append(matrix.collect_extensions(root, *bounds, min_count))

        root.extension_buffers.clear()
        # These ranges have equal areas of the triangle.
        bounds = [n_columns - isqrt(n_columns**2 * i // n_threads) for i in range(n_threads + 1)]
        self._resources.distribute_items(pairwise(reversed(bounds)), [collect_range] * n_threads)
        return True

    def _is_projection_profitable(
        self, root: BranchRoot, counting_cost: float = 0, sampled_fraction: float = 1
    ) -> bool:
        size = root.measure_branches(self._n_threads, 1 / sampled_fraction)
        cost = (
            counting_cost
            + ENTRY_COST * self._item_table.n_entries
            + OCCURRENCE_COST * size["n_occurrences"]
            + TERM_COST * size["n_terms"]
            + BIT_COST * 8 * size["n_bytes"]
        )
        return (
            cost <= self._max_cost
            and size["n_bytes"] <= self._max_size
            and self._get_projector_size(root) <= self._memory_limit / 4
        )

    def _get_projector_size(self, root: BranchRoot) -> int:
        return (
            BYTES_PER_GROUP * root.measure_branches(self._n_threads)["n_groups"]
            + BYTES_PER_COLUMN * self._item_table.n_columns
            + self._item_table.recoding_size
            + 30 * self._rows.max_segment_length
            + TILE_SIZE
        )

    def _project_rows(self, root: BranchRoot) -> None:
        resources = self._resources
        n_threads = resources.fit_thread_count(
            self._memory_limit // 4, self._get_projector_size(root), self._n_threads
        )
        projector_class: type[BranchProjector] = isa.load_module(
            "kdci.mining.depth_first.branch_projector"
        ).BranchProjector
        root.allocate_bitmaps(n_threads)
        projectors = [projector_class(root, self._rows.n_rows) for _ in range(n_threads)]
        consumers = [projector.add for projector in projectors]
        scan_rows(self._rows, consumers, resources, "building branch bitmaps")
        resources.distribute_items(projectors, [projector_class.finish] * n_threads)
        root.seal()
