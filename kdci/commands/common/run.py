"""Runs an analysis for a command, and reports on it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
lazy import json

from kdci import __version__
from kdci.analyses.base import Analysis
from kdci.commands.common.console import Console, print_message
from kdci.datatypes.config import JobConfig
from kdci.datatypes.schema import ITEMSETS
from kdci.datatypes.statistics import RunSummary
from kdci.errors import UsageError, option
from kdci.pipeline import run_job
from kdci.runtime.budget import get_process_budget
from kdci.runtime.resources import Resources
from kdci.text import format_quantity
from kdci.writers.destination import Destination, Destinations, OutputClosedError
from kdci.writers.formats import choose_format
lazy from kdci.spark.analysis import SparkAnalysis

STATS_VERSION = 2


def format_summary(run: RunSummary, noun: str, seconds: float) -> str:
    statistics, total = run.statistics, run.histogram.total()
    transactions = format_quantity(statistics.n_transactions, "transaction")
    if run.config.max_transaction is not None:
        transactions += f" ({statistics.n_dropped:,} longer dropped)"
    summary = (
        f"{run.name}: {run.read_as}, {transactions}, minimum count {statistics.min_count:,}: "
        f"{format_quantity(total, noun)} in {seconds:.2f} s"
    )
    if total == 0 and statistics.max_item_count:
        summary += f"; the highest item count is {statistics.max_item_count:,}"
    if run.n_submitted > total:
        summary += f"; the report is limited to the best of {run.n_submitted:,}"
    if run.is_tied:
        summary += "; the cutoff falls inside a tie"
    return summary


def format_stats(run: RunSummary, resources: Resources) -> bytes:
    statistics = run.statistics
    stats = {
        "version": STATS_VERSION,
        "kdci": __version__,
        "data": run.name,
        "read_as": run.read_as,
        "transactions": statistics.n_transactions,
        "dropped_transactions": statistics.n_dropped,
        "min_count": statistics.min_count,
        "highest_count": statistics.max_item_count,
        "results": run.histogram.total(),
        "cut_inside_tie": run.is_tied,
        "seconds": round(resources.step_log.seconds, 4),
        "budget_bytes": resources.budget.limit,
        "peak_allocated_bytes": resources.budget.peak,
        "steps": resources.step_log.steps,
    }
    return (json.dumps(stats, indent=2) + "\n").encode()


@contextmanager
def open_console(config: JobConfig) -> Iterator[tuple[Console, Resources]]:
    console = Console(config.quiet, config.verbose)
    # On Spark, --memory applies to each task, not to the driver.
    budget = get_process_budget(None if config.spark else config.memory)
    try:
        yield console, Resources(budget, config.threads, config.temp_dir, console)
    finally:
        console.clear()


def run_command(
    analysis: Analysis,
    path: str,
    format_line: Callable[[RunSummary, str, float], str] = format_summary,
    prints_histogram: bool = False,
) -> None:
    """Run `analysis` on `path`, and print `format_line(summary, result_noun, seconds)`."""
    config = analysis.config
    _check_outputs(config)
    analysis = SparkAnalysis(analysis) if config.spark else analysis
    prints_histogram |= config.has_output_file and analysis.schema is ITEMSETS
    with Destinations() as destinations:
        with open_console(config) as (console, resources):
            summary = run_job(analysis, path, destinations, resources, console.watch_destination)
        if config.stats:
            _write_unless_closed(destinations.open(config.stats), format_stats(summary, resources))
        numbers = [summary.histogram.total()] if config.count or prints_histogram else []
        numbers += summary.histogram.get_counts_by_length() if prints_histogram else []
        text = "".join(f"{number}\n" for number in numbers).encode()
        standard_output = destinations.open(None) if numbers else None
        destinations.commit(lambda: _write_unless_closed(standard_output, text))
    if not config.quiet:
        print_message(format_line(summary, analysis.schema.noun, console.seconds))


def _check_outputs(config: JobConfig) -> None:
    if config.has_output_file and config.count:
        raise UsageError(t"{option('count')} prints to standard output, and takes no OUT")
    if config.stats and os.path.realpath(config.stats) == os.path.realpath(config.output or "-"):
        raise UsageError(t"{option('stats')} and the results cannot go to the same file")
    is_parquet = choose_format(config) == "parquet"
    if is_parquet and not (config.has_output_file or config.count) and os.isatty(1):
        raise UsageError("cannot write Parquet to a terminal; specify a file with -o")


def _write_unless_closed(destination: Destination | None, data: bytes) -> None:
    """Write `data`, ignoring a closed pipe, since exit status 0 implies that OUT was replaced."""
    if destination:
        with suppress(OutputClosedError):
            destination.write(data)
