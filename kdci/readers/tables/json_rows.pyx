"""Parses JSON rows into cells. Numbers keep their source text, except in order ids.

The grammar is that of RFC 8259, with the NaN and Infinity that Python writes, which are null.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.block_parser cimport (
    BlockParser,
    add_cell,
    begin_row,
    claim_slot,
    finish_row,
    get_open_row_width,
)
from kdci.readers.tables.json_keys cimport ROOT_KEY, KeyTable, add_traits, is_key_at
from kdci.readers.tables.json_tokens cimport find_number_end, find_string_end, skip_digits
from kdci.runtime.memory cimport Buffer

import decimal
import re

EXACT_CONTEXT = decimal.Context(decimal.MAX_PREC, traps=[])
MAX_EXPANDED_EXPONENT = 100
TRUNCATED = "the JSON ends before its closing bracket; the file seems truncated"
PARTIAL_TOKEN = rb"([tfn][a-z]{0,3}|\\\w{0,4}|[-+.eE]{0,2})\s*"


cpdef enum Framing:
    LINES  # one row per line
    VALUES  # rows separated by any white space, as jq prints them
    ARRAY  # the elements of one array; every block but the last ends with a comma


cpdef enum KeyTrait:
    HAS_SCALARS = 1
    HAS_LISTS = 2  # it has an array, or is inside one
    HAS_CHILDREN = 4
    HAS_NESTED_LISTS = 8


cdef enum:
    # Values of `Key.slot` for keys that are not read.
    IGNORED = -1
    LIST_PARENT = -2  # `a` if the list column is `a.b`
    MAX_DEPTH = 500
    MAX_IGNORED_KEYS = 4096


cdef struct Nesting:
    uint32_t depth
    uint32_t n_arrays


cdef inline bint is_byte_order_mark(const char* text) noexcept nogil:
    return not memcmp(text, b"\xef\xbb\xbf", 3)


@cython.final
cdef class JsonParser(BlockParser):
    """Parses rows that are all objects if `has_objects`, and otherwise all arrays of items.

    `names` has the path of each column of `row_format`. Numbers in `id_slots` are normalized.
    If it has no columns, the parser only validates the rows and collects their `keys`.
    """

    cdef readonly KeyTable keys
    cdef readonly size_t n_objects  # the number of rows that are objects
    cdef Framing framing
    cdef uint64_t space_bits
    cdef bint has_objects
    cdef bint is_projection
    cdef bint has_seen_list  # in the list column of the current row
    cdef dict slots
    cdef size_t n_slots
    cdef Buffer id_flags

    def __init__(
        self, budget, row_format, Framing framing, bint has_objects, names=(), id_slots=()
    ):
        cdef size_t slot
        super().__init__(budget, row_format)
        self.keys = KeyTable(budget)
        self.framing, self.has_objects = framing, has_objects
        self.is_projection, self.n_slots = row_format.is_projection, len(row_format.columns)
        spaces = b" \t" if framing == Framing.LINES else b" \t\r\n"
        self.space_bits = sum([pow(2, byte) for byte in list(spaces)])
        self.slots = {name: index for index, name in enumerate(names)}
        path = names[len(names) - 1] if names and self.has_lists else ""
        while path := path.rpartition(".")[0]:
            self.slots.setdefault(path, LIST_PARENT)
        self.id_flags = Buffer(budget, self.n_slots)
        for slot in id_slots:
            self.id_flags.data[slot] = True

    cdef int start_block(self) except -1:
        if self.n_slots and self.keys.n_keys > 2 * self.n_slots + MAX_IGNORED_KEYS:
            self.keys.reset()
        return 0

    cdef inline const char* skip_spaces(self, const char* text) noexcept nogil:
        while <uint8_t>text[0] <= c" " and self.space_bits >> text[0] & 1:
            text += 1
        return text

    cdef const char* parse_row(self, const char* text) except NULL nogil:
        text = self.skip_spaces(text)
        if is_byte_order_mark(text):
            return text + 3  # from a concatenated file
        if text == self.end and self.framing == Framing.VALUES:
            return text
        cdef bint is_blank = text[0] != (c"{" if self.has_objects else c"[")
        begin_row(self, text, is_blank)
        self.has_seen_list = not (is_blank or self.has_objects)
        if is_blank:
            text = self.skip_blank_row(text)
        elif self.has_objects:
            self.n_objects += 1
            text = self.parse_object(text, ROOT_KEY, Nesting(1, 0))
        else:
            text = self.parse_array(text, ROOT_KEY, 0 if self.n_slots else IGNORED, Nesting(1, 1))
        if self.has_seen_list and get_open_row_width(self.cells) == self.n_fixed:
            add_cell(self, self.n_fixed, Label(text, 0), False)
        finish_row(self.cells)
        return self.skip_row_end(self.skip_spaces(text))

    cdef const char* skip_blank_row(self, const char* text) except NULL nogil:
        if not memcmp(text, b"null", 4):
            return text + 4
        if text[0] in b"\r\n":
            return text
        return self.raise_unexpected(
            text, b"a JSON object" if self.has_objects else b"a JSON array"
        )

    cdef inline const char* skip_row_end(self, const char* text) except NULL nogil:
        if self.framing == Framing.VALUES:
            return text
        if self.framing == Framing.LINES:
            if text[0] in b"[{" or is_byte_order_mark(text):
                return text  # concatenated files, of which the first lacked its last line break
            if text[0] not in b"\r\n":
                self.raise_unexpected(text, b"the end of the line")
            return text + 1 + (text[0] == c"\r" and text[1] == c"\n")
        if text[0] == c",":
            return text + 1
        if text[0] != c"]":
            self.raise_unexpected(text, b"',' or ']'")
        text = self.skip_spaces(text + 1)
        return text if text == self.end else self.raise_unexpected(text, b"no text after the array")

    cdef const char* parse_object(
        self, const char* text, uint32_t parent, Nesting nesting
    ) except NULL nogil:
        cdef uint32_t previous = ROOT_KEY, key = self.keys.keys[parent].first_child
        cdef int32_t slot
        text = self.skip_spaces(text + 1)
        if text[0] == c"}":
            return text + 1
        while True:
            # Most objects have their keys in the same order, which saves the hash lookup.
            if text[0] != c'"' or not is_key_at(self.keys, key, parent, text + 1, self.end):
                key = self.find_key(text, parent, previous)
            slot = self.keys.keys[key].slot
            if slot >= 0 and nesting.n_arrays == 0 and not claim_slot(self, slot):
                self.raise_key_error(text, key, b"occurs twice in one row")
            text = self.skip_spaces(text + 1 + self.keys.keys[key].length)
            if text[0] != c":":
                self.raise_unexpected(text, b"':'")
            text = self.skip_spaces(
                self.parse_value(self.skip_spaces(text + 1), key, slot, nesting)
            )
            if text[0] != c",":
                return text + 1 if text[0] == c"}" else self.raise_unexpected(text, b"',' or '}'")
            text = self.skip_spaces(text + 1)
            previous, key = key, self.keys.keys[key].next_sibling

    cdef Py_ssize_t find_key(
        self, const char* text, uint32_t parent, uint32_t previous
    ) except -1 nogil:
        """Look up the key at `text`, and predict that it will follow `previous` again."""
        cdef bint has_escapes = False
        cdef size_t n_keys = self.keys.n_keys
        if text[0] != c'"':
            self.raise_unexpected(text, b"a key in double quotes")
        cdef const char* end = self.skip_string(text, &has_escapes)
        cdef uint32_t key = self.keys.find_or_add(parent, Label(text + 1, end - text - 1))
        if key == n_keys:
            self.keys.keys[key].slot = IGNORED
            if self.n_slots or has_escapes:
                self.assign_slot(text, key)
        if previous == ROOT_KEY:
            self.keys.keys[parent].first_child = key
            add_traits(self.keys, parent, HAS_CHILDREN)
        else:
            self.keys.keys[previous].next_sibling = key
        return key

    cdef int assign_slot(self, const char* text, uint32_t key) except -1 with gil:
        if (path := self.keys.get_path(key)) is None:
            self.raise_invalid_escape(text)
        self.keys.keys[key].slot = self.slots.get(path, IGNORED)
        return 0

    cdef const char* parse_array(
        self, const char* text, uint32_t key, int32_t slot, Nesting nesting
    ) except NULL nogil:
        text = self.skip_spaces(text + 1)
        if text[0] == c"]":
            return text + 1
        while True:
            text = self.skip_spaces(self.parse_value(text, key, slot, nesting))
            if text[0] != c",":
                return text + 1 if text[0] == c"]" else self.raise_unexpected(text, b"',' or ']'")
            text = self.skip_spaces(text + 1)

    cdef inline const char* parse_value(
        self, const char* text, uint32_t key, int32_t slot, Nesting nesting
    ) except NULL nogil:
        cdef bint has_escapes = False
        cdef const char* end
        cdef Label value
        if text[0] == c'"':
            end = self.skip_string(text, &has_escapes)
            value = Label(text + 1, end - text - 2)
        else:
            if text[0] <= c"9":
                end = find_number_end(text)
            elif text[0] | 0x20 == c"{":
                return self.parse_container(text, key, slot, nesting)
            else:
                end = text + 4 * (not memcmp(text, b"true", 4))
                end += 5 * (not memcmp(text, b"false", 5))
            if end == text:
                return self.skip_null(text)
            value = Label(text, end - text)
        add_traits(self.keys, key, HAS_SCALARS | (<int>HAS_LISTS if nesting.n_arrays else 0))
        if slot < 0:
            return end
        if nesting.n_arrays and self.is_projection and nesting.n_arrays > (slot == self.n_fixed):
            self.raise_not_scalar(text, key)
        if self.id_flags.data[slot] and text[0] != c'"' and text[0] <= c"9":
            self.add_id_number(slot, value)
        else:
            add_cell(self, slot, value, has_escapes)
        return end

    cdef const char* parse_container(
        self, const char* text, uint32_t key, int32_t slot, Nesting nesting
    ) except NULL nogil:
        cdef bint is_list_column = self.has_lists and (slot == self.n_fixed or slot == LIST_PARENT)
        nesting.depth += 1
        if nesting.depth > MAX_DEPTH:
            self.raise_unexpected(text, b"at most 500 levels of nesting")
        if slot >= 0 and self.is_projection and (text[0] == c"{" or nesting.n_arrays):
            self.raise_not_scalar(text, key)
        if text[0] == c"{":
            return self.parse_object(text, key, nesting)
        self.has_seen_list |= is_list_column
        add_traits(self.keys, key, HAS_LISTS)
        add_traits(self.keys, key, <int>HAS_NESTED_LISTS if nesting.n_arrays else 0)
        nesting.n_arrays += 1
        return self.parse_array(text, key, slot, nesting)

    cdef inline const char* skip_string(
        self, const char* text, bint* has_escapes
    ) except NULL nogil:
        text = find_string_end(text + 1, has_escapes)
        if text[0] == c'"':
            return text + 1
        return self.raise_unexpected(
            text, b"a valid escape" if text[0] == c"\\" else b"the string's closing quote"
        )

    cdef const char* skip_null(self, const char* text) except NULL nogil:
        cdef size_t sign_length = text[0] == c"-"
        if not memcmp(text, b"null", 4):
            return text + 4
        if not memcmp(text, b"NaN", 3):
            return text + 3
        if not memcmp(text + sign_length, b"Infinity", 8):
            return text + sign_length + 8
        return self.raise_unexpected(text, b"a value")

    cdef int add_id_number(self, size_t slot, Label number) except -1 nogil:
        cdef const char* digits_end = skip_digits(number.text)
        cdef size_t n_remaining = number.text + number.length - digits_end
        if n_remaining == 0 or (n_remaining == 2 and not memcmp(digits_end, b".0", 2)):
            return add_cell(self, slot, Label(number.text, number.length - n_remaining), False)
        return self.add_normalized_number(slot, number)

    cdef int add_normalized_number(self, size_t slot, Label number) except -1 with gil:
        cdef bytes text = normalize_number(number.text[:number.length].decode()).encode()
        cdef bytes padded = text + bytes(32)  # copy_cell reads a fixed width
        return add_cell(self, slot, Label(padded, len(text)), False)

    cdef const char* raise_unexpected(
        self, const char* text, const char* expected
    ) except NULL with gil:
        rest = text[:min(self.end - text, 30)].decode("utf-8", "ignore")
        may_be_truncated = self.framing != Framing.LINES or self.block.lacks_line_end
        unparsed = memoryview(self.text)[text - self.text.data:self.end - self.text.data]
        if may_be_truncated and re.fullmatch(PARTIAL_TOKEN, unparsed):
            return self.raise_error(self.end, TRUNCATED)
        found = repr(rest.splitlines()[0]) if text[0] not in b"\r\n" else "the end of the line"
        reason = f"expected {expected.decode()}, but found {found}"
        if self.framing == Framing.LINES:
            return self.raise_error(
                text, f"JSON Lines requires one complete value per line ({reason})"
            )
        return self.raise_error(text, f"invalid JSON: {reason}")

    cdef int raise_key_error(self, const char* text, uint32_t key, char* reason) except -1 with gil:
        self.raise_error(text, f"the key {self.keys.get_path(key)[:80]!r} {reason.decode()}")

    cdef int raise_not_scalar(self, const char* text, uint32_t key) except -1 with gil:
        name = "an item" if key == ROOT_KEY else f"a value of {self.keys.get_path(key)[:80]!r}"
        self.raise_error(text, f"{name} must be text or a number, and not an array or an object")


cdef str normalize_number(str text):
    """Return the canonical text of a number: 1.0 and 1e0 are 1, and -0 is 0."""
    number = EXACT_CONTEXT.create_decimal(text).normalize(EXACT_CONTEXT)
    if not number.is_normal(EXACT_CONTEXT):
        return text if EXACT_CONTEXT.create_decimal(text.lower().partition("e")[0]) else "0"
    return format(number, "f" if abs(number.adjusted()) <= MAX_EXPANDED_EXPONENT else "e")
