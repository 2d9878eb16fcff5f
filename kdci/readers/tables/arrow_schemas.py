"""Matches the columns of a table's parts by name."""

from collections.abc import Sequence

import pyarrow as pa

from kdci.errors import DataError


def match_columns(expected: list[str], actual: list[str], part_name: str) -> Sequence[int]:
    """Return the index in `actual` of each name in `expected`, the columns of the first part."""
    if actual == expected:
        return range(len(actual))
    indices = {name: i for i, name in enumerate(actual)}
    if indices.keys() != {*expected} or not len(indices) == len(actual) == len(expected):
        differing = sorted(indices.keys() ^ {*expected})
        reason = f"only one has {differing[0]!r}" if differing else "a name is repeated"
        raise DataError(f"{part_name} has other columns than the first part: {reason}")
    return [indices[name] for name in expected]


def merge_schemas(first: pa.Schema, other: pa.Schema, part_name: str) -> pa.Schema:
    """Return `first`, with the types of `other` for the columns that contain only nulls."""
    if first.equals(other):
        return first
    indices = match_columns(first.names, other.names, part_name)
    fields = zip(first, map(other.field, indices), strict=True)
    return pa.schema([new if old.type == pa.null() else old for old, new in fields], first.metadata)
