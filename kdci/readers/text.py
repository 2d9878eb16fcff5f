"""Transcodes an input to UTF-8, and buffers its head for format detection."""

import codecs
import re
from contextlib import suppress

from kdci.errors import DataError, option
from kdci.readers import tokenizer
from kdci.readers.parse_errors import ParseError
from kdci.readers.streams import DataStream
from kdci.runtime.budget import KIB, MIB, MIN_BUDGET
from kdci.runtime.resources import Resources
lazy from kdci.readers import charsets

HEAD_SIZE = 128 * KIB
MAX_HEAD_SIZE = 8 * MIB
MIN_HEAD_LINES = 8
BYTES_PER_HEAD_BYTE = 32  # including its cells as Python objects
MAX_WORD_SIZE = 256
# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
BINARY_DATA_MESSAGE = (
    t"is binary data, such as an archive or an unsupported format, "
    t"or else needs {option('encoding')}"
)

# A zero-filled range, or a NUL inside an item, has replaced data.
_DAMAGING_NUL = rb'\0(?:\0{31}|(?<=[^\0\s,;|"]\0)\0*+[^\0\s,;|"])'


def has_binary_nuls(data: bytes) -> bool:
    """Return whether `data` has the NULs of UTF-16 or of binary data, and not just stray ones."""
    if not (nul_count := data.count(0)):
        return False
    has_controls = re.search(rb"[\x02-\x08\x0e-\x19]", data)
    return bool(has_controls) or nul_count >= max(2, data.count(b"\n"), len(data) // 100)


def replace_stray_nuls(text: memoryview) -> None:
    """Replace the NULs beside items with spaces. Raise `ParseError` for any other."""
    if damage := re.search(_DAMAGING_NUL, text):
        raise ParseError(damage.start(), "NUL characters in the text, as in a damaged file")
    text[:] = text.tobytes().replace(b"\0", b" ")


class TextStream:
    """A UTF-8 stream that detects the input's encoding at the first non-ASCII byte.

    The encoding is UTF-8 if the next `HEAD_SIZE` bytes are valid, and otherwise chardet's result.
    """

    _pending: memoryview
    _is_at_end: bool
    _has_failed: bool
    _was_read: bool
    _raw_head = b""

    def __init__(self, stream: DataStream, encoding: str | None, resources: Resources) -> None:
        self.stream = stream
        self.name = stream.name
        self.encoding = self._declared_encoding = encoding
        self._resources = resources
        self._reset_state()
        self.head = self._read_head()
        self.is_all_in_head = self._is_at_end and not self._has_failed

    @property
    def details(self) -> list[str]:
        """The compression codec and the encoding, where known."""
        return [detail for detail in (self.stream.codec, self.encoding) if detail]

    def rewind(self, position: int) -> None:
        """Seek to `position` in the head. After the first read, this requires a regular file."""
        if self._was_read:
            self.stream.rewind()
            self._reset_state()
            self._read_head()
        self._pending, self._was_read = self._pending[position:], True

    def spool(self) -> None:
        """Copy a pipe to a temporary file, so that it can be reread."""
        if self.stream.size is None:
            self.stream.to_seekable_file(self._resources.temp_dir, self._raw_head)
            self._was_read = True

    def read_into(self, view: memoryview) -> int:
        """Fill `view` unless the text ends, and return the byte count.

        Undecodable text raises `ParseError` with its offset in `view`.
        """
        length = self._fill_view(view)
        if length < len(view) and self._has_failed:
            raise ParseError(
                length,
                t"the text is not {self.encoding or ''} throughout; "
                t"specify its encoding with {option('encoding')}",
            )
        return length

    def _reset_state(self) -> None:
        self._decoder: codecs.IncrementalDecoder | None = None
        self._pending = memoryview(b"")
        self._tail = b""  # the last ASCII bytes read, which may start a non-ASCII word
        self._is_at_end = self._has_failed = self._was_read = False

    def _read_head(self) -> bytes:
        head = self._read_raw_block()
        while not self._is_at_end and (
            len(head) < len(self._raw_head) or self._is_head_too_short(head)
        ):
            head += self._read_raw_block()
        self._raw_head = head
        for name, marks in BYTE_ORDER_MARKS.items():
            if head.startswith(marks):
                self.encoding = self._declared_encoding = self._declared_encoding or name
        if self._declared_encoding or tokenizer.find_nul_or_non_ascii(head) is not None:
            head = self._decode(head).removeprefix(codecs.BOM_UTF8)
        self._pending = memoryview(head)
        return head

    def _is_head_too_short(self, head: bytes) -> bool:
        """Return whether to extend `head`, which a wide table's header alone may fill."""
        size = BYTES_PER_HEAD_BYTE * (len(head) + HEAD_SIZE)
        if (
            self._raw_head
            or len(head) >= MAX_HEAD_SIZE
            or max(head.count(b"\n"), head.count(b"\r")) >= MIN_HEAD_LINES
            or not any(separator in head for separator in b",;|\t")
            or re.match(rb"\s*\[\s*[\[{]", head)  # a JSON array needs no line breaks
            or 2 * size + MIN_BUDGET > self._resources.budget.limit
        ):
            return False
        self._resources.budget.reserve_external("the first lines", size)
        return True

    def _fill_view(self, view: memoryview) -> int:
        length = 0
        while length < len(view) and (self._pending or not self._is_at_end):
            rest = view[length:]
            if self._pending:
                size = min(len(rest), len(self._pending))
                rest[:size], self._pending = self._pending[:size], self._pending[size:]
                length += size
            elif self._decoder:
                self._pending = memoryview(self._decode(self._read_raw_block()))
            else:
                size = self.stream.read_into(rest)
                self._is_at_end = size < len(rest)
                non_ascii_offset = tokenizer.find_nul_or_non_ascii(rest[:size])
                ascii_size = size if non_ascii_offset is None else non_ascii_offset
                self._tail = tail = (self._tail + rest[:ascii_size][-MAX_WORD_SIZE:])[
                    -MAX_WORD_SIZE:
                ]
                if non_ascii_offset is not None:
                    raw = tail + rest[non_ascii_offset:size] + self._read_raw_block()
                    self._pending = memoryview(self._decode(raw))[len(tail) :]
                length += ascii_size
        return length

    def _read_raw_block(self) -> bytes:
        """Read `HEAD_SIZE` bytes and the rest of the last word, unless the input ends."""
        raw, size, end = memoryview(bytearray(HEAD_SIZE + MAX_WORD_SIZE)), 0, HEAD_SIZE
        while not self._is_at_end and size < end:
            size += self.stream.read_into(raw[size:end])
            self._is_at_end = size < end
            end += end < len(raw) and raw[end - 1] >= 0x40
        return raw[:size].tobytes()

    def _decode(self, raw: bytes) -> bytes:
        self.encoding = encoding = self.encoding or self._detect_encoding(raw)
        self._decoder = self._decoder or codecs.getincrementaldecoder(encoding)()
        state = self._decoder.getstate()
        is_detected = not self._declared_encoding and encoding != "utf-8"
        end = charsets.find_utf8_word(raw, encoding) if is_detected else None
        try:
            text = self._decoder.decode(raw[:end], self._is_at_end).encode()
            if end is None:
                return text
        except UnicodeError as error:
            # The error's offset refers to the decoder's buffered bytes followed by `raw`.
            self._decoder.setstate(state)
            end = max(getattr(error, "start", 0) - len(state[0]), 0)
            text = b""
            with suppress(UnicodeError):  # as for UTF-16 that lacks its byte order mark
                text = self._decoder.decode(raw[:end]).encode(errors="ignore")
        # Return the text before the error, so that the caller can compute its line number.
        self._is_at_end = self._has_failed = True
        return text

    def _detect_encoding(self, raw: bytes) -> str:
        sample = self._take_sample(raw)
        if sample is None:
            return "utf-8"
        hint = t", or specify it with {option('encoding')}"
        self._resources.budget.reserve_external("encoding detection", charsets.DETECTOR_SIZE, hint)
        if encoding := charsets.detect_encoding(sample):
            return encoding
        raise DataError(t"{self.name} {BINARY_DATA_MESSAGE}")

    def _take_sample(self, raw: bytes) -> bytes | None:
        """Return the sample for chardet, or None if the text is UTF-8 so far."""
        if has_binary_nuls(self._raw_head):  # also UTF-16 or UTF-32 without a byte order mark
            return raw
        start = tokenizer.find_nul_or_non_ascii(raw) or 0
        is_final = self._is_at_end and start + HEAD_SIZE >= len(raw)
        with suppress(UnicodeError):
            codecs.getincrementaldecoder("utf-8")().decode(raw[start : start + HEAD_SIZE], is_final)
            return None
        if self._is_at_end:
            return charsets.sample_words([raw])
        with self.stream.look_ahead(self._resources.temp_dir, raw):
            sample = charsets.sample_words(iter(self._read_raw_block, b""))
        self._is_at_end = False
        return sample
