from typing import final

from kdci.mining.depth_first.root import RootDatabase
from kdci.results.emitter import Emitter, Miner
from kdci.results.executor import MinerExecutor
from kdci.runtime.memory import Buffer
from kdci.runtime.tuning import Tuning
from kdci.storage.database import Prefix

@final
class SearchRoot:
    statistics: dict[str, int]
    def __init__(
        self,
        database: RootDatabase,
        prefix: Prefix,
        executor: MinerExecutor,
        memory_limit: int,
        tuning: Tuning,
    ) -> None: ...

@final
class DepthFirstMiner(Miner):
    statistics: dict[str, int]
    position: int
    def __init__(
        self,
        emitter: Emitter,
        root: SearchRoot,
        emits_prefix: bool,
        anchor_items: Buffer | None,
        memory_limit: int,
        tuning: Tuning,
    ) -> None: ...
