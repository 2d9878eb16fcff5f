from libc.string cimport memcpy

from kdci.runtime.memory cimport Buffer


cdef struct PartitionBuffer:
    char* start
    size_t size
    void* segment_list


cdef class PartitionWriter:
    cdef list segment_lists
    cdef size_t n_partitions
    cdef size_t buffer_size
    cdef PartitionBuffer* buffers
    cdef Buffer buffer
    cdef Buffer scratch

    cdef int flush_and_write(
        self, size_t partition, const void* record, size_t size
    ) except -1 nogil


cdef inline int write_to_partition(
    PartitionWriter writer, size_t partition, const void* record, size_t size
) except -1 nogil:
    cdef PartitionBuffer* buffer = writer.buffers + partition
    if buffer.size + size > writer.buffer_size:
        return writer.flush_and_write(partition, record, size)
    memcpy(buffer.start + buffer.size, record, size)
    buffer.size += size
    return 0
