"""Bin labels such as `age=[17,28)`, and the lookup of the bin that contains a number."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf, isfinite
from operator import attrgetter
from typing import Any, NamedTuple

from kdci.datatypes.options import MAX_BINS, to_iterable
from kdci.datatypes.values import describe_ambiguous_number, parse_numbers
from kdci.errors import DataError

_BOUND = r"[-+]?(?:inf|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
_BIN_PATTERN = re.compile(rf"(.+)=\[({_BOUND}),({_BOUND})([)\]])", re.DOTALL)


def parse_edges(value: Any) -> tuple[str, tuple[float, ...]]:
    """Parse `age=18,30,65`, or a (column, edges) item of a Python mapping."""
    column, *_, given = value.rpartition("=") if isinstance(value, str) else value
    if column == "":
        raise ValueError("expected COL=X,Y, such as age=18,30,65")
    edges = tuple(map(float, given.split(",") if isinstance(given, str) else to_iterable(given)))
    # As in pandas.cut, the unbounded outer edges may be explicit.
    edges = edges[edges[:1] == (-inf,) : -1 if edges[-1:] == (inf,) else None]
    are_ascending = all(low < high for low, high in pairwise(edges))
    if not (0 < len(edges) < MAX_BINS and are_ascending and all(map(isfinite, edges))):
        raise ValueError(
            f"expected 1 to {MAX_BINS - 1} finite numbers in ascending order, with decimal points"
        )
    return str(column), edges


def format_bin_labels(starts: Sequence[float], end: float) -> list[str]:
    """Return the label of each bin. Only the last includes its `end`, if that is finite."""
    bounds = [repr(number + 0.0).removesuffix(".0") for number in (*starts, end)]
    brackets = ")" * (len(starts) - 1) + ("]" if isfinite(end) else ")")
    return [
        f"[{low},{high}{bracket}"
        for (low, high), bracket in zip(pairwise(bounds), brackets, strict=True)
    ]


class Bin(NamedTuple):
    start: float
    end: float
    includes_end: bool
    item: int


class BinIndex:
    """The bins of each column. Rules omit infrequent bins, so the intervals may have gaps."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.by_column: dict[str, list[Bin]] = defaultdict(list)
        for item, label in enumerate(labels):
            if match := _BIN_PATTERN.fullmatch(label):
                column, start, end, bracket = match.groups()
                self.by_column[column].append(Bin(float(start), float(end), bracket == "]", item))
        for bins in self.by_column.values():
            bins.sort()

    def find_item(self, label: str) -> int | None:
        """Return the item of the bin that contains a label such as `age=21`, if there is one."""
        column, _, text = label.rpartition("=")
        bins = self.by_column.get(column)
        if not bins or not (readings := parse_numbers(text)):
            return None
        if len(readings) > 1:
            raise DataError(f"{text!r} in the column {column!r} {describe_ambiguous_number(text)}")
        value = readings[0]
        candidate = bins[bisect_right(bins, value, key=attrgetter("start")) - 1]
        is_below_end = value < candidate.end or (candidate.includes_end and value == candidate.end)
        return candidate.item if candidate.start <= value and is_below_end else None
