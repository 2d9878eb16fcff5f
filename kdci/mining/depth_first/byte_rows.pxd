"""Counts the pairs of long rows by vector additions instead of one increment each.

A row becomes a byte per rank, 1 for each of its items. The sum of the rows that contain an item is
that item's row of the pair matrix. A tile has few enough rows that a sum fits a byte.
"""

from libc.stdint cimport uint8_t, uint32_t

from kdci.runtime.intrinsics cimport LANES, broadcast_word, lanes


cdef enum:
    TILE_ROWS = 255
    BLOCK_WIDTH = 256  # the ranks that are summed together, in registers
    BLOCK_SIZE = 256 * BLOCK_WIDTH
    OCCURRENCE_STRIDE = 320  # an odd number of cache lines avoids set conflicts


cdef struct ByteTile:
    uint8_t* cells  # by block, then by row
    uint8_t* occurrences  # by rank: their count, followed by the rows


cdef inline void fill_tile(
    ByteTile tile, const uint32_t* ranks, size_t start, const uint32_t* row_ends, size_t n_rows,
    bint is_set
) noexcept nogil:
    """Add the rows that begin at `ranks[start]` to an empty tile, or else remove them again."""
    cdef size_t i, row, rank
    cdef uint8_t* occurrences
    cdef uint8_t* cells
    for row in range(n_rows):
        cells = tile.cells + row * BLOCK_WIDTH
        for i in range(start, row_ends[row]):
            rank = ranks[i]
            cells[rank // BLOCK_WIDTH * BLOCK_SIZE + rank % BLOCK_WIDTH] = is_set
            occurrences = tile.occurrences + rank * OCCURRENCE_STRIDE
            if is_set:
                occurrences[0] += 1
                occurrences[occurrences[0]] = row
            else:
                occurrences[0] = 0
        start = row_ends[row]


cdef inline void sum_rows(
    uint8_t* sums, const uint8_t* block, const uint8_t* occurrences
) noexcept nogil:
    cdef lanes totals[16]  # for the narrowest vectors
    cdef const uint8_t* row
    cdef size_t i, vector, n_vectors = BLOCK_WIDTH // (8 * LANES)
    for vector in range(n_vectors):
        totals[vector] = broadcast_word(0)
    for i in range(occurrences[0]):
        row = block + <size_t>occurrences[i + 1] * BLOCK_WIDTH
        for vector in range(n_vectors):
            totals[vector] += (<lanes*>row)[vector]
    for vector in range(n_vectors):
        (<lanes*>sums)[vector] = totals[vector]


cdef inline bint add_sums(uint8_t* low_bytes, uint8_t* sums) noexcept nogil:
    """Add a block of `sums`, and replace each with its carry. Return whether there is any."""
    cdef size_t i
    cdef uint8_t total, any_carry = 0
    for i in range(<size_t>BLOCK_WIDTH):
        total = low_bytes[i] + sums[i]
        low_bytes[i] = total
        sums[i] = total < sums[i]
        any_carry |= sums[i]
    return any_carry
