"""The interface of result consumers."""

from typing import NamedTuple

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.histogram import LengthHistogram
from kdci.datatypes.labels import Labels
from kdci.datatypes.statistics import RunSummary
from kdci.results.sink import Sink
from kdci.runtime.budget import KIB
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources
lazy from kdci.datatypes.result_batch import ResultBatch


class OutputSizeEstimate(NamedTuple):
    """Estimates the output size of a result, so that a batch fits the output buffer."""

    labels: Labels
    line_overhead: int = 8
    item_bitsets: Buffer | None = None  # by item, if the sinks accept bitset records


class ResultConsumer:
    """Receives the results of a MinerExecutor, which only counts them if it has no consumer."""

    max_results: int | None = None  # if set, only this many top-ranked results are accepted
    min_batch_rows = 1  # smaller batches for `write_batch` would degrade the output

    def start(self, catalog: ItemCatalog, resources: Resources) -> OutputSizeEstimate:
        return OutputSizeEstimate(catalog.labels)

    def create_sink(self) -> Sink:
        raise NotImplementedError

    def create_sinks(self, n_sinks: int) -> list[Sink]:
        """Return the sinks for one thread."""
        return [self.create_sink() for _ in range(n_sinks)]

    def get_bytes_per_thread(self, resources: Resources) -> int:
        """Return the estimated memory of a thread's sinks and its minimum part of the queue."""
        return 10 * resources.tuning.output_buffer_size + 300 * KIB

    def check_size(self, histogram: LengthHistogram) -> None:
        """Raise CapacityError if `histogram`, a lower bound on the results, exceeds the storage."""

    def write_batch(self, batch: ResultBatch) -> None:
        """Write results that do not come from miners."""
        raise NotImplementedError

    def clear(self) -> None:
        """Discard all results. Supported only by consumers that have not written any."""
        raise NotImplementedError

    def finish(self, summary: RunSummary) -> None:
        """Complete the output after the last result."""
