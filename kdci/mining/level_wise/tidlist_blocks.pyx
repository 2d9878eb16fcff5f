"""Tidlists partitioned into blocks of transactions, in memory or on disk.

The count of an itemset is the sum of its counts in all blocks.
"""

cimport cython
from libc.stdint cimport uint32_t

from kdci.mining.depth_first.root cimport MAX_LANES, BitmapRoot, Tile
from kdci.runtime.intrinsics cimport round_up
from kdci.runtime.locks cimport lock, unlock


@cython.final
cdef class TidlistBlocks:
    """The tidlists of the items in `item_table`, indexed by the codes of `initial_item_table`."""

    def __init__(
        self, ItemTable item_table not None, ItemTable initial_item_table not None, size_t width,
        store
    ):
        """`store` is a BitmapRoot to partition, or a Spool that BlockTile instances will fill."""
        cdef BitmapRoot root
        cdef size_t start
        self.item_table = item_table
        self.n_codes = initial_item_table.n_columns
        self.column_map = initial_item_table.map_columns_to(item_table)
        self.directory = Buffer(self.column_map.budget)
        self.width = self.stride = round_up(width, MAX_LANES)
        if isinstance(store, Spool):
            self.spool = store
        else:
            self.root = root = store
            self.resident, self.stride = <word*>root.bitmaps.data, root.stride
            for start in range(0, root.node.n_words, self.width):
                self.add_block(start, min(self.width, root.node.n_words - start))

    @property
    def n_words(self):
        """The number of words per tidlist, over all blocks."""
        return sum([self.blocks[i].n_words for i in range(self.n_blocks)])

    @property
    def n_identical(self):
        return sum([self.blocks[i].n_identical for i in range(self.n_blocks)])

    def set_top_item_count(self, size_t n_top):
        """Set `first_top_code` so that the last `n_top` tidlists are the top items."""
        self.first_top_code = self.n_codes + 1
        while n_top:
            self.first_top_code -= 1
            n_top -= (<uint32_t*>self.column_map.data)[self.first_top_code] != 0

    cdef int add_block(self, size_t start, size_t n_words) except -1 nogil:
        self.directory.reserve((self.n_blocks + 1) * sizeof(Block))
        self.blocks = <Block*>self.directory.data
        self.blocks[self.n_blocks] = Block(start, round_up(n_words, MAX_LANES), 0)
        self.n_blocks += 1
        return 0

    cdef int open_block(
        self, size_t block_index, word** tidlists, Buffer buffer, size_t first_column=0
    ) except -1 nogil:
        """Set `tidlists[code]` to the block's tidlist for each code, or to NULL if it has none.

        For a block on disk, only the columns from `first_column` are read into `buffer`.
        """
        cdef size_t skipped_bytes = first_column * self.stride * sizeof(word)
        cdef size_t code, size = self.item_table.n_columns * self.stride * sizeof(word)
        cdef const uint32_t* column_map = <uint32_t*>self.column_map.data
        cdef word* data = self.resident + self.blocks[block_index].start
        if self.spool is not None:
            buffer.reserve(size)
            self.spool.read(
                self.blocks[block_index].start + skipped_bytes, buffer.data + skipped_bytes,
                size - skipped_bytes
            )
            data = <word*>buffer.data
        for code in range(1, self.n_codes + 1):
            tidlists[code] = (
                data + (column_map[code] - 1) * self.stride if column_map[code] else NULL
            )
        return 0

    cdef int save_block(self, size_t block_index, Buffer buffer) except -1 nogil:
        """Write a modified block back to the spool, if it is on disk."""
        cdef size_t size = self.item_table.n_columns * self.stride * sizeof(word)
        if self.spool is not None:
            self.spool.write(self.blocks[block_index].start, buffer.data, size)
        return 0


@cython.final
cdef class BlockTile(Tile):
    cdef TidlistBlocks blocks

    def __init__(self, TidlistBlocks blocks not None):
        super().__init__(blocks.item_table, blocks.width)
        self.blocks = blocks

    cdef int write_tidlists(self, const word* tidlists, size_t n_words) except -1 nogil:
        cdef size_t size = self.blocks.item_table.n_columns * self.n_words * sizeof(word)
        cdef size_t offset = self.blocks.spool.reserve_range(size)
        self.blocks.spool.write(offset, tidlists, size)
        lock(&self.blocks.spool.mutex)
        try:
            return self.blocks.add_block(offset, n_words)
        finally:
            unlock(&self.blocks.spool.mutex)
