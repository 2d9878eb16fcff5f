"""The types of the keyword arguments. A test checks them against JobConfig."""

import os
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, TypedDict

Item = str | int
Items = Item | Iterable[Item]
Number = int | float | str | Fraction | Decimal


class Options(TypedDict, total=False):
    """Options common to all functions, equivalent to the command-line options of the same name."""

    min_length: int
    max_length: int | None
    with_: Items
    without: Items
    without_file: str | os.PathLike[str] | None
    top: int | None
    sort: Literal["count", "length"] | None
    layout: Literal["baskets", "long", "table", "one-hot"] | None
    transaction: Items
    item: Items
    skip_blank_ids: bool
    fill_ids: bool
    where: str | Iterable[str]
    date_order: Literal["dmy", "mdy", "ymd"] | None
    select: Items
    ignore: Items
    bins: Mapping[Any, int]
    edges: Mapping[Any, Iterable[float]]
    lowercase: bool
    header: bool | None
    separator: str | None
    item_separator: str | None
    encoding: str | None
    sheet: str | None
    keep_empty: bool
    max_transaction: int | None
    columns: Sequence[Item]  # the items of a matrix
    memory: int | str | None
    temp_dir: str | os.PathLike[str] | None
    threads: int | None


class MineOptions(Options, total=False):
    closed: bool
    maximal: bool
    generators: bool
    strategy: Literal["auto", "depth-first", "level-wise"]


class KitemsOptions(Options, total=False):
    strategy: Literal["auto", "kps", "vertical"]
    longest: int | None


class RulesOptions(Options, total=False):
    min_lift: Number
    lhs: Items
    rhs: Items
    target: Item | None
    max_rhs: int | None
    non_redundant: bool
    significant: Number | None
    by: str | None
