"""Writes records as lines of text, such as `39 48 (29142)`.

A tree record's first line is its parent's line with the record's items inserted, and a bitset
record's first lines come from table lookups. Each perfect extension, in descending order, then
doubles the lines: it is inserted at the same offset in a copy of each.
Copies have fixed widths and overrun into padding or into bytes that are written next.
"""

cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from kdci.datatypes.transactions cimport sort_into
from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label
from kdci.results.records cimport (
    BITSETS,
    MAX_MASKED_ITEMS,
    MASKED_ITEMSETS,
    Bitset,
    BitsetRecord,
    MaskedItemset,
    Record,
    get_next_record,
    get_extensions,
    get_items,
    get_masked_itemsets,
    is_standalone,
)
from kdci.runtime.intrinsics cimport load64, popcount, trailing_zeros, uint128
from kdci.runtime.memory cimport Buffer, reserve_buffer
from kdci.runtime.digits cimport format_count, format_shortest
from kdci.writers.bitset_labels cimport (
    MAX_GROUPS,
    MAX_GROUP_WIDTH,
    BitsetLabels,
    GroupText,
    format_bitset,
    locate_bit,
)
from kdci.writers.line_doubling cimport LineBlock, double_lines
from kdci.writers.short_lines cimport MAX_OPTIONAL_LABELS, MAX_SHORT_LINE, Span, write_subsets
from kdci.writers.text_sink cimport TEXT_START, BufferedTextSink, copy_padded, copy_short

from kdci.datatypes.labels import create_labels
from kdci.datatypes.schema import ITEMSETS


cdef enum:
    SUFFIX_BYTES = 64 << 10
    LINES_AHEAD = 8
    MAX_BITSET_LINE = 16 + MAX_GROUPS * MAX_GROUP_WIDTH + 128  # the head, labels and suffix


cdef enum Delimiter:
    HEAD
    BEFORE_COUNT
    BEFORE_SUPPORT
    END


cdef struct Suffix:
    # The text after the items. A brief style uses only 32 bytes, or 64 for a 64-bit count.
    uint64_t count
    uint32_t length
    char text[116]


cdef struct Insertion:
    # A perfect extension and its insertion offset in the level's text.
    uint32_t item
    uint32_t offset


cdef struct BitsetLine:
    Bitset items
    size_t length
    char* group_starts[MAX_GROUPS]
    char text[MAX_BITSET_LINE + 64]


cdef struct PathItem:
    uint32_t item
    uint32_t width  # 0 in the sentinel before the first item


cdef struct Level:
    bint is_emitted  # if set, its text is in `buffer`, otherwise in `interior_text`
    size_t text_start
    size_t interior_end
    size_t text_length
    size_t n_items
    size_t insertion_start
    size_t n_extensions
    size_t extension_width


cdef inline uint128 to_integer(const Bitset* bitset) noexcept nogil:
    return <uint128>load64(<char*>bitset + 8) << 64 | load64(bitset)


cdef inline size_t pop_lowest_bit(uint128* bits) noexcept nogil:
    cdef uint64_t low = bits[0], is_high = low == 0
    cdef size_t bit = trailing_zeros(low | <uint64_t>(bits[0] >> 64) & -is_high) + 64 * is_high
    bits[0] &= bits[0] - 1
    return bit


cdef inline size_t count_bits(uint128 bits) noexcept nogil:
    return popcount(<uint64_t>bits) + popcount(bits >> 64)


@cython.final
cdef class ItemsetTextSink(BufferedTextSink):
    cdef Labels labels  # escaped, each followed by the separator
    cdef BitsetLabels bitset_labels
    cdef Labels delimiters
    cdef size_t head_length
    cdef bint has_closing  # `closing` replaces the last two-byte separator
    cdef size_t max_short_length  # 0 if lines need closing, which `write_subsets` omits
    cdef uint16_t separator
    cdef uint16_t closing
    cdef double n_transactions  # 0 in a brief style
    cdef int suffix_bits
    cdef Buffer levels  # entry 0 is the line head, the parent of depth 0
    cdef Buffer interior_text
    cdef Buffer path
    cdef Buffer insertions  # per level, in descending item order
    cdef Buffer lengths
    cdef Buffer scratch
    cdef Buffer suffixes

    def __init__(
        self, destination, Labels escaped_labels not None, style, n_transactions,
        BitsetLabels bitset_labels
    ):
        budget = escaped_labels.text.budget
        super().__init__(destination, budget)
        self.labels, self.bitset_labels = escaped_labels, bitset_labels
        head, before_count, before_support = style.get_prefixes(ITEMSETS)
        self.delimiters = create_labels(budget, [head, before_count, before_support, style.end])
        self.head_length = len(head)
        self.has_closing = style.closing != style.separator
        self.max_short_length = 0 if self.has_closing else MAX_SHORT_LINE
        self.separator = int.from_bytes(style.separator.encode(), "little")
        self.closing = int.from_bytes(style.closing.encode(), "little")
        self.n_transactions = 0 if style.is_brief else n_transactions
        self.suffix_bits = 7 if not style.is_brief else 6 if n_transactions >> 32 else 5
        self.levels = Buffer(budget, sizeof(Level))
        self.interior_text = Buffer(budget, self.head_length)
        self.path = Buffer(budget)
        self.insertions = Buffer(budget)
        self.lengths = Buffer(budget)
        self.scratch = Buffer(budget)
        self.suffixes = Buffer(budget, SUFFIX_BYTES)
        memcpy(self.interior_text.data, self.delimiters.text.data, self.head_length)
        (<Level*>self.levels.data).text_length = self.head_length
        (<Level*>self.levels.data).interior_end = self.head_length

    cdef int render(self, const Record* record, const Record* end) except -1 nogil:
        self.n_buffered = TEXT_START
        while record < end:
            if record.depth == BITSETS:
                record = self._write_bitset_records(<BitsetRecord*>record, end)
                continue
            if is_standalone(record, end):
                self._write_standalone(record)
            elif record.depth == MASKED_ITEMSETS:
                self._write_masked_itemsets(record)
            else:
                self._write_tree_record(record)
            record = get_next_record(record)
        return 0

    cdef inline Label _get_label(self, uint32_t item) noexcept nogil:
        return Label(self.labels.text.data + self.labels.starts[item], self.labels.widths[item])

    cdef inline size_t _find_offset(self, uint32_t item, size_t n_items) noexcept nogil:
        # A counted loop would be vectorized, and stall on store forwarding of the last entry.
        cdef const PathItem* entry = <PathItem*>self.path.data + n_items
        cdef uint32_t offset = self.head_length
        while entry.width:
            offset += entry.width & -<uint32_t>(entry.item < item)
            entry -= 1
        return offset

    cdef inline const Suffix* _get_suffix(self, uint64_t count) noexcept nogil:
        cdef Suffix* suffix = <Suffix*>(
            self.suffixes.data + (count << self.suffix_bits) % <uint32_t>SUFFIX_BYTES
        )
        if suffix.count != count:
            self._format_suffix(suffix, count)
        return suffix

    cdef void _format_suffix(self, Suffix* suffix, uint64_t count) noexcept nogil:
        cdef char text[192]
        cdef char* out = format_count(self._put_delimiter(text, BEFORE_COUNT), count)
        if self.n_transactions:
            out = format_shortest(
                self._put_delimiter(out, BEFORE_SUPPORT), count / self.n_transactions
            )
        suffix.count, suffix.length = count, self._put_delimiter(out, END) - <char*>text
        memcpy(suffix.text, text, suffix.length)

    cdef inline char* _put_delimiter(self, char* out, Delimiter delimiter) noexcept nogil:
        memcpy(out, self.delimiters.text.data + self.delimiters.starts[<size_t>delimiter], 16)
        return out + self.delimiters.widths[<size_t>delimiter]

    cdef inline int _write_standalone(self, const Record* record) except -1 nogil:
        cdef const Suffix* suffix = self._get_suffix(record.count)
        cdef size_t i, n_items = record.n_items, max_width = self.labels.max_width
        reserve_buffer(self.scratch, n_items * sizeof(uint32_t))
        cdef uint32_t* items = <uint32_t*>self.scratch.data
        sort_into(items, get_items(record), n_items)
        cdef const char* text = self.labels.text.data
        cdef const size_t* starts = self.labels.starts
        cdef const uint32_t* widths = self.labels.widths
        cdef size_t length = 16 * n_items
        if max_width > 16:
            for i in range(n_items):
                length += widths[items[i]]
        reserve_buffer(self.buffer, self.n_buffered + self.head_length + length + sizeof(Suffix))
        cdef char* out = self._put_delimiter(self.buffer.data + self.n_buffered, HEAD)
        if max_width > 16:
            for i in range(n_items):
                copy_padded(out, text + starts[items[i]], widths[items[i]])
                out += widths[items[i]]
        else:
            for i in range(n_items):
                length = widths[items[i]]
                memcpy(out, text + starts[items[i]], 16)
                out += length
        out += 2 if self.has_closing and not n_items else 0
        self.n_buffered = self._end_line(out, suffix) - self.buffer.data
        return 0

    cdef int _write_masked_itemsets(self, const Record* record) except -1 nogil:
        cdef Label mask_items[MAX_MASKED_ITEMS]
        cdef Label label
        cdef const MaskedItemset* itemset = get_masked_itemsets(record)
        cdef const MaskedItemset* end = <MaskedItemset*>get_next_record(record)
        cdef size_t i, max_width = 0
        cdef uint64_t mask
        for i in range(record.n_items):
            mask_items[i] = self._get_label(get_items(record)[i])
            max_width = max(max_width, mask_items[i].length)
        cdef size_t max_line_size = self.head_length + record.count * max_width + sizeof(Suffix)
        reserve_buffer(self.buffer, self.n_buffered + (end - itemset) * max_line_size)
        cdef char* out = self.buffer.data + self.n_buffered
        while itemset < end:
            out, mask = self._put_delimiter(out, HEAD), itemset.items
            while mask:
                label, mask = mask_items[trailing_zeros(mask)], mask & mask - 1
                copy_padded(out, label.text, label.length)
                out += label.length
            out = self._end_line(out, self._get_suffix(itemset.count))
            itemset += 1
        self.n_buffered = out - self.buffer.data
        return 0

    cdef inline char* _end_line(self, char* out, const Suffix* suffix) noexcept nogil:
        if self.has_closing:
            memcpy(out - 2, &self.closing, 2)
        return copy_short(out, suffix.text, suffix.length)

    cdef const Record* _write_bitset_records(
        self, const BitsetRecord* record, const Record* end
    ) except NULL nogil:
        """Write the consecutive bitset records from `record`, and return the record after them."""
        cdef const BitsetRecord* run_end = record
        cdef Bitset extensions = record.extensions
        while &run_end.header < end and run_end.header.depth == BITSETS:
            extensions |= run_end.extensions
            run_end += 1
        if to_integer(&extensions):
            self._expand_bitset_records(record, run_end)
        else:
            self._write_single_lines(record, run_end)
        return &run_end.header

    cdef inline char* _start_line(self, char* out) noexcept nogil:
        return self._put_delimiter(out, HEAD) if self.head_length else out

    cdef int _write_single_lines(
        self, const BitsetRecord* record, const BitsetRecord* end
    ) except -1 nogil:
        cdef const GroupText* groups = self.bitset_labels.groups
        cdef size_t n_groups = self.bitset_labels.n_groups
        cdef const Suffix* suffix
        cdef char* out
        while record < end:
            reserve_buffer(self.buffer, self.n_buffered + MAX_BITSET_LINE)
            suffix = self._get_suffix(record.header.count)
            out = self._start_line(self.buffer.data + self.n_buffered)
            out = format_bitset(out, groups, n_groups, &record.items, NULL)
            self.n_buffered = self._end_line(out, suffix) - self.buffer.data
            record += 1
        return 0

    cdef int _expand_bitset_records(
        self, const BitsetRecord* record, const BitsetRecord* end
    ) except -1 nogil:
        """Format each record's longest line ahead, so that its stores complete before its use."""
        cdef BitsetLine lines[LINES_AHEAD]
        cdef size_t i, n_lines, n_extensions
        while record < end:
            n_lines = min(<size_t>(end - record), <size_t>LINES_AHEAD)
            for i in range(n_lines):
                self._format_line(
                    lines + i, record[i].items | record[i].extensions, record[i].header.count
                )
            for i in range(n_lines):
                n_extensions = count_bits(to_integer(&record[i].extensions))
                if n_extensions > MAX_OPTIONAL_LABELS or lines[i].length > self.max_short_length:
                    self._double_bitset_line(lines + i, record + i, n_extensions)
                else:
                    self._write_short_lines(lines + i, &record[i].extensions, n_extensions)
            record += n_lines
        return 0

    cdef inline void _format_line(
        self, BitsetLine* line, Bitset items, uint64_t count
    ) noexcept nogil:
        """Format `items` without closing the list."""
        cdef const Suffix* suffix = self._get_suffix(count)
        line.items = items
        cdef char* end = format_bitset(
            self._start_line(line.text), self.bitset_labels.groups, self.bitset_labels.n_groups,
            &line.items, line.group_starts,
        )
        line.length = copy_short(end, suffix.text, suffix.length) - <char*>line.text

    cdef inline Span _locate_label(self, BitsetLine* line, size_t bit) noexcept nogil:
        return Span(
            locate_bit(self.bitset_labels.groups, &line.items, line.group_starts, bit)
            - <char*>line.text,
            self.bitset_labels.widths[bit],
        )

    cdef inline int _write_short_lines(
        self, BitsetLine* line, const Bitset* extensions, size_t n_extensions
    ) except -1 nogil:
        cdef Span labels[MAX_OPTIONAL_LABELS]
        cdef uint128 remaining = to_integer(extensions)
        cdef size_t i
        reserve_buffer(self.buffer, self.n_buffered + (line.length << n_extensions))
        for i in range(n_extensions):
            labels[i] = self._locate_label(line, pop_lowest_bit(&remaining))
        self.n_buffered = write_subsets(
            self.buffer.data + self.n_buffered, line.text, line.length, labels, n_extensions
        ) - self.buffer.data
        return 0

    cdef int _double_bitset_line(
        self, BitsetLine* line, const BitsetRecord* record, size_t n_extensions
    ) except -1 nogil:
        """Write `line` without the perfect extensions of `record`, and double it by each."""
        cdef Insertion insertions[8 * MAX_GROUPS]
        cdef uint128 remaining = to_integer(&record.extensions)
        cdef size_t i, bit, n_copied = 0, n_removed = 0, start = self.n_buffered
        cdef Span label
        reserve_buffer(self.buffer, start + line.length)
        cdef char* out = self.buffer.data + start
        for i in reversed(range(n_extensions)):
            bit = pop_lowest_bit(&remaining)
            label = self._locate_label(line, bit)
            insertions[i] = Insertion(self.bitset_labels.items[bit], label.offset - n_removed)
            copy_padded(out, line.text + n_copied, label.offset - n_copied)
            out += label.offset - n_copied
            n_copied, n_removed = label.offset + label.width, n_removed + label.width
        copy_padded(out, line.text + n_copied, line.length - n_copied)
        self.n_buffered += line.length - n_removed
        self._expand_line(start, insertions, n_extensions, n_removed)
        if self.has_closing:
            self._close_lines(start, n_extensions, self._get_suffix(record.header.count))
        return 0

    cdef int _expand_line(
        self, size_t start, const Insertion* insertions, size_t n_extensions, size_t extension_width
    ) except -1 nogil:
        """Double the last line, which is at offset `start`, by each of `insertions`."""
        cdef size_t i, length = self.n_buffered - start, max_length = length + extension_width
        # Each perfect extension is in half of the lines. A copy may overrun by one line.
        reserve_buffer(
            self.buffer, start + ((length + max_length) << n_extensions) // 2 + max_length
        )
        reserve_buffer(self.lengths, sizeof(uint32_t) << n_extensions)
        reserve_buffer(self.scratch, max_length)
        cdef LineBlock block = LineBlock(
            self.buffer.data + start, self.buffer.data + self.n_buffered,
            <uint32_t*>self.lengths.data, 1, length,
        )
        block.lengths[0] = length
        for i in range(n_extensions):
            double_lines(
                &block, self._get_label(insertions[i].item), insertions[i].offset, self.scratch.data
            )
        self.n_buffered = block.end - self.buffer.data
        return 0

    cdef void _close_lines(
        self, size_t start, size_t n_extensions, const Suffix* suffix
    ) noexcept nogil:
        """Close the item lists of the last record, whose first line is at offset `start`."""
        cdef size_t i, end = start if n_extensions else self.n_buffered
        for i in range(<size_t>1 << n_extensions):
            end += (<uint32_t*>self.lengths.data)[i] if n_extensions else 0
            memcpy(self.buffer.data + end - suffix.length - 2, &self.closing, 2)

    cdef inline int _write_tree_record(self, const Record* record) except -1 nogil:
        reserve_buffer(self.levels, (record.depth + 2) * sizeof(Level))
        cdef Level* parent = <Level*>self.levels.data + record.depth
        cdef Level* level = parent + 1
        cdef const Suffix* suffix = NULL
        cdef char* out
        self._push_level(parent, level, record)
        level.is_emitted = record.count != 0
        level.interior_end = parent.interior_end
        if level.is_emitted:
            suffix = self._get_suffix(record.count)
            # An empty list has no separator for `closing` to replace.
            reserve_buffer(self.buffer, self.n_buffered + level.text_length + 2 + suffix.length)
            level.text_start = self.n_buffered
        else:
            level.text_start = level.interior_end
            level.interior_end += level.text_length
            reserve_buffer(self.interior_text, level.interior_end)
        out = self._get_text(level)
        if self.has_closing:
            return self._write_closed(out, parent, level, suffix)
        self._splice_items(out, parent, level)
        if level.is_emitted:
            self._finish_lines(out, level, suffix)
        return 0

    cdef inline int _finish_lines(
        self, char* out, Level* level, const Suffix* suffix
    ) except -1 nogil:
        copy_short(out + level.text_length, suffix.text, suffix.length)
        self.n_buffered += level.text_length + suffix.length
        if level.n_extensions:
            self._expand_line(
                level.text_start, <Insertion*>self.insertions.data + level.insertion_start,
                level.n_extensions, level.extension_width,
            )
        return 0

    cdef int _write_closed(
        self, char* out, Level* parent, Level* level, const Suffix* suffix
    ) except -1 nogil:
        """Write the lines of `level`, and overwrite the last separator of each with `closing`."""
        cdef char* parent_end = self._get_text(parent) + parent.text_length - 2
        cdef bint is_parent_closed = parent.is_emitted and parent.n_items
        if is_parent_closed:
            memcpy(parent_end, &self.separator, 2)
        self._splice_items(out, parent, level)
        if is_parent_closed:
            memcpy(parent_end, &self.closing, 2)
        if not level.is_emitted:
            return 0
        if level.n_items == 0:
            memcpy(out + level.text_length, &self.closing, 2)
            copy_padded(out + level.text_length + 2, suffix.text, suffix.length)
            self.n_buffered += level.text_length + 2 + suffix.length
            return 0
        self._finish_lines(out, level, suffix)
        self._close_lines(level.text_start, level.n_extensions, suffix)
        return 0

    cdef inline char* _get_text(self, const Level* level) noexcept nogil:
        return (
            self.buffer.data if level.is_emitted else self.interior_text.data
        ) + level.text_start

    cdef inline int _push_level(
        self, const Level* parent, Level* level, const Record* record
    ) except -1 nogil:
        """Add `record` to the path, and compute the insertion offsets of its level's extensions."""
        cdef const uint32_t* items = get_items(record)
        cdef size_t i, j, n_inherited = parent.n_extensions
        cdef PathItem entry
        level.text_length = parent.text_length
        level.n_items = parent.n_items + record.n_items
        level.insertion_start = parent.insertion_start + n_inherited
        level.n_extensions = n_inherited + record.n_extensions
        level.extension_width = parent.extension_width
        reserve_buffer(self.path, (level.n_items + 1) * sizeof(PathItem))
        reserve_buffer(
            self.insertions, (level.insertion_start + level.n_extensions) * sizeof(Insertion)
        )
        cdef Insertion* insertions = <Insertion*>self.insertions.data + level.insertion_start
        cdef const Insertion* inherited = insertions - n_inherited
        if record.n_items == 0:
            memcpy(insertions, inherited, n_inherited * sizeof(Insertion))
        elif record.n_items > 1:
            reserve_buffer(self.scratch, record.n_items * sizeof(uint32_t))
            sort_into(<uint32_t*>self.scratch.data, items, record.n_items)
            items = <uint32_t*>self.scratch.data
        for i in range(record.n_items):
            entry = PathItem(items[i], self.labels.widths[items[i]])
            (<PathItem*>self.path.data)[parent.n_items + i + 1] = entry
            level.text_length += entry.width
            for j in range(n_inherited):
                insertions[j] = Insertion(
                    inherited[j].item,
                    inherited[j].offset + (entry.width if entry.item < inherited[j].item else 0),
                )
            inherited = insertions
        for i in range(record.n_extensions):
            self._add_extension(level, n_inherited + i, get_extensions(record)[i])
        return 0

    cdef inline void _add_extension(self, Level* level, size_t index, uint32_t item) noexcept nogil:
        cdef Insertion* insertions = <Insertion*>self.insertions.data + level.insertion_start
        while index and insertions[index - 1].item < item:
            insertions[index] = insertions[index - 1]
            index -= 1
        insertions[index] = Insertion(item, self._find_offset(item, level.n_items))
        level.extension_width += self.labels.widths[item]

    cdef inline void _splice_items(
        self, char* out, const Level* parent, Level* level
    ) noexcept nogil:
        cdef const char* text = self._get_text(parent)
        cdef size_t i, offset, copied = 0
        cdef uint32_t item
        cdef Label label
        for i in range(parent.n_items, level.n_items):
            item = (<PathItem*>self.path.data)[i + 1].item
            offset = self._find_offset(item, parent.n_items)
            copy_padded(out, text + copied, offset - copied)
            out += offset - copied
            copied = offset
            label = self._get_label(item)
            out = copy_short(out, label.text, label.length)
        copy_padded(out, text + copied, parent.text_length - copied)
