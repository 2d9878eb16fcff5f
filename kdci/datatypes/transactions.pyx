"""Batches of encoded transactions, and the store that retains them for later scans."""

cimport cython
from libc.stdint cimport uint8_t, uint16_t

from kdci.runtime.intrinsics cimport load64, mix_bits
from kdci.runtime.locks cimport lock, unlock
from kdci.runtime.memory cimport Budget

ctypedef fused stored_code:
    uint8_t
    uint16_t
    uint32_t


cdef void pack(stored_code* out, const uint32_t* codes, size_t length) noexcept nogil:
    cdef size_t i
    for i in range(length):
        out[i] = <stored_code>codes[i]


cdef void unpack(uint32_t* out, const stored_code* codes, size_t length) noexcept nogil:
    cdef size_t i
    for i in range(length):
        out[i] = codes[i]


cdef struct Sample:
    const uint32_t* codes
    size_t seed
    size_t step


cdef bint is_sampled(const uint32_t* row, size_t length, size_t argument) noexcept nogil:
    cdef const Sample* sample = <Sample*>argument
    return mix_bits(row - sample.codes + sample.seed) % sample.step == 0


cdef bint has_min_length(const uint32_t* row, size_t length, size_t min_length) noexcept nogil:
    return length >= min_length


cdef bint contains_code(const uint32_t* row, size_t length, size_t code) noexcept nogil:
    cdef size_t i
    cdef bint found = False
    for i in range(length):
        found |= row[i] == code
    return found


cdef bint has_recoded_item(const uint32_t* row, size_t length, size_t recoding) noexcept nogil:
    cdef size_t i
    for i in range(length):
        if (<uint32_t*>recoding)[row[i]]:
            return True
    return False


@cython.final
cdef class TransactionBatch:
    """Complete, non-empty rows of item codes, each terminated by ROW_END."""

    def __init__(self, Budget budget not None):
        self.code_buffer = Buffer(budget)
        self.packed_buffer = Buffer(budget)
        self.unknown = Buffer(budget)
        self.codes = <uint32_t*>self.code_buffer.data

    cdef int reserve(self, size_t length) except -1 nogil:
        self.code_buffer.reserve(length * sizeof(uint32_t))
        self.codes = <uint32_t*>self.code_buffer.data
        return 0

    def sort(self):
        """Sort each row."""
        with nogil:
            sort_rows(self.codes, self.length)

    cdef int filter_rows(self, RowPredicate predicate, size_t argument) except -1:
        """Keep the rows that satisfy `predicate`, with their ids, weights and strata."""
        cdef size_t length, start = 0, end = 0, row_index = 0
        self.packed_buffer.reserve(self.length)
        cdef char* is_kept = self.packed_buffer.data
        with nogil:
            self.n_rows = 0
            while start < self.length:
                length = get_row_length(self.codes + start)
                is_kept[row_index] = predicate(self.codes + start, length, argument)
                if is_kept[row_index]:
                    memmove(self.codes + end, self.codes + start, (length + 1) * sizeof(uint32_t))
                    end += length + 1
                    self.n_rows += 1
                start += length + 1
                row_index += 1
        self.length = end
        mask = memoryview(self.packed_buffer)[:row_index].cast("?")
        self.ids, self.weights, self.strata = [
            column if column is None else column.compress(mask)
            for column in (self.ids, self.weights, self.strata)
        ]
        return 0

    cdef int drop_rows_that_become_empty(self, const uint32_t* recoding) except -1:
        """Drop the rows that a flat loop would drop, to keep ids, weights and strata aligned."""
        if self.ids is None and self.weights is None and self.strata is None:
            return 0
        if recoding:
            return self.filter_rows(has_recoded_item, <size_t>recoding)
        return self.filter_rows(has_min_length, 1)

    def drop_short_rows(self, size_t min_length):
        self.filter_rows(has_min_length, min_length)

    def keep_rows_containing(self, uint32_t code):
        """Keep only the rows that contain `code`."""
        self.filter_rows(contains_code, code)

    def sample_rows(self, size_t step):
        """Keep about one row in `step`, chosen by a hash of its position."""
        cdef Sample sample = Sample(self.codes, self.length << 32, step)
        self.filter_rows(is_sampled, <size_t>&sample)

    def load(self, TransactionStore store not None, segment):
        """Replace the contents with `segment`, as yielded by iterating over `store`."""
        cdef size_t offset, size, tag
        offset, size, tag = segment
        cdef size_t width = tag % 8
        with nogil:
            self.n_rows = tag // 8
            self.length = size // width
            self.reserve(self.length)
            if width == 4:
                store.spool.read(offset, self.codes, size)
            else:
                store.load(offset, size, self.packed_buffer)
                if width == 1:
                    unpack(self.codes, <uint8_t*>self.packed_buffer.data, self.length)
                else:
                    unpack(self.codes, <uint16_t*>self.packed_buffer.data, self.length)


@cython.final
cdef class TransactionStore(SegmentList):
    """Unordered batches, each packed to the 1, 2 or 4 bytes that its largest code requires."""

    cdef int put(self, const void* data, size_t size, Buffer scratch) except -1 nogil:
        cdef const uint32_t* codes = <uint32_t*>data
        cdef size_t i, length = size // sizeof(uint32_t)
        cdef uint32_t all_bits = 0, n_rows = 0
        if length == 0:
            return 0
        for i in range(length):
            all_bits |= codes[i]
            n_rows += codes[i] == ROW_END
        cdef unsigned width = 1 if all_bits < 1 << 8 else 2 if all_bits < 1 << 16 else 4
        if width < 4:
            scratch.reserve(length * width)
            data = scratch.data
            if width == 1:
                pack(<uint8_t*>data, codes, length)
            else:
                pack(<uint16_t*>data, codes, length)
        return self._add_packed(data, length, width, n_rows)

    cdef int _add_packed(
        self, const void* data, size_t length, unsigned width, size_t n_rows
    ) except -1 nogil:
        lock(&self.spool.mutex)
        self.n_rows += n_rows
        self.n_codes += length
        self.max_segment_length = max(self.max_segment_length, length)
        self.width = max(self.width, width)
        unlock(&self.spool.mutex)
        return self.add(data, length * width, n_rows * 8 + width)

    def append(self, TransactionBatch batch not None):
        with nogil:
            self.put(batch.codes, batch.length * sizeof(uint32_t), batch.packed_buffer)

    def export_segment(self, segment):
        """Serialize `segment` for `import_segment` of another store."""
        cdef size_t offset = segment[0], size = segment[1]
        cdef bytearray exported = bytearray(size)
        self.spool.read(offset, <char*>exported, size)
        return segment[2].to_bytes(8, "little") + exported

    def import_segment(self, bytes exported not None):
        cdef size_t tag = load64(<char*>exported)
        self._add_packed(<char*>exported + 8, (len(exported) - 8) // (tag % 8), tag % 8, tag // 8)
