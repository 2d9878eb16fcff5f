"""Times Python API calls against pyfim, rusket and mlxtend."""

import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import click
import numpy as np
import pandas as pd
import scipy.sparse
from mlxtend import frequent_patterns

import kdci
from benchmarks.data import Datasets
from benchmarks.table import benchmark, print_header, print_row, time_call
from kdci import mlxtend as adapter

WORKLOADS = [("retail", 5), ("chess", 1_600), ("T10I4D100K", 10)]
# mlxtend takes minutes on retail at 5.
ADAPTER_WORKLOADS = [("retail", 100), ("chess", 1_600), ("T10I4D100K", 10)]


def time_and_count(call: Callable[[], Any], runs: int) -> tuple[float, int]:
    """Return the best time and the number of results."""
    best, result = time_call(call, runs)
    return best, len(result)


def to_one_hot(rows: list[list[int]]) -> Any:
    ends = np.cumsum([0, *map(len, rows)])
    return scipy.sparse.csr_matrix((np.ones(ends[-1], bool), np.concatenate(rows), ends))


def get_peer_calls(rows: list[list[int]], count: int) -> dict[str, Callable[[], Any]]:
    """Return a call for each installed peer, with `rows` in its native input format."""
    calls: dict[str, Callable[[], Any]] = {}
    if find_spec("fim"):
        import fim

        calls["pyfim"] = partial(fim.fpgrowth, rows, supp=-count)
    if find_spec("rusket"):
        import rusket

        calls["rusket"] = partial(rusket.fpgrowth, to_one_hot(rows), (count - 0.5) / len(rows))
    return calls


def mine_to_pandas(rows: list[list[int]], count: int) -> Any:
    return kdci.mine(rows, count).to_pandas()


@benchmark
def main(datasets: Datasets, runs: int) -> None:
    """Time the call alone, from data that is already loaded."""
    header = ["Dataset", "Count", "Itemsets", "kdci, s", "With to_pandas, s", "Fastest peer", "s"]
    print_header("from lists", [*header, "Ratio", "With to_pandas"])
    for name, count in WORKLOADS:
        rows = datasets.load_rows(name)
        calls: dict[str, Callable[[], Any]] = {
            "kdci": partial(kdci.mine, rows, count),
            "to_pandas": partial(mine_to_pandas, rows, count),
            **get_peer_calls(rows, count),
        }
        # Interleaved, so that cold caches and system load affect all libraries equally.
        rounds = [
            {name: time_and_count(call, 1) for name, call in calls.items()} for _ in range(runs)
        ]
        bests = {name: min(timings[name] for timings in rounds) for name in calls}
        (kdci_seconds, n_results), (pandas_seconds, _) = bests.pop("kdci"), bests.pop("to_pandas")
        cells = [
            name,
            f"{count:,}",
            f"{n_results:,}",
            f"{kdci_seconds:.3f}",
            f"{pandas_seconds:.3f}",
        ]
        if bests:
            peer = min(bests, key=bests.__getitem__)
            best, n_peer_results = bests[peer]
            if n_peer_results != n_results:
                click.echo(f"{peer} finds {n_peer_results}, and kdci {n_results}", err=True)
            cells += [
                peer,
                f"{best:.2f}",
                f"{best / kdci_seconds:.1f}",
                f"{best / pandas_seconds:.1f}",
            ]
        print_row(cells)

    header = ["Dataset", "Count", "Itemsets", "kdci, s", "mlxtend, s", "Ratio"]
    print_header("the adapter's fpgrowth", header)
    for name, count in ADAPTER_WORKLOADS:
        frame = pd.DataFrame(to_one_hot(datasets.load_rows(name)).toarray())
        support = (count - 0.5) / len(frame)
        kdci_seconds, n_results = time_and_count(partial(adapter.fpgrowth, frame, support), runs)
        peer_seconds, _ = time_and_count(partial(frequent_patterns.fpgrowth, frame, support), 1)
        cells = [name, f"{count:,}", f"{n_results:,}", f"{kdci_seconds:.2f}", f"{peer_seconds:.1f}"]
        print_row([*cells, f"{peer_seconds / kdci_seconds:.0f}"])

    small = partial(kdci.mine, datasets.load_rows("retail")[1:11], 2)
    milliseconds = 1e3 * np.median(timeit.repeat(small, number=1, repeat=500))
    click.echo(f"\nA call on ten transactions: {milliseconds:.2f} ms")


if __name__ == "__main__":
    main()
