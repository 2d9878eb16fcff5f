cdef struct MemoryUsage:
    size_t limit
    size_t used
    size_t peak


cdef class Budget:
    cdef MemoryUsage usage


cdef enum:
    # Every Buffer has this many bytes past its capacity, for loads and stores of fixed width.
    BUFFER_PADDING = 128
    HUGE_PAGE_SIZE = 2 << 20


cdef class Buffer:
    cdef readonly Budget budget
    cdef char* data
    cdef readonly size_t capacity

    cdef int reserve(self, size_t capacity) except -1 nogil
    cdef int resize(self, size_t capacity) except -1 nogil


# Allocate zeroed memory, charged to `usage`. `try_allocate` returns NULL where `allocate` raises.
cdef void* try_allocate(MemoryUsage* usage, size_t size) noexcept nogil
cdef void* allocate(MemoryUsage* usage, size_t size, bint zeroed=*) except NULL nogil
cdef void release(MemoryUsage* usage, void* data, size_t size) noexcept nogil


cdef inline int reserve_buffer(Buffer buffer, size_t size) except -1 nogil:
    """Grow `buffer` to at least `size` bytes, with the capacity check inlined for hot loops."""
    return buffer.reserve(size) if size > buffer.capacity else 0
