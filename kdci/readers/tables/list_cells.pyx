"""Splits a cell that contains a list as text, such as `tea,jam` or `['tea', 'jam']`."""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, strlen

from kdci.readers.tables.cells cimport Span, get_cell, trim_span
from kdci.readers.tables.escapes cimport unescape_text
from kdci.readers.tables.row_reader cimport RowReader
from kdci.runtime.intrinsics cimport match_byte_range, trailing_zeros
from kdci.runtime.memory cimport Budget

import re

from kdci.readers.parse_errors import INVALID_ESCAPE, ParseError

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
NESTED = rf"""[\[(]\s*(\[\s*['"0-9]|\(['"0-9]|\{{)|\{{\s*(?:{QUOTED})\s*:"""


cdef inline bint is_quote(char byte) noexcept nogil:
    return byte == c"'" or byte == c'"'


cdef inline bint is_space(char byte) noexcept nogil:
    return <uint8_t>byte <= c" "


cdef inline bint starts_with(Label text, const char* prefix) noexcept nogil:
    return text.length >= strlen(prefix) and not memcmp(text.text, prefix, strlen(prefix))


cdef inline bint equals(Label text, const char* word) noexcept nogil:
    return text.length == strlen(word) and starts_with(text, word)


cdef inline Label slice_label(Label text, size_t n_leading, size_t n_trailing) noexcept nogil:
    return Label(text.text + n_leading, text.length - n_leading - n_trailing)


cdef bint find_bracketed(Label cell, Label* inner) noexcept nogil:
    """Return whether `cell` is a Python, R, JSON or SQL list, and set its `inner` text."""
    cdef size_t start = 0
    if cell.length < 2 or cell.text[cell.length - 1] not in b"]})":
        return False
    if equals(cell, b"set()") or equals(cell, b"frozenset()") or equals(cell, b"character(0)"):
        inner[0] = Label(cell.text, 0)
        return True
    if starts_with(cell, b"frozenset({"):
        cell = slice_label(cell, 10, 1)
    elif starts_with(cell, b"ARRAY["):
        cell = slice_label(cell, 5, 0)
    elif starts_with(cell, b"c("):
        cell = slice_label(cell, 1, 0)
    cdef char opening = cell.text[0], closing = cell.text[cell.length - 1]
    if opening not in b"[{(" or closing != (c")" if opening == c"(" else opening + 2):
        return False
    inner[0] = cell = slice_label(cell, 1, 1)
    while start < cell.length and is_space(cell.text[start]):
        start += 1
    # Unquoted items may have brackets of their own, as in `[new] tea, jam [2]`.
    if is_quote(cell.text[start]) or starts_with(cell, b"np."):
        return True
    if opening != c"(":
        return memchr(cell.text, closing, cell.length) == NULL
    while start < cell.length and cell.text[start] in b"0123456789, ":
        start += 1
    return start == cell.length


cdef inline void add_span(Cells cells, const char* start, const char* end) noexcept nogil:
    cdef const char* text = cells.text.data
    cells.spans[cells.n_cells] = trim_span(text, Span(start - text, end - text))
    cells.n_cells += 1


cdef inline char* find_byte(char* text, const char* end, char byte) noexcept nogil:
    """Return the first `byte` in `text`, or `end`."""
    cdef uint64_t matches = 0
    while text < end:
        matches = match_byte_range(text, byte, byte)
        if matches:
            text += trailing_zeros(matches)
            break
        text += 64
    return text if text < end else <char*>end


cdef void split_plain(Cells cells, char* text, const char* end, char separator) noexcept nogil:
    cdef char* base = text
    cdef char* item_end
    cdef uint64_t matches
    while base < end:
        matches = match_byte_range(base, separator, separator)
        matches &= ~<uint64_t>0 >> (64 - min(end - base, 64))
        while matches:
            item_end = base + trailing_zeros(matches)
            add_span(cells, text, item_end)
            text = item_end + 1
            matches &= matches - 1
        base += 64
    add_span(cells, text, end)


cdef inline char* find_closing_quote(
    char* opening, const char* end, bint has_escapes, bint* needs_decoding
) noexcept nogil:
    """Return the quote that closes `opening` and is neither escaped nor doubled, or `end`."""
    cdef char* text = opening + 1
    cdef uint64_t matches
    while text < end:
        matches = match_byte_range(text, opening[0], opening[0])
        matches |= match_byte_range(text, c"\\", c"\\") if has_escapes else 0
        text += trailing_zeros(matches) if matches else 64
        if not matches or text >= end:
            continue
        if text[0] == opening[0] and (text + 1 == end or text[1] != opening[0]):
            return text
        needs_decoding[0] = True
        text += 2
    return <char*>end


cdef char* collapse_quotes(char* text, const char* end, bint has_escapes) noexcept nogil:
    """Collapse each doubled quote of the string that starts at `text`, and return its new end."""
    cdef char quote = (text - 1)[0]
    cdef char* out = text
    while text < end:
        if has_escapes and text[0] == c"\\":
            out[0] = text[0]
            out, text = out + 1, text + 1
        else:
            text += text[0] == quote
        out[0] = text[0]
        out, text = out + 1, text + 1
    return out


cdef bint split_csv(Cells cells, char* text, const char* end, char separator) noexcept nogil:
    """Split a CSV row. Return False if its quotes are invalid, having changed `text`."""
    cdef char* item_end
    cdef bint needs_decoding = False
    while text <= end:
        while text < end and text[0] == c" ":
            text += 1
        if text < end and text[0] == c'"':
            item_end = find_closing_quote(text, end, False, &needs_decoding)
            if item_end == end:
                return False
            add_span(
                cells, text + 1,
                collapse_quotes(text + 1, item_end, False) if needs_decoding else item_end,
            )
            item_end += 1
            while item_end < end and item_end[0] == c" " != separator:
                item_end += 1
            if item_end < end and item_end[0] != separator:
                return False
        else:
            item_end = find_byte(text, end, separator)
            add_span(cells, text, item_end)
        text = item_end + 1
    return True


cdef inline bint is_missing(Label item, bint is_r_vector) noexcept nogil:
    return item.text[0] | 0x20 == c"n" and (
        equals(item, b"NULL") or equals(item, b"null") or equals(item, b"None")
        or equals(item, b"nan") or equals(item, b"NaN") or (is_r_vector and equals(item, b"NA"))
    )


cdef inline char* skip_numpy_type(char* text, const char* end) noexcept nogil:
    """Return the position after a prefix such as `np.str_(`, or `text` if there is none."""
    cdef char* name_end = text + 3
    if not starts_with(Label(text, end - text), b"np."):
        return text
    while name_end < end and (name_end[0] >= c"a" or name_end[0] in b"0123456789_"):
        name_end += 1
    return name_end + 1 if name_end < end and name_end[0] == c"(" else text


cdef inline char* add_quoted_item(
    Cells cells, char* text, const char* end, char separator, bint is_wrapped
) except NULL nogil:
    """Add the string at `text` and return its end, or return `text` if it is no whole element."""
    cdef bint needs_decoding = False
    cdef char* item_end = find_closing_quote(text, end, True, &needs_decoding)
    cdef char* after = item_end + 1 + is_wrapped
    cdef Py_ssize_t length = item_end - text - 1
    # numpy separates quoted elements by spaces only.
    if after > end or not (after == end or after[0] == separator or is_space(after[0])):
        return text
    if needs_decoding:
        length = unescape_text(text + 1, text + 1, collapse_quotes(text + 1, item_end, True), True)
        if length < 0:
            raise_invalid_escape(cells.n_rows)
    add_span(cells, text + 1, text + 1 + length)
    return after


cdef int raise_invalid_escape(size_t row) except -1 with gil:
    raise ParseError(row, INVALID_ESCAPE)


cdef int split_bracketed(
    Cells cells, char* text, const char* end, char separator, bint is_r_vector
) except -1 nogil:
    cdef char* start
    cdef char* item_end
    cdef Span span
    while text < end:
        if text[0] == separator or is_space(text[0]):
            text += 1
            continue
        start = skip_numpy_type(text, end) if text[0] == c"n" else text
        if start < end and is_quote(start[0]):
            item_end = add_quoted_item(cells, start, end, separator, start != text)
            if item_end != start:
                text = item_end
                continue
        item_end = find_byte(text, end, separator)
        if start != text and start < item_end and (item_end - 1)[0] == c")":
            add_span(cells, start, item_end - 1)
        else:
            add_span(cells, text, item_end)
        span = cells.spans[cells.n_cells - 1]
        cells.n_cells -= is_missing(
            Label(cells.text.data + span.start, span.end - span.start), is_r_vector
        )
        text = item_end
    return 0


cdef int add_list_items(Cells cells, Label cell, char separator) except -1 nogil:
    """Append the items of `cell`, which is a bracketed list or else a CSV row.

    An empty bracketed list gives one empty cell. Blank text or separators alone give none.
    """
    cdef size_t i, first = cells.n_cells
    cdef Label inner
    cells.ensure_capacity(cell.length, cell.length + 1, 0)
    cdef char* copy = <char*>memcpy(cells.text.data + cells.size, cell.text, cell.length)
    cdef Span span = trim_span(copy, Span(0, cell.length))
    cdef char* text = copy + span.start
    cdef char* end = copy + span.end
    cells.size += cell.length
    if find_bracketed(Label(text, end - text), &inner):
        split_bracketed(
            cells, <char*>inner.text, inner.text + inner.length, separator, text[0] == c"c"
        )
        if cells.n_cells == first:
            add_span(cells, text, text)
        return 0
    if find_byte(text, end, c'"') == end:
        split_plain(cells, text, end, separator)
    elif not split_csv(cells, text, end, separator):
        cells.n_cells = first
        memcpy(copy, cell.text, cell.length)
        split_plain(cells, text, end, separator)
    for i in range(first, cells.n_cells):
        if cells.spans[i].start != cells.spans[i].end:
            return 0
    cells.n_cells = first
    return 0


def is_bracketed(str cell not None):
    cdef bytes text = cell.encode(errors="replace")
    cdef Label inner
    return find_bracketed(Label(text, len(text)), &inner)


def is_nested(str cell not None):
    return cell.endswith(("]", "}", ")")) and bool(re.match(NESTED, cell))


def split_list(str cell not None, str separator not None):
    """Return the trimmed items of a sample's `cell`, which may include empty ones."""
    cdef bytes text = cell.encode(errors="replace")
    cdef Cells cells = Cells(Budget(2**62))
    try:
        add_list_items(cells, Label(text, len(text)), ord(separator))
        cells.end_row()
    except ParseError:
        return [cell]  # the scan reports the error with its line
    return cells.to_lists(1)[0]


@cython.final
cdef class ListSplitter(RowReader):
    """Copies the selected columns of each row, and splits the last one into further cells."""

    cdef char separator

    def __init__(self, budget, selection, str separator not None):
        super().__init__(budget, selection)
        self.separator = ord(separator)

    def split_rows(self, Cells cells not None, Cells output not None):
        """Fill `output` with one row for each row of `cells`. A non-data row becomes blank."""
        cdef size_t row
        output.clear()
        output.has_lists = True
        with nogil:
            for row in range(cells.n_rows):
                if self.is_data(cells, row):
                    self._split_row(cells, row, output)
                output.end_row()

    cdef inline int _split_row(self, Cells cells, size_t row, Cells output) except -1 nogil:
        cdef size_t i, start = output.size
        cdef Label cell
        for i in range(self.n_columns - 1):
            cell = get_cell(cells, row, self.indices[i])
            output.add_copy(cell.text, cell.length)
        add_list_items(
            output, get_cell(cells, row, self.indices[self.n_columns - 1]), self.separator
        )
        if output.size == start:
            output.n_cells = output.rows[output.n_rows].first
        return 0
