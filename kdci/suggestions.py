"""Suggests close matches for an unknown name."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_SUGGESTIONS = 4


def format_suggestions(name: str, names: Iterable[str]) -> str:
    """Return a message suffix with the `names` closest to `name`, or "" if none is close."""
    names_by_key = {other.casefold(): other for other in names}
    key = name.casefold()
    matches = get_close_matches(key, names_by_key, MAX_SUGGESTIONS)
    matches += [
        other for other in names_by_key if len(key) > 2 and key in other and other not in matches
    ]
    suggestions = ", ".join(repr(names_by_key[other]) for other in matches[:MAX_SUGGESTIONS])
    return f"; did you mean {suggestions}?" if matches else ""
