"""Compression codecs, detected by magic number on input and by extension on output."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple


class Codec(NamedTuple):
    name: str
    extension: str
    magic: tuple[bytes, ...]
    module: str
    # Both take the imported module. Levels are low, since results compress well at any level.
    create_compressor: Callable[[Any], Any]
    create_decompressor: Callable[[Any], Any]  # for one stream
    padding_unit: int = 0  # zero bytes may follow a stream in multiples of this

    def load_module(self) -> ModuleType:
        return importlib.import_module(self.module)


_BZIP2_MAGIC = tuple(b"BZh%d" % level for level in range(1, 10))
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SKIPPABLE_FRAME_MAGIC = tuple(b"%c\x2a\x4d\x18" % first_byte for first_byte in range(0x50, 0x60))
CODECS = (
    Codec(
        "gzip",
        ".gz",
        (b"\x1f\x8b",),
        "zlib_ng.zlib_ng",
        lambda zlib: zlib.compressobj(2, wbits=31),
        lambda zlib: zlib.decompressobj(wbits=31),
        padding_unit=1,
    ),
    Codec(
        "bzip2",
        ".bz2",
        _BZIP2_MAGIC,
        "bz2",
        lambda bz2: bz2.BZ2Compressor(3),
        lambda bz2: bz2.BZ2Decompressor(),
    ),
    Codec(
        "xz",
        ".xz",
        (b"\xfd7zXZ\0",),
        "lzma",
        lambda lzma: lzma.LZMACompressor(preset=0),
        lambda lzma: lzma.LZMADecompressor(),
        padding_unit=4,
    ),
    Codec(
        "zstd",
        ".zst",
        (ZSTD_MAGIC, *_SKIPPABLE_FRAME_MAGIC),
        "compression.zstd",
        lambda zstd: zstd.ZstdCompressor(1),
        lambda zstd: zstd.ZstdDecompressor(
            options={zstd.DecompressionParameter.window_log_max: 31}
        ),
    ),
)


def split_extension(path: str) -> tuple[str, Codec | None]:
    """Return the lower-case format extension of `path`, and its compression codec, if any."""
    name = path.lower()
    codec = next((candidate for candidate in CODECS if name.endswith(candidate.extension)), None)
    stem, _, extension = name.removesuffix(codec.extension if codec else "").rpartition(".")
    return extension if stem and "/" not in extension else "", codec
