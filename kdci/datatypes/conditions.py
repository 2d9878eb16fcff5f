"""The conditions of --where, and conservative tests with which a reader can skip data."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from kdci.errors import UsageError
from kdci.text import normalize_label
lazy from kdci.datatypes.column_filter import ColumnFilter

_OPERATOR_ALIASES = {"==": "=", "<>": "!="}


class Condition(NamedTuple):
    column: str
    operator: str  # =, !=, <, <=, > or >=
    value: str  # empty for a missing cell
    is_quoted: bool = False

    def __str__(self) -> str:
        quote = '"' * self.is_quoted
        return f"{self.column}{self.operator}{quote}{self.value}{quote}"

    @property
    def is_ordered(self) -> bool:
        return self.operator not in ("=", "!=")

    @property
    def is_text(self) -> bool:
        """Whether quotes make the value text, as for "007". SQL also quotes dates and bounds."""
        is_iso_date = re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", self.value)
        return self.is_quoted and not (self.is_ordered or is_iso_date)


class ValueFormat(NamedTuple):
    """How a column writes its values. The default leaves every ambiguous text undecided."""

    decimal_mark: str = "?"  # see `values.read_numbers`
    date_orders: int = 0  # a bit set of `values.DATE_ORDERS`, or 0 if any is possible
    declared_date_order: int = 0  # applies to the values of conditions too
    is_na_missing: bool = False
    time_zone: str | None = None  # in which values without a zone are meant; the cells are in UTC


def parse_condition(text: Any) -> Condition:
    if isinstance(text, Condition):
        return text
    pattern = "(.+?)(!=|<>|<=|>=|==|=|<|>)(.*)"
    match = isinstance(text, str) and re.fullmatch(pattern, text, re.DOTALL)
    if not match or not match[1].strip():
        raise ValueError("expected COL OP VALUE, such as quantity>0, with =, !=, <, <=, > or >=")
    column, operator, value = map(normalize_label, match.groups())
    if operator == "=" and re.fullmatch("[<>][-+.,:/ 0-9]+", value):
        raise ValueError(
            f"write {value[0]}= to compare, or quote a VALUE that starts with {value[0]}"
        )
    if quoted := re.fullmatch("""(["'])(.*)\\1""", value, re.DOTALL):
        value = quoted[2].strip()
    condition = Condition(column, _OPERATOR_ALIASES.get(operator, operator), value, bool(quoted))
    if condition.is_ordered and not value:
        raise ValueError(f"{operator} requires a VALUE; only = and != test for a missing cell")
    return condition


def _create_filters(conditions: Sequence[Condition], decimal_mark: str) -> list[ColumnFilter]:
    """Return a filter for each meaning of NA, or none if a condition's value is ambiguous."""
    try:
        return [
            ColumnFilter(conditions, ValueFormat(decimal_mark, is_na_missing=is_na_missing))
            for is_na_missing in (False, True)
        ]
    except UsageError:
        return []


def _find_outcomes(conditions: Sequence[Condition], text: str) -> set[bool | None]:
    return {each.test_text(text.strip()) for each in _create_filters(conditions, "?")}


def can_match(conditions: Sequence[Condition], text: str) -> bool:
    """Return False only if the cell `text` fails `conditions`, which are all on its column."""
    return _find_outcomes(conditions, text) != {False}


def must_match(conditions: Sequence[Condition], text: str) -> bool:
    """Return True only if the cell `text` meets `conditions`, however it is read."""
    return _find_outcomes(conditions, text) == {True}


def can_match_range(
    conditions: Sequence[Condition], minimum: str, maximum: str, *, is_text: bool, has_missing: bool
) -> bool:
    """Return False only if all cells from `minimum` to `maximum` fail `conditions`.

    The bounds are formatted as cells. They are in byte order if `is_text`, and else by value.
    """
    if has_missing and can_match(conditions, ""):
        return True
    if minimum == maximum:
        return can_match(conditions, minimum)
    filters = _create_filters(conditions, "?" if is_text else ".")
    return not filters or filters[0].can_match_range(minimum, maximum, is_text)
