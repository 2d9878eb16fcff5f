"""Writes rules as lines of text, such as `39 41 => 48 (7366, 0.645478, 1.35061)`."""

cimport cython
from libc.math cimport isfinite, pow
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.labels cimport Labels
from kdci.results.records cimport (
    Record,
    Rule,
    get_next_record,
    get_fields,
    get_items,
)
from kdci.datatypes.measures cimport (
    CONFIDENCE,
    LIFT,
    LOG10_P,
    P_VALUE,
    RuleCounts,
    Measure,
    compute_measure,
)
from kdci.runtime.intrinsics cimport bit_length, hash_fibonacci, trailing_zeros
from kdci.runtime.memory cimport Buffer, reserve_buffer
from kdci.runtime.digits cimport (
    RoundedDecimal,
    round_to_six_digits,
    format_rounded,
    format_count,
    format_shortest,
    format_six_digits,
)
from kdci.writers.text_sink cimport (
    TEXT_START, BufferedTextSink, copy_padded, copy_short, copy_spliced, get_splice_mask
)

from kdci.datatypes.schema import RULES


cdef enum:
    # Token indices: the prefix of each column of RULES, followed by END, MISSING and INFINITE.
    LHS
    RHS
    COUNT
    LHS_COUNT
    RHS_COUNT
    FIRST_MEASURE
    END = 17
    MISSING
    INFINITE
    N_TOKENS

cdef enum:
    CACHE_BITS = 18  # the binary logarithm of the size of the suffix cache
    # The sizes of a slot of the cache, which are powers of two.
    MIN_SLOT_SIZE = 64
    MAX_SLOT_SIZE = 1024
    MAX_SHORT_WIDTH = 256  # with longer labels, buffers are sized by the actual widths
    MAX_ROUNDED_WIDTH = 11  # as in 1.23457e-05


cdef struct Token:
    char chars[16]
    size_t length


cdef packed struct Suffix:
    # Ends a slot that starts with the text after the items, since many rules have equal counts.
    # Formatting the text may overrun into these fields.
    uint32_t length
    uint64_t count
    uint64_t lhs_count
    uint64_t rhs_count


cdef inline char* put_token(char* out, const Token* text) noexcept nogil:
    cdef size_t length = text.length
    memcpy(out, text.chars, 16)
    return out + length


@cython.final
cdef class RuleTextSink(BufferedTextSink):
    cdef Labels labels  # escaped, each followed by the separator
    cdef Token tokens[N_TOKENS]
    cdef bint is_brief
    cdef bint has_closing
    cdef uint16_t closing
    cdef uint64_t n_transactions
    cdef Buffer itemset_text  # as text
    cdef Buffer suffixes
    cdef size_t slot_size
    cdef size_t text_capacity  # of a slot

    def __init__(self, destination, Labels escaped_labels not None, style, n_transactions):
        cdef bytes text
        cdef size_t i
        budget = escaped_labels.text.budget
        super().__init__(destination, budget)
        self.labels, self.n_transactions = escaped_labels, n_transactions
        self.is_brief = style.is_brief
        tokens = [*style.get_prefixes(RULES), style.end, style.missing, style.infinite]
        for i, text in enumerate(map(str.encode, tokens)):
            self.tokens[i].length = len(text)
            memcpy(self.tokens[i].chars, <char*>text, len(text))
        self.has_closing = style.closing != style.separator
        self.closing = int.from_bytes(style.closing.encode(), "little")
        self.itemset_text = Buffer(budget)
        self.suffixes = Buffer(budget, 1 << CACHE_BITS)
        self.slot_size = self._get_brief_slot_size() if self.is_brief else MAX_SLOT_SIZE
        self.text_capacity = self.slot_size - sizeof(Suffix)

    cdef size_t _get_brief_slot_size(self) except 0:
        cdef size_t size = sizeof(Suffix) + len(str(self.n_transactions)) + 2 * MAX_ROUNDED_WIDTH
        size += self.tokens[<int>COUNT].length + self.tokens[<int>END].length
        size += self.tokens[<int>FIRST_MEASURE + <int>CONFIDENCE].length
        size += self.tokens[<int>FIRST_MEASURE + <int>LIFT].length
        return max(<size_t>1 << bit_length(size - 1), <size_t>MIN_SLOT_SIZE)

    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        self.n_buffered = TEXT_START
        while record < end:
            self._write_record(record)
            record = get_next_record(record)
        return 0

    cdef inline int _write_record(self, const Record* record) except -1 nogil:
        cdef uint32_t offsets[65]
        cdef const Rule* rules = <Rule*>get_fields(record)
        cdef size_t i, n_rules = <Rule*>get_next_record(record) - rules
        cdef const char* text = self._format_items(get_items(record), record.n_items, offsets)
        cdef size_t max_line_size = offsets[record.n_items] + 32 + self.slot_size
        reserve_buffer(self.buffer, self.n_buffered + n_rules * max_line_size)
        cdef char* out = self.buffer.data + self.n_buffered
        cdef const Suffix* suffix
        for i in range(n_rules):
            suffix = self._get_suffix(record.count, rules[i].lhs_count, rules[i].rhs_count)
            out = self._write_sides(out, text, offsets, record.n_items, rules[i].rhs)
            copy_padded(out, <char*>suffix - self.text_capacity, suffix.length)
            out += suffix.length
        self.n_buffered = out - self.buffer.data
        return 0

    cdef inline size_t _get_max_width(self, const uint32_t* items, size_t n_items) noexcept nogil:
        cdef size_t i, width = 0
        if self.labels.max_width <= MAX_SHORT_WIDTH:
            return n_items * MAX_SHORT_WIDTH
        for i in range(n_items):
            width += self.labels.widths[items[i]]
        return width

    cdef inline const char* _format_items(
        self, const uint32_t* items, size_t n_items, uint32_t* offsets
    ) except NULL nogil:
        """Return the labels of `items` as one text, and set `offsets` to their boundaries."""
        cdef const char* labels = self.labels.text.data
        cdef const size_t* starts = self.labels.starts
        cdef size_t i, start, width, offset = 0
        reserve_buffer(self.itemset_text, self._get_max_width(items, n_items))
        cdef char* text = self.itemset_text.data
        for i in range(n_items):
            start = starts[items[i]]
            width = starts[items[i] + 1] - start
            copy_short(text + offset, labels + start, width)
            offsets[i] = offset
            offset += width
        offsets[n_items] = offset
        return text

    cdef inline char* _write_sides(
        self, char* out, const char* text, const uint32_t* offsets, size_t n_items, uint64_t rhs
    ) noexcept nogil:
        cdef uint64_t mask = rhs
        cdef size_t i, start = 0
        if self.tokens[<int>LHS].length:
            out = put_token(out, self.tokens + <int>LHS)
        if offsets[n_items] <= 64 and rhs & rhs - 1 == 0:
            i = trailing_zeros(rhs)
            return self._write_short_sides(out, text, offsets + i, offsets[n_items])
        while mask:
            i, mask = trailing_zeros(mask), mask & mask - 1
            copy_padded(out, text + start, offsets[i] - start)
            out, start = out + offsets[i] - start, offsets[i + 1]
        copy_padded(out, text + start, offsets[n_items] - start)
        out = put_token(self._close_list(out + offsets[n_items] - start), self.tokens + <int>RHS)
        while rhs:
            i, rhs = trailing_zeros(rhs), rhs & rhs - 1
            copy_padded(out, text + offsets[i], offsets[i + 1] - offsets[i])
            out += offsets[i + 1] - offsets[i]
        return self._close_list(out)

    cdef inline char* _write_short_sides(
        self, char* out, const char* text, const uint32_t* rhs_offsets, size_t length
    ) noexcept nogil:
        """Write the `length` bytes of `text`, at most 64, with one label moved to the rhs."""
        cdef size_t offset = rhs_offsets[0], width = rhs_offsets[1] - offset
        cdef const char* mask = get_splice_mask(offset)
        copy_spliced(out, text, text + width, mask)
        if length > 32:
            copy_spliced(out + 32, text + 32, text + width + 32, mask + 32)
        out = put_token(self._close_list(out + length - width), self.tokens + <int>RHS)
        return self._close_list(copy_short(out, text + offset, width))

    cdef inline char* _close_list(self, char* end) noexcept nogil:
        if self.has_closing:
            memcpy(end - 2, &self.closing, 2)
        return end

    cdef inline const Suffix* _get_suffix(
        self, uint64_t count, uint64_t lhs_count, uint64_t rhs_count
    ) noexcept nogil:
        cdef uint64_t key_hash = hash_fibonacci((rhs_count << 40) + (lhs_count << 20) + count)
        cdef char* slot = self.suffixes.data + (key_hash >> 64 - CACHE_BITS & -self.slot_size)
        cdef Suffix* suffix = <Suffix*>(slot + self.text_capacity)
        if suffix.count ^ count | suffix.lhs_count ^ lhs_count | suffix.rhs_count ^ rhs_count:
            self._format_suffix(
                suffix, RuleCounts(count, lhs_count, rhs_count, self.n_transactions)
            )
        return suffix

    cdef void _format_suffix(self, Suffix* suffix, RuleCounts counts) noexcept nogil:
        cdef char* text = <char*>suffix - self.text_capacity
        cdef char* out = format_count(put_token(text, self.tokens + <int>COUNT), counts.both)
        if self.is_brief:
            out = self._write_rounded(self._write_rounded(out, CONFIDENCE, counts), LIFT, counts)
        else:
            out = self._write_all_measures(out, counts)
        suffix.length = put_token(out, self.tokens + <int>END) - text
        suffix.count, suffix.lhs_count, suffix.rhs_count = counts.both, counts.lhs, counts.rhs

    cdef inline char* _write_rounded(
        self, char* out, Measure measure_id, RuleCounts counts
    ) noexcept nogil:
        cdef double value = compute_measure(measure_id, counts)
        cdef RoundedDecimal number = round_to_six_digits(value)
        out = put_token(out, self.tokens + <int>FIRST_MEASURE + <int>measure_id)
        return format_rounded(out, number) if number.digits else format_six_digits(out, value)

    cdef char* _write_all_measures(self, char* out, RuleCounts counts) noexcept nogil:
        cdef double value
        cdef double values[<int>END - <int>FIRST_MEASURE]
        cdef int measure_id
        out = format_count(put_token(out, self.tokens + <int>LHS_COUNT), counts.lhs)
        out = format_count(put_token(out, self.tokens + <int>RHS_COUNT), counts.rhs)
        for measure_id in range(<int>P_VALUE):
            values[measure_id] = compute_measure(<Measure>measure_id, counts)
        # Fisher's test costs more than all other measures, so it runs once for both columns.
        values[<int>LOG10_P] = compute_measure(LOG10_P, counts)
        values[<int>P_VALUE] = pow(10, values[<int>LOG10_P])
        for measure_id in range(<int>LOG10_P + 1):
            value = values[measure_id]
            out = put_token(out, self.tokens + <int>FIRST_MEASURE + measure_id)
            if isfinite(value):
                out = format_shortest(out, value)
            else:
                out = put_token(out, self.tokens + <int>(INFINITE if value == value else MISSING))
        return out
