"""Counts the transactions that contain each code, and deduplicates the codes of each row."""

cimport cython

from kdci.datatypes.transactions cimport ROW_END, TransactionBatch
from kdci.datatypes.vocabulary cimport FIRST_CODE
from kdci.runtime.memory cimport Budget


cdef size_t count_codes(
    ItemCounter* counters, uint32_t* codes, size_t length, uint32_t* next_row
) noexcept nogil:
    """Count `codes`, drop duplicates and empty rows, and return the new length."""
    cdef uint32_t code, row = next_row[0], previous = ROW_END
    cdef size_t i, n_kept = 0
    cdef bint is_new, ends_row
    # Most data has nothing to drop. Up to the first such code, a shorter loop suffices.
    counters[ROW_END].last_row = row - 1
    while n_kept < length:
        code = codes[n_kept]
        if counters[code].last_row == row or code | previous == ROW_END:
            break
        counters[code].last_row = row
        counters[code].count += 1
        row += code == ROW_END
        previous = code
        n_kept += 1
    counters[ROW_END].last_row = row
    for i in range(n_kept, length):
        code = codes[i]
        ends_row = (code == ROW_END) & (previous != ROW_END)
        row += ends_row
        # ROW_END is marked with the next row, so it is new only after a non-empty row.
        is_new = counters[code].last_row != row
        counters[code].last_row = row
        counters[code].count += is_new
        codes[n_kept] = code
        n_kept += is_new
        previous = code
    next_row[0] = row
    return n_kept


@cython.final
cdef class ItemCounts:
    """One thread's transaction count for each item code."""

    def __init__(self, Budget budget not None):
        self.buffer = Buffer(budget)
        self.row = 1

    cdef int reserve_codes(self, size_t n_codes) except -1 nogil:
        self.buffer.reserve(n_codes * sizeof(ItemCounter))
        self.counters = <ItemCounter*>self.buffer.data
        self.n_codes = max(self.n_codes, n_codes)
        return 0

    def count_batch(self, TransactionBatch batch not None, size_t n_codes):
        """Count `batch`, whose codes are below `n_codes`; drop duplicate codes and empty rows."""
        batch.drop_rows_that_become_empty(NULL)
        cdef uint32_t first_row = self.row
        with nogil:
            self.reserve_codes(n_codes)
            batch.length = count_codes(self.counters, batch.codes, batch.length, &self.row)
        batch.n_rows = self.row - first_row

    def add(self, others):
        cdef ItemCounts other
        cdef size_t code
        for other in others:
            with nogil:
                self.reserve_codes(other.n_codes)
                for code in range(other.n_codes):
                    self.counters[code].count += other.counters[code].count

    def count_frequent(self, uint32_t min_count):
        """Return the number of items that occur in at least `min_count` transactions."""
        cdef size_t code, n = 0
        for code in range(FIRST_CODE, self.n_codes):
            n += self.counters[code].count >= min_count
        return n

    def get_count(self, size_t code):
        return self.counters[code].count if code < self.n_codes else 0

    def reset_count(self, size_t code):
        self.counters[code].count = 0

    def get_count_at_rank(self, size_t rank):
        """Return the `rank`-th largest count, 1-based, or 0 if there are fewer items."""
        cdef size_t middle, low = 0, high = self.get_max_count()
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.count_frequent(middle) >= rank else (low, middle - 1)
        return low

    def get_max_count(self):
        cdef size_t code
        cdef uint32_t count = 0
        for code in range(FIRST_CODE, self.n_codes):
            count = max(count, self.counters[code].count)
        return count
