"""Prints the CPU time of each step at 1, 2 and 16 threads, and its serial fraction."""

import json
import tempfile
from collections import Counter

import click

from benchmarks.data import Datasets
from benchmarks.table import benchmark, build_kdci_command, measure_best, print_header, print_row
from benchmarks.workloads import TABLES

THREAD_COUNTS = (1, 2, 16)
MIN_STEP_FRACTION = 0.05  # of the CPU time; shorter steps count only in the total
TOTAL = "all steps"


def measure_steps(command: list[str], n_threads: int) -> tuple[Counter[str], Counter[str]]:
    """Return the elapsed and the CPU seconds of each step, and of them all."""
    with tempfile.NamedTemporaryFile() as file:
        measure_best(1, [*command, "--threads", str(n_threads), "--stats", file.name])
        with open(file.name) as stats:
            steps = json.load(stats)["steps"]
    elapsed: Counter[str] = Counter()
    cpu: Counter[str] = Counter()
    for step in steps:
        for name in (step["step"], TOTAL):
            elapsed[name] += step["seconds"]
            cpu[name] += step["cpu_seconds"]
    return elapsed, cpu


@benchmark
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(datasets: Datasets, runs: int, tables: tuple[str, ...]) -> None:
    """The serial fraction is the part of the CPU time at 2 threads during which a core is idle."""
    header = ["Dataset", "Step", *(f"CPU s at {count}" for count in THREAD_COUNTS), "Serial"]
    for table in tables or ["long"]:
        print_header(table, header)
        for workload in TABLES[table]:
            command = build_kdci_command(workload, datasets)
            timings = [
                min((measure_steps(command, count) for _ in range(runs)), key=lambda t: t[0][TOTAL])
                for count in THREAD_COUNTS
            ]
            elapsed, cpu = timings[1]
            for name in sorted(cpu, key=TOTAL.__eq__):
                if cpu[name] >= MIN_STEP_FRACTION * cpu[TOTAL]:
                    serial_fraction = max(2 * elapsed[name] / cpu[name] - 1, 0)
                    cells = [f"{cpu_times[name]:.2f}" for _, cpu_times in timings]
                    print_row([workload.dataset, name, *cells, f"{serial_fraction:.0%}"])


if __name__ == "__main__":
    main()
