"""The paper's prefix, index and suffix arrays, each with the minimum integer width.

`prune_items` does the global item pruning after a level, and estimates the next DCP pass's cost.
"""

cimport cython

from kdci.datatypes.item_table cimport ItemEntry, ItemTable
from kdci.runtime.memory cimport HUGE_PAGE_SIZE, BUFFER_PADDING


cdef enum:
    ARRAY_PADDING = 64  # after each array, because `pack_values` writes past the end
    MAX_SLAB_SIZE = 2 * HUGE_PAGE_SIZE - BUFFER_PADDING
    MIN_SLAB_BLOCK_SIZE = 8 << 10  # smaller blocks do not justify zeroing a slab
    BLOCK_OVERHEAD = 512  # bytes for a block's Python objects and its directory entry


cdef size_t init_packed_array(
    PackedArray* array, char* data, size_t offset, size_t n, size_t width
) noexcept:
    array[0] = PackedArray(data + offset, width, (<size_t>1 << 8 * width) - 1)
    return offset + n * width + ARRAY_PADDING


cdef size_t init_block_layout(PackedItemsets* itemsets, char* data, BlockHeader header) noexcept:
    cdef size_t n_classes = header.n_classes, n = header.n_itemsets, offset = sizeof(BlockHeader)
    itemsets.length, itemsets.n_classes, itemsets.n_itemsets = header.length, n_classes, n
    offset = init_packed_array(
        &itemsets.prefixes, data, offset, n_classes * (header.length - 1), header.item_width
    )
    offset = init_packed_array(&itemsets.index, data, offset, n_classes + 1, get_byte_width(n))
    offset = init_packed_array(&itemsets.suffixes, data, offset, n, header.item_width)
    offset = init_packed_array(&itemsets.counts, data, offset, n, header.count_width)
    return init_packed_array(&itemsets.p_diff, data, offset, n, header.p_diff_width)


cdef size_t get_block_size(BlockHeader header) noexcept:
    cdef PackedItemsets itemsets
    return init_block_layout(&itemsets, NULL, header) // 8 * 8 + 8


cdef ItemsetBlock create_block_at(Buffer buffer, size_t offset, BlockHeader header):
    cdef ItemsetBlock block = ItemsetBlock.__new__(ItemsetBlock)
    block.buffer, block.data, block.n_bytes = buffer, buffer.data + offset, get_block_size(header)
    (<BlockHeader*>block.data)[0] = header
    init_block_layout(&block.itemsets, block.data, header)
    return block


@cython.final
cdef class ItemsetBlock:
    """Complete prefix classes of one level."""

    cdef void count_joins(self) noexcept nogil:
        cdef size_t class_index, n
        for class_index in range(self.itemsets.n_classes):
            n = (
                get_packed(&self.itemsets.index, class_index + 1)
                - get_packed(&self.itemsets.index, class_index)
            )
            self.n_joins += n * (n - 1) // 2
        self.n_joinable = self.itemsets.n_itemsets - self.itemsets.n_classes

    def __len__(self):
        return self.itemsets.n_itemsets

    @property
    def widths(self):
        """The byte widths of an item and of a count."""
        return self.itemsets.suffixes.width, self.itemsets.counts.width


@cython.final
cdef class FrequentItemsetLevel:
    """The frequent itemsets of one length: in memory up to `memory_limit`, the rest in `spool`.

    Blocks are first allocated from `free_slabs`, the slabs of a level that is no longer needed.
    """

    def __init__(self, size_t length, Spool spool not None, size_t memory_limit, list free_slabs):
        self.free_slabs = free_slabs
        self.slabs = []
        self.length = length
        self.spool = spool
        self.memory_limit = memory_limit
        self.blocks = []
        self.directory = Buffer(spool.budget)

    cdef ItemsetBlock create_block(self, BlockHeader header):
        """Allocate a block, from a shared slab if possible, which causes far fewer page faults."""
        cdef size_t size = get_block_size(header)
        cdef size_t slab_size = min(self.memory_limit // 8, <size_t>MAX_SLAB_SIZE)
        if 4 * size > slab_size or size < MIN_SLAB_BLOCK_SIZE:
            return create_block_at(Buffer(self.spool.budget, size), 0, header)
        if self.slab is None or self.slab_used + size > self.slab.capacity:
            self.slab = (
                self.free_slabs.pop() if self.free_slabs else Buffer(self.spool.budget, slab_size)
            )
            self.slab_used = 0
            if (len(self.slabs) + 1) * slab_size <= self.memory_limit:
                self.slabs.append(self.slab)
        self.slab_used += size
        return create_block_at(self.slab, self.slab_used - size, header)

    def append(self, ItemsetBlock block not None):
        cdef size_t size = block.n_bytes
        self.n_itemsets += block.itemsets.n_itemsets
        self.n_keys += block.n_keys
        self.n_joins += block.n_joins
        self.n_joinable += block.n_joinable
        self.n_bytes += size
        if self.n_bytes + (self.n_resident + 1) * BLOCK_OVERHEAD > self.memory_limit:
            with nogil:
                self.spool.write(self.spool.reserve_range(size), block.data, size)
        else:
            self.directory.reserve((self.n_resident + 1) * sizeof(PackedItemsets))
            (<PackedItemsets*>self.directory.data)[self.n_resident] = block.itemsets
            self.n_resident += 1
            self.blocks.append(block)

    def __iter__(self):
        cdef BlockHeader header
        cdef ItemsetBlock block
        cdef size_t offset = 0
        yield from self.blocks
        while offset < self.spool.size:
            self.spool.read(offset, &header, sizeof(header))
            block = create_block_at(Buffer(self.spool.budget, get_block_size(header)), 0, header)
            with nogil:
                self.spool.read(offset, block.data, block.n_bytes)
                block.count_joins()
            offset += block.n_bytes
            yield block


def prune_items(
    FrequentItemsetLevel level not None, ItemTable initial_item_table not None,
    ItemTable item_table not None, double max_node_steps
):
    """Return `item_table` without prunable items, and the estimated steps of the next DCP pass.

    An item of a frequent (k+1)-itemset occurs in at least k frequent k-itemsets.
    `initial_item_table` defines the codes of `level`. A row takes at most `max_node_steps` steps
    at one node of the trie.
    """
    cdef Buffer column_map = initial_item_table.map_columns_to(item_table)
    cdef Buffer buffer = Buffer(column_map.budget, column_map.capacity * 2)
    cdef size_t* occurrences = <size_t*>buffer.data
    cdef ItemTable pruned_table = ItemTable(
        column_map.budget, item_table.n_columns, item_table.n_codes
    )
    cdef double n_steps = 0
    cdef ItemsetBlock block
    cdef ItemEntry column
    cdef size_t code
    for block in level:
        with nogil:
            n_steps += count_occurrences(
                &block.itemsets, occurrences, <uint32_t*>column_map.data, item_table.columns,
                max_node_steps,
            )
    for code in range(1, initial_item_table.n_columns + 1):
        if (<uint32_t*>column_map.data)[code] and occurrences[code] >= level.length:
            column = item_table.columns[(<uint32_t*>column_map.data)[code] - 1]
            pruned_table.add(column.item, column.count, column.data)
    pruned_table.finalize()
    return pruned_table, n_steps


cdef double count_occurrences(
    const PackedItemsets* itemsets, size_t* occurrences, const uint32_t* column_map,
    const ItemEntry* columns, double max_node_steps
) noexcept nogil:
    cdef size_t class_index, i, start, end, column_number, prefix_length = itemsets.length - 1
    cdef double n_steps = 0
    cdef bint is_new_pair
    for class_index in range(itemsets.n_classes):
        start = get_packed(&itemsets.index, class_index)
        end = get_packed(&itemsets.index, class_index + 1)
        for i in range(prefix_length):
            occurrences[
                get_packed(&itemsets.prefixes, class_index * prefix_length + i)
            ] += end - start
        for i in range(start, end):
            occurrences[get_packed(&itemsets.suffixes, i)] += 1
            # A row that contains a candidate prefix tests each of its suffixes.
            n_steps += get_packed(&itemsets.counts, i) * min(<double>(end - i - 1), max_node_steps)
        # A row that contains a first item tests each of its children in the trie.
        column_number = (
            column_map[get_packed(&itemsets.prefixes, class_index * prefix_length)]
            if prefix_length
            else 0
        )
        is_new_pair = prefix_length < 2 or class_index == 0 or (
            get_packed(&itemsets.prefixes, class_index * prefix_length + 1)
            != get_packed(&itemsets.prefixes, (class_index - 1) * prefix_length + 1)
        )
        if column_number and is_new_pair:
            n_steps += <double>columns[column_number - 1].count * (
                min(<double>(end - start), max_node_steps) if prefix_length == 1 else 1
            )
    return n_steps
