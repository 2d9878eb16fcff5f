"""Splits delimited text into cells, like the standard `csv` module in strict mode.

In addition, white space may surround a quoted cell, a bare CR ends a line, and the separator may
have several bytes.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcmp, memset

from kdci.readers.tables.cells cimport Cells, Row, Span, get_row_width, trim_span
from kdci.runtime.intrinsics cimport match_byte_range, trailing_zeros
from kdci.runtime.memory cimport Buffer

from kdci.readers.parse_errors import ParseError
from kdci.readers.text import replace_stray_nuls
from kdci.readers.tokenizer import find_last_line_end


cdef enum:
    MAX_QUOTED_SIZE = 4 << 20

UNCLOSED_QUOTE = "a quote opens here and is never closed"
QUOTED_TOO_LONG = (
    f"a quote opens here and does not close within {MAX_QUOTED_SIZE >> 20} MiB, "
    "the limit for a quoted cell"
)
MISPLACED_QUOTE = "the quote that opens here closes in the middle of a cell"
BACKSLASH_HINT = """; save inner quotes as "" and not as \\" (in Spark, with escape='"')"""


cdef inline bint is_padding(char byte, char separator) noexcept nogil:
    return byte == c" " or (byte == c"\t" and separator != c"\t")


cdef inline bint is_separator(const char* text, const char* separator, size_t size) noexcept nogil:
    return text[0] == separator[0] and (size == 1 or memcmp(text, separator, size) == 0)


cdef inline bint is_line_break(char byte) noexcept nogil:
    return byte == c"\n" or byte == c"\r"


cdef inline size_t find_closing_quote(const char* text, size_t start, size_t length) noexcept nogil:
    """Return the offset of the first unescaped quote at or after `start`, or `length`."""
    cdef uint64_t quotes
    while start < length:
        quotes = match_byte_range(text + start, c'"', c'"')
        if not quotes:
            start += 64
            continue
        start += trailing_zeros(quotes)
        if start + 1 >= length or text[start + 1] != c'"':
            break
        start += 2
    return min(start, length)


def find_last_row_end(bytes separator not None, Buffer buffer not None, size_t _n_searched,
                      size_t length):
    """Return the offset after the last line break outside quoted cells, or 0."""
    cdef const char* delimiter = separator
    cdef size_t size = len(separator)
    cdef char last = delimiter[size - 1]
    cdef const char* text = buffer.data
    cdef const char* quote
    cdef bint is_opening
    cdef size_t before, opening = 0, start = 0, row_start = 0, unquoted_end = length
    with nogil:
        while start < length:
            quote = <char*>memchr(text + start, c'"', length - start)
            if quote == NULL:
                break
            opening = before = quote - text
            while before and is_padding(text[before - 1], last) and last != c" ":
                before -= 1
            is_opening = before == 0 or is_line_break(text[before - 1]) or (
                before >= size and is_separator(text + before - size, delimiter, size)
            )
            while before > start and not is_line_break(text[before - 1]):
                before -= 1
            row_start = before if before > start else row_start
            if not is_opening:
                start = opening + 1
                continue
            start = find_closing_quote(text, opening + 1, length) + 1
            if start >= length:
                unquoted_end = opening
    if length - unquoted_end > MAX_QUOTED_SIZE:
        raise ParseError(unquoted_end, QUOTED_TOO_LONG)
    return (start < length and find_last_line_end(buffer, start, length)) or row_start


cdef size_t unescape_quotes(char* text, size_t start, size_t end) noexcept nogil:
    """Collapse doubled quotes in place, preserving the line break count. Return the new end."""
    cdef char* quote = <char*>memchr(text + start, c'"', end - start)
    cdef size_t write_offset
    if quote == NULL:
        return end
    write_offset = start = quote - text
    while start < end:
        text[write_offset] = text[start]
        start += 1 + (text[start] == c'"')
        write_offset += 1
    memset(text + write_offset, c" ", end - write_offset)
    return write_offset


def split_cells(Cells cells not None, size_t length, bytes separator not None,
                bint has_bare_na=False):
    """Parse the first `length` bytes of `cells.text`, which end with a line break.

    If `has_bare_na`, an unquoted NA is an empty cell. Return whether any cell is quoted.
    """
    cdef char* text = NULL
    cdef const char* delimiter = separator
    cdef char first = delimiter[0]
    cdef size_t size = len(separator), offset
    cdef bint has_quotes = False
    cdef size_t start = 0, end, base = 0, n_cells = 0, n_rows = 0
    cdef size_t cell_capacity = 0, row_capacity = 0
    cdef uint64_t ends = 0
    cdef Span span
    if memchr(cells.text.data, 0, length):
        replace_stray_nuls(memoryview(cells.text)[:length])
    cells.clear()
    cells.size = length
    with nogil:
        while start < length:
            if n_cells == cell_capacity or n_rows == row_capacity:
                cells.n_cells, cells.n_rows = n_cells, n_rows
                cells.ensure_capacity(0, 1024, 1024)
                text, cell_capacity, row_capacity = cells.text.data, n_cells + 1024, n_rows + 1024
            while is_padding(text[start], first) and not (
                size > 1 and is_separator(text + start, delimiter, size)
            ):
                start += 1
            if text[start] == c'"':
                has_quotes = True
                end = find_closing_quote(text, start + 1, length)
                if end == length:
                    raise ParseError(start, UNCLOSED_QUOTE)
                span = Span(start + 1, unescape_quotes(text, start + 1, end))
                end += 1
                while text[end] != first and is_padding(text[end], first):
                    end += 1
                if not (is_separator(text + end, delimiter, size) or is_line_break(text[end])):
                    with gil:
                        hint = BACKSLASH_HINT if b'\\"' in text[start:end] else ""
                        raise ParseError(start, MISPLACED_QUOTE + hint)
            else:
                offset = start
                while True:
                    # `ends` has a bit for each line break and each `first` from `base` on.
                    ends = ends >> (offset - base) if offset - base < 64 else 0
                    base = offset
                    while not ends:
                        ends = (
                            match_byte_range(text + base, first, first)
                            | match_byte_range(text + base, c"\n", c"\n")
                            | match_byte_range(text + base, c"\r", c"\r")
                        )
                        base += 0 if ends else 64
                    end = base + trailing_zeros(ends)
                    if size == 1 or text[end] != first or is_separator(text + end, delimiter, size):
                        break
                    offset = end + 1
                span = Span(start, end)
                if has_bare_na and end - start == 2 and memcmp(text + start, b"NA", 2) == 0:
                    span.end = start
            cells.spans[n_cells] = trim_span(text, span)
            n_cells += 1
            start = end + size
            if text[end] != first:
                start = end + 1
                start += text[end] == c"\r" and start < length and text[start] == c"\n"
                n_rows += 1
                cells.rows[n_rows] = Row(n_cells, start)
        cells.n_cells, cells.n_rows = n_cells, n_rows
    return has_quotes


cdef bint has_rows_of_items(const char* text, Span span, const char* separator,
                            size_t size) noexcept:
    """Return whether a cell has line breaks, and at least as many separators."""
    cdef size_t i, n_breaks = 0, n_separators = 0
    for i in range(span.start, span.end):
        n_separators += is_separator(text + i, separator, size)
        n_breaks += is_line_break(text[i]) and not is_line_break(text[i - 1])
    return 0 < n_breaks <= n_separators


def find_merged_rows(Cells cells not None, bytes separator not None, bint are_items):
    """Return the index and line count of the first row whose lines look like rows, or None.

    Two stray quotes make such a row. Its lines have equal numbers of separators, unless rows may
    differ in length because the cells `are_items`.
    """
    cdef const char* text = cells.text.data
    cdef const char* delimiter = separator
    cdef size_t row, i, n_lines, n_spaced, count, first_count, size = len(separator)
    cdef bint is_merged
    for row in range(cells.n_rows):
        n_lines = n_spaced = count = first_count = 0
        is_merged = True
        for i in range(cells.rows[row].position, cells.rows[row + 1].position):
            if is_separator(text + i, delimiter, size):
                count += 1
                n_spaced += text[i + size] == c" "
            elif is_line_break(text[i]) and i and not is_line_break(text[i - 1]):
                first_count = first_count if n_lines else count
                is_merged &= count == first_count != 0
                n_lines, count = n_lines + 1, 0
        if n_lines == 2:
            # Two lines match by chance more often. In prose, a space follows each comma.
            is_merged &= first_count + 1 == get_row_width(cells, row)
            is_merged &= n_spaced == 0 or n_spaced == 2 * first_count
        if n_lines > 1 and are_items:
            for i in range(cells.rows[row].first, cells.rows[row + 1].first):
                is_merged |= has_rows_of_items(text, cells.spans[i], delimiter, size)
        if n_lines > 1 and is_merged:
            return row, n_lines
    return None
