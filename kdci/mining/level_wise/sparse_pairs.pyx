"""Counts only the pairs that occur, one first item at a time, from its occurrences in the rows."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from kdci.datatypes.item_table cimport ItemTable
from kdci.datatypes.transactions cimport ROW_END, TransactionBatch, TransactionStore
from kdci.mining.level_wise.candidates cimport Candidate, Candidates, close_prefix_class
from kdci.runtime.intrinsics cimport atomic_add, prefetch
from kdci.runtime.memory cimport Buffer
from kdci.runtime.sorting cimport sort


cdef enum:
    PREFETCH_DISTANCE = 8


cdef struct FirstItem:
    uint32_t start  # the index of its first occurrence
    uint32_t n_pairs  # at most the number of codes in the rows


@cython.final
cdef class PairOccurrences:
    """Sorted `rows`, indexed by the items with a column in [start, end).

    `rows` must have fewer than 2^32 codes.
    """

    cdef ItemTable item_table
    cdef size_t start
    cdef size_t end
    cdef Buffer codes
    cdef size_t n_codes
    cdef Buffer items  # a FirstItem for each column from `start` to `end`, inclusive
    cdef Buffer positions  # for each occurrence, the position of the next code in `codes`

    def __init__(self, ItemTable item_table not None, TransactionStore rows not None, size_t start,
                 size_t end):
        budget = item_table.column_buffer.budget
        self.item_table, self.start, self.end = item_table, start, end
        self.codes = Buffer(budget, rows.n_codes * sizeof(uint32_t))
        self.items = Buffer(budget, (end - start + 1) * sizeof(FirstItem))
        self.positions = Buffer(budget)

    def add_batch(self, TransactionBatch batch not None):
        """Copy a batch of `rows`. Thread-safe."""
        with nogil:
            memcpy(
                <uint32_t*>self.codes.data + atomic_add(&self.n_codes, batch.length), batch.codes,
                batch.length * sizeof(uint32_t),
            )

    def build_index(self):
        cdef const uint32_t* codes = <uint32_t*>self.codes.data
        cdef FirstItem* items = <FirstItem*>self.items.data
        cdef uint32_t* positions
        cdef size_t i, index, suffix_length = 0, n_items = self.end - self.start
        with nogil:
            for i in reversed(range(self.n_codes)):
                index = codes[i] - 1 - self.start
                if index < n_items and suffix_length and codes[i] != ROW_END:
                    items[index].start += 1
                    items[index].n_pairs += suffix_length
                suffix_length = (suffix_length + 1) * (codes[i] != ROW_END)
            for index in range(n_items):
                items[index + 1].start += items[index].start
            self.positions.resize((items[n_items].start + PREFETCH_DISTANCE) * sizeof(uint32_t))
            positions = <uint32_t*>self.positions.data
            for i in reversed(range(1, self.n_codes)):
                index = codes[i - 1] - 1 - self.start
                if index < n_items and codes[i - 1] != ROW_END and codes[i] != ROW_END:
                    items[index].start -= 1
                    positions[items[index].start] = i

    def iter_tasks(self, uint32_t min_count, size_t max_bytes):
        """Yield (start, end, max_pairs): columns whose frequent pairs take up to about `max_bytes`.
        """
        cdef const FirstItem* items = <FirstItem*>self.items.data
        cdef size_t column, max_pairs = 0, start = self.start
        for column in range(self.start, self.end):
            max_pairs += min(
                items[column - self.start].n_pairs // min_count,
                self.item_table.n_columns - column,
            )
            if max_pairs * sizeof(Candidate) >= max_bytes or column + 1 == self.end:
                yield start, column + 1, max_pairs
                start, max_pairs = column + 1, 0


@cython.final
cdef class SparsePairCounter:
    """One thread's counters for the second items."""

    cdef PairOccurrences occurrences
    cdef uint32_t min_count
    cdef Buffer counts
    # Counts are relative to `base`, so that raising it clears them all.
    cdef uint32_t base
    cdef Buffer frequent_codes

    def __init__(self, PairOccurrences occurrences not None, uint32_t min_count):
        cdef size_t size = (occurrences.item_table.n_columns + 1) * sizeof(uint32_t)
        self.occurrences, self.min_count = occurrences, min_count
        self.counts = Buffer(occurrences.codes.budget, size)
        self.frequent_codes = Buffer(occurrences.codes.budget, size)

    def collect_frequent(self, Candidates out not None, task):
        """Fill `out` with the frequent pairs of a task from `PairOccurrences.iter_tasks`."""
        cdef size_t i, column, start, end, max_pairs, n_frequent
        cdef const uint32_t* counts = <uint32_t*>self.counts.data
        cdef uint32_t* codes = <uint32_t*>self.frequent_codes.data
        cdef uint32_t prefix[16]
        start, end, max_pairs = task
        with nogil:
            out.reset(2, min(end - start, max_pairs), max_pairs)
            for column in range(start, end):
                n_frequent = self._count_second_items(column)
                sort(codes, codes + n_frequent)
                for i in range(n_frequent):
                    out.entries[out.n_candidates + i] = Candidate(
                        codes[i], counts[codes[i]] - self.base,
                        self.occurrences.item_table.columns[column].count, 2,
                    )
                out.n_candidates += n_frequent
                prefix[0] = column + 1
                close_prefix_class(out, prefix)
                self.base += self._get_item(column + 1).start - self._get_item(column).start

    cdef inline const FirstItem* _get_item(self, size_t column) noexcept nogil:
        return <FirstItem*>self.occurrences.items.data + (column - self.occurrences.start)

    cdef size_t _count_second_items(self, size_t column) noexcept nogil:
        """Fill `frequent_codes` for the first item `column`, and return their number.

        `base` cannot overflow, since it is at most the number of occurrences.
        """
        cdef const uint32_t* codes = <uint32_t*>self.occurrences.codes.data
        cdef const uint32_t* positions = <uint32_t*>self.occurrences.positions.data
        cdef const uint32_t* second
        cdef uint32_t* counts = <uint32_t*>self.counts.data
        cdef uint32_t* frequent_codes = <uint32_t*>self.frequent_codes.data
        cdef uint32_t code, count, base = self.base, min_count = self.min_count
        cdef size_t i, n_frequent = 0
        for i in range(self._get_item(column).start, self._get_item(column + 1).start):
            prefetch(codes + positions[i + PREFETCH_DISTANCE])
            second = codes + positions[i]
            while second[0] != ROW_END:
                code = frequent_codes[n_frequent] = second[0]
                count = counts[code] = max(counts[code], base) + 1
                n_frequent += count - base == min_count
                second += 1
        return n_frequent
