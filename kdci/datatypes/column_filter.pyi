from collections.abc import Sequence
from typing import final

from kdci.datatypes.conditions import Condition, ValueFormat
from kdci.errors import Message

ACCEPTED_ORDERINGS: dict[str, int]
AMBIGUOUS_NUMBER: str

def compare_normalized(value: str, text: str) -> int: ...

@final
class ColumnFilter:
    def __init__(self, conditions: Sequence[Condition], value_format: ValueFormat) -> None: ...
    def test_text(self, text: str) -> bool | None: ...
    def can_match_range(self, minimum: str, maximum: str, is_text: bool) -> bool: ...
    def describe_undecided(self, text: str) -> Message: ...
