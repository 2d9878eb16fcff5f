from typing import Any

import click

from kdci.analyses.itemsets import KItemsetAnalysis
from kdci.commands.common.command import PATH, define_command
from kdci.commands.common.run import open_console, run_command
from kdci.datatypes.config import JobConfig
from kdci.errors import UsageError
from kdci.readers.input_file import open_input
from kdci.writers.destination import open_destination
lazy from kdci.analyses.estimate import estimate_kps


@define_command(
    KItemsetAnalysis.options,
    examples="""
    kdci kitems retail.dat -k 3 -s 0.001
    kdci kitems huge.dat.zst -k 2 -k 3 -s 0.1% --strategy kps --estimate
    """,
)
@click.argument("data", type=PATH)
@click.option("--estimate", is_flag=True, help="Print only what kps would need, after one pass.")
def kitems(data: str, estimate: bool, **raw_options: Any) -> None:
    """Find the itemsets of exactly K items that occur in at least SUPPORT of the transactions."""
    analysis = KItemsetAnalysis.parse(raw_options)
    if estimate:
        _print_estimate(analysis.config, data)
    else:
        run_command(analysis, data)


def _print_estimate(config: JobConfig, data: str) -> None:
    if config.support is None or config.has_output_file or config.stats or config.spark:
        raise UsageError("--estimate requires a support, and takes no OUT, --stats or --spark")
    with open_console(config) as (_, resources), open_input(data) as input_file:
        estimate = estimate_kps(input_file.create_source(config, resources), config, resources)
    with open_destination(None) as destination:
        destination.write(estimate.encode())
