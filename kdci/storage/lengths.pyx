"""Counts transactions by length, and drops those that exceed a maximum length."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove

from kdci.datatypes.transactions cimport TransactionBatch, get_row_length
from kdci.datatypes.vocabulary cimport UNKNOWN, Label, read_label
from kdci.runtime.memory cimport Budget, Buffer, reserve_buffer
from kdci.runtime.sorting cimport sort


@cython.final
cdef class LengthCounter:
    """One thread's length histogram and statistics on dropped rows."""

    cdef Buffer histogram
    cdef Buffer keys
    cdef readonly size_t n_dropped
    cdef readonly size_t max_dropped_length

    def __init__(self, Budget budget not None):
        self.histogram = Buffer(budget)
        self.keys = Buffer(budget)

    def add_batch(self, TransactionBatch batch not None):
        cdef size_t length, start = 0
        with nogil:
            while start < batch.length:
                length = get_row_length(batch.codes + start)
                reserve_buffer(self.histogram, (length + 1) * sizeof(uint32_t))
                (<uint32_t*>self.histogram.data)[length] += 1
                start += length + 1

    def get_histogram(self):
        cdef const uint32_t* n_rows = <uint32_t*>self.histogram.data
        cdef size_t i
        return {i: n_rows[i] for i in range(self.histogram.capacity // 4) if n_rows[i]}

    def drop_long_rows(self, TransactionBatch batch not None, size_t max_length):
        """Drop the rows of a raw `batch` that have more than `max_length` distinct items."""
        cdef size_t length, n_items, n_bytes, start = 0, unknown_start = 0
        cdef size_t n_codes_kept = 0, n_bytes_kept = 0
        cdef char* unknown = batch.unknown.data
        with nogil:
            while start < batch.length:
                length = n_items = get_row_length(batch.codes + start)
                n_bytes = 0
                if length > max_length or batch.unknown_size:
                    n_items = self._count_distinct_items(
                        batch.codes + start, length, unknown + unknown_start, &n_bytes
                    )
                if n_items > max_length:
                    self.n_dropped += 1
                    self.max_dropped_length = max(self.max_dropped_length, n_items)
                else:
                    if n_codes_kept < start:
                        memmove(batch.codes + n_codes_kept, batch.codes + start, 4 * (length + 1))
                        memmove(unknown + n_bytes_kept, unknown + unknown_start, n_bytes)
                    n_codes_kept += length + 1
                    n_bytes_kept += n_bytes
                start += length + 1
                unknown_start += n_bytes
        batch.length, batch.unknown_size = n_codes_kept, n_bytes_kept

    cdef Py_ssize_t _count_distinct_items(
        self, const uint32_t* row, size_t length, const char* unknown, size_t* n_bytes
    ) except -1 nogil:
        """Return the distinct item count of `row`; add its unknown labels' size to `n_bytes`."""
        reserve_buffer(self.keys, length * sizeof(uint64_t))
        cdef uint64_t* keys = <uint64_t*>self.keys.data
        cdef size_t i, n_distinct = 0
        cdef Label label
        for i in range(length):
            # No short label's key has a low byte of 0.
            keys[i] = <uint64_t>row[i] << 8
            if row[i] == UNKNOWN:
                n_bytes[0] += read_label(unknown + n_bytes[0], keys + i, &label)
        sort(keys, keys + length)
        for i in range(length):
            n_distinct += i == 0 or keys[i] != keys[i - 1]
        return n_distinct
