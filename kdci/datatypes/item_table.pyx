"""Recodes stored rows by ascending item count, the item order of every miner."""

cimport cython
from libc.stdint cimport UINT32_MAX

from kdci.datatypes.transactions cimport TransactionBatch, recode
from kdci.runtime.memory cimport Budget


@cython.final
cdef class ItemTable:
    """The frequent items of a database, as columns in ascending order of count."""

    def __init__(self, Budget budget not None, size_t max_columns, size_t n_codes):
        self.column_buffer = Buffer(budget, max_columns * sizeof(ItemEntry))
        self.recoding_buffer = Buffer(budget, (n_codes + 1) * sizeof(uint32_t))
        self.columns = <ItemEntry*>self.column_buffer.data
        self.recoding = <uint32_t*>self.recoding_buffer.data
        self.n_codes = n_codes

    cdef void add(self, uint32_t item, uint64_t count, uint32_t code) noexcept nogil:
        self.columns[self.n_columns] = ItemEntry(
            item, min(count, <uint64_t>UINT32_MAX), count, code
        )
        self.n_entries += self.columns[self.n_columns].row_count
        self.n_columns += 1

    cdef void finalize(self) noexcept nogil:
        sort_columns(self.columns + self.n_eliminated, self.n_columns - self.n_eliminated)
        self._build_recoding()

    cdef void _build_recoding(self) noexcept nogil:
        cdef size_t i
        for i in range(self.n_columns):
            self.recoding[self.columns[i].data] = i + 1

    @property
    def children(self):
        """The columns that are not eliminated, each of which starts a search branch."""
        return range(self.n_eliminated, self.n_columns)

    @property
    def recoding_size(self):
        return self.recoding_buffer.capacity

    @property
    def max_item_count(self):
        return self.columns[self.n_columns - 1].count if self.n_columns else 0

    def get_item(self, size_t column):
        return self.columns[column].item

    def get_count(self, size_t column):
        return self.columns[column].count

    def get_counts_by_item(self):
        """Return the counts indexed by item. The table must contain every item."""
        counts = [0] * self.n_columns
        cdef ItemEntry column
        for column in self.columns[:self.n_columns]:
            counts[column.item] = column.count
        return counts

    def get_code(self, size_t column):
        return self.columns[column].data

    def find_column(self, uint32_t item):
        cdef size_t column
        for column in range(self.n_columns):
            if self.columns[column].item == item:
                return column
        return None

    def select(self, size_t min_count, without=()):
        """Return a table of the columns with at least `min_count`, except the items `without`."""
        cdef ItemTable selected = ItemTable(self.column_buffer.budget, self.n_columns, self.n_codes)
        cdef ItemEntry column
        for column in self.columns[:self.n_columns]:
            if column.count >= min_count and not (without and column.item in without):
                selected.add(column.item, column.count, column.data)
        selected._build_recoding()
        return selected

    def move_items_last(self, Buffer marked not None):
        """Move each item whose byte in `marked` is nonzero to the end."""
        move_marked_last(self.columns, self.n_columns, marked.data)
        self._build_recoding()

    def has_covering_eliminated_item(self, size_t n_rows):
        """Return whether an eliminated item occurs in all `n_rows` transactions."""
        return any([self.columns[i].count == n_rows for i in range(self.n_eliminated)])

    def map_columns_to(self, ItemTable other not None):
        """Return a uint32 map from 1-based columns to those of the subset `other`, or to 0."""
        cdef Budget budget = self.column_buffer.budget
        cdef size_t i, n_items = 0
        for i in range(self.n_columns):
            n_items = max(n_items, self.columns[i].item + 1)
        cdef Buffer by_item = Buffer(budget, n_items * sizeof(uint32_t))
        cdef Buffer mapping = Buffer(budget, (self.n_columns + 1) * sizeof(uint32_t))
        for i in range(other.n_columns):
            (<uint32_t*>by_item.data)[other.columns[i].item] = i + 1
        for i in range(self.n_columns):
            (<uint32_t*>mapping.data)[i + 1] = (<uint32_t*>by_item.data)[self.columns[i].item]
        return mapping

    def apply(self, TransactionBatch batch not None):
        batch.drop_rows_that_become_empty(self.recoding)
        with nogil:
            batch.n_rows = 0
            batch.length = recode(
                batch.codes, batch.codes, batch.length, self.recoding, &batch.n_rows
            )

    def remove_perfect_extensions(self, size_t n_rows):
        """Remove and return the items that occur in all `n_rows` transactions."""
        items = []
        while (
            self.n_columns > self.n_eliminated and self.columns[self.n_columns - 1].count == n_rows
        ):
            self.n_columns -= 1
            self.n_entries -= self.columns[self.n_columns].row_count
            self.recoding[self.columns[self.n_columns].data] = 0
            items.append(self.columns[self.n_columns].item)
        return items


def create_item_table(Budget budget not None, counts, size_t first_code):
    """Return a table of the items with nonzero `counts`. An item's code is `first_code` + item."""
    cdef ItemTable item_table = ItemTable(budget, len(counts), first_code + len(counts))
    for item, count in enumerate(counts):
        if count:
            item_table.add(item, count, first_code + item)
    item_table.finalize()
    return item_table
