"""The vertical representation of a database. Threads build it together, then only read it."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from kdci.datatypes.transactions cimport ROW_END, TransactionBatch
from kdci.datatypes.item_table cimport ItemEntry
from kdci.mining.depth_first.costs cimport (
    DatabaseSize,
    estimate_bitmap_cost,
    get_database_size,
    estimate_list_cost,
)
from kdci.mining.depth_first.occurrence_lists cimport set_bits
from kdci.runtime.intrinsics cimport atomic_add, prefetch, round_up


cdef enum:
    STRIP_LENGTH = 1024
    PREFETCH_DISTANCE = 16

cdef double TYPICAL_WORD_COST = 0.35  # between those of AVX2 and the baseline
# A thread stores a tidlist for each prefix item. A deeper search on long tidlists is infeasible.
MAX_EXPECTED_DEPTH = 24


def estimate_root_costs(ItemTable item_table not None, size_t n_rows):
    """Return the costs of occurrence lists and of bitmaps in nanoseconds, for a typical CPU."""
    cdef DatabaseSize database_size = get_database_size(
        item_table.columns, item_table.n_eliminated, item_table.n_columns, n_rows
    )
    return (
        estimate_list_cost(database_size),
        1 + estimate_bitmap_cost(database_size, TYPICAL_WORD_COST),
    )


cdef class RootDatabase:
    def __init__(self, ItemTable item_table not None):
        self.item_table = item_table
        self.column_buffer = Buffer(
            item_table.column_buffer.budget, item_table.n_columns * sizeof(ItemEntry)
        )
        memcpy(self.column_buffer.data, item_table.columns, self.column_buffer.capacity)
        self.node.columns = <ItemEntry*>self.column_buffer.data
        self.node.n_columns, self.node.n_eliminated = item_table.n_columns, item_table.n_eliminated


@cython.final
cdef class OccurrenceListRoot(RootDatabase):
    """A root database as occurrence lists.

    Call `add` with all rows, sorted unless `whole_rows` is used. Then index the columns to search:
    `count` each RowChunk, call `allocate_index`, and `deliver` each.
    """

    cdef Buffer rows
    cdef size_t n_codes
    cdef Buffer index

    def __init__(self, ItemTable item_table not None, size_t max_codes):
        super().__init__(item_table)
        self.rows = Buffer(item_table.column_buffer.budget, max_codes * sizeof(uint32_t))
        self.node.rows = <uint32_t*>self.rows.data

    def add(self, TransactionBatch batch not None):
        cdef size_t start
        with nogil:
            start = atomic_add(&self.n_codes, batch.length)
            memcpy(self.node.rows + start, batch.codes, batch.length * sizeof(uint32_t))

    def allocate_index(self, list chunks not None):
        """Allocate the occurrence lists, and turn the counts of `chunks` into their cursors."""
        cdef RowChunk chunk = chunks[0]
        cdef ItemEntry* columns = self.node.columns + chunk.first_column
        cdef size_t i, size = 0, n_columns = chunk.n_columns
        cdef Buffer ends_buffer = Buffer(self.rows.budget, n_columns * sizeof(uint32_t))
        cdef uint32_t* ends = <uint32_t*>ends_buffer.data
        cdef uint32_t* index
        for chunk in chunks:
            for i in range(n_columns):
                ends[i] += chunk.cursors[i]
                size += chunk.cursors[i]
        self.index = Buffer(self.rows.budget, (size + n_columns) * sizeof(uint32_t))
        index, size = <uint32_t*>self.index.data, 0
        for i in range(n_columns):
            columns[i].data = <size_t>(index + size)
            index[size] = ends[i]
            size += ends[i] + 1
            ends[i] = size
        for chunk in reversed(chunks):
            for i in range(n_columns):
                ends[i] -= chunk.cursors[i]
                chunk.cursors[i] = ends[i]


@cython.final
cdef class RowChunk:
    """One of `n_chunks` ranges of the rows of `root`, whose occurrences one thread delivers."""

    cdef OccurrenceListRoot root
    cdef size_t start
    cdef size_t end
    cdef size_t first_column
    cdef size_t n_columns
    cdef bint whole_rows
    cdef Buffer buffer
    cdef uint32_t* cursors

    def __init__(
        self, OccurrenceListRoot root not None, columns, bint whole_rows, size_t chunk_index,
        size_t n_chunks
    ):
        self.root, self.whole_rows = root, whole_rows
        self.first_column, self.n_columns = columns.start, len(columns)
        self.start = find_row_start(root.node.rows, root.n_codes * chunk_index // n_chunks)
        self.end = find_row_start(root.node.rows, root.n_codes * (chunk_index + 1) // n_chunks)
        self.buffer = Buffer(root.rows.budget, self.n_columns * sizeof(uint32_t))
        self.cursors = <uint32_t*>self.buffer.data

    def count(self):
        with nogil:
            self._scan(NULL)

    def deliver(self):
        with nogil:
            self._scan(<uint32_t*>self.root.index.data)

    cdef inline void _scan(self, uint32_t* index) noexcept nogil:
        """Advance the cursors, and unless `index` is NULL write the occurrences at them."""
        cdef uint32_t slots[STRIP_LENGTH + PREFETCH_DISTANCE]
        cdef uint32_t targets[STRIP_LENGTH]
        cdef uint32_t* cursors = self.cursors
        cdef uint32_t row_start = self.start
        cdef size_t i, n_found, start = self.start
        while start < self.end:
            n_found = self._find_occurrences(
                start, min(start + STRIP_LENGTH, self.end), slots, targets, &row_start
            )
            memset(slots + n_found, 0, PREFETCH_DISTANCE * sizeof(uint32_t))
            for i in range(n_found):
                if index:
                    prefetch(index + cursors[slots[i + PREFETCH_DISTANCE]])
                    index[cursors[slots[i]]] = targets[i]
                cursors[slots[i]] += 1
            start += STRIP_LENGTH

    cdef inline size_t _find_occurrences(
        self, size_t start, size_t end, uint32_t* slots, uint32_t* targets, uint32_t* row_start
    ) noexcept nogil:
        cdef const uint32_t* rows = self.root.node.rows
        cdef uint32_t slot, first_code = self.first_column + 1, target = row_start[0]
        cdef size_t i, n_found = 0, n_columns = self.n_columns
        if self.whole_rows:
            for i in range(start, end):
                slot = rows[i] - first_code
                slots[n_found], targets[n_found] = slot, target
                n_found += slot < n_columns
                target = i + 1 if rows[i] == ROW_END else target
        else:
            for i in range(start, end):
                slot = rows[i] - first_code
                slots[n_found], targets[n_found] = slot, i + 1
                n_found += (slot < n_columns) & (rows[i + 1] != ROW_END)
        row_start[0] = target
        return n_found


cdef size_t find_row_start(const uint32_t* rows, size_t position) noexcept nogil:
    while position and rows[position - 1] != ROW_END:
        position -= 1
    return position


@cython.final
cdef class BitmapRoot(RootDatabase):
    """A root database as bitmap tidlists. Each thread writes to it through its own RootTile."""

    def __init__(self, ItemTable item_table not None, size_t max_rows, size_t n_tiles):
        cdef size_t i
        super().__init__(item_table)
        self.bytes_per_thread = min(item_table.n_columns, MAX_EXPECTED_DEPTH) * max_rows // 8
        self.stride = round_up(max(max_rows // 64 + n_tiles, 1), MAX_LANES)
        self.bitmaps = Buffer(
            item_table.column_buffer.budget, item_table.n_columns * self.stride * sizeof(word)
        )
        for i in range(item_table.n_columns):
            self.node.columns[i].data = <size_t>(<word*>self.bitmaps.data + i * self.stride)

    def seal(self):
        self.node.n_words = round_up(max(self.n_used_words, 1), MAX_LANES)


cdef struct BranchTotals:
    # Of the branches that need bitmaps, since they have several extensions.
    size_t n_occurrences
    size_t n_terms  # an upper bound on the words that their occurrences read
    size_t n_groups  # of up to 64 extensions
    size_t n_bytes


@cython.final
cdef class BranchRoot(RootDatabase):
    """A root database as the frequent extensions of each column, which are initially none.

    Until `allocate_bitmaps`, all tidlists are empty.
    """

    cdef Buffer branch_buffer
    cdef Buffer bitmaps
    cdef readonly list extension_buffers

    def __init__(self, ItemTable item_table not None):
        cdef size_t column
        super().__init__(item_table)
        budget = self.column_buffer.budget
        self.branch_buffer = Buffer(budget, item_table.n_columns * sizeof(Branch))
        self.branches = <Branch*>self.branch_buffer.data
        self.extension_buffers = []
        self.bitmaps = Buffer(budget, MAX_LANES * sizeof(word))
        for column in range(item_table.n_columns):
            self.branches[column] = Branch(NULL, 0, <word*>self.bitmaps.data, 0, 1)

    def measure_branches(self, size_t n_threads, double count_scale=1):
        """Return the BranchTotals. The extensions' counts are multiplied by `count_scale`."""
        cdef BranchTotals totals = BranchTotals(0, 0, 0, 0)
        cdef size_t column, n_extensions, row_count, n_columns = self.node.n_columns
        for column in range(n_columns):
            n_extensions = self.branches[column].n_extensions
            if n_extensions > 1:
                row_count = self.node.columns[column].row_count
                totals.n_occurrences += row_count
                totals.n_terms += row_count * min(n_extensions, (n_columns - column) // 64 + 2)
                totals.n_groups += (n_extensions + 63) // 64
                totals.n_bytes += (
                    n_extensions * self._get_stride(column, n_threads, count_scale) * sizeof(word)
                )
        return totals

    def allocate_bitmaps(self, size_t n_threads):
        """Allocate the tidlists for `n_threads` writers. Call `seal` after they have finished."""
        cdef size_t column, offset = MAX_LANES
        cdef Branch* branch
        self.bitmaps = Buffer(
            self.bitmaps.budget,
            offset * sizeof(word) + self.measure_branches(n_threads)["n_bytes"],
        )
        for column in range(self.node.n_columns):
            branch = self.branches + column
            branch.bitmaps = <word*>self.bitmaps.data
            if branch.n_extensions > 1:
                branch.bitmaps += offset
                branch.stride, branch.n_words = self._get_stride(column, n_threads, 1), 0
                offset += branch.n_extensions * branch.stride
                self.bytes_per_thread = max(
                    self.bytes_per_thread,
                    min(branch.n_extensions, MAX_EXPECTED_DEPTH) * branch.stride * sizeof(word),
                )

    def seal(self):
        cdef size_t column
        for column in range(self.node.n_columns):
            if self.branches[column].n_words != 1:
                self.branches[column].n_words = round_up(
                    max(self.branches[column].n_words, 1), MAX_LANES
                )

    cdef size_t _get_stride(self, size_t column, size_t n_threads, double count_scale) noexcept:
        cdef size_t i, n_entries = 0
        for i in range(self.branches[column].n_extensions):
            n_entries += self.branches[column].extensions[i].count
        # A row without any extension has no bit.
        cdef size_t n_rows = min(
            <size_t>(n_entries * count_scale), self.node.columns[column].row_count
        )
        cdef size_t stride = round_up(n_rows // 64 + n_threads, MAX_LANES)
        return stride + (MAX_LANES * n_threads if stride >= MIN_LINE_CLAIM_STRIDE else 0)


cdef class Tile:
    """One thread's cache-resident buffer of `n_words` words per tidlist, flushed when full."""

    def __init__(self, ItemTable item_table not None, size_t n_words):
        self.n_words = n_words
        self.bitmaps = Buffer(
            item_table.column_buffer.budget, (item_table.n_columns + 1) * n_words * sizeof(word)
        )

    def add(self, TransactionBatch batch not None):
        cdef size_t offset = 0
        with nogil:
            while offset < batch.length:
                offset += set_bits(
                    <word*>self.bitmaps.data, self.n_words, batch.codes + offset,
                    batch.length - offset, &self.n_rows, 64 * self.n_words,
                )
                if self.n_rows == 64 * self.n_words:
                    self.flush()

    def finish(self):
        with nogil:
            self.flush()

    cdef int write_tidlists(self, const word* tidlists, size_t n_words) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef int flush(self) except -1 nogil:
        if self.n_rows:
            self.write_tidlists(<word*>self.bitmaps.data + self.n_words, (self.n_rows + 63) // 64)
            memset(self.bitmaps.data, 0, self.bitmaps.capacity)
            self.n_rows = 0
        return 0


@cython.final
cdef class RootTile(Tile):
    cdef BitmapRoot root

    def __init__(self, BitmapRoot root not None, size_t n_words):
        super().__init__(root.item_table, n_words)
        self.root = root

    cdef int write_tidlists(self, const word* tidlists, size_t n_words) except -1 nogil:
        cdef size_t i, start = atomic_add(&self.root.n_used_words, n_words)
        for i in range(self.root.node.n_columns):
            memcpy(
                <word*>self.root.node.columns[i].data + start,
                tidlists + i * self.n_words,
                n_words * sizeof(word),
            )
        return 0
