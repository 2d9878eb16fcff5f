"""Sinks are the per-thread part of a consumer. A thread has several, each for one batch."""

from libc.stdint cimport uint64_t

from kdci.datatypes.transactions cimport sort_into
from kdci.results.records cimport (
    MAX_MASKED_ITEMS,
    MASKED_ITEMSETS,
    ROWS,
    MaskedItemset,
    get_next_record,
    get_extensions,
    get_fields,
    get_items,
    get_masked_itemsets,
)
from kdci.runtime.intrinsics cimport trailing_zeros
from kdci.runtime.memory cimport Budget, reserve_buffer


cdef class Sink:
    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        """Process one batch of records. Sinks render concurrently."""
        with gil:
            raise NotImplementedError

    cdef int deliver(self) except -1 nogil:
        """Output the rendered batch. Sinks deliver one at a time, in result order."""
        return 0


cdef class RowSink(Sink):
    """Decodes all record types, and calls `consume_row` for each result."""

    def __init__(self, Budget budget not None, size_t n_fields=0):
        self.n_fields = n_fields
        self.level_ends = Buffer(budget)
        self.path = Buffer(budget)
        self.scratch = Buffer(budget)

    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        return self.decode_records(record, end)

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        """Process one result. `items` is ascending, and may be read up to 16 past its end."""
        with gil:
            raise NotImplementedError

    cdef int decode_records(self, const Record* record, const Record* end) except -1 nogil:
        cdef size_t i, length
        cdef uint32_t* path
        cdef const Field* fields
        while record < end:
            if record.depth == MASKED_ITEMSETS:
                self._decode_masked_itemsets(record)
            elif record.depth == ROWS:
                fields = get_fields(record)
                while fields < <Field*>get_next_record(record):
                    self.consume_row(get_items(record), record.n_items, record.count, fields)
                    fields += self.n_fields
            if record.depth >= ROWS:
                record = get_next_record(record)
                continue
            reserve_buffer(self.level_ends, (record.depth + 2) * sizeof(size_t))
            length = (<size_t*>self.level_ends.data)[record.depth]
            reserve_buffer(
                self.path, (length + record.n_items + record.n_extensions) * sizeof(uint32_t)
            )
            # The low bit flags a perfect extension, so that the flag survives sorting.
            path = <uint32_t*>self.path.data + length
            for i in range(record.n_items):
                path[i] = 2 * get_items(record)[i]
            for i in range(record.n_extensions):
                path[record.n_items + i] = 2 * get_extensions(record)[i] + 1
            length += record.n_items + record.n_extensions
            (<size_t*>self.level_ends.data)[record.depth + 1] = length
            if record.count:
                self.expand_extensions(length, record.count)
            record = get_next_record(record)
        return 0

    cdef int _decode_masked_itemsets(self, const Record* record) except -1 nogil:
        cdef uint32_t items[MAX_MASKED_ITEMS + 16]
        cdef const MaskedItemset* itemset = get_masked_itemsets(record)
        cdef uint64_t mask
        cdef size_t n
        while itemset < <MaskedItemset*>get_next_record(record):
            n, mask = 0, itemset.items
            while mask:
                items[n] = get_items(record)[trailing_zeros(mask)]
                n, mask = n + 1, mask & mask - 1
            self.consume_row(items, n, itemset.count, NULL)
            itemset += 1
        return 0

    cdef int expand_extensions(self, size_t length, uint64_t count) except -1 nogil:
        """Consume the `length` entries of `path` with each subset of its perfect extensions."""
        reserve_buffer(self.scratch, 3 * length * sizeof(uint32_t))
        cdef uint32_t* items = <uint32_t*>self.scratch.data
        cdef uint32_t* required_bits = items + length
        cdef uint32_t* subset = required_bits + length
        cdef uint32_t subset_mask, n_subsets = 1
        cdef size_t i, n
        sort_into(items, <uint32_t*>self.path.data, length)
        for i in reversed(range(length)):
            required_bits[i] = n_subsets * (items[i] & 1)
            n_subsets <<= items[i] & 1
            items[i] >>= 1
        for subset_mask in range(n_subsets - 1):
            n = 0
            for i in range(length):
                subset[n] = items[i]
                n += required_bits[i] & ~subset_mask == 0
            self.consume_row(subset, n, count, NULL)
        return self.consume_row(items, length, count, NULL)
