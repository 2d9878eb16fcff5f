"""Reads SPMF text: FIMI transactions with metadata lines that name the items."""

import threading
from collections.abc import Callable, Iterator

from kdci.datatypes.config import Layout
from kdci.readers.blocks import Block, BlockReader
from kdci.readers.parse_errors import ParseError, run_parser_steps
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.splitter import split_cells
from kdci.readers.tables.table import CellFiller, TextTable
from kdci.readers.text import TextStream
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources

BYTES_PER_NAME = 160  # dict entry overhead, excluding the text
_TO_SPACES = bytes.maketrans(b"\t\v\f", b"   ")


class Spmf(TextTable):
    """An item name applies to the whole file, so the names are read in a separate pass."""

    format_name = "SPMF"
    layout = Layout.BASKETS
    _has_utilities = False

    def __init__(self, text: TextStream, resources: Resources) -> None:
        text.spool()
        super().__init__(text, resources)
        self._names = _read_names(text, resources)

    @property
    def details(self) -> list[str]:
        return [*super().details, *["utilities ignored"] * self._has_utilities]

    def open(self, resources: Resources) -> CellFiller:
        blocks, lock = BlockReader(self._text, resources), threading.Lock()
        self.n_comment_rows = 0

        def fill(cells: Cells) -> Callable[[int], int] | None:
            if (block := blocks.read_into(cells.text)) is None:
                return None
            if block.is_numeric:
                text = memoryview(cells.text)[: block.length].tobytes().translate(_TO_SPACES)
            else:
                with lock:
                    lines = [
                        self._clean_line(*numbered_line)
                        for numbered_line in _enumerate_lines(cells.text, block)
                    ]
                text = "".join(lines).encode()
            memoryview(cells.text)[: len(text)] = text
            split_cells(cells, len(text), b" ")
            cells.replace_values(self._names)
            return block.first_line.__add__

        return fill

    def _clean_line(self, line_number: int, line: str) -> str:
        numbers = [] if line.startswith(("@", "#", "%")) else line.split()
        if numbers and line.count(":") == 2:  # items, their total utility, and each one's utility
            numbers, self._has_utilities = line.partition(":")[0].split(), True
        if numbers and not "".join(numbers).isdigit():
            raise ParseError(line_number, "expected integer items; sequences are not supported")
        self.n_comment_rows += bool(line and not numbers)
        return " ".join(numbers) + "\n"


def _enumerate_lines(text: Buffer, block: Block) -> Iterator[tuple[int, str]]:
    lines = memoryview(text)[: block.length].tobytes().splitlines()
    return enumerate((line.decode().strip() for line in lines), block.first_line)


def _read_names(text: TextStream, resources: Resources) -> dict[bytes, bytes]:
    blocks, buffer = BlockReader(text, resources), Buffer(resources.budget)
    names: dict[bytes, bytes] = {}
    size = 0

    def read_block() -> bool:
        nonlocal size
        if (block := blocks.read_into(buffer)) and not block.is_numeric:
            for line_number, line in _enumerate_lines(buffer, block):
                if line[:6].upper() == "@ITEM=":
                    number, _, name = (field.strip().encode() for field in line[6:].partition("="))
                    size += (number not in names) * (BYTES_PER_NAME + len(line))
                    is_valid = number and name and b"\0" not in name
                    if not is_valid or names.setdefault(number, name) != name:
                        raise ParseError(line_number, "an item needs one name, as in @ITEM=1=apple")
            resources.budget.reserve_external("the item names", size)
        return block is not None

    run_parser_steps([read_block], text.name, "line", resources)
    return names
