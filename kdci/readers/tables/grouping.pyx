"""Groups order lines by their transaction, one partition of the ids at a time.

A line is stored as a 32-bit header with the lengths of its id and item, followed by both.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from kdci.datatypes.values cimport is_digit, is_missing
from kdci.datatypes.vocabulary cimport MAX_LABEL_SIZE, Label
from kdci.readers.tables.cells cimport (
    Cells,
    Row,
    Span,
    get_cell,
    copy_cell,
    end_cell,
    load_first_word,
    hash_label,
    reserve_cell,
    get_row_width,
    has_category,
)
from kdci.readers.tables.row_reader cimport RowReader, raise_item_too_long
from kdci.runtime.intrinsics cimport bit_length, load64, mix_bits
from kdci.runtime.key_counts cimport get_partition_index
from kdci.runtime.memory cimport Buffer, reserve_buffer
from kdci.runtime.partition_writer cimport PartitionWriter, write_to_partition
from kdci.runtime.spool cimport SegmentList

import re

from kdci.errors import option
from kdci.readers.parse_errors import ParseError
from kdci.text import normalize_label

ID_SEPARATOR = "\0"
SCIENTIFIC_NOTATION = r"[1-9](?:[.,]([0-9]+))?([eE])(\+?)([0-9]{1,3})"


cdef enum:
    ID_BITS = 15
    HEADER_SIZE = 4


cdef inline Label get_line_id(const char* line) noexcept nogil:
    return Label(line + HEADER_SIZE, load64(line) & (1 << ID_BITS) - 1)


cdef inline size_t get_line_size(const char* line) noexcept nogil:
    return HEADER_SIZE + get_line_id(line).length + (<uint32_t>load64(line) >> ID_BITS)


cdef inline bint may_need_normalizing(Label key) noexcept nogil:
    """Return False if the UTF-8 lead bytes show only unmarked Latin, Cyrillic, Han and Hangul."""
    cdef size_t i
    cdef uint8_t byte
    cdef uint64_t all_bits = 0
    for i in range(0, key.length, 8):
        all_bits |= load_first_word(Label(key.text + i, key.length - i))
    for i in range(key.length if all_bits & 0x8080808080808080ULL else 0):
        byte = key.text[i]
        if byte >= 0xcc and not (byte in (0xd0, 0xd1, 0xeb, 0xec) or 0xe4 <= byte <= 0xe9):
            return True
    return False


cdef inline bint may_be_rounded(Label cell) noexcept nogil:
    return cell.length >= 5 and cell.text[1] in b".,E" and is_digit(cell.text[0]) and (
        cell.text[cell.length - 3] in b"+E" or cell.text[cell.length - 4] == c"+"
    )


cdef bint is_rounded(str text):
    """Return whether `text` is an integer in scientific notation that lacks some of its digits."""
    if not (match := re.fullmatch(SCIENTIFIC_NOTATION, text)):
        return False
    decimals, letter, plus, exponent = match.groups("")
    # R writes the exact 1200000 as 1.2e+06, and 12E34 may be a code.
    is_likely_exact = len(decimals) < 3 and not (letter == "E" and plus)
    return len(decimals) < int(exponent) and not is_likely_exact


@cython.final
cdef class LinePartitioner(RowReader):
    """Writes each item of a line to the partition of its id.

    The last `n_item_columns` of the selection have items, which are `column=value` if there are
    several. If `has_lists`, all cells from the last column on are its items.
    """

    cdef PartitionWriter partition_writer
    cdef Buffer line
    cdef bytes normalized
    cdef size_t n_id_columns
    cdef bint has_lists
    cdef bint has_prefixes
    cdef bint skips_blank_ids
    cdef bint is_na_missing
    cdef readonly size_t n_skipped

    def __init__(
        self, PartitionWriter partition_writer not None, selection, size_t n_item_columns,
        bint has_lists, bint skips_blank_ids
    ):
        super().__init__(partition_writer.buffer.budget, selection)
        self.partition_writer = partition_writer
        self.n_id_columns, self.has_prefixes = self.n_columns - n_item_columns, n_item_columns > 1
        self.has_lists, self.skips_blank_ids = has_lists, skips_blank_ids
        self.is_na_missing = selection.policy.is_na_missing_id
        self.line = Buffer(
            partition_writer.buffer.budget, HEADER_SIZE + (1 << ID_BITS) + MAX_LABEL_SIZE
        )

    def partition_lines(self, Cells cells not None):
        cdef size_t row, column, i, id_length, partition
        with nogil:
            for row in range(cells.n_rows):
                id_length = self._write_id(cells, row) if self.is_data(cells, row) else 0
                if id_length == 0:
                    continue
                partition = get_partition_index(
                    hash_label(Label(self.line.data + HEADER_SIZE, id_length), 0),
                    self.partition_writer.n_partitions,
                )
                for column in range(self.n_id_columns, self.n_columns):
                    for i in range(self.indices[column], self._get_items_end(cells, row, column)):
                        write_to_partition(
                            self.partition_writer, partition, self.line.data,
                            self._write_item(cells, row, column, i, id_length),
                        )

    cdef inline size_t _get_items_end(self, Cells cells, size_t row, size_t column) noexcept nogil:
        """Return the index after the last cell of `row` with an item of the selected `column`."""
        cdef bint is_list = self.has_lists and column + 1 == self.n_columns
        return max(get_row_width(cells, row) * is_list, <size_t>self.indices[column] + 1)

    cdef inline Py_ssize_t _write_item(
        self, Cells cells, size_t row, size_t column, size_t index, size_t id_length
    ) except -1 nogil:
        """Complete `line` with the cell at `index`. Return the size of the line."""
        cdef char* item = self.line.data + HEADER_SIZE + id_length
        cdef Label name = Label(NULL, 0), cell = get_cell(cells, row, index)
        if self.has_prefixes and has_category(cells, cell):
            name = self.names.get_label(column)
        elif self.has_prefixes:
            cell.length = 0
        elif may_be_rounded(cell):
            self._check_not_rounded(row, column, cell)
        if self.lowercaser is not None:
            self.lowercaser.convert_cell(&cell)
        cdef size_t length = name.length + (name.length != 0) + cell.length
        if length > MAX_LABEL_SIZE:
            raise_item_too_long(row)
        if name.length:
            copy_cell(item, name)
            item[name.length] = c"="
        copy_cell(item + length - cell.length, cell)
        cdef uint32_t lengths = id_length | length << ID_BITS
        memcpy(self.line.data, &lengths, HEADER_SIZE)
        return HEADER_SIZE + id_length + length

    cdef inline Py_ssize_t _write_id(self, Cells cells, size_t row) except -1 nogil:
        """Write the id of `row` to `line`. Return its length, or 0 if the row is skipped."""
        cdef size_t i, length = 0
        cdef Label cell
        for i in range(self.n_id_columns):
            cell = get_cell(cells, row, self.indices[i])
            if is_missing(cell, self.is_na_missing):
                return self._handle_missing_id(cells, row, i)
            if may_be_rounded(cell):
                self._check_not_rounded(row, i, cell)
            if may_need_normalizing(cell):
                self._normalize_cell(&cell)
            if (length + cell.length + 1) >> ID_BITS:
                with gil:
                    self.reject_cell(row, i, cell, "starts an id that is longer than 32 KiB")
            copy_cell(self.line.data + HEADER_SIZE + length, cell)
            length += cell.length + 1
            self.line.data[HEADER_SIZE + length - 1] = 0
        return length - 1

    cdef int _check_not_rounded(self, size_t row, size_t column, Label cell) except -1 with gil:
        if is_rounded(cell.text[:cell.length].decode()):
            reason = (
                "is an id that a spreadsheet has rounded, so that different ids would merge; "
                "export the column again as text"
            )
            self.reject_cell(row, column, cell, reason)
        return 0

    cdef int _normalize_cell(self, Label* cell) except -1 with gil:
        """Point `cell` to its NFC form, which is valid until the next call."""
        cdef bytes text = normalize_label(cell.text[:cell.length].decode()).encode()
        self.normalized = text + bytes(32)  # copy_cell reads a fixed width
        cell[0] = Label(self.normalized, len(text))
        return 0

    cdef int _handle_missing_id(self, Cells cells, size_t row, size_t id_column) except -1 nogil:
        cdef size_t column, i
        self.n_skipped += 1
        for column in range(self.n_id_columns, 0 if self.skips_blank_ids else self.n_columns):
            for i in range(self.indices[column], self._get_items_end(cells, row, column)):
                if get_cell(cells, row, i).length:
                    with gil:
                        self._raise_missing_id(cells, row, id_column)
        return 0

    cdef int _raise_missing_id(self, Cells cells, size_t row, size_t column) except -1:
        cdef Label cell = get_cell(cells, row, self.indices[column])
        marker = f" (the cell is {cell.text[:cell.length].decode()})" if cell.length else ""
        hint = t", or take the id above with {option('fill_ids', True)}"
        raise ParseError(
            row,
            t"an item without its {self.names[column]!r}{marker}; "
            t"fill it in, or skip such lines with {option('skip_blank_ids', True)}"
            t"{'' if marker or self.id_filler is not None else hint}",
        )


def repartition_lines(
    SegmentList partition not None, PartitionWriter partition_writer not None, uint64_t seed
):
    """Distribute the lines of an oversized partition by a hash with a different `seed`."""
    cdef Buffer buffer = Buffer(partition_writer.buffer.budget)
    cdef size_t offset, size
    cdef const char* line
    for offset, size, _ in partition:
        with nogil:
            partition.load(offset, size, buffer)
            line = buffer.data
            while line < buffer.data + size:
                write_to_partition(
                    partition_writer,
                    get_partition_index(
                        hash_label(get_line_id(line), mix_bits(seed)), partition_writer.n_partitions
                    ),
                    line, get_line_size(line),
                )
                line += get_line_size(line)


cdef int load_lines(SegmentList partition, Cells cells) except -1:
    """Load the lines in write order. Iteration yields the last segment first."""
    cdef size_t offset, size, start = partition.n_bytes
    cells.ensure_capacity(partition.n_bytes, 0, 0)
    cells.size = partition.n_bytes
    for offset, size, _ in partition:
        start -= size
        with nogil:
            partition.spool.read(offset, cells.text.data + start, size)
    return 0


cdef int load_distinct_lines(SegmentList partition, Cells cells, size_t size_limit) except -1:
    """Load each line as one cell and deduplicate, so that only distinct lines use memory."""
    cdef size_t offset, size, end
    for offset, size, _ in partition:
        with nogil:
            end = cells.size + size
            partition.spool.read(offset, reserve_cell(cells, size), size)
            while cells.size < end:
                reserve_cell(cells, 0)
                end_cell(cells, get_line_size(cells.text.data + cells.size))
        if cells.size > size_limit:
            cells.drop_duplicates()
            size_limit = max(size_limit, 2 * cells.size)
    return cells.drop_duplicates()


@cython.final
cdef class LineGrouper:
    """Groups a partition into rows of an id and its items, in order of first occurrence."""

    cdef Buffer table
    cdef Buffer groups  # the group index of each line

    def __init__(self, budget):
        self.table = Buffer(budget)
        self.groups = Buffer(budget)

    def group_lines(self, SegmentList partition not None, Cells cells not None, size_t size_limit):
        """Fill `cells` from `partition`. Above `size_limit` bytes, drop duplicate lines."""
        cdef size_t start = 0, n_lines = 0
        cells.clear()
        if partition.n_bytes > size_limit:
            load_distinct_lines(partition, cells, size_limit)
        else:
            load_lines(partition, cells)
        with nogil:
            while start < cells.size:
                start += get_line_size(cells.text.data + start)
                n_lines += 1
            cells.n_cells = 0
            cells.ensure_capacity(0, 0, n_lines + 1)
            self._scatter_lines(cells, n_lines, self._assign_groups(cells, n_lines))

    cdef Py_ssize_t _assign_groups(self, Cells cells, size_t n_lines) except -1 nogil:
        """Record each line's group, and each group's size and offset. Return the group count."""
        cdef int n_bits = bit_length(n_lines) + 1
        reserve_buffer(self.table, sizeof(uint32_t) << n_bits)
        reserve_buffer(self.groups, n_lines * sizeof(uint32_t))
        cdef uint32_t* table = <uint32_t*>memset(self.table.data, 0, sizeof(uint32_t) << n_bits)
        cdef const char* text = cells.text.data
        cdef Row* rows = cells.rows
        cdef size_t i, slot, start = 0, n_groups = 0
        cdef Label key, existing
        for i in range(n_lines):
            key = get_line_id(text + start)
            slot = hash_label(key, 1) >> (64 - n_bits)
            while table[slot]:
                existing = get_line_id(text + rows[table[slot]].position)
                if (
                    existing.length == key.length
                    and load_first_word(existing) == load_first_word(key)
                    and (key.length <= 8 or not memcmp(existing.text, key.text, key.length))
                ):
                    break
                slot = (slot + 1) & (<size_t>1 << n_bits) - 1
            if table[slot] == 0:
                n_groups += 1
                table[slot] = n_groups
                rows[n_groups] = Row(1, start)
            rows[table[slot]].first += 1
            (<uint32_t*>self.groups.data)[i] = table[slot]
            start += get_line_size(text + start)
        return n_groups

    cdef int _scatter_lines(self, Cells cells, size_t n_lines, size_t n_groups) except -1 nogil:
        cells.ensure_capacity(0, n_lines + n_groups, 0)
        cdef const char* text = cells.text.data
        cdef Row* rows = cells.rows
        cdef Row* row
        cdef size_t i, id_end, start = 0, n_cells = 0
        # Group i writes through the cursor rows[i + 1].first, which ends at group i + 1's start.
        for i in range(1, n_groups + 1):
            start = rows[i].position + HEADER_SIZE
            cells.spans[n_cells] = Span(start, start + get_line_id(text + rows[i].position).length)
            rows[i].first, n_cells = n_cells + 1, n_cells + rows[i].first
        start = 0
        for i in range(n_lines):
            row = rows + (<uint32_t*>self.groups.data)[i]
            id_end = start + HEADER_SIZE + get_line_id(text + start).length
            start += get_line_size(text + start)
            cells.spans[row.first] = Span(id_end, start)
            row.first += 1
        cells.n_cells, cells.n_rows = n_cells, n_groups
        return 0
