cimport cython
from libc.stdint cimport UINT32_MAX, uint8_t, uint16_t, uint32_t

from kdci.datatypes.item_table cimport ItemTable
from kdci.runtime.intrinsics cimport mix_bits
from kdci.runtime.memory cimport Buffer


cdef enum:
    # The rows of the matrix are interleaved over this many stripes, each with its own lock.
    N_STRIPES = 32


cdef struct PairLayout:
    size_t n_columns
    size_t first_cell  # the cells of the triangle before the stored range of rows
    size_t stripe_size  # the hash buckets of a stripe, a power of two; 0 for the triangle


cdef struct PairRow:
    # Locates the cells of the pairs that have the same first item.
    size_t base
    uint32_t offset
    uint32_t mask


cdef struct SplitCounts:
    # The digits of each count. Most increments touch only `low`, a quarter of the memory.
    uint8_t* low
    uint8_t* middle
    uint16_t* high


@cython.final
cdef class PairMatrix:
    cdef ItemTable item_table
    cdef PairLayout layout
    cdef size_t start
    cdef size_t end
    cdef readonly size_t n_cells
    cdef Buffer buffer
    cdef SplitCounts counts
    cdef list replicas  # the counters with their own low digits


cdef inline uint32_t get_cell_count(SplitCounts counts, size_t cell) noexcept nogil:
    return <uint32_t>counts.high[cell] << 16 | counts.middle[cell] << 8 | counts.low[cell]


cdef inline size_t get_row_offset(size_t column, size_t n_columns) noexcept nogil:
    return column * (2 * n_columns - column - 1) // 2


cdef inline PairRow get_pair_row(PairLayout layout, uint32_t first) noexcept nogil:
    if layout.stripe_size:
        return PairRow(
            first % N_STRIPES * layout.stripe_size, <uint32_t>mix_bits(first),
            layout.stripe_size - 1,
        )
    return PairRow(
        get_row_offset(first - 1, layout.n_columns) - layout.first_cell, ~first, UINT32_MAX
    )


cdef inline size_t get_pair_cell(PairRow row, uint32_t second) noexcept nogil:
    """Return the index of a pair's cell. The code `second` must be above the row's code."""
    return row.base + (<uint32_t>(row.offset + second) & row.mask)
