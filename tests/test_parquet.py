"""Parquet files and directories: every row is read or reported, within the budget."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kdci
from benchmarks.process import measure
from kdci.errors import InputChangedError
from kdci.readers.listing import Listing
from kdci.readers.parts import PartSet
from kdci.readers.tables.parquet import open_parquet
from kdci.runtime.resources import Resources
from tests.harness import KDCI_PATH, TIMEOUT, run_job

ORDER_LINES = {"transaction": "order", "item": "product"}
BUDGET_MIB = 192


def write_part(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns or {"items": [["tea"]]}), path)


def test_symlinked_directories_are_read(tmp_path):
    write_part(tmp_path / "table/y=1/part")
    write_part(tmp_path / "table/y=3/part")
    write_part(tmp_path / "elsewhere/part")
    (tmp_path / "table/y=2").symlink_to(tmp_path / "elsewhere")
    assert dict(kdci.mine(tmp_path / "table", 1)) == {("tea",): 3}


@pytest.mark.parametrize(
    ("target", "message"), [(".", "form a cycle"), ("missing", "No such file"), ("link", "levels")]
)
def test_invalid_symlinks_are_reported(target, message, tmp_path):
    write_part(tmp_path / "part")
    (tmp_path / "link").symlink_to(target)
    with pytest.raises(kdci.DataError, match=message):
        kdci.mine(tmp_path, 1)


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any directory")
def test_unreadable_directory_is_reported(tmp_path):
    write_part(tmp_path / "part")
    (tmp_path / "private").mkdir(0o300)
    with pytest.raises(kdci.DataError, match="private: Permission denied"):
        kdci.mine(tmp_path, 1)
    (tmp_path / "private").rmdir()


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("_spark_metadata/0", "Structured Streaming"),
    ],
)
def test_tables_with_transaction_log_are_rejected(log, name, tmp_path):
    write_part(tmp_path / "data/y=1/part")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    for directory in (tmp_path, tmp_path / "data/y=1"):
        with pytest.raises(kdci.DataError, match=name):
            kdci.mine(directory, 1)


@pytest.mark.parametrize(
    ("has_checksums", "corrupted", "message"),
    [(True, b"appla", "CRC"), (False, b"appl\xff", "UTF8")],
)
def test_corrupt_byte_is_reported(has_checksums, corrupted, message, tmp_path):
    table, path = pa.table({"items": [["apple"]] * 3}), tmp_path / "part"
    pq.write_table(table, path, compression="none", write_page_checksum=has_checksums)
    path.write_bytes(path.read_bytes().replace(b"apple", corrupted, 1))
    with pytest.raises(kdci.DataError, match=message):
        kdci.mine(path, 1)


@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.parametrize(
    "change", [os.remove, lambda path: os.truncate(path, 0), write_part], ids=range(3)
)
def test_part_modified_during_scan_raises_changed_error(name, change, tmp_path):
    for part_name in "ab":
        write_part(tmp_path / part_name, items=[["jam"]] * 100)
    part_set = PartSet("parts", Listing([str(tmp_path)]).parts, [])
    batches = open_parquet(part_set, Resources(1 << 30)).read([0], 10)
    next(batches)
    change(tmp_path / name)
    with pytest.raises(InputChangedError, match=name):
        list(batches)


def test_parts_with_different_units_and_column_order(tmp_path):
    write_part(tmp_path / "a", order=pa.array([10**6], pa.timestamp("us")), product=["tea"])
    write_part(tmp_path / "b", product=["jam"], order=pa.array([10**9], pa.timestamp("ns")))
    assert dict(kdci.mine(tmp_path, 1, min_length=2, **ORDER_LINES)) == {("jam", "tea"): 1}
    write_part(tmp_path / "c", order=[1], sku=["rye"])
    with pytest.raises(kdci.DataError, match="only one has 'product'"):
        kdci.mine(tmp_path, 1, **ORDER_LINES)


def test_parts_with_different_item_types(tmp_path):
    for name, items in {"a": [None], "b": [[5]], "c": [["007", "7"]]}.items():
        write_part(tmp_path / name, items=items)
    assert dict(kdci.mine(tmp_path, 1, max_length=1)) == {(5,): 1, ("007",): 1, ("7",): 1}


def test_empty_list_is_a_transaction_and_null_list_is_not(tmp_path):
    write_part(tmp_path / "part", items=[["tea"], [], None, []])
    assert kdci.mine(tmp_path / "part", 1).n_transactions == 3


@pytest.mark.parametrize("layout", ["table", "one-hot"])
def test_wide_tables_match_csv(layout, tmp_path):
    one_hot = np.random.default_rng(1).random((300, 90)) < 0.05
    dtypes = ["int8", "float64", "int64" if layout == "one-hot" else "str"]
    columns = {
        f"c{i}": column.astype(int).astype(dtypes[i % 3]) for i, column in enumerate(one_hot)
    }
    pq.write_table(pa.table(columns), tmp_path / "wide", row_group_size=70)
    text = "\n".join(",".join(map(str, row)) for row in [columns, *one_hot.T.astype(int)])
    options = {"layout": layout, "max_length": 2, "budget": 162 << 20}
    expected = run_job(text, 0.95 if layout == "table" else 2, header=True, **options).lines
    actual = run_job((tmp_path / "wide").read_bytes(), 0.95 if layout == "table" else 2, **options)
    assert actual.lines == expected != []


def make_notes(distinct_count):
    notes = pa.array([f"{i % distinct_count:04}" * 50_000 for i in range(1000)])
    return {"notes": notes, "order": np.arange(1000) // 2, "product": ["tea", "jam"] * 500}


def make_lists():
    return {"items": pa.FixedSizeListArray.from_arrays(np.tile(np.arange(10_000), 1000), 10_000)}


def make_wide_columns():
    return {f"c{i}": np.arange(100) % (i + 1) == 0 for i in range(20_000)}


def make_full_pages():
    values = np.random.default_rng(1).integers(0, 2**40, 130_000)
    return {"constant": values * 0} | {f"c{i}": values for i in range(60)}


ORDER_LINE_ARGS = ["--transaction", "order", "--item", "product"]
LARGE_TABLES = {
    "unused distinct strings": (lambda: make_notes(1000), ORDER_LINE_ARGS, 2),
    "unused repeated strings": (lambda: make_notes(1), ORDER_LINE_ARGS, 2),
    "ignored strings": (lambda: make_notes(1000), ["--ignore", "notes"], 2),
    "long lists": (make_lists, [], 10_000),
    "full pages": (make_full_pages, ["--layout", "table"], 1),
    "wide one-hot": (make_wide_columns, [], 2),
    "wide table": (make_wide_columns, ["--layout", "table"], 20_001),
}


@pytest.mark.peak_memory
@pytest.mark.parametrize("shape", LARGE_TABLES)
def test_large_tables_stay_within_budget(shape, tmp_path):
    make_columns, options, expected = LARGE_TABLES[shape]
    write_part(path := tmp_path / "large.parquet", **make_columns())
    limits = ["--max-length", "1", "--count", "--memory", f"{BUDGET_MIB}M"]
    usage = measure([KDCI_PATH, "mine", str(path), "0.5", *options, *limits], TIMEOUT)
    assert int(usage.stdout) == expected
    assert usage.peak_mib <= BUDGET_MIB
