from collections.abc import Iterable
from typing import final

from kdci.results.emitter import Emitter
from kdci.results.sink import RowSink
from kdci.runtime.spool import Spool

MAX_ITEMSET_LENGTH: int
MAX_TAG_COUNT: int
BYTES_PER_TAG: int

def get_packed_word_count(n_items: int, length: int) -> int: ...

@final
class CountStore:
    n_regions: int
    n_cache_misses: int
    spool: Spool
    def __init__(
        self,
        spool: Spool,
        n_keys: int,
        n_items: int,
        n_key_words: int,
        max_count: int,
        memory_limit: int,
        seed: int,
    ) -> None: ...
    def spill_region(self) -> None: ...
    def replace_with_cache(self) -> int: ...
    def clear_cache(self) -> None: ...
    def fill_cache(self, part: int, n_parts: int) -> None: ...

@final
class RegionLoader(RowSink):
    has_failed: bool
    def __init__(self, store: CountStore) -> None: ...
    def finish(self) -> None: ...

@final
class GeneratorFilter(RowSink):
    def __init__(
        self, emitter: Emitter, store: CountStore, required_items: Iterable[int]
    ) -> None: ...
