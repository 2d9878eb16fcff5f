"""Shared benchmark utilities: options, timing and Markdown output."""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any

import click

from benchmarks.data import KDCI, Datasets
from benchmarks.process import Timing, measure
from benchmarks.workloads import Workload


def benchmark(command: Callable[..., None]) -> click.Command:
    """Wrap `command` in a click command that passes it `datasets` and `runs`."""

    @click.command()
    @click.option("--public", type=Path, default="datasets/fimi", help="The public FIMI files.")
    @click.option("--generated", type=Path, default="datasets/generated", help="Generated data.")
    @click.option("--runs", default=3, help="Take the best of this many runs.")
    @wraps(command)
    def with_datasets(public: Path, generated: Path, **options: Any) -> None:
        command(datasets=Datasets(public, generated), **options)

    return with_datasets


def measure_best(
    n_runs: int, command: list[str], environment: Mapping[str, str] | None = None
) -> Timing:
    timings = [measure(command, environment=environment) for _ in range(n_runs)]
    if not all(timings):
        raise click.ClickException(f"{' '.join(command)} failed")
    return min(timing for timing in timings if timing)


def time_call[T](call: Callable[[], T], n_runs: int) -> tuple[float, T]:
    """Return the best time, excluding deallocation of the result, and the last result."""
    times: list[float] = []
    while True:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
        if len(times) == n_runs:
            return min(times), result
        del result


def build_kdci_command(workload: Workload, datasets: Datasets) -> list[str]:
    return [
        KDCI,
        *workload.get_arguments(str(datasets.get_path(workload.dataset))),
        "-o",
        os.devnull,
    ]


def parse_result_count(timing: Timing) -> int:
    """Return the result count in kdci's summary line."""
    return int(re.findall(r"([\d,]+) (?:itemset|rule)", timing.stderr)[-1].replace(",", ""))


def print_row(cells: Iterable[str]) -> None:
    click.echo(f"| {' | '.join(cells)} |")


def print_header(title: str, cells: list[str]) -> None:
    click.echo(f"\n{title}\n")
    print_row(cells)
    print_row(["---"] * len(cells))
