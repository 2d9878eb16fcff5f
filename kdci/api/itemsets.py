"""The itemset result type of the Python API."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdci.api.objects import to_tuples
from kdci.api.results import Results
from kdci.api.signatures import Items
from kdci.datatypes.schema import ITEMSETS


class Itemsets(Results[tuple[tuple[Any, ...], int]]):
    """Array-backed itemsets. Iteration yields `(items, count)`, with `items` a sorted tuple."""

    __module__ = "kdci"  # pickles refer to the public name
    schema = ITEMSETS

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Itemset i is `items[offsets[i]:offsets[i + 1]]`."""
        return self._batch.lists[0].offsets

    @property
    def items(self) -> NDArray[np.int32]:
        """The concatenated items of all itemsets, as indices into `labels`."""
        return self._batch.lists[0].items

    def count_of(self, items: Items) -> int:
        """Return the count of the itemset `items`, in any order. Raise KeyError if it is absent."""
        positions = set(self._find_label_indices(items))
        if None not in positions:
            query_items = sorted(index for index in positions if index is not None)
            item_hashes, keys, rows = self._index
            key = item_hashes[query_items].sum(dtype=np.uint64)
            for row in rows[keys.searchsorted(key) : keys.searchsorted(key, "right")]:
                if self.items[self.offsets[row] : self.offsets[row + 1]].tolist() == query_items:
                    return int(self.counts[row])
        raise KeyError(items)

    def __contains__(self, items: Items) -> bool:
        try:
            return self.count_of(items) > 0
        except KeyError:
            return False

    @cached_property
    def _index(self) -> tuple[NDArray[np.uint64], NDArray[np.uint64], NDArray[np.intp]]:
        """The hash index: a random hash per item, the sorted itemset hashes, and their rows."""
        item_hashes = np.random.default_rng(0).integers(
            2**64, size=len(self._origin.labels), dtype=np.uint64
        )
        sums = np.concatenate([np.zeros(1, np.uint64), item_hashes[self.items].cumsum()])
        keys = np.diff(sums[self.offsets])
        rows = keys.argsort()
        return item_hashes, keys[rows], rows

    def _get_rows(self, start: int, end: int) -> list[tuple[tuple[Any, ...], int]]:
        items = to_tuples(self._batch.lists[0], self._origin.labels, start, end)
        return list(zip(items, self.counts[start:end].tolist(), strict=True))
