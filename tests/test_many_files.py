"""Directories, globs, lists of paths and zip archives read as one file with the same rows would."""

import csv
import gzip
import io
import json
import lzma
import os
import random
import resource
import weakref
import zipfile
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kdci
from kdci.errors import InputChangedError
from kdci.readers import part_sources
from kdci.readers.listing import Listing
from kdci.readers.parts import open_part
from kdci.readers.tables.workbook import open_workbook
from kdci.readers.tables.workbook_sheet import Sheet
from kdci.runtime.resources import Resources
from tests.harness import run_cli
from tests.test_layouts import to_xlsx_bytes

ORDER_LINES = {"transaction": "order", "item": "product"}
PRODUCTS = ["tea", "jam", "rye bread", "müsli", "oat", "fig"]
COLUMNS = ["order", "product", "quantity"]
ORDERS_CSV = "order,product\n1,tea\n1,jam\n2,tea\n"


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def count_items(data, **options):
    return {str(item): n for (item,), n in kdci.mine(data, 1, max_length=1, **options)}


def to_zip(contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return file.getvalue()


def to_csv(names, rows, rng):
    text = io.StringIO()
    csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"])).writerows([names, *rows])
    content = text.getvalue().rstrip() if rng.random() < 0.5 else text.getvalue()
    return content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def to_json_lines(names, rows, rng):
    return "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows).encode()


def to_parquet(names, rows, rng=None):
    file = io.BytesIO()
    table = pa.table({name: [row[i] for row in rows] for i, name in enumerate(names)})
    pq.write_table(table, file, row_group_size=3)
    return file.getvalue()


SERIALIZERS = {
    "csv": to_csv,
    "jsonl": to_json_lines,
    "parquet": to_parquet,
    "xlsx": lambda names, rows, rng: to_xlsx_bytes([names, *rows]),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("extension", SERIALIZERS)
def test_partitioned_order_lines_match_brute_force(extension, seed, tmp_path):
    rng, records = random.Random(seed), []
    for index in range(6):
        names, year = rng.sample(COLUMNS, 3), 2020 + index % 3
        part = [
            {"order": rng.randint(1, 20), "product": rng.choice(PRODUCTS), "quantity": n % 4 + 1}
            for n in range(rng.choice([0, 1, 9, 30]) + 5 * (index == 1))
        ]
        content = SERIALIZERS[extension](names, [[r[name] for name in names] for r in part], rng)
        name = f"year={year}/part-{index}.{extension}"
        suffix, content = rng.choice(
            [("", content), (".gz", gzip.compress(content)), (".zip", to_zip({name: content}))]
        )
        write_files(tmp_path, {name + suffix: content, f"year={year}/_SUCCESS": ""})
        records += [record | {"year": year} for record in part]

    def expect(ids, is_kept=lambda record: True):
        baskets = defaultdict(set)
        for record in filter(is_kept, records):
            baskets[*map(record.get, ids)].add(record["product"])
        return dict(kdci.mine([*baskets.values()], 1))

    paths = sorted(tmp_path.glob("*/part-*"))
    for data in (tmp_path, f"{tmp_path}/*/part-*", f"{tmp_path}/**", paths, iter(paths)):
        assert dict(kdci.mine(data, 1, **ORDER_LINES)) == expect(["order"])
    actual = kdci.mine(tmp_path, 1, transaction=["year", "order"], item="product")
    assert dict(actual) == expect(["year", "order"])
    actual = kdci.mine(tmp_path, 1, where=["year>2020", "quantity>1"], **ORDER_LINES)
    assert dict(actual) == expect(["order"], lambda r: r["year"] > 2020 and r["quantity"] > 1)
    cells = [{f"{name}={value}" for name, value in record.items()} for record in records]
    assert dict(kdci.mine(tmp_path, 2, layout="table")) == dict(kdci.mine(cells, 2))


@pytest.mark.parametrize("separator", [" ", ","])
def test_baskets_get_no_items_from_partitions(separator, tmp_path):
    files = {
        "day=1/a": "tea jam rye\ntea",
        "day=1/b": "",
        "day=2/a.xz": "jam\njam tea\n\ntea rye\n",
        "day=2/.DS_Store": "\0",
    }
    contents = {name: text.replace(" ", separator).encode() for name, text in files.items()}
    write_files(tmp_path, contents | {"day=2/a.xz": lzma.compress(contents["day=2/a.xz"])})
    assert count_items(tmp_path) == {"tea": 4, "jam": 3, "rye": 2}
    assert count_items(tmp_path, where="day=1") == {"tea": 2, "jam": 1, "rye": 1}
    assert kdci.mine(tmp_path, 1, keep_empty=True).n_transactions == 6


def test_large_and_small_files_give_the_same_bytes_on_any_threads(tmp_path):
    rng = random.Random(1)
    lines = [" ".join(map(str, rng.sample(range(30), 5))) + "\n" for _ in range(30_000)]
    bounds = [0, 3, 10, 25_000, 25_001, 30_000]
    parts = {f"in/{i}": "".join(lines[bounds[i] : bounds[i + 1]]) for i in range(5)}
    write_files(tmp_path, parts | {"all": "".join(lines)})
    outputs = {
        run_cli("mine", tmp_path / name, 600, "--threads", n, "--memory", "36M").stdout
        for name, n in [("all", 1), ("in", 1), ("in", 2)]
    }
    assert len(outputs) == 1
    assert outputs != {""}


def test_titles_repeated_headers_and_headerless_continuations(tmp_path):
    files = {
        "k=1/a.csv": "Sales\n\norder,product,price\n1,tea,5\n2,jam,6\n",
        "k=2/a.csv": "price,Product,order\n5,tea,2\n",
        "k=3/a.csv": "3,tea,5\n",
        "k=4/a.csv": "product,order,price\ntea,4,5\nproduct,order,price\njam,4,6\n(2 rows)",
    }
    options = {"transaction": ["order", "k"], "item": "product"}
    assert count_items(write_files(tmp_path, files), **options) == {"tea": 4, "jam": 2}


def test_json_files_may_lack_keys(tmp_path):
    files = {"a.jsonl": '{"a": 1, "b": 2}\n', "b.jsonl": '{"c": 3, "a": 1}\n', "c.json": "[]"}
    assert count_items(write_files(tmp_path, files), layout="table") == {
        "a=1": 2,
        "b=2": 1,
        "c=3": 1,
    }


def test_json_lists_with_a_partition_as_id(tmp_path):
    files = {
        "k=1/a": '{"items": ["tea", "jam"]}\n{"items": ["tea"]}',
        "k=2/a": '{"items": ["tea"]}',
    }
    write_files(tmp_path, files)
    assert count_items(tmp_path) == {"tea": 3, "jam": 1}
    assert count_items(tmp_path, transaction="k", item="items") == {"tea": 2, "jam": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", "order,sku\n3,tea\n", "b.csv has other columns than .*a.csv: it adds 'sku'"),
        ("b.csv", "order\n3\n", "b.csv has other columns .* lacks 'product'"),
        ("b.csv", "id,sku\n3,tea\n", "b.csv has other columns .* starts with id, sku"),
        ("b.csv", "order;product\n3;tea\n", "b.csv is semicolon-separated, but"),
        ("b.csv", "product,order\ntea,3\njam,4,5\n", "b.csv, line 3: the table has 2 columns"),
        ("b.csv", "product,order\n\ntea,3\njam,\n", "b.csv, line 4: "),
        ("b.csv", "product,order\ntea,3\nja", "b.csv, line 3: .*truncated"),
        ("b.jsonl", '{"order": 3}\n', "b.jsonl is JSON, but"),
        ("b.dat", "1 2 3\n", "b.dat is FIMI text of numbers, but"),
        ("README.txt", "Orders, by day\n", "README.txt is documentation, but"),
        ("b.parquet", to_parquet(["order"], [[1]]), "is text, but .*b.parquet is Parquet"),
    ],
    ids=range(11),
)
def test_error_names_the_file(name, content, message, tmp_path):
    write_files(tmp_path, {"a.csv": ORDERS_CSV, name: content})
    with pytest.raises(kdci.DataError, match=message):
        kdci.mine(tmp_path, 1, **ORDER_LINES)


def test_parquet_error_names_the_part_and_its_row(tmp_path):
    rows = [[1, "tea", 0]] * 6 + [[2, "jam", 1]] * 2
    files = {"a": to_parquet(COLUMNS, rows), "b": to_parquet(COLUMNS, [*rows, [None, "jam", 1]])}
    with pytest.raises(kdci.DataError, match="/b, row 9: "):
        kdci.mine(write_files(tmp_path, files), 1, where="quantity>0", **ORDER_LINES)


def test_listing_is_sorted_and_reports_unknown_hidden_files(tmp_path):
    markers = ["_SUCCESS", ".a.crc", "~$a.xlsx", "Thumbs.db", "__MACOSX/a", "_temporary/a"]
    write_files(tmp_path, dict.fromkeys(["b", "a/z", "a.1", "_k=1/a", "_old", *markers], "1\n"))
    listing = Listing([str(tmp_path)])
    names = [os.path.relpath(part.path, tmp_path) for part in listing.parts]
    assert names == ["_k=1/a", "a/z", "a.1", "b"]
    assert f"hidden {tmp_path}/_old and 1 more skipped" in run_cli("mine", tmp_path, 1).stderr


def test_existing_name_is_literal(tmp_path):
    write_files(tmp_path, {"g[1].dat": "1\n", "g1.dat": "2\n", "d[1]/a": "3\n", "d1/a": "4\n"})
    assert count_items(tmp_path / "g[1].dat") == {"1": 1}
    assert count_items(tmp_path / "d[1]/*") == {"3": 1}
    assert count_items(tmp_path / "g[12].dat") == {"2": 1}
    with pytest.raises(kdci.DataError, match="no match as a glob"):
        kdci.mine(tmp_path / "*.csv", 1)


def test_output_may_not_become_an_input(tmp_path):
    write_files(tmp_path, {"in/a.dat": "1 2\n", "in/b.dat": "1\n"})
    (tmp_path / "link.txt").symlink_to(tmp_path / "in/b.dat")
    os.link(tmp_path / "in/a.dat", tmp_path / "hard.txt")
    for data, output in [
        ("in", "in/out.txt"),
        ("in/*.dat", "in/out.dat"),
        ("i?", "in/out.txt"),
        ("**/*.dat", "out.dat"),
        ("in/*.dat", "link.txt"),
        ("in/*.dat", "hard.txt"),
    ]:
        with pytest.raises(kdci.UsageError, match="the output"):
            kdci.mine(tmp_path / data, 1).write(tmp_path / output)
    with pytest.raises(kdci.UsageError, match="the output"):
        kdci.mine([*tmp_path.glob("in/*")], 1).write(tmp_path / "in/b.dat")
    assert run_cli("mine", "in/*.dat", 1, "-o", "in/out.dat", cwd=tmp_path).returncode == 2
    assert run_cli("mine", "in/*.dat", 1, "-o", "in/out.txt", cwd=tmp_path).returncode == 0


def test_changed_part_is_reported(tmp_path):
    [part] = Listing([str(write_files(tmp_path, {"a": "1\n"}))]).parts
    with pytest.raises(InputChangedError), open_part(part, Resources(1 << 30)):
        Path(part.path).write_text("1 2\n")


def test_more_files_than_descriptors(tmp_path):
    files = {f"{i}.csv": f"order,product\n{i // 2},{PRODUCTS[i % 2]}\n" for i in range(200)}
    result = run_cli(
        *("mine", write_files(tmp_path, files), 1, "--transaction", "order", "--item", "product"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    assert sorted(result.stdout.splitlines()) == ["jam (100)", "jam tea (100)", "tea (100)"]


def test_only_one_sheet_is_loaded_during_a_scan(tmp_path, monkeypatch):
    loaded, iter_rows, counts = weakref.WeakSet(), Sheet.iter_rows, []

    def count_and_iter_rows(sheet):
        loaded.add(sheet)
        return iter_rows(sheet)

    def count_and_open(*args):
        counts.append(len(loaded))
        return open_workbook(*args)

    monkeypatch.setattr(Sheet, "iter_rows", count_and_iter_rows)
    monkeypatch.setattr(part_sources, "open_workbook", count_and_open)
    write_files(tmp_path, dict.fromkeys("abc", to_xlsx_bytes([COLUMNS[:2], [1, "tea"]])))
    assert count_items(tmp_path, **ORDER_LINES) == {"tea": 1}
    assert set(counts) == {0}


def test_zip_member_is_reread_to_detect_its_encoding(tmp_path):
    text = "crème brûlée\n" + "tea\n" * 100_000 + "café crème\n"
    write_files(tmp_path, {"z": to_zip({"a.dat": text.encode("cp1252")})})
    assert count_items(tmp_path / "z") == {"tea": 100_000, "crème": 2, "brûlée": 1, "café": 1}


def test_zip_of_one_file(tmp_path):
    content = to_zip({"d/": "", "d/o.csv": ORDERS_CSV, "__MACOSX/d/._o.csv": "\0", ".DS_Store": ""})
    assert count_items(write_files(tmp_path, {"o": content}) / "o", **ORDER_LINES) == {
        "tea": 2,
        "jam": 1,
    }
    assert run_cli("mine", "-", 2, text=to_zip({"a": "1 2\n1\n"})).stdout == "1 (2)\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (to_zip({"a.csv": "1", "b.csv": "2"}), r"zip archive of 2 files \(a.csv, b.csv\)"),
        (to_zip({}), "without a data file"),
        (to_zip({"a": "1 2\n"})[:-9], "not a readable workbook or zip archive"),
        (to_zip({"a": "1 2\n"}).replace(b"3T0", b"3T4"), "corrupt zip data"),
    ],
    ids=range(4),
)
def test_unreadable_zip_is_reported(content, message, tmp_path):
    with pytest.raises(kdci.DataError, match=message):
        kdci.mine(write_files(tmp_path, {"z": content}) / "z", 1)
