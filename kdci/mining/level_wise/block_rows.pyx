"""The transactions of a block of sparse tidlists, from which a projection reads only set bits."""

cimport cython

from kdci.mining.level_wise.tidlist_blocks cimport TidlistBlocks


cdef inline void add_to_rows(
    const word* tidlist, size_t n_words, uint32_t* starts, uint32_t* codes, uint32_t code
) noexcept nogil:
    """Prepend `code` to the rows in `tidlist`, or only add to their lengths if `codes` is NULL."""
    cdef size_t i, row
    cdef word bits
    for i in range(n_words):
        bits = tidlist[i]
        while bits:
            row = 64 * i + trailing_zeros(bits)
            if codes:
                starts[row] -= 1
                codes[starts[row]] = code
            else:
                starts[row] += 1
            bits &= bits - 1


@cython.final
cdef class BlockRows:
    """The transpose of one block, which must be in memory and have under 2^32 bits and rows in all.

    It omits the codes that are 0 in `active_codes`, and is invalid once the block is compacted.
    """

    def __init__(self, TidlistBlocks blocks not None, Buffer active_codes not None,
                 size_t block_index):
        cdef size_t code, row, n_codes = 0, n_words = blocks.blocks[block_index].n_words
        cdef const uint32_t* is_active = <uint32_t*>active_codes.data
        cdef Buffer table = Buffer(active_codes.budget, (blocks.n_codes + 1) * sizeof(word*))
        cdef word** tidlists = <word**>table.data
        self.starts = Buffer(active_codes.budget, 64 * n_words * sizeof(uint32_t))
        self.codes = Buffer(active_codes.budget)
        cdef uint32_t* starts = <uint32_t*>self.starts.data
        with nogil:
            blocks.open_block(block_index, tidlists, None)
            for code in range(1, blocks.n_codes + 1):
                if is_active[code]:
                    add_to_rows(tidlists[code], n_words, starts, NULL, code)
            for row in range(64 * n_words):
                n_codes += starts[row] + 1
                starts[row] = n_codes - 1
            self.codes.resize(n_codes * sizeof(uint32_t))
            for code in range(1, blocks.n_codes + 1):
                if is_active[code]:
                    add_to_rows(tidlists[code], n_words, starts, <uint32_t*>self.codes.data, code)
        self.mean_length = n_codes / <double>max(64 * n_words, 1)
