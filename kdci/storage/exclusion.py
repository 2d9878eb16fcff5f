"""Resolves the patterns of --without to the items that they remove."""

from array import array
from collections.abc import Callable, Container, Iterable, Iterator

from kdci.datatypes.config import JobConfig
from kdci.datatypes.item_counts import ItemCounts
from kdci.datatypes.labels import select_frequent_items
from kdci.datatypes.patterns import Wildcards
from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import UsageError, option
from kdci.runtime.resources import Resources
from kdci.runtime.step_log import StepLog
from kdci.storage.overflow import FrequentKeyFilter, OverflowStore
from kdci.storage.unknown_labels import recode_unknown
from kdci.suggestions import format_suggestions


class Exclusion:
    """The patterns of --without, and which of them have not matched an item.

    `present_labels` must contain every pattern that is the label of an item in the data.
    """

    def __init__(self, config: JobConfig, present_labels: Container[str]) -> None:
        self.unmatched = dict.fromkeys(
            pattern for pattern in config.without if pattern not in present_labels
        )
        self.wildcards = Wildcards(self.unmatched)
        for label in filter(self.wildcards.find_matching, config.required_items):
            raise UsageError(t"item {label!r} is both required and excluded by {option('without')}")

    def mark_matched(self, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            self.unmatched.pop(pattern, None)

    def match_label(self, label: str) -> bool:
        self.mark_matched(patterns := self.wildcards.find_matching(label))
        return bool(patterns)

    def warn_unmatched(
        self, data_name: str, list_labels: Callable[[], Iterable[str]], step_log: StepLog
    ) -> None:
        if patterns := [*self.unmatched]:
            hint = format_suggestions(patterns[0], list_labels()) if len(patterns) == 1 else ""
            quoted_patterns = ", ".join(map(repr, patterns))
            step_log.warn(f"{data_name} has no item to remove that matches {quoted_patterns}{hint}")


def find_excluded_items(
    config: JobConfig,
    vocabulary: Vocabulary,
    counts: ItemCounts,
    overflow: OverflowStore,
    resources: Resources,
) -> tuple[Exclusion, array[int], OverflowStore]:
    """Return the Exclusion, the codes to remove, and `overflow` without the matching labels.

    Each pattern must be in `vocabulary` already, and `counts` must not yet include `overflow`.
    """

    def load_batches() -> Iterator[TransactionBatch]:
        batch, empty_filter = (
            TransactionBatch(resources.budget),
            FrequentKeyFilter(resources.budget, 1),
        )
        for segment in overflow:
            overflow.resolve_labels(empty_filter, vocabulary, batch, segment)
            yield batch

    total_counts = ItemCounts(resources.budget)
    total_counts.add([counts])
    for batch in load_batches():
        total_counts.count_batch(batch, vocabulary.n_codes)
    pattern_codes = {pattern: vocabulary.add(pattern) for pattern in config.without if pattern}
    exclusion = Exclusion(
        config, {pattern for pattern, code in pattern_codes.items() if total_counts.get_count(code)}
    )
    codes = array("I", pattern_codes.values())
    if not exclusion.wildcards:
        return exclusion, codes, overflow
    labels, item_table = select_frequent_items([vocabulary], total_counts, 1)
    for column in range(item_table.n_columns):
        label = labels[item_table.get_item(column)]
        if exclusion.match_label(label) and label not in pattern_codes:
            codes.append(item_table.get_code(column))
    # Excluded labels must not use the memory quota of the frequent labels.
    remaining = OverflowStore(resources.create_spool())
    for batch in load_batches():
        recode_unknown(batch, lambda label: codes[0] if exclusion.match_label(label) else None)
        remaining.add_batch(batch)
    return exclusion, codes, remaining
