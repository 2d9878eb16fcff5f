"""Merges identical rows of any width, for data whose unweighted tidlists exceed the budget."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from kdci.datatypes.transactions cimport ROW_END, TransactionBatch
from kdci.datatypes.item_table cimport ItemTable
from kdci.mining.depth_first.root cimport MAX_LANES, BitmapRoot
from kdci.mining.tidlist cimport word
from kdci.runtime.intrinsics cimport prefetch, round_up, trailing_zeros
from kdci.runtime.key_counts cimport KeyCounts, add_key, hash_key, get_home_slot, get_slot
from kdci.runtime.locks cimport lock, pthread_mutex_init, pthread_mutex_t, unlock
from kdci.runtime.memory cimport Buffer


cdef enum:
    ROWS_PER_LOCK = 128
    MAX_WEIGHT_BITS = 64


@cython.final
cdef class TransactionDeduplicator(KeyCounts):
    """Counts rows as bitmasks of their columns until the table overflows. `add` is thread-safe."""

    cdef ItemTable item_table
    cdef pthread_mutex_t mutex
    cdef size_t words_by_power[MAX_WEIGHT_BITS]

    def __init__(self, ItemTable item_table not None, size_t capacity):
        super().__init__(item_table.column_buffer.budget, capacity, item_table.n_columns // 64 + 1)
        self.item_table = item_table
        pthread_mutex_init(&self.mutex, NULL)

    def add(self, TransactionBatch batch not None):
        cdef size_t n_words = self.table.n_words, offset = 0, n_rows, i
        cdef Buffer buffer = Buffer(self.buffer.budget, ROWS_PER_LOCK * n_words * sizeof(word))
        cdef word* masks = <word*>buffer.data
        cdef uint64_t hashes[ROWS_PER_LOCK]
        cdef uint32_t code
        cdef const uint64_t[::1] weights = batch.weights
        cdef bint is_weighted = weights is not None
        cdef size_t first_row = 0
        with nogil:
            while offset < batch.length:
                memset(masks, 0, buffer.capacity)
                n_rows = 0
                while offset < batch.length and n_rows < ROWS_PER_LOCK:
                    code = batch.codes[offset]
                    masks[n_rows * n_words + code // 64] |= <word>1 << code % 64
                    n_rows += code == ROW_END
                    offset += 1
                for i in range(n_rows):
                    hashes[i] = hash_key(masks + i * n_words, n_words)
                    prefetch(get_home_slot(&self.table, hashes[i]))
                lock(&self.mutex)
                for i in range(n_rows):
                    if self.table.n_keys <= self.table.capacity:
                        add_key(
                            &self.table, masks + i * n_words, hashes[i],
                            weights[first_row + i] if is_weighted else 1,
                        )
                unlock(&self.mutex)
                first_row += n_rows

    def count_bits(self):
        """Return the tidlist length in bits, with separate words for each power-of-two weight."""
        cdef size_t i, n_words = 0
        cdef uint64_t weight
        memset(self.words_by_power, 0, sizeof(self.words_by_power))
        for i in range(self.table.n_slots):
            weight = get_slot(&self.table, i)[0]
            while weight:
                self.words_by_power[trailing_zeros(weight)] += 1
                weight &= weight - 1
        for i in range(<size_t>MAX_WEIGHT_BITS):
            self.words_by_power[i] = (self.words_by_power[i] + 63) // 64
            n_words += self.words_by_power[i]
        return 64 * n_words

    def build_root(self):
        cdef BitmapRoot root = BitmapRoot(self.item_table, self.count_bits(), 0)
        cdef size_t cursors[MAX_WEIGHT_BITS]
        cdef size_t i, power
        cdef uint64_t weight
        root.shifts = Buffer(self.buffer.budget, round_up(root.stride + 1, MAX_LANES) * 8)
        root.node.shifts = <word*>root.shifts.data
        for power in range(<size_t>MAX_WEIGHT_BITS):
            cursors[power] = 64 * root.n_used_words
            for i in range(self.words_by_power[power]):
                root.node.shifts[root.n_used_words + i] = power
            root.n_used_words += self.words_by_power[power]
        with nogil:
            for i in range(self.table.n_slots):
                weight = get_slot(&self.table, i)[0]
                while weight:
                    power = trailing_zeros(weight)
                    self._set_row_bits(root, get_slot(&self.table, i) + 1, cursors[power])
                    cursors[power] += 1
                    weight &= weight - 1
        root.seal()
        return root

    cdef void _set_row_bits(self, BitmapRoot root, const word* mask, size_t row) noexcept nogil:
        cdef size_t i, code
        cdef word bits
        for i in range(self.table.n_words):
            bits = mask[i]
            while bits:
                code = 64 * i + trailing_zeros(bits)
                if code != ROW_END:
                    (<word*>root.node.columns[code - 1].data)[row // 64] |= <word>1 << row % 64
                bits &= bits - 1
