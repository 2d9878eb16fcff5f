"""Finds k-itemsets with KPS: a counter for each partition, their merge, and an exact recount.

A partition underestimates a subset's count by at most its counter's decrement. The error of the
merged counts is thus at most the sum of the decrements, which obeys the single-counter bound.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as sql

from kdci.datatypes.config import Strategy
from kdci.datatypes.schema import ITEMSETS
from kdci.errors import ResourceError
from kdci.mining.kps import sizing
from kdci.mining.kps.counting import CountedSubsets, create_recount_stream, emit_frequent_subsets
from kdci.mining.kps.passes import plan_subset_partitions
from kdci.mining.kps.recount import CandidateTable, Recounter, collect_candidates
from kdci.mining.kps.sizing import SubsetPartition
from kdci.mining.kps.stream import SubsetStream, build_recoding
from kdci.results.arrays import ArrayConsumer
from kdci.results.arrow import to_coded_arrow
from kdci.results.executor import MinerExecutor, SearchConstraints
from kdci.runtime import quotas
from kdci.runtime.resources import Resources
from kdci.spark.groups import ITEMSETS_SCHEMA
from kdci.spark.item_counting import (
    COUNTS_SCHEMA,
    FrequentItems,
    TaskConfig,
    create_count_batch,
    sum_counts,
)
from kdci.spark.partitions import Batches

# Every partition shuffles its counters. Above this number, item partitioning is faster.
MAX_COUNTERS = 1_000_000


def plan_kps_partitions(
    task_config: TaskConfig, items: FrequentItems
) -> list[SubsetPartition] | None:
    """Return the partitions of the subset stream to count, or None if KPS should not be used."""
    config, memory_limit = (
        task_config.config,
        task_config.create_resources().budget.get_quota(quotas.KPS_COUNTERS),
    )
    if not config.k or config.strategy == Strategy.VERTICAL:
        return None
    subset_partitions = plan_subset_partitions(
        items.lengths, len(items.labels), items.statistics.min_count, config
    )
    try:
        sizing.check_stream_length(subset_partitions, memory_limit, sum(items.counts))
    except ResourceError:
        if config.strategy == Strategy.KPS:
            raise
        return None
    if config.strategy == Strategy.AUTO and any(
        subset_partition.n_counters > MAX_COUNTERS for subset_partition in subset_partitions
    ):
        return None
    return [
        part
        for subset_partition in subset_partitions
        for part in subset_partition.split_into(
            subset_partition.choose_partition_count(memory_limit)
        )
    ]


def count_kps_partitions(
    frame: Any,
    task_config: TaskConfig,
    items: FrequentItems,
    required: tuple[int, ...],
    pending: list[SubsetPartition],
    resources: Resources,
) -> Any:
    spark, min_count = frame.sparkSession, items.statistics.min_count
    broadcast = spark.sparkContext.broadcast((items, required))
    arrays = ArrayConsumer(ITEMSETS)
    executor = MinerExecutor(arrays, items.create_catalog(resources), resources).with_constraints(
        SearchConstraints(min_count)
    )
    while pending:
        subset_partition = pending.pop(0)
        summaries = frame.mapInArrow(
            partial(_summarize_partition, task_config, broadcast, subset_partition),
            "key binary, n long",
        )
        merged = summaries.groupBy("key").agg(sql.sum("n").alias("n")).persist()
        max_error = sum(row.n for row in merged.where("key is null").collect())
        keys = b""
        if max_error < min_count:
            above_threshold = merged.where(
                merged.key.isNotNull() & (merged.n >= min_count - max_error)
            )
            keys = b"".join(above_threshold.toArrow()["key"].to_pylist())
        else:
            pending += subset_partition.split_in_half()
        merged.unpersist()
        resources.step_log.record(
            "KPS summaries",
            k=subset_partition.k,
            max_error=max_error,
            candidates=len(keys) // (8 * subset_partition.n_words),
        )
        if keys:
            candidates = _create_candidate_table(keys, subset_partition, broadcast.value, resources)
            recount = partial(
                _recount_partition,
                task_config,
                broadcast,
                subset_partition,
                spark.sparkContext.broadcast(keys),
            )
            total = Recounter(candidates)
            total.merge_counts(
                sum_counts(frame.mapInArrow(recount, COUNTS_SCHEMA), candidates.n_slots).tobytes()
            )
            subsets = CountedSubsets(subset_partition, *total.collect_counts())
            emit_frequent_subsets(subsets, items.create_item_table(resources), required, executor)
    return spark.createDataFrame(
        pa.Table.from_batches([to_coded_arrow(arrays.pop_batch())]), ITEMSETS_SCHEMA
    )


def _summarize_partition(
    task_config: TaskConfig, broadcast: Any, subset_partition: SubsetPartition, batches: Batches
) -> Iterator[pa.RecordBatch]:
    """Yield each key with its count, then a null key with the maximum undercount."""
    (items, required), resources = broadcast.value, task_config.create_resources()
    counter = subset_partition.create_counter(resources.budget)
    recoding = build_recoding(items.create_item_table(resources), required)
    stream = SubsetStream(
        counter,
        subset_partition,
        recoding,
        subset_partition.max_row_length,
        subset_partition.credits,
    )
    items.scan(task_config, batches, stream.add_batch, resources)
    words, count_buffer = collect_candidates([counter], 1)
    counts = np.frombuffer(memoryview(count_buffer), np.uint32).astype(np.int64)
    keys = pa.Array.from_buffers(
        pa.binary(8 * subset_partition.n_words), len(counts), [None, pa.py_buffer(bytes(words))]
    )
    schema = pa.schema([("key", pa.binary()), ("n", pa.int64())])
    yield pa.record_batch([keys.cast(pa.binary()), counts], schema=schema)
    yield pa.record_batch([[None], [counter.decrement + stream.n_deferred]], schema=schema)


def _create_candidate_table(
    keys: bytes,
    subset_partition: SubsetPartition,
    broadcast: tuple[FrequentItems, tuple[int, ...]],
    resources: Resources,
) -> CandidateTable:
    item_table = broadcast[0].create_item_table(resources)
    return CandidateTable(
        keys, subset_partition, item_table, build_recoding(item_table, broadcast[1])
    )


def _recount_partition(
    task_config: TaskConfig,
    broadcast: Any,
    subset_partition: SubsetPartition,
    keys: Any,
    batches: Batches,
) -> Iterator[pa.RecordBatch]:
    items, resources = broadcast.value[0], task_config.create_resources()
    candidates = _create_candidate_table(keys.value, subset_partition, broadcast.value, resources)
    recounter = Recounter(candidates)
    stream = create_recount_stream(recounter, subset_partition, candidates, len(items.labels))
    items.scan(task_config, batches, stream.add_batch, resources)
    counts = np.frombuffer(memoryview(recounter.slot_counts), np.uint32)
    is_candidate = (
        np.frombuffer(memoryview(candidates.slots), np.uint64)[:: subset_partition.n_words + 1] != 0
    )
    slots = np.flatnonzero(counts * is_candidate)
    yield create_count_batch(slots, counts[slots])
