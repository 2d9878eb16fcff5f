"""External partitioning: buffered writes of records to one SegmentList per partition."""

from kdci.runtime.spool cimport SegmentList

# Smaller buffers are dominated by call overhead, and larger ones cause cache misses.
MIN_PARTITION_BUFFER_SIZE = 8 << 10
MAX_PARTITION_BUFFER_SIZE = 128 << 10


cdef class PartitionWriter:
    """One thread's buffers, about `memory_limit` bytes in total. A record never spans segments."""

    def __init__(self, list segment_lists not None, size_t memory_limit):
        cdef size_t i
        budget = (<SegmentList?>segment_lists[0]).spool.budget
        self.segment_lists = segment_lists
        self.n_partitions = len(segment_lists)
        self.buffer_size = max(
            min(
                memory_limit // self.n_partitions, MAX_PARTITION_BUFFER_SIZE
            ), MIN_PARTITION_BUFFER_SIZE
        ) // 8 * 8
        self.buffer = Buffer(
            budget, self.n_partitions * (sizeof(PartitionBuffer) + self.buffer_size)
        )
        self.scratch = Buffer(budget)
        self.buffers = <PartitionBuffer*>self.buffer.data
        for i in range(self.n_partitions):
            self.buffers[i].start = <char*>(self.buffers + self.n_partitions) + i * self.buffer_size
            self.buffers[i].segment_list = <void*><SegmentList?>segment_lists[i]

    cdef int flush_and_write(
        self, size_t partition, const void* record, size_t size
    ) except -1 nogil:
        cdef PartitionBuffer* buffer = self.buffers + partition
        (<SegmentList>buffer.segment_list).put(buffer.start, buffer.size, self.scratch)
        buffer.size = 0
        if size > self.buffer_size:
            return (<SegmentList>buffer.segment_list).put(record, size, self.scratch)
        return write_to_partition(self, partition, record, size)

    def finish(self):
        cdef size_t partition
        with nogil:
            for partition in range(self.n_partitions):
                self.flush_and_write(partition, self.buffer.data, 0)
