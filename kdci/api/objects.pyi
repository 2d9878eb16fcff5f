from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdci.datatypes.result_batch import ItemLists

def to_tuples(
    lists: ItemLists, labels: list[Any], start: int, end: int
) -> list[tuple[Any, ...]]: ...
def to_frozensets(lists: ItemLists, labels: list[Any]) -> NDArray[np.object_]: ...
def encode_sets(
    sets: Iterable[Iterable[Any]],
) -> tuple[NDArray[np.int64], NDArray[np.int32], list[Any]]: ...
