"""Executes one Python API call, returning the full result, its count or its batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import accumulate
from typing import Any

from kdci.analyses.base import Analysis
from kdci.api.inputs import open_source
from kdci.api.origin import Origin
from kdci.api.results import Results
from kdci.datatypes.config import JobConfig
from kdci.datatypes.histogram import LengthHistogram
from kdci.datatypes.options import Option
from kdci.datatypes.result_batch import ResultBatch
from kdci.datatypes.schema import RULES, ResultSchema
from kdci.errors import BudgetError, ResourceError, ResultTooLargeError, UsageError, option
from kdci.pipeline import run_analysis
from kdci.readers.source import Source
from kdci.results.arrays import ArrayConsumer
from kdci.runtime.background_iterator import ConsumerJob, iterate_in_background
from kdci.runtime.resources import Resources, create_call_resources
from kdci.text import format_size
lazy from kdci.spark.frames import mine_frame

BYTES_PER_RESULT = 16


def select_keywords(analysis_type: type[Analysis]) -> dict[str, Option]:
    """Return the options that Python accepts. Result methods replace the output options."""
    options = analysis_type.options.items()
    return {
        name: declaration
        for name, declaration in options
        if declaration.group not in ("output", "command")
    }


class _Collector(ArrayConsumer):
    def __init__(self, schema: ResultSchema, memory_limit: int) -> None:
        super().__init__(schema)
        self._memory_limit = memory_limit

    def check_size(self, histogram: LengthHistogram) -> None:
        sizes = (
            n * (BYTES_PER_RESULT + 4 * length) for _, length, n in histogram.iter_result_counts()
        )
        if any(n_bytes > self._memory_limit for n_bytes in accumulate(sizes)):
            raise self.create_size_error()

    def create_size_error(self) -> ResultTooLargeError:
        function, flag = ("rules", "non_redundant") if self.schema is RULES else ("mine", "closed")
        return ResultTooLargeError(
            t"the result does not fit the memory budget of {format_size(self._memory_limit)}; "
            t"raise the support, set {option('max_length')}, {option('top')} or "
            t"{option(flag, True)}, iterate over kdci.{function}_batches, "
            t"or raise {option('memory')}"
        )


class Call:
    def __init__(self, analysis_type: type[Analysis], data: object, /, **raw_options: Any) -> None:
        self._config = JobConfig.parse(raw_options, select_keywords(analysis_type))
        self._analysis, self._data = analysis_type(self._config), data
        self._is_on_spark = type(data).__module__.startswith("pyspark.")

    def collect[R: Results[Any]](self, result_type: type[R]) -> Any:
        if self._is_on_spark:
            return mine_frame(self._data, self._analysis)
        with self._open(resources := self._create_resources()) as source:
            collector = _Collector(self._analysis.schema, resources.budget.limit)
            try:
                summary = run_analysis(self._analysis, source, collector, resources)
            except BudgetError as error:
                if collector.n_bytes < resources.budget.limit // 8:
                    raise
                raise collector.create_size_error() from error
        origin = Origin.from_run(self._config, source, collector.catalog, resources, summary)
        return result_type(collector.pop_batch(), origin)

    def count(self) -> int:
        if self._is_on_spark:
            return int(mine_frame(self._data, self._analysis).count())
        with self._open(resources := self._create_resources()) as source:
            return run_analysis(self._analysis, source, None, resources).histogram.total()

    def stream[R: Results[Any]](self, result_type: type[R]) -> Iterator[R]:
        if self._is_on_spark:
            raise UsageError(
                "batches are not supported for a Spark DataFrame, whose result is lazy"
            )
        return self._iter_batches(result_type, self._create_resources())

    def _create_resources(self) -> Resources:
        config = self._config
        return create_call_resources(config.memory, config.threads, config.temp_dir)

    @contextmanager
    def _open(self, resources: Resources) -> Iterator[Source]:
        try:
            with open_source(self._data, self._config, resources) as source:
                yield source
        except MemoryError:
            raise ResourceError.from_memory_error() from None

    def _iter_batches[R: Results[Any]](
        self, result_type: type[R], resources: Resources
    ) -> Iterator[R]:
        """Yield result batches. Scans run on the caller's thread, as a cursor may require."""

        def produce(send: Callable[[R | ConsumerJob], None]) -> None:
            @cache
            def get_origin() -> Origin:
                return Origin.from_run(self._config, source, arrays.catalog, resources)

            def send_batch(batch: ResultBatch) -> None:
                if batch.n_rows:
                    # The copy is not charged to the budget, so the caller may retain it.
                    send(result_type(batch.copy(), get_origin()))

            scan = source.scan
            source.scan = lambda *args: send(ConsumerJob(partial(scan, *args)))  # type: ignore[method-assign]
            try:
                arrays = ArrayConsumer(self._analysis.schema, send_batch)
                run_analysis(self._analysis, source, arrays, resources)
            finally:
                del source.scan  # a reference cycle would delay freeing the source's buffers

        with self._open(resources) as source:
            yield from iterate_in_background(produce, resources)
