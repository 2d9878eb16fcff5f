from typing import final

from kdci.results.emitter import Emitter, Miner
from kdci.results.sink import RowSink, Sink
from kdci.runtime.spool import Spool

@final
class Recording:
    spool: Spool
    n_batches: int
    def __init__(self, spool: Spool) -> None: ...
    def create_sink(self) -> Sink: ...
    def replay_range(self, sink: RowSink, start: int, end: int) -> None: ...

@final
class Replayer(Miner):
    def __init__(self, emitter: Emitter, recording: Recording, sink: RowSink) -> None: ...
