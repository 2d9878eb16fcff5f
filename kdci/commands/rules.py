from typing import Any

import click

from kdci.analyses.rules import RuleAnalysis
from kdci.commands.common.command import PATH, define_command
from kdci.commands.common.run import run_command


@define_command(
    RuleAnalysis.options,
    examples="""
    kdci rules groceries.csv -s 0.001 -c 0.5 --max-rhs 1 -o rules.csv
    kdci rules groceries.csv -s 0.001 -c 0.5 --non-redundant -o report.html
    kdci rules survey.csv -s 5% --target churn --top 20 --by lift
    """,
)
@click.argument("data", type=PATH)
def rules(data: str, **raw_options: Any) -> None:
    """Find the association rules lhs => rhs whose two sides together reach SUPPORT.

    A rule's length is that of both sides.
    """
    run_command(RuleAnalysis.parse(raw_options), data)
