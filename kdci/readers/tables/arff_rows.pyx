"""Parses the dense and sparse rows of ARFF into cells.

As in Weka, any run of spaces and commas separates values. A row that is invalid in that syntax, or
a dense one with exactly one comma between its values, may also have unquoted spaces in a value.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport strtod
from libc.string cimport memchr

from kdci.datatypes.labels cimport Labels
from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.block_parser cimport (
    BlockParser,
    add_cell,
    begin_row,
    claim_slot,
    finish_row,
    get_open_row_width,
)
from kdci.readers.tables.escapes cimport unescape_text
from kdci.runtime.memory cimport Buffer, reserve_buffer

from kdci.datatypes.labels import create_labels


cdef enum:
    MAX_WEIGHT = 1_000_000
    UNUSED = 0xffffffff


cdef struct Token:
    Label value
    bint is_quoted


cdef inline bint is_line_end(char byte) noexcept nogil:
    return byte == c"\n" or byte == c"\r" or byte == 0


cdef inline const char* skip_spaces(const char* text, bint skips_commas) noexcept nogil:
    while (<uint8_t>text[0] <= c" " and not is_line_end(text[0])) or (
        skips_commas and text[0] == c","
    ):
        text += 1
    return text


cdef const char* find_weight_end(const char* text, double* weight) noexcept nogil:
    """Return the end of a weight such as `{2}` that ends the row, or NULL if `text` is none."""
    cdef char* number_end
    if text[0] != c"{":
        return NULL
    text = skip_spaces(text + 1, False)
    if text[0] not in b"0123456789.+-":
        return NULL
    cdef double number = strtod(text, &number_end)
    text = skip_spaces(number_end, False)
    if text[0] != c"}":
        return NULL
    text = skip_spaces(text + 1, True)
    if not (is_line_end(text[0]) or text[0] == c"%"):
        return NULL
    weight[0] = number
    return text


cdef inline bint ends_values(const char* text, bint is_sparse) noexcept nogil:
    cdef double weight
    return (
        is_line_end(text[0])
        or text[0] == c"%"
        or (text[0] == c"}" and is_sparse)
        or (text[0] == c"{" and find_weight_end(text, &weight) != NULL)
    )


cdef inline const char* scan_token(
    const char* text, Token* token, bint allows_spaces, bint is_sparse
) noexcept nogil:
    """Set `token` and return its end, or NULL if its quote is not closed."""
    cdef const char* end = text
    token.is_quoted = text[0] == c"'" or text[0] == c'"'
    if token.is_quoted:
        end += 1
        while end[0] != text[0]:
            end += end[0] == c"\\"
            if is_line_end(end[0]):
                return NULL
            end += 1
        token.value = Label(text + 1, end - text - 1)
        return end + 1
    while end[0] != c"," and not ends_values(end, is_sparse):
        if <uint8_t>end[0] <= c" " and not allows_spaces:
            break
        end += 1
    token.value = Label(text, end - text)
    while token.value.length and <uint8_t>text[token.value.length - 1] <= c" ":
        token.value.length -= 1
    return end


def unquote_value(str value not None):
    """Return a name or value of the header without its quotes and escapes."""
    if not value.startswith(("'", '"')):
        return value
    value = value[1:len(value) - 1]
    cdef bytearray encoded = bytearray(value.encode())
    cdef char* text = encoded
    cdef Py_ssize_t length = unescape_text(text, text, text + len(encoded), False)
    return value if length < 0 else encoded[:length].decode()


@cython.final
cdef class ArffParser(BlockParser):
    """Parses the rows from `first_line` on. A row with a weight is repeated that many times.

    `defaults` maps a column to the value that it has in a sparse row which omits it.
    """

    cdef size_t first_line
    cdef size_t n_columns
    cdef Buffer slot_buffer
    cdef uint32_t* slots  # of each column
    cdef Labels default_values
    cdef Buffer default_slots
    cdef Buffer token_buffer
    cdef size_t n_tokens
    cdef size_t n_copies  # of the current row so far

    def __init__(self, budget, row_format, size_t n_columns, size_t first_line, dict defaults):
        cdef size_t slot, column
        super().__init__(budget, row_format)
        self.n_columns, self.first_line, self.has_nulls = n_columns, first_line, True
        self.token_buffer = Buffer(budget)
        self.slot_buffer = Buffer(budget, n_columns * sizeof(uint32_t))
        self.slots = <uint32_t*>self.slot_buffer.data
        for column in range(n_columns):
            self.slots[column] = UNUSED
        for slot, column in enumerate(row_format.columns):
            self.slots[column] = slot
        columns = [column for column in defaults if self.slots[column] != UNUSED]
        self.default_values = create_labels(budget, [defaults[column] for column in columns])
        self.default_slots = Buffer(budget, len(columns) * sizeof(uint32_t))
        for slot, column in enumerate(columns):
            (<uint32_t*>self.default_slots.data)[slot] = self.slots[column]

    cdef int start_block(self) except -1:
        cdef size_t line = self.block.first_line
        while line < self.first_line and self.position < self.end:
            self.position = self.skip_line(self.position)
            line += 1
        return 0

    cdef inline const char* skip_line(self, const char* text) except NULL nogil:
        while not is_line_end(text[0]):
            text += 1
        if text[0] == 0:
            self.raise_invalid(text, b"a NUL character, as in binary data")
        return text + 1 + (text[0] == c"\r" and text[1] == c"\n")

    cdef const char* parse_row(self, const char* start) except NULL nogil:
        cdef const char* text = skip_spaces(start, False)
        cdef double weight = 1
        cdef bint is_sparse = text[0] == c"{"
        if text[0] == c"%":
            return self.skip_line(text)
        if is_line_end(text[0]):
            begin_row(self, text, True)
            finish_row(self.cells)
            return self.skip_line(text)
        text = self.scan_sparse_row(text + 1) if is_sparse else self.scan_dense_row(text)
        text = skip_spaces(text, True)
        if not ends_values(text, False):
            self.raise_invalid(text, b"expected the end of the row, or a weight such as {2}")
        find_weight_end(text, &weight)
        if not (0 <= weight <= MAX_WEIGHT and weight == <size_t>weight):
            self.raise_invalid(text, b"a row's weight must be a whole number up to 1,000,000")
        if weight:
            self.add_row(start, is_sparse)
        self.n_copies = self.n_copies + 1 if self.n_copies + 1 < weight else 0
        return start if self.n_copies else self.skip_line(text)

    cdef inline Token* append_token(self) except NULL nogil:
        self.n_tokens += 1
        reserve_buffer(self.token_buffer, self.n_tokens * sizeof(Token))
        return <Token*>self.token_buffer.data + self.n_tokens - 1

    cdef const char* split_as_weka(self, const char* text, bint is_sparse) except NULL nogil:
        cdef const char* end
        self.n_tokens = 0
        text = skip_spaces(text, True)
        while not ends_values(text, is_sparse):
            end = scan_token(text, self.append_token(), False, is_sparse)
            if end == NULL:
                self.raise_invalid(text, b"a quote opens here and is never closed")
            text = skip_spaces(end, True)
            if text == end and not ends_values(text, is_sparse):
                self.raise_invalid(text, b"a quote closes in the middle of a value")
        return text

    cdef const char* split_at_commas(self, const char* text, bint is_sparse) except? NULL nogil:
        """Return the end of the values, or NULL if they are not separated by single commas."""
        self.n_tokens = 0
        while True:
            if is_sparse:
                text = scan_token(skip_spaces(text, False), self.append_token(), False, True)
            if text:
                text = scan_token(skip_spaces(text, False), self.append_token(), True, is_sparse)
            if text == NULL:
                return NULL
            text = skip_spaces(text, False)
            if text[0] != c",":
                return text if ends_values(text, is_sparse) else NULL
            text = skip_spaces(text + 1, False)
            if text[0] == c"{" and ends_values(text, False):
                return text

    cdef const char* scan_dense_row(self, const char* text) except NULL nogil:
        cdef const char* end = self.split_at_commas(text, False)
        if end == NULL or self.n_tokens != self.n_columns:
            end = self.split_as_weka(text, False)
        if self.n_tokens != self.n_columns:
            self.raise_wrong_width(text)
        return end

    cdef const char* scan_sparse_row(self, const char* text) except NULL nogil:
        cdef const char* end = self.split_as_weka(text, True)
        if not self.are_entries():
            end = self.split_at_commas(text, True)
            if end == NULL or not self.are_entries():
                self.raise_invalid(text, b"each entry must be an attribute's index and its value")
        if end[0] != c"}":
            self.raise_invalid(text, b"a sparse row must end with its closing brace")
        return end + 1

    cdef inline size_t parse_index(self, size_t token) noexcept nogil:
        """Return the column that a token denotes, or at least `n_columns` if it is invalid."""
        cdef Label digits = (<Token*>self.token_buffer.data)[token].value
        cdef size_t i, column = 0
        for i in range(digits.length):
            if not c"0" <= digits.text[i] <= c"9" or column >= self.n_columns:
                return self.n_columns
            column = 10 * column + digits.text[i] - c"0"
        return column if digits.length else self.n_columns

    cdef bint are_entries(self) noexcept nogil:
        cdef size_t token
        for token in range(0, self.n_tokens, 2):
            if self.parse_index(token) >= self.n_columns:
                return False
        return self.n_tokens % 2 == 0

    cdef int add_row(self, const char* start, bint is_sparse) except -1 nogil:
        cdef size_t i, slot
        cdef Token token
        begin_row(self, start, False)
        for i in range(self.n_tokens >> is_sparse):
            slot = self.slots[self.parse_index(2 * i) if is_sparse else i]
            token = (<Token*>self.token_buffer.data)[2 * i + 1 if is_sparse else i]
            if slot == UNUSED:
                continue
            if not claim_slot(self, slot):
                self.raise_invalid(start, b"an attribute's index occurs twice in the row")
            if token.value.length == 1 and token.value.text[0] == c"?" and not token.is_quoted:
                continue
            add_cell(
                self, slot, token.value,
                token.is_quoted and memchr(token.value.text, c"\\", token.value.length) != NULL,
            )
        for i in range(self.default_values.n_items if is_sparse else 0):
            slot = (<uint32_t*>self.default_slots.data)[i]
            if claim_slot(self, slot):
                add_cell(self, slot, self.default_values.get_label(i), False)
        if get_open_row_width(self.cells) == 0:
            add_cell(self, 0, Label(start, 0), False)  # a row without cells would be blank
        finish_row(self.cells)
        return 0

    cdef int raise_invalid(self, const char* text, const char* reason) except -1 with gil:
        self.raise_error(text, reason.decode())

    cdef int raise_wrong_width(self, const char* text) except -1 with gil:
        is_last = self.block.lacks_line_end and self.skip_line(text) == self.end
        hint = "; the file seems truncated" if is_last and self.n_tokens < self.n_columns else ""
        self.raise_error(text, f"{self.n_columns} attributes, but {self.n_tokens} values{hint}")
