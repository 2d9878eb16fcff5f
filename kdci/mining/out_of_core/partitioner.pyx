"""Writes each row to the partitions of its items."""

cimport cython
from libc.stdint cimport uint32_t

from kdci.datatypes.transactions cimport TransactionBatch, get_row_length
from kdci.runtime.memory cimport Buffer
from kdci.runtime.partition_writer cimport PartitionWriter, write_to_partition


@cython.final
cdef class TransactionPartitioner(PartitionWriter):
    """One thread's writer. `stores[i]` gets the rows with a column in bounds[i]..bounds[i + 1].

    With `whole_rows` it receives complete rows. Otherwise it receives the suffix from the row's
    first item in that range, if the suffix has at least `min_length` items.
    """

    cdef Buffer partition_by_code
    cdef size_t first_code
    cdef size_t n_codes
    cdef size_t min_length
    cdef bint whole_rows

    def __init__(
        self, list stores, size_t memory_limit, list bounds, size_t min_length, bint whole_rows
    ):
        cdef size_t partition, column
        super().__init__(stores, memory_limit)
        self.min_length = 1 if whole_rows else min_length
        self.whole_rows = whole_rows
        self.first_code = bounds[0] + 1
        self.n_codes = bounds[len(stores)] - bounds[0]
        self.partition_by_code = Buffer(self.buffer.budget, self.n_codes * sizeof(uint32_t))
        for partition in range(self.n_partitions):
            for column in range(bounds[partition], bounds[partition + 1]):
                (<uint32_t*>self.partition_by_code.data)[column + 1 - self.first_code] = partition

    def partition_batch(self, TransactionBatch batch not None):
        """Write the rows of `batch`, which must be sorted, to their partitions."""
        cdef const uint32_t* partition_by_code = <uint32_t*>self.partition_by_code.data
        cdef const uint32_t* row = batch.codes
        cdef size_t i, start, length, code_index, last_partition
        with nogil:
            while row < batch.codes + batch.length:
                length = get_row_length(row)
                last_partition = self.n_partitions
                for i in range(max(length + 1, self.min_length) - self.min_length):
                    code_index = row[i] - self.first_code
                    if (
                        code_index < self.n_codes
                        and partition_by_code[code_index] != last_partition
                    ):
                        last_partition = partition_by_code[code_index]
                        start = 0 if self.whole_rows else i
                        write_to_partition(
                            self, last_partition, row + start,
                            (length + 1 - start) * sizeof(uint32_t),
                        )
                row += length + 1
