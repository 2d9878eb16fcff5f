"""Measures the slowdown on files larger than the memory budget, and scaling with file size."""

import json
import tempfile
from pathlib import Path

import click

from benchmarks.data import Datasets
from benchmarks.table import (
    benchmark,
    build_kdci_command,
    measure_best,
    parse_result_count,
    print_header,
    print_row,
)
from benchmarks.workloads import LARGER_THAN_MEMORY

HEADER = ["Dataset", "GB", "Count", "Results", "Unlimited, s", "MiB", "Within, s", "MiB"]


@benchmark
@click.option("--memory", default="256M")
def main(datasets: Datasets, runs: int, memory: str) -> None:
    """Time kdci with and without a budget. The datasets take 12 GB of disk."""
    print_header(f"--memory {memory}", [*HEADER, "Slowdown", "Steps after the first scan"])
    for workload in LARGER_THAN_MEMORY:
        command = build_kdci_command(workload, datasets)
        unlimited = measure_best(runs, [*command, "--memory", "1T"])
        with tempfile.TemporaryDirectory() as directory:
            stats = Path(directory, "stats.json")
            limited = measure_best(runs, [*command, "--memory", memory, "--stats", str(stats)])
            steps = dict.fromkeys(step["step"] for step in json.loads(stats.read_text())["steps"])
        if limited.stdout != unlimited.stdout:
            raise click.ClickException(f"the histograms of {workload.dataset} differ")
        cells = [
            workload.dataset,
            f"{datasets.get_path(workload.dataset).stat().st_size / 1e9:.1f}",
        ]
        cells += [f"{workload.min_count:,}", f"{parse_result_count(unlimited):,}"]
        for timing in (unlimited, limited):
            cells += [f"{timing.seconds:.1f}", f"{timing.peak_mib:.0f}"]
        main_steps = [
            step
            for step in steps
            if step not in ("first scan", "vertical representation", "choice")
        ]
        print_row([*cells, f"{limited.seconds / unlimited.seconds:.1f}", ", ".join(main_steps)])


if __name__ == "__main__":
    main()
