"""Times every command, itemset type, layout and format at three sizes, to check scaling."""

import os
import re
import tempfile

import click

from benchmarks.data import KDCI, Datasets
from benchmarks.fixtures import Fixtures
from benchmarks.table import benchmark, measure_best, print_header, print_row

SIZES = (5_000, 100_000, 1_000_000)
# At SIZES[1], these give under 100,000 results, about a million, and about ten million.
ITEMSET_COUNTS = (300, 10, 5)
RULE_COUNTS = (300, 18, 7)

LINES = "--transaction order --item sku"
SURVEY = "--layout table --bins age=4"
# An argument that starts with @ names a fixture file.
INPUT_SIZE_COMMANDS = [
    *(
        f"mine @baskets.dat 0.1% {options}"
        for options in (
            "",
            "--count",
            "--closed",
            "--maximal",
            "--generators",
            "--max-length 3",
            "--min-length 5",
            "--with 7",
            "--memory 48M",
            "--threads 1",
            "--strategy level-wise",
            "--strategy level-wise --closed",
        )
    ),
    *(f"mine @baskets.dat --top 1000 {options}" for options in ("", "--closed", "--min-length 3")),
    *(
        f"mine @survey.csv 5% {SURVEY} {options}"
        for options in ("", "--closed", "--maximal", "--generators", "--strategy level-wise")
    ),
    *(
        f"kitems @baskets.dat -s 0.1% {options}"
        for options in ("-k 2", "-k 4", "-k 2 --strategy kps", "-k 3 --strategy kps --estimate")
    ),
    "rules @baskets.dat -s 0.1% -c 0.9 --max-rhs 1",
    f"rules @survey.csv -s 5% {SURVEY} --target question0 --top 20 --by lift",
    "inspect @baskets.dat",
    f"inspect @survey.csv {SURVEY}",
    "recommend RULES @baskets.dat",
    "recommend RULES @baskets.dat --format csv",
    "recommend RULES @baskets.dat --format parquet",
    "generate T15I5DSIZE",
    *(
        f"mine @baskets.{extension} 0.1%"
        for extension in ("dat.gz", "dat.bz2", "dat.xz", "dat.zst", "spmf")
    ),
    *(f"mine @{name}.csv 0.1%" for name in ("baskets", "quoted", "utf-16", "cp1252")),
    *(f"mine @baskets.{extension} 0.1%" for extension in ("jsonl", "parquet")),
    "mine @joined.csv 0.1% --item items --item-separator semicolon",
    "mine @lists.csv 0.1% --item items --item-separator comma",
    *(
        f"mine @{name}.{extension} {options}"
        for name, options in (
            ("lines", f"0.1% {LINES}"),
            ("flags", "1%"),
            ("survey", f"5% {SURVEY}"),
        )
        for extension in ("csv", "parquet", "jsonl")
    ),
    f"mine @lines.csv 0.1% {LINES} --memory 64M",
    "mine @survey.arff 5%",
    f"mine @survey.xlsx 5% {SURVEY}",
]
OUTPUTS = ("txt", "spmf", "csv", "jsonl", "parquet", "html", "txt.gz", "txt.zst", "txt.xz")
ITEMSET_COMMANDS = [
    *(f"mine -o out.{extension}" for extension in OUTPUTS),
    *(f"mine --{flag}" for flag in ("closed", "maximal", "generators", "top 100000")),
    *(f"mine --sort {key}" for key in ("count", "length", "count --memory 48M")),
    "mine --strategy level-wise",
]
RULE_COMMANDS = [
    *(f"rules -c 0.5 --max-rhs 1 -o out.{extension}" for extension in OUTPUTS[:6]),
    *(
        f"rules -c 0.5 --max-rhs 1 {flag}"
        for flag in ("--non-redundant", "--significant 0.05", "--by lift", "--memory 48M")
    ),
    *(
        f"rules -c 0.5 --max-rhs 1 --top 100 --by {measure}"
        for measure in ("count", "lift", "p_value")
    ),
    "rules -c 0.5 --max-rhs 2",
]


def print_timings(line: str, commands: list[list[str]], runs: int) -> None:
    null_output = [] if re.search("-o |--count|--estimate", line) else ["-o", os.devnull]
    timings = [measure_best(runs, [KDCI, *command, *null_output]) for command in commands]
    cells = [f"{timing.seconds:.2f}" for timing in timings] + [f"{timings[-1].peak_mib:.0f}"]
    print_row([f"`{' '.join(line.replace('@', '').split())}`", *cells])


def expand_arguments(line: str, fixtures: Fixtures, rules: str) -> list[str]:
    arguments = line.replace("SIZE", str(fixtures.n_rows)).replace("RULES", rules).split()
    return [
        str(fixtures.get_path(argument[1:])) if argument[0] == "@" else argument
        for argument in arguments
    ]


@benchmark
@click.option("--only", default="", help="Run only the lines that match this pattern.")
def main(datasets: Datasets, runs: int, only: str) -> None:
    """Time whole processes at increasing input sizes, and then at increasing result sizes."""
    sizes = [Fixtures(datasets.directory, n_rows) for n_rows in SIZES]
    default_path = str(sizes[1].get_path("baskets.dat"))
    print_header("transactions", ["Command", *(f"{n:,}, s" for n in SIZES), "MiB"])
    with tempfile.TemporaryDirectory() as directory:
        rules = f"{directory}/rules.csv"
        measure_best(
            1,
            [KDCI, "rules", default_path, "-s", "200", "-c", "0.5", "--max-rhs", "1", "-o", rules],
        )
        for line in filter(re.compile(only).search, INPUT_SIZE_COMMANDS):
            print_timings(
                line, [expand_arguments(line, fixtures, rules) for fixtures in sizes], runs
            )
    for lines, counts in ((ITEMSET_COMMANDS, ITEMSET_COUNTS), (RULE_COMMANDS, RULE_COUNTS)):
        print_header("minimum counts", ["Command", *(f"{n:,}, s" for n in counts), "MiB"])
        for line in filter(re.compile(only).search, lines):
            print_timings(line, [[*line.split(), default_path, "-s", str(n)] for n in counts], runs)


if __name__ == "__main__":
    main()
