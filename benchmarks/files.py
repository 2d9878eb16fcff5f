"""Times the readers, the writers, --top and recommend."""

import os
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.data import KDCI, Datasets
from benchmarks.table import benchmark, measure_best, parse_result_count, print_header, print_row

SELF_JOIN = """
    set enable_progress_bar = false;
    create table lines as select distinct order_id, sku from '{data}';
    with common as (select sku from lines group by sku having count(*) >= {count}),
        kept as (from lines semi join common using (sku))
    select a.sku, b.sku, count(*) as n from kept a join kept b using (order_id)
    where a.sku < b.sku group by all having n >= {count}
"""
RUN_SQL = "import duckdb, sys; print(len(duckdb.sql(sys.argv[1]).fetchall()))"
RULE_OPTIONS = ["-c", "0.5", "--max-rhs", "1"]


def time_order_lines(datasets: Datasets, runs: int) -> None:
    data, count = str(datasets.get_order_lines_path(10_000_000)), "1000"
    command = [KDCI, "kitems", data, "-k", "2", "-s", count]
    command += ["--transaction", "order_id", "--item", "sku"]
    joined = measure_best(
        runs, [sys.executable, "-c", RUN_SQL, SELF_JOIN.format(data=data, count=count)]
    )
    print_header("10 million order lines to pairs", ["Program", "Pairs", "s", "MiB", "Ratio"])
    print_row(
        ["DuckDB", f"{int(joined.stdout):,}", f"{joined.seconds:.2f}", f"{joined.peak_mib:.0f}", ""]
    )
    for options in ([], ["--memory", "256M"]):
        timing = measure_best(runs, [*command, *options])
        cells = [
            " ".join(["kdci", *options]),
            f"{parse_result_count(timing):,}",
            f"{timing.seconds:.2f}",
        ]
        print_row([*cells, f"{timing.peak_mib:.0f}", f"{joined.seconds / timing.seconds:.1f}"])


def time_readers(datasets: Datasets, runs: int) -> None:
    print_header("reading", ["Input", "MB", "s", "ns a byte"])
    for name, path in [
        ("FIMI", datasets.get_path("retail-5M")),
        ("CSV", datasets.get_named_csv_path("retail-1M")),
    ]:
        seconds = measure_best(runs, [KDCI, "mine", str(path), "1.0"]).seconds
        n_bytes = path.stat().st_size
        print_row(
            [name, f"{n_bytes / 1e6:.0f}", f"{seconds:.2f}", f"{1e9 * seconds / n_bytes:.1f}"]
        )


def time_writers(datasets: Datasets, runs: int) -> None:
    header = ["Results", "Format", "MB", "s", "ns a byte", "Over fimi"]
    print_header("writing to a file", header)
    for name, arguments in [
        ("itemsets", ["mine", str(datasets.get_path("retail")), "4"]),
        ("rules", ["rules", str(datasets.get_path("retail")), "-s", "6", *RULE_OPTIONS]),
    ]:
        costs = []
        for format_ in ("fimi", "spmf", "csv", "jsonl", "parquet"):
            with tempfile.TemporaryDirectory() as directory:
                out = Path(directory, f"out.{format_}")
                seconds = measure_best(runs, [KDCI, *arguments, "-o", str(out)]).seconds
                sizes = {format_: out.stat().st_size}
                if format_ == "parquet":
                    sizes["parquet, before compression"] = get_uncompressed_size(out)
            for label, n_bytes in sizes.items():
                costs.append(1e9 * seconds / n_bytes)
                cells = [name, label, f"{n_bytes / 1e6:.0f}", f"{seconds:.2f}", f"{costs[-1]:.2f}"]
                print_row([*cells, f"{costs[-1] / costs[0]:.1f}"])


def get_uncompressed_size(path: Path) -> int:
    metadata = pq.read_metadata(path)
    return sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))


def time_top(datasets: Datasets, runs: int) -> None:
    print_header("--top 1000", ["Dataset", "Final count", "s", "At that count, s", "Ratio"])
    for name in ("chess", "census", "retail", "T40I10D100K", "many-items", "retail-5M"):
        command = [KDCI, "mine", str(datasets.get_path(name))]
        best = measure_best(runs, [*command, "--top", "1000"])
        count = best.stdout.split()[-1].strip("()")
        seconds = measure_best(runs, [*command, count]).seconds
        cells = [name, f"{int(count):,}", f"{best.seconds:.2f}", f"{seconds:.2f}"]
        print_row([*cells, f"{best.seconds / seconds:.1f}"])


def time_recommend(datasets: Datasets, runs: int) -> None:
    print_header("recommend", ["Dataset", "Carts and rules", "s"])
    for name, count in [("T10I4D100K", "30"), ("census", "90000")]:
        with tempfile.TemporaryDirectory() as directory:
            data, rules = str(datasets.get_path(name)), f"{directory}/rules.csv"
            options = ["-s", count, *RULE_OPTIONS, "--top", "100000", "-o", rules]
            measure_best(1, [KDCI, "rules", data, *options])
            timing = measure_best(runs, [KDCI, "recommend", rules, data, "-o", os.devnull])
        print_row([name, timing.stderr.split(", ", 1)[1].split(":")[0], f"{timing.seconds:.2f}"])


@benchmark
def main(datasets: Datasets, runs: int) -> None:
    """Time whole processes."""
    for table in (time_order_lines, time_readers, time_writers, time_top, time_recommend):
        table(datasets, runs)


if __name__ == "__main__":
    main()
