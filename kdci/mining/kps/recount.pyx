"""Collects the candidates from the KPS counters, and counts them exactly."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.transactions cimport sort_into
from kdci.datatypes.item_table cimport ItemTable
from kdci.mining.kps.counter cimport KpsCounter, SubsetCounter, find_counter, get_slot_key
from kdci.mining.kps.pair_filter cimport PairFilter
from kdci.mining.kps.stream cimport REQUIRED, SubsetStream
from kdci.results.emitter cimport Emitter, Miner
from kdci.results.scheduler cimport Task
from kdci.runtime.intrinsics cimport prefetch
from kdci.runtime.key_counts cimport (
    KeyCounts,
    HashTable,
    add_key,
    find_slot,
    hash_key,
    get_home_slot,
    get_slot,
)
from kdci.runtime.memory cimport Buffer
from kdci.runtime.packing cimport (
    Cursor, count_packed_words, create_read_cursor, create_write_cursor, get_values, put_values
)


cdef enum:
    PREFETCH_DISTANCE = 16
    MAX_CACHED_KEYS = 1 << 14


cdef uint64_t get_merged_count(
    const HashTable* tables, size_t n_tables, size_t table_index, uint64_t count_mask,
    const uint64_t* key
) noexcept nogil:
    """Return the key's total count, or 0 if a table before `table_index` also contains it."""
    cdef uint64_t count, total = 0, key_hash = hash_key(key, max(tables.n_words, 1))
    cdef size_t i
    for i in range(n_tables):
        count = find_counter(tables + i, count_mask, key, key_hash)[0] & count_mask
        if count and i < table_index:
            return 0
        total += count
    return total


def collect_candidates(list counters not None, uint64_t min_stored_count):
    """Return the keys whose total count in `counters` reaches `min_stored_count`, and those counts.
    """
    cdef size_t table_index, i, n_tables = len(counters), n_keys = 0
    cdef KpsCounter first = counters[0]
    budget = first.buffer.budget
    cdef Buffer directory = Buffer(budget, n_tables * sizeof(HashTable))
    cdef Buffer keys = Buffer(budget), counts = Buffer(budget)
    cdef uint64_t count, packed_key
    cdef const uint64_t* key
    cdef HashTable* tables = <HashTable*>directory.data
    cdef const uint64_t* slot
    cdef bint is_copy_pass
    for i in range(n_tables):
        tables[i] = (<KeyCounts?>counters[i]).table
    cdef size_t key_size = first.n_words * sizeof(uint64_t)
    for is_copy_pass in (False, True):
        with nogil:
            keys.resize(n_keys * key_size)
            counts.resize(n_keys * sizeof(uint32_t))
            n_keys = 0
            for table_index in range(n_tables):
                for i in range(tables[table_index].n_slots):
                    slot = get_slot(tables + table_index, i)
                    if not slot[0]:
                        continue
                    key = get_slot_key(tables, first.count_mask, slot, &packed_key)
                    count = get_merged_count(tables, n_tables, table_index, first.count_mask, key)
                    if count >= min_stored_count:
                        if is_copy_pass:
                            memcpy(keys.data + n_keys * key_size, key, key_size)
                            (<uint32_t*>counts.data)[n_keys] = count
                        n_keys += 1
    return keys, counts


@cython.final
cdef class CandidateTable(KeyCounts):
    """The subsets to count exactly, as packed keys of the column codes of `item_table`."""

    cdef ItemTable item_table
    cdef size_t k
    cdef int item_bits
    cdef Buffer recoding  # maps items that occur in no candidate to 0

    def __init__(
        self, const unsigned char[::1] keys not None, partition, ItemTable item_table not None,
        Buffer recoding not None, int raw_bits=0
    ):
        """If `raw_bits` is nonzero, `keys` contains stored item codes of that bit width."""
        self.item_table, self.k, self.item_bits = item_table, partition.k, partition.item_bits
        cdef int source_bits = raw_bits or self.item_bits
        cdef size_t i, j, key_size = 8 * count_packed_words(self.k, source_bits)
        cdef size_t n_words = count_packed_words(self.k, self.item_bits)
        cdef size_t n_keys = keys.shape[0] // key_size
        # Most lookups miss, and each collision costs a mispredicted branch, so oversize the table.
        super().__init__(
            recoding.budget, max(n_keys, min(16 * n_keys, <size_t>MAX_CACHED_KEYS)), n_words
        )
        cdef Buffer scratch = Buffer(recoding.budget, 8 * n_words + 4 * self.k)
        cdef uint64_t* key = <uint64_t*>scratch.data
        cdef uint32_t* codes = <uint32_t*>(key + n_words)
        cdef Cursor cursor
        cdef bint is_frequent
        self.recoding = Buffer(recoding.budget, recoding.capacity)
        cdef uint32_t* new_recoding = <uint32_t*>self.recoding.data
        with nogil:
            for i in range(recoding.capacity // sizeof(uint32_t)):
                new_recoding[i] = REQUIRED if (<uint32_t*>recoding.data)[i] == REQUIRED else 0
            for i in range(n_keys):
                cursor = create_read_cursor(<uint64_t*>&keys[i * key_size])
                get_values(&cursor, codes, self.k, source_bits)
                is_frequent = True
                for j in range(self.k if raw_bits else 0):
                    codes[j] = item_table.recoding[codes[j]]
                    is_frequent &= codes[j] != 0
                if is_frequent:
                    sort_into(codes, codes, self.k)
                    cursor = create_write_cursor(key)
                    put_values(&cursor, codes, self.k, self.item_bits)
                    add_key(&self.table, key, hash_key(key, n_words), 1)
                    for j in range(self.k):
                        new_recoding[item_table.columns[codes[j] - 1].data] = codes[j]

    @property
    def n_slots(self):
        return self.table.n_slots

    cdef inline void unpack_codes(self, size_t index, uint32_t* codes) noexcept nogil:
        cdef Cursor cursor = create_read_cursor(get_slot(&self.table, index) + 1)
        get_values(&cursor, codes, self.k, self.item_bits)


@cython.final
cdef class Recounter(SubsetCounter):
    """Per-thread counts, indexed by slot of the shared `candidates` table."""

    cdef CandidateTable candidates
    cdef uint32_t* counts

    def __init__(self, CandidateTable candidates not None):
        self.candidates = candidates
        self.table = candidates.table
        self.buffer = Buffer(candidates.buffer.budget, self.table.n_slots * sizeof(uint32_t))
        self.counts = <uint32_t*>self.buffer.data

    @property
    def slot_counts(self):
        """One uint32 per slot. Tables built from the same key sequence have the same slots."""
        return self.buffer

    def merge_counts(self, const unsigned char[::1] slot_counts not None):
        cdef size_t i
        for i in range(min(self.table.n_slots, <size_t>slot_counts.shape[0] // 4)):
            self.counts[i] += (<uint32_t*>&slot_counts[0])[i]

    def collect_counts(self):
        """Return the candidates' keys and their counts."""
        cdef size_t i, n = 0, key_size = self.table.n_words * sizeof(uint64_t)
        cdef Buffer keys = Buffer(self.buffer.budget, self.table.n_keys * key_size)
        cdef Buffer counts = Buffer(self.buffer.budget, self.table.n_keys * sizeof(uint32_t))
        for i in range(self.table.n_slots):
            if get_slot(&self.table, i)[0]:
                memcpy(keys.data + n * key_size, get_slot(&self.table, i) + 1, key_size)
                (<uint32_t*>counts.data)[n] = self.counts[i]
                n += 1
        return keys, counts

    cdef int add_keys(self, const uint64_t* keys, const uint64_t* hashes, size_t n) except -1 nogil:
        if self.table.n_words == 1:
            count_keys(self.table, self.counts, keys, hashes, n, 1)
        else:
            count_keys(self.table, self.counts, keys, hashes, n, self.table.n_words)
        return 0


cdef inline void count_keys(
    HashTable table, uint32_t* counts, const uint64_t* keys, const uint64_t* hashes, size_t n,
    size_t n_words
) noexcept nogil:
    """Increment each key's slot. A miss increments an empty slot, whose count is never read."""
    cdef size_t i
    cdef const uint64_t* slot
    table.n_words = n_words
    for i in range(n):
        prefetch(get_home_slot(&table, hashes[i + PREFETCH_DISTANCE]))
        slot = find_slot(&table, keys + i * n_words, hashes[i])
        counts[<size_t>(slot - table.slots) // (n_words + 1)] += 1


@cython.final
cdef class RecountStream(SubsetStream):
    """Tests each candidate against a long row instead of enumerating the row's subsets."""

    cdef Recounter recounter
    cdef Buffer is_present

    def __init__(
        self, Recounter recounter not None, partition, size_t max_row_length, PairFilter pair_filter
    ):
        super().__init__(
            recounter, partition, recounter.candidates.recoding, max_row_length,
            pair_filter=pair_filter,
        )
        self.recounter = recounter
        self.is_present = Buffer(
            self.recoding.budget, recounter.candidates.item_table.n_columns + 1
        )

    cdef int add_long_row(self, const uint32_t* row, size_t length) except -1 nogil:
        cdef size_t i, j
        cdef bint is_subset
        cdef uint32_t* counts = self.recounter.counts
        for i in range(length):
            self.is_present.data[row[i]] = True
        for i in range(0 if self.is_stopped else self.recounter.table.n_slots):
            if get_slot(&self.recounter.table, i)[0]:
                self.recounter.candidates.unpack_codes(i, self.indices)
                is_subset = True
                for j in range(self.k):
                    is_subset &= self.is_present.data[self.indices[j]]
                counts[i] += is_subset
        for i in range(length):
            self.is_present.data[row[i]] = False
        return 0


@cython.final
cdef class CandidateEmitter(Miner):
    """Emits the frequent `candidates` in a single task, each extended by `required_items`."""

    cdef Buffer keys
    cdef Buffer counts
    cdef size_t k
    cdef int item_bits
    cdef ItemTable item_table
    cdef size_t n_required

    def __init__(
        self, Emitter emitter not None, candidates, ItemTable item_table not None, required_items
    ):
        super().__init__(emitter)
        self.keys, self.counts, self.item_table = candidates.keys, candidates.counts, item_table
        self.k, self.item_bits = candidates.partition.k, candidates.partition.item_bits
        for item in required_items:
            emitter.items[self.n_required] = item
            self.n_required += 1

    cdef int run(self, Task* task) except -1 nogil:
        cdef uint32_t* items = self.emitter.items + self.n_required
        cdef size_t i, j, n_words = count_packed_words(self.k, self.item_bits)
        cdef const uint32_t* counts = <uint32_t*>self.counts.data
        cdef Cursor cursor
        for i in range(self.counts.capacity // sizeof(uint32_t)):
            if counts[i] >= self.emitter.min_count:
                cursor = create_read_cursor(<uint64_t*>self.keys.data + i * n_words)
                get_values(&cursor, items, self.k, self.item_bits)
                for j in range(self.k):
                    items[j] = self.item_table.columns[items[j] - 1].item
                self.emitter.emit_itemset(self.emitter.items, self.n_required + self.k, counts[i])
        return 0
