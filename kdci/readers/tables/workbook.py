"""Opens one sheet of a workbook. calamine loads the whole sheet with its own allocator."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kdci.errors import DataError, UsageError, option
from kdci.readers.streams import DataStream
from kdci.readers.tables.headers import fold_name
from kdci.readers.tables.workbook_ods import CONTENT_PART, OdsOutline
from kdci.readers.tables.workbook_outline import HINT, ExcelOutline, WorkbookOutline
from kdci.readers.tables.workbook_sheet import Sheet
from kdci.readers.tables.workbook_xls import XlsOutline
from kdci.runtime.budget import MIB, MemoryBudget
from kdci.runtime.resources import Resources

LIBRARY_SIZE = 8 * MIB
# calamine copies the file, and also parses all strings and formulas of an xls or ODS file.
FILE_COPY_COUNT = 3
BYTES_PER_XLS_BYTE = 8
_NOTES_NAME = re.compile("(?i)read[ _-]?me|notes?|about|info|instructions|cover|legend|licen[cs]e")
_CORRUPTION_ERRORS = (
    CalamineError,
    EOFError,
    expat.ExpatError,
    OSError,
    OverflowError,
    ParseError,
    RuntimeError,
    struct.error,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def open_workbook(stream: DataStream, sheet_name: str | None, resources: Resources) -> Sheet:
    with _open_book(stream, sheet_name, resources) as (book, name, outline):
        is_ods = isinstance(outline, OdsOutline)
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
        merged_ranges = outline.merged_ranges[name] if is_ods else sheet.merged_cell_ranges
    return Sheet(stream.name, sheet, merged_ranges, outline)


def reserve_workbook(stream: DataStream, sheet_name: str | None, resources: Resources) -> None:
    """Reserve the memory that `open_workbook` will need."""
    with _open_book(stream, sheet_name, resources):
        pass


@contextmanager
def _open_book(
    stream: DataStream, sheet_name: str | None, resources: Resources
) -> Iterator[tuple[CalamineWorkbook, str, WorkbookOutline]]:
    """Yield the workbook, the name of the sheet to load, and the outline."""
    file = stream.to_seekable_file(resources.temp_dir)
    try:
        outline = _read_outline(file, resources.budget)
        outline.reserve_sheets()
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            name = _choose_sheet(book, outline, sheet_name, stream.name)
            outline.reserve_sheets([name])
            yield book, name, outline
    except UsageError:
        raise
    except BaseException as error:
        # A Rust panic in calamine is not an `Exception`, and its class cannot be imported.
        if not isinstance(error, _CORRUPTION_ERRORS) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"{stream.name} is not a readable workbook ({error})") from None


def _read_outline(file: BinaryIO, budget: MemoryBudget) -> WorkbookOutline:
    is_zip = file.read(2) == b"PK"
    size = file.seek(0, 2) * (FILE_COPY_COUNT if is_zip else BYTES_PER_XLS_BYTE)
    budget.reserve_external("the workbook", LIBRARY_SIZE + size, HINT)
    file.seek(0)
    if not is_zip:
        return XlsOutline(file.read(), budget)
    archive = zipfile.ZipFile(file)
    return (OdsOutline if CONTENT_PART in archive.namelist() else ExcelOutline)(archive, budget)


def _choose_sheet(
    book: CalamineWorkbook, outline: WorkbookOutline, requested: str | None, file_name: str
) -> str:
    """Return the `requested` sheet's name, or else that of the only visible sheet with data."""
    names = [
        metadata.name
        for metadata in book.sheets_metadata
        if metadata.visible == SheetVisibleEnum.Visible and metadata.typ == SheetTypeEnum.WorkSheet
    ]
    if requested is not None:
        names = [name for name in book.sheet_names if fold_name(name) == fold_name(requested)]
    sheets = {name: outline.get_sheet(name) for name in names}
    sizes = {name: sheet.n_cells + sheet.n_marks for name, sheet in sheets.items()}
    largest = max(names, key=sizes.__getitem__, default=None)
    has_other_data = any(
        size and name != largest and not _NOTES_NAME.fullmatch(name) for name, size in sizes.items()
    )
    if largest is None or has_other_data:
        raise UsageError(
            t"{file_name} has the sheets {', '.join(book.sheet_names)}; choose one, as with "
            t"{option('sheet', largest or [*book.sheet_names, 'NAME'][0])}"
        )
    return largest
