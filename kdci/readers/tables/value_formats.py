"""Infers how a column writes its numbers and dates, only from values that are unambiguous."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from kdci.datatypes.values import DATE_ORDERS, find_date_orders, is_null, parse_numbers
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.table import Table
from kdci.runtime.resources import Resources


class _DateOrderFoundError(Exception):
    """Stops a scan early."""


def infer_decimal_mark(values: Iterable[str], table: Table) -> str:
    """Return the `decimal_mark` of `values.read_numbers` for a column with the sample `values`."""
    readings = {value: parse_numbers(value, "?") for value in {*values}}
    marks = set()
    for value, numbers in readings.items():
        if len(numbers) == 1 and (found := re.findall("[.,]", value)):
            is_decimal = found.count(found[-1]) == 1
            marks.add(found[-1] if is_decimal else ".,".replace(found[-1], ""))
    if marks:
        return marks.pop() if len(marks) == 1 else "?"
    # Where commas may be decimal, 1.200 beside 950 may well be 1200.
    has_points = any("." in value for value, numbers in readings.items() if numbers)
    has_integers = any(re.fullmatch("-?[1-9][0-9]{0,2}", value) for value in readings)
    return "?" if table.decimal_comma and (has_integers or not has_points) else ""


def is_na_missing(values: Iterable[str]) -> bool:
    """Return whether NA is R's null, and not a country code, among `values`."""
    others = [value for value in {*values} if not is_null(value, True)]
    return bool(others) and all(re.search("[0-9]", value) for value in others)


def infer_date_orders(values: Sequence[str], table: Table, index: int, resources: Resources) -> int:
    """Return the `DATE_ORDERS` that fit all dates of a column, or 0 if that says nothing.

    If the sample `values` allows several, the cells at `index` are read until one remains.
    """
    dates = {value: orders for value in {*values} if (orders := find_date_orders(value))}
    if not dates:
        return 0
    possible_orders = -1

    def restrict_orders(texts: Iterable[str]) -> None:
        nonlocal possible_orders
        for orders in {*map(find_date_orders, texts)}:
            possible_orders &= orders or -1
        if possible_orders.bit_count() <= 1:
            raise _DateOrderFoundError

    def read_dates(cells: Cells) -> None:
        restrict_orders({*cells.get_column(index)})

    with suppress(_DateOrderFoundError):
        restrict_orders(dates)
        if all(re.match(r"[0-9]+\.[0-9]+\.[0-9]{4}", date) for date in dates):
            return DATE_ORDERS["dmy"]  # no locale puts the month first with points
        table.prepare_rescan()
        table.scan([read_dates], resources)
    return possible_orders
