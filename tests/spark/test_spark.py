"""Results from Spark executor processes match local results. Run with `make test-spark`."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from pyspark.sql import functions as sql

import kdci
from kdci.spark.cluster import open_spark_session
from tests import harness
from tests.oracle import generate_random_rows, to_fimi_text
from tests.test_layouts import LAYOUTS, to_csv_bytes

MASTER = "local-cluster[2,1,2048]"
ROWS = [[*row, "all"] for row in generate_random_rows(1, 3000, 60, 0.06, n_patterns=5)]
ROWS += [["all", *map(str, range(100, 400))]]


@pytest.fixture(scope="module")
def spark():
    with open_spark_session(MASTER) as session:
        session.conf.set("spark.sql.shuffle.partitions", 4)
        yield session


@pytest.fixture(scope="module")
def baskets(spark):
    """ROWS in five partitions: one large, one small and three empty."""
    numbered = [(3 if n % 50 == 0 else 1, row) for n, row in enumerate(ROWS)]
    frame = spark.createDataFrame(numbered, "part int, items array<string>")
    return frame.repartitionById(5, "part").select("items").persist()


def get_sorted_rows(table):
    return sorted(map(str, table.to_pylist()))


def assert_same_rows(frame, local):
    assert get_sorted_rows(frame.toArrow()) == get_sorted_rows(local.to_arrow()) != []


@pytest.mark.parametrize(
    "call",
    [
        partial(kdci.mine, support=8, min_length=0),
        partial(kdci.mine, support=8, closed=True, min_length=0, memory="12M"),
        partial(kdci.mine, support=0.01, maximal=True, without=["3"]),
        partial(kdci.mine, support=5, with_=["7", "all"], min_length=4, max_length=5),
        partial(kdci.mine, support=5, closed=True, with_="7", max_transaction=9),
        partial(kdci.kitems, k=[2, 3], support=30, strategy="kps"),
        partial(kdci.kitems, k=3, support=10, with_="7"),
        partial(kdci.kitems, k=[1, 3], support=10, strategy="vertical"),
        partial(kdci.rules, support=60, confidence=0.5, min_lift=1, max_length=4),
        partial(kdci.rules, support=10, confidence=0.2, lhs="7", max_rhs=1, max_length=3),
    ],
    ids=lambda call: f"{call.func.__name__} {call.keywords}",
)
def test_results_match_local_run(baskets, call):
    assert_same_rows(call(baskets), call(ROWS))


def test_wildcards_and_reported_thresholds(spark):
    rows = [["a", "b", "x1", "y*"]] * 5 + [["a", "x2", "yy"]]
    frame = spark.createDataFrame([(row,) for row in rows], "items array<string>")
    options = {"support": 5 / 6, "confidence": 5 / 6, "without": ["x?", "y*", "z*"]}
    with pytest.warns(UserWarning, match=r"that matches 'z\*'"):
        distributed, local = kdci.rules(frame, **options), kdci.rules(rows, **options)
    assert_same_rows(distributed, local)
    assert len(local) == 2


def test_order_lines_preserve_item_type(spark):
    lines = pd.DataFrame(
        [(n, int(i)) for n, row in enumerate(ROWS) for i in row[:-1] if i != "all"],
        columns=["Order", "sku"],
    )
    call = partial(kdci.mine, support=20, transaction="order", item="sku")
    assert_same_rows(call(spark.createDataFrame(lines)), call(lines))


def test_empty_data_and_empty_results(spark, baskets):
    assert kdci.mine(spark.createDataFrame([], "items array<int>"), 1).count() == 0
    assert kdci.rules(baskets, 5000).count() == 0


def test_job_recovers_from_killed_executor(spark, baskets, tmp_path):
    marker = tmp_path / "killed"

    def kill_once(batches):
        for batch in batches:
            yield batch
            if trigger.exists() and not marker.exists():
                marker.touch()
                executor = os.getppid()
                while "java" not in Path(f"/proc/{executor}/comm").read_text():
                    executor = int(
                        Path(f"/proc/{executor}/stat").read_text().rsplit(")")[-1].split()[1]
                    )
                os.kill(executor, signal.SIGKILL)

    trigger = tmp_path / "armed"
    result = kdci.mine(baskets.mapInArrow(kill_once, baskets.schema), 8, closed=True)
    # Item counting has finished; partitioning and mining are lazy and have not started.
    trigger.touch()
    assert_same_rows(result, kdci.mine(ROWS, 8, closed=True))
    assert marker.exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(kdci.mine, support=5, generators=True), "generators= cannot be distributed"),
        (partial(kdci.mine, support=5, item_separator=","), "item_separator= cannot"),
        (partial(kdci.mine, top=5), "top= without a support cannot"),
        (partial(kdci.rules, support=5, non_redundant=True), "non_redundant= cannot"),
        (partial(kdci.mine, support=5, with_="al"), "did you mean 'all'"),
    ],
)
def test_invalid_options_raise_usage_error(baskets, call, message):
    with pytest.raises(kdci.UsageError, match=message):
        call(baskets)


def test_invalid_data_on_executor_raises_data_error(spark):
    lines = spark.range(2).select(sql.lit(None).cast("int").alias("order"), "id")
    with pytest.raises(kdci.DataError, match="an item without its id"):
        kdci.mine(lines, 1, transaction="order", item="id")
    with pytest.raises(kdci.DataError, match="longer than 64 KiB"):
        kdci.mine(spark.createDataFrame([(["x" * 70_000],)], "items array<string>"), 1)


def assert_spark_matches_local(*args):
    distributed, local = (
        harness.run_cli(*args, *spark_args, timeout=300) for spark_args in (["--spark", MASTER], [])
    )
    assert sorted(distributed.stdout.splitlines()) == sorted(local.stdout.splitlines()) != []


def test_cli_output_matches_local_run(tmp_path):
    (tmp_path / "data").write_text(to_fimi_text(ROWS))
    options = ["--spark", MASTER, "-o", tmp_path / "out.parquet"]
    histogram = harness.run_cli("mine", tmp_path / "data", 9, *options, timeout=300).stdout
    assert (
        histogram == harness.run_cli("mine", tmp_path / "data", 9, tmp_path / "one.parquet").stdout
    )
    distributed, local = (
        pd.read_parquet(tmp_path / name).astype(str) for name in ("out.parquet", "one.parquet")
    )
    assert sorted(distributed.values.tolist()) == sorted(local.values.tolist())
    assert "exists already" in harness.run_cli("mine", tmp_path / "data", 9, *options).stderr

    lines = [*LAYOUTS["order lines"][0], ["NULL", "tea", ""], ["NULL", "7", ""], ["(9 rows)"]]
    (tmp_path / "lines.csv").write_bytes(to_csv_bytes(lines, "utf-8-sig"))
    options = ["--transaction", "order", "--item", "product", "--skip-blank-ids"]
    assert_spark_matches_local(
        "kitems", tmp_path / "lines.csv", "-k", 2, "-s", 3, "--format", "csv", *options
    )
    (tmp_path / "table.csv").write_bytes(to_csv_bytes(LAYOUTS["table"][0], "cp1252"))
    assert_spark_matches_local(
        "rules", tmp_path / "table.csv", "-s", 3, "--target", "drink", "--format", "csv"
    )


def test_missing_dependencies_are_reported(tmp_path):
    args = ["mine", harness.SAMPLE_DIRECTORY / "shop.dat", 9, "--spark", MASTER]
    assert (
        "install Java"
        in harness.run_cli(*args, env=os.environ | {"JAVA_HOME": str(tmp_path)}).stderr
    )
    (tmp_path / "kdci.py").write_text("raise ImportError")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path}:$PYTHONPATH exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    result = harness.run_cli(*args, env=os.environ | {"PYSPARK_PYTHON": str(python)}, timeout=300)
    assert (result.returncode, "executors require kdci" in result.stderr) == (1, True)


def test_stats_file_cannot_overwrite_input(tmp_path):
    data = tmp_path / "data"
    data.write_text("1 2\n")
    result = harness.run_cli("mine", data, 1, "--spark", MASTER, "--stats", data)
    assert (result.returncode, data.read_text()) == (2, "1 2\n")
