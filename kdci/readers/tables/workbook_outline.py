"""Reads what must be known before calamine loads a workbook: its size, and its marked cells."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from posixpath import join, normpath, split
from xml.etree import ElementTree

from kdci.readers.tables.workbook_cells import CellOutline, StringSizes, split_records
from kdci.readers.tables.workbook_formats import (
    BUILTIN_FORMATS,
    NumberFormat,
    compile_number_format,
)
from kdci.runtime.budget import KIB, MemoryBudget

HINT = ", or save the sheet as CSV"
# calamine stores a list of the filled cells, and then a dense grid.
BYTES_PER_GRID_CELL = 32
BYTES_PER_FILLED_CELL = 48
# Of the parts that are parsed whole. Measured at up to 2.6 for shared strings.
BYTES_PER_STRING_BYTE = 3
BYTES_PER_TREE_BYTE = 16
_READ_SIZE = 256 * KIB
# Record types of xlsb.
_FORMAT_RECORD, _STYLE_RECORD, _SHEET_RECORD, _CELL_STYLES_RECORD = 44, 47, 156, 617

# The first and the last cell, each as its row and column.
type MergedRange = tuple[tuple[int, int], tuple[int, int]]


class WorkbookOutline:
    has_placeholder_zeros = False  # the writer did not calculate the formulas

    def __init__(self, budget: MemoryBudget) -> None:
        self.formats: list[NumberFormat | None] = []  # by style
        self.merged_ranges: dict[str, list[MergedRange]] = defaultdict(list)  # only those of ODS
        self._budget, self._strings = budget, StringSizes(budget)
        self._sheets: dict[str, CellOutline] = {}

    def get_sheet(self, name: str) -> CellOutline:
        return self._sheets.get(name) or self._create_sheet()

    def reserve_sheets(self, names: Iterable[str] = ()) -> None:
        """Reserve memory for `names`, and for the sheets that calamine loads on opening a file."""
        size = sum(
            BYTES_PER_GRID_CELL * sheet.n_rows * sheet.n_columns
            + BYTES_PER_FILLED_CELL * sheet.n_cells
            + sheet.text_size
            for sheet in map(self.get_sheet, {*self._sheets, *names})
        )
        self._budget.reserve_external("the cell grid of the sheet", size, HINT)

    def _set_formats(self, format_ids: Iterable[int], codes: dict[int, str]) -> None:
        compiled = {i: compile_number_format(code) for i, code in (BUILTIN_FORMATS | codes).items()}
        self.formats = [compiled.get(i) for i in format_ids]

    def _create_sheet(self) -> CellOutline:
        return CellOutline(self._budget, self._strings, bytes(map(bool, self.formats)))


class ExcelOutline(WorkbookOutline):
    """The outline of an xlsx or xlsb file, whose sheets are scanned on demand."""

    def __init__(self, archive: zipfile.ZipFile, budget: MemoryBudget) -> None:
        super().__init__(budget)
        self._archive = archive
        self._parts = {_fold_path(part.filename): part for part in archive.infolist()}
        self._scanned: dict[str, CellOutline] = {}
        index = self._read_relations("")[1].get("officeDocument", "xl/workbook.xml")
        self._is_binary = index.endswith(".bin")
        paths, paths_by_type = self._read_relations(index)
        strings, styles = (
            paths_by_type.get(name, f"xl/{name.lower()}{index[-4:]}")
            for name in ("sharedStrings", "styles")
        )
        size = BYTES_PER_STRING_BYTE * self._get_size(strings)
        budget.reserve_external("the strings of the workbook", size, HINT)
        read_index = self._read_binary_index if self._is_binary else self._read_xml_index
        self._sheet_paths = {name: paths.get(key, "") for name, key in read_index(index)}
        (self._read_binary_styles if self._is_binary else self._read_xml_styles)(styles)
        self._scan_part(strings, self._strings)

    def get_sheet(self, name: str) -> CellOutline:
        if name not in self._scanned:
            if (path := self._sheet_paths.get(name)) not in self._parts:
                raise ValueError(f"the sheet {name!r} is missing")
            self._scanned[name] = self._create_sheet()
            self._scan_part(path, self._scanned[name])
        return self._scanned[name]

    def _read_relations(self, path: str) -> tuple[dict[str, str], dict[str, str]]:
        """Return the paths of the parts that `path` refers to, by relationship id and by type."""
        directory, name = split(path)
        by_id, by_type = {}, {}
        for relation in self._parse_xml(join(directory, f"_rels/{name}.rels")):
            target = _fold_path(normpath(join("/", directory, relation.get("Target", ""))))
            by_id[relation.get("Id", "")] = by_type[split(relation.get("Type", ""))[1]] = target
        return by_id, by_type

    def _scan_part(self, path: str, scanner: CellOutline | StringSizes) -> None:
        if path not in self._parts:
            return
        scan: Callable[[bytes], int] = scanner.scan_binary if self._is_binary else scanner.scan_xml
        with self._archive.open(self._parts[path]) as part:
            rest = b""
            while data := part.read(max(_READ_SIZE, len(rest))):
                rest += data
                rest = rest[scan(rest) :]
                if len(rest) > _READ_SIZE:
                    self._budget.reserve_external("the longest cell", 8 * len(rest), HINT)

    def _get_size(self, path: str) -> int:
        return self._parts[path].file_size if path in self._parts else 0

    def _read_part(self, path: str) -> bytes:
        size = BYTES_PER_TREE_BYTE * self._get_size(path)
        self._budget.reserve_external("the styles of the workbook", size, HINT)
        return self._archive.read(self._parts[path]) if path in self._parts else b""

    def _parse_xml(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._read_part(path) or b"<empty/>")

    def _read_xml_index(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield the name and the relationship id of each sheet."""
        root = self._parse_xml(path)
        for settings in root.iterfind("{*}calcPr"):
            self.has_placeholder_zeros = settings.get("fullCalcOnLoad") in ("1", "true")
        for sheet in root.iterfind(".//{*}sheet"):
            ids = (value for key, value in sheet.items() if key.endswith("}id"))
            yield sheet.get("name", ""), next(ids, "")

    def _read_binary_index(self, path: str) -> Iterator[tuple[str, str]]:
        for record_type, data in split_records(self._read_part(path)):
            if record_type == _SHEET_RECORD:
                key = _decode_wide_string(data[8:])
                yield _decode_wide_string(data[12 + 2 * len(key) :]), key

    def _read_xml_styles(self, path: str) -> None:
        root = self._parse_xml(path)
        self._set_formats(
            (int(style.get("numFmtId", 0)) for style in root.iterfind("{*}cellXfs/{*}xf")),
            {
                int(entry.get("numFmtId", 0)): entry.get("formatCode", "")
                for entry in root.iterfind("{*}numFmts/{*}numFmt")
            },
        )

    def _read_binary_styles(self, path: str) -> None:
        format_ids: list[int] = []
        codes = {}
        for record_type, data in split_records(self._read_part(path)):
            if record_type == _FORMAT_RECORD:
                codes[int.from_bytes(data[:2], "little")] = _decode_wide_string(data[2:])
            elif record_type == _CELL_STYLES_RECORD:
                format_ids.clear()  # the preceding styles are named styles
            elif record_type == _STYLE_RECORD:
                format_ids.append(int.from_bytes(data[2:4], "little"))
        self._set_formats(format_ids, codes)


def _fold_path(path: str) -> str:
    return path.replace("\\", "/").lower().lstrip("/").replace("xl/xl/", "xl/")


def _decode_wide_string(data: bytes) -> str:
    return data[4 : 4 + 2 * int.from_bytes(data[:4], "little")].decode("utf-16-le", "replace")
