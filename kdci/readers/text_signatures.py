"""Compares the first lines of text files, to catch one whose format differs from the others'."""

import os
import re
from typing import NamedTuple, Self

from kdci.readers.text import TextStream
from kdci.runtime.compression import split_extension

_PREFIX_SIZE = 2048
_SEPARATORS = {b"\t": "tab", b",": "comma", b";": "semicolon", b"|": "bar"}
_DOCUMENTATION = re.compile(r"(?i)(readme|licen[cs]e|notes?|changelog)(\.txt)?|.*\.(md|rst|log)")
_DECLARED_FORMATS = {
    "JSON": re.compile(rb'\s*+(\{\s*+["}]|\[\s*+(["\[\]{]|[0-9]++\s*+[,\]]))'),
    "ARFF": re.compile(rb"(?i)(\s*+%[^\r\n]*+)*+\s*+@relation\s"),
}


class TextSignature(NamedTuple):
    extension: str
    declared_format: str  # evident from the first characters or the name, or else empty
    separator: bytes  # the one in most lines, or else empty
    is_numeric: bool
    prefix: bytes

    @classmethod
    def from_text(cls, text: TextStream) -> Self:
        prefix = text.head[:_PREFIX_SIZE]
        declared_format = next(
            (name for name, pattern in _DECLARED_FORMATS.items() if pattern.match(text.head)),
            "documentation" if _DOCUMENTATION.fullmatch(os.path.basename(text.name)) else "",
        )
        is_numeric = not prefix.translate(None, b"0123456789 \t\r\n")
        separator = _find_separator(prefix) if not is_numeric else b" " * (b" " in prefix)
        return cls(split_extension(text.name)[0], declared_format, separator, is_numeric, prefix)

    def __str__(self) -> str:
        if self.declared_format:
            return self.declared_format
        if self.is_numeric:
            return "FIMI text of numbers"
        return f"{_SEPARATORS[self.separator]}-separated" if self.separator else "plain text"

    @property
    def is_empty(self) -> bool:
        content = self.prefix.strip()
        is_short = len(self.prefix) < _PREFIX_SIZE
        return is_short and (not content or (content == b"[]" and self.extension == "json"))

    def is_compatible(self, reference: Self, has_explicit_separator: bool) -> bool:
        """Return False if the formats clearly differ. A short file may lack any separator."""
        if self.declared_format or reference.declared_format:
            return self.declared_format == reference.declared_format
        if has_explicit_separator:
            return True
        if reference.is_numeric and self.separator == b"\t":
            return self.extension == reference.extension
        has_separator = reference.separator and reference.separator in self.prefix
        if self.extension == reference.extension:
            return bool(has_separator or not self.separator or not reference.separator)
        is_same_separator = has_separator or self.separator == reference.separator
        return bool(is_same_separator) and self.is_numeric == reference.is_numeric


def _find_separator(prefix: bytes) -> bytes:
    candidates = [separator for separator in _SEPARATORS if separator in prefix]
    lines = prefix.splitlines()
    line_counts = {each: sum(each in line for line in lines) for each in candidates}
    separator = max(line_counts, key=line_counts.__getitem__, default=b"")
    return separator if 2 * line_counts.get(separator, 0) >= len(lines) else b""
