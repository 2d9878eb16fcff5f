from collections.abc import Iterable, Iterator
from typing import final

import numpy as np
from numpy.typing import NDArray

from kdci.datatypes.item_counts import ItemCounts
from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.vocabulary import Vocabulary
from kdci.runtime.memory import Budget, Buffer

@final
class Labels:
    n_bytes: int
    text: Buffer
    start_buffer: Buffer
    def find(self, text: str) -> int | None: ...
    def take(self, items: NDArray[np.intp]) -> Labels: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, item: int, /) -> str: ...

def sort_labels(texts: Iterable[str]) -> list[str]: ...
def create_labels(budget: Budget, texts: Iterable[str]) -> Labels: ...
def select_frequent_items(
    vocabularies: list[Vocabulary], counts: ItemCounts, min_count: int
) -> tuple[Labels, ItemTable]: ...
