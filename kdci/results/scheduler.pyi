from typing import final

from kdci.runtime.memory import Budget

@final
class Scheduler:
    n_requeued: int
    def __init__(
        self, budget: Budget, start: int, end: int, n_workers: int, memory_limit: int
    ) -> None: ...
    def stop(self) -> None: ...
    def request_head_split(self) -> None: ...
