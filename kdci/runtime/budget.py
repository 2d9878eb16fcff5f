"""The memory budget of a run. A Buffer is charged to it; other memory needs a reservation."""

import time
from functools import lru_cache

from kdci.errors import BudgetError, Message, UsageError, option
from kdci.runtime import machine
from kdci.runtime.memory import Budget
from kdci.runtime.quotas import Quota

KIB = 1 << 10
MIB = 1 << 20
# The process occupies about 19 MiB outside the budget. A constant keeps the plan, and therefore the
# order of the results, reproducible.
INTERPRETER_SIZE = 24 * MIB
INTERPRETER_GROWTH = 4 * MIB
MIN_BUDGET = 8 * MIB


class MemoryBudget(Budget):
    def __init__(self, limit: int, max_plannable: int) -> None:
        super().__init__(limit)
        self._max_plannable = max_plannable
        self._unreserved = limit
        self._unallocated = 0  # reserved bytes that are not yet allocated
        self._external_sizes: dict[str, int] = {}
        self._initial_resident_size = machine.get_resident_size()

    @property
    def plannable(self) -> int:
        return min(self._max_plannable, max(self._unreserved, 0))

    @property
    def free(self) -> int:
        return max(self.limit - self.used - self._unallocated, 0)

    @property
    def is_near_limit(self) -> bool:
        """Whether the resident size, which includes library allocations, is near the limit."""
        growth = machine.get_resident_size() - self._initial_resident_size - INTERPRETER_GROWTH
        return growth > self.limit * 15 // 16 + sum(self._external_sizes.values())

    def get_quota(self, quota: Quota) -> int:
        basis, fraction = quota
        return max(int(getattr(self, basis) * fraction), 1)

    def reserve(self, byte_count: int, is_allocated: bool = False) -> int:
        """Exclude `byte_count` bytes of long-lived Buffers from later quotas, and return it."""
        self._unreserved -= byte_count
        self._unallocated += 0 if is_allocated else byte_count
        return byte_count

    def reserve_external(self, purpose: str, byte_count: int, hint: Message = "") -> None:
        """Lower the limit by `byte_count` for the allocations of a library or of Python objects.

        A repeated call with the same `purpose` reserves only the increase.
        """
        increase = max(byte_count - self._external_sizes.get(purpose, 0), 0)
        shortfall = increase + max(MIN_BUDGET, self.used) - self.limit
        if shortfall > 0:
            raise BudgetError(
                t"the memory budget is too small for {purpose}; "
                t"raise {option('memory')} by at least {-(-shortfall // MIB)}M{hint}"
            )
        self._external_sizes[purpose] = self._external_sizes.get(purpose, 0) + increase
        self.lower_limit(self.reserve(increase, is_allocated=True))


def get_process_budget(memory: int | None) -> int:
    """Return the budget that keeps the whole process within `memory` bytes."""
    size = machine.get_resident_size() + INTERPRETER_GROWTH // 2
    rounded_size = -(-size // INTERPRETER_GROWTH) * INTERPRETER_GROWTH
    return get_call_budget(memory, max(INTERPRETER_SIZE, rounded_size))


def get_call_budget(memory: int | None, overhead: int = INTERPRETER_GROWTH) -> int:
    """Return the budget with which one call adds at most `memory` bytes to its process."""
    minimum = overhead + MIN_BUDGET
    if memory is None:
        memory = max(_get_available_memory(int(time.monotonic())) // 2, minimum)
    if memory < minimum:
        raise UsageError(t"{option('memory')} is too small: the minimum is {minimum // MIB}M")
    return memory - overhead


@lru_cache(1)
def _get_available_memory(_second: int) -> int:
    """Return the available memory, cached per second: the query outlasts a small call."""
    return machine.get_available_memory()
