"""Decompresses concatenated streams.

The standard library's bzip2 and xz readers ignore everything from an invalid stream header on.
"""

from collections.abc import Callable
from typing import Any
lazy from compression import zstd

from kdci.runtime.compression import ZSTD_MAGIC, Codec

INPUT_SIZE = 64 << 10
MAX_FRAME_HEADER_SIZE = 18


class StreamDecompressor:
    """A decompressing reader. `read(n)` must return `n` bytes unless the input ends."""

    def __init__(self, codec: Codec, read: Callable[[int], bytes]) -> None:
        self.window_size = 0  # the maximum over the zstd frames so far
        self._codec = codec
        self._read = read
        self._decompressor: Any = None
        self._input = b""

    def readinto(self, view: memoryview, /) -> int:
        while self._decompressor or self._start_stream():
            decompressor, compressed = self._decompressor, self._input
            # zlib returns unconsumed input, while the other codecs buffer it.
            if not compressed and getattr(decompressor, "needs_input", True):
                compressed = self._read(INPUT_SIZE)
                if not compressed:
                    raise EOFError
            data = decompressor.decompress(compressed, min(len(view), 2 * INPUT_SIZE))
            self._input = getattr(decompressor, "unconsumed_tail", b"")
            if decompressor.eof:
                self._decompressor, self._input = None, decompressor.unused_data
            if data:
                view[: len(data)] = data
                return len(data)
        return 0

    def _start_stream(self) -> bool:
        """Skip padding and start the next stream. Return False at the end of the input."""
        unit, padding_size = self._codec.padding_unit, 0
        while data := self._input or self._read(INPUT_SIZE):
            self._input = data.lstrip(b"\0") if unit else data
            padding_size += len(data) - len(self._input)
            if self._input:
                break
        if unit and padding_size % unit:
            raise ValueError(f"the padding after a stream is not a multiple of {unit} bytes")
        if not self._input:
            return False
        self._input += self._read(max(MAX_FRAME_HEADER_SIZE - len(self._input), 0))
        if not self._input.startswith(self._codec.magic):
            raise ValueError("a stream is followed by bytes that are not a stream header")
        self._decompressor = self._codec.create_decompressor(self._codec.load_module())
        self.window_size = max(self.window_size, _get_zstd_window_size(self._input))
        return True


def _get_zstd_window_size(header: bytes) -> int:
    """Return the window size in a frame header (RFC 8878, 3.1.1.1), or 0 for other bytes."""
    if not header.startswith(ZSTD_MAGIC) or len(header) < MAX_FRAME_HEADER_SIZE:
        return 0
    if header[4] & 0x20:  # Single_Segment_Flag: the window is the whole content
        return zstd.get_frame_info(header).decompressed_size or 0
    return (8 + (header[5] & 7)) << (7 + (header[5] >> 3))
