"""The budget that every allocation is charged to, and the buffers that charge it."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy
from posix.mman cimport (
    MAP_ANON,
    MAP_FAILED,
    MAP_PRIVATE,
    PROT_READ,
    PROT_WRITE,
    madvise,
    mmap,
    munmap,
)

from kdci.runtime.intrinsics cimport atomic_add, round_up

from kdci.errors import BudgetError, ResourceError, option


cdef extern from "<sys/mman.h>":
    """
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #define MADV_NOHUGEPAGE MADV_NORMAL
    #endif
    #ifdef MREMAP_MAYMOVE
    #define remap(data, size, new_size) mremap(data, size, new_size, MREMAP_MAYMOVE)
    #else
    #define remap(data, size, new_size) MAP_FAILED
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #define MAX_MALLOC_SIZE ((size_t)1 << 30)
    #else
    #define MAX_MALLOC_SIZE ((size_t)32 << 10)
    #endif
    """
    # Larger blocks use mmap, since malloc would keep them resident after they are freed.
    # AddressSanitizer checks only blocks from malloc.
    const size_t MAX_MALLOC_SIZE
    int MADV_HUGEPAGE
    int MADV_NOHUGEPAGE
    void* remap(void* data, size_t size, size_t new_size) nogil


cdef enum:
    MALLOC_OVERHEAD = 16
    PAGE_BYTES = 4 << 10


cdef inline size_t get_footprint(size_t size) noexcept nogil:
    return size + MALLOC_OVERHEAD if size <= MAX_MALLOC_SIZE else round_up(size, PAGE_BYTES)


cdef void* allocate_charged(MemoryUsage* usage, size_t size, bint zeroed) noexcept nogil:
    cdef size_t charge = get_footprint(size)
    cdef size_t used = atomic_add(&usage.used, charge) + charge
    cdef void* data = NULL
    if used <= usage.limit:
        if size <= MAX_MALLOC_SIZE:
            data = calloc(size, 1) if zeroed else malloc(size)
        else:
            data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
            if data == MAP_FAILED:
                data = NULL
            elif size >= HUGE_PAGE_SIZE:
                madvise(data, size, MADV_HUGEPAGE)
    if data == NULL:
        atomic_add(&usage.used, -charge)
    elif used > usage.peak:
        usage.peak = used
    return data


cdef void* try_remap(MemoryUsage* usage, void* data, size_t size, size_t new_size) noexcept nogil:
    """Resize a large block without copying it. Return NULL if that is not possible."""
    if min(size, new_size) < max(<size_t>HUGE_PAGE_SIZE, <size_t>MAX_MALLOC_SIZE + 1):
        return NULL
    cdef size_t size_delta = get_footprint(new_size) - get_footprint(size)
    cdef size_t used = atomic_add(&usage.used, size_delta) + size_delta
    data = remap(data, size, new_size) if used <= usage.limit else MAP_FAILED
    if data == MAP_FAILED:
        atomic_add(&usage.used, -size_delta)
        return NULL
    usage.peak = max(usage.peak, used)
    return data


cdef int raise_allocation_error(MemoryUsage* usage, size_t size) except -1 with gil:
    requested = f"{size / 2.0**20:,.1f} MiB"
    if usage.used + get_footprint(size) > usage.limit:
        raise BudgetError(
            t"allocating another {requested} would exceed the memory budget; "
            t"raise {option('memory')} or the support"
        )
    raise ResourceError(
        t"the system failed to allocate {requested} of memory; set a lower {option('memory')}"
    )


cdef void* try_allocate(MemoryUsage* usage, size_t size) noexcept nogil:
    return allocate_charged(usage, size, True)


cdef void* allocate(MemoryUsage* usage, size_t size, bint zeroed=True) except NULL nogil:
    cdef void* data = allocate_charged(usage, size, zeroed)
    if data == NULL:
        raise_allocation_error(usage, size)
    return data


cdef void release(MemoryUsage* usage, void* data, size_t size) noexcept nogil:
    if data == NULL:
        return
    if size <= MAX_MALLOC_SIZE:
        free(data)
    else:
        munmap(data, size)
    atomic_add(&usage.used, -get_footprint(size))


cdef class Budget:
    """Tracks the bytes allocated by a run. An allocation that would exceed `limit` fails."""

    def __init__(self, size_t limit):
        self.usage.limit = limit

    @property
    def limit(self):
        return self.usage.limit

    def lower_limit(self, size_t n_bytes):
        self.usage.limit -= n_bytes

    @property
    def used(self):
        return self.usage.used

    @property
    def peak(self):
        return self.usage.peak


@cython.no_gc_clear
cdef class Buffer:
    """Zero-initialized bytes charged to a budget. Growth may change their address."""

    def __init__(self, Budget budget not None, size_t capacity=0):
        self.budget = budget
        self.resize(capacity)

    def __dealloc__(self):
        if self.data != NULL:
            release(&self.budget.usage, self.data, self.capacity + BUFFER_PADDING)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.capacity, False, flags)

    def grow(self, size_t capacity):
        """Grow to at least `capacity` bytes. This invalidates existing views."""
        with nogil:
            self.reserve(capacity)

    def disable_huge_pages(self):
        """Keep a sparsely written buffer from becoming resident as a whole."""
        if self.capacity > MAX_MALLOC_SIZE:
            madvise(self.data, self.capacity, MADV_NOHUGEPAGE)

    cdef int reserve(self, size_t capacity) except -1 nogil:
        """Grow to at least `capacity` bytes, geometrically to amortize the cost."""
        if capacity > self.capacity:
            self.resize(max(capacity, self.capacity + self.capacity // 2))
        return 0

    cdef int resize(self, size_t capacity) except -1 nogil:
        cdef MemoryUsage* usage = &self.budget.usage
        cdef char* data = <char*>try_remap(
            usage, self.data, self.capacity + BUFFER_PADDING, capacity + BUFFER_PADDING
        )
        if data == NULL:
            data = <char*>allocate(usage, capacity + BUFFER_PADDING)
            if self.data != NULL:
                memcpy(data, self.data, min(capacity, self.capacity))
                release(usage, self.data, self.capacity + BUFFER_PADDING)
        self.data = data
        self.capacity = capacity
        return 0
