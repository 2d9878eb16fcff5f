"""Prints Markdown tables of kdci against the fastest peer on PATH, and checks result counts."""

from statistics import geometric_mean

import click

from benchmarks.data import Datasets, MissingDataError
from benchmarks.peers import Peer, find_peers
from benchmarks.process import Timing, measure
from benchmarks.table import (
    benchmark,
    build_kdci_command,
    measure_best,
    parse_result_count,
    print_header,
    print_row,
)
from benchmarks.workloads import TABLES, Workload

# A peer's timeout, as a multiple of the best time so far.
TIMEOUT_FACTOR = 1.3
TIMEOUT_SECONDS = 40.0
MAX_REPEATED_SECONDS = 3.0
TOLERANCE = 0.001
HEADER = ["Dataset", "Count", "Results", "kdci, s", "MiB", "Fastest peer", "s", "MiB"]
RATIOS = ["Ratio", "On one thread"]


def find_fastest_peer(peers: list[Peer], expected: int) -> tuple[Peer, Timing] | None:
    """Return the fastest peer within TOLERANCE of `expected`. One must match it exactly."""
    finished: list[tuple[Peer, Timing]] = []
    timeout, is_confirmed = TIMEOUT_SECONDS, False
    for peer in peers:
        if timing := measure(peer.command, timeout if is_confirmed else TIMEOUT_SECONDS):
            actual = peer.parse_result_count(timing)
            if abs(actual - expected) <= 1 + expected * TOLERANCE:
                finished.append((peer, timing))
                timeout = min(timeout, TIMEOUT_FACTOR * timing.seconds)
            is_confirmed |= actual == expected
            if actual != expected:
                click.echo(
                    f"{' '.join(peer.command)} finds {actual}, and kdci {expected}", err=True
                )
    if finished and not is_confirmed:
        raise click.ClickException("no peer agrees with kdci")
    return min(finished, key=lambda entry: entry[1].seconds, default=None)


def run_row(workload: Workload, datasets: Datasets, n_runs: int, all_peers: bool) -> list[float]:
    """Print the row, and return its ratios."""
    command = build_kdci_command(workload, datasets)
    kdci = measure_best(n_runs, command)
    timings = [kdci, measure_best(n_runs, [*command, "--threads", "1"])]
    name = workload.dataset + (f", k = {workload.k}" if workload.k else "")
    cells = [name, f"{workload.min_count:,}", f"{parse_result_count(kdci):,}"]
    cells += [f"{kdci.seconds:.2f}", f"{kdci.peak_mib:.0f}"]
    peers = find_peers(workload, str(datasets.get_path(workload.dataset)))
    if not all_peers:
        peers = [peer for peer in peers if peer.name == workload.peer] or peers
    best = find_fastest_peer(peers, parse_result_count(kdci))
    if best is None:
        print_row([*cells, "none"])
        return []
    peer, timing = best
    if n_runs > 1 and timing.seconds < MAX_REPEATED_SECONDS:
        timing = min(timing, measure_best(n_runs - 1, peer.command))
    ratios = [timing.seconds / run_timing.seconds for run_timing in timings]
    cells += [peer.name, f"{timing.seconds:.2f}", f"{timing.peak_mib:.0f}"]
    print_row(cells + [f"{ratio:.1f}" for ratio in ratios])
    return ratios


@benchmark
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--only", help="Run only the rows of this dataset.")
@click.option("--all-peers", is_flag=True, help="Run every peer, not only the fastest known one.")
def main(
    datasets: Datasets, runs: int, tables: tuple[str, ...], only: str | None, all_peers: bool
) -> None:
    """Time whole processes that write their results to /dev/null."""
    for table in tables or ["all"]:
        print_header(table, HEADER + RATIOS)
        all_ratios = []
        for workload in TABLES[table]:
            try:
                if only in (None, workload.dataset):
                    all_ratios.append(run_row(workload, datasets, runs, all_peers))
            except MissingDataError as error:
                click.echo(f"skipped: {error}", err=True)
        if all_ratios := [row for row in all_ratios if row]:
            means = [f"{geometric_mean(column):.1f}" for column in zip(*all_ratios, strict=True)]
            print_row(["Geometric mean", *[""] * (len(HEADER) - 1), *means])


if __name__ == "__main__":
    main()
