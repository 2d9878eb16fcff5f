"""A superset of the frequent pairs, which prunes the stream as section 6 of the paper proposes."""

cimport cython

from kdci.mining.level_wise.pair_matrix cimport PairMatrix, SplitCounts, get_cell_count
from kdci.runtime.packing cimport Cursor, create_write_cursor, put_bits


@cython.final
cdef class PairFilter:
    """The pairs whose cells in `matrix`, which must cover all columns, reach `min_count`."""

    def __init__(self, PairMatrix matrix not None, uint32_t min_count):
        cdef size_t cell, code, n_words = matrix.n_cells // 64 + 1
        cdef size_t n_codes = matrix.layout.n_columns + 1
        cdef SplitCounts counts = matrix.counts
        cdef uint64_t count, n_pairs = 0, n_passing = 0
        self.buffer = Buffer(matrix.buffer.budget, 8 * n_words + n_codes * sizeof(uint32_t))
        self.count_buffer = Buffer(matrix.buffer.budget, n_codes * sizeof(uint32_t))
        cdef uint64_t* words = <uint64_t*>self.buffer.data
        self.bitmap.layout = matrix.layout
        self.bitmap.words, self.bitmap.min_partners = words, <uint32_t*>(words + n_words)
        # A saturated bucket has at least this count.
        min_count = min(min_count, <uint32_t>0xffff0000U)
        with nogil:
            for cell in range(matrix.n_cells):
                count = get_cell_count(counts, cell)
                n_pairs += count
                if count >= min_count:
                    n_passing += count
                    words[cell // 64] |= <uint64_t>1 << cell % 64
            for code in range(1, n_codes):
                self._count_partners(code)
        self.selectivity = n_passing / <double>max(n_pairs, 1)

    cdef void _count_partners(self, uint32_t first) noexcept nogil:
        cdef PairRow row = get_pair_row(self.bitmap.layout, first)
        cdef uint32_t second, n_columns = self.bitmap.layout.n_columns
        # Testing every pair against hash buckets would be quadratic, so all count as partners.
        cdef uint32_t min_partner = first + 1, n_partners = n_columns - first
        if not self.bitmap.layout.stripe_size:
            min_partner, n_partners = n_columns + 1, 0
            for second in range(first + 1, n_columns + 1):
                if has_pair(&self.bitmap, row, second):
                    min_partner, n_partners = min(min_partner, second), n_partners + 1
        self.bitmap.min_partners[first] = min_partner
        (<uint32_t*>self.count_buffer.data)[first] = n_partners

    @property
    def partner_counts(self):
        """For each code, an upper bound on the number of pairs that start with it."""
        return memoryview(self.count_buffer).cast("I")


def collect_pairs(PairMatrix matrix not None, uint32_t min_count, int item_bits):
    """Return the packed keys and uint32 counts of the pairs of a triangle that reach `min_count`.
    """
    cdef SplitCounts cells = matrix.counts
    cdef size_t cell, first, second, n = 0, n_columns = matrix.layout.n_columns
    cdef Cursor cursor
    for cell in range(matrix.n_cells):
        n += get_cell_count(cells, cell) >= min_count
    cdef Buffer keys = Buffer(matrix.buffer.budget, n * sizeof(uint64_t))
    cdef Buffer counts = Buffer(matrix.buffer.budget, n * sizeof(uint32_t))
    with nogil:
        n = cell = 0
        for first in range(1, n_columns):
            for second in range(first + 1, n_columns + 1):
                if get_cell_count(cells, cell) >= min_count:
                    cursor = create_write_cursor(<uint64_t*>keys.data + n)
                    put_bits(&cursor, first, item_bits)
                    put_bits(&cursor, second, item_bits)
                    (<uint32_t*>counts.data)[n] = get_cell_count(cells, cell)
                    n += 1
                cell += 1
    return keys, counts
