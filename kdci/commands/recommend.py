from typing import Any

import click

from kdci.analyses.recommend import RecommendationAnalysis
from kdci.commands.common.command import PATH, define_command
from kdci.commands.common.run import run_command
from kdci.datatypes.config import JobConfig
from kdci.datatypes.statistics import RunSummary
from kdci.text import format_quantity


@define_command(
    RecommendationAnalysis.options,
    examples="""
    kdci recommend rules.csv carts.csv -n 3
    kdci recommend rules.parquet open.csv --transaction cart --item sku -o next.csv
    """,
)
@click.argument("rules", type=PATH)
@click.argument("carts", type=PATH)
def recommend(rules: str, carts: str, **raw_options: Any) -> None:
    """Recommend the best items that each cart lacks, each with the rule that led to it.

    RULES was saved by `kdci rules` as CSV, JSON Lines or Parquet. CARTS is read as any DATA is. A
    cart is named by its id in order lines, and otherwise by its number. If the rules have bins,
    such as age=[17,28), the numbers in that column of CARTS are put in those, whatever --bins says.
    """
    analysis = RecommendationAnalysis(
        JobConfig.parse(raw_options, RecommendationAnalysis.options), rules
    )

    def format_summary(summary: RunSummary, _noun: str, seconds: float) -> str:
        return (
            f"{summary.name}: {summary.read_as}, {format_quantity(analysis.n_carts, 'cart')}, "
            f"{format_quantity(analysis.n_rules, 'rule')}: items for "
            f"{format_quantity(analysis.n_matched_carts, 'cart')} in {seconds:.2f} s"
        )

    run_command(analysis, carts, format_summary)
