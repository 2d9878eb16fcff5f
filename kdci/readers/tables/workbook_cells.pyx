"""Scans the cells of a stored sheet for their size, and for what calamine does not report."""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport strtoul
from libc.string cimport memchr, memcmp, memcpy

from kdci.runtime.memory cimport Budget, Buffer, reserve_buffer


# A cell's mark is the index of its style, or one of these.
cpdef enum:
    UNCACHED_FORMULA = -1
    ZERO_FORMULA = -2  # the cached value is 0, which some writers use as a placeholder
    ERROR_VALUE = -3

cdef enum:
    STRING_OVERHEAD = 32  # the minimum size of an allocation
    MAX_INDEX = 1 << 30
    # Record types of xlsb.
    ROW_RECORD = 0
    BLANK_RECORD = 1
    SHARED_STRING_RECORD = 7
    SHORT_BLANK_RECORD = 12  # those from here on omit the column, which is the next one
    LAST_VALUE_RECORD = 18
    STRING_ITEM_RECORD = 19


cdef struct MarkedCell:
    int32_t row
    int32_t column
    int32_t mark


cdef struct Tag:
    bint is_closing
    const char* name  # without its namespace prefix
    size_t name_length
    const char* text  # follows the tag
    const char* end  # the start of the next tag


cdef inline bint read_tag(Tag* tag, const char* end) noexcept:
    """Advance `tag` to the one at `tag.end`, or return False if no other tag follows that."""
    cdef const char* start = tag.end + 1
    cdef const char* following = <char*>memchr(start, c"<", end - start) if start < end else NULL
    if following == NULL:
        return False
    tag.is_closing = start[0] == c"/"
    start += tag.is_closing
    tag.name, tag.end = start, following
    while start < following and <uint8_t>start[0] > c" " and start[0] not in b"/>":
        tag.name = start + 1 if start[0] == c":" else tag.name
        start += 1
    tag.name_length = start - tag.name
    start = <char*>memchr(start, c">", following - start)
    tag.text = start + 1 if start else following
    return True


cdef inline bint has_name(Tag* tag, const char* name, size_t length) noexcept:
    return tag.name_length == length and not memcmp(tag.name, name, length)


cdef inline const char* find_attribute(Tag* tag, char name) noexcept:
    """Return the value of the attribute with the one-letter `name`, or NULL."""
    cdef const char* text = tag.name + tag.name_length
    while text + 4 < tag.text:
        if text[0] <= c" " and text[1] == name and (text[2] == c"=" or text[2] <= c" "):
            while text < tag.text and text[0] not in b"\"'":
                text += 1
            return text + 1 if text < tag.text else NULL
        text += 1
    return NULL


cdef inline size_t parse_index(const char* text) noexcept:
    return min(strtoul(text, NULL, 10), <size_t>MAX_INDEX) if text else 0


cdef struct Record:
    size_t type
    const uint8_t* data
    size_t size


cdef inline bint read_record(Record* record, const uint8_t* end) noexcept:
    """Advance `record` to the next xlsb record, or return False if that is incomplete."""
    cdef const uint8_t* data = record.data + record.size
    cdef size_t[2] fields = [0, 0]
    cdef int i, shift
    for i in range(2):
        for shift in range(0, 28, 7):
            if data == end:
                return False
            fields[i] |= <size_t>(data[0] & 127) << shift
            data += 1
            if (data - 1)[0] < 128:
                break
    if fields[1] > <size_t>(end - data):
        return False
    record[0] = Record(fields[0], data, fields[1])
    return True


cdef inline uint32_t get_field(Record* record, size_t offset) noexcept:
    cdef uint32_t value = 0
    if offset + 4 <= record.size:
        memcpy(&value, record.data + offset, 4)
    return value


def split_records(bytes data not None):
    """Return the type and the content of each record of an xlsb part."""
    cdef Record record = Record(0, data, 0)
    records = []
    while read_record(&record, <const uint8_t*>data + len(data)):
        records.append((record.type, record.data[:record.size]))
    return records


@cython.final
cdef class StringSizes:
    """An upper bound on the size of each shared string, which calamine copies into every cell.

    Here and in `CellOutline`, `scan_xml` and `scan_binary` return the number of bytes consumed.
    """

    cdef Buffer buffer
    cdef readonly size_t n_strings

    def __init__(self, Budget budget not None):
        self.buffer = Buffer(budget)

    cpdef int append(self, size_t size) except -1:
        reserve_buffer(self.buffer, (self.n_strings + 1) * sizeof(uint32_t))
        (<uint32_t*>self.buffer.data)[self.n_strings] = size
        self.n_strings += 1
        return 0

    cpdef size_t get_size(self, size_t index):
        return (<uint32_t*>self.buffer.data)[index] if index < self.n_strings else 0

    def scan_xml(self, bytes data not None):
        cdef const char* start = data
        cdef Tag tag = Tag(False, start, 0, start, start)
        while read_tag(&tag, start + len(data)):
            if has_name(&tag, "si", 2) and not tag.is_closing:
                self.append(0)
            elif self.n_strings:
                (<uint32_t*>self.buffer.data)[self.n_strings - 1] += tag.end - tag.text
        return tag.end - start

    def scan_binary(self, bytes data not None):
        cdef const uint8_t* start = data
        cdef Record record = Record(0, start, 0)
        while read_record(&record, start + len(data)):
            if record.type == STRING_ITEM_RECORD:
                self.append(record.size * 3 // 2)  # UTF-16 as UTF-8
        return record.data + record.size - start


@cython.final
cdef class CellOutline:
    """The extent of a sheet, and the marks of its formatted and its unreadable cells."""

    cdef readonly uint64_t n_rows, n_columns  # from A1 to the last row and column with a value
    cdef readonly uint64_t n_cells, text_size
    cdef readonly bint has_nonzero_formula
    cdef readonly size_t n_marks
    cdef Buffer marks
    cdef StringSizes strings
    cdef bytes marked_styles
    # The current cell. Its row and column count from 1.
    cdef size_t row, column, style
    cdef char type  # 0 outside a cell
    cdef bint has_formula

    def __init__(self, Budget budget not None, StringSizes strings not None, bytes marked_styles):
        """`marked_styles` has a nonzero byte for each style whose cells need a mark."""
        self.marks = Buffer(budget)
        self.strings, self.marked_styles = strings, marked_styles

    cpdef int add_cells(self, size_t row, size_t column, size_t n_cells, size_t size) except -1:
        """Add `n_cells` with `size` bytes of text each, which extend to `row` and `column`."""
        self.n_rows, self.n_columns = max(self.n_rows, row + 1), max(self.n_columns, column + 1)
        self.n_cells += n_cells
        self.text_size += n_cells * (size + STRING_OVERHEAD) if size else 0
        return 0

    cpdef int add_mark(self, int32_t row, int32_t column, int32_t mark) except -1:
        reserve_buffer(self.marks, (self.n_marks + 1) * sizeof(MarkedCell))
        (<MarkedCell*>self.marks.data)[self.n_marks] = MarkedCell(row, column, mark)
        self.n_marks += 1
        return 0

    cpdef int add_styled_cell(self, size_t row, size_t column, size_t size, size_t style) except -1:
        if not size and style < len(self.marked_styles) and self.marked_styles[style]:
            self.add_mark(row, column, style)
        return self.add_cells(row, column, 1, size)

    def iter_marks(self):
        """Yield the row, column and mark of each marked cell."""
        cdef size_t i
        cdef MarkedCell cell
        for i in range(self.n_marks):
            cell = (<MarkedCell*>self.marks.data)[i]
            yield cell.row, cell.column, cell.mark

    def scan_xml(self, bytes data not None):
        cdef const char* start = data
        cdef Tag tag = Tag(False, start, 0, start, start)
        while read_tag(&tag, start + len(data)):
            if has_name(&tag, "c", 1) and tag.is_closing:
                self._end_xml_cell()
            elif tag.is_closing:
                continue
            elif has_name(&tag, "c", 1):
                self._start_xml_cell(&tag)
            elif has_name(&tag, "row", 3):
                self.row, self.column = parse_index(find_attribute(&tag, c"r")) or self.row + 1, 0
            elif self.type and (has_name(&tag, "v", 1) or has_name(&tag, "t", 1)):
                self._add_xml_value(tag.text, tag.end - tag.text)
            elif self.type and has_name(&tag, "f", 1):
                self.has_formula = True
        return tag.end - start

    cdef void _start_xml_cell(self, Tag* tag) noexcept:
        cdef const char* text = find_attribute(tag, c"r")
        self.column = 0 if text else self.column + 1
        if text:
            while c"a" <= text[0] | 32 <= c"z":
                self.column = min(26 * self.column + (text[0] & 31), <size_t>MAX_INDEX)
                text += 1
            self.row = parse_index(text)
        self.style = parse_index(find_attribute(tag, c"s"))
        text = find_attribute(tag, c"t")
        # "s" is a shared string, and "i" stands for both "inlineStr" and "str".
        self.type = c"n" if text == NULL else c"i" if text[1] == c"t" else text[0]
        self.type = 0 if (tag.text - 2)[0] == c"/" else self.type

    cdef int _add_xml_value(self, const char* text, size_t length) except -1:
        cdef size_t size = length if self.type == c"i" else 0
        if self.row == 0 or self.column == 0 or (length == 0 and self.type != c"i"):
            return 0
        if self.has_formula and self.type == c"n" and length == 1 and text[0] == c"0":
            self.add_mark(self.row - 1, self.column - 1, ZERO_FORMULA)
        elif self.has_formula:
            self.has_nonzero_formula = True
        self.has_formula = False
        if self.type == c"s":
            size = self.strings.get_size(parse_index(text))
        return self.add_styled_cell(self.row - 1, self.column - 1, size, self.style)

    cdef int _end_xml_cell(self) except -1:
        if self.has_formula:
            self.add_mark(self.row - 1, self.column - 1, UNCACHED_FORMULA)
        self.has_formula = self.type = 0
        return 0

    def scan_binary(self, bytes data not None):
        cdef const uint8_t* start = data
        cdef Record record = Record(0, start, 0)
        while read_record(&record, start + len(data)):
            if record.type == ROW_RECORD:
                self.row, self.column = get_field(&record, 0) + 1, 0
            elif record.type <= LAST_VALUE_RECORD and self.row:
                self._add_binary_cell(&record)
        return record.data + record.size - start

    cdef int _add_binary_cell(self, Record* record) except -1:
        cdef bint is_short = record.type >= SHORT_BLANK_RECORD
        cdef size_t type = record.type - is_short * (SHORT_BLANK_RECORD - BLANK_RECORD)
        cdef size_t offset = 0 if is_short else 4
        cdef size_t size = record.size * 3 // 2 if type in (6, 8) else 0  # with inline text
        self.column = 1 + (self.column if is_short else get_field(record, 0))
        if type == SHARED_STRING_RECORD:
            size = self.strings.get_size(get_field(record, offset + 4))
        if type == BLANK_RECORD:
            return 0
        return self.add_styled_cell(
            self.row - 1, self.column - 1, size, get_field(record, offset) & 0xffffff
        )
