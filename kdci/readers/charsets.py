"""Detects the encoding of non-UTF-8 text, and UTF-8 words within such text."""

from collections.abc import Iterable

lazy import chardet

from kdci.readers.tokenizer import find_non_ascii_words

DETECTOR_SIZE = 40 << 20
SAMPLE_WORD_COUNT = 1000


def detect_encoding(sample: bytes) -> str | None:
    """Return the encoding of `sample`, or None for binary data."""
    era = chardet.EncodingEra.MODERN_WEB
    return chardet.detect(sample, encoding_era=era, prefer_superset=True)["encoding"]


def sample_words(blocks: Iterable[bytes]) -> bytes | None:
    """Return the distinct invalid UTF-8 words of `blocks`, or None if they are a minority.

    The sample is independent of the words' offsets and of the ASCII text between them.
    """
    words: set[bytes] = set()
    for block in blocks:
        words |= find_non_ascii_words(block)
        if len(words) >= SAMPLE_WORD_COUNT:
            break
    invalid = sorted(word for word in words if not _is_utf8(word))
    # chardet's models are lowercase only. Most code pages use Latin-1's case mapping.
    folded = (
        word.decode("latin-1").lower().encode("latin-1") if word.isupper() else word
        for word in invalid
    )
    return b",".join(folded) if 2 * len(invalid) > len(words) else None


def find_utf8_word(block: bytes, encoding: str) -> int | None:
    """Return the offset of the first UTF-8 word in `block`, if `encoding` is single-byte.

    Words such as STÓŁ in Windows-1250 are valid UTF-8 by chance. They are excluded by having at
    most two sequences, which decode to characters outside `encoding`.
    """
    is_single_byte = len(bytes(range(128, 256)).decode(encoding, "replace")) == 128
    if not is_single_byte or block.decode(errors="ignore").isascii():
        return None
    offsets = []
    for word in filter(_is_utf8, find_non_ascii_words(block)):
        text = word.decode()
        if len(word) - len(text) > 2 or len(text.encode(encoding, "ignore")) == len(text):
            offsets.append(block.index(word))
    return min(offsets, default=None)


def _is_utf8(word: bytes) -> bool:
    return len(word.decode(errors="ignore").encode()) == len(word)
