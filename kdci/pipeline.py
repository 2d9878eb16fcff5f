"""The pipeline that every job follows: read, store, mine, write."""

from collections.abc import Callable
from contextlib import ExitStack

from kdci.analyses.base import Analysis
from kdci.datatypes.statistics import RunSummary
from kdci.readers.source import Source
from kdci.results.consumer import ResultConsumer
from kdci.results.executor import MinerExecutor
from kdci.results.ordering import emit_in_order
from kdci.runtime.resources import Resources
from kdci.writers.destination import Destination, Destinations
from kdci.writers.formats import open_writer


def run_analysis(
    analysis: Analysis, source: Source, consumer: ResultConsumer | None, resources: Resources
) -> RunSummary:
    """Scan `source` and mine it into `consumer`, or only count the results if that is None."""
    catalog, statistics = analysis.scan(source, resources)
    executor = MinerExecutor(consumer, catalog, resources, analysis.schema)
    summary = RunSummary(analysis.config, source.name, "", statistics, executor.histogram)
    summary = emit_in_order(analysis.mine, analysis.get_ordering(), executor, summary)
    # The description includes skipped rows, which are known only after the last scan.
    summary = summary._replace(read_as=source.description)
    if consumer:
        consumer.finish(summary)
    return summary


def run_job(
    analysis: Analysis,
    path: str,
    destinations: Destinations,
    resources: Resources,
    watch_destination: Callable[[Destination], None],
) -> RunSummary:
    """Run `analysis` from the file `path` to the configured output. The caller commits it."""
    config = analysis.config
    with analysis.open(path) as data, ExitStack() as stack:
        destinations.inputs += [data.status, path, *analysis.get_other_inputs()]
        if config.stats:
            destinations.open(config.stats)  # a bad path must fail before the run
        writer = None
        if analysis.writes_output:
            destinations.check_not_input(config.output)
        else:
            watch_destination(destination := destinations.open(config.output))
            if not config.count:
                writer_context = open_writer(config, analysis.schema, destination, resources)
                writer = stack.enter_context(writer_context)
        return run_analysis(analysis, data.create_source(config, resources), writer, resources)
