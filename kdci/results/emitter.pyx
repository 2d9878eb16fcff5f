"""Per-thread result output: applies the length limits, counts results and fills batches."""

cimport cython

from kdci.results.records cimport get_extensions, get_fields
from kdci.results.scheduler cimport SINKS_PER_WORKER
from kdci.runtime.combinations cimport init_combination, advance_combination
from kdci.runtime.sorting cimport sort


cdef enum:
    # With labels up to this width, a line's width is estimated from its number of items alone.
    MAX_SHORT_WIDTH = 16


cdef PathEntry EMPTY_PATH


cdef inline Bitset unite_bitsets(
    Emitter emitter, Bitset bitset, const uint32_t* items, size_t start, size_t end
) noexcept nogil:
    cdef size_t i
    for i in range(start, end):
        bitset |= emitter.item_bitsets[items[i]]
    return bitset


@cython.final
cdef class Emitter:
    def __init__(self, executor, Scheduler scheduler not None):
        cdef size_t i
        self.executor = executor
        self.scheduler = scheduler
        self.labels = executor.size_estimate.labels
        self.line_overhead = executor.size_estimate.line_overhead
        cdef Buffer item_bitsets = executor.size_estimate.item_bitsets
        if item_bitsets is not None and executor.constraints.top_k is None:
            self.item_bitsets = <Bitset*>item_bitsets.data
        self.top_k = executor.constraints.top_k
        self.min_count = executor.min_count
        self.min_length = executor.min_length
        self.max_length = executor.max_length
        self.output_buffer_size = executor.output_buffer_size
        budget = self.labels.text.budget
        cdef size_t capacity = self.labels.n_items + 1
        self.item_buffer = Buffer(budget, 2 * capacity * sizeof(uint32_t))
        self.items = <uint32_t*>self.item_buffer.data
        self.perfect_extensions = self.items + capacity
        self.level_buffer = Buffer(budget)
        self.size_counts = Buffer(budget, N_SIZE_SLOTS * sizeof(RecordSizeCount))
        self.batch = Buffer(budget)
        self.scratch = Buffer(budget)
        self.sinks = executor.acquire_sinks(SINKS_PER_WORKER)
        self.worker.grain_size = 1
        for i, sink in enumerate(self.sinks):
            self.worker.sinks[i] = <void*>sink

    def set_prefix(self, prefix):
        """Set level 0 of the path to `prefix`."""
        cdef size_t i
        for i, item in enumerate(prefix.items):
            self.items[i] = item
        for i, item in enumerate(prefix.inferred):
            self.perfect_extensions[i] = item
        self.enter_level(0, len(prefix.items), len(prefix.inferred))

    def get_record_counts(self):
        """Return (items, perfect extensions, records) counts not yet added to the histogram."""
        cdef RecordSizeCount* size_counts = <RecordSizeCount*>self.size_counts.data
        return [
            (size_counts[i].n_items, size_counts[i].n_extensions, size_counts[i].n_records)
            for i in range(<size_t>N_SIZE_SLOTS)
            if size_counts[i].n_records
        ]

    cdef int enter_level(self, size_t depth, size_t n_items, size_t n_extensions) except -1 nogil:
        """End the path at `depth`, with the given totals of items and perfect extensions."""
        if (depth + 1) * sizeof(PathEntry) > self.level_buffer.capacity:
            self.level_buffer.reserve((depth + 64) * sizeof(PathEntry))
            self.levels = <PathEntry*>self.level_buffer.data
        cdef PathEntry* level = self.levels + depth
        cdef const PathEntry* parent = level - 1 if depth else &EMPTY_PATH
        level.n_items, level.n_extensions = n_items, n_extensions
        self.n_levels_in_batch = min(self.n_levels_in_batch, depth)
        if self.worker.sinks[0] == NULL:
            return 0
        if self.item_bitsets:
            level.item_set = unite_bitsets(
                self, parent.item_set, self.items, parent.n_items, n_items
            )
            level.extension_set = unite_bitsets(
                self, parent.extension_set, self.perfect_extensions, parent.n_extensions,
                n_extensions,
            )
        if self.labels.max_width <= MAX_SHORT_WIDTH:
            level.width = estimate_mean_width(self, n_items, n_extensions)
        else:
            level.width = (
                (parent.width if depth else self.line_overhead)
                + self._sum_label_widths(self.items, parent.n_items, n_items)
                + self._sum_label_widths(self.perfect_extensions, parent.n_extensions, n_extensions)
                // 2
            )
        return 0

    cdef int emit(self, size_t depth, uint64_t count) except -1 nogil:
        """Emit the items of the path at `depth` with each subset of its perfect extensions."""
        cdef PathEntry* level = self.levels + depth
        if self.item_bitsets and level.n_items:
            return emit_bitsets(
                self, level.n_items, level.n_extensions, level.item_set, level.extension_set, count
            )
        if not has_valid_length(self, level.n_items, level.n_extensions):
            return 0
        if self.top_k is not None:
            return self._emit_top_k(level[0], count)
        count_records(self, level.n_items, level.n_extensions, 1)
        if self.worker.sinks[0] == NULL:
            return 0
        if not fits_one_record(self, level.n_items, level.n_extensions, level.width):
            return self._emit_in_parts(level[0], count)
        return self._emit_tree_records(depth, count)

    cdef int emit_itemset(
        self, const uint32_t* items, size_t n_items, uint64_t count
    ) except -1 nogil:
        """Emit one itemset within the length limits, bypassing the path.

        Reads up to 16 items past the end of `items`. When all results have the same length, copying
        them is faster than a tree traversal with its branch mispredictions.
        """
        count_records(self, n_items, 0, 1)
        if self.top_k is not None:
            self.top_k.add(count)
        if self.worker.sinks[0] == NULL:
            return 0
        self._append_record(Record(0, count, n_items, 0), items, self.perfect_extensions)
        return add_text_size(self, self.estimate_line_width(items, n_items))

    cdef int emit_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields,
        size_t n_fields
    ) except -1 nogil:
        """Emit one result of any schema, like `emit_itemset`."""
        if n_fields == 0:
            return self.emit_itemset(items, n_items, count)
        cdef Record* record = begin_row_record(self, items, n_items, count, n_fields)
        cdef size_t i
        for i in range(n_fields):
            get_fields(record)[i] = fields[i]
        return end_row_record(self, record, 1, n_fields)

    cdef size_t estimate_line_width(self, const uint32_t* items, size_t n_items) noexcept nogil:
        if self.labels.max_width <= MAX_SHORT_WIDTH:
            return self.line_overhead + n_items * self.labels.max_width
        return self.line_overhead + self._sum_label_widths(items, 0, n_items)

    cdef void* reserve_space(self, size_t size) except NULL nogil:
        """Return `size` bytes at the end of the batch, to be added by `commit_results`."""
        if self.batch_size + size > self.batch.capacity:
            self.batch.reserve(self.batch_size + size)
        return self.batch.data + self.batch_size

    cdef int commit_results(
        self, size_t size, size_t n_results, size_t length, size_t line_width
    ) except -1 nogil:
        """Add `size` reserved bytes: `n_results` of `length` items and about `line_width` bytes."""
        count_records(self, length, 0, n_results)
        if self.worker.sinks[0] == NULL:
            return 0
        self.batch_size += size
        return add_text_size(self, n_results * line_width)

    cdef int flush(self) except -1 nogil:
        if self.batch_size:
            self.scheduler.submit(self.task, <Record*>self.batch.data, self.batch_size)
        self.batch_size = self.text_size = self.n_levels_in_batch = 0
        return 0

    cdef inline size_t _sum_label_widths(
        self, const uint32_t* items, size_t start, size_t end
    ) noexcept nogil:
        cdef size_t width = 0
        if end - start <= 1:
            return self.labels.widths[items[start]] if end > start else 0
        while start < end:
            width += self.labels.widths[items[start]]
            start += 1
        return width

    cdef int _replace_slot(
        self, RecordSizeCount* slot, RecordSizeCount new_entry
    ) except -1 with gil:
        if slot.n_records:
            self.executor.add_to_histogram([(slot.n_items, slot.n_extensions, slot.n_records)])
            slot.n_records = 0
        if new_entry.n_items + new_entry.n_extensions > self.max_length_seen:
            self.max_length_seen = new_entry.n_items + new_entry.n_extensions
            self.executor.check_subset_capacity(new_entry.n_items, new_entry.n_extensions)
        return 0

    cdef int _emit_tree_records(self, size_t depth, uint64_t count) except -1 nogil:
        """Append a record for each level up to `depth` that is not yet in the batch."""
        cdef size_t i = self.n_levels_in_batch
        cdef const PathEntry* parent = self.levels + i - 1 if i else &EMPTY_PATH
        for i in range(self.n_levels_in_batch, depth + 1):
            self._append_record(
                Record(
                    i,
                    count if i == depth else 0,
                    self.levels[i].n_items - parent.n_items,
                    self.levels[i].n_extensions - parent.n_extensions,
                ),
                self.items + parent.n_items,
                self.perfect_extensions + parent.n_extensions,
            )
            parent = self.levels + i
        self.n_levels_in_batch = depth + 1
        return add_text_size(self, self.levels[depth].width << self.levels[depth].n_extensions)

    cdef int _emit_in_parts(self, PathEntry level, uint64_t count) except -1 nogil:
        """Branch on the perfect extensions until each part fits the buffer and length limits."""
        cdef size_t n_extensions = level.n_extensions, n_items = level.n_items
        cdef uint32_t* extensions = copy_path(self, level)
        cdef uint32_t* choices = extensions + n_extensions
        cdef uint32_t* items = choices + n_extensions
        # The current part has the chosen items, and the extensions from `first_free` are optional.
        cdef size_t first_free = 0, n_free
        cdef bint is_complete
        while True:
            n_free = n_extensions - first_free
            is_complete = fits_one_record(self, n_items, n_free, level.width)
            if n_items >= self.min_length:
                self._append_record(
                    Record(0, count, n_items, n_free if is_complete else 0),
                    items,
                    extensions + first_free,
                )
                add_text_size(self, level.width << (n_free if is_complete else 0))
            if is_complete or n_items == self.max_length:
                first_free = n_extensions
            while (
                first_free == n_extensions or n_items + n_extensions - first_free < self.min_length
            ):
                if n_items == level.n_items:
                    self.n_levels_in_batch = 0
                    return 0
                n_items -= 1
                first_free = choices[n_items - level.n_items] + 1
            choices[n_items - level.n_items] = first_free
            items[n_items] = extensions[first_free]
            n_items += 1
            first_free += 1

    cdef int _emit_top_k(self, PathEntry level, uint64_t count) except -1 nogil:
        """Emit at most k + 1 itemsets of `level`, ordered by length and then by item."""
        cdef size_t n_extensions = level.n_extensions, n_items = level.n_items
        cdef uint32_t* extensions = copy_path(self, level)
        cdef uint32_t* choices = extensions + n_extensions
        cdef uint32_t* items = choices + n_extensions
        cdef size_t i, n_chosen = max(self.min_length, n_items) - n_items, n_emitted = 0
        init_combination(choices, n_chosen)
        while n_emitted <= self.top_k.k:
            for i in range(n_chosen):
                items[n_items + i] = extensions[choices[i]]
            self.emit_itemset(items, n_items + n_chosen, count)
            n_emitted += 1
            if not advance_combination(choices, n_chosen, n_extensions):
                n_chosen += 1
                if n_chosen > n_extensions or n_items + n_chosen > self.max_length:
                    break
                init_combination(choices, n_chosen)
        return 0

    cdef inline int _append_record(
        self, Record header, const uint32_t* items, const uint32_t* extensions
    ) except -1 nogil:
        cdef size_t size = sizeof(Record) + (header.n_items + header.n_extensions) * 4
        if self.batch_size + size > self.batch.capacity:
            self.reserve_space(size)
        cdef Record* record = <Record*>(self.batch.data + self.batch_size)
        record[0] = header
        copy_items(get_items(record), items, header.n_items)
        copy_items(get_extensions(record), extensions, header.n_extensions)
        self.batch_size += size
        return 0


cdef uint32_t* copy_path(Emitter emitter, PathEntry level) except NULL nogil:
    """Copy the path to the scratch buffer, and return its address.

    The layout is the sorted perfect extensions, space for as many indices, the items, and space for
    as many additional items.
    """
    emitter.scratch.reserve((level.n_items + 3 * level.n_extensions) * sizeof(uint32_t))
    cdef uint32_t* extensions = <uint32_t*>emitter.scratch.data
    memcpy(extensions, emitter.perfect_extensions, level.n_extensions * sizeof(uint32_t))
    sort(extensions, extensions + level.n_extensions)
    memcpy(extensions + 2 * level.n_extensions, emitter.items, level.n_items * sizeof(uint32_t))
    return extensions


cdef inline void copy_items(uint32_t* out, const uint32_t* items, size_t n) noexcept nogil:
    # Most records add few items, for which a memcpy call would dominate the cost. A vector load
    # would stall on the scalar stores that just wrote them.
    if n <= 3:
        out[0] = items[0]
        out[1] = items[1]
        out[2] = items[2]
    elif n <= 16:
        memcpy(out, items, 16 * sizeof(uint32_t))
    else:
        memcpy(out, items, n * sizeof(uint32_t))


cdef class Miner:
    """Produces results on one thread."""

    def __init__(self, Emitter emitter not None):
        self.emitter = emitter

    cdef int run(self, Task* task) except -1 nogil:
        with gil:
            raise NotImplementedError

    def run_tasks(self):
        """Run tasks and render batches until the scheduler has no work left."""
        with nogil:
            while True:
                self.emitter.task = self.emitter.scheduler.take_task(
                    &self.emitter.worker, self.emitter.task
                )
                if self.emitter.task == NULL:
                    break
                self.run(self.emitter.task)
                self.emitter.flush()


cdef class PrefixEmitter(Miner):
    cdef uint64_t count

    def __init__(self, Emitter emitter not None, prefix):
        super().__init__(emitter)
        self.count = prefix.n_transactions
        emitter.set_prefix(prefix)

    cdef int run(self, Task* task) except -1 nogil:
        return self.emitter.emit(0, self.count)
