"""Reads rules that were saved as CSV, JSON Lines or Parquet."""

import json
import math
from array import array
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdci.datatypes.result_batch import ItemLists
from kdci.datatypes.schema import P_MEASURES
from kdci.errors import BudgetError, DataError, option
from kdci.readers.input_file import InputFile
from kdci.readers.lines import iter_lines
from kdci.readers.parse_errors import ParseError
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.headers import find_row_with_names, fold_name
from kdci.readers.text import TextStream
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.text import normalize_label
lazy from kdci.datatypes.config import JobConfig
lazy from kdci.readers.detection.dialects import choose_dialect

SIDES = ("lhs", "rhs")
DISPLAYED_MEASURES = ("count", "confidence", "lift")
BATCH_ROWS = 4096
# Ranking copies the arrays through 64-bit indices.
BYTES_PER_RULE = 160
BYTES_PER_ITEM = 32
BYTES_PER_LABEL = 300
_CONVERSION_ERRORS = (ValueError, TypeError, AttributeError, OverflowError, RecursionError)

Columns = Sequence[Sequence[Any]]


def _parse_json_values(texts: Iterable[str]) -> list[Any]:
    """Parse each of `texts`. One call for all is several times as fast as a call for each."""
    texts = [*texts]
    values: list[Any] = json.loads(f"[{','.join(texts)}]")
    if len(values) != len(texts):
        raise ValueError("expected one JSON value")
    return values


class _ItemCodes(dict[str, int]):
    def __missing__(self, label: Any) -> int:
        text = normalize_label(str(label))
        if type(label) not in (str, int) or not text or "\0" in text:
            raise ValueError(f"{label!r} is not a valid item")
        return self.setdefault(text.encode().decode(), len(self))


class SavedRules:
    """The antecedents, consequents and displayed measures of rules, and the measure `by`."""

    def __init__(self, input_file: InputFile, by: str, resources: Resources) -> None:
        self.name = input_file.name
        self.items = _ItemCodes()
        by = "log10_p" if by in P_MEASURES else by
        self._names = (*SIDES, *dict.fromkeys((*DISPLAYED_MEASURES, by)))
        self._sides = [(array("q", [0]), array("i")) for _ in SIDES]
        self._measures = {name: array("d") for name in self._names[len(SIDES) :]}
        self._resources = resources
        if input_file.stream is None or input_file.is_parquet:
            self._read_parquet(input_file)
        else:
            text = TextStream(input_file.stream, None, resources)
            (self._read_jsonl if text.head.lstrip()[:1] in b"{" else self._read_csv)(text)

    @property
    def sides(self) -> list[ItemLists]:
        return [
            ItemLists(np.asarray(offsets, np.int64), np.asarray(codes, np.int32))
            for offsets, codes in self._sides
        ]

    def get_measure(self, name: str) -> NDArray[np.float64]:
        return np.asarray(self._measures[name], np.float64)

    def _read_parquet(self, input_file: InputFile) -> None:
        table = input_file.open_parquet(self._resources)
        with table.translate_errors():
            for batch in table.read(self._find_column_indices(table.columns), BATCH_ROWS):
                self._add_batch([column.to_pylist() for column in batch.columns], "row")

    def _read_jsonl(self, text: TextStream) -> None:
        def parse_columns(columns: Columns) -> Columns:
            rules = _parse_json_values(line.lstrip("\ufeff") for line in columns[0])
            self._accept_p_value(rules[0])
            for rule in rules:
                if missing := [name for name in self._names if name not in rule]:
                    raise ValueError(f"the key {missing[0]} is missing")
                # JSON has no infinity, which only conviction reaches, at a confidence of 1.
                if rule.get("conviction", 0) is None and float(rule["lift"]) > 1:
                    rule["conviction"] = math.inf
            return [[rule[name] for rule in rules] for name in self._names]

        lines = filter(str.strip, iter_lines(text, self._resources))
        while batch := list(islice(lines, BATCH_ROWS)):
            self._add_batch([batch], "rule", parse_columns)

    def _read_csv(self, text: TextStream) -> None:
        if (b" => " in text.head or b" ==> " in text.head) and b"lhs" not in text.head.lower():
            self._find_column_indices([])
        table = choose_dialect(text, "csv", JobConfig(ignore=SIDES), self._resources)(text)
        header = find_row_with_names(table.sample, SIDES) or 0
        indices = self._find_column_indices(table.sample[header])
        table.skip(header + 1)

        def parse_columns(cells: Columns) -> Columns:
            sides = map(_parse_json_values, cells[: len(SIDES)])
            numbers = cells[len(SIDES) :]
            return [
                *sides,
                *([cell.replace(",", ".") or None for cell in column] for column in numbers),
            ]

        def add_cells(cells: Cells) -> None:
            rows = filter(any, zip(*map(cells.get_column, indices), strict=True))
            self._add_batch([*zip(*rows, strict=True)], "rule", parse_columns)

        table.scan([add_cells], self._resources)

    def _accept_p_value(self, columns: Container[str]) -> None:
        """Fall back to p_value for files of the first release, which have no log10_p.

        Both give the same ranking until p_value underflows.
        """
        is_first_batch = not self._measures["count"]
        if is_first_batch and self._names[-1] == "log10_p" and "log10_p" not in columns:
            self._names = (*self._names[:-1], "p_value")

    def _find_column_indices(self, columns: Sequence[str]) -> list[int]:
        normalized_names = [fold_name(column) for column in columns]
        self._accept_p_value(normalized_names)
        if missing := [name for name in self._names if name not in normalized_names]:
            raise DataError(
                f"{self.name} has no column {missing[0]}; expected the output of kdci rules "
                "as .csv, .jsonl or .parquet"
            )
        return [normalized_names.index(name) for name in self._names]

    def _add_batch(
        self, columns: Columns, unit: str, convert: Callable[[Columns], Columns] = list
    ) -> None:
        n_before, n_rows = len(self._measures["count"]), len(columns[0]) if columns else 0
        try:
            if n_rows:
                self._append_rules(convert(columns))
        except _CONVERSION_ERRORS:
            # Retry row by row to find the invalid row's number.
            for row in range(n_rows):
                try:
                    self._append_rules(convert([column[row : row + 1] for column in columns]))
                except _CONVERSION_ERRORS as error:
                    reason = f"invalid rule: {error}"
                    raise ParseError(n_before + row + 1, reason).to_data_error(
                        self.name, unit
                    ) from None
            raise
        self._reserve_memory(n_before + n_rows + BATCH_ROWS)

    def _append_rules(self, columns: Columns) -> None:
        for (offsets, codes), sides in zip(self._sides, columns, strict=False):
            if {*map(type, sides)} != {list} or not all(sides):
                raise ValueError("lhs and rhs must be non-empty lists of items")
            offsets.extend(accumulate(map(len, sides), initial=offsets.pop()))
            codes.extend(map(self.items.__getitem__, chain.from_iterable(sides)))
        for name, column in zip(self._measures, columns[len(SIDES) :], strict=True):
            numbers = np.array(column, np.float64).reshape(len(column))
            if name in DISPLAYED_MEASURES and not np.isfinite(numbers).all():
                raise ValueError(f"{name} is missing or not finite")
            self._measures[name].frombytes(numbers.tobytes())

    def _reserve_memory(self, n_rules: int) -> None:
        n_bytes = BYTES_PER_RULE * n_rules + BYTES_PER_LABEL * len(self.items)
        n_bytes += BYTES_PER_ITEM * sum(len(codes) for _, codes in self._sides)
        try:
            self._resources.budget.reserve_external("the rules", n_bytes + 4 * MIB)
        except BudgetError:
            raise BudgetError(
                t"the rules of {self.name} exceed the memory budget; "
                t"raise {option('memory')}, or save fewer rules with {option('top')} "
                t"or {option('non_redundant', True)}"
            ) from None
