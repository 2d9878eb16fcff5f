"""Measures the speedup of each level-wise optimisation by disabling it."""

import time

from benchmarks.data import Datasets
from benchmarks.table import benchmark, print_header, print_row
from benchmarks.workloads import TABLES
from kdci.analyses.itemsets import ItemsetAnalysis
from kdci.pipeline import run_analysis
from kdci.readers.input_file import open_input
from kdci.runtime.budget import get_process_budget
from kdci.runtime.resources import Resources
from kdci.runtime.tuning import Tuning

DISABLING_BIAS = 1e18
ABLATIONS = {
    # Projections are stored in the prefix cache, so disabling it disables them too.
    "Prefix cache and projection": Tuning(caches_prefixes=False, projection_bias=0),
    "Projection": Tuning(projection_bias=0),
    "Column pruning": Tuning(pruning_bias=DISABLING_BIAS),
    "Identical segments": Tuning(reorders=False),
    "Key patterns": Tuning(key_patterns=False),
    "Direct pair counts": Tuning(root_list_bias=DISABLING_BIAS),
}


def time_mining(data: str, min_count: int, tuning: Tuning) -> float:
    analysis = ItemsetAnalysis.parse({"support": min_count, "strategy": "level-wise"})
    resources = Resources(get_process_budget(None), tuning=tuning)
    started = time.perf_counter()
    with open_input(data) as input_file:
        run_analysis(
            analysis, input_file.create_source(analysis.config, resources), None, resources
        )
    return time.perf_counter() - started


@benchmark
def main(datasets: Datasets, runs: int) -> None:
    """Time counting only, and print the slowdown with each optimisation disabled."""
    print_header("level-wise", ["Dataset", "Count", "With all, s", *ABLATIONS])
    for workload in TABLES["level-wise"]:
        data = str(datasets.get_path(workload.dataset))
        # Interleaved, so that cold caches and system load affect all variants equally.
        rounds = [
            [
                time_mining(data, workload.min_count, tuning)
                for tuning in (Tuning(), *ABLATIONS.values())
            ]
            for _ in range(runs)
        ]
        baseline, *others = map(min, zip(*rounds, strict=True))
        cells = [workload.dataset, f"{workload.min_count:,}", f"{baseline:.2f}"]
        print_row(cells + [f"{seconds / baseline:.1f}" for seconds in others])


if __name__ == "__main__":
    main()
