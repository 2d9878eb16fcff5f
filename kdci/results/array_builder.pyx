"""Collects results in arrays: int64 offsets and int32 items per list, and int64 counts."""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.results.emitter cimport Emitter, Miner
from kdci.results.sink cimport RowSink
from kdci.results.records cimport MAX_FIELDS, Field, Record
from kdci.results.scheduler cimport Task
from kdci.runtime.intrinsics cimport popcount, relaxed_load, round_up
from kdci.runtime.memory cimport HUGE_PAGE_SIZE, BUFFER_PADDING, Budget, Buffer


cdef enum:
    MAX_BUFFERS = 4 + MAX_FIELDS


cdef inline size_t compute_capacity(size_t size, size_t limit) noexcept nogil:
    """Return the new capacity for `size` bytes under the memory limit `limit`.

    Large buffers grow by only 25%, since they may contain the whole result. Rounding to huge pages
    reduces page faults.
    """
    if size < HUGE_PAGE_SIZE // 4:
        return 2 * size + 1024
    if limit < 64 * <size_t>HUGE_PAGE_SIZE:
        return size + size // 4
    return round_up(size + size // 4 + BUFFER_PADDING, HUGE_PAGE_SIZE) - BUFFER_PADDING


@cython.final
cdef class ResultArrayBuilder:
    """Growable result arrays. Calls `flush`, if given, when they reach `flush_size` bytes."""

    cdef Budget budget
    cdef size_t n_lists
    cdef size_t n_counts
    cdef size_t n_fields
    cdef readonly size_t n_rows
    cdef list buffers  # the offsets and the items of each list, and then the counts
    cdef void* handles[MAX_BUFFERS]
    cdef size_t sizes[MAX_BUFFERS]
    cdef object flush
    cdef size_t flush_size

    def __init__(self, Budget budget not None, schema, flush=None, size_t flush_size=0):
        self.budget = budget
        self.n_lists, self.n_counts = len(schema.lists), len(schema.counts)
        self.n_fields = schema.n_fields
        self.flush, self.flush_size = flush, flush_size
        self._allocate_buffers()

    def _allocate_buffers(self):
        cdef size_t i
        self.buffers = [Buffer(self.budget, 8) for _ in range(2 * self.n_lists + self.n_counts)]
        for i in range(len(self.buffers)):
            self.handles[i] = <void*>self.buffers[i]
        self.clear()

    def get_views(self):
        """Return a view of each buffer, valid until the next modification."""
        return [memoryview(buffer)[:self.sizes[i]] for i, buffer in enumerate(self.buffers)]

    def drop_rows(self, size_t n_rows):
        """Move all but the first `n_rows` rows to new buffers. Existing views stay valid."""
        cdef ResultArrayBuilder previous = ResultArrayBuilder.__new__(ResultArrayBuilder)
        previous.buffers, previous.handles = self.buffers, self.handles
        previous.sizes, previous.n_rows = self.sizes, self.n_rows
        self._allocate_buffers()
        flush, self.flush = self.flush, None
        self.extend(previous, n_rows)
        self.flush = flush

    cdef void clear(self) noexcept nogil:
        cdef size_t i
        self.n_rows = 0
        for i in range(<size_t>MAX_BUFFERS):
            self.sizes[i] = 8 if i < 2 * self.n_lists and i % 2 == 0 else 0

    cdef inline char* _grow_buffer(self, size_t index, size_t size) except NULL nogil:
        self.sizes[index] += size
        if self.sizes[index] > (<Buffer>self.handles[index]).capacity:
            (<Buffer>self.handles[index]).resize(
                compute_capacity(self.sizes[index], self.budget.usage.limit)
            )
        return (<Buffer>self.handles[index]).data + self.sizes[index] - size

    cdef uint32_t* append_list(self, size_t index, size_t n_items) except NULL nogil:
        """Append `n_items` uninitialized items, followed by padding, and return their address."""
        cdef uint32_t* items = <uint32_t*>self._grow_buffer(
            2 * index + 1, n_items * sizeof(uint32_t)
        )
        (<int64_t*>self._grow_buffer(2 * index, 8))[0] = (
            self.sizes[2 * index + 1] // sizeof(uint32_t)
        )
        self.n_rows += index == 0
        return items

    cdef int append_count(self, size_t index, int64_t count) except -1 nogil:
        (<int64_t*>self._grow_buffer(2 * self.n_lists + index, 8))[0] = count
        return 0

    cdef int extend(self, ResultArrayBuilder other, size_t start) except -1 nogil:
        """Append the rows of `other` from index `start`."""
        cdef size_t i, index, size, n_bytes = 0, n_rows = other.n_rows - start
        cdef const int64_t* offsets
        cdef int64_t* out
        cdef int64_t shift
        for index in range(0, 2 * self.n_lists, 2):
            offsets = <int64_t*>(<Buffer>other.handles[index]).data + start
            shift = self.sizes[index + 1] // 4 - offsets[0]
            out = <int64_t*>self._grow_buffer(index, 8 * n_rows)
            for i in range(n_rows):
                out[i] = offsets[i + 1] + shift
            size = 4 * (offsets[n_rows] - offsets[0])
            memcpy(
                self._grow_buffer(index + 1, size),
                (<Buffer>other.handles[index + 1]).data + 4 * offsets[0],
                size,
            )
        for index in range(2 * self.n_lists, 2 * self.n_lists + self.n_counts):
            memcpy(
                self._grow_buffer(index, 8 * n_rows),
                (<Buffer>other.handles[index]).data + 8 * start,
                8 * n_rows,
            )
        self.n_rows += n_rows
        for index in range(<size_t>MAX_BUFFERS):
            n_bytes += self.sizes[index]
        if self.flush is not None and n_bytes >= self.flush_size:
            with gil:
                self.flush()
        return 0


@cython.final
cdef class ArraySink(RowSink):
    cdef ResultArrayBuilder local
    cdef ResultArrayBuilder shared

    def __init__(self, ResultArrayBuilder local not None, ResultArrayBuilder shared not None):
        super().__init__(local.budget, local.n_fields)
        self.local, self.shared = local, shared

    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        self.local.clear()
        return self.decode_records(record, end)

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        cdef uint64_t mask = fields[0] if fields else 0
        cdef size_t i, n_second = popcount(mask) if mask else 0
        cdef uint32_t* first = self.local.append_list(0, n_items - n_second)
        cdef uint32_t* second
        if self.local.n_lists == 1:
            for i in range(0, n_items, 16):
                memcpy(first + i, items + i, 16 * sizeof(uint32_t))
        else:
            second = self.local.append_list(1, n_second)
            for i in range(n_items):
                first[0] = second[0] = items[i]
                first += ~mask >> i & 1
                second += mask >> i & 1
        for i in range(1, self.n_fields):
            self.local.append_count(i, fields[i])
        return self.local.append_count(0, count)

    cdef int deliver(self) except -1 nogil:
        return self.shared.extend(self.local, 0)


@cython.final
cdef class ArrayEmitter(Miner):
    """Emits a ResultBatch. Each task is a range of rows."""

    cdef const int64_t[::1] offsets, second_offsets
    cdef const int[::1] items, second_items
    cdef list count_arrays
    cdef const int64_t* counts[MAX_FIELDS]
    cdef size_t n_fields
    cdef bint has_second_list

    def __init__(self, Emitter emitter not None, batch):
        cdef const int64_t[::1] counts
        super().__init__(emitter)
        self.offsets, self.items = batch.lists[0]
        self.second_offsets, self.second_items = batch.lists[len(batch.lists) - 1]
        self.n_fields, self.has_second_list = batch.schema.n_fields, len(batch.lists) == 2
        self.count_arrays = batch.counts
        for i, counts in enumerate(batch.counts):
            self.counts[i] = &counts[0] if counts.shape[0] else NULL

    cdef int run(self, Task* task) except -1 nogil:
        cdef size_t row
        for row in range(task.start, task.end):
            if row > task.start and relaxed_load(&self.emitter.worker.split_requested):
                return self.emitter.scheduler.requeue_subtask(task, NULL, 0, row, task.end)
            self._emit_row(row)
        return 0

    cdef inline int _emit_row(self, size_t row) except -1 nogil:
        """Merge the two item lists of `row`, with a bitmask of the second in field 0."""
        cdef size_t i, n = 0, first = self.offsets[row], first_end = self.offsets[row + 1]
        cdef size_t second = self.second_offsets[row]
        cdef size_t second_end = self.second_offsets[row + self.has_second_list]
        cdef uint32_t* items = self.emitter.items
        cdef Field fields[MAX_FIELDS]
        fields[0] = 0
        while first < first_end or second < second_end:
            if second < second_end and (
                first == first_end or self.second_items[second] < self.items[first]
            ):
                items[n], second = self.second_items[second], second + 1
                fields[0] |= <uint64_t>1 << n
            else:
                items[n], first = self.items[first], first + 1
            n += 1
        for i in range(1, self.n_fields):
            fields[i] = self.counts[i][row]
        return self.emitter.emit_row(items, n, self.counts[0][row], fields, self.n_fields)
