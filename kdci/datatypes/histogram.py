"""Counts results by length, exactly, without enumerating them."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from math import comb

# (n_items, n_extensions, n_records): the number of records with `n_items` base items and
# `n_extensions` perfect extensions.
RecordSizeCount = tuple[int, int, int]


def count_record_itemsets(
    n_items: int, n_extensions: int, min_length: int, max_length: int
) -> Iterator[tuple[int, int]]:
    """Yield (length, itemset count) for one record, from `min_length` to `max_length`."""
    min_selected = max(min_length - n_items, 0)
    n_itemsets = comb(n_extensions, min_selected)
    for n_selected in range(min_selected, min(max_length - n_items, n_extensions) + 1):
        yield n_items + n_selected, n_itemsets
        n_itemsets = n_itemsets * (n_extensions - n_selected) // (n_selected + 1)


class LengthHistogram:
    def __init__(self) -> None:
        self._records: Counter[tuple[int, int, int, int]] = Counter()
        self._lock = threading.Lock()

    def add(self, size_counts: Iterable[RecordSizeCount], min_length: int, max_length: int) -> None:
        with self._lock:
            for n_items, n_extensions, n_records in size_counts:
                self._records[n_items, n_extensions, min_length, max_length] += n_records

    def copy(self) -> LengthHistogram:
        other = LengthHistogram()
        with self._lock:
            other._records.update(self._records)
        return other

    def total(self) -> int:
        total = 0
        for record, n_records in self._records.items():
            n_items, n_extensions, min_length, max_length = record
            if min_length <= n_items and n_items + n_extensions <= max_length:
                total += n_records << n_extensions
            elif min_length == n_items + 1 and n_items + n_extensions <= max_length:
                total += (n_records << n_extensions) - n_records
            else:
                total += n_records * sum(n for _, n in count_record_itemsets(*record))
        return total

    def count_items(self) -> int:
        """Return the total length of all results, assuming no length limit truncates a record."""
        return sum(
            n_records * (2 * n_items + n_extensions << n_extensions) // 2
            for (n_items, n_extensions, _, _), n_records in self._records.items()
        )

    def iter_result_counts(self) -> Iterator[tuple[int, int, int]]:
        """Yield (base item count, length, result count) per record size and length."""
        for record, n_records in self._records.items():
            for length, n_itemsets in count_record_itemsets(*record):
                yield record[0], length, n_records * n_itemsets

    def get_counts_by_length(self) -> list[int]:
        """Return the result count for each length, from 0 to the maximum."""
        totals: Counter[int] = Counter()
        for _, length, result_count in self.iter_result_counts():
            totals[length] += result_count
        return [totals[length] for length in range(max(totals, default=0) + 1)]
