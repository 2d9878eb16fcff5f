"""Encodes results as keys for the external sort, and decodes them.

A key starts with the measure's rank and the descending count, if those are sort criteria. The
length, the items and the other fields follow, so ties are ordered by length and then by item.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.measures cimport LOG10_P, RuleCounts, Measure, compute_measure
from kdci.results.emitter cimport Emitter, Miner
from kdci.results.records cimport MAX_FIELDS, Field
from kdci.results.scheduler cimport Task, raise_cancelled
from kdci.results.sink cimport RowSink
from kdci.runtime.external_sort cimport KeyRanges, RunMerger, RunWriter
from kdci.runtime.intrinsics cimport bit_length, relaxed_load
from kdci.runtime.packing cimport (
    Cursor, create_read_cursor, get_bits, get_values, put_bits, put_values
)

from kdci.datatypes.schema import MEASURES


cdef inline uint64_t to_sort_rank(double value) noexcept nogil:
    """Return an integer that decreases as `value` increases, and is maximal for NaN."""
    cdef uint64_t bits
    if value != value:
        return ~<uint64_t>0
    value += 0  # normalizes -0 to 0
    memcpy(&bits, &value, sizeof(bits))
    return bits if bits >> 63 else ~bits ^ <uint64_t>1 << 63


@cython.final
cdef class SortKeyCodec:
    """The key layout for sorting by `by`, which is "length", "count" or a measure."""

    cdef bint is_by_measure
    cdef bint is_by_count
    cdef Measure ranked_measure
    cdef uint64_t n_transactions
    cdef size_t n_fields
    cdef int score_bits  # the leading bits of a key, which rank the results
    cdef int count_bits
    cdef int length_bits
    cdef int item_bits
    cdef readonly size_t max_key_size

    def __init__(self, schema, catalog, size_t max_length, by):
        max_length = min(max_length, len(catalog.labels))
        self.n_transactions, self.n_fields = catalog.n_transactions, schema.n_fields
        self.is_by_count, self.is_by_measure = by != "length", by in MEASURES[1:]
        if self.is_by_measure:
            self.ranked_measure = <Measure><int>MEASURES.index("log10_p" if by == "p_value" else by)
        self.count_bits = bit_length(self.n_transactions | 1)
        self.length_bits = bit_length(max_length | 1)
        self.item_bits = bit_length(len(catalog.labels) | 1)
        self.score_bits = (
            64 if self.is_by_measure else self.count_bits if self.is_by_count else self.length_bits
        )
        self.max_key_size = 8 * (max_length // (64 // self.item_bits) + 10)

    cdef uint64_t emit_key(self, const uint64_t* key, Emitter emitter) except 0 nogil:
        """Emit the key's result, and return its count."""
        cdef Cursor cursor = create_read_cursor(key + self.is_by_measure)
        cdef Field fields[MAX_FIELDS]
        cdef uint64_t count = 0
        if self.is_by_count:
            count = self.n_transactions - get_bits(&cursor, self.count_bits)
        cdef size_t i, n_items = get_bits(&cursor, self.length_bits)
        get_values(&cursor, emitter.items, n_items, self.item_bits)
        for i in range(self.n_fields):
            fields[i] = get_bits(&cursor, self.count_bits if i else max(n_items, 1))
        if not self.is_by_count:
            count = get_bits(&cursor, self.count_bits)
        emitter.emit_row(emitter.items, n_items, count, fields, self.n_fields)
        return count


@cython.final
cdef class SortKeySink(RowSink):
    cdef SortKeyCodec codec
    cdef RunWriter run_writer

    def __init__(self, SortKeyCodec codec not None, RunWriter run_writer not None):
        super().__init__(run_writer.spool.budget, codec.n_fields)
        self.codec, self.run_writer = codec, run_writer

    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil:
        cdef uint64_t rank = 0, n_transactions = self.codec.n_transactions
        cdef double value
        cdef Cursor cursor
        cdef size_t i
        if self.codec.is_by_measure:
            value = compute_measure(
                self.codec.ranked_measure, RuleCounts(count, fields[1], fields[2], n_transactions)
            )
            rank = to_sort_rank(-value if self.codec.ranked_measure == LOG10_P else value)
            if rank > self.run_writer.cutoff:
                return 0
        self.run_writer.begin(&cursor, n_items // 2 + self.n_fields + 4)
        if self.codec.is_by_measure:
            put_bits(&cursor, rank, 64)
        if self.codec.is_by_count:
            put_bits(&cursor, n_transactions - count, self.codec.count_bits)
        put_bits(&cursor, n_items, self.codec.length_bits)
        put_values(&cursor, items, n_items, self.codec.item_bits)
        for i in range(self.n_fields):
            put_bits(&cursor, fields[i], self.codec.count_bits if i else max(n_items, 1))
        if not self.codec.is_by_count:
            put_bits(&cursor, count, self.codec.count_bits)
        return self.run_writer.end(&cursor)


@cython.final
cdef class SortedResultEmitter(Miner):
    """Merges and emits key ranges. A `limit` applies to each range."""

    cdef SortKeyCodec codec
    cdef KeyRanges ranges
    cdef RunMerger merger
    cdef size_t limit
    cdef readonly uint64_t last_count
    cdef readonly bint is_tied  # the first omitted key has the same score as the last emitted key

    def __init__(
        self, Emitter emitter not None, SortKeyCodec codec not None, KeyRanges ranges not None,
        limit
    ):
        super().__init__(emitter)
        self.codec, self.ranges, self.limit = codec, ranges, limit
        self.merger = ranges.create_merger()

    cdef int run(self, Task* task) except -1 nogil:
        cdef size_t index
        for index in range(task.start, task.end):
            if index > task.start and relaxed_load(&self.emitter.worker.split_requested):
                return self.emitter.scheduler.requeue_subtask(task, NULL, 0, index, task.end)
            self.ranges.seek_range(self.merger, index)
            self._emit_merged()
        return 0

    cdef int _emit_merged(self) except -1 nogil:
        cdef const uint64_t* key = self.merger.next_key()
        cdef uint64_t score = 0
        cdef size_t n_emitted = 0
        while key and n_emitted < self.limit:
            if self.emitter.scheduler.is_stopped:
                raise_cancelled()
            score = key[0] >> (64 - self.codec.score_bits)
            self.last_count = self.codec.emit_key(key, self.emitter)
            n_emitted += 1
            key = self.merger.next_key()
        self.is_tied = key and key[0] >> (64 - self.codec.score_bits) == score
        return 0
