"""Finds the frequent candidates among the overflow labels, by hash partitioning on disk."""

from functools import partial

from kdci.errors import TooManyItemsError
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.key_counts import get_table_capacity, get_table_size
from kdci.runtime.memory import Buffer
from kdci.runtime.partition_writer import (
    MAX_PARTITION_BUFFER_SIZE,
    MIN_PARTITION_BUFFER_SIZE,
    PartitionWriter,
)
from kdci.runtime.resources import Resources
from kdci.runtime.spool import SegmentList
from kdci.storage.overflow import FrequentKeyFilter, OverflowStore

KEY_SIZE = 8
# A table of this size fits the CPU cache, which outweighs the cost of more partitions.
CACHED_TABLE_SIZE = 4 * MIB


def find_frequent_keys(
    overflow: OverflowStore, min_count: int, max_keys: int | None, resources: Resources
) -> tuple[FrequentKeyFilter, int]:
    """Return the keys that reach `min_count` plus the most frequent key, and the distinct count.

    Raise TooManyItemsError if the frequent keys exceed `max_keys` or their memory quota.
    """
    memory_limit = resources.budget.get_quota(quotas.RARE_ITEM_TABLES)
    n_threads = resources.fit_thread_count(memory_limit, 2 * overflow.max_segment_size + MIB)
    bytes_per_thread = memory_limit // n_threads
    n_partitions = 1 + get_table_size(overflow.n_labels, 1) // min(
        bytes_per_thread, CACHED_TABLE_SIZE
    )
    partitions = _partition_keys(
        overflow,
        min(n_partitions, 1 + bytes_per_thread // MIN_PARTITION_BUFFER_SIZE),
        n_threads,
        resources,
    )

    max_partition_keys = max(partition.n_bytes for partition in partitions) // KEY_SIZE
    capacity = min(max_partition_keys, get_table_capacity(bytes_per_thread, 1))
    key_filters = [FrequentKeyFilter(resources.budget, capacity) for _ in range(n_threads)]
    frequent_key_store = SegmentList(
        resources.create_spool(resources.budget.get_quota(quotas.RARE_ITEM_CANDIDATES))
    )
    resources.distribute_items(
        partitions,
        [
            partial(_filter_partition, key_filter, frequent_key_store, min_count)
            for key_filter in key_filters
        ],
        "counting rare items",
        len(partitions),
    )
    n_distinct = sum(key_filter.n_distinct for key_filter in key_filters)
    max_count_filter = max(key_filters, key=lambda key_filter: key_filter.max_count)
    del key_filters

    n_frequent = frequent_key_store.n_bytes // KEY_SIZE
    if get_table_size(n_frequent, 1) > resources.budget.get_quota(
        quotas.RARE_ITEM_FILTER
    ) or n_frequent > (max_keys or n_frequent):
        raise TooManyItemsError.from_count(n_frequent)
    frequent_keys = FrequentKeyFilter(resources.budget, n_frequent + 1)
    for segment in frequent_key_store:
        frequent_keys.count_keys(frequent_key_store, segment, 0, 1)
    # The message for an empty result reports the count of the most frequent item.
    frequent_keys.add_most_frequent_key(max_count_filter)
    resources.step_log.record(
        "rare items",
        occurrences=overflow.n_labels,
        partitions=len(partitions),
        candidates=n_frequent,
    )
    return frequent_keys, n_distinct


def _partition_keys(
    overflow: OverflowStore, n_partitions: int, n_threads: int, resources: Resources
) -> list[SegmentList]:
    spool = resources.create_spool()
    partitions = [SegmentList(spool) for _ in range(n_partitions)]
    partition_writers = [
        PartitionWriter(
            partitions, resources.budget.get_quota(quotas.RARE_ITEM_TABLES) // n_threads
        )
        for _ in range(n_threads)
    ]
    resources.distribute_items(
        overflow,
        [
            partial(overflow.partition_keys, partition_writer, Buffer(resources.budget))
            for partition_writer in partition_writers
        ],
        "partitioning rare items",
        overflow.n_segments,
    )
    for partition_writer in partition_writers:
        partition_writer.finish()
    return partitions


def _filter_partition(
    key_filter: FrequentKeyFilter,
    frequent_key_store: SegmentList,
    min_count: int,
    partition: SegmentList,
) -> None:
    partition_writer = PartitionWriter([frequent_key_store], MAX_PARTITION_BUFFER_SIZE // 4)
    slices = [(0, 1)]
    while slices:
        slice_index, n_slices = slices.pop()
        key_filter.clear()
        for segment in partition:
            key_filter.count_keys(partition, segment, slice_index, n_slices)
            if key_filter.overflowed:
                slices += [(slice_index, 2 * n_slices), (slice_index + n_slices, 2 * n_slices)]
                break
        else:
            key_filter.write_frequent_keys(partition_writer, min_count)
    partition_writer.finish()
