"""A per-thread stack allocator. Restoring a Mark frees every later allocation."""

from kdci.runtime.intrinsics cimport round_up
from kdci.runtime.memory cimport BUFFER_PADDING, MemoryUsage, allocate, release, try_allocate


cdef enum:
    ALIGNMENT = 64
    MIN_BLOCK_SIZE = 128 << 10


cdef struct Block:
    Block* next
    size_t size


cdef struct Mark:
    Block* block
    char* top
    char* end


cdef struct Arena:
    MemoryUsage* usage
    Block* first
    Mark mark
    size_t allocated_size
    size_t memory_limit  # the bound on `allocated_size` for optional allocations


cdef inline void arena_free_unused(Arena* arena) noexcept nogil:
    cdef Block** link = &arena.mark.block.next if arena.mark.block else &arena.first
    cdef Block* block
    while link[0]:
        block = link[0]
        link[0] = block.next
        arena.allocated_size -= block.size
        release(arena.usage, block, block.size)


cdef inline void arena_close(Arena* arena) noexcept nogil:
    arena.mark = Mark(NULL, NULL, NULL)
    arena_free_unused(arena)


cdef inline int arena_advance(Arena* arena, size_t size, bint is_optional) except -1 nogil:
    """Advance to a block with `size` free bytes. Return False if an optional one is denied."""
    cdef Block** link = &arena.mark.block.next if arena.mark.block else &arena.first
    size += ALIGNMENT + BUFFER_PADDING
    if link[0] == NULL or link[0].size < size:
        arena_free_unused(arena)
        if is_optional and arena.allocated_size + size > arena.memory_limit:
            return False
        # Double the size if the limit allows, so that slow growth does not remap each time.
        if arena.allocated_size + 4 * size <= arena.memory_limit:
            size *= 2
        size = max(size, <size_t>MIN_BLOCK_SIZE)
        if is_optional:
            link[0] = <Block*>try_allocate(arena.usage, size)
            if link[0] == NULL:
                return False
        else:
            link[0] = <Block*>allocate(arena.usage, size)
        link[0].size = size
        arena.allocated_size += size
    arena.mark.block = link[0]
    arena.mark.top = <char*>link[0] + <size_t>ALIGNMENT
    arena.mark.end = <char*>link[0] + link[0].size - <size_t>BUFFER_PADDING
    return True


cdef inline void* arena_allocate(Arena* arena, size_t size) except NULL nogil:
    """Allocate `size` uninitialized bytes. Raise if the budget is exhausted."""
    size = round_up(size, ALIGNMENT)
    if size >= <size_t>(arena.mark.end - arena.mark.top):
        arena_advance(arena, size, False)
    arena.mark.top += size
    return arena.mark.top - size


cdef inline void* arena_try_allocate(Arena* arena, size_t size) except? NULL nogil:
    """Allocate `size` bytes for an optimization, or return NULL if they exceed `memory_limit`."""
    size = round_up(size, ALIGNMENT)
    if size >= <size_t>(arena.mark.end - arena.mark.top) and not arena_advance(arena, size, True):
        return NULL
    arena.mark.top += size
    return arena.mark.top - size
