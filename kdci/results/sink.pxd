from libc.stdint cimport uint32_t, uint64_t

from kdci.results.records cimport Field, Record
from kdci.runtime.memory cimport Buffer


cdef class Sink:
    cdef bint is_busy  # from `render` until `deliver` returns; only the scheduler changes it

    cdef int render(self, const Record* record, const Record* end) except -1 nogil
    cdef int deliver(self) except -1 nogil


cdef class RowSink(Sink):
    cdef size_t n_fields
    cdef Buffer level_ends  # of each level on the path
    cdef Buffer path
    cdef Buffer scratch

    cdef int decode_records(self, const Record* record, const Record* end) except -1 nogil
    cdef int consume_row(
        self, const uint32_t* items, size_t n_items, uint64_t count, const Field* fields
    ) except -1 nogil
    cdef int _decode_masked_itemsets(self, const Record* record) except -1 nogil
    cdef int expand_extensions(self, size_t length, uint64_t count) except -1 nogil
