cimport cython

from kdci.datatypes.item_table cimport ItemTable
from kdci.mining.depth_first.branches cimport Branch
from kdci.mining.depth_first.node cimport SearchNode
from kdci.mining.tidlist cimport word
from kdci.runtime.memory cimport Buffer


cdef enum:
    MAX_LANES = 8  # the root is shared by the builds for all instruction sets
    # From this stride of a branch, a thread claims MAX_LANES words at once, to own a cache line.
    MIN_LINE_CLAIM_STRIDE = 512


cdef class RootDatabase:
    cdef SearchNode node
    cdef Branch* branches  # by column; if not NULL, `node` has neither rows nor tidlists
    cdef readonly ItemTable item_table
    cdef public size_t bytes_per_thread  # the minimum memory of a search thread
    cdef Buffer column_buffer


@cython.final
cdef class BitmapRoot(RootDatabase):
    cdef Buffer bitmaps
    cdef Buffer shifts
    cdef size_t stride
    cdef size_t n_used_words


cdef class Tile:
    cdef Buffer bitmaps
    cdef size_t n_words
    cdef size_t n_rows

    cdef int write_tidlists(self, const word* tidlists, size_t n_words) except -1 nogil
    cdef int flush(self) except -1 nogil
