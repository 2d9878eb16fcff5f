"""Stores the batches with labels that overflowed the vocabulary, and counts those labels' keys.

A segment is a batch's unknown labels, in the order of its UNKNOWN codes, followed by its codes. A
key collision can only overestimate a count, so no frequent label is missed.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.transactions cimport ROW_END, TransactionBatch
from kdci.datatypes.vocabulary cimport UNKNOWN, Label, Vocabulary, read_label
from kdci.runtime.intrinsics cimport atomic_add, prefetch
from kdci.runtime.key_counts cimport (
    KeyCounts,
    add_key,
    find_slot,
    hash_key,
    get_home_slot,
    get_partition_index,
    get_slot,
)
from kdci.runtime.memory cimport Buffer
from kdci.runtime.partition_writer cimport PartitionWriter, write_to_partition
from kdci.runtime.spool cimport SegmentList


cdef enum:
    PREFETCH_DISTANCE = 12


@cython.final
cdef class OverflowStore(SegmentList):
    cdef readonly size_t n_rows
    cdef readonly size_t n_labels

    def add_batch(self, TransactionBatch batch not None):
        cdef size_t i, n_rows = 0, n_labels = 0, size = batch.length * sizeof(uint32_t)
        with nogil:
            for i in range(1, batch.length):
                n_rows += (batch.codes[i] == ROW_END) & (batch.codes[i - 1] != ROW_END)
                n_labels += batch.codes[i - 1] == UNKNOWN
            atomic_add(&self.n_rows, n_rows)
            atomic_add(&self.n_labels, n_labels)
            batch.unknown.reserve(batch.unknown_size + size)
            memcpy(batch.unknown.data + batch.unknown_size, batch.codes, size)
            self.add(batch.unknown.data, batch.unknown_size + size, batch.unknown_size)

    def partition_keys(
        self, PartitionWriter partition_writer not None, Buffer buffer not None, segment
    ):
        cdef size_t offset, n_bytes
        cdef uint64_t key
        cdef Label label
        offset, _size, n_bytes = segment
        with nogil:
            self.load(offset, n_bytes, buffer)
            offset = 0
            while offset < n_bytes:
                offset += read_label(buffer.data + offset, &key, &label)
                write_to_partition(
                    partition_writer,
                    get_partition_index(hash_key(&key, 1), partition_writer.n_partitions),
                    &key, sizeof(key),
                )

    def resolve_labels(
        self, KeyCounts frequent_keys not None, Vocabulary vocabulary not None,
        TransactionBatch batch not None, segment
    ):
        """Load `segment` into `batch`, and encode the labels whose key is in `frequent_keys`."""
        cdef size_t i, offset, size, n_bytes
        cdef uint64_t key
        cdef Label label
        offset, size, n_bytes = segment
        with nogil:
            self.load(offset, n_bytes, batch.unknown)
            batch.length = (size - n_bytes) // sizeof(uint32_t)
            batch.reserve(batch.length)
            self.spool.read(offset + n_bytes, batch.codes, size - n_bytes)
            offset = 0
            for i in range(batch.length):
                if batch.codes[i] == UNKNOWN:
                    offset += read_label(batch.unknown.data + offset, &key, &label)
                    if find_slot(&frequent_keys.table, &key, hash_key(&key, 1))[0]:
                        batch.codes[i] = vocabulary.get_code(label)


@cython.final
cdef class FrequentKeyFilter(KeyCounts):
    """One thread's hash table for finding the frequent keys of a partition."""

    cdef Buffer keys
    cdef readonly size_t n_distinct
    cdef readonly size_t max_count
    cdef uint64_t most_frequent_key

    def __init__(self, budget, size_t capacity):
        super().__init__(budget, capacity, 1)
        self.keys = Buffer(budget)

    def count_keys(
        self, SegmentList partition not None, segment, size_t slice_index, size_t n_slices
    ):
        """Count the keys in hash slice `slice_index`. Stop if the table overflows."""
        cdef size_t i, offset, size, n_keys_in_slice = 0
        cdef uint64_t* keys
        offset, size, _ = segment
        with nogil:
            partition.load(offset, size, self.keys)
            keys = <uint64_t*>self.keys.data
            for i in range(size // sizeof(uint64_t)):
                keys[n_keys_in_slice] = keys[i]
                # The low bits of the hash determine neither the partition nor the slot.
                n_keys_in_slice += hash_key(keys + i, 1) & (n_slices - 1) == slice_index
            for i in range(n_keys_in_slice):
                prefetch(get_home_slot(&self.table, hash_key(keys + i + PREFETCH_DISTANCE, 1)))
                if not add_key(&self.table, keys + i, hash_key(keys + i, 1), 1):
                    break

    def write_frequent_keys(self, PartitionWriter output not None, size_t min_count):
        cdef size_t i
        cdef uint64_t* slot
        with nogil:
            self.n_distinct += self.table.n_keys
            for i in range(self.table.n_slots):
                slot = get_slot(&self.table, i)
                if slot[0] >= min_count:
                    write_to_partition(output, 0, slot + 1, sizeof(uint64_t))
                if slot[0] > self.max_count:
                    self.max_count, self.most_frequent_key = slot[0], slot[1]

    def add_most_frequent_key(self, FrequentKeyFilter other not None):
        """Add the most frequent key that `other` has seen in `write_frequent_keys`."""
        add_key(&self.table, &other.most_frequent_key, hash_key(&other.most_frequent_key, 1), 1)
