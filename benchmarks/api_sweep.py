"""Times every Python entry point at three sizes, to detect superlinear scaling."""

import pickle
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import click
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse

import kdci
from benchmarks.cli_sweep import ITEMSET_COUNTS, RULE_COUNTS, SIZES
from benchmarks.data import Datasets
from benchmarks.fixtures import Fixtures
from benchmarks.table import benchmark, print_header, print_row, time_call
from kdci import mlxtend

Calls = dict[str, Callable[[], Any]]
N_LOOKUPS = 1000


def exhaust_iterable(iterable: Iterable[Any]) -> None:
    deque(iterable, 0)


def get_input_calls(fixtures: Fixtures) -> Calls:
    baskets = partial(kdci.mine, support=0.001)
    lines = partial(baskets, transaction="order", item="sku")
    flags = partial(kdci.mine, support=0.01)
    table = partial(kdci.mine, support=0.05, layout="table", bins={"age": 4})
    lists, matrix = pa.table(fixtures.lists), fixtures.flags.to_numpy().copy()
    return {
        "a path": partial(baskets, fixtures.get_path("baskets.dat")),
        "lists of int": partial(baskets, fixtures.numbers),
        "lists of str": partial(baskets, fixtures.names),
        "sets": partial(baskets, [*map(set, fixtures.numbers)]),
        "a generator": lambda: baskets(row for row in fixtures.names),
        "a Series of lists": partial(baskets, fixtures.lists["items"]),
        "a Series of arrays": partial(baskets, lists.to_pandas()["items"]),
        "lists in pandas": partial(baskets, fixtures.lists),
        "lists in Arrow": partial(baskets, lists),
        "lists in polars": partial(baskets, pl.from_arrow(lists)),
        "order lines in pandas": partial(lines, fixtures.lines),
        "order lines as objects": partial(lines, fixtures.lines.astype(object)),
        "order lines as categories": partial(lines, fixtures.lines.astype("category")),
        "order lines in polars": partial(lines, pl.from_pandas(fixtures.lines)),
        "a table in pandas": partial(table, fixtures.survey),
        "a table in polars": partial(table, pl.from_pandas(fixtures.survey)),
        "one-hot in pandas": partial(flags, fixtures.flags),
        "one-hot as 0 and 1": partial(flags, fixtures.flags.astype("int8")),
        "one-hot, sparse in pandas": partial(flags, fixtures.flags.astype(pd.SparseDtype(bool))),
        "one-hot in polars": partial(flags, pl.from_pandas(fixtures.flags)),
        "numpy": partial(flags, matrix),
        "scipy": partial(flags, scipy.sparse.csr_matrix(matrix)),
        "kitems": partial(kdci.kitems, fixtures.numbers, 3, 0.001),
        "rules": partial(kdci.rules, fixtures.numbers, 0.001, 0.9, max_rhs=1),
        "count": partial(kdci.count, fixtures.numbers, 0.001),
        "mlxtend.apriori": partial(mlxtend.apriori, fixtures.flags, 0.01),
        "mlxtend.fpmax": partial(mlxtend.fpmax, fixtures.flags, 0.01),
    }


def get_result_calls(results: kdci.Itemsets | kdci.Rules, directory: str) -> Calls:
    return {
        "iterating": partial(exhaust_iterable, results),
        "a mask": lambda: results[results.lengths > 2],
        "repr": partial(repr, results),
        "to_arrow": results.to_arrow,
        "to_pandas": results.to_pandas,
        "pickling": lambda: pickle.loads(pickle.dumps(results)),
        "write .txt": partial(results.write, f"{directory}/out.txt"),
        "write .parquet": partial(results.write, f"{directory}/out.parquet"),
        "write .html": partial(results.write, f"{directory}/out.html"),
    }


def get_itemset_calls(rows: list[list[int]], count: int, directory: str) -> Calls:
    itemsets = kdci.mine(rows, count)
    sample = [items for items, _ in itemsets[:: len(itemsets) // N_LOOKUPS]]
    return {
        "mine": partial(kdci.mine, rows, count),
        "mine_batches": lambda: exhaust_iterable(kdci.mine_batches(rows, count)),
        "count_of, 1,000 times": lambda: exhaust_iterable(map(itemsets.count_of, sample)),
        **get_result_calls(itemsets, directory),
    }


def get_rule_calls(rows: list[list[int]], count: int, directory: str) -> Calls:
    rules = kdci.rules(rows, count, 0.5, max_rhs=1)
    return {
        "rules": partial(kdci.rules, rows, count, 0.5, max_rhs=1),
        "rules_batches": lambda: exhaust_iterable(kdci.rules_batches(rows, count, 0.5, max_rhs=1)),
        "recommend, 1,000 times": lambda: exhaust_iterable(map(rules.recommend, rows[:N_LOOKUPS])),
        **get_result_calls(rules, directory),
    }


def print_table(title: str, sizes: Iterable[int], by_size: Iterable[Calls], only: str) -> None:
    """Print the timings. Each call runs once, since a second run would hit warm caches."""
    columns = [
        {name: time_call(call, 1)[0] for name, call in calls.items() if re.search(only, name)}
        for calls in by_size
    ]
    print_header(title, ["Call", *(f"{size:,}, s" for size in sizes)])
    for name in columns[0]:
        print_row([name, *(f"{seconds[name]:.3f}" for seconds in columns)])


@benchmark
@click.option("--only", default="", help="Run only the calls that match this pattern.")
def main(datasets: Datasets, runs: int, only: str) -> None:
    """Time calls at increasing input sizes, and then at increasing result sizes."""
    print_table(
        "transactions",
        SIZES,
        (get_input_calls(Fixtures(datasets.directory, n)) for n in SIZES),
        only,
    )
    rows = Fixtures(datasets.directory, SIZES[1]).numbers
    with tempfile.TemporaryDirectory() as directory:
        for calls, counts in ((get_itemset_calls, ITEMSET_COUNTS), (get_rule_calls, RULE_COUNTS)):
            print_table("minimum counts", counts, (calls(rows, n, directory) for n in counts), only)


if __name__ == "__main__":
    main()
