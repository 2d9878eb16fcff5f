"""Validates non-numeric text, so that no other format is misread as FIMI."""

import re

from kdci.errors import Message, option
from kdci.readers.parse_errors import AmbiguousParseError, ParseError
from kdci.readers.text import replace_stray_nuls

_HINT = (
    t"but the preceding lines were read as space-separated items; "
    t"specify {option('separator')}, which may be space"
)
SEPARATORS = {b",": "a comma", b";": "a semicolon", b"|": "a bar"}
_CONTROL_BYTES = bytes([*range(1, 9), *range(14, 32), 127])
_UNICODE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
# Concatenating files can leave it at the start of any line.
_BYTE_ORDER_MARK = "\ufeff"
_TSV_PATTERNS = {b"\t": rb"\t(?<=[^\r\n\t]\t)[ \t]*\S", b" ": rb" (?<=\S ) *\S"}
_DECLARATION = rb"(?i)@(?<![^\r\n]@)(converted_from_|item=|relation\s|attribute\s)"

# Among words, `#tag` is an item. Among integers, any line that starts with # or % is a comment.
COMMENT = rb"[#%](?<![^\r\n].)[#%]*+ [^\r\n]*+"
NUMERIC_COMMENT = rb"[#%](?<![^\r\n].)(?!\S++\s*?[ \t][#%]\S)[^\r\n]*+"


class FimiValidator:
    """Rejects non-FIMI blocks. `skips_format_checks` is set if the user specified the separator."""

    def __init__(
        self, has_table_extension: bool, comment: bytes, skips_format_checks: bool = False
    ) -> None:
        self._comment = comment
        self._has_table_extension = has_table_extension
        self._skips_format_checks = skips_format_checks
        self._seen_separators: set[bytes] = set()

    def validate_block(self, view: memoryview) -> int:
        """Raise `ParseError` if `view` is not FIMI. Return its number of comments.

        Comments, stray NULs and Unicode spaces are replaced with ASCII spaces.
        """
        data, comment_count = view.tobytes(), 0
        if b"\0" in data:
            replace_stray_nuls(view)
            data = view.tobytes()
        if not self._skips_format_checks and (b"#" in data or b"%" in data):
            data, comment_count = erase_matches(self._comment, data)
        if comment_count or not data.isascii():
            view[:] = data = normalize_spaces(data)
        errors = [
            ParseError(position, "a control character, as in binary data")
            for byte in _CONTROL_BYTES
            if (position := data.find(byte)) >= 0
        ]
        if not self._skips_format_checks:
            errors += (AmbiguousParseError(*error) for error in self.find_format_errors(data))
        if errors:
            raise min(errors, key=lambda error: error.position)
        return comment_count

    def find_format_errors(self, data: bytes) -> list[tuple[int, Message]]:
        errors: list[tuple[int, Message]] = [
            (data.find(byte), t"{name}, {_HINT}") for byte, name in SEPARATORS.items()
        ]
        if b"@" in data and (header := re.search(_DECLARATION, data)):
            errors.append((header.start(), "an ARFF or SPMF header, which must start the file"))
        if word := re.search(rb"[^\s0-9]", data):
            if self._has_table_extension:
                errors.append(
                    (word.start(), t"a word in a file with a CSV or TSV extension, {_HINT}")
                )
            errors.append((self._detect_tsv(data), t"tabs between cells with spaces, {_HINT}"))
        return [error for error in errors if error[0] >= 0]

    def _detect_tsv(self, data: bytes) -> int:
        """Return the offset at which the input proves to be tab-separated, or -1.

        That requires both an inner tab and an inner space, which may be in different blocks.
        """
        position = -1
        for byte, pattern in _TSV_PATTERNS.items():
            if byte in data and (match := re.search(pattern, data)):
                self._seen_separators.add(byte)
                position = max(position, match.start())
        return position if len(self._seen_separators) == len(_TSV_PATTERNS) else -1


def normalize_spaces(data: bytes) -> bytes:
    """Replace Unicode spaces with ASCII spaces of the same byte length, preserving offsets."""
    text = data.decode(errors="ignore")
    for space in _UNICODE_SPACES + _BYTE_ORDER_MARK:
        if space in text:
            data = data.replace(space.encode(), b" " * len(space.encode()))
    return data


def erase_matches(pattern: bytes, data: bytes) -> tuple[bytes, int]:
    """Replace the matches of `pattern` with spaces, preserving offsets. Also return their count."""
    return re.subn(pattern, lambda match: b" " * len(match[0]), data)
