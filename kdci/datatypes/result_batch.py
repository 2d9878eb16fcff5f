"""Results as numpy arrays, one for each stored column of their schema."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kdci.datatypes.schema import MEASURE, MEASURES, ResultSchema
lazy from kdci.datatypes.measures import fill_measure, fill_p_values


class ItemLists(NamedTuple):
    """List i is items[offsets[i]:offsets[i + 1]], in ascending order."""

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]

    def take(self, rows: NDArray[Any]) -> ItemLists:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = np.concatenate([np.zeros(1, np.int64), lengths.cumsum()])
        indices = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return ItemLists(offsets, self.items[indices])

    def copy(self) -> ItemLists:
        return ItemLists(self.offsets.copy(), self.items.copy())


def compute_measure(
    name: str, counts: Sequence[NDArray[np.int64]], n_transactions: int
) -> NDArray[np.float64]:
    """Return the measure `name` for `counts`: those of the itemset, the lhs and the rhs."""
    if name == "support":
        return counts[0] / max(n_transactions, 1)
    values = np.empty(len(counts[0]))
    both, lhs, rhs = counts
    fill_measure(MEASURES.index(name), values, both, lhs, rhs, n_transactions)
    return values


class ResultBatch:
    def __init__(self, schema: ResultSchema, arrays: Iterable[Any]) -> None:
        """`arrays` has an ItemLists or an array for each column that is not a measure."""
        names = [name for name in schema.columns if schema.columns[name] != MEASURE]
        self.schema, self.columns = schema, dict(zip(names, arrays, strict=True))
        self.lists: list[ItemLists] = [self.columns[name] for name in schema.lists]
        self.counts: list[NDArray[np.int64]] = [self.columns[name] for name in schema.counts]
        self.n_rows = len(self.counts[0])

    def take(self, rows: NDArray[Any]) -> Self:
        return self._map(lambda column: column.take(rows))

    def copy(self) -> Self:
        return self._map(lambda column: column.copy())

    def head(self, n_rows: int) -> Self:
        return self._map(
            lambda column: (
                ItemLists(column.offsets[: n_rows + 1], column.items[: column.offsets[n_rows]])
                if isinstance(column, ItemLists)
                else column[:n_rows]
            )
        )

    def compute_measure(self, name: str, n_transactions: int) -> NDArray[np.float64]:
        return compute_measure(name, self.counts, n_transactions)

    def compute_columns(self, n_transactions: int) -> dict[str, Any]:
        """Return every column of the schema, the measures included."""
        names = [name for name in self.schema.measures if name != "p_value"]
        columns = self.columns | {
            name: self.compute_measure(name, n_transactions) for name in names
        }
        if "p_value" in self.schema.measures:
            columns["p_value"] = np.empty(self.n_rows)
            fill_p_values(columns["p_value"], columns["log10_p"])
        return {name: columns[name] for name in self.schema.columns}

    def _map(self, transform: Callable[[Any], Any]) -> Self:
        return type(self)(self.schema, map(transform, self.columns.values()))
