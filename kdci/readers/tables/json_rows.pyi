from collections.abc import Iterable, Sequence
from enum import IntFlag
from typing import final

from kdci.readers.tables.block_parser import BlockParser
from kdci.readers.tables.json_keys import KeyTable
from kdci.readers.tables.row_format import RowFormat
from kdci.runtime.memory import Budget

TRUNCATED: str
PARTIAL_TOKEN: bytes

class Framing(IntFlag):
    LINES = 0
    VALUES = 1
    ARRAY = 2

class KeyTrait(IntFlag):
    HAS_SCALARS = 1
    HAS_LISTS = 2
    HAS_CHILDREN = 4
    HAS_NESTED_LISTS = 8

@final
class JsonParser(BlockParser):
    keys: KeyTable
    n_objects: int
    def __init__(
        self,
        budget: Budget,
        row_format: RowFormat,
        framing: Framing,
        has_objects: bool,
        names: Sequence[str] = (),
        id_slots: Iterable[int] = (),
    ) -> None: ...
