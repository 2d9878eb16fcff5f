from typing import Any

import click

from kdci.analyses.itemsets import ItemsetAnalysis
from kdci.commands.common.command import PATH, define_command
from kdci.commands.common.run import run_command


@define_command(
    ItemsetAnalysis.options,
    examples="""
    kdci mine retail.dat 0.01
    kdci mine retail.dat.gz 50 itemsets.txt --min-length 2
    kdci mine retail.dat --top 100 --closed --with 39
    kdci mine orders.csv 1% pairs.csv --transaction order_id --item sku
    cat *.dat | kdci mine - -s 1% --count
    """,
)
@click.argument("data", type=PATH)
@click.argument("positional", nargs=-1, metavar="SUPPORT [OUT]", type=PATH)
def mine(data: str, positional: tuple[str, ...], **raw_options: Any) -> None:
    """Find the itemsets that occur in at least SUPPORT of the transactions.

    DATA is FIMI text, CSV, Parquet, JSON, a workbook, ARFF or SPMF, in a file that may be
    compressed, a directory or a quoted glob; - is standard input. SUPPORT is a fraction (0.01),
    a percentage (1%) or a count (50).
    """
    if positional and raw_options["support"] is not None:
        # `-s 0.01 *.dat` must never treat an input file as OUT.
        raise click.UsageError(
            f"unexpected argument {positional[0]!r}: with -s, give one DATA and name OUT with -o"
        )
    if positional:
        raw_options["support"], *outputs = positional
        # An invalid support is reported before an extra OUT.
        ItemsetAnalysis.options["support"].parse("support", positional[0])
        outputs += [] if raw_options["output"] is None else [raw_options["output"]]
        if len(outputs) > 1:
            raise click.UsageError(f"more than one OUT: {outputs[0]!r} and {outputs[1]!r}")
        raw_options["output"] = next(iter(outputs), None)
    run_command(ItemsetAnalysis.parse(raw_options), data)
