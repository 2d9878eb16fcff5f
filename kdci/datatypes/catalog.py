"""Item metadata: the label, source column and bin of each frequent item."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from kdci.datatypes.labels import Labels
from kdci.text import normalize_label
lazy from kdci.datatypes.bins import BinIndex


class ItemCatalog:
    """The frequent items. In a table, each comes from one of `columns`."""

    def __init__(
        self,
        labels: Labels,
        n_transactions: int,
        columns: Sequence[str] = (),
        is_one_hot: bool = False,
    ) -> None:
        self.labels, self.n_transactions = labels, n_transactions
        self._columns, self._is_one_hot = columns, is_one_hot

    @cached_property
    def item_columns(self) -> list[int | None]:
        """The column index of each item. The readers reject a label that matches two columns."""
        indices = {normalize_label(name): index for index, name in enumerate(self._columns)}

        def find_column(label: str) -> int | None:
            while not self._is_one_hot and (label := label.rpartition("=")[0]):
                if label in indices:
                    break
            return indices.get(label)

        return [*map(find_column, self.labels)]

    @cached_property
    def bins(self) -> BinIndex:
        return BinIndex(self.labels)

    def find_items(self, labels: Iterable[str]) -> tuple[int, ...] | None:
        """Return the items of `labels` in ascending order, or None if one is not frequent."""
        items = {*map(self.labels.find, labels)}
        return None if None in items else tuple(sorted(item or 0 for item in items))

    def select_column_items(self, column: int) -> tuple[int, ...]:
        return tuple(
            item for item, item_column in enumerate(self.item_columns) if item_column == column
        )
