cimport cython
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memmove

from kdci.runtime.intrinsics cimport VECTOR_BATCH, rank_batch, trailing_zeros, match_zero_codes
from kdci.runtime.memory cimport Buffer
from kdci.runtime.sorting cimport sort
from kdci.runtime.spool cimport SegmentList


cdef enum:
    # The sentinel after each row; item codes start at 1. It keeps hot loops flat, whereas an inner
    # loop per row would mispredict its exit.
    ROW_END = 0


ctypedef bint (*RowPredicate)(const uint32_t* row, size_t length, size_t argument) noexcept nogil


@cython.final
cdef class TransactionBatch:
    cdef uint32_t* codes
    cdef readonly size_t length
    cdef readonly size_t n_rows
    cdef Buffer code_buffer
    cdef Buffer packed_buffer  # the codes at their stored width
    cdef Buffer unknown  # the label of each UNKNOWN code
    cdef readonly size_t unknown_size

    # Optional numpy arrays with one element for each row.
    cdef public object ids
    cdef public object weights
    cdef public object strata

    cdef int reserve(self, size_t length) except -1 nogil
    cdef int filter_rows(self, RowPredicate predicate, size_t argument) except -1
    cdef int drop_rows_that_become_empty(self, const uint32_t* recoding) except -1


@cython.final
cdef class TransactionStore(SegmentList):
    cdef readonly size_t n_rows
    cdef readonly size_t n_codes  # row ends included
    cdef readonly size_t max_segment_length
    cdef readonly unsigned width  # the maximum bytes per code of any segment

    cdef int _add_packed(
        self, const void* data, size_t length, unsigned width, size_t n_rows
    ) except -1 nogil


cdef inline size_t recode(
    uint32_t* out, const uint32_t* codes, size_t length, const uint32_t* recoding, size_t* n_rows
) noexcept nogil:
    """Map the codes, drop those that map to 0 and the rows left empty, and return the new length.

    `out` may be `codes`. Adds the rows that remain to `n_rows`.
    """
    cdef size_t i, n = 0, rows = 0
    cdef uint32_t code, mapped
    for i in range(length):
        code = codes[i]
        mapped = recoding[code]
        out[n] = mapped
        n += (mapped != 0) | (code == ROW_END)
    # A separate loop, since a fused one would add the row state to the dependency chain.
    length, n, code = n, 0, ROW_END
    for i in range(length):
        mapped = out[i]
        out[n] = mapped
        n += (mapped | code) != ROW_END
        rows += (mapped == ROW_END) & (code != ROW_END)
        code = mapped
    n_rows[0] += rows
    return n


cdef enum:
    # Rank sort is quadratic but branchless, and is faster than std::sort up to about this length.
    MAX_RANK_SORT_LENGTH = 192


cdef inline void sort_into(uint32_t* out, const uint32_t* codes, size_t length) noexcept nogil:
    """Sort distinct `codes` into `out`, which may alias them. Reads up to 16 codes past the end."""
    cdef int32_t copied[MAX_RANK_SORT_LENGTH]
    cdef int32_t ranks[VECTOR_BATCH]
    cdef const int32_t* unsorted = <int32_t*>codes
    cdef size_t start, i
    if length > MAX_RANK_SORT_LENGTH:
        memmove(out, codes, length * sizeof(uint32_t))
        sort(out, out + length)
        return
    if out == codes:
        for start in range(0, length, 16):
            memcpy(copied + start, codes + start, sizeof(ranks))
        unsorted = copied
    for start in range(0, length, 16):
        rank_batch(ranks, unsorted + start, unsorted, length)
        for i in range(min(16, length - start)):
            out[ranks[i]] = unsorted[start + i]


cdef inline size_t get_row_length(const uint32_t* row) noexcept nogil:
    cdef size_t length = 0
    cdef uint32_t ends = match_zero_codes(row)
    while not ends:
        length += 16
        ends = match_zero_codes(row + length)
    return length + trailing_zeros(ends)


cdef inline void sort_rows(uint32_t* codes, size_t length) noexcept nogil:
    cdef size_t n, start = 0
    while start < length:
        n = get_row_length(codes + start)
        sort_into(codes + start, codes + start, n)
        start += n + 1
