from typing import Any

import click

from kdci.analyses.synthetic.generate import QuestParameters, generate_blocks
from kdci.commands.common.command import define_command
from kdci.commands.common.run import open_console
from kdci.datatypes.config import JobConfig, select_options
from kdci.writers.destination import open_destination

OPTIONS = select_options("output", "threads")
del OPTIONS["format"]


@define_command(
    OPTIONS,
    examples="""
    kdci generate T40I10D100K -o baskets.dat
    kdci generate T10I4D1M --items 50000 --seed 7 | kdci mine - 0.001
    """,
)
@click.argument("shape")
@click.option(
    "--items",
    type=click.IntRange(1, 10**8),
    default=1000,
    metavar="N",
    help="Draw from the items 0 to N-1.  [default: 1000]",
)
@click.option(
    "--patterns",
    type=click.IntRange(1, 10**8),
    default=2000,
    metavar="N",
    help="Make the transactions from N patterns.  [default: 2000]",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**64 - 1),
    default=0,
    metavar="N",
    help="The same seed gives the same data.  [default: 0]",
)
def generate(shape: str, items: int, patterns: int, seed: int, **raw_options: Any) -> None:
    """Make synthetic transactions in the style of IBM's Quest generator.

    SHAPE is a name such as T10I4D100K: transactions of 10 items and patterns of 4 on average, and
    100,000 transactions (K, M and G multiply).
    """
    config, parameters = JobConfig.parse(raw_options, OPTIONS), QuestParameters.parse(shape)
    with open_console(config) as (console, resources), open_destination(config.output) as output:
        console.watch_destination(output)
        for block in generate_blocks(parameters, items, patterns, seed, resources):
            output.write(block)
