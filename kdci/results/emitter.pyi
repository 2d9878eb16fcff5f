from typing import final

from kdci.datatypes.histogram import RecordSizeCount
from kdci.results.executor import MinerExecutor
from kdci.results.scheduler import Scheduler
from kdci.storage.database import Prefix

@final
class Emitter:
    def __init__(self, executor: MinerExecutor, scheduler: Scheduler) -> None: ...
    def get_record_counts(self) -> list[RecordSizeCount]: ...

class Miner:
    emitter: Emitter
    def run_tasks(self) -> None: ...

class PrefixEmitter(Miner):
    def __init__(self, emitter: Emitter, prefix: Prefix) -> None: ...
