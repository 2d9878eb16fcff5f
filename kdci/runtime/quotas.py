"""The division of the memory budget. Phases that do not overlap reuse the same memory.

A quota is a fraction of one of three sizes, which `MemoryBudget.get_quota` looks up:

- PLAN, the budget less all reservations. It does not depend on the threads, so these quotas may
  select an algorithm, and with it the order of the results.
- LIMIT, the whole budget. These quotas mostly bound a number of threads.
- FREE, the currently unallocated bytes. It depends on the threads, so these may only affect speed.
"""

type Quota = tuple[str, float]

PLAN, LIMIT, FREE = "plannable", "limit", "free"

# Reading.
PARSER_THREADS = LIMIT, 1 / 4
INTEGER_LABELS = PLAN, 0.02
ARROW_BATCH = PLAN, 0.25
PARQUET_PAGES = PLAN, 0.5
ORDER_LINES = PLAN, 0.12  # for the resident partitions, and again for their write buffers

# The first scan.
VOCABULARY = LIMIT, 0.2
ITEM_COUNTS = PLAN, 0.15
STORED_TRANSACTIONS = PLAN, 0.2
FREQUENT_ITEMS = LIMIT, 2 / 3
TOP_ITEMS = PLAN, 0.25
# Labels that overflow the vocabulary, or that a later scan looks up.
RARE_ITEM_TABLES = PLAN, 0.3
RARE_ITEM_CANDIDATES = PLAN, 1 / 64
RARE_ITEM_COUNTER = PLAN, 0.1
RARE_ITEM_FILTER = FREE, 1 / 2
RARE_ITEM_VOCABULARY = FREE, 2 / 3
RESCAN = FREE, 1 / 3

# The private state of all threads in a pass over stored data.
WORKER_THREADS = LIMIT, 1 / 8

# The depth-first search.
VERTICAL_DATABASE = PLAN, 0.5
BRANCH_ROOT = FREE, 0.6
DISTINCT_TRANSACTIONS = PLAN, 0.3
WEIGHTED_BITMAPS = PLAN, 0.4
SEARCH_THREADS = FREE, 3 / 4

# The level-wise search.
LEVEL = PLAN, 0.1  # for each of: a level's itemsets, its candidates, the pruned transactions
PAIR_COUNTS = PLAN, 0.45
TIDLIST_BLOCK = PLAN, 1 / 32
TIDLIST_WIDTH = PLAN, 1 / 256
LOOKAHEAD_TRANSACTIONS = PLAN, 1 / 64

# Out of core.
PARTITION_BUFFERS = PLAN, 0.4
PROJECTION_THREADS = LIMIT, 1 / 4

# KPS. The candidates may use as much memory as the counters, and the results are sorted.
KPS_COUNTERS = PLAN, 0.35
KPS_PASS = PLAN, 0.1  # for the recount, and again for the transactions of a pipe

# Rules and generators.
RECORDED_ITEMSETS = PLAN, 0.1
SUBSET_COUNTS = PLAN, 0.55

# Results.
RESULT_QUEUE = FREE, 1 / 8
RESULT_BATCH = PLAN, 1 / 16
LOOKAHEAD_HEADROOM = LIMIT, 1 / 4
SORTED_RUNS = PLAN, 0.15
SORT_RUN = PLAN, 1 / 128
SORT_MERGE = PLAN, 0.3

# A task on Spark, while it partitions its transactions.
SPARK_PARTITIONS = PLAN, 0.3
SPARK_PARTITION_BUFFERS = PLAN, 0.25
