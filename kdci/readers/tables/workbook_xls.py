"""The outline of an xls file: BIFF records ([MS-XLS]) in a compound file ([MS-CFB])."""

import struct
from array import array
from collections.abc import Iterator, Sequence

from kdci.readers.tables.workbook_cells import CellOutline
from kdci.readers.tables.workbook_outline import WorkbookOutline
from kdci.runtime.budget import MemoryBudget

_HEADER = struct.Struct("<30xH16xI4xII4xI4x")
_DIRECTORY_ENTRY = struct.Struct("<64sH50xII4x")
_MINI_SECTOR_SIZE = 64
# Record types.
_EOF, _PASSWORD, _CONTINUE, _SHEET, _STYLE, _STRINGS = 0x0A, 0x2F, 0x3C, 0x85, 0xE0, 0xFC
_NUMBER_RUN, _SHARED_STRING, _LABEL, _FORMAT, _BOF = 0xBD, 0xFD, 0x204, 0x41E, 0x809
_SINGLE_VALUES = {0x06, 0x203, 0x205, 0x27E}  # formula, double, boolean or error, packed number
_BIFF8 = b"\0\6"


class XlsOutline(WorkbookOutline):
    def __init__(self, file_content: bytes, budget: MemoryBudget) -> None:
        super().__init__(budget)
        stream = _read_workbook_stream(file_content)
        is_biff8 = stream[4:6] == _BIFF8  # older versions have no Unicode
        format_ids, codes, offsets = [], {}, {}
        string_records: list[bytes] = []
        last_type = 0
        for record_type, data in _iter_records(stream, 0):
            last_type = last_type if record_type == _CONTINUE else record_type
            if record_type == _PASSWORD:
                raise ValueError("it is encrypted")
            if last_type == _STRINGS:
                string_records.append(data)
            elif record_type == _STYLE:
                format_ids.append(_read_integer(data, 2, 2))
            elif record_type == _FORMAT:
                codes[_read_integer(data, 0, 2)] = _decode_string(data[2:], 1 + is_biff8, is_biff8)
            elif record_type == _SHEET:
                offsets[_decode_string(data[6:], 1, is_biff8)] = _read_integer(data, 0, 4)
        self._set_formats(format_ids, codes)
        for size in _iter_string_sizes(string_records):
            self._strings.append(size)
        self._sheets = {name: self._scan_sheet(stream, offset) for name, offset in offsets.items()}

    def _scan_sheet(self, stream: bytes, offset: int) -> CellOutline:
        sheet = self._create_sheet()
        for record_type, data in _iter_records(stream, offset):
            if record_type == _NUMBER_RUN:
                row, first = struct.unpack_from("<HH", data)
                for column, (style,) in enumerate(struct.iter_unpack("<H4x", data[4:-2]), first):
                    sheet.add_styled_cell(row, column, 0, style)
            elif record_type in _SINGLE_VALUES or record_type in (_SHARED_STRING, _LABEL):
                row, column, style = struct.unpack_from("<HHH", data)
                size = 3 * len(data) if record_type == _LABEL else 0
                if record_type == _SHARED_STRING:
                    size = self._strings.get_size(_read_integer(data, 6, 4))
                sheet.add_styled_cell(row, column, size, style)
        return sheet


def _read_integer(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "little")


def _decode_string(data: bytes, length_size: int, has_flags: bool) -> str:
    length, text = _read_integer(data, 0, length_size), data[length_size + has_flags :]
    if has_flags and _read_integer(data, length_size, 1) & 1:
        return text[: 2 * length].decode("utf-16-le", "replace")
    return text[:length].decode("latin-1")


def _iter_records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and content of each record of the substream at `offset`."""
    depth = 0  # a chart is a nested substream
    while offset + 4 <= len(stream):
        record_type, size = struct.unpack_from("<HH", stream, offset)
        depth += (record_type == _BOF) - (record_type == _EOF)
        if depth <= 0:
            return
        if depth == 1:
            yield record_type, stream[offset + 4 : offset + 4 + size]
        offset += 4 + size


def _iter_string_sizes(records: Sequence[bytes]) -> Iterator[int]:
    """Yield an upper bound on the UTF-8 size of each shared string."""
    offset, n_characters, n_trailing, width = 8, 0, 0, 1
    for data in records:
        if n_characters:  # a continued string restates its character width
            offset, width = 1, 1 + (_read_integer(data, 0, 1) & 1)
        while offset < len(data):
            if not n_characters and not n_trailing:
                n_characters, flags = struct.unpack_from("<HB", data, offset)
                run_size, extension_size, width = 2 * bool(flags & 8), flags & 4, 1 + (flags & 1)
                n_trailing = 4 * _read_integer(data, offset + 3, run_size)
                n_trailing += _read_integer(data, offset + 3 + run_size, extension_size)
                offset += 3 + run_size + extension_size
                yield (1 + width) * n_characters
            n_read = min(n_characters, -((offset - len(data)) // width))
            offset, n_characters = offset + width * n_read, n_characters - n_read
            n_read = min(n_trailing, max(len(data) - offset, 0))
            offset, n_trailing = offset + n_read, n_trailing - n_read
        offset = 0


def _read_workbook_stream(content: bytes) -> bytes:
    shift, directory, mini_limit, mini_table, index_sector = _HEADER.unpack_from(content)
    size = 1 << shift
    sectors = memoryview(content)[size:]
    table_sectors = array("I", content[_HEADER.size : 512])
    while index_sector * size < len(sectors) and len(table_sectors) * size < len(sectors):
        *indices, index_sector = array("I", bytes(sectors[index_sector * size :][:size]))
        table_sectors.extend(indices)
    table = array("I", b"".join(sectors[i * size :][:size] for i in table_sectors))
    entries = [*_DIRECTORY_ENTRY.iter_unpack(_read_chain(sectors, size, table, directory))]
    streams = {
        name[: name_size - 2].decode("utf-16-le", "replace").lower(): (start, length)
        for name, name_size, start, length in entries
    }
    if not (location := streams.get("workbook") or streams.get("book")):
        raise ValueError("it is encrypted" if "encryptedpackage" in streams else "it has no sheets")
    start, length = location
    if length < mini_limit:
        sectors, size, table = (
            memoryview(_read_chain(sectors, size, table, entries[0][2])),
            _MINI_SECTOR_SIZE,
            array("I", _read_chain(sectors, size, table, mini_table)),
        )
    return _read_chain(sectors, size, table, start)


def _read_chain(sectors: memoryview, size: int, table: Sequence[int], index: int) -> bytes:
    content = bytearray()
    while index < len(table) and index * size < len(sectors) and len(content) < len(sectors):
        content += sectors[index * size : (index + 1) * size]
        index = table[index]
    return bytes(content)
