"""JobConfig, which declares each option once. Commands, Python and Spark all derive from it."""

import os
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, Self
lazy from fractions import Fraction

from kdci.datatypes import options
from kdci.datatypes.options import NO_LIMIT, Option, create_integer_parser, parse_label
from kdci.datatypes.schema import RANKINGS
from kdci.datatypes.support import Support
from kdci.errors import UsageError, option
lazy from kdci.datatypes.bins import parse_edges
lazy from kdci.datatypes.conditions import Condition, parse_condition
lazy from kdci.datatypes.patterns import has_wildcards, read_patterns
lazy from kdci.suggestions import format_suggestions


class ItemsetType(StrEnum):
    ALL = "all"
    CLOSED = "closed"
    MAXIMAL = "maximal"
    GENERATORS = "generators"

    @property
    def tracks_eliminated_items(self) -> bool:
        """Whether a branch of the search needs the items that earlier branches eliminated."""
        return self in (ItemsetType.CLOSED, ItemsetType.MAXIMAL)


class Strategy(StrEnum):
    AUTO = "auto"
    DEPTH_FIRST = "depth-first"
    LEVEL_WISE = "level-wise"
    KPS = "kps"
    VERTICAL = "vertical"


class Layout(StrEnum):
    BASKETS = "baskets"
    LONG = "long"
    TABLE = "table"
    ONE_HOT = "one-hot"


_parse_length, _parse_positive = create_integer_parser(0), create_integer_parser(1)


def declare(*fields: Any, **named_fields: Any) -> Any:
    """Return an Option, typed as Any so that a field can have the type of its value."""
    return Option(*fields, **named_fields)


def declare_flag(group: str, help: str, **named_fields: Any) -> Any:
    return Option(group, bool, None, help, False, **named_fields)


class JobConfig:
    """Job options. A field's name is its Python keyword and its flag, such as --max-length."""

    k: tuple[int, ...] = declare(
        "k", _parse_positive, "K", "The number of items in each result.", is_repeatable=True
    )
    support: Support | None = declare(
        "support",
        options.parse_support,
        "SUPPORT",
        "The minimum support: a fraction (0.01), a percentage (1%) or a count (50).",
        short_flag="-s",
    )
    closed: bool = declare_flag("type", "Keep only itemsets with no superset of equal count.")
    maximal: bool = declare_flag("type", "Keep only itemsets with no frequent superset.")
    generators: bool = declare_flag(
        "type", "Keep only itemsets with no subset of equal count.", is_distributed=False
    )

    confidence: float = declare(
        "rules",
        options.parse_confidence,
        "FRACTION",
        "The minimum confidence: a fraction (0.5) or a percentage (50%).  [default: 0]",
        0,
        short_flag="-c",
    )
    min_lift: float = declare("rules", options.parse_ratio, "LIFT", "The minimum lift.", 0)
    lhs: tuple[str, ...] = declare(
        "rules", parse_label, "ITEM", "The left side contains ITEM.", is_repeatable=True
    )
    rhs: tuple[str, ...] = declare(
        "rules", parse_label, "ITEM", "The right side contains ITEM.", is_repeatable=True
    )
    target: str | None = declare("rules", str, "COL", "The right side is one value of column COL.")
    max_rhs: int = declare(
        "rules", _parse_positive, "N", "The right side has at most N items.", NO_LIMIT
    )
    non_redundant: bool = declare_flag(
        "rules",
        "Omit a rule if one with a subset of its left side is at least as confident.",
        is_distributed=False,
    )
    significant: Fraction | None = declare(
        "rules",
        options.parse_significance_level,
        "ALPHA",
        "Keep the rules that pass Fisher's exact test at ALPHA, with Bonferroni's correction.",
        is_distributed=False,
    )
    n: int = declare(
        "n", _parse_positive, "N", "Recommend at most N items per cart.  [default: 5]", 5
    )
    by: str | None = declare(
        "rules",
        str,
        "MEASURE",
        f"Rank by one of {', '.join(RANKINGS)}.  [default for --top: count]",
        choices=RANKINGS,
    )

    min_length: int = declare(
        "constraints",
        _parse_length,
        "N",
        "Keep only results of at least N items. 0 adds the empty itemset.  [default: 1]",
        1,
    )
    max_length: int = declare(
        "constraints", _parse_length, "N", "Keep only results of at most N items.", NO_LIMIT
    )
    with_: tuple[str, ...] = declare(
        "constraints",
        parse_label,
        "ITEM",
        "Keep only results that contain ITEM.",
        is_repeatable=True,
    )
    without: tuple[str, ...] = declare(
        "constraints",
        parse_label,
        "PATTERN",
        "Remove the item of this name from the data first, or else the items that match it as a "
        "shell wildcard.",
        is_repeatable=True,
    )
    without_file: str | None = declare(
        "constraints", os.fspath, "FILE", "As --without, for the PATTERN on each line of FILE."
    )
    top: int | None = declare(
        "constraints", _parse_positive, "K", "Keep only the K best results, best first."
    )
    sort: str | None = declare(
        "constraints",
        str,
        None,
        "Sort by descending count, or by ascending length.",
        choices=("count", "length"),
    )
    # Each analysis has its own choices and help.
    strategy: Strategy = declare("strategy", Strategy, None, "", Strategy.AUTO)
    longest: int | None = declare(
        "k",
        _parse_positive,
        "N",
        "Assert that no transaction has more than N items, which saves kps its first pass.",
    )

    output: str | None = declare(
        "output", os.fspath, "OUT", "Write to OUT instead of standard output.", short_flag="-o"
    )
    format: str | None = declare(
        "output",
        str,
        None,
        "[default: by the extension of OUT, or else fimi]",
        choices=("fimi", "spmf", "csv", "jsonl", "parquet", "html"),
    )
    count: bool = declare_flag("command", "Print only the number of results.")

    layout: Layout | None = declare(
        "reading",
        Layout,
        None,
        "What a row is: a basket, an order line, a record of categorical values, or true and "
        "false flags.  [default: inferred if unambiguous]",
        choices=tuple(map(str, Layout)),
    )
    transaction: tuple[str, ...] = declare(
        "reading", str, "COL", "Group order lines by COL, or by a compound key.", is_repeatable=True
    )
    item: tuple[str, ...] = declare(
        "reading",
        str,
        "COL",
        "Take the items of order lines, or lists of items, from COL. With several columns, items "
        "are column=value.",
        is_repeatable=True,
    )
    skip_blank_ids: bool = declare_flag("reading", "Skip order lines without an id.")
    fill_ids: bool = declare_flag(
        "reading", "Give an order line without an id the id above it.", is_distributed=False
    )
    # The lambdas defer the imports of their parsers until an option is given.
    where: tuple[Condition, ...] = declare(
        "reading",
        lambda value: parse_condition(value),
        "'COL OP VALUE'",
        "Keep only such rows, before they are grouped. OP is =, !=, <, <=, > or >=, and an empty "
        "VALUE is a missing cell. All conditions must hold, but any of several = on one column.",
        is_repeatable=True,
        is_distributed=False,
    )
    date_order: str | None = declare(
        "reading",
        str,
        None,
        "The order of day, month and year in dates such as 1/12/2010, for --where.  "
        "[default: inferred if unambiguous]",
        choices=("dmy", "mdy", "ymd"),
    )
    select: tuple[str, ...] = declare(
        "reading",
        str,
        "PATTERN",
        "Read only the column of this name, or else those that match it as a shell wildcard.",
        is_repeatable=True,
    )
    ignore: tuple[str, ...] = declare(
        "reading", str, "COL", "Ignore column COL.", is_repeatable=True
    )
    bins: tuple[tuple[str, int], ...] = declare(
        "reading",
        options.parse_bins,
        "COL=N",
        "Discretize the numbers in COL into N bins of equal frequency. As COL, a wildcard such "
        "as '*' means the numeric columns that it matches.",
        is_repeatable=True,
        is_distributed=False,
    )
    edges: tuple[tuple[str, tuple[float, ...]], ...] = declare(
        "reading",
        lambda value: parse_edges(value),
        "COL=X,Y",
        "Discretize the numbers in COL at these values. The outer bins are unbounded.",
        is_repeatable=True,
        is_distributed=False,
    )
    lowercase: bool = declare_flag(
        "reading", "Convert items to lower case, so that Tea is tea.", is_distributed=False
    )
    header: bool | None = declare("reading", bool, None, "Whether the first row names the columns.")
    separator: str | None = declare(
        "reading", options.parse_separator, "CHAR", "The delimiter of cells; also tab or space."
    )
    # An empty string means that cells are not lists.
    item_separator: str | None = declare(
        "reading",
        options.parse_item_separator,
        "CHAR",
        "The delimiter of items inside a cell of --item, or of a single column; also none.",
        is_distributed=False,
    )
    encoding: str | None = declare(
        "reading", options.parse_encoding, "NAME", "The text encoding, such as cp1250."
    )
    sheet: str | None = declare("reading", str, "NAME", "The sheet of a workbook.")
    keep_empty: bool = declare_flag("reading", "Count blank lines as transactions.")
    max_transaction: int | None = declare(
        "reading", _parse_length, "N", "Drop the transactions of more than N items."
    )
    columns: Sequence[Any] | None = declare("python", list, None, "The items of a matrix.")

    memory: int | None = declare(
        "resources",
        options.parse_size,
        "SIZE",
        "Keep the process within this size, such as 512M or 4G.  "
        "[default: half of the available memory]",
    )
    temp_dir: str | None = declare(
        "resources",
        options.parse_directory,
        "DIR",
        "Put temporary files in DIR.  [default: $TMPDIR, or else /var/tmp]",
    )
    threads: int | None = declare(
        "resources",
        create_integer_parser(1, 1024),
        "N",
        "Use at most N threads.  [default: one for each core]",
    )
    quiet: bool = declare_flag("output", "Show no summary and no progress.", short_flag="-q")
    spark: str | None = declare("command", str, "MASTER_URL", "Mine on this Spark cluster.")
    verbose: bool = declare_flag("command", "Log each pass and each decision.", short_flag="-v")
    stats: str | None = declare("command", os.fspath, "FILE", "Write the log of -v as JSON.")

    counts_negative_quantities = False  # not an option: `kdci inspect` sets it

    # A frozen dataclass would do, but creating one adds a tenth to the start-up time.
    def __init__(self, **values: Any) -> None:
        vars(self).update(_DEFAULTS, **values)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}, since JobConfig is frozen; use copy.replace")

    def __replace__(self, /, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    @classmethod
    def parse(cls, raw_values: Mapping[str, Any], accepted: Mapping[str, Option]) -> Self:
        """Parse and validate `raw_values`, in which None selects the default."""
        for name in raw_values.keys() - accepted.keys():
            raise UsageError(f"unknown option {name!r}{format_suggestions(name, accepted)}")
        values = {
            name: accepted[name].parse(name, value)
            for name, value in raw_values.items()
            if value is not None
        }
        if values.get("transaction"):
            values.setdefault("layout", Layout.LONG)
        is_table = values.get("layout") in (None, Layout.TABLE) and not values.get("item_separator")
        if is_table and len(values.get("item", ())) > 1:  # without ids, their columns are a table
            values["layout"] = Layout.TABLE
            values["select"] = values.get("select", ()) + values.pop("item")
        if "without_file" in values:
            values["without"] = values.get("without", ()) + read_patterns(values["without_file"])
        config = cls(**values)
        config._check_constraints()
        config._check_layout()
        return config

    @property
    def itemset_type(self) -> ItemsetType:
        return next(iter(self._get_selected_types()), ItemsetType.ALL)

    @property
    def required_items(self) -> tuple[str, ...]:
        return (*self.with_, *self.lhs, *self.rhs)

    @property
    def lengths(self) -> list[range]:
        """The permitted result lengths, as disjoint ascending ranges."""
        ranges = [] if self.k else [range(self.min_length, self.max_length + 1)]
        for k in sorted({k for k in self.k if self.min_length <= k <= self.max_length}):
            ranges.append(
                range(ranges.pop().start if ranges and ranges[-1].stop == k else k, k + 1)
            )
        return ranges

    @property
    def named_columns(self) -> list[str]:
        """The names and positions of the columns that the options require."""
        patterns = (*self.select, *dict(self.bins), *dict(self.edges))
        return [
            *self.transaction,
            *self.item,
            *self.ignore,
            *(pattern for pattern in patterns if not has_wildcards(pattern)),
            *(condition.column for condition in self.where),
            *([] if self.target is None else [self.target]),
        ]

    @property
    def has_bins(self) -> bool:
        return bool(self.bins or self.edges)

    @property
    def needs_columns(self) -> bool:
        is_requested = self.named_columns or self.header or self.item_separator or self.select
        return bool(is_requested) or self.has_bins or self.layout not in (None, Layout.BASKETS)

    @property
    def has_output_file(self) -> bool:
        return self.output not in (None, "-")

    def _get_selected_types(self) -> list[ItemsetType]:
        return [member for member in ItemsetType if getattr(self, member, False)]

    def _check_constraints(self) -> None:
        if len(types := [option(name, True) for name in self._get_selected_types()]) > 1:
            raise UsageError(t"{types[0]} and {types[1]} are mutually exclusive")
        if self.min_length > self.max_length:
            raise UsageError(
                t"{option('min_length', self.min_length)} exceeds "
                t"{option('max_length', self.max_length)}"
            )
        for item in sorted({*self.required_items} & {*self.without}):
            raise UsageError(t"{item!r} is both required and in {option('without')}")
        if self.longest is not None and not (self.support and self.support.denominator):
            raise UsageError(t"{option('longest')} requires a relative support, such as 0.001")

    def _check_layout(self) -> None:
        if self.layout == Layout.LONG and not (self.transaction and self.item):
            raise UsageError(
                t"order lines require both {option('transaction', 'COL')} "
                t"and {option('item', 'COL')}"
            )
        has_columns = self.layout == Layout.LONG and len(self.item) > 1
        for name, layouts in _LAYOUTS_BY_OPTION.items():
            is_exempt = name == "target" and has_columns
            if self.layout not in (None, *layouts) and getattr(self, name) and not is_exempt:
                raise UsageError(t"{option(name)} does not apply to the layout {self.layout}")
        if len(self.item) > 1 and (self.item_separator or not has_columns):
            raise UsageError(t"lists of items come from one column; give {option('item')} once")
        for name in ("bins", "edges"):
            if len(dict(getattr(self, name))) < len(getattr(self, name)):
                raise UsageError(t"{option(name)} names a column twice")
        if self.fill_ids and not self.transaction:
            raise UsageError(t"{option('fill_ids')} requires {option('transaction', 'COL')}")


_LAYOUTS_BY_OPTION = {
    "transaction": [Layout.LONG],
    "item": [Layout.LONG, Layout.BASKETS],
    "item_separator": [Layout.LONG, Layout.BASKETS],
    "bins": [Layout.TABLE],
    "edges": [Layout.TABLE],
    "select": [Layout.TABLE, Layout.ONE_HOT, Layout.BASKETS],
    "target": [Layout.TABLE, Layout.ONE_HOT],
    "ignore": [Layout.TABLE, Layout.ONE_HOT, Layout.BASKETS],
}
OPTIONS = {name: value for name, value in vars(JobConfig).items() if isinstance(value, Option)}
_DEFAULTS = {name: () if each.is_repeatable else each.default for name, each in OPTIONS.items()}


def select_options(*names_or_groups: str, **overrides: dict[str, Any]) -> dict[str, Option]:
    """Return the named options and groups in declaration order, plus those in `overrides`."""
    return {
        name: declared._replace(**overrides[name]) if name in overrides else declared
        for name, declared in OPTIONS.items()
        if name in overrides or name in names_or_groups or declared.group in names_or_groups
    }
