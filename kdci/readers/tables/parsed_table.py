"""The base of text tables whose rows are parsed by a `BlockParser` on each thread."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from kdci.readers.blocks import Block, BlockReader
from kdci.readers.tables.block_parser import BlockParser
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.headers import SAMPLE_ROWS, fold_name
from kdci.readers.tables.row_format import RowFormat
from kdci.readers.tables.table import CellFiller, TextTable
from kdci.runtime.budget import MIB
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources

# Sparse rows make a dense sample whose size is quadratic in the text's.
SAMPLE_CELLS = 200_000
MAX_SAMPLE_SIZE = MIB

type BlockSource = Callable[[Buffer], Block | None]


class ParsedTable(TextTable):
    row_format: RowFormat

    def create_parser(self, row_format: RowFormat) -> BlockParser:
        raise NotImplementedError

    def open_blocks(self) -> BlockSource:
        return BlockReader(self._text, self._resources).read_into

    def match_columns(self, names: Sequence[str]) -> set[int]:
        """Return every column that one of `names` may denote. Unknown names are no error."""
        folded_names = {*map(fold_name, names)}
        return {
            index
            for index, column in enumerate(self.columns or () if names else ())
            if fold_name(column) in folded_names or str(index + 1) in folded_names
        }

    def select(self, columns: Sequence[int]) -> Sequence[int]:
        self.row_format = RowFormat(columns, columns[-1] in self.list_columns, is_projection=True)
        return range(len(columns))

    def set_used_columns(self, columns: Sequence[int], are_items: bool = False) -> None:
        if not self.row_format.is_projection:
            self.row_format = self.row_format._replace(is_sparse=not are_items)

    def open(self, resources: Resources) -> CellFiller:
        read_block, size_limit = self.open_blocks(), 2 * resources.tuning.block_size
        # Each thread has its own `Cells`.
        parsers: dict[Cells, BlockParser] = defaultdict(lambda: self.create_parser(self.row_format))

        def fill(cells: Cells) -> Callable[[int], int] | None:
            parser = parsers[cells]
            return parser.get_line_number if parser.fill(cells, read_block, size_limit) else None

        return fill

    def iter_batches(self, parser: BlockParser, read_block: BlockSource) -> Iterator[Cells]:
        cells = Cells(self._resources.budget)
        while parser.fill(cells, read_block, self._resources.tuning.block_size):
            yield cells

    def read_sample(self, read_block: BlockSource) -> list[list[str]]:
        """Return the first rows, with all columns."""
        max_rows = min(SAMPLE_ROWS, 1 + SAMPLE_CELLS // max(len(self.row_format.columns), 1))
        sample: list[list[str]] = []
        sample_size = 0
        for cells in self.iter_batches(self.create_parser(self.row_format), read_block):
            self._resources.budget.reserve_external("the first rows", cells.size // MIB * MIB)
            for row in cells.to_lists(max_rows):
                sample.append(row)
                sample_size += sum(map(len, row))
                if len(sample) == max_rows or sample_size > MAX_SAMPLE_SIZE:
                    return sample
        return sample
