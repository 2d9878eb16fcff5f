"""Reads JSON Lines, or one JSON array. A row is an array of items, or an object of columns."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import DataError
from kdci.readers.blocks import Block, BlockReader
from kdci.readers.parse_errors import ParseError, count_line_breaks, run_parser_steps
from kdci.readers.tables import json_blocks
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.headers import fold_name
from kdci.readers.tables.json_rows import TRUNCATED, Framing, JsonParser, KeyTrait
from kdci.readers.tables.parsed_table import BlockSource, ParsedTable
from kdci.readers.tables.row_format import RowFormat
from kdci.readers.text import TextStream
from kdci.readers.tokenizer import find_last_line_end
from kdci.runtime.budget import MIB
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources

BYTES_PER_KEY = 400  # as Python objects, excluding its text
_ARRAY_OF_ROWS = rb"\s*+\[(?=\s*+(?:null\s*+,\s*+)*+[\[{])"
_FIRST_LINE = rb"\s*+([\[{][^\r\n]*+)[\r\n]"
_OBJECT_ROW = rb"(?:[\s,]|null)*+\{"
_BASKET_FORMAT = RowFormat([0], has_lists=True, is_projection=True)


class JsonTable(ParsedTable):
    def __init__(self, text: TextStream, config: JobConfig, resources: Resources) -> None:
        super().__init__(text, resources)
        self._framing, self._start = _detect_framing(text.head)
        self.format_name = "JSON Lines" if self._framing == Framing.LINES else "JSON"
        self._has_objects = bool(re.compile(_OBJECT_ROW).match(text.head, self._start))
        self._config = config
        self._traits: dict[str, int] = {}  # of each path
        try:
            if config.needs_columns and text.is_all_in_head and not text.head.strip():
                self.columns, self.row_format = [], RowFormat()
            elif self._has_objects:
                self._infer_columns()
            else:
                self.layout, self.row_format = Layout.BASKETS, _BASKET_FORMAT
                if open_sample := self._find_head_rows():
                    self.sample = self.read_sample(open_sample())
        except ParseError as error:
            raise error.to_data_error(self.name) from None

    def create_parser(self, row_format: RowFormat) -> JsonParser:
        columns = self.columns or []
        names = [columns[column] for column in row_format.columns] if self._has_objects else []
        ids = self.match_columns(self._config.transaction)
        id_slots = [slot for slot, column in enumerate(row_format.columns) if column in ids]
        return JsonParser(
            self._resources.budget, row_format, self._framing, self._has_objects, names, id_slots
        )

    def open_blocks(self) -> BlockSource:
        return BlockReader(self._text, self._resources, self._start, self._find_row_end).read_into

    def _find_row_end(self, text: Buffer, n_searched: int, length: int) -> int:
        if self._framing == Framing.LINES:
            return find_last_line_end(text, n_searched, length)
        end = json_blocks.find_last_row_end(text, length, self._framing == Framing.ARRAY)
        return end or self._find_invalid_prefix(memoryview(text)[:length])

    def _find_invalid_prefix(self, row_start: memoryview) -> int:
        """Return the length of a prefix with a syntax error, or 0.

        Otherwise, a missing quote or bracket would make the rest of the file seem one row.
        """
        last_comma = re.match(rb"(?s).*,", row_start)  # a comma is never inside a literal
        prefix = row_start[: last_comma.end() if last_comma else 0]
        parser = self.create_parser(RowFormat() if self._has_objects else _BASKET_FORMAT)
        try:
            deque(self.iter_batches(parser, _open_bytes(prefix)), 0)
        except ParseError as error:
            return 0 if error.reason == TRUNCATED else len(prefix)
        return 0

    def _infer_columns(self) -> None:
        open_sample = self._find_head_rows() or self._open_first_row
        parser = self.create_parser(RowFormat())
        deque(self.iter_batches(parser, open_sample()), 0)
        self._add_keys([parser], is_sample=True)
        parsers = [parser]
        may_be_document = self._framing != Framing.ARRAY and not self._config.named_columns
        needs_row_count = may_be_document and parser.n_objects == 1
        if not self._text.is_all_in_head and (needs_row_count or self._needs_all_keys()):
            self._add_keys(parsers := self._scan_keys(), is_sample=False)
        if may_be_document and sum(parser.n_objects for parser in parsers) == 1:
            self._reject_document()
        self.sample = self.read_sample(open_sample())

    def _find_head_rows(self) -> Callable[[], BlockSource] | None:
        """Return a function that opens the complete rows of the head, if there are any."""
        head, is_complete = self._text.head, self._text.is_all_in_head
        first_line, rows = 1 + count_line_breaks(head[: self._start]), head[self._start :]
        lacks_line_end = is_complete and not rows.endswith((b"\n", b"\r"))
        if not is_complete:
            _open_bytes(rows)(buffer := Buffer(self._resources.budget))
            rows = rows[: self._find_row_end(buffer, 0, len(rows))]
        rows += b"\n" * lacks_line_end
        return partial(_open_bytes, rows, first_line, lacks_line_end) if rows.strip() else None

    def _open_first_row(self) -> BlockSource:
        self.make_rereadable()
        read_block, is_done = self.open_blocks(), False

        def read_until_row(buffer: Buffer) -> Block | None:
            nonlocal is_done
            if block := None if is_done else read_block(buffer):
                is_done = bool(re.search(rb"\S", memoryview(buffer)[: block.length]))
            return block

        return read_until_row

    def _needs_all_keys(self) -> bool:
        """Return whether a key that has no value in the sample can affect the result."""
        columns, config = self.columns or [], self._config
        has_values = (
            any(self._traits[columns[i]] & KeyTrait.HAS_SCALARS for i in self.match_columns([name]))
            for name in config.named_columns
        )
        is_list_source = len(self.list_columns) == 1 and not config.needs_columns
        return not ((config.item or is_list_source) and all(has_values))

    def _scan_keys(self) -> list[JsonParser]:
        """Read the whole input, and return the parsers that have collected its keys."""
        self.make_rereadable()
        resources, read_block = self._resources, self.open_blocks()
        n_threads = self.choose_scan_thread_count(resources)
        parsers = [self.create_parser(RowFormat()) for _ in range(n_threads)]
        steps = [
            partial(parser.fill, Cells(resources.budget), read_block, resources.tuning.block_size)
            for parser in parsers
        ]
        run_parser_steps(steps, self.name, self.unit, resources)
        return parsers

    def _add_keys(self, parsers: Sequence[JsonParser], is_sample: bool) -> None:
        traits: dict[str, int] = {}
        for parser in parsers:
            size = BYTES_PER_KEY * parser.keys.n_keys + 4 * parser.keys.names_size
            self._resources.budget.reserve_external("the JSON keys", size // MIB * MIB)
            for path, path_traits in parser.keys.get_traits().items():
                traits[path] = traits.get(path, 0) | path_traits
            size = BYTES_PER_KEY * len(traits) + 4 * sum(map(len, traits))
            self._resources.budget.reserve_external("the JSON keys", size // MIB * MIB)
        # The order in which threads find the late keys is not reproducible.
        self._traits |= traits if is_sample else sorted(traits.items())
        self.columns = self._find_columns()
        self.list_columns = [
            index
            for index, path in enumerate(self.columns)
            if self._traits[path] & KeyTrait.HAS_LISTS
        ]
        self.row_format = RowFormat(range(len(self.columns)))

    def _find_columns(self) -> list[str]:
        """Return the paths that have values. An ignored object is one column, without its keys."""
        parents = {path for path, flags in self._traits.items() if flags & KeyTrait.HAS_CHILDREN}
        ignored_names = {*map(fold_name, self._config.ignore)}
        ignored = {path for path in parents if fold_name(path) in ignored_names}
        ignored_prefixes = tuple(f"{path}." for path in ignored)
        return [
            path
            for path, flags in self._traits.items()
            if path in ignored
            or (
                (flags & KeyTrait.HAS_SCALARS or path not in parents)
                and not path.startswith(ignored_prefixes)
            )
        ]

    def _reject_document(self) -> None:
        """Raise if the only row seems to enclose the real rows, or to contain whole columns."""
        enclosing_traits = KeyTrait.HAS_LISTS | KeyTrait.HAS_CHILDREN
        if len(self.list_columns) > 1 or any(
            flags & KeyTrait.HAS_NESTED_LISTS
            or flags & enclosing_traits == enclosing_traits
            or (re.fullmatch(r"0\..*|.*\.0", path) and flags & KeyTrait.HAS_SCALARS)
            for path, flags in self._traits.items()
        ):
            raise DataError(
                f"{self.name} is one JSON object that encloses its rows; save the rows as an array "
                "or as JSON Lines, as with jq '.KEY' or pandas' to_json(orient='records')"
            )


def _detect_framing(head: bytes) -> tuple[Framing, int]:
    """Return how rows are delimited, and the offset of the first."""
    if array := re.match(_ARRAY_OF_ROWS, head):
        return Framing.ARRAY, array.end()
    first_line = re.match(_FIRST_LINE, head)
    is_incomplete = first_line and not first_line[1].rstrip().endswith((b"]", b"}"))
    return Framing.VALUES if is_incomplete else Framing.LINES, 0


def _open_bytes(
    text: bytes | memoryview, first_line: int = 1, lacks_line_end: bool = False
) -> BlockSource:
    """Return a source whose only block is `text`."""
    blocks = [Block(len(text), first_line, False, lacks_line_end)]

    def read_block(buffer: Buffer) -> Block | None:
        if not blocks:
            return None
        buffer.grow(len(text))
        memoryview(buffer)[: len(text)] = text
        return blocks.pop()

    return read_block
