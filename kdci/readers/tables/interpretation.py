"""The results of detection: an interpretation, from which a source is assembled, or candidates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kdci.datatypes.config import JobConfig, Layout
from kdci.readers.tables.columns import Header, TableSchema
from kdci.readers.tables.table import Table

# Weights of evidence. Those below CONCLUSIVE only rank the candidates.
CONCLUSIVE = 10
OBJECTION = -40


class InferredSchema(TableSchema):
    def __init__(self, table: Table, header: Header, doubtful_row: int | None = None) -> None:
        """`doubtful_row` may or may not be a header, so an option must decide."""
        super().__init__(table, header)
        self.doubtful_row = doubtful_row


class Candidate(NamedTuple):
    layout: Layout
    schema: InferredSchema
    options: dict[str, Any]  # unparsed; those that select it, beside the layout and the header
    evidence: dict[str, int]  # the weight of each reason, which is 0 if it does not hold

    @property
    def score(self) -> int:
        return sum(self.evidence.values())

    @property
    def is_conclusive(self) -> bool:
        """Whether it has conclusive evidence and no objection, and needs no further option."""
        weights = self.evidence.values()
        return max(weights) >= CONCLUSIVE and min(weights) >= 0 and not any(self.options.values())

    @property
    def is_certain(self) -> bool:
        return self.is_conclusive and self.schema.doubtful_row is None


class Interpretation(NamedTuple):
    schema: TableSchema  # the table, with its format and separator, and its header
    layout: Layout
    config: JobConfig  # the given options, and those that detection derived from them
    index_columns: Sequence[int] = ()  # row labels and counters, which are not items
    skips_headers: bool = True  # whether rows that equal the header are skipped
    notes: Sequence[str] = ()  # for the summary
