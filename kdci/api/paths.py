"""Recognizes data that names files."""

import os
from collections.abc import Iterator
from typing import Any

from kdci.api.frame_types import peek_first
from kdci.errors import DataError


def extract_paths(data: Any) -> tuple[list[str], Any]:
    """Return the paths that `data` names, if any, and `data` with any peeked value restored.

    In a collection, text is a transaction, so the first path must be a `Path`. Only a list or a
    tuple keeps its order, since that of a set or of `Path.glob` is arbitrary.
    """
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)], data
    is_plain_iterator = isinstance(data, Iterator) and type(data).__module__ == "builtins"
    if not (is_plain_iterator or isinstance(data, list | tuple | set | frozenset)):
        return [], data
    first, data = peek_first(data)
    if not isinstance(first, os.PathLike):
        return [], data
    try:
        paths = [os.fsdecode(path) for path in data]
    except TypeError as error:
        raise DataError(f"the data mixes paths with other values: {error}") from None
    return paths if isinstance(data, list | tuple) else sorted(paths), data
