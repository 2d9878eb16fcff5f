from typing import final

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.schema import ResultSchema
from kdci.results.emitter import Emitter, Miner
from kdci.results.sink import RowSink
from kdci.runtime.external_sort import KeyRanges, RunWriter

@final
class SortKeyCodec:
    max_key_size: int
    def __init__(
        self, schema: ResultSchema, catalog: ItemCatalog, max_length: int, by: str
    ) -> None: ...

@final
class SortKeySink(RowSink):
    def __init__(self, codec: SortKeyCodec, run_writer: RunWriter) -> None: ...

@final
class SortedResultEmitter(Miner):
    last_count: int
    is_tied: bool
    def __init__(
        self, emitter: Emitter, codec: SortKeyCodec, ranges: KeyRanges, limit: int
    ) -> None: ...
