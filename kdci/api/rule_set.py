"""The rule result type of the Python API."""

import threading
from array import array
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdci.api.objects import to_tuples
from kdci.api.results import Results
from kdci.api.signatures import Items
from kdci.datatypes.bins import BinIndex
from kdci.datatypes.options import to_iterable
from kdci.datatypes.result_batch import ItemLists, compute_measure
from kdci.datatypes.schema import RANKINGS, RULES
from kdci.errors import UsageError
from kdci.mining.rules.matcher import RuleMatcher
from kdci.mining.rules.ranking import rank_rules
from kdci.runtime.memory import Budget
from kdci.text import normalize_label

_matcher_lock = threading.Lock()


class Rule(NamedTuple):
    lhs: tuple[Any, ...]
    rhs: tuple[Any, ...]
    count: int  # type: ignore[assignment]
    lhs_count: int
    rhs_count: int
    support: float
    confidence: float
    lift: float


class Recommendation(NamedTuple):
    item: Any
    rule: Rule


class Rules(Results[Rule]):
    """Array-backed rules. Iteration yields `Rule`s, and `measure` computes a measure of all."""

    __module__ = "kdci"  # pickles refer to the public name
    schema = RULES

    @property
    def lhs(self) -> ItemLists:
        """The `offsets` and `items` of the left sides, as in Itemsets."""
        return self._batch.lists[0]

    @property
    def rhs(self) -> ItemLists:
        return self._batch.lists[1]

    @property
    def lhs_counts(self) -> NDArray[np.int64]:
        return self._batch.counts[1]

    @property
    def rhs_counts(self) -> NDArray[np.int64]:
        return self._batch.counts[2]

    @property
    def confidence(self) -> NDArray[np.float64]:
        return self.measure("confidence")

    @property
    def lift(self) -> NDArray[np.float64]:
        return self.measure("lift")

    def measure(self, name: str) -> NDArray[np.float64]:
        """Return the measure `name`, such as "leverage", of every rule. x/0 is inf; 0/0 is NaN."""
        if name not in RANKINGS:
            raise UsageError(f"unknown measure {name!r}; the measures are {', '.join(RANKINGS)}")
        if name == "count":
            return self.counts.astype(np.float64)
        return self._batch.compute_measure(name, self.n_transactions)

    def recommend(self, cart: Items, n: int = 5, by: str = "confidence") -> list[Recommendation]:
        """Return the top `n` items not in `cart`, ranked by `by`, each with its matching rule.

        An item such as "age=21" is mapped to the rules' bin that contains the value.
        """
        if n < 1:
            raise UsageError("n= must be at least 1")
        labels = [normalize_label(str(item)) for item in to_iterable(cart)]
        items = (*self._find_label_indices(labels), *map(self._bins.find_item, labels))
        cart_items = array("I", {item for item in items if item is not None})
        with _matcher_lock:
            if by not in self._matchers:
                order = rank_rules(self.measure, self.lhs, by)
                sides = (self.lhs.take(order), self.rhs.take(order))
                self._matchers[by] = (
                    RuleMatcher(Budget(2**62), *sides, len(self._origin.labels)),
                    order,
                )
            matcher, order = self._matchers[by]
            matches = matcher.recommend_items(cart_items, n).tolist()
        return [
            Recommendation(self._origin.labels[item], self[order[rule]])
            for rule, item in zip(matches[1::3], matches[2::3], strict=True)
        ]

    @cached_property
    def _bins(self) -> BinIndex:
        return BinIndex(self._origin.texts)

    @cached_property
    def _matchers(self) -> dict[str, tuple[RuleMatcher, NDArray[np.intp]]]:
        return {}

    def _get_rows(self, start: int, end: int) -> list[Rule]:
        batch, n_transactions = self._batch, self.n_transactions
        sides = (to_tuples(lists, self._origin.labels, start, end) for lists in batch.lists)
        counts = [column[start:end] for column in batch.counts]
        numbers = (
            *counts,
            *(compute_measure(name, counts, n_transactions) for name in Rule._fields[5:]),
        )
        return list(map(Rule, *sides, *(column.tolist() for column in numbers)))
