"""The declaration of an option, and the parsers of option values.

A parser takes the text of a command line or a Python value. It raises ValueError or TypeError with
the reason, to which `Option.parse` adds the option's name and the value.
"""

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
lazy from decimal import Decimal
lazy from fractions import Fraction
lazy from numbers import Real

from kdci.datatypes.support import Support, parse_decimal
from kdci.errors import UsageError, option
from kdci.text import normalize_label

NO_LIMIT = 2**31
ALL_RESULTS = 2**62  # a result limit that never truncates
MAX_BINS = 1000
MAX_SEPARATOR_LENGTH = 8
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}

type Parser = Callable[[Any], Any]


class Option(NamedTuple):
    group: str  # analyses select options by group or by name
    parser: Parser  # `bool` makes a flag
    metavar: str | None
    help: str
    default: Any = None
    short_flag: str | None = None
    choices: tuple[str, ...] = ()
    is_repeatable: bool = False
    is_distributed: bool = True  # whether Spark supports it

    def parse(self, name: str, value: Any) -> Any:
        try:
            if not self.is_repeatable:
                return self._parse_one(value)
            values = value.items() if isinstance(value, Mapping) else to_iterable(value)
            return tuple(map(self._parse_one, values))
        except (TypeError, ValueError, OverflowError) as error:
            reported_value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
            raise UsageError(t"{option(name, reported_value)} is invalid: {error}") from None

    def _parse_one(self, value: Any) -> Any:
        if self.choices and value not in self.choices:
            raise ValueError(f"expected one of {', '.join(self.choices)}")
        return self.parser(value)


def to_iterable(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def create_integer_parser(minimum: int, maximum: int = NO_LIMIT) -> Parser:
    def parse(value: Any) -> int:
        if isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,30}\s*", value):
            value = int(value)
        if isinstance(value, bool | str) or not minimum <= operator.index(value) <= maximum:
            raise ValueError(f"expected an integer from {minimum} to {maximum:,}")
        return int(value)

    return parse


def parse_label(value: Any) -> str:
    return normalize_label(str(value))


def _to_decimal_text(value: Any) -> str:
    """Return `value` as decimal text; for a float, its shortest round-trip form."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise TypeError("expected a number")
    return str(float(value) if isinstance(value, Fraction) else value)


def parse_support(value: Any) -> Support:
    if not isinstance(value, str | int | float) and isinstance(value, Fraction) and 0 < value <= 1:
        return Support(value.numerator, value.denominator)
    return Support.parse(_to_decimal_text(value))


def parse_ratio(value: Any) -> float:
    """Return the nearest double, since thresholds are compared with the reported doubles."""
    ratio = parse_decimal(_to_decimal_text(value))
    if ratio is None or ratio[0] > ratio[1] * 10**308:
        raise ValueError("expected a number such as 0.5 or 50%")
    return ratio[0] / ratio[1]


def parse_confidence(value: Any) -> float:
    if (confidence := parse_ratio(value)) > 1:
        raise ValueError("expected a fraction (0.5) or a percentage (50%) of at most 1")
    return confidence


def parse_significance_level(value: Any) -> Fraction:
    ratio = parse_decimal(_to_decimal_text(value))
    if ratio is None or not 0 < ratio[0] <= ratio[1]:
        raise ValueError("expected a significance level such as 0.05")
    return Fraction(*ratio)


def parse_size(value: Any) -> int:
    """Parse a size such as 512M, 1.5G or 4GiB, in powers of 1024. The default unit is bytes."""
    text = _to_decimal_text(value).strip().upper()
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]*)?) ?(?:([KMGT])I?)?B?", text)
    if not match:
        raise ValueError("expected a size such as 512M or 4G")
    return min(int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")), 1 << 60)


def parse_directory(value: Any) -> str:
    if not (os.path.isdir(value) and os.access(value, os.W_OK)):
        raise ValueError("expected an existing writable directory")
    return str(os.fspath(value))


def parse_bins(value: Any) -> tuple[str, int]:
    """Parse `age=4`, or a (column, bin count) item of a Python mapping."""
    column, *_, bin_count = value.rpartition("=") if isinstance(value, str) else value
    if column == "":
        raise ValueError("expected COL=N, such as age=4")
    return str(column), create_integer_parser(1, MAX_BINS)(bin_count)


def parse_separator(value: Any) -> str:
    separator = SEPARATOR_NAMES.get(str(value).lower(), str(value)).replace("\\t", "\t")
    if not 0 < len(separator) <= MAX_SEPARATOR_LENGTH or re.search(
        '["\r\n\0\ud800-\udfff]', separator
    ):
        raise ValueError(
            f"expected tab, space, or up to {MAX_SEPARATOR_LENGTH} characters other than a quote"
        )
    return separator


def parse_item_separator(value: Any) -> str:
    return "" if value == "none" else parse_separator(value)


def parse_encoding(value: Any) -> str:
    try:
        "x".encode(str(value))
    except LookupError, ValueError:
        raise ValueError("Python has no text encoding of this name") from None
    return str(value)
