"""The interface of all readers."""

from collections.abc import Callable, Sequence
from typing import Any

from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.runtime.resources import Resources

type BatchCallbacks = Sequence[Callable[[TransactionBatch], None]]


class Source:
    name: str
    paths: Sequence[str] = ()  # the files, directories or globs that it reads
    can_reread = False  # whether `scan` may be called again
    columns: Sequence[str] = ()  # the column names that labels derive from, if any
    is_one_hot = False  # each item is then the name of a column
    # After a scan:
    n_rows = 0  # including blank rows
    n_blank: int | None = None  # None if every row without items is blank, so not a transaction
    reads_ids = False  # whether batches get `ids`, if the transactions have any

    @property
    def description(self) -> str:
        """The format, layout and other details of how the input was read."""
        raise NotImplementedError

    def restore_labels(self, labels: list[str]) -> list[Any]:
        """Return `labels` converted to their original types. Requires a completed scan."""
        return labels

    def choose_scan_thread_count(self, resources: Resources) -> int:
        raise NotImplementedError

    def scan(self, vocabulary: Vocabulary, consumers: BatchCallbacks, resources: Resources) -> None:
        """Pass each batch to one of `consumers`, each of which runs on its own thread.

        Rows may be empty or contain duplicate items. A single consumer receives them in a
        deterministic order.
        """
        raise NotImplementedError


def format_description(format_name: str, details: Sequence[str]) -> str:
    return f"{format_name} ({', '.join(details)})" if details else format_name
