"""Accumulates the count of each item and the size of its projected database."""

cimport cython
from libc.stdint cimport uint32_t

from kdci.datatypes.transactions cimport TransactionBatch, get_row_length


@cython.final
cdef class ItemStatistics:
    """One thread's statistics on rows whose codes are the columns of `item_table`, plus 1.

    An item's projected database has complete rows if `whole_rows` is set. Otherwise it has the
    suffixes that start at the item and have at least `min_length` items.
    """

    def __init__(self, ItemTable item_table not None, size_t min_length=2, bint whole_rows=False):
        self.item_table = item_table
        self.min_length = min_length
        self.whole_rows = whole_rows
        self.buffer = Buffer(
            item_table.column_buffer.budget, (item_table.n_columns + 1) * sizeof(ItemTotals)
        )
        self.totals = <ItemTotals*>self.buffer.data

    def add(self, TransactionBatch batch not None):
        cdef const uint32_t* codes = batch.codes
        cdef size_t i, length, suffix_length = 0
        with nogil:
            if self.whole_rows:
                while codes < batch.codes + batch.length:
                    length = get_row_length(codes)
                    for i in range(length):
                        self.totals[codes[i]].count += 1
                        self.totals[codes[i]].projected_size += length + 1
                    codes += length + 1
            else:
                for i in reversed(range(batch.length)):
                    suffix_length = (suffix_length + 1) * (codes[i] != 0)
                    self.totals[codes[i]].count += 1
                    self.totals[codes[i]].projected_size += (
                        (suffix_length + 1) * (suffix_length >= self.min_length)
                    )

    def merge(self, ItemStatistics other not None):
        cdef size_t code
        for code in range(self.item_table.n_columns + 1):
            self.totals[code].count += other.totals[code].count
            self.totals[code].projected_size += other.totals[code].projected_size

    @property
    def projected_size(self):
        return self.get_projected_size(0, self.item_table.n_columns)

    def get_count(self, size_t column):
        return self.totals[column + 1].count

    cpdef size_t get_projected_size(self, size_t start, size_t end):
        cdef size_t column, projected_size = 0
        for column in range(start, end):
            projected_size += self.totals[column + 1].projected_size
        return projected_size

    def select_frequent(self, size_t min_count):
        """Return an ItemTable of the columns that reach `min_count` in these rows."""
        cdef ItemTable selected = ItemTable(
            self.buffer.budget, self.item_table.n_columns, self.item_table.n_columns
        )
        add_frequent_items(selected, self, 0, self.item_table.n_columns, min_count)
        selected.finalize()
        return selected

    def select_extensions(self, size_t column, size_t min_count, bint tracks_eliminated_items):
        """Return an ItemTable of the frequent extensions of `column`.

        The rows added must be those that contain `column`.
        """
        cdef ItemTable selected = ItemTable(
            self.buffer.budget, self.item_table.n_columns, self.item_table.n_columns
        )
        add_frequent_items(selected, self, 0, column if tracks_eliminated_items else 0, min_count)
        selected.n_eliminated = selected.n_columns
        add_frequent_items(selected, self, column + 1, self.item_table.n_columns, min_count)
        selected.finalize()
        return selected


cdef void add_frequent_items(
    ItemTable selected, ItemStatistics statistics, size_t start, size_t end, size_t min_count
) noexcept nogil:
    cdef size_t column
    for column in range(start, end):
        if statistics.totals[column + 1].count >= min_count:
            selected.add(
                statistics.item_table.columns[column].item,
                statistics.totals[column + 1].count,
                column + 1,
            )
