cimport cython

from kdci.datatypes.item_table cimport ItemTable
from kdci.mining.tidlist cimport word
from kdci.runtime.memory cimport Buffer
from kdci.runtime.spool cimport Spool


cdef struct Block:
    size_t start  # a word index in the root's tidlists, or a byte offset in the spool
    size_t n_words
    size_t n_identical  # leading words that are all ones for every code >= `first_top_code`


@cython.final
cdef class TidlistBlocks:
    cdef readonly ItemTable item_table
    cdef readonly Spool spool  # None when the tidlists are in memory
    cdef readonly size_t n_blocks
    cdef readonly size_t width  # maximum words per tidlist in a block
    cdef size_t first_top_code
    cdef readonly size_t n_codes
    cdef size_t stride
    cdef object root
    cdef word* resident
    cdef Buffer column_map
    cdef Buffer directory
    cdef Block* blocks

    cdef int add_block(self, size_t start, size_t n_words) except -1 nogil
    cdef int open_block(
        self, size_t block_index, word** tidlists, Buffer buffer, size_t first_column=*
    ) except -1 nogil
    cdef int save_block(self, size_t block_index, Buffer buffer) except -1 nogil
