"""--spark: executors write Parquet themselves, and other formats pass through the driver."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

lazy import pyarrow as pa

from kdci.analyses.base import Analysis
from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig
from kdci.datatypes.statistics import DatasetStatistics
from kdci.errors import UsageError
from kdci.readers.source import Source
from kdci.results.executor import MinerExecutor
from kdci.runtime.resources import Resources
from kdci.spark import cluster
from kdci.writers.formats import choose_format
lazy from kdci.results.arrays import emit_batch
lazy from kdci.results.arrow import from_arrow
lazy from kdci.spark import frames, reading
lazy from kdci.spark.partitions import Partitions


class SparkAnalysis(Analysis):
    """Runs the `local` analysis on a cluster, with the same results and ordering."""

    def __init__(self, local: Analysis) -> None:
        super().__init__(config := local.config)
        cluster.check_installed()
        frames.check_config(config)
        self.schema, self.get_ordering = local.schema, local.get_ordering  # type: ignore[method-assign]
        is_parquet_file = config.has_output_file and choose_format(config) == "parquet"
        self.writes_output = is_parquet_file and not frames.is_ranked(config)
        if self.writes_output and os.path.lexists(config.output or ""):
            raise UsageError(f"{config.output} exists already; the executors write a new directory")

    @contextmanager
    def open(self, path: str) -> Iterator[Self]:
        self.status: os.stat_result | None = os.stat(path) if os.path.exists(path) else None
        if path == "-" or (self.status and not (os.path.isfile(path) or os.path.isdir(path))):
            raise reading.create_unsupported_error("reading standard input or a pipe")
        self._path = path
        with ExitStack() as self._stack:
            yield self

    def create_source(self, config: JobConfig, resources: Resources) -> Source:
        """Start Spark only now, after the outputs have been checked."""
        spark = self._spark = self._stack.enter_context(
            cluster.open_spark_session(config.spark or "")
        )
        cluster.check_executors(spark)
        n_cores = spark.sparkContext.defaultParallelism
        resources.step_log.record("Spark", version=spark.version, cores=n_cores)
        return reading.read_path(spark, self._path, config, resources)

    def scan(self, source: Source, resources: Resources) -> tuple[ItemCatalog, DatasetStatistics]:
        assert isinstance(source, Partitions)
        self._items, self._results = frames.plan_job(source, self.config, self.schema, resources)
        return self._items.create_catalog(resources), self._items.statistics

    def mine(self, executor: MinerExecutor) -> None:
        if self.writes_output:
            directory = reading.resolve_location(self.config.output or "")
            frames.decode_results(self._results, self._items, self.schema).write.parquet(directory)
            self._count_results(self._spark.read.parquet(directory), executor)
        elif executor.consumer:
            self._emit_on_driver(executor)
        else:
            self._count_results(self._results.to_frame(), executor)
        writer = "executors" if self.writes_output else "driver"
        executor.resources.step_log.record("results", written_by=writer)

    def _count_results(self, results: Any, executor: MinerExecutor) -> None:
        length = " + ".join(f"size({name})" for name in self.schema.lists)
        counts = results.selectExpr(f"{length} as n").groupBy("n").count().collect()
        executor.add_to_histogram((n_items, 0, n_results) for n_items, n_results in counts)

    def _emit_on_driver(self, executor: MinerExecutor) -> None:
        # The driver fetches a partition at a time, so all of them are mined first, in parallel.
        serialized = (
            self._results.then(_serialize_batches, "schema binary, batch binary")
            .to_frame()
            .persist()
        )
        serialized.count()
        for row in serialized.toLocalIterator(prefetchPartitions=True):
            schema = pa.ipc.read_schema(pa.py_buffer(row["schema"]))
            batch = pa.ipc.read_record_batch(pa.py_buffer(row["batch"]), schema)
            emit_batch(from_arrow(batch, self.schema), executor)


def _serialize_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        parts = [[part.serialize().to_pybytes()] for part in (batch.schema, batch)]
        yield pa.record_batch(parts, names=["schema", "batch"])
