"""The programs fim_all, fim_closed and fim_maximal, with the interface of the FIMI workshop."""

from typing import NoReturn

import click

from kdci import __version__
from kdci.analyses.itemsets import ItemsetAnalysis
from kdci.commands.common.command import PATH
from kdci.commands.common.process import run_as_process
from kdci.commands.common.run import run_command


class _FimiAnalysis(ItemsetAnalysis):
    def get_size_hint(self) -> str:
        return "a higher COUNT, or omit OUT"


def main(itemset_type: str) -> NoReturn:
    @click.command(
        context_settings={"help_option_names": ["-h", "--help"]},
        help=f"Find {itemset_type} frequent itemsets, and print how many there are of each length. "
        "The empty itemset is among them when it qualifies.",
        epilog=f"Example: fim_{itemset_type} retail.dat 50 itemsets.txt",
    )
    @click.version_option(__version__, prog_name="kdci")
    @click.argument("data", type=PATH)
    @click.argument("count")
    @click.argument("out", type=PATH, required=False)
    def command(data: str, count: str, out: str | None) -> None:
        type_flags = {name: name == itemset_type for name in ("closed", "maximal")}
        output = {"output": out, "format": "fimi", "count": out is None, "quiet": True}
        analysis = _FimiAnalysis.parse({"support": count, "min_length": 0, **type_flags, **output})
        run_command(analysis, data, prints_histogram=True)

    run_as_process(command, f"fim_{itemset_type}")
