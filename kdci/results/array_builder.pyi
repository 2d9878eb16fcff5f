from collections.abc import Callable
from typing import final

from kdci.datatypes.result_batch import ResultBatch
from kdci.datatypes.schema import ResultSchema
from kdci.results.emitter import Emitter, Miner
from kdci.results.sink import RowSink
from kdci.runtime.memory import Budget

@final
class ResultArrayBuilder:
    def __init__(
        self,
        budget: Budget,
        schema: ResultSchema,
        flush: Callable[[], None] | None = None,
        flush_size: int = 0,
    ) -> None: ...
    def get_views(self) -> list[memoryview]: ...
    def drop_rows(self, n_rows: int) -> None: ...

@final
class ArraySink(RowSink):
    def __init__(self, local: ResultArrayBuilder, shared: ResultArrayBuilder) -> None: ...

@final
class ArrayEmitter(Miner):
    def __init__(self, emitter: Emitter, batch: ResultBatch) -> None: ...
