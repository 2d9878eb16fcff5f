"""Counts every pair of columns in a triangular matrix, from unsorted rows.

Each thread has one byte per pair, which keeps its matrix in the CPU cache, and adds the carries to
a shared matrix. A column's rank is its position in descending count, and row r of a matrix has the
pairs of rank r with the lower ranks, followed by an unused diagonal element.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from kdci.datatypes.item_table cimport ItemTable
from kdci.datatypes.transactions cimport ROW_END, TransactionBatch
from kdci.mining.depth_first.branches cimport Extension
from kdci.mining.depth_first.byte_rows cimport (
    BLOCK_SIZE,
    BLOCK_WIDTH,
    OCCURRENCE_STRIDE,
    TILE_ROWS,
    ByteTile,
    add_sums,
    fill_tile,
    sum_rows,
)
from kdci.mining.depth_first.root cimport RootDatabase
from kdci.runtime.intrinsics cimport (
    atomic_add32,
    match_byte_range,
    prefetch,
    relaxed_load,
    release_store,
    trailing_zeros,
)
from kdci.runtime.memory cimport Buffer


cdef enum:
    CHUNK_LENGTH = 8  # matrix indices computed together
    STRIP_LENGTH = 2048  # matrix indices computed before their counters are incremented
    PREFETCH_DISTANCE = 32
    MAX_UNPREFETCHED_PAIRS = 8 << 20
    PAIRS_PER_PAGE = 1024  # of the shared matrix


cdef inline size_t get_row_offset(size_t rank) noexcept nogil:
    return rank * (rank + 1) // 2


cdef inline void write_pair_indices(
    uint32_t* out, const uint32_t* ranks, const uint32_t* offsets, uint32_t rank, uint32_t offset
) noexcept nogil:
    """Write the matrix indices of `rank` with a chunk of `ranks`."""
    cdef uint32_t indices[CHUNK_LENGTH]
    cdef int lane
    for lane in range(<int>CHUNK_LENGTH):
        # The sum with the row offset of the higher rank is never the smaller one.
        indices[lane] = max(offsets[lane] + rank, offset + ranks[lane])
    # A separate loop vectorizes without an aliasing check.
    for lane in range(<int>CHUNK_LENGTH):
        out[lane] = indices[lane]


@cython.final
cdef class PairCountMatrix:
    """The pair counts of `item_table`, which must have fewer than 2^16 columns."""

    cdef ItemTable item_table
    cdef size_t n_pairs
    cdef Buffer carries
    cdef Buffer page_flags  # nonzero for each page of `carries` that was written
    cdef readonly list counters

    def __init__(self, ItemTable item_table not None, size_t n_threads, bint uses_byte_rows):
        budget = item_table.column_buffer.budget
        self.item_table = item_table
        self.n_pairs = get_row_offset(item_table.n_columns)
        self.carries = Buffer(budget, self.n_pairs * sizeof(uint32_t))
        self.carries.disable_huge_pages()
        self.page_flags = Buffer(budget, (self.n_pairs // PAIRS_PER_PAGE + 1) * sizeof(uint32_t))
        self.counters = [
            PairCounter(item_table, self.carries, self.page_flags, uses_byte_rows)
            for _ in range(n_threads)
        ]

    def collect_extensions(
        self, RootDatabase root not None, size_t start, size_t end, uint32_t min_count
    ):
        """Set the extensions of the branches start..end, and return the buffer that stores them."""
        cdef size_t column, rank, n_found = 0, n_columns = self.item_table.n_columns
        budget = self.carries.budget
        cdef Buffer extensions = Buffer(budget)
        cdef Buffer totals = Buffer(budget, n_columns * sizeof(uint32_t))
        cdef size_t n_threads = len(self.counters)
        cdef Buffer matrices = Buffer(budget, n_threads * sizeof(uint8_t*))
        for rank in range(n_threads):
            (<char**>matrices.data)[rank] = (<PairCounter>self.counters[rank]).low_bytes.data
        with nogil:
            for column in range(start, end):
                rank = n_columns - 1 - column
                self._sum_row(<uint32_t*>totals.data, rank, <uint8_t**>matrices.data, n_threads)
                extensions.reserve((n_found + rank) * sizeof(Extension))
                root.branches[column].n_extensions = select_frequent(
                    <Extension*>extensions.data + n_found, <uint32_t*>totals.data, rank,
                    n_columns, min_count,
                )
                n_found += root.branches[column].n_extensions
        n_found = 0
        for column in range(start, end):
            root.branches[column].extensions = <Extension*>extensions.data + n_found
            n_found += root.branches[column].n_extensions
        return extensions

    cdef void _sum_row(
        self, uint32_t* totals, size_t rank, uint8_t** matrices, size_t n_threads
    ) noexcept nogil:
        cdef size_t i, thread_index, length, start = 0, offset = get_row_offset(rank)
        cdef const uint8_t* low_bytes
        while start < rank:
            length = min(rank - start, PAIRS_PER_PAGE - (offset + start) % PAIRS_PER_PAGE)
            if (<uint32_t*>self.page_flags.data)[(offset + start) // PAIRS_PER_PAGE]:
                memcpy(totals + start, <uint32_t*>self.carries.data + offset + start, 4 * length)
            else:
                memset(totals + start, 0, 4 * length)
            start += length
        for thread_index in range(n_threads):
            low_bytes = matrices[thread_index] + offset
            for i in range(rank):
                totals[i] += low_bytes[i]


cdef inline size_t select_frequent(
    Extension* out, const uint32_t* totals, size_t end, size_t n_columns, uint32_t min_count
) noexcept nogil:
    """Write the ranks below `end` whose total reaches `min_count`, as ascending columns."""
    cdef size_t rank, start, n_found = 0
    cdef uint32_t max_count
    while end:
        start, max_count = (end - 1) // 64 * 64, 0
        for rank in range(start, end):
            max_count = max(max_count, totals[rank])
        if max_count >= min_count:
            for rank in reversed(range(start, end)):
                out[n_found] = Extension(n_columns - 1 - rank, totals[rank])
                n_found += totals[rank] >= min_count
        end = start
    return n_found


@cython.final
cdef class PairCounter:
    """One thread's part of a PairCountMatrix."""

    cdef readonly size_t n_increments
    cdef ItemTable item_table
    cdef Buffer carries
    cdef Buffer page_flags
    cdef Buffer low_bytes
    cdef Buffer indices
    cdef Buffer offsets
    cdef Buffer row_ends
    cdef Buffer tile_buffer
    cdef ByteTile tile

    def __init__(
        self, ItemTable item_table not None, Buffer carries, Buffer page_flags, bint uses_byte_rows
    ):
        cdef size_t cells_size = (item_table.n_columns // BLOCK_WIDTH + 1) * BLOCK_SIZE
        budget = carries.budget
        self.item_table, self.carries, self.page_flags = item_table, carries, page_flags
        self.low_bytes = Buffer(budget, get_row_offset(item_table.n_columns) + BLOCK_WIDTH)
        self.indices = Buffer(budget, (STRIP_LENGTH + item_table.n_columns) * sizeof(uint32_t))
        self.offsets = Buffer(budget, item_table.n_columns * sizeof(uint32_t))
        self.row_ends = Buffer(budget)
        if uses_byte_rows:
            self.tile_buffer = Buffer(budget, cells_size + item_table.n_columns * OCCURRENCE_STRIDE)
            self.tile.cells = <uint8_t*>self.tile_buffer.data
            self.tile.occurrences = self.tile.cells + cells_size

    def add(self, TransactionBatch batch not None):
        """Count the pairs of `batch`, which is in stored codes and is overwritten."""
        with nogil:
            self.row_ends.reserve(batch.n_rows * sizeof(uint32_t))
            self._convert_to_ranks(batch.codes, batch.length)
            if self.tile.cells:
                self._count_tiles(batch.codes, batch.n_rows)
            else:
                self._count_rows(batch.codes, batch.n_rows)

    cdef void _convert_to_ranks(self, uint32_t* codes, size_t length) noexcept nogil:
        cdef const uint32_t* recoding = self.item_table.recoding
        cdef uint32_t* row_ends = <uint32_t*>self.row_ends.data
        cdef uint32_t code, column_code, n_columns = self.item_table.n_columns
        cdef size_t i, n_kept = 0
        for i in range(length):
            code = codes[i]
            column_code = recoding[code]
            codes[n_kept] = n_columns - column_code
            n_kept += column_code != 0
            row_ends[0] = n_kept
            row_ends += code == ROW_END

    cdef void _count_tiles(self, const uint32_t* ranks, size_t n_rows) noexcept nogil:
        cdef const uint32_t* row_ends = <uint32_t*>self.row_ends.data
        cdef size_t row, block, tile_rows, start = 0
        while n_rows:
            tile_rows = min(n_rows, <size_t>TILE_ROWS)
            fill_tile(self.tile, ranks, start, row_ends, tile_rows, True)
            for block in range(self.item_table.n_columns // BLOCK_WIDTH + 1):
                self._count_block(block)
            fill_tile(self.tile, ranks, start, row_ends, tile_rows, False)
            for row in range(tile_rows):
                self.n_increments += (row_ends[row] - start) * (row_ends[row] - start - 1) // 2
                start = row_ends[row]
            row_ends += tile_rows
            n_rows -= tile_rows

    cdef void _count_block(self, size_t block) noexcept nogil:
        cdef uint8_t sums[BLOCK_WIDTH]
        cdef uint8_t* low_bytes = <uint8_t*>self.low_bytes.data
        cdef const uint8_t* occurrences
        cdef size_t rank, index, line, first_rank = block * BLOCK_WIDTH
        cdef uint64_t carry_bits
        for rank in range(first_rank + 1, self.item_table.n_columns):
            occurrences = self.tile.occurrences + rank * OCCURRENCE_STRIDE
            if not occurrences[0]:
                continue
            index = get_row_offset(rank + 4) + first_rank
            for line in range(BLOCK_WIDTH // 64 + 1):
                prefetch(<void*>(<size_t>low_bytes + index + 64 * line))
            sum_rows(sums, self.tile.cells + block * BLOCK_SIZE, occurrences)
            if rank < first_rank + BLOCK_WIDTH:
                memset(sums + (rank - first_rank), 0, first_rank + BLOCK_WIDTH - rank)
            index = get_row_offset(rank) + first_rank
            if add_sums(low_bytes + index, sums):
                for line in range(BLOCK_WIDTH // 64):
                    carry_bits = match_byte_range(<char*>sums + 64 * line, 1, 1)
                    while carry_bits:
                        self._add_carry(index + 64 * line + trailing_zeros(carry_bits))
                        carry_bits &= carry_bits - 1

    cdef void _count_rows(self, const uint32_t* all_ranks, size_t n_rows) noexcept nogil:
        cdef const uint32_t* row_ends = <uint32_t*>self.row_ends.data
        cdef uint32_t* indices = <uint32_t*>self.indices.data
        cdef uint32_t* offsets = <uint32_t*>self.offsets.data
        cdef const uint32_t* ranks = all_ranks
        cdef size_t row, i, j, length, n_indices = 0
        cdef uint32_t rank, offset
        for row in range(n_rows):
            length = all_ranks + row_ends[row] - ranks
            # A fixed width avoids a misprediction on short rows.
            for i in range(0, length, 16):
                write_row_offsets(offsets + i, ranks + i)
            for i in range(1, length):
                rank, offset, j = ranks[i], offsets[i], 0
                while j < i:
                    write_pair_indices(
                        indices + n_indices + j, ranks + j, offsets + j, rank, offset
                    )
                    j += CHUNK_LENGTH
                n_indices += i
                if n_indices >= STRIP_LENGTH:
                    self._increment(n_indices)
                    n_indices = 0
            ranks += length
        self._increment(n_indices)

    cdef void _increment(self, size_t n_indices) noexcept nogil:
        cdef const uint32_t* indices = <uint32_t*>self.indices.data
        cdef uint8_t* low_bytes = <uint8_t*>self.low_bytes.data
        cdef size_t i = 0
        cdef int lane
        cdef bint exceeds_cache = self.low_bytes.capacity > MAX_UNPREFETCHED_PAIRS
        self.n_increments += n_indices
        while i + CHUNK_LENGTH <= n_indices:
            if exceeds_cache:
                for lane in range(<int>CHUNK_LENGTH):
                    prefetch(<void*>(<size_t>low_bytes + indices[i + lane + PREFETCH_DISTANCE]))
            for lane in range(<int>CHUNK_LENGTH):
                self._increment_one(low_bytes, indices[i + lane])
            i += CHUNK_LENGTH
        while i < n_indices:
            self._increment_one(low_bytes, indices[i])
            i += 1

    cdef inline void _increment_one(self, uint8_t* low_bytes, size_t index) noexcept nogil:
        low_bytes[index] += 1
        if cython.unlikely(low_bytes[index] == 0):
            self._add_carry(index)

    cdef inline void _add_carry(self, size_t index) noexcept nogil:
        cdef uint32_t* flag = <uint32_t*>self.page_flags.data + index // PAIRS_PER_PAGE
        atomic_add32(<uint32_t*>self.carries.data + index, 256)
        if not relaxed_load(flag):
            release_store(flag, 1)


cdef inline void write_row_offsets(uint32_t* out, const uint32_t* ranks) noexcept nogil:
    cdef uint32_t chunk[16]
    cdef int lane
    for lane in range(16):
        chunk[lane] = ranks[lane] * (ranks[lane] + 1) >> 1
    for lane in range(16):
        out[lane] = chunk[lane]
