"""Enumerates the k-subsets of each row as a stream of packed keys."""

from libc.string cimport memcpy

from kdci.datatypes.transactions cimport ROW_END, TransactionBatch, get_row_length, sort_into
from kdci.datatypes.item_table cimport ItemTable
from kdci.mining.kps.pair_filter cimport PairBitmap, select_partners
from kdci.runtime.combinations cimport init_combination, advance_combination
from kdci.runtime.intrinsics cimport relaxed_load
from kdci.runtime.key_counts cimport hash_key, get_partition_index
from kdci.runtime.memory cimport reserve_buffer
from kdci.runtime.packing cimport Cursor, put_bits, count_packed_words, create_write_cursor


cdef enum:
    KEY_BATCH_SIZE = 1024
    UNROLL_FACTOR = 8
    HASH_PADDING = 64  # extra hashes that prefetching may read


# The largest k to filter by pairs, which takes k times the memory of a row.
MAX_FILTERED_SIZE = 32


def get_key_word_count(size_t k, int item_bits):
    return count_packed_words(k, item_bits)


def build_recoding(ItemTable item_table not None, required_items):
    """Return a copy of the recoding of `item_table`, with `required_items` mapped to REQUIRED."""
    cdef Buffer recoding = Buffer(
        item_table.column_buffer.budget, item_table.recoding_buffer.capacity
    )
    memcpy(recoding.data, item_table.recoding, recoding.capacity)
    for item in required_items:
        (<uint32_t*>recoding.data)[
            item_table.columns[<size_t>item_table.find_column(item)].data
        ] = REQUIRED
    return recoding


cdef inline size_t recode_row(
    uint32_t* out, const uint32_t* codes, size_t length, const uint32_t* recoding,
    size_t* n_required
) noexcept nogil:
    """Write the items that subsets consist of to `out`, and return their number.

    `out` may alias `codes`. `n_required` receives the number of required items in the row.
    """
    cdef size_t i, n_kept = 0, n_found = 0
    cdef uint32_t code
    for i in range(length):
        code = recoding[codes[i]] if recoding else codes[i]
        out[n_kept] = code
        n_kept += code - 1 < <uint32_t>REQUIRED - 1
        n_found += code == REQUIRED
    n_required[0] = n_found
    return n_kept


def recode_rows(
    TransactionBatch batch not None, Buffer recoding not None, size_t n_required,
    size_t max_row_length
):
    """Recode and sort the rows of `batch`, and keep those with a pair and all required items.

    Drop the rows longer than `max_row_length`, and return their number.
    """
    cdef const uint32_t* codes = batch.codes
    cdef uint32_t* out = batch.codes
    cdef size_t length, n_kept, n_found, n_deferred = 0
    with nogil:
        batch.n_rows = 0
        while codes < batch.codes + batch.length:
            length = get_row_length(codes)
            n_kept = recode_row(out, codes, length, <uint32_t*>recoding.data, &n_found)
            codes += length + 1
            if n_found < n_required or n_kept < 2:
                continue
            if n_kept > max_row_length:
                n_deferred += 1
                continue
            sort_into(out, out, n_kept)
            out[n_kept] = ROW_END
            out += n_kept + 1
            batch.n_rows += 1
        batch.length = out - batch.codes
    return n_deferred


cdef class SubsetStream:
    """Per-thread stream that sends the subsets whose hashes are in `partition` to `counter`.

    Codes are unchanged if `recoding` is None. Rows longer than `max_row_length` are passed to
    `add_long_row`. Subsets with a pair that is not in `pair_filter` are skipped.
    """

    def __init__(
        self, SubsetCounter counter not None, partition, Buffer recoding, size_t max_row_length,
        credits=(0,), PairFilter pair_filter=None
    ):
        cdef size_t i
        budget = counter.buffer.budget
        self.counter = counter
        self.k, self.item_bits = partition.k, partition.item_bits
        if 2 <= self.k <= MAX_FILTERED_SIZE:
            self.pair_filter = pair_filter
        self.partition_index, self.n_partitions = partition.partition_index, partition.n_partitions
        self.n_words = count_packed_words(self.k, self.item_bits)
        self.max_row_length = max_row_length
        self.recoding = recoding
        for i in range(0 if recoding is None else recoding.capacity // sizeof(uint32_t)):
            self.n_required += (<uint32_t*>recoding.data)[i] == REQUIRED
        self.credits = Buffer(budget, len(credits) * sizeof(uint64_t))
        for i, credit in enumerate(credits):
            (<uint64_t*>self.credits.data)[i] = credit
        self.row = Buffer(budget, 1024)
        self.scratch = Buffer(
            budget, (KEY_BATCH_SIZE + HASH_PADDING) * (self.n_words + 1) * 8 + 4 * self.k
        )
        self.indices = <uint32_t*>(self.scratch.data + self.scratch.capacity) - self.k

    def stop(self):
        """Make a concurrent `add_batch` call return early."""
        self.is_stopped = True

    def add_batch(self, TransactionBatch batch not None):
        """Stream the subsets of `batch`, whose rows have stored codes and no duplicate items."""
        cdef const uint32_t* codes = batch.codes
        cdef const uint32_t* recoding = NULL
        cdef uint32_t* row
        cdef uint64_t credit = 0
        cdef size_t length, n_kept, n_required, max_credit_index = self.credits.capacity // 8 - 1
        cdef size_t n_lists = 1 if self.pair_filter is None else self.k
        # A local variable avoids false sharing between the streams of different threads.
        cdef KeyBatch key_batch = KeyBatch(<uint64_t*>self.scratch.data, NULL, 0, 0)
        key_batch.hashes = key_batch.keys + (KEY_BATCH_SIZE + UNROLL_FACTOR + 1) * self.n_words
        if self.recoding is not None:
            recoding = <uint32_t*>self.recoding.data
        with nogil:
            while codes < batch.codes + batch.length:
                length = get_row_length(codes)
                # A row's credit is added only after all of its subsets are enumerated.
                key_batch.credit += credit
                credit = (<uint64_t*>self.credits.data)[min(length, max_credit_index)]
                reserve_buffer(self.row, n_lists * length * sizeof(uint32_t))
                row = <uint32_t*>self.row.data
                n_kept = recode_row(row, codes, length, recoding, &n_required)
                codes += length + 1
                if n_required < self.n_required or n_kept < self.k:
                    continue
                if n_kept > self.max_row_length:
                    self.add_long_row(row, n_kept)
                    continue
                sort_into(row, row, n_kept)
                if self.n_words == 1:
                    self._enumerate_subsets(&key_batch, row, n_kept, 1)
                else:
                    self._enumerate_subsets(&key_batch, row, n_kept, self.n_words)
            key_batch.credit += credit
            self._flush_keys(&key_batch, self.n_words)

    cdef int add_long_row(self, const uint32_t* row, size_t length) except -1 nogil:
        self.n_deferred += 1
        return 0

    cdef inline int _enumerate_subsets(
        self, KeyBatch* key_batch, uint32_t* row, size_t length, size_t n_words
    ) except -1 nogil:
        """Append the k-subsets of `row` to `key_batch`. A constant `n_words` specializes it."""
        cdef size_t start, prefix_length = max(self.k, 1) - 1
        if self.pair_filter is not None:
            return self._enumerate_cliques(key_batch, row, length, n_words)
        # The empty subset is encoded as one item with code 0.
        if self.k == 0:
            row[0], length = 0, 1
        init_combination(self.indices, prefix_length)
        while not relaxed_load(&self.is_stopped):
            start = self.indices[prefix_length - 1] + 1 if prefix_length else 0
            self._append_keys(key_batch, row, start, length, n_words)
            if not advance_combination(self.indices, prefix_length, length - 1):
                break
        return 0

    cdef inline int _enumerate_cliques(
        self, KeyBatch* key_batch, uint32_t* lists, size_t length, size_t n_words
    ) except -1 nogil:
        """Append the k-subsets whose pairs are all in the filter.

        `lists` has k blocks of `length` codes, of which the first is the row. Block d ends with
        the items that can extend the first d items of the prefix.
        """
        cdef PairBitmap bitmap = self.pair_filter.bitmap
        cdef uint32_t* indices = self.indices
        cdef size_t start, end = length, depth = 0, k = self.k
        indices[0] = 0
        while not relaxed_load(&self.is_stopped):
            if end - indices[depth] < k - depth:
                if depth == 0:
                    break
                depth, end = depth - 1, end - length
            else:
                start = select_partners(
                    &bitmap, lists[indices[depth]], lists + end, lists + end + length
                ) - lists
                if end + length - start >= k - depth - 1:
                    if depth + 2 < k:
                        depth, end = depth + 1, end + length
                        indices[depth] = start
                        continue
                    self._append_keys(key_batch, lists, start, end + length, n_words)
            indices[depth] += 1
        return 0

    cdef inline int _append_keys(
        self, KeyBatch* key_batch, const uint32_t* codes, size_t start, size_t end, size_t n_words
    ) except -1 nogil:
        """Append a key for each of codes[start:end], after the prefix that `indices` selects."""
        cdef size_t i, j, lane, n_keys = key_batch.n_keys
        cdef uint64_t* prefix_key = key_batch.keys + (KEY_BATCH_SIZE + UNROLL_FACTOR) * n_words
        cdef uint64_t* keys
        cdef Cursor cursor = create_write_cursor(prefix_key)
        for i in range(max(self.k, 1) - 1):
            put_bits(&cursor, codes[self.indices[i]], self.item_bits)
        put_bits(&cursor, 0, self.item_bits)
        cdef uint64_t last_word = prefix_key[n_words - 1]
        # Write UNROLL_FACTOR keys at a time, since the exit of a short loop is mispredicted.
        while start < end:
            keys = key_batch.keys + n_keys * n_words
            for lane in range(<size_t>UNROLL_FACTOR):
                for j in range(n_words - 1):
                    keys[lane * n_words + j] = prefix_key[j]
                keys[(lane + 1) * n_words - 1] = (
                    last_word | <uint64_t>codes[start + lane] << cursor.n_free
                )
            n_keys += min(end - start, <size_t>UNROLL_FACTOR)
            start += UNROLL_FACTOR
            if n_keys >= KEY_BATCH_SIZE:
                key_batch.n_keys, n_keys = n_keys, 0
                self._flush_keys(key_batch, n_words)
        key_batch.n_keys = n_keys
        return 0

    cdef inline int _flush_keys(self, KeyBatch* key_batch, size_t n_words) except -1 nogil:
        cdef uint64_t* keys = key_batch.keys
        cdef uint64_t* hashes = key_batch.hashes
        cdef size_t i, j, n = key_batch.n_keys
        for i in range(n):
            hashes[i] = hash_key(keys + i * n_words, n_words)
        if self.n_partitions > 1:
            n = 0
            for i in range(key_batch.n_keys):
                for j in range(n_words):
                    keys[n * n_words + j] = keys[i * n_words + j]
                hashes[n] = hashes[i]
                n += get_partition_index(hashes[i], self.n_partitions) == self.partition_index
        self.counter.add_keys(keys, hashes, n)
        self.counter.credit += key_batch.credit
        self.n_streamed += key_batch.n_keys
        key_batch.n_keys = key_batch.credit = 0
        return 0
