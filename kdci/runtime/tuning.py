"""Parameters that affect speed but not results. Tests use them to force each code path."""

from typing import NamedTuple


class Tuning(NamedTuple):
    block_size: int = 512 << 10  # bytes of text per read
    output_buffer_size: int = 256 << 10  # bytes of text per write
    max_gathered_codes: int = 1 << 22  # cached per thread between counting and projection
    max_queued_bytes: int = 8 << 20  # per thread, for batches awaiting ordered delivery
    list_bias: float = 1.0  # scales the estimated cost of occurrence lists
    root_list_bias: float = 1.0
    compaction_bias: float = 1.0  # scales the cost of projection and database reduction
    subset_table_bias: float = 1.0  # scales the cost of counting all subsets of a node's children
    row_matrix_bias: float = 1.0  # scales the cost of counting columns in transposed bitmaps
    branch_bias: float = 1.0  # scales the time and memory estimates of a root of branch bitmaps
    byte_row_bias: float = 1.0  # scales the cost of counting pairs by vector additions
    root_merge_bias: float = 1.0  # scales the cost of merging equal transactions at the root
    # Stored transactions beyond this many bytes prefer a temporary file. The page cache is as fast
    # as fresh memory, and the system can reclaim it.
    max_resident_row_bytes: int = 16 << 20
    max_planning_budget: int = 1 << 62  # an upper bound on the budget used for planning
    preferred_pass: str = ""  # forces the method after a pass, regardless of its cost
    # The level-wise search. None selects by the heuristic of the kDCI paper.
    key_patterns: bool | None = None
    dense: bool | None = None
    caches_prefixes: bool = True
    reorders: bool = True
    projection_bias: float = 1.0  # these scale the estimated cost of each technique
    pruning_bias: float = 1.0
