"""Finds the data file in a zip archive."""

import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from kdci.errors import DataError
from kdci.readers.listing import is_marker

_WORKBOOK_PARTS = {"[content_types].xml", "xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_ENCRYPTED_FLAG = 1
_MAX_DISPLAYED_NAMES = 3


class Member(NamedTuple):
    name: str  # the archive's name, followed by the path within it
    size: int
    open: Callable[[], Any]


def open_only_member(file: BinaryIO, name: str) -> Member | None:
    """Return the only member that is not a marker, or None if the archive is a workbook."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
        raise DataError(f"{name} is not a readable workbook or zip archive ({error})") from None
    if any(path.lower().replace("\\", "/") in _WORKBOOK_PARTS for path in archive.namelist()):
        return None
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/")
        and not any(is_marker(part) for part in member.filename.split("/") if part.strip("."))
    ]
    if len(members) != 1:
        names = ", ".join(member.filename for member in members[:_MAX_DISPLAYED_NAMES])
        names += ", …" * (len(members) > _MAX_DISPLAYED_NAMES)
        raise DataError(
            f"{name} is a zip archive of {len(members):,} files ({names}); "
            "extract it, and pass one file, the directory or a quoted glob"
            if members
            else f"{name} is a zip archive without a data file"
        )
    [member] = members
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise DataError(f"{name} is an encrypted zip archive; extract it")
    try:
        archive.open(member).close()
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
        raise DataError(f"cannot read {name}: {error}; extract it") from None
    return Member(f"{name}/{member.filename}", member.file_size, partial(archive.open, member))
