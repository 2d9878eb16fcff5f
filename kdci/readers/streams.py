"""Opens an input as bytes. Compression is detected by content, so it works for pipes too."""

import io
import os
import select
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from typing import BinaryIO, Protocol, cast

from kdci.errors import DataError, InputChangedError
from kdci.runtime.compression import CODECS
from kdci.runtime.tempdir import TempDir
lazy from kdci.readers.archives import open_only_member
lazy from kdci.readers.decompression import StreamDecompressor

STANDARD_INPUT = "-"

_MAGIC_LENGTH = 8
_PARQUET_MAGIC = b"PAR1"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")  # the second is that of an empty archive


class Container(StrEnum):
    TEXT = "text"
    PARQUET = "Parquet"
    WORKBOOK = "a workbook"


class _Readable(Protocol):
    def readinto(self, view: memoryview, /) -> int | None: ...


class _PeekingReader:
    """A reader that peeks at the first bytes of `file`. `position` counts the bytes read."""

    def __init__(self, file: _Readable) -> None:
        self.file = file
        self.position = 0
        self.head = b""
        self.head = _read_bytes(self, _MAGIC_LENGTH)

    def readinto(self, view: memoryview, /) -> int:
        if self.head:
            size = min(len(view), len(self.head))
            view[:size], self.head = self.head[:size], self.head[size:]
            return size
        # `readinto` returns None if another process has made the descriptor non-blocking.
        while (n_read := self.file.readinto(view)) is None:
            select.select([cast(io.FileIO, self.file)], [], [])
        self.position += n_read
        return n_read


def _fill_view(stream: _Readable, view: memoryview) -> int:
    length = 0
    while length < len(view) and (size := stream.readinto(view[length:])):
        length += size
    return length


def _read_bytes(stream: _Readable, size: int) -> bytes:
    view = memoryview(bytearray(size))
    return view[: _fill_view(stream, view)].tobytes()


class DataStream:
    def __init__(self, path: str, descriptor: int | None = None) -> None:
        """Open `path`, or else read from `descriptor`, which the caller closes."""
        self.name = path
        if path == STANDARD_INPUT and descriptor is None:
            self.name, descriptor = "standard input", 0
        self.codec: str | None = None
        try:
            self._file = io.FileIO(
                path if descriptor is None else descriptor, "r", descriptor is None
            )
        except OSError as error:
            raise DataError(f"cannot read {self.name}: {error.strerror}") from None
        self.status = self._initial_status = os.fstat(self._file.fileno())
        self.size = self.status.st_size if stat.S_ISREG(self.status.st_mode) else None
        self._start_position = 0 if self.size is None else self._file.tell()
        self.decompressor: StreamDecompressor | None = None
        self._magic = b""
        self._open_member: Callable[[], _Readable] | None = None  # of a zip archive
        self._raw: _PeekingReader | None = None
        self._stream: _PeekingReader | None = None

    @property
    def position(self) -> int:
        """The number of bytes read from the file or zip member, before decompression."""
        return self._raw.position if self._raw else 0

    @property
    def magic(self) -> bytes:
        """The first bytes after decompression."""
        if not self._stream:
            self.read_into(memoryview(bytearray()))
        return self._magic

    @property
    def container(self) -> Container:
        if self.magic.startswith(_PARQUET_MAGIC):
            return Container.PARQUET
        is_workbook = self.magic.startswith((_XLS_MAGIC, *_ZIP_MAGICS))
        return Container.WORKBOOK if is_workbook else Container.TEXT

    @property
    def is_stored_plainly(self) -> bool:
        """Whether a regular file contains exactly these bytes. Requires an earlier read."""
        is_encoded = self.decompressor or self._open_member
        return self.size is not None and not (is_encoded or self._start_position)

    def enter_archive(self, temp_dir: TempDir) -> None:
        """If the input is a zip archive other than a workbook, read its only member instead."""
        if not self.magic.startswith(_ZIP_MAGICS):
            return
        if member := open_only_member(self.to_seekable_file(temp_dir), self.name):
            self.name, self.size, self._open_member = member
            self.codec = None

    def to_seekable_file(self, temp_dir: TempDir, prefix: bytes = b"") -> BinaryIO:
        """Return the input as a seekable file, or a temporary copy that starts with `prefix`."""
        if not self.is_stored_plainly:
            copy, buffer = temp_dir.create(), memoryview(bytearray(1 << 18))
            rest = memoryview(prefix)
            while rest := rest or buffer[: self.read_into(buffer)]:
                with temp_dir.translate_errors():
                    rest = rest[copy.write(rest) :]
            self._file.close()
            self._file, self._start_position = cast(io.FileIO, copy), 0
            self.decompressor = self._open_member = None
            self._initial_status = os.fstat(copy.fileno())
            self.size = self._initial_status.st_size
        self._stream = self._raw = None
        self._file.seek(0)
        return cast(BinaryIO, self._file)

    def read_into(self, view: memoryview) -> int:
        """Fill `view` and return the byte count. At the end, check that the file is unchanged."""
        try:
            length = _fill_view(self._stream or self._start(), view)
        except MemoryError:
            raise
        except Exception as error:  # each codec has its own exception types
            self.check_unchanged()
            codec = self.codec or "zip"
            if isinstance(error, EOFError):
                raise DataError(f"{self.name}: the {codec} data is truncated") from None
            reason = getattr(error, "strerror", None) or f"corrupt {codec} data ({error})"
            raise DataError(f"cannot read {self.name}: {reason}") from None
        if length < len(view):
            self.check_unchanged()
        return length

    @contextmanager
    def look_ahead(self, temp_dir: TempDir, last_read: bytes) -> Iterator[None]:
        """Rewind to `last_read` or earlier within the context, and restore the position after."""
        if self.size is None:
            self.to_seekable_file(temp_dir, last_read)
            self.read_into(memoryview(bytearray(len(last_read))))
        offset, state = self._file.tell(), (self._stream, self._raw, self.decompressor)
        self.rewind()
        yield
        self._file.seek(offset)
        self._stream, self._raw, self.decompressor = state

    def rewind(self) -> None:
        """Return to the start of the input, which must be a regular file."""
        if self._stream:
            self.check_unchanged()
            self._file.seek(self._start_position)
            self._stream = self._raw = None

    def check_unchanged(self) -> None:
        """Raise `InputChangedError` if a regular file's size or modification time has changed.

        Growth counts too, since an append is indistinguishable from a rewrite with more rows.
        """
        before, after = self._initial_status, os.fstat(self._file.fileno())
        is_same = (before.st_size, before.st_mtime_ns) == (after.st_size, after.st_mtime_ns)
        if stat.S_ISREG(before.st_mode) and not is_same:
            raise InputChangedError.from_name(self.name)

    def close(self) -> None:
        self._file.close()

    def _start(self) -> _Readable:
        file = self._open_member() if self._open_member else self._file
        self._stream = self._raw = _PeekingReader(file)
        for codec in CODECS:
            if self._raw.head.startswith(codec.magic):
                self.codec = codec.name
                self.decompressor = StreamDecompressor(codec, partial(_read_bytes, self._raw))
                self._stream = _PeekingReader(self.decompressor)
                break
        self._magic = self._stream.head
        return self._stream
