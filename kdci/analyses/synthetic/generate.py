"""Generates baskets in parallel, and yields them in order."""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from kdci.analyses.synthetic.quest import Quest
from kdci.errors import UsageError, option
from kdci.runtime.resources import Resources

ITEMS_PER_BLOCK = 1 << 18
_LENGTH = r"([0-9]{1,6}(?:\.[0-9]{1,6})?)"
_NAME = rf"T{_LENGTH}\.?I{_LENGTH}\.?D([0-9]{{1,12}})([KMG]?)"
_MULTIPLIERS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}


class QuestParameters(NamedTuple):
    basket_length: float
    pattern_length: float
    n_baskets: int

    @classmethod
    def parse(cls, name: str) -> QuestParameters:
        match = re.fullmatch(_NAME, name.upper())
        if not match:
            raise UsageError(
                f"{name!r} is not a shape such as T10I4D100K: the mean transaction length, "
                "the mean pattern length and the number of transactions"
            )
        parameters = cls(float(match[1]), float(match[2]), int(match[3]) * _MULTIPLIERS[match[4]])
        if min(parameters.basket_length, parameters.pattern_length) < 1:
            raise UsageError(f"the lengths in {name} must be at least 1")
        return parameters


def generate_blocks(
    parameters: QuestParameters, n_items: int, n_patterns: int, seed: int, resources: Resources
) -> Iterator[bytes]:
    """Yield blocks of FIMI text. The output is independent of the thread count."""
    if max(parameters.basket_length, parameters.pattern_length) > n_items:
        raise UsageError(t"SHAPE requires more than {n_items:,} items; raise {option('items')}")
    quest = Quest(
        resources.budget,
        seed,
        parameters.basket_length,
        parameters.pattern_length,
        n_items,
        n_patterns,
    )
    step = max(1, int(ITEMS_PER_BLOCK / parameters.basket_length))
    pending: deque[Future[bytes]] = deque()
    start = 0
    resources.step_log.progress = lambda: f"generating: {start / parameters.n_baskets:.0%}"
    with ThreadPoolExecutor(resources.n_threads) as pool:
        for start in range(0, parameters.n_baskets, step):
            pending.append(
                pool.submit(quest.format_baskets, start, min(start + step, parameters.n_baskets))
            )
            if len(pending) > 2 * resources.n_threads:
                resources.step_log.tick()
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
