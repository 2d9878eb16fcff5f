"""Measures the density of blocks of tidlists, and reorders or prunes their transactions.

`BlockProjector` counts and projects one branch of the search, over blocks on disk.
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from kdci.datatypes.item_table cimport ItemTable
from kdci.mining.level_wise.tidlist_blocks cimport Block, TidlistBlocks
from kdci.mining.depth_first.root cimport MAX_LANES, Tile
from kdci.mining.depth_first.projection cimport project_words
from kdci.mining.tidlist cimport count_intersection, intersect, word, get_word_count
from kdci.runtime.memory cimport Buffer
from kdci.storage.item_statistics cimport ItemStatistics


@cython.final
cdef class TidlistCompactor:
    """Per-thread operations on whole blocks. `active_codes` is 0 for each pruned code."""

    cdef TidlistBlocks blocks
    cdef Buffer active_codes
    cdef Buffer block_buffer
    cdef Buffer table
    cdef Buffer words
    cdef word** tidlists  # of the active codes, most frequent first
    cdef size_t n_tidlists
    cdef word* mask
    cdef word* complement
    cdef word* projected
    cdef readonly list intersection_counts  # element n: the count of the n + 1 most frequent items
    cdef readonly size_t n_kept

    def __init__(self, TidlistBlocks blocks not None, Buffer active_codes not None):
        self.blocks = blocks
        self.active_codes = active_codes
        self.intersection_counts = []
        self.block_buffer = Buffer(active_codes.budget)
        self.table = Buffer(active_codes.budget, 2 * (blocks.n_codes + 1) * sizeof(word*))
        self.words = Buffer(active_codes.budget, 3 * blocks.width * sizeof(word))
        self.tidlists = <word**>self.table.data + blocks.n_codes + 1
        self.mask = <word*>self.words.data
        self.complement = self.mask + blocks.width
        self.projected = self.complement + blocks.width

    cdef Block* _open_block(self, size_t block_index) except NULL nogil:
        cdef size_t code
        self.blocks.open_block(block_index, <word**>self.table.data, self.block_buffer)
        self.n_tidlists = 0
        for code in range(self.blocks.n_codes, 0, -1):
            self.tidlists[self.n_tidlists] = (<word**>self.table.data)[code]
            self.n_tidlists += (<uint32_t*>self.active_codes.data)[code] != 0
        memset(self.mask, 0xff, self.blocks.width * sizeof(word))
        return self.blocks.blocks + block_index

    cdef void _project_tidlists(self, size_t n_words, bint keeps_complement) noexcept nogil:
        """Move the transactions in `mask` to the front of each tidlist."""
        cdef size_t i, n_bits
        for i in range(n_words):
            self.complement[i] = ~self.mask[i]
        for i in range(self.n_tidlists):
            memset(self.projected, 0, n_words * sizeof(word))
            n_bits = project_words(self.projected, 0, self.tidlists[i], self.mask, NULL, n_words)
            if keeps_complement:
                project_words(
                    self.projected, n_bits, self.tidlists[i], self.complement, NULL, n_words
                )
            memcpy(self.tidlists[i], self.projected, n_words * sizeof(word))

    def measure_density(self, size_t block_index):
        cdef size_t i, count, n_words = self._open_block(block_index).n_words
        for i in range(self.n_tidlists):
            intersect(self.mask, self.mask, self.tidlists[i], n_words)
            count = count_intersection(self.mask, self.mask, NULL, n_words)
            if count == 0:
                break
            if i == len(self.intersection_counts):
                self.intersection_counts.append(0)
            self.intersection_counts[i] += count

    def reorder_transactions(self, size_t n_top, size_t block_index):
        """Move the transactions that contain all `n_top` most frequent items to the front."""
        cdef size_t i, n_bits
        cdef Block* block
        with nogil:
            block = self._open_block(block_index)
            for i in range(n_top):
                intersect(self.mask, self.mask, self.tidlists[i], block.n_words)
            n_bits = count_intersection(self.mask, self.mask, NULL, block.n_words)
            block.n_identical = n_bits // (64 * MAX_LANES) * MAX_LANES
            self._project_tidlists(block.n_words, True)
            self.blocks.save_block(block_index, self.block_buffer)

    def prune_transactions(self, size_t length, size_t block_index):
        """Remove the transactions with fewer than `length` active items."""
        cdef Buffer buffer = Buffer(
            self.active_codes.budget, (length + 1) * sizeof(word[MAX_LANES])
        )
        # element n: the transactions with at least n items so far
        cdef word* count_masks = <word*>buffer.data
        cdef size_t start, i, n, lane, n_bits, n_words
        cdef Block* block
        with nogil:
            block = self._open_block(block_index)
            start = 0
            while start < block.n_words:
                memset(count_masks, 0, buffer.capacity)
                memset(count_masks, 0xff, sizeof(word[MAX_LANES]))
                for i in range(self.n_tidlists):
                    for n in range(length, 0, -1):
                        for lane in range(<size_t>MAX_LANES):
                            count_masks[n * MAX_LANES + lane] |= (
                                count_masks[(n - 1) * MAX_LANES + lane]
                                & self.tidlists[i][start + lane]
                            )
                memcpy(
                    self.mask + start, count_masks + length * MAX_LANES,
                    sizeof(word[MAX_LANES])
                )
                start += MAX_LANES
            n_bits = count_intersection(self.mask, self.mask, NULL, block.n_words)
            self.n_kept += n_bits
            n_words = get_word_count(n_bits)
            if 8 * n_words <= 7 * block.n_words:
                self._project_tidlists(block.n_words, False)
                block.n_words = n_words
                self.blocks.save_block(block_index, self.block_buffer)


@cython.final
cdef class BlockProjector:
    """One thread's reader of `blocks`, whose codes are the columns of `blocks.item_table`."""

    cdef TidlistBlocks blocks
    cdef Buffer block
    cdef Buffer table
    cdef word** tidlists

    def __init__(self, TidlistBlocks blocks not None):
        self.blocks = blocks
        self.block = Buffer(blocks.column_map.budget)
        self.table = Buffer(blocks.column_map.budget, (blocks.n_codes + 1) * sizeof(word*))
        self.tidlists = <word**>self.table.data

    def count_block(
        self, size_t column, size_t start, ItemStatistics item_statistics not None,
        size_t block_index
    ):
        """Count the columns from `start` on, in the rows of one block that contain `column`."""
        cdef size_t code, n_words = self.blocks.blocks[block_index].n_words
        with nogil:
            self.blocks.open_block(block_index, self.tidlists, self.block, start)
            for code in range(start + 1, self.blocks.n_codes + 1):
                item_statistics.totals[code].count += count_intersection(
                    self.tidlists[column + 1], self.tidlists[code], NULL, n_words
                )

    def project_block(
        self, size_t column, size_t start, ItemTable branch_table not None, Tile tile not None,
        size_t block_index
    ):
        """Append the rows of one block that contain `column` to `tile`.

        `tile` has the columns of `branch_table`, and must be at least a word wider than any block.
        """
        cdef size_t i, n_words = self.blocks.blocks[block_index].n_words
        cdef uint32_t n_rows
        cdef const word* mask
        with nogil:
            self.blocks.open_block(block_index, self.tidlists, self.block, start)
            mask = self.tidlists[column + 1]
            n_rows = count_intersection(mask, mask, NULL, n_words)
            if tile.n_rows + n_rows >= 64 * tile.n_words:
                tile.flush()
            for i in range(branch_table.n_columns):
                project_words(
                    <word*>tile.bitmaps.data + (i + 1) * tile.n_words, tile.n_rows,
                    self.tidlists[branch_table.columns[i].data], mask, NULL, n_words,
                )
            tile.n_rows += n_rows
