"""Output formats round-trip with their labels unchanged."""

import csv
import io
import json

import duckdb
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import SAMPLE_DIRECTORY, run_cli, run_job
from tests.oracle import mine_brute_force, mining_problems, to_fimi_text
from tests.test_layouts import to_csv_bytes
from tests.test_search import INSTRUCTION_SETS, TUNINGS

SPECIAL_LABELS = [
    "=1+1",
    "a,b",
    'q"uote',
    "line\nbreak",
    "back\\slash",
    "crème",
    "@x",
    "-1",
    "\x1b[2J",
]
ROWS = [SPECIAL_LABELS[:6], SPECIAL_LABELS[3:], SPECIAL_LABELS[:6], SPECIAL_LABELS[4:], ["tea"]]


def load_result(path, loader):
    if loader == "duckdb":
        frame = duckdb.sql(f"select * from '{path}'").df()
    elif ".parquet" in path.name:
        frame = pd.read_parquet(path)
    else:
        frame = pd.read_csv(path) if ".csv" in path.name else pd.read_json(path, lines=True)
    for name in {"items", "lhs", "rhs"} & {*frame.columns}:
        frame[name] = [frozenset(json.loads(c) if isinstance(c, str) else c) for c in frame[name]]
    return frame


@pytest.mark.parametrize(
    "name",
    ["out.csv", "out.jsonl", "out.parquet", "out.csv.gz", "out.parquet.gz", "out.parquet.zst"],
)
def test_output_round_trip(name, tmp_path):
    options = ["-s", 2, "--layout", "baskets", "-o", tmp_path / name]
    run_cli("mine", "-", *options, "--min-length", 0, text=to_csv_bytes(ROWS))
    expected = mine_brute_force(ROWS, 2)
    for loader in ("pandas", "duckdb"):
        frame = load_result(tmp_path / name, loader)
        assert dict(zip(frame["items"], frame["count"], strict=True)) == expected
        assert list(frame["support"]) == pytest.approx(list(frame["count"] / 5))
    run_cli("rules", "-", *options, text=to_csv_bytes(ROWS))
    for loader in ("pandas", "duckdb"):
        rules = load_result(tmp_path / name, loader)
        assert [expected[a | b] for a, b in zip(rules.lhs, rules.rhs, strict=True)] == [
            *rules["count"]
        ]
        assert [expected[lhs] for lhs in rules.lhs] == [*rules.lhs_count] != []


def test_csv_cells_never_start_a_formula():
    cells = csv.reader(
        io.StringIO(run_job(to_csv_bytes(ROWS), 1, layout="baskets", format="csv").output.decode())
    )
    assert {cell[0] for row in list(cells)[1:] for cell in row} <= set("[0123456789")


def test_csv_cells_split_at_semicolons_never_start_a_formula(tmp_path):
    labels = ["a;=1+1;", 'b; "@x', "c;-2", "d;e"]
    options = ["--layout", "baskets", "--no-header", "--separator", "comma", "--format", "csv"]
    rules = run_cli("rules", "-", "-s", 1, *options, text=to_csv_bytes([labels])).stdout
    (path := tmp_path / "rules.csv").write_text(rules)
    recommendations = run_cli(
        "recommend", path, "-", *options, text=to_csv_bytes([labels[3:]])
    ).stdout
    for text in (rules, recommendations):
        starts = {cell.lstrip('"\\ ')[:1] for cell in text.split(";")}
        assert starts.isdisjoint("=+-@")
    assert set().union(*load_result(path, "pandas").lhs) == {*labels}
    items = [row["item"] for row in csv.DictReader(io.StringIO(recommendations))]
    assert sorted(map(json.loads, items)) == labels[:3]


def test_parquet_rejects_unsupported_codec(tmp_path):
    result = run_cli("mine", "-", 1, tmp_path / "out.parquet.xz", text="1\n")
    assert (result.returncode, [*tmp_path.iterdir()]) == (2, [])
    assert ".parquet.zst" in result.stderr


@settings(max_examples=60)
@given(
    mining_problems(), TUNINGS, st.sampled_from(INSTRUCTION_SETS), st.sampled_from([None, "count"])
)
def test_text_formats_are_equivalent(problem, tuning, isa, sort):
    rows, min_count = problem

    def get_output(format_):
        options = {"min_length": 0, "tuning": tuning, "isa": isa, "sort": sort}
        return run_job(to_fimi_text(rows), min_count, format=format_, **options).output.decode()

    fimi = sorted(
        (entry.split()[:-1], int(entry.split()[-1][1:-1]))
        for entry in get_output("fimi").splitlines()
    )
    objects = list(map(json.loads, get_output("jsonl").splitlines()))
    assert sorted((entry["items"], entry["count"]) for entry in objects) == fimi
    assert all(entry["support"] == entry["count"] / len(rows) for entry in objects)
    table = csv.DictReader(io.StringIO(get_output("csv")))
    assert sorted((json.loads(row["items"]), int(row["count"])) for row in table) == fimi
    spmf = (entry.split("#SUP: ") for entry in get_output("spmf").splitlines())
    assert sorted((items.split(), int(count)) for items, count in spmf) == fimi


@pytest.mark.parametrize(
    "name", ["out.gz", "out.csv.bz2", "out.jsonl.xz", "out.zst", "out.parquet"]
)
def test_compressed_bytes_are_independent_of_thread_count(name, tmp_path):
    bytes_by_threads = {}
    for threads in (1, 3):
        run_cli("mine", SAMPLE_DIRECTORY / "dense.dat", 150, tmp_path / name, "--threads", threads)
        bytes_by_threads[threads] = (tmp_path / name).read_bytes()
    assert bytes_by_threads[1] == bytes_by_threads[3]
    plain = run_cli("mine", SAMPLE_DIRECTORY / "dense.dat", 150).stdout
    assert len(bytes_by_threads[1]) < len(plain)
    if name in ("out.gz", "out.zst"):
        read_back = run_cli("mine", tmp_path / name, 1, "--max-length", 1, "--count")
        assert f"{plain.count(chr(10)):,} transactions" in read_back.stderr


def test_empty_result_has_columns(tmp_path):
    for name in ("out.csv", "out.parquet"):
        run_cli("mine", "-", 9, tmp_path / name, text="1\n")
        assert list(load_result(tmp_path / name, "pandas").columns) == ["items", "count", "support"]


def test_parquet_with_more_labels_than_shared_dictionary_limit(tmp_path):
    rows = [[f"a{i}", f"b{i // 2}"] for i in range(20_000)]
    assert (
        run_cli("mine", "-", 1, tmp_path / "out.parquet", text=to_fimi_text(rows)).returncode == 0
    )
    written = pd.read_parquet(tmp_path / "out.parquet")
    expected = {(a,): 1 for a, _ in rows} | {(b,): 2 for _, b in rows} | {(*r,): 1 for r in rows}
    assert dict(zip(map(tuple, written["items"]), written["count"], strict=True)) == expected
