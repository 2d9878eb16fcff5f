"""Reads Weka's ARFF, with dense or sparse rows."""

import re

from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import DataError
from kdci.readers.lines import iter_lines
from kdci.readers.parse_errors import ParseError
from kdci.readers.tables.arff_rows import ArffParser, unquote_value
from kdci.readers.tables.layouts import FALSE_WORDS
from kdci.readers.tables.list_cells import QUOTED
from kdci.readers.tables.parsed_table import ParsedTable
from kdci.readers.tables.row_format import RowFormat
from kdci.readers.text import TextStream
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources

BYTES_PER_ATTRIBUTE = 250  # excluding its name
_ATTRIBUTE = re.compile(rf"""(?i)@attribute\s+({QUOTED}|[^\s{{'"][^\s{{]*+)\s*(.*)""")
_DATA = re.compile(r"(?i)@data\s*(%|$)")
# The first value of a nominal type that has several. Without a comma, spaces separate them.
_FIRST_NOMINAL = re.compile(rf"""\{{[\s,]*+((?>{QUOTED}|[^,}}]++(?=,)|[^\s,}}]++))[\s,]++[^}}]""")


class Arff(ParsedTable):
    format_name = "ARFF"
    layout = Layout.TABLE

    def __init__(self, text: TextStream, config: JobConfig, resources: Resources) -> None:
        super().__init__(text, resources)
        # The header may be longer than the head.
        self.make_rereadable()
        self.columns: list[str] = []
        self._config = config
        self._header_size = 0
        self._defaults: dict[int, str] = {}
        try:
            self._first_line = self._read_header()
            self.row_format = RowFormat(range(len(self.columns)))
            self.sample = self.read_sample(self.open_blocks())
        except ParseError as error:
            raise error.to_data_error(self.name) from None

    def create_parser(self, row_format: RowFormat) -> ArffParser:
        defaults = self._defaults
        if row_format.is_sparse and self._config.layout == Layout.ONE_HOT:
            # A false default gives no item, so it is needed only if an option tests it.
            named_columns = self.match_columns(self._config.named_columns)
            defaults = {
                column: value
                for column, value in defaults.items()
                if value.lower() not in FALSE_WORDS or column in named_columns
            }
        budget, n_columns = self._resources.budget, len(self.columns)
        return ArffParser(budget, row_format, n_columns, self._first_line, defaults)

    def _read_header(self) -> int:
        """Add the attributes, and return the number of the line after `@data`."""
        lines = map(str.strip, iter_lines(self._text, self._resources))
        for line_number, line in enumerate(lines, 1):
            if attribute := _ATTRIBUTE.fullmatch(line):
                if attribute[2].lower().startswith("relational"):
                    raise ParseError(line_number, "relational attributes are not supported")
                self._add_attribute(*attribute.groups())
            elif _DATA.match(line) and self.columns:
                return line_number + 1
            elif line and not re.match(r"(?i)%|@relation\s", line):
                expected = "@attribute or @data" if self.columns else "@attribute"
                raise ParseError(line_number, f"expected {expected}")
        raise DataError(f"{self.name} has an ARFF header, but no @data")

    def _add_attribute(self, name: str, attribute_type: str) -> None:
        # A sparse row omits the number 0, or the first nominal value. If there is only one
        # nominal value, as in Weka's baskets, an omitted value is treated as missing.
        if nominal := _FIRST_NOMINAL.match(attribute_type):
            self._defaults[len(self.columns)] = unquote_value(nominal[1].strip())
        elif re.match("(?i)numeric|real|integer", attribute_type):
            self._defaults[len(self.columns)] = "0"
        self.columns.append(unquote_value(name))
        self._header_size += BYTES_PER_ATTRIBUTE + len(name)
        self._resources.budget.reserve_external("the attributes", self._header_size // MIB * MIB)
