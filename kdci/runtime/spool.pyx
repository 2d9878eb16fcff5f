"""Temporary byte storage: in memory up to a limit, then spilled to a temporary file."""

cimport cython
from libc.errno cimport EINTR, EIO, errno
from libc.stdint cimport uint32_t
from libc.string cimport memcpy
from posix.unistd cimport pread, pwrite

from kdci.runtime.intrinsics cimport acquire_load, atomic_add, release_store
from kdci.runtime.locks cimport lock, pthread_mutex_init, unlock
from kdci.runtime.memory cimport allocate, release

Segment = tuple[int, int, int]


cdef enum:
    SMALL_SLAB_SIZE = 64 << 10
    LARGE_SLAB_SIZE = 2 << 20


cdef int raise_io_error(Spool spool, int error_number) except -1 with gil:
    raise spool.temp_dir.create_error(error_number)


cdef inline size_t get_max_resident_limit(Spool spool) noexcept nogil:
    return spool.slabs.capacity // sizeof(char*) * spool.slab_size


cdef int open_optional_file(Spool spool) except -1 nogil:
    """Open the file that `prefer_disk_from` requested, or else restore `resident_limit`."""
    lock(&spool.mutex)
    try:
        if spool.descriptor < 0 and spool.resident_limit < get_max_resident_limit(spool):
            with gil:
                spool.file = spool.temp_dir.try_create(get_max_resident_limit(spool))
                if spool.file is None:
                    spool.resident_limit = get_max_resident_limit(spool)
                else:
                    release_store(<uint32_t*>&spool.descriptor, spool.file.fileno())
    finally:
        unlock(&spool.mutex)
    return 0


@cython.final
@cython.no_gc_clear
cdef class Spool:
    """An append-only byte range. Threads may read and write disjoint ranges concurrently."""

    def __init__(self, Budget budget not None, temp_dir, size_t resident_limit):
        self.budget = budget
        self.temp_dir = temp_dir
        self.slab_size = (
            LARGE_SLAB_SIZE if resident_limit >= 8 * LARGE_SLAB_SIZE else SMALL_SLAB_SIZE
        )
        self.resident_limit = resident_limit // self.slab_size * self.slab_size
        self.slabs = Buffer(budget, resident_limit // self.slab_size * sizeof(char*))
        self.descriptor = -1
        pthread_mutex_init(&self.mutex, NULL)

    def __dealloc__(self):
        cdef size_t i
        if self.slabs is not None:
            for i in range(self.slabs.capacity // sizeof(char*)):
                release(&self.budget.usage, (<char**>self.slabs.data)[i], self.slab_size)
        if self.file is not None:
            self.file.close()

    @property
    def bytes_on_disk(self):
        return max(self.size, self.resident_limit) - self.resident_limit

    @property
    def max_resident_size(self):
        """The bytes that would be in memory without `prefer_disk_from`."""
        return min(self.size, get_max_resident_limit(self))

    def prefer_disk_from(self, size_t offset):
        """Spill from `offset`, unless the disk is unusable or nearly full. Call before writing."""
        self.resident_limit = min(self.resident_limit, offset // self.slab_size * self.slab_size)

    cdef size_t reserve_range(self, size_t size) noexcept nogil:
        """Reserve `size` bytes at the end, and return their offset."""
        return atomic_add(&self.size, size)

    cdef int write(self, size_t offset, const void* data, size_t size) except -1 nogil:
        return self._transfer(offset, <char*>data, size, True)

    cdef int read(self, size_t offset, void* data, size_t size) except -1 nogil:
        return self._transfer(offset, <char*>data, size, False)

    cdef int _transfer(self, size_t offset, char* data, size_t size, bint is_write) except -1 nogil:
        cdef char* address
        cdef Py_ssize_t n_transferred
        cdef bint has_file
        while size:
            # `resident_limit` is final only once the file is open, so it is read second.
            has_file = <int>acquire_load(<uint32_t*>&self.descriptor) >= 0
            if offset < self.resident_limit:
                address = self._get_slab(offset // self.slab_size) + offset % self.slab_size
                n_transferred = min(size, self.slab_size - offset % self.slab_size)
                memcpy(address if is_write else data, data if is_write else address, n_transferred)
            elif not has_file:
                open_optional_file(self)
                if offset >= self.resident_limit:
                    self._open_file()
                continue
            else:
                if is_write:
                    n_transferred = pwrite(
                        self.descriptor, data, size, offset - self.resident_limit
                    )
                else:
                    n_transferred = pread(self.descriptor, data, size, offset - self.resident_limit)
                if n_transferred < 0 and errno == EINTR:
                    continue
                if n_transferred <= 0:
                    raise_io_error(self, errno if n_transferred else EIO)
            offset += n_transferred
            data += n_transferred
            size -= n_transferred
        return 0

    cdef char* _get_slab(self, size_t index) except NULL nogil:
        cdef char** slab = <char**>self.slabs.data + index
        lock(&self.mutex)
        try:
            if slab[0] == NULL:
                slab[0] = <char*>allocate(&self.budget.usage, self.slab_size)
        finally:
            unlock(&self.mutex)
        return slab[0]

    cdef int _open_file(self) except -1 nogil:
        lock(&self.mutex)
        try:
            if self.descriptor < 0:
                with gil:
                    self.file = self.temp_dir.create()
                    release_store(<uint32_t*>&self.descriptor, self.file.fileno())
        finally:
            unlock(&self.mutex)
        return 0


cdef class SegmentList:
    """An unordered linked list of segments in a spool. The links are stored in the spool too.

    Iteration yields each segment's (offset, size, tag). Several lists can share a spool.
    """

    def __init__(self, Spool spool not None):
        self.spool = spool

    cdef int add(self, const void* data, size_t size, size_t tag) except -1 nogil:
        cdef size_t offset = self.spool.reserve_range(sizeof(SegmentHeader) + size)
        cdef SegmentHeader header = SegmentHeader(0, size, tag)
        lock(&self.spool.mutex)
        header.previous_offset = self.last_offset
        self.last_offset = offset
        self.n_bytes += size
        self.n_segments += 1
        self.max_segment_size = max(self.max_segment_size, size)
        unlock(&self.spool.mutex)
        self.spool.write(offset, &header, sizeof(header))
        return self.spool.write(offset + sizeof(header), data, size)

    cdef int put(self, const void* data, size_t size, Buffer scratch) except -1 nogil:
        """Append records as one segment. A subclass may encode them, using `scratch`."""
        return self.add(data, size, 0) if size else 0

    cdef int load(self, size_t offset, size_t size, Buffer buffer) except -1 nogil:
        buffer.reserve(size)
        return self.spool.read(offset, buffer.data, size)

    def discard(self):
        """Release the spool now, even if references to this list remain."""
        if not self.is_pinned:
            self.spool = None
            self.n_segments = 0

    def __iter__(self):
        cdef SegmentHeader header
        cdef size_t offset = self.last_offset
        for _ in range(self.n_segments):
            with nogil:
                self.spool.read(offset, &header, sizeof(header))
            yield offset + sizeof(header), header.size, header.tag
            offset = header.previous_offset
