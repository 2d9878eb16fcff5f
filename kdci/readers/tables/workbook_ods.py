"""The outline of an OpenDocument spreadsheet."""

import zipfile
from xml.parsers import expat

from kdci.readers.tables.workbook_cells import ERROR_VALUE, UNCACHED_FORMULA
from kdci.readers.tables.workbook_formats import compile_number_format, infer_format_code
from kdci.readers.tables.workbook_outline import WorkbookOutline
from kdci.runtime.budget import MemoryBudget

CONTENT_PART = "content.xml"
_CELL_TAGS = ("table:table-cell", "table:covered-table-cell")
_MAX_NUMBER_LENGTH = 64
_MAX_FORMAT_COUNT = 4096


class OdsOutline(WorkbookOutline):
    def __init__(self, archive: zipfile.ZipFile, budget: MemoryBudget) -> None:
        super().__init__(budget)
        self._name, self._sheet = "", self._create_sheet()
        self._rows = self._columns = range(0)  # of the current cell, which may be repeated
        self._attributes: dict[str, str] = {}
        self._text, self._text_size = "", 0
        self._row_marks: list[tuple[range, int]] = []
        self._styles: dict[str, int] = {}  # by format code
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.CharacterDataHandler = self._add_text
        parser.ParseFile(archive.open(CONTENT_PART))

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _CELL_TAGS:
            self._columns = _advance(self._columns, attributes.get("table:number-columns-repeated"))
            self._attributes, self._text, self._text_size = attributes, "", 0
            if (n_rows := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                row, column = self._rows.start, self._columns.start
                self.merged_ranges[self._name].append(((row, column), (row + n_rows - 1, column)))
        elif tag == "table:table-row":
            self._rows = _advance(self._rows, attributes.get("table:number-rows-repeated"))
            self._columns = range(0)
        elif tag == "text:s":
            self._text_size += int(attributes.get("text:c", 1))
        elif tag == "table:table":
            self._name, self._rows = attributes.get("table:name", ""), range(0)
            self._sheet = self._sheets.setdefault(self._name, self._create_sheet())

    def _add_text(self, text: str) -> None:
        self._text = text[:_MAX_NUMBER_LENGTH]  # the last paragraph; a comment precedes it
        self._text_size += len(text.encode())

    def _end_element(self, tag: str) -> None:
        if tag in _CELL_TAGS:
            self._end_cell(self._attributes)
        elif tag == "table:table-row" and self._row_marks:
            for row in self._rows:
                for columns, mark in self._row_marks:
                    for column in columns:
                        self._sheet.add_mark(row, column, mark)
            self._row_marks.clear()

    def _end_cell(self, attributes: dict[str, str]) -> None:
        value_type, mark = attributes.get("office:value-type"), None
        if value_type and self._rows and self._columns:
            size = self._text_size + len(attributes.get("office:string-value", ""))
            n_cells = len(self._rows) * len(self._columns)
            self._sheet.add_cells(
                self._rows[-1], self._columns[-1], n_cells, size * (value_type == "string")
            )
        if attributes.get("calcext:value-type") == "error":
            mark = ERROR_VALUE
        elif not value_type and "table:formula" in attributes and not self._text:
            mark = UNCACHED_FORMULA
        elif value_type == "float" and self._text != (value := attributes.get("office:value", "0")):
            mark = self._find_style(float(value), self._text)
        if mark is not None:
            self._row_marks.append((self._columns, mark))

    def _find_style(self, number: float, displayed: str) -> int | None:
        """Return a style that formats `number` as `displayed`, or None to format it by value."""
        code = infer_format_code(displayed)
        if code not in self._styles and len(self._styles) < _MAX_FORMAT_COUNT:
            self._styles[code] = len(self.formats)
            self.formats.append(compile_number_format(code))
        style = self._styles.get(code)
        format_number = None if style is None else self.formats[style]
        return style if format_number and format_number(number) == displayed else None


def _advance(previous: range, repeat_count: str | None) -> range:
    return range(previous.stop, previous.stop + int(repeat_count or 1))
