"""External merge sort. Threads write sorted runs of keys to a spool, and mergers read them.

A key has two or more words and is not a prefix of another key. A record is the key's word count
followed by the key. A run is its size in bytes followed by its records.
"""

cimport cython
from libc.string cimport memcpy, memmove

from kdci.runtime.memory cimport reserve_buffer
from kdci.runtime.packing cimport create_write_cursor
from kdci.runtime.sorting cimport sort_by


cdef struct SortEntry:
    uint64_t first
    uint64_t second
    const uint64_t* record


cdef inline size_t get_record_size(const uint64_t* record) noexcept nogil:
    return (record[0] + 1) * sizeof(uint64_t)


cdef inline bint record_precedes(const uint64_t* left, const uint64_t* right) noexcept nogil:
    cdef size_t i = 1, last = min(left[0], right[0])
    while i < last and left[i] == right[i]:
        i += 1
    return left[i] < right[i]


cdef inline bint entry_precedes(const SortEntry& left, const SortEntry& right) noexcept nogil:
    if left.first != right.first:
        return left.first < right.first
    if left.second != right.second:
        return left.second < right.second
    return record_precedes(left.record, right.record)


@cython.final
cdef class RunWriter:
    """Sorts one thread's keys in up to 4 * `run_size` bytes, and keeps the first `limit`."""

    def __init__(self, Spool spool not None, size_t run_size, size_t limit):
        self.spool = spool
        self.run_size = run_size
        self.limit = limit
        self.cutoff = ~<uint64_t>0
        self.records = Buffer(spool.budget)
        self.sorted_records = Buffer(spool.budget)
        self.entries = Buffer(spool.budget)

    cdef int begin(self, Cursor* cursor, size_t max_words) except -1 nogil:
        reserve_buffer(self.records, self.size + (max_words + 2) * sizeof(uint64_t))
        cdef uint64_t* record = <uint64_t*>(self.records.data + self.size)
        record[2] = 0
        cursor[0] = create_write_cursor(record + 1)
        return 0

    cdef int end(self, const Cursor* cursor) except -1 nogil:
        cdef uint64_t* record = <uint64_t*>(self.records.data + self.size)
        if record[1] <= self.cutoff:
            record[0] = max(cursor.word - record, 2)
            self.size += get_record_size(record)
            self.n_records += 1
            if self.size >= self.run_size or self.n_records // 2 > max(self.limit, 1000):
                self._sort_and_flush(False)
        return 0

    def finish(self):
        with nogil:
            self._sort_and_flush(True)
        self.records = self.sorted_records = self.entries = None

    cdef int _sort_and_flush(self, bint is_final) except -1 nogil:
        cdef size_t i, offset, size = 0, n_kept = min(self.n_records, self.limit)
        reserve_buffer(self.entries, self.n_records * sizeof(SortEntry))
        reserve_buffer(self.sorted_records, self.size)
        cdef SortEntry* entries = <SortEntry*>self.entries.data
        cdef const uint64_t* record = <uint64_t*>self.records.data
        for i in range(self.n_records):
            entries[i] = SortEntry(record[1], record[2], record)
            record += record[0] + 1
        sort_by(entries, entries + self.n_records, entry_precedes)
        for i in range(n_kept):
            memcpy(
                self.sorted_records.data + size,
                entries[i].record,
                get_record_size(entries[i].record)
            )
            size += get_record_size(entries[i].record)
        if n_kept == self.limit:
            self.cutoff = entries[n_kept - 1].first
        if is_final or 2 * size > self.run_size:
            if size:
                offset = self.spool.reserve_range(sizeof(size) + size)
                self.spool.write(offset, &size, sizeof(size))
                self.spool.write(offset + sizeof(size), self.sorted_records.data, size)
            size = n_kept = 0
        memcpy(self.records.data, self.sorted_records.data, size)
        self.size, self.n_records = size, n_kept
        return 0


def iter_runs(Spool spool not None):
    """Yield the start and end offsets of each run in `spool`."""
    cdef size_t size, offset = 0
    while offset < spool.size:
        spool.read(offset, &size, sizeof(size))
        offset += sizeof(size) + size
        yield offset - size, offset


cdef Buffer create_range_offsets(Spool spool, runs, size_t n_ranges):
    """Return `n_ranges` + 1 rows of offsets. The first starts each run, and the last ends it."""
    cdef size_t i, n_runs = len(runs)
    cdef Buffer buffer = Buffer(spool.budget, (n_ranges + 1) * n_runs * sizeof(size_t))
    cdef size_t* offsets = <size_t*>buffer.data
    for i in range(n_runs):
        offsets[i], offsets[n_ranges * n_runs + i] = runs[i]
    return buffer


@cython.final
cdef class RunMerger:
    """A k-way merge of `runs`. `buffer_size`, per run, must be at least the largest record size."""

    def __init__(self, Spool spool not None, runs, size_t buffer_size):
        cdef size_t n = len(runs)
        self.spool, self.n_runs = spool, n
        self.buffer_size = buffer_size // 8 * 8 + 8
        self.memory = Buffer(
            spool.budget, n * (sizeof(RunReader*) + sizeof(RunReader) + self.buffer_size)
        )
        self.heap = <RunReader**>self.memory.data
        cdef Buffer offsets = create_range_offsets(spool, runs, 1)
        with nogil:
            self.seek(<size_t*>offsets.data, <size_t*>offsets.data + n)

    cdef int seek(self, const size_t* starts, const size_t* ends) except -1 nogil:
        """Start a new merge, of the offsets `starts[i]`..`ends[i]` for each run i."""
        cdef RunReader* readers = <RunReader*>(self.heap + self.n_runs)
        cdef char* buffer = <char*>(readers + self.n_runs)
        cdef size_t i
        self.n_readers, self.is_started = 0, False
        for i in range(self.n_runs):
            readers[i] = RunReader(starts[i], ends[i], buffer, <uint64_t*>buffer, buffer)
            buffer += self.buffer_size
            self.heap[self.n_readers] = readers + i
            self.n_readers += self._refill(readers + i)
        for i in reversed(range(self.n_readers)):
            self._sift_down(i)
        return 0

    def merge_into(self, Spool spool not None):
        """Write the merged keys to `spool` as one run."""
        cdef Buffer output = Buffer(spool.budget, 2 * self.buffer_size)
        cdef size_t i, offset, size = 0
        cdef const uint64_t* key
        for i in range(self.n_readers):
            size += self.heap[i].end - self.heap[i].offset
            size += self.heap[i].buffer_end - self.heap[i].buffer
        with nogil:
            offset = spool.reserve_range(sizeof(size) + size)
            spool.write(offset, &size, sizeof(size))
            offset, size = offset + sizeof(size), 0
            while True:
                key = self.next_key()
                if key == NULL or size >= self.buffer_size:
                    spool.write(offset, output.data, size)
                    offset, size = offset + size, 0
                if key == NULL:
                    break
                memcpy(output.data + size, key - 1, get_record_size(key - 1))
                size += get_record_size(key - 1)

    cdef const uint64_t* next_key(self) except? NULL nogil:
        """Return the next key, which is valid until the next call, or NULL at the end."""
        cdef RunReader* reader
        if self.is_started and self.n_readers:
            reader = self.heap[0]
            reader.record += reader.record[0] + 1
            if not self._refill(reader):
                self.n_readers -= 1
                self.heap[0] = self.heap[self.n_readers]
            self._sift_down(0)
        self.is_started = True
        return self.heap[0].record + 1 if self.n_readers else NULL

    cdef int _refill(self, RunReader* reader) except -1 nogil:
        """Buffer the reader's current record completely. Return False at the end of its run."""
        cdef size_t size, n_buffered = reader.buffer_end - <char*>reader.record
        if n_buffered and n_buffered >= get_record_size(reader.record):
            return True
        size = min(self.buffer_size - n_buffered, reader.end - reader.offset)
        memmove(reader.buffer, reader.record, n_buffered)
        self.spool.read(reader.offset, reader.buffer + n_buffered, size)
        reader.offset += size
        reader.record, reader.buffer_end = (
            <uint64_t*>reader.buffer, reader.buffer + n_buffered + size
        )
        return size != 0

    cdef void _sift_down(self, size_t index) noexcept nogil:
        cdef RunReader** heap = self.heap
        cdef RunReader* reader = heap[index]
        cdef size_t child = 2 * index + 1
        while child < self.n_readers:
            if child + 1 < self.n_readers:
                child += record_precedes(heap[child + 1].record, heap[child].record)
            if not record_precedes(heap[child].record, reader.record):
                break
            heap[index] = heap[child]
            index, child = child, 2 * child + 1
        heap[index] = reader


def sample_keys(Spool spool not None, run, size_t buffer_size, size_t first, size_t stride):
    """Return as tuples the keys of `run` at every `stride` bytes, from its byte `first`."""
    cdef RunMerger merger = RunMerger(spool, [run], buffer_size)
    cdef const uint64_t* key
    cdef size_t i, n_read = 0
    cdef list samples = []
    while True:
        with nogil:
            key = merger.next_key()
            while key and n_read + get_record_size(key - 1) <= first:
                n_read += get_record_size(key - 1)
                key = merger.next_key()
        if key == NULL:
            return samples
        samples.append(tuple([key[i] for i in range((key - 1)[0])]))
        n_read, first = n_read + get_record_size(key - 1), first + stride


@cython.final
cdef class KeyRanges:
    """Divides `runs` at the ascending keys `splitters`, so that threads can merge the ranges.

    With any splitters, `split_run` must be called for each run first.
    """

    def __init__(self, Spool spool not None, list runs not None, splitters, size_t buffer_size):
        cdef size_t i
        self.spool, self.runs, self.n_runs, self.buffer_size = spool, runs, len(runs), buffer_size
        self.n_ranges = len(splitters) + 1
        self.offsets = create_range_offsets(spool, runs, self.n_ranges)
        words = [word for key in splitters for word in (len(key), *key)]
        self.splitters = Buffer(spool.budget, len(words) * sizeof(uint64_t))
        for i, word in enumerate(words):
            (<uint64_t*>self.splitters.data)[i] = word

    def split_run(self, size_t run_index):
        cdef RunMerger merger = RunMerger(self.spool, [self.runs[run_index]], self.buffer_size)
        cdef size_t* offsets = <size_t*>self.offsets.data + run_index
        cdef const uint64_t* splitter = <uint64_t*>self.splitters.data
        cdef size_t i, offset = offsets[0]
        cdef const uint64_t* key
        with nogil:
            key = merger.next_key()
            for i in range(1, self.n_ranges):
                while key and record_precedes(key - 1, splitter):
                    offset += get_record_size(key - 1)
                    key = merger.next_key()
                offsets[i * self.n_runs] = offset
                splitter += splitter[0] + 1

    def create_merger(self):
        return RunMerger(self.spool, [(start, start) for start, _ in self.runs], self.buffer_size)

    cdef int seek_range(self, RunMerger merger, size_t index) except -1 nogil:
        cdef const size_t* starts = <size_t*>self.offsets.data + index * self.n_runs
        return merger.seek(starts, starts + self.n_runs)
