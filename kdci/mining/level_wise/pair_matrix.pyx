"""Counts pairs directly, in a range of rows of the triangular matrix or in hash buckets.

All threads share one matrix, apart from a bounded number of copies of its low digits. A thread
groups the items of some rows by matrix row, and counts each stripe of rows under its lock.
"""

cimport cython
from libc.stdint cimport UINT8_MAX, UINT16_MAX, uint64_t
from libc.string cimport memset

from kdci.datatypes.transactions cimport ROW_END, TransactionBatch
from kdci.mining.level_wise.candidates cimport Candidate, Candidates, close_prefix_class
from kdci.runtime.intrinsics cimport bit_length, prefetch
from kdci.runtime.locks cimport (
    lock, pthread_mutex_init, pthread_mutex_t, pthread_mutex_trylock, unlock
)


cdef extern from "intrinsics.h" nogil:
    uint8_t atomic_add8 "atomic_add"(uint8_t* address, uint8_t amount)
    uint16_t atomic_add16 "atomic_add"(uint16_t* address, uint16_t amount)
    void release_store16 "release_store"(uint16_t* address, uint16_t value)


cdef enum:
    CHUNK_LENGTH = 1 << 14  # codes that are grouped together, and stay in the CPU cache
    N_GROUPS = 8 * N_STRIPES  # a group has the codes that are equal modulo this


MAX_REPLICA_BYTES = 16 << 20


def get_pair_matrix_size(n_columns):
    return n_columns * (n_columns - 1) // 2 * sizeof(uint32_t)


def partition_columns(size_t n_columns, size_t memory_limit):
    """Return ranges of first-item columns whose pair counts need about `memory_limit` bytes each.
    """
    cdef size_t end, start = 0
    ranges = []
    for end in range(1, n_columns):
        if (
            4 * (get_row_offset(end + 1, n_columns) - get_row_offset(start, n_columns))
            > memory_limit
        ):
            ranges.append((start, end))
            start = end
    return ranges + [(start, n_columns)] if start + 1 < n_columns else ranges


cdef inline void add_carry(SplitCounts counts, size_t cell) noexcept nogil:
    """Add 256 to a count. The high digit saturates, since a bucket can exceed the row count."""
    if (
        atomic_add8(counts.middle + cell, 1) == UINT8_MAX
        and atomic_add16(counts.high + cell, 1) == UINT16_MAX
    ):
        release_store16(counts.high + cell, UINT16_MAX)


cdef inline void increment_cell(SplitCounts counts, size_t cell) noexcept nogil:
    counts.low[cell] += 1
    if cython.unlikely(counts.low[cell] == 0):
        add_carry(counts, cell)


@cython.final
cdef class PairMatrix:
    """The counts of the pairs whose first item has a column index in [start, end).

    With `max_buckets`, pairs share hash buckets, so that a cell is an upper bound on their counts.
    """

    def __init__(self, ItemTable item_table not None, size_t start, size_t end,
                 size_t max_buckets=0):
        cdef size_t n_bits, n_columns = item_table.n_columns
        self.item_table, self.start, self.end = item_table, start, end
        self.layout = PairLayout(n_columns, get_row_offset(start, n_columns), 0)
        self.n_cells = get_row_offset(end, n_columns) - self.layout.first_cell
        if max_buckets:
            n_bits = min(bit_length(max_buckets // N_STRIPES // 2), 31)
            self.layout.stripe_size = <size_t>1 << n_bits
            self.n_cells = N_STRIPES * self.layout.stripe_size
        self.buffer = Buffer(item_table.column_buffer.budget, self.n_cells * sizeof(uint32_t))
        cdef uint8_t* low = <uint8_t*>self.buffer.data
        self.counts = SplitCounts(low, low + self.n_cells, <uint16_t*>low + self.n_cells)

    def create_counters(self, size_t n_threads, size_t spare_bytes):
        """Return a counter for each thread. Call `merge_counters` when they are done.

        Threads that share low digits contend for their cache lines, so up to `spare_bytes` are
        used for replicas of them.
        """
        cdef size_t i, n_replicas = min(spare_bytes, MAX_REPLICA_BYTES) // max(self.n_cells, 1)
        self.replicas = [
            PairCounter(self, Buffer(self.buffer.budget, self.n_cells))
            for _ in range(min(n_replicas, n_threads - 1))
        ]
        counters = [PairCounter(self, self.buffer), *self.replicas]
        return [counters[i % len(counters)] for i in range(n_threads)]

    def merge_counters(self):
        cdef SplitCounts counts = self.counts
        cdef size_t cell, n_cells = self.n_cells
        cdef const uint8_t* low
        while self.replicas:
            replica = self.replicas.pop()
            low = (<PairCounter>replica).counts.low
            with nogil:
                for cell in range(n_cells):
                    counts.low[cell] += low[cell]
                    if counts.low[cell] < low[cell]:
                        add_carry(counts, cell)

    def collect_frequent(
        self, Candidates out not None, size_t start, uint32_t min_count, size_t max_bytes
    ):
        """Fill `out` with the frequent pairs from column `start`, and return the next column."""
        cdef size_t i, column, end = start, n = 0, n_classes = 0, n_columns = self.layout.n_columns
        cdef size_t cell = get_row_offset(start, n_columns) - self.layout.first_cell
        cdef size_t end_cell = cell
        cdef SplitCounts counts = self.counts
        cdef uint32_t count, n_frequent
        cdef uint32_t prefix[16]
        with nogil:
            while end < self.end and n * sizeof(Candidate) <= max_bytes:
                end += 1
                n_frequent = 0
                for i in range(n_columns - end):
                    n_frequent += get_cell_count(counts, end_cell + i) >= min_count
                end_cell += n_columns - end
                n += n_frequent
                n_classes += n_frequent != 0
            out.reset(2, n_classes, n)
            for column in range(start, end):
                prefix[0] = column + 1
                for i in range(n_columns - column - 1):
                    count = get_cell_count(counts, cell + i)
                    if count >= min_count:
                        out.entries[out.n_candidates] = Candidate(
                            column + 2 + i, count, self.item_table.columns[column].count, 2
                        )
                        out.n_candidates += 1
                cell += n_columns - column - 1
                close_prefix_class(out, prefix)
        return end


@cython.final
cdef class PairCounter:
    """Adds to the counts of `matrix`, with the low digits at the start of `low_buffer`."""

    cdef PairLayout layout
    cdef SplitCounts counts
    cdef uint32_t first_code
    cdef uint32_t n_codes
    cdef tuple buffers  # keeps `counts` allocated
    cdef pthread_mutex_t mutexes[N_STRIPES]

    def __init__(self, PairMatrix matrix not None, Buffer low_buffer not None):
        cdef size_t stripe
        self.layout, self.counts = matrix.layout, matrix.counts
        self.counts.low = <uint8_t*>low_buffer.data
        self.first_code, self.n_codes = matrix.start + 1, matrix.end - matrix.start
        self.buffers = matrix.buffer, low_buffer
        for stripe in range(N_STRIPES):
            pthread_mutex_init(&self.mutexes[stripe], NULL)

    def add_batch(self, TransactionBatch batch not None):
        """Count the pairs in `batch`, whose rows must be sorted. Thread-safe."""
        cdef size_t start = 0
        with nogil:
            while start + 1 < batch.length:
                self._count_chunk(
                    batch.codes + start, min(batch.length - 1 - start, <size_t>CHUNK_LENGTH)
                )
                start += CHUNK_LENGTH

    cdef void _count_chunk(self, const uint32_t* codes, size_t length) noexcept nogil:
        """Count the pairs whose first item is among the first `length` codes."""
        # Each group is a linked list of the positions that follow its items. 0 ends a list.
        cdef uint16_t heads[N_GROUPS + 1]
        cdef uint16_t links[CHUNK_LENGTH + 1]
        cdef uint32_t first_code = self.first_code, n_codes = self.n_codes
        cdef size_t i, group, stripe
        cdef uint64_t previous = 0, pending = (<uint64_t>1 << N_STRIPES) - 1
        cdef bint may_wait
        memset(heads, 0, sizeof(heads))
        for i in range(length):
            group = codes[i] % N_GROUPS
            # An extra group takes the codes that start no pair in this matrix.
            group += (N_GROUPS - group) & -<size_t>(
                (codes[i] - first_code >= n_codes) | (codes[i + 1] == ROW_END)
            )
            links[i + 1], heads[group] = heads[group], i + 1
        while pending:
            # Wait for a lock only after a round in which every pending stripe was busy.
            may_wait, previous = pending == previous, pending
            for stripe in range(N_STRIPES):
                if not pending >> stripe & 1:
                    continue
                if may_wait:
                    lock(&self.mutexes[stripe])
                elif pthread_mutex_trylock(&self.mutexes[stripe]):
                    continue
                self._count_stripe(stripe, codes, heads, links)
                unlock(&self.mutexes[stripe])
                pending ^= <uint64_t>1 << stripe
                may_wait = False

    cdef void _count_stripe(
        self, size_t stripe, const uint32_t* codes, const uint16_t* heads, const uint16_t* links
    ) noexcept nogil:
        cdef SplitCounts counts = self.counts
        cdef const uint32_t* second
        cdef PairLayout layout = self.layout
        cdef PairRow row
        cdef size_t position, group = stripe
        while group < N_GROUPS:
            position = heads[group]
            while position:
                row = get_pair_row(layout, codes[position - 1])
                second, position = codes + position, links[position]
                prefetch(codes + position)
                while True:
                    increment_cell(counts, get_pair_cell(row, second[0]))
                    second += 1
                    if second[0] == ROW_END:
                        break
            group += N_STRIPES
