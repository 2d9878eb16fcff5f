"""Transposes bit matrices, one in each lane, to convert between tidlists and row masks."""

from libc.stdint cimport uint64_t

from kdci.runtime.intrinsics cimport LANES, broadcast_word, lanes


cdef enum:
    TILE_WORDS = 64 * LANES


cdef inline void swap_blocks(lanes* tile, int n_vectors, int stride, int step) noexcept nogil:
    """Swap the off-diagonal blocks of `step * stride` bits in every `stride`-th vector."""
    cdef int i, size = step * stride
    cdef lanes differing, mask = broadcast_word(~<uint64_t>0 // ((<uint64_t>1 << size) + 1))
    for i in range(n_vectors):
        if i & step == 0:
            differing = (tile[i * stride] >> size ^ tile[i * stride + size]) & mask
            tile[i * stride + size] ^= differing
            tile[i * stride] ^= differing << size


cdef inline void transpose_squares(lanes* tile, int size) noexcept nogil:
    """Transpose each square of `size` x `size` bits in `size` vectors. `size` is 32 or 64."""
    cdef int i
    # Each iteration applies up to three stages to 8 vectors, which stay in registers.
    for i in range(8):
        if size == 64:
            swap_blocks(tile + i, 8, 8, 4)
        swap_blocks(tile + i, size // 8, 8, 2)
        swap_blocks(tile + i, size // 8, 8, 1)
    for i in range(size // 8):
        swap_blocks(tile + 8 * i, 8, 1, 4)
        swap_blocks(tile + 8 * i, 8, 1, 2)
        swap_blocks(tile + 8 * i, 8, 1, 1)


cdef inline void transpose(lanes* tile) noexcept nogil:
    """Transpose a matrix of 64 x 64 bits in each lane."""
    transpose_squares(tile, 64)
