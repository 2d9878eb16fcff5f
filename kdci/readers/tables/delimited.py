"""Reads delimited text such as CSV, in a given dialect."""

import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from kdci.datatypes.options import SEPARATOR_NAMES
from kdci.errors import UsageError, option
from kdci.readers.blocks import BlockReader
from kdci.readers.fimi_validator import erase_matches
from kdci.readers.parse_errors import AmbiguousParseError, ParseError, count_line_breaks
from kdci.readers.tables import headers
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.splitter import find_last_row_end, find_merged_rows, split_cells
from kdci.readers.tables.table import CellFiller, TextTable
from kdci.readers.text import MAX_HEAD_SIZE, TextStream
from kdci.readers.tokenizer import scan_text_block
from kdci.runtime.resources import Resources

NAMES_BY_SEPARATOR = {separator: name for name, separator in SEPARATOR_NAMES.items()}
NO_SEPARATOR = "\x1f"  # a control character that text does not use
# Excel's first line, with the empty cells that it gains when the file is saved again.
SEPARATOR_HINT = rb'"?sep=([^\r\n"][\x80-\xbf]*+)"?[,;\t]*+(?:\r\n?|\n)'
_ORANGE_QUANTITY = rb"=[ \t]*+[0-9.]++(?=[ \t]*+[,\r\n])"


class Dialect(NamedTuple):
    separator: str
    comment: bytes = b""  # the pattern of a comment line, if there are any
    has_commented_header: bool = False  # as numpy's savetxt writes it
    has_bare_na: bool = False  # an unquoted NA is a missing cell, as R writes it
    has_quantities: bool = False  # `tea=2` is the item tea, as in Orange's basket files
    trusts_quotes: bool = False  # a quoted cell may span lines that look like rows


class Delimited(TextTable):
    n_skipped = 0
    _are_items = False

    def __init__(self, text: TextStream, dialect: Dialect, resources: Resources) -> None:
        super().__init__(text, resources)
        self.dialect, self._separator = dialect, dialect.separator.encode()
        self.decimal_comma = dialect.separator != ","
        name = NAMES_BY_SEPARATOR.get(dialect.separator, repr(dialect.separator))
        is_single = dialect.separator == NO_SEPARATOR
        self.format_name = "single-column" if is_single else f"{name}-separated"
        self.start = self._find_start()
        try:
            self._read_sample(text.head[self.start :], Cells(resources.budget))
        except ParseError as error:
            error.position = 1 + count_line_breaks(text.head[: self.start + error.position])
            raise error.to_data_error(self.name) from None

    @property
    def details(self) -> list[str]:
        dialect = self.dialect
        notes = {
            "comments skipped": dialect.comment and not dialect.has_commented_header,
            "unquoted NA as missing": dialect.has_bare_na and b"NA" in self._text.head,
            "quantities ignored": dialect.has_quantities,
        }
        return [*super().details, *(note for note, applies in notes.items() if applies)]

    def skip(self, n_rows: int) -> None:
        if n_rows >= len(self._positions):
            raise UsageError(
                t"the header of {self.name} is longer than {MAX_HEAD_SIZE >> 20} MiB, "
                t"or than {option('memory')} allows"
            )
        self.n_skipped = n_rows

    def set_used_columns(self, columns: Sequence[int], are_items: bool = False) -> None:
        self._are_items = are_items

    def open(self, resources: Resources) -> CellFiller:
        start = self.start + self._positions[self.n_skipped]
        find_end = partial(find_last_row_end, self._separator)
        blocks, lock = BlockReader(self._text, resources, start, find_end), threading.Lock()
        self.n_comment_rows = 0

        def fill(cells: Cells) -> Callable[[int], int] | None:
            if (block := blocks.read_into(cells.text)) is None:
                return None
            if comment_count := self._erase_annotations(cells, block.length):
                with lock:
                    self.n_comment_rows += comment_count
            try:
                if split_cells(cells, block.length, self._separator, self.dialect.has_bare_na):
                    self._reject_stray_quotes(cells)
            except ParseError as error:
                error.position = block.get_line_number(cells.text, error.position)
                raise
            cells.lacks_line_end = block.lacks_line_end
            return lambda row: block.get_line_number(cells.text, cells.get_row_offset(row))

        return fill

    def _find_start(self) -> int:
        """Return the offset after the separator hint and the leading comments."""
        head, comment = self._text.head, self.dialect.comment
        if self.dialect.has_commented_header:
            return len(head) - len(head.lstrip(b"#% "))
        comments = rb"(?:%b(?:\r\n?|\n))*+" % comment if comment else b""
        preamble = re.match(rb"(?:%b)?%b" % (SEPARATOR_HINT, comments), head)
        return preamble.end() if preamble else 0

    def _read_sample(self, head: bytes, cells: Cells) -> None:
        length = len(head) + 1
        cells.text.grow(length)
        memoryview(cells.text)[:length] = head + b"\n"
        self._erase_annotations(cells, length)
        if not self._text.is_all_in_head:
            length = find_last_row_end(self._separator, cells.text, 0, len(head))
        split_cells(cells, length, self._separator, self.dialect.has_bare_na)
        n_positions = min(cells.n_rows, headers.MAX_TITLE_ROWS + 3) + 1
        self._positions = [min(cells.get_row_offset(row), len(head)) for row in range(n_positions)]
        # If the first row is longer than the head, the sample is its prefix.
        self.sample = cells.to_lists(headers.SAMPLE_ROWS) or [
            [*map(str.strip, head.decode(errors="ignore").split(self.dialect.separator))]
        ]

    def _erase_annotations(self, cells: Cells, length: int) -> int:
        """Replace comments and quantities with spaces. Return the number of comments."""
        view, comment_count = memoryview(cells.text)[:length], 0
        if self.dialect.comment:
            view[:], comment_count = erase_matches(self.dialect.comment, view.tobytes())
        if self.dialect.has_quantities:
            view[:], _ = erase_matches(_ORANGE_QUANTITY, view.tobytes())
        return comment_count

    def _reject_stray_quotes(self, cells: Cells) -> None:
        if self.dialect.trusts_quotes or scan_text_block(cells.text, cells.size)[0] == cells.n_rows:
            return
        if merged := find_merged_rows(cells, self._separator, self._are_items):
            row, line_count = merged
            raise AmbiguousParseError(
                cells.get_row_offset(row),
                t"a quoted cell spans {line_count:,} lines that look like rows; remove the stray "
                t"quotes, or add {option('item_separator', 'none')} if it is one cell",
            )
