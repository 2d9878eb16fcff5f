"""Formats a workbook's values as text.

A number format applies if it pads or punctuates digits, as `00000`, `0.00` and `"SKU-"000` do, and
loses no digit. Amounts (currency, units, percentages, thousands) stay numbers that options compare.
"""

import datetime
import operator
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

# Returns the displayed text of a number, or None to format it by value.
type NumberFormat = Callable[[float], str | None]

BUILTIN_FORMATS = {2: "0.00"}  # the others are amounts and dates
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
_CONDITION = re.compile(r"\[(<=|>=|<|>|=)([0-9]+)\]")
_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
# Groups: literal text, escaped character, any other. Colors, conditions and padding have no group.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[(?!\$[^-])[^\]]*\]|[_*].|(.)')
_DECIMALS = re.compile(r"#*(0+)\.(0+)")
_THOUSANDS = re.compile(r"[#0]{1,3}([\s'\u2019,.][#0]{3})+")
# Replace the digit placeholders in a template, to distinguish them from literal text.
_REQUIRED, _OPTIONAL = "\0", "\1"
_PLACEHOLDERS = {"0": _REQUIRED, "#": _OPTIONAL, "?": _OPTIONAL}


def format_value(value: Any) -> str:
    """Format `value` as a spreadsheet does by default: 1001, not 1001.0."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, datetime.timedelta):
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        return f"{'-' * (value.days < 0)}{hours}{str(rest)[1:]}"
    return str(value)


def compile_number_format(code: str) -> NumberFormat | None:
    """Return the function for the format `code`, or None if it formats all numbers by value."""
    first, *others = _SECTION.findall(code) or [""]
    if not (condition := _CONDITION.search(first)):
        return _compile_section(first)
    compare, bound = _COMPARISONS[condition[1]], int(condition[2])
    if_true, if_false = _compile_section(first), compile_number_format(";".join(others))

    def format_number(number: float) -> str | None:
        section = if_true if compare(number, bound) else if_false
        return section(number) if section else None

    return format_number if if_true or if_false else None


def infer_format_code(displayed: str) -> str:
    """Return a format code that could have produced `displayed`, or "" for an amount."""
    pattern = re.sub("[0-9]", "0", displayed)
    if _DECIMALS.fullmatch(pattern):
        return pattern
    if _THOUSANDS.fullmatch(pattern) or not pattern.endswith("0"):
        return ""
    return re.sub("([^0])", r"\\\1", pattern)


def _compile_section(section: str) -> NumberFormat | None:
    template = symbols = ""
    for literal, escaped, symbol in _TOKEN.findall(section):
        template += literal + escaped + _PLACEHOLDERS.get(symbol, symbol)
        symbols += symbol
    template = template.strip()
    pattern = template.replace(_REQUIRED, "0").replace(_OPTIONAL, "#")
    if (decimals := _DECIMALS.fullmatch(symbols.strip())) and pattern == decimals[0]:
        return partial(_format_decimal, f"0{len(decimals[0].lstrip('#'))}.{len(decimals[2])}f")
    is_padded = template.count(_REQUIRED) > 1
    is_amount = (
        re.search(r"[^-0#?():+ ]", symbols)
        or any(unicodedata.category(character) == "Sc" for character in template)
        or (not is_padded and _THOUSANDS.fullmatch(pattern))
        or (not is_padded and not template.endswith((_REQUIRED, _OPTIONAL)))
    )
    if is_amount or re.fullmatch("#*0?", pattern):
        return None
    if re.fullmatch("0+", pattern) and template.count(_REQUIRED) == len(template):
        return partial(_format_decimal, f"0{len(template)}.0f")
    return partial(_fill_template, template)


def _format_decimal(specification: str, number: float) -> str | None:
    text = format(abs(number), specification)
    return "-" * (number < 0) + text if float(text) == abs(number) else None


def _fill_template(template: str, number: float) -> str | None:
    if number < 0 or not number.is_integer():
        return None
    digits, characters = [*str(int(number))], [*template]
    indices = [i for i, character in enumerate(template) if character in (_REQUIRED, _OPTIONAL)]
    for i in reversed(indices):
        characters[i] = digits.pop() if digits else "0" * (template[i] == _REQUIRED)
    characters.insert(indices[0], "".join(digits))
    return "".join(characters).strip()
