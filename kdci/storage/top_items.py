"""Selects the items for --top when the tied items exceed the memory budget.

If single items are results, the top K results use only the first K items by count and then item
order, because a single item precedes every longer itemset of the same count.
"""

import marshal
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from io import BufferedRandom
from itertools import batched

from kdci.datatypes.item_counts import ItemCounts
from kdci.datatypes.labels import select_frequent_items, sort_labels
from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import Vocabulary
from kdci.runtime import quotas
from kdci.runtime.memory import Buffer
from kdci.runtime.partition_writer import MIN_PARTITION_BUFFER_SIZE, PartitionWriter
from kdci.runtime.resources import Resources
from kdci.runtime.spool import Segment, SegmentList
from kdci.storage.overflow import FrequentKeyFilter, OverflowStore

# The size of an entry in a Counter of labels, excluding the label's text.
BYTES_PER_ENTRY = 150
KEY_SIZE = 8


def load_overflow_segment(
    overflow: OverflowStore, segment: Segment, vocabulary: Vocabulary, resources: Resources
) -> TransactionBatch:
    """Return the batch of `segment`, with every unknown label encoded by `vocabulary`."""
    budget, keys = (
        resources.budget,
        SegmentList(resources.create_spool(resources.budget.get_quota(quotas.RARE_ITEM_COUNTER))),
    )
    partition_writer = PartitionWriter([keys], MIN_PARTITION_BUFFER_SIZE)
    overflow.partition_keys(partition_writer, Buffer(budget), segment)
    partition_writer.finish()
    key_filter, batch = (
        FrequentKeyFilter(budget, keys.n_bytes // KEY_SIZE + 1),
        TransactionBatch(budget),
    )
    for key_segment in keys:
        key_filter.count_keys(keys, key_segment, 0, 1)
    overflow.resolve_labels(key_filter, vocabulary, batch, segment)
    resources.step_log.tick()
    return batch


def find_most_frequent_labels(
    overflow: OverflowStore, first_code: int, label_count: int, resources: Resources
) -> list[str]:
    """Return the first `label_count` labels of `overflow`, by count and then in item order."""
    top_counts: dict[str, int] = {}
    for counts in _count_partitions(overflow, first_code, resources):
        counts.update(top_counts)
        ranked = sorted(sort_labels(counts), key=counts.__getitem__, reverse=True)
        top_counts = {label: counts[label] for label in ranked[:label_count]}
    return list(top_counts)


def drop_excess_tied_items(
    vocabularies: list[Vocabulary], counts: ItemCounts, min_count: int, kept_count: int
) -> None:
    """Keep only the first `kept_count` items, in item order, whose count equals `min_count`."""
    _, item_table = select_frequent_items(vocabularies, counts, min_count)
    # Columns are ordered by count and then by item.
    for column in range(kept_count, item_table.n_columns - counts.count_frequent(min_count + 1)):
        counts.reset_count(item_table.get_code(column))


def _count_segment_labels(
    overflow: OverflowStore, first_code: int, resources: Resources
) -> Iterator[tuple[str, int]]:
    for segment in overflow:
        vocabulary = Vocabulary(resources.budget, resources.budget.limit, first_code=first_code)
        batch = load_overflow_segment(overflow, segment, vocabulary, resources)
        counts = ItemCounts(resources.budget)
        counts.count_batch(batch, vocabulary.n_codes)
        labels, item_table = select_frequent_items([vocabulary], counts, 1)
        yield from zip(labels, item_table.get_counts_by_item(), strict=True)


def _count_partitions(
    overflow: OverflowStore, first_code: int, resources: Resources
) -> Iterable[Counter[str]]:
    """Yield the exact counts of the unknown labels, in hash partitions that fit the budget."""
    entry_size = BYTES_PER_ENTRY + overflow.n_bytes // max(overflow.n_labels, 1)
    batch_size = 1 + resources.budget.get_quota(quotas.RARE_ITEM_COUNTER) // entry_size
    partition_count = 1 + overflow.n_labels // batch_size
    # A partition's blocks are a linked list in the file: each has the offset of the one before.
    last_offsets = array("q", [-1]) * partition_count
    with resources.temp_dir.translate_errors(), BufferedRandom(resources.temp_dir.create()) as file:  # type: ignore[arg-type]
        for entries in batched(
            _count_segment_labels(overflow, first_code, resources), batch_size, strict=False
        ):
            blocks: dict[int, list[tuple[str, int]]] = {}
            for entry in entries:
                blocks.setdefault(hash(entry[0]) % partition_count, []).append(entry)
            for index, block in blocks.items():
                previous_offset, last_offsets[index] = last_offsets[index], file.tell()
                marshal.dump((previous_offset, block), file)
        for offset in last_offsets:
            counts: Counter[str] = Counter()
            while offset >= 0:
                file.seek(offset)
                offset, block = marshal.load(file)
                for label, count in block:
                    counts[label] += count
            resources.step_log.tick()
            yield counts
