"""Item patterns: each is a literal label, or else a shell wildcard."""

import re
from collections.abc import Iterable
from fnmatch import translate

from kdci.errors import UsageError
from kdci.text import normalize_label


def read_patterns(path: str) -> tuple[str, ...]:
    """Return the pattern on each non-blank line of the file at `path`."""
    try:
        with open(path, encoding="utf-8-sig") as lines:
            return tuple(filter(None, map(normalize_label, lines)))
    except OSError as error:
        raise UsageError(f"cannot read the patterns in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"cannot read the patterns in {path}: expected UTF-8") from None


def has_wildcards(pattern: str) -> bool:
    return bool(re.search(r"[*?[]", pattern))


class Wildcards:
    """Matches whole labels, case-sensitively, against the patterns that contain wildcards."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._regexes = {
            pattern: re.compile(translate(pattern))
            for pattern in patterns
            if has_wildcards(pattern)
        }
        self._union = re.compile("|".join(regex.pattern for regex in self._regexes.values()))

    def __len__(self) -> int:
        return len(self._regexes)

    def find_matching(self, label: str) -> list[str]:
        if not self._union.match(label):
            return []
        return [pattern for pattern, regex in self._regexes.items() if regex.match(label)]
