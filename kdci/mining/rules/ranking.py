"""Ranks rules for recommendation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdci.datatypes.result_batch import ItemLists
from kdci.datatypes.schema import P_MEASURES


def rank_rules(
    get_column: Callable[[str], NDArray[Any]], lhs: ItemLists, by: str
) -> NDArray[np.intp]:
    """Return the rule indices sorted by the measure `by`, best first.

    Ties are broken by count, confidence, lift, shorter antecedent, and then index.
    """
    scores = get_column("log10_p") if by in P_MEASURES else -get_column(by)
    tie_breakers = (-get_column(name) for name in ("lift", "confidence", "count"))
    return np.lexsort((np.diff(lhs.offsets), *tie_breakers, scores))
