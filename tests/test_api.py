"""The Python API."""

import os
import pickle
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import kdci
from benchmarks.process import measure
from tests import harness
from tests.oracle import format_itemset, generate_random_rows, to_fimi_text

ROWS = [[int(item) for item in row] for row in generate_random_rows(1, 300, 12, 0.3, n_patterns=2)]
TEXT = to_fimi_text([list(map(str, row)) for row in ROWS])
ORDER_COLUMNS = {
    "order": [n for n, row in enumerate(ROWS) for _ in row],
    "sku": [i for row in ROWS for i in row],
}
ORDER_LINES = {"transaction": "order", "item": "sku"}
ONE_HOT = np.array([[item in row for item in range(12)] for row in ROWS])
DENSE_ROWS = [row.split() for row in harness.make_dense_text(60).splitlines()]

# name: (data factory, options). Every item is an int.
INPUT_TYPES = {
    "lists": (lambda: ROWS, {}),
    "sets": (lambda: tuple(map(frozenset, ROWS)), {}),
    "generators": (lambda: (iter(row) for row in ROWS), {}),
    "generators, by KPS": (lambda: [iter(row) for row in ROWS], {"strategy": "kps"}),
    "missing values": (lambda: [[*row, None, np.nan, pd.NA] for row in ROWS], {}),
    "numpy rows": (lambda: [np.array(row, float) for row in ROWS], {}),
    "series": (lambda: pd.Series(ROWS), {}),
    "pandas lists": (lambda: pd.DataFrame({"id": range(300), "basket": ROWS}), {}),
    "pandas order lines": (
        lambda: pd.DataFrame(ORDER_COLUMNS).sample(frac=1, random_state=0),
        ORDER_LINES,
    ),
    "pandas index": (
        lambda: pd.DataFrame(ORDER_COLUMNS).astype("category").set_index("order"),
        ORDER_LINES,
    ),
    "pandas padded": (
        lambda: pd.DataFrame([[*row, *[None] * 12][:12] for row in ROWS]),
        {"layout": "baskets"},
    ),
    "pandas one-hot": (lambda: pd.DataFrame(ONE_HOT), {}),
    "pandas 0 and 1": (lambda: pd.DataFrame(ONE_HOT * 1), {}),
    "pandas sparse": (lambda: pd.DataFrame(ONE_HOT).astype(pd.SparseDtype(bool, False)), {}),
    "polars order lines": (lambda: pl.DataFrame(ORDER_COLUMNS), ORDER_LINES),
    "polars lists": (lambda: pl.DataFrame({"basket": ROWS}), {}),
    "polars series": (lambda: pl.Series(ROWS), {}),
    "arrow order lines": (lambda: pa.table(ORDER_COLUMNS), ORDER_LINES),
    "arrow lists": (lambda: pa.array([[0], *ROWS])[1:], {}),
    "numpy": (lambda: ONE_HOT, {}),
    "numpy by column": (lambda: np.asfortranarray(ONE_HOT, np.int8), {}),
    "scipy": (lambda: scipy.sparse.csr_array(ONE_HOT), {}),
    "scipy by column": (lambda: scipy.sparse.csc_matrix(ONE_HOT * 1.0), {}),
}


def format_result(itemsets):
    return sorted(format_itemset(map(str, items), count) for items, count in itemsets)


@pytest.fixture(scope="module")
def cli_lines():
    return sorted(harness.run_cli("mine", "-", 0.05, text=TEXT).stdout.splitlines())


@pytest.mark.parametrize("input_type", INPUT_TYPES)
def test_input_type_matches_cli_output(input_type, cli_lines):
    make_data, options = INPUT_TYPES[input_type]
    result = kdci.kitems(make_data(), range(1, 13), 0.05, **options)
    assert format_result(result) == cli_lines
    assert {type(item) for items, _ in result for item in items} == {int}


@pytest.mark.parametrize("make_data", [pd.DataFrame, pl.DataFrame, pa.table])
def test_table_and_one_hot_frames(make_data, tmp_path):
    columns = {"drink": ["tea", None, "tea", "007"], "age": [20, 30, 40, 50]}
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
    from_frame, from_file = (
        kdci.mine(d, 1, bins={"age": 2}) for d in (make_data(columns), tmp_path / "table.csv")
    )
    assert list(from_frame) == list(from_file)
    assert from_frame.count_of(["drink=tea", "age=[40,50]"]) == 1
    one_hot = make_data({"tea": [True, False, True], "jam": [True, False, False]})
    assert dict(kdci.mine(one_hot, 0.5, min_length=0)) == {(): 3, ("tea",): 2}


def test_labels_preserve_types():
    result = kdci.mine([["007", 7, -1, 2**70, "x"]], 1, min_length=5)
    assert list(result) == [((7, 2**70, -1, "007", "x"), 1)]
    assert result.to_arrow()["items"].to_pylist() == [["7", str(2**70), "-1", "007", "x"]]
    assert kdci.mine(ONE_HOT[:, :2], 1, columns=["tea", 5]).labels == [5, "tea"]
    assert kdci.mine(pl.DataFrame({"items": [["1", "b"]]}), 1).labels == ["1", "b"]


def test_database_cursor_is_read_on_calling_thread():
    cursor = sqlite3.connect(":memory:").execute("select 'a', 'b' union all select 'a', null")
    assert dict(kdci.mine(cursor, 2)) == {("a",): 2}


def test_support_and_option_parsing(tmp_path):
    rows = [["a"]] * 7 + [["b"]] * 93
    assert [len(kdci.mine(rows, s)) for s in (0.07, 8, 1, 1.0, "7%", Fraction(8, 100))] == [
        2,
        1,
        2,
        0,
        2,
        1,
    ]
    (tmp_path / "data").write_text(TEXT)
    result = kdci.mine(tmp_path / "data", top=5, closed=True, with_=3, without=[1, 2], memory="64M")
    options = ["--top", 5, "--closed", "--with", 3, "--without", 1, "--without", 2]
    assert format_result(result) == sorted(
        harness.run_cli("mine", "-", *options, text=TEXT).stdout.splitlines()
    )
    assert kdci.count([range(80)], 1) == 2**80 - 1


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (["tea jam", "tea"], {}, kdci.DataError, "transaction 1: .* not the text 'tea jam'; split"),
        ([["a"], [1.5]], {}, kdci.DataError, "transaction 2: an item must be a str or an int"),
        ([[True, False]], {}, kdci.DataError, "one-hot"),
        ([["a\0"]], {}, kdci.DataError, "NUL"),
        ([1, 2], {}, kdci.DataError, "not of type int"),
        ({"a": [1]}, {}, kdci.DataError, "not a dict"),
        (np.array([[0, 2]]), {}, kdci.DataError, "2 in the column '1' is neither"),
        (pd.DataFrame(ORDER_COLUMNS), {}, kdci.UsageError, "transaction='order', item='sku'"),
        (pl.Series(["a b"]), {}, kdci.DataError, "must contain lists"),
        ("no such file", {}, kdci.DataError, "No such file"),
        (ROWS, {"max_lenght": 2}, kdci.UsageError, "did you mean 'max_length'"),
        (ROWS, {"top": 0}, kdci.UsageError, "top=0"),
        (ROWS, {"strategy": "kps"}, kdci.UsageError, "level-wise"),
        (ROWS, {"memory": "1M"}, kdci.UsageError, "the minimum is"),
        (ROWS, ORDER_LINES, kdci.UsageError, "has no columns"),
    ],
)
def test_invalid_input_raises_error(data, options, error, message):
    with pytest.raises(error, match=message):
        kdci.mine(data, 1, **options)


def test_itemset_result_interface():
    result = kdci.mine(ROWS, 20, sort="count")
    entries = list(result)
    assert [result[0], result[-1]] == [entries[0], entries[-1]]
    assert list(result[2:9:3]) == entries[2:9:3] == list(result[[2, 5, 8]])
    assert list(result[result.lengths == 2]) == [entry for entry in entries if len(entry[0]) == 2]
    assert (
        result.counts.tolist()
        == [count for _, count in entries]
        == (result.supports * 300).round().tolist()
    )
    assert [result.labels[i] for i in result.items[result.offsets[-2] :]] == list(entries[-1][0])
    assert all(result.count_of(items[::-1]) == count for items, count in entries)
    assert range(12) not in result
    assert ["other"] not in result
    with pytest.raises(IndexError):
        result[len(result)]
    assert list(pickle.loads(pickle.dumps(result))) == entries
    frame = result.to_pandas()
    assert list(zip(map(tuple, frame["items"]), frame["count"], strict=True)) == entries
    assert (
        repr(result).splitlines()[0]
        == f"{len(entries)} itemsets in 300 transactions, minimum count 20"
    )
    assert len(repr(result).splitlines()) == 13
    assert "&lt;b&gt;" in kdci.mine([["<b>"]], 1)._repr_html_()
    empty = kdci.mine([], 1)
    assert (len(empty), list(empty[[]]), len(empty.to_pandas())) == (0, [], 0)


@pytest.mark.parametrize("name", ["out.txt", "out.csv", "out.jsonl.gz", "out.parquet"])
def test_write_matches_cli_bytes(name, tmp_path):
    for command, result in [
        ("mine", kdci.mine(ROWS, 20, sort="count")),
        ("rules", kdci.rules(ROWS, 20, sort="count")),
    ]:
        harness.run_cli(command, "-", "-s", 20, "--sort", "count", "-o", tmp_path / name, text=TEXT)
        expected = (tmp_path / name).read_bytes()
        result.write(tmp_path / name)
        assert (tmp_path / name).read_bytes() == expected


def test_rule_result_interface():
    rules = kdci.rules([["tea", "jam"], ["tea", "jam"], ["tea"], ["rye"]], 2, 0.7)
    assert list(rules) == [(("jam",), ("tea",), 2, 2, 3, 0.5, 1.0, 4 / 3)]
    assert rules.measure("conviction").tolist() == [np.inf] == rules.to_pandas().conviction.tolist()
    assert pickle.loads(pickle.dumps(rules)).recommend(["jam", "x"]) == [("tea", rules[0])]
    assert rules.recommend(["jam", "tea"]) == rules.recommend([]) == []
    assert len(rules[rules.lift > 2]) == 0


def test_batches_concatenate_to_full_result():
    rows = [row.split() for row in harness.make_dense_text(17).splitlines()]
    batches = list(kdci.mine_batches(rows, 1, memory="16M"))
    assert len(batches) > 3
    assert [entry for batch in batches for entry in batch] == list(kdci.mine(rows, 1))
    assert [r for batch in kdci.rules_batches(ROWS, 9) for r in batch] == list(kdci.rules(ROWS, 9))
    with pytest.raises(kdci.DataError):
        next(kdci.kitems_batches(["text"], 2, 1))


def wait_for_threads(n_threads):
    deadline = time.monotonic() + harness.TIMEOUT
    while threading.active_count() > n_threads:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_discarding_batch_iterator_stops_search():
    n_threads = threading.active_count()
    assert len(next(kdci.mine_batches(DENSE_ROWS, 1))) > 0
    wait_for_threads(n_threads)


def test_sigint_stops_worker_threads():
    n_threads = threading.active_count()
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        kdci.count(DENSE_ROWS, 1)
    wait_for_threads(n_threads)


def test_concurrent_calls_return_same_result(cli_lines):
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda _: format_result(kdci.mine(ROWS, 0.05)), range(24))
    assert list(results) == [cli_lines] * 24


@pytest.mark.parametrize(
    "rows", ["[range(60)]", "[[i for i in range(60) if i != n] for n in range(60)]"]
)
@pytest.mark.peak_memory
def test_oversized_result_raises_within_memory_budget(rows):
    setup_code = "import kdci, sys; kdci.mine([[1]], 1); assert 'pandas' not in sys.modules\n"
    call = f"try: kdci.mine({rows}, 1, max_length=9, memory='64M')\n"
    call += "except kdci.BudgetError as error: print(error)"
    before, after = (
        measure([sys.executable, "-c", code]) for code in (setup_code, setup_code + call)
    )
    assert "mine_batches" in after.stdout
    assert after.peak_mib - before.peak_mib <= 64


def test_integer_labels_round_trip_at_boundaries():
    boundaries = [
        boundary + offset for boundary in (1, 10, 2**26, 10**8, 2**32, 2**63) for offset in (-1, 0)
    ]
    numbers = sorted({*boundaries, *(-value for value in boundaries)})
    assert sorted(kdci.mine([numbers, ["x"]], 1, max_length=1, without="x").labels) == numbers
