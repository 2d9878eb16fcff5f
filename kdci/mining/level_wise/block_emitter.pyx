"""Emits blocks of frequent itemsets as results.

Adjacent itemsets share most of their items, so they are emitted as bitmasks over one sorted table
of items, which avoids sorting each itemset.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.transactions cimport sort_into
from kdci.datatypes.item_table cimport ItemTable, ItemEntry
from kdci.mining.level_wise.itemset_blocks cimport PackedItemsets, ItemsetBlock, get_packed
from kdci.results.emitter cimport Emitter, Miner
from kdci.results.records cimport (
    MAX_MASKED_ITEMS,
    MASKED_ITEMSETS,
    MaskedItemset,
    Record,
    get_next_record,
    get_items,
    get_masked_itemsets,
)
from kdci.results.scheduler cimport Task
from kdci.runtime.intrinsics cimport relaxed_load
from kdci.runtime.memory cimport Buffer

cdef enum:
    # keeps a record under 4 KiB, the maximum by which a batch may exceed its size without a new
    # memory mapping
    MAX_RECORD_ITEMSETS = 224


@cython.final
cdef class BlockEmitter(Miner):
    """Runs one task per block. Itemsets use the codes of `item_table` and extend `prefix`."""

    cdef list blocks
    cdef Buffer directory
    cdef ItemTable item_table
    cdef const ItemEntry* columns  # indexed by code
    cdef size_t n_base_items
    cdef uint32_t mask_items[MAX_MASKED_ITEMS + 16]
    cdef size_t n_mask_items
    cdef Buffer item_mask_buffer
    cdef uint64_t* item_masks  # per item: its bit if it is in `mask_items`, otherwise 0

    def __init__(
        self, Emitter emitter not None, list blocks, ItemTable item_table not None, prefix
    ):
        cdef size_t i
        super().__init__(emitter)
        budget = item_table.column_buffer.budget
        self.blocks = blocks
        self.item_table, self.columns = item_table, item_table.columns - 1
        self.n_base_items = len(prefix.items)
        self.directory = Buffer(budget, len(blocks) * sizeof(PackedItemsets))
        for i in range(len(blocks)):
            (<PackedItemsets*>self.directory.data)[i] = (<ItemsetBlock?>blocks[i]).itemsets
        self.item_mask_buffer = Buffer(budget, emitter.labels.n_items * sizeof(uint64_t))
        self.item_masks = <uint64_t*>self.item_mask_buffer.data
        emitter.set_prefix(prefix)

    cdef int run(self, Task* task) except -1 nogil:
        cdef size_t block_index
        for block_index in range(task.start, task.end):
            if block_index > task.start and relaxed_load(&self.emitter.worker.split_requested):
                return self.emitter.scheduler.requeue_subtask(task, NULL, 0, block_index, task.end)
            self._emit_block(<PackedItemsets*>self.directory.data + block_index)
        return 0

    cdef int _emit_block(self, const PackedItemsets* itemsets) except -1 nogil:
        cdef size_t class_index = 0, end
        cdef bint emits_individually = self.emitter.top_k is not None
        if self.emitter.worker.sinks[0] == NULL and not emits_individually:
            return self.emitter.commit_results(
                0, itemsets.n_itemsets, self.n_base_items + itemsets.length, 0
            )
        while class_index < itemsets.n_classes:
            end = class_index
            if not emits_individually and self._update_mask_items(itemsets, class_index):
                end = self._emit_masked(itemsets[0], class_index)
            if end == class_index:
                self._emit_individually(itemsets, class_index)
            class_index = max(end, class_index + 1)
        return 0

    cdef bint _update_mask_items(
        self, const PackedItemsets* itemsets, size_t class_index
    ) noexcept nogil:
        """Add the items of a prefix class to `mask_items`, clearing it first if it would overflow.

        Return False if the class alone has more than MAX_MASKED_ITEMS items.
        """
        cdef uint32_t* items = self.emitter.items
        cdef size_t start = get_packed(&itemsets.index, class_index)
        cdef size_t end = get_packed(&itemsets.index, class_index + 1)
        cdef size_t i, n_new = 0, n_items = self._load_prefix(itemsets, class_index)
        if n_items + end - start > MAX_MASKED_ITEMS:
            return False
        for i in range(start, end):
            items[n_items] = self.columns[get_packed(&itemsets.suffixes, i)].item
            n_items += 1
        for i in range(n_items):
            n_new += self.item_masks[items[i]] == 0
        if self.n_mask_items + n_new > MAX_MASKED_ITEMS:
            for i in range(self.n_mask_items):
                self.item_masks[self.mask_items[i]] = 0
            self.n_mask_items = 0
        for i in range(n_items):
            self.mask_items[self.n_mask_items] = items[i]
            self.n_mask_items += self.item_masks[items[i]] == 0
        sort_into(self.mask_items, self.mask_items, self.n_mask_items)
        for i in range(self.n_mask_items):
            self.item_masks[self.mask_items[i]] = <uint64_t>1 << i
        return True

    cdef Py_ssize_t _emit_masked(self, PackedItemsets itemsets, size_t class_index) except -1 nogil:
        """Emit prefix classes from `class_index` as one record, and return the next class index.

        Stop at the first class that has an item outside `mask_items` or does not fit the record.
        """
        cdef const ItemEntry* columns = self.columns
        cdef const uint64_t* item_masks = self.item_masks
        cdef size_t i, start, end, max_label_width = 0, n_masked = 0
        cdef size_t prefix_length = itemsets.length - 1
        cdef size_t length = self.n_base_items + itemsets.length
        cdef uint64_t prefix_mask, item_mask, base_mask = 0
        cdef bint has_all_items
        for i in range(self.n_base_items):
            base_mask |= item_masks[self.emitter.items[i]]
        for i in range(self.n_mask_items):
            max_label_width = max(max_label_width, self.emitter.labels.widths[self.mask_items[i]])
        cdef size_t width = self.emitter.line_overhead + length * max_label_width
        cdef size_t max_itemsets = min(
            self.emitter.output_buffer_size // width, <size_t>MAX_RECORD_ITEMSETS
        )
        cdef Record* record = <Record*>self.emitter.reserve_space(
            sizeof(Record) + sizeof(self.mask_items) + max_itemsets * sizeof(MaskedItemset)
        )
        record[0] = Record(MASKED_ITEMSETS, length, self.n_mask_items, 0)
        memcpy(get_items(record), self.mask_items, sizeof(self.mask_items))
        cdef MaskedItemset* masked_itemsets = get_masked_itemsets(record)
        while class_index < itemsets.n_classes:
            start = get_packed(&itemsets.index, class_index)
            end = get_packed(&itemsets.index, class_index + 1)
            if n_masked + end - start > max_itemsets:
                break
            prefix_mask, has_all_items = base_mask, True
            for i in range(class_index * prefix_length, (class_index + 1) * prefix_length):
                item_mask = item_masks[columns[get_packed(&itemsets.prefixes, i)].item]
                prefix_mask |= item_mask
                has_all_items &= item_mask != 0
            for i in range(start, end):
                item_mask = item_masks[columns[get_packed(&itemsets.suffixes, i)].item]
                masked_itemsets[n_masked + i - start] = MaskedItemset(
                    prefix_mask | item_mask, get_packed(&itemsets.counts, i)
                )
                has_all_items &= item_mask != 0
            if not has_all_items:
                break
            n_masked += end - start
            class_index += 1
        record.n_extensions = n_masked * sizeof(MaskedItemset) // sizeof(uint32_t)
        if n_masked:
            self.emitter.commit_results(
                <char*>get_next_record(record) - <char*>record, n_masked, length, width
            )
        return class_index

    cdef int _emit_individually(
        self, const PackedItemsets* itemsets, size_t class_index
    ) except -1 nogil:
        cdef size_t i, last = self._load_prefix(itemsets, class_index)
        for i in range(
            get_packed(&itemsets.index, class_index), get_packed(&itemsets.index, class_index + 1)
        ):
            self.emitter.items[last] = self.columns[get_packed(&itemsets.suffixes, i)].item
            self.emitter.emit_itemset(self.emitter.items, last + 1, get_packed(&itemsets.counts, i))
        return 0

    cdef inline size_t _load_prefix(
        self, const PackedItemsets* itemsets, size_t class_index
    ) noexcept nogil:
        """Copy the prefix of a class to `emitter.items`, and return the total item count."""
        cdef size_t i, prefix_length = itemsets.length - 1
        for i in range(prefix_length):
            self.emitter.items[self.n_base_items + i] = self.columns[
                get_packed(&itemsets.prefixes, class_index * prefix_length + i)
            ].item
        return self.n_base_items + prefix_length
