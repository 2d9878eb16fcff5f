"""Tells a row of totals from data that happens to be named "Total".

A label alone is never enough. The row must also lack what data rows have, or contain sums. All
evidence comes from the table's sample, so the decision does not depend on blocks or threads.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from math import isclose
from typing import NamedTuple

from kdci.datatypes.values import is_null, parse_number
from kdci.readers.tables.total_labels import LabelStrength, classify_label

# A sample's sum is evidence of a total only if it is this many times its largest value.
MIN_SUM_RATIO = 10
MIN_SUMMED_ROWS = 3  # for a row without a label
_CURRENCY_SIGNS = " \xa0$€£¥₹%"

type Row = Sequence[str]
type Labels = dict[int, LabelStrength]


class NumericColumn(NamedTuple):
    maximum: float
    total: float  # of the sample
    is_counter: bool


class Signature(NamedTuple):
    """What the totals rows of one level have in common."""

    labels: tuple[tuple[int, LabelStrength], ...]
    blank_columns: tuple[int, ...]


def parse_amount(cell: str) -> float | None:
    return parse_number(cell.strip(_CURRENCY_SIGNS))


def is_sum(total: float, amounts: Sequence[float | None]) -> bool:
    return isclose(total, sum(filter(None, amounts)), rel_tol=1e-6, abs_tol=0.006)


def find_total_columns(names: Sequence[str], rows: Sequence[Row], columns: list[int]) -> list[int]:
    """Return those of `columns` that are labeled as totals, and are the sums of the others."""
    labeled = [i for i in columns if classify_label(names[i]) >= LabelStrength.EXACT]
    if not labeled or len(columns) < len(labeled) + 2:
        return []
    amounts = [{i: parse_amount(row[i]) for i in columns if i < len(row)} for row in rows]
    others = [[amount for i, amount in row.items() if i not in labeled] for row in amounts]
    return [
        column
        for column in labeled
        if any(row.get(column) for row in amounts)
        and all(map(is_sum, (row.get(column) or 0 for row in amounts), others))
    ]


class TotalsDetector:
    """Classifies rows of `width` cells. `ids` and `items` are the columns of order lines."""

    def __init__(
        self,
        sample: Sequence[Row],
        width: int,
        ids: Sequence[int] = (),
        items: Sequence[int] = (),
        fills_ids: bool = False,
    ) -> None:
        self._sample, self._width = sample, width
        self._ids, self._items, self._fills_ids = ids, items, fills_ids

    def find_label_columns(self, labels: set[str]) -> set[int]:
        """Return the columns with the labels of the sample's totals, which are among `labels`."""
        rows = (row for row in self._rows if not labels.isdisjoint(row)) if labels else ()
        return {*chain.from_iterable(map(self._find_labels, filter(self.is_totals_row, rows)))}

    def is_totals_row(self, row: Row) -> bool:
        labels = self._find_labels(row)
        if not labels:
            return self._has_only_amounts(row, labels) and (
                self._exceeds_sample_sum(row) or self._sums_sample(row)
            )
        if self._ids and self._lacks_id_or_items(row, labels):
            return True
        if self._get_signature(row, labels) in self._summing_signatures:
            return True
        return self._has_only_amounts(row, labels) and (
            LabelStrength.DEFINITE in labels.values()
            or self._has_unusual_shape(row, labels)
            or self._exceeds_sample_sum(row)
        )

    @cached_property
    def numeric_columns(self) -> dict[int, NumericColumn]:
        numeric_columns = {}
        for column, cells in enumerate(self._plain_columns):
            amounts = [parse_amount(cell) for cell in cells if not is_null(cell, True)]
            numbers = [amount for amount in amounts if amount is not None]
            if numbers and len(numbers) == len(amounts) and column not in self._items:
                is_counter = numbers == sorted(numbers) and numbers[0] != numbers[-1]
                numeric_columns[column] = NumericColumn(max(numbers), sum(numbers), is_counter)
        return numeric_columns

    @cached_property
    def _rows(self) -> list[Row]:
        return [[*row[: self._width], *[""] * (self._width - len(row))] for row in self._sample]

    @cached_property
    def _row_labels(self) -> list[Labels]:
        labels = set(filter(classify_label, {*chain.from_iterable(self._rows)}))
        return [{} if labels.isdisjoint(row) else self._find_labels(row) for row in self._rows]

    @cached_property
    def _plain_columns(self) -> list[Row]:
        """The columns of the sampled rows that have no label."""
        pairs = zip(self._rows, self._row_labels, strict=True)
        return [*zip(*(row for row, labels in pairs if not labels), strict=True)]

    @cached_property
    def _text_columns(self) -> dict[int, bool]:
        """Whether each column without any number is always filled."""
        return {
            column: not any(map(is_null, cells))
            for column, cells in enumerate(self._plain_columns)
            if any(cells) and all(parse_amount(cell) is None for cell in {*cells})
        }

    def _find_labels(self, row: Row) -> Labels:
        return {
            column: strength
            for column, cell in enumerate(row)
            if (strength := classify_label(cell))
            and not (strength == LabelStrength.PARTIAL and self._is_item_name(row, column))
        }

    def _is_item_name(self, row: Row, column: int) -> bool:
        return column in self._items and (not self._ids or any(row[i] for i in self._ids))

    def _lacks_id_or_items(self, row: Row, labels: Labels) -> bool:
        has_id = not all(is_null(row[i]) for i in self._ids)
        if all(is_null(row[i]) for i in self._items):
            return not has_id or any(i in labels for i in self._ids)
        return not (has_id or self._fills_ids) and any(
            labels.get(i, 0) >= LabelStrength.EXACT for i in self._items
        )

    def _has_only_amounts(self, row: Row, labels: Labels) -> bool:
        return all(
            column in (*labels, *self._ids) or is_null(cell) or parse_amount(cell) is not None
            for column, cell in enumerate(row)
        )

    def _has_unusual_shape(self, row: Row, labels: Labels) -> bool:
        """Return whether `row` has text, numbers or blanks where the sample has none."""
        if self._ids:
            return any(i in labels for i in self._ids) and all(
                i in self._text_columns and i not in labels for i in self._items
            )
        amounts = self._get_amounts(row)
        has_large_amount = any(amounts[i] > self.numeric_columns[i].maximum for i in amounts)
        is_among_numbers = not labels.keys().isdisjoint(self.numeric_columns)
        if is_among_numbers and (has_large_amount or not amounts):
            return True
        # If the label is a category elsewhere, the row may be data with missing values.
        is_category = any((column, row[column]) in self._categories for column in labels)
        return (has_large_amount or not is_category) and any(
            column not in labels and (is_filled or not is_null(row[column]))
            for column, is_filled in self._text_columns.items()
        )

    @cached_property
    def _categories(self) -> set[tuple[int, str]]:
        """The labels, with their columns, of the sampled rows that have other text too."""
        return {
            (column, row[column])
            for row, labels in zip(self._rows, self._row_labels, strict=True)
            if labels and not self._has_only_amounts(row, labels)
            for column in labels
        }

    def _get_amounts(self, row: Row) -> dict[int, float]:
        return {
            column: amount
            for column in self.numeric_columns
            if column not in self._ids and (amount := parse_amount(row[column])) is not None
        }

    def _exceeds_sample_sum(self, row: Row) -> bool:
        return any(
            amount * 1.000001 >= column.total >= MIN_SUM_RATIO * column.maximum > 0
            for index, amount in self._get_amounts(row).items()
            if not (column := self.numeric_columns[index]).is_counter
        )

    def _sums_sample(self, row: Row) -> bool:
        """Return whether `row` is the last of the sample, and the sum of all above it."""
        *others, last = self._amounts
        return row == self._rows[-1] and len(others) >= MIN_SUMMED_ROWS and _sums_rows(last, others)

    def _get_signature(self, row: Row, labels: Labels) -> Signature:
        columns = (*self._ids, *self._items) or self._text_columns
        return Signature((*labels.items(),), tuple(i for i in columns if is_null(row[i])))

    @cached_property
    def _summing_signatures(self) -> set[Signature]:
        """The signatures of which every sampled row sums other rows."""
        indices_by_signature = defaultdict(list)
        for index, labels in enumerate(self._row_labels):
            if labels:
                indices_by_signature[self._get_signature(self._rows[index], labels)].append(index)
        return {
            signature
            for signature, indices in indices_by_signature.items()
            if self._are_sums(indices)
        }

    @cached_property
    def _amounts(self) -> list[dict[int, float]]:
        return [*map(self._get_amounts, self._rows)]

    def _are_sums(self, indices: list[int]) -> bool:
        """Return whether each row at `indices` sums those since the previous one, or all rows."""
        skipped, n_evident = self._other_total_indices | {*indices}, 0
        for previous, index in zip([-1, *indices], indices, strict=False):
            for candidates in (range(previous + 1, index), range(index), range(len(self._rows))):
                rows = [self._amounts[i] for i in candidates if i not in skipped]
                if _sums_rows(self._amounts[index], rows):
                    n_evident += len(rows) > 1
                    break
            else:
                return False
        row, labels = self._rows[indices[0]], self._row_labels[indices[0]]
        has_real_id = self._ids and all(row[i] and i not in labels for i in self._ids)
        # A row that looks like any other may be a sum by chance.
        looks_like_data = has_real_id or not self._has_only_amounts(row, labels)
        return n_evident > bool(looks_like_data)

    @cached_property
    def _other_total_indices(self) -> set[int]:
        """The sampled rows that may be totals of another level, and so are in no sum."""
        return {
            index
            for index, labels in enumerate(self._row_labels)
            if labels.keys() - self._items or LabelStrength.DEFINITE in labels.values()
            if self._has_only_amounts(self._rows[index], labels)
        }


def _sums_rows(amounts: dict[int, float], rows: list[dict[int, float]]) -> bool:
    """Return whether `amounts` are sums of `rows`, or else describe them as a year does."""
    sums = {i for i in amounts if is_sum(amounts[i], [row.get(i) for row in rows])}
    return any(map(amounts.get, sums)) and all(
        i in sums or rows[-1].get(i) == amounts[i] for i in amounts if rows
    )
