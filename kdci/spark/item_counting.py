"""Counts the items of all partitions, and builds the item encoding that tasks share."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import functions as sql

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig
from kdci.datatypes.item_table import ItemTable, create_item_table
from kdci.datatypes.labels import create_labels, sort_labels
from kdci.datatypes.statistics import DatasetStatistics
from kdci.datatypes.support import Support
from kdci.datatypes.transactions import TransactionBatch
from kdci.datatypes.vocabulary import FIRST_ITEM_CODE
from kdci.errors import DataError, KdciError, UsageError
from kdci.readers.source import Source
from kdci.results.arrow import to_label_array
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources, create_call_resources
from kdci.runtime.step_log import StepLog
from kdci.spark.partitions import Batches, Partitions
from kdci.storage.exclusion import Exclusion
from kdci.storage.first_scan import (
    MAX_SUGGESTION_CANDIDATES,
    MAX_TRANSACTIONS,
    ScanOptions,
    run_first_scan,
)
from kdci.storage.rescan import create_frozen_vocabulary, scan_known_items
from kdci.suggestions import format_suggestions

TASK_MEMORY = 1024 * MIB
# Sentinel values in the length column.
_TRANSACTIONS_KEY, _DROPPED_KEY = -1, -2
COUNTS_SCHEMA = "index long, n long"


class TaskConfig(NamedTuple):
    """The input reader and the options of every Spark task."""

    open_source: Callable[[Batches, Resources], Source]
    config: JobConfig

    @property
    def memory(self) -> int:
        return self.config.memory or TASK_MEMORY

    def create_resources(self) -> Resources:
        return create_call_resources(self.memory, 1, self.config.temp_dir)


class FrequentItems(NamedTuple):
    """The frequent items in label order, broadcast to the executors."""

    labels: list[str]
    counts: list[int]
    statistics: DatasetStatistics
    lengths: Counter[int]
    columns: Sequence[str]
    is_one_hot: bool

    def create_catalog(self, resources: Resources) -> ItemCatalog:
        labels = create_labels(resources.budget, self.labels)
        return ItemCatalog(labels, self.statistics.n_transactions, self.columns, self.is_one_hot)

    def create_item_table(
        self, resources: Resources, counts: Sequence[int] | None = None
    ) -> ItemTable:
        return create_item_table(
            resources.budget, self.counts if counts is None else counts, FIRST_ITEM_CODE
        )

    def find_items(self, names: Sequence[str]) -> tuple[int, ...] | None:
        """Return the indices of the items `names`, or None if one is infrequent."""
        items = tuple(item for item, label in enumerate(self.labels) if label in names)
        return items if len(items) == len({*names}) else None

    def scan(
        self,
        task_config: TaskConfig,
        batches: Batches,
        consume: Callable[[TransactionBatch], None],
        resources: Resources,
    ) -> None:
        """Pass one partition to `consume`, encoded for the table of `create_item_table`."""
        source = task_config.open_source(batches, resources)
        vocabulary = create_frozen_vocabulary(self.labels, resources)
        scan_known_items(
            source, vocabulary, task_config.config.max_transaction, [consume], resources
        )


def create_count_batch(indices: Any, counts: Any) -> pa.RecordBatch:
    return pa.record_batch(
        [pa.array(values, pa.int64()) for values in (indices, counts)], ["index", "n"]
    )


def sum_counts(counts: Any, length: int) -> NDArray[np.uint32]:
    """Return the dense sum of `counts`, a DataFrame of `create_count_batch` rows."""
    sums, array = counts.groupBy("index").sum("n").toArrow(), np.zeros(length, np.uint32)
    array[sums[0].to_numpy()] = sums[1].to_numpy()
    return array


def _count_partition(task_config: TaskConfig, batches: Batches) -> Iterator[pa.RecordBatch]:
    resources = task_config.create_resources()
    config = replace(
        task_config.config, support=Support(1, None), with_=(), lhs=(), rhs=(), without=()
    )
    schema = pa.schema(
        {"label": pa.string(), "length": pa.int64(), "n": pa.int64(), "error": pa.binary()}
    )
    try:
        source = task_config.open_source(batches, resources)
        scan = run_first_scan(
            source, config, resources, ScanOptions(stores_rows=False, counts_lengths=True)
        )
    except KdciError as error:
        # Spark would reduce the error to text. Only this pass can raise DataError: it reads all.
        yield pa.RecordBatch.from_pylist([{"error": pickle.dumps(error)}], schema)
        return
    totals_by_key = {
        _TRANSACTIONS_KEY: scan.statistics.n_transactions,
        _DROPPED_KEY: scan.statistics.n_dropped,
    }
    totals_by_key.update(scan.lengths)
    labels = to_label_array(scan.catalog.labels)
    counts = scan.database.item_table.get_counts_by_item()
    nulls = [None] * len(counts)
    yield pa.record_batch([labels, nulls, counts, nulls], schema=schema)
    yield pa.RecordBatch.from_pylist(
        [{"length": k, "n": n} for k, n in totals_by_key.items()], schema
    )


def count_items(
    partitions: Partitions, task_config: TaskConfig, step_log: StepLog
) -> FrequentItems:
    config = task_config.config
    assert config.support
    counted = partitions.frame.mapInArrow(
        partial(_count_partition, task_config), "label string, length long, n long, error binary"
    )
    # Spark does not coalesce persisted partitions, and the default 200 tasks take seconds.
    partitioned = counted.repartition(counted.sparkSession.sparkContext.defaultParallelism, "label")
    totals = partitioned.groupBy("label", "length", "error").agg(sql.sum("n").alias("n")).persist()
    try:
        unlabelled = totals.where("label is null").collect()
        for error in sorted(bytes(row.error) for row in unlabelled if row.error):
            raise pickle.loads(error)
        lengths = Counter({row.length: row.n for row in unlabelled})
        n_transactions, n_dropped = lengths.pop(_TRANSACTIONS_KEY, 0), lengths.pop(_DROPPED_KEY, 0)
        if n_transactions > MAX_TRANSACTIONS:
            raise DataError(f"{partitions.name} has more than {MAX_TRANSACTIONS:,} transactions")
        min_count = config.support.get_min_count(n_transactions)
        items = totals.where("label is not null").select("label", "n")
        items = _apply_item_constraints(items, config, partitions.name, step_log)
        frequent = items.where(items.n >= min(min_count, n_transactions + 1)).toArrow()
        counts = dict(zip(*frequent.to_pydict().values(), strict=True))
        max_count = max(counts.values(), default=0) or items.agg(sql.max("n")).first()[0] or 0
    finally:
        totals.unpersist()
    labels = sort_labels(counts)
    statistics = DatasetStatistics(n_transactions, min_count, max_count, 0, n_dropped)
    columns = partitions.columns, partitions.is_one_hot
    return FrequentItems(labels, [counts[label] for label in labels], statistics, lengths, *columns)


def _apply_item_constraints(
    items: Any, config: JobConfig, data_name: str, step_log: StepLog
) -> Any:
    """Return `items` less those of --without. Raise UsageError if a required item is absent."""

    def get_most_frequent_labels() -> Any:
        return (
            items.orderBy(items.n.desc())
            .limit(MAX_SUGGESTION_CANDIDATES)
            .toArrow()["label"]
            .to_pylist()
        )

    names = (*config.required_items, *config.without)
    if not names:
        return items
    present = {row.label for row in items.where(items.label.isin(*names)).collect()}
    for name in (name for name in config.required_items if name not in present):
        raise UsageError(
            f"{data_name} has no item {name!r}"
            f"{format_suggestions(name, get_most_frequent_labels())}"
        )
    exclusion = Exclusion(config, present)
    if exclusion.wildcards:
        find_matching = sql.udf(exclusion.wildcards.find_matching, "array<string>", useArrow=False)
        patterns = find_matching("label")
        matched = items.select(sql.explode(patterns)).distinct().collect()
        exclusion.mark_matched(row[0] for row in matched)
        items = items.where(sql.size(patterns) == 0)
    exclusion.warn_unmatched(data_name, get_most_frequent_labels, step_log)
    return items.where(~items.label.isin(*config.without, ""))
