"""Each input layout in each file format and CSV dialect."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdci.errors import DataError, UsageError
from kdci.readers.tables.binning import compute_bin_starts
from tests.harness import run_cli, run_job
from tests.oracle import generate_random_rows, mine_brute_force

NAMES = ["whole milk", "crème", "007", "7", "1.10", "NA", "nuts, salted", '12" pan', "a;b", "tea"]
BASKETS = generate_random_rows(1, 60, len(NAMES), 0.3, make_label=NAMES.__getitem__)
ORDER_ROWS = [[f"o{n}", item, "2,5"] for n, basket in enumerate(BASKETS) for item in basket]
SURVEY_ROWS = [[NAMES[n % 4], NAMES[4 + n % 3], ["yes", "?", ""][n % 3]] for n in range(60)]
ORDER_LINES = {"transaction": ("order",), "item": "product"}

# layout: (rows of cells, required options, expected transactions)
LAYOUTS = {
    "ragged baskets": (BASKETS, {}, BASKETS),
    "padded baskets": ([row + [""] * (9 - len(row)) for row in BASKETS], {}, BASKETS),
    "order lines": (
        [["order", "product", "price"], *ORDER_ROWS[::2], *ORDER_ROWS[1::2]],
        ORDER_LINES,
        BASKETS,
    ),
    "table": (
        [["drink", "code", "member"], *SURVEY_ROWS],
        {"layout": "table"},
        [[f"drink={a}", f"code={b}", *["member=yes"] * (c == "yes")] for a, b, c in SURVEY_ROWS],
    ),
    "one-hot": (
        [NAMES, *([str(int(name in row)) for name in NAMES] for row in [*BASKETS, []])],
        {},
        [*BASKETS, []],
    ),
    "one-hot with an index": (
        [
            ["", *NAMES],
            *([str(n), *(str(i in row) for i in NAMES)] for n, row in enumerate(BASKETS)),
        ],
        {},
        BASKETS,
    ),
}


def to_csv_bytes(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue().encode(encoding)


def to_padded_csv_bytes(rows):
    quoted = [[f'"{cell.replace(chr(34), chr(34) * 2)} "' for cell in row] for row in rows]
    return "".join(" " + " , ".join(row) + " \n" for row in quoted).encode()


def to_xlsx_bytes(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{index}")
        for row in rows:
            sheet.append([int(c) if c in ("0", "1", "7") else c or None for c in row])
    book.save(file)
    return file.getvalue()


SERIALIZERS = {
    "plain": to_csv_bytes,
    "BOM": lambda rows: to_csv_bytes(rows, "utf-8-sig"),
    "UTF-16": lambda rows: to_csv_bytes(rows, "utf-16", delimiter="\t"),
    "Windows-1252": lambda rows: to_csv_bytes(rows, "cp1252", lineterminator="\r\n"),
    "CR": lambda rows: to_csv_bytes(rows, lineterminator="\r"),
    "semicolons": lambda rows: to_csv_bytes(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "sep= directive": lambda rows: b"sep=;\n" + to_csv_bytes(rows, delimiter=";"),
    "pipes": lambda rows: to_csv_bytes(rows, delimiter="|", quoting=csv.QUOTE_ALL),
    "spaces around cells": to_padded_csv_bytes,
    "empty rows": lambda rows: to_csv_bytes(
        [[], *rows[:9], [], [""] * len(rows[0]), *rows[9:], []]
    ),
    "no final newline": lambda rows: to_csv_bytes(rows)[:-1],
    "gzip": lambda rows: gzip.compress(to_csv_bytes(rows)),
    "workbook": to_xlsx_bytes,
}


def mine_counts(data, support=3, **options):
    result = run_job(data, support, format="jsonl", **options)
    results = map(json.loads, result.output.splitlines())
    counts = {frozenset(record["items"]): record["count"] for record in results}
    return counts | {frozenset(): result.summary.statistics.n_transactions}


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_with_each_serializer(layout, serializer):
    rows, options, transactions = LAYOUTS[layout]
    data = SERIALIZERS[serializer](rows)
    assert mine_counts(data, **options, tuning={"block_size": 200}) == mine_brute_force(
        transactions, 3
    )


@pytest.mark.parametrize("serialize", [to_csv_bytes, to_xlsx_bytes])
@pytest.mark.parametrize("layout", ["order lines", "table", "one-hot"])
def test_title_rows_case_insensitive_names_and_repeated_headers(layout, serialize):
    rows, options, transactions = LAYOUTS[layout]
    if options == ORDER_LINES:
        options = {"transaction": ("ORDER",), "item": " Product"}
    rows = [["Sales report"], [], *rows[:20], rows[0], *rows[20:]]
    assert mine_counts(serialize(rows), **options) == mine_brute_force(transactions, 3)


CELLS = st.text('ab,;"\n\r é', max_size=5) | st.just("x" * 70 + '"')


@settings(max_examples=200)
@given(
    st.lists(st.lists(CELLS, max_size=4), max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 7, 64, 4096]),
)
def test_cell_parsing_matches_csv_module(rows, separator, quoting, block_size):
    data = to_csv_bytes(rows, delimiter=separator, quoting=quoting, lineterminator="\r\n")
    baskets = list(filter(None, ({cell.strip() for cell in row} - {""} for row in rows)))
    options = {"layout": "baskets", "header": False, "separator": separator, "encoding": "utf-8"}
    options["item_separator"] = "none"
    expected = mine_brute_force(baskets, 1) or {frozenset(): 0}
    assert mine_counts(data, 1, **options, tuning={"block_size": block_size}) == expected


@pytest.mark.parametrize(
    ("data", "suggested_option"),
    [
        (to_csv_bytes(LAYOUTS["order lines"][0]), "--transaction order --item product"),
        (to_csv_bytes(LAYOUTS["order lines"][0][:4]), "--transaction order --item product"),
        (to_csv_bytes([["Report"], *LAYOUTS["order lines"][0]]), "--transaction order"),
        (to_csv_bytes(ORDER_ROWS), "--transaction c1 --item c2"),
        (to_csv_bytes(LAYOUTS["table"][0]), "--layout table"),
        (b"1,5\n1,7\n2,5\n5,1\n", "--transaction c1"),
        (b"order\titem\nA\ttea\nA\tjam\nB\ttea\n", "--transaction order --item item"),
        (b"order item\n1 tea\n1 jam\n2 tea\n", "--transaction order --item item"),
        (
            to_csv_bytes([[f"item{n}" for n in range(9)], *LAYOUTS["padded baskets"][0]]),
            "baskets --header",
        ),
        (to_csv_bytes([list(range(9)), *LAYOUTS["padded baskets"][0]]), "baskets --header"),
        (to_csv_bytes([["Baskets of May"], *BASKETS]), "--header"),
        (b"a,b;c\nd;e,f,g\nh;i;j,k\n", "(?s)--separator comma.*--separator semicolon"),
        (to_xlsx_bytes(BASKETS, ORDER_ROWS), "--sheet"),
        (b'{"id": 1, "sku": "tea"}\n', "--transaction id --item sku"),
    ],
    ids=range(14),
)
def test_ambiguous_layout_raises_usage_error(data, suggested_option):
    with pytest.raises(UsageError, match=suggested_option):
        run_job(data, 1)


def test_suggested_options_resolve_ambiguity():
    expected = mine_brute_force(BASKETS, 3)
    assert mine_counts(to_csv_bytes([["Baskets of May"], *BASKETS]), header=True) == expected
    padded = [[f"item{n}" for n in range(9)], *LAYOUTS["padded baskets"][0]]
    assert mine_counts(to_csv_bytes(padded), layout="baskets", header=True) == expected
    assert mine_counts(to_csv_bytes(ORDER_ROWS), transaction=("c1",), item="2") == expected
    assert mine_counts(to_xlsx_bytes(ORDER_ROWS, BASKETS), sheet="s1") == expected


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ('a,b\nc\n"d,e\nf\n', {}, "line 3: a quote opens here and is never closed"),
        ('a,b\nc\n"d"e,f\n', {}, "line 3: the quote that opens here closes in the middle"),
        ("a,b\na\n" * 30_000 + '"' + "a,b\n" * 2_000_000, {}, "line 60001: a quote opens"),
        ("a,b\na\n" + "x" * 70_000 + "\n", {}, "line 3: an item is longer"),
        (
            "a,b\n" + "x,y\n" * 3000 + '"x\n",y,z\n',
            {"layout": "table"},
            "line 3002: .* this row has 3",
        ),
        ("a,b\n0,1\n1,z\n", {"layout": "one-hot"}, "line 3: 'z' in the column 'b' is neither"),
        ("a,a\nx,y\n", {"layout": "table"}, "2 columns named 'a'"),
        ("order,product\n1,x\n,y\n", ORDER_LINES, "line 3: an item without its 'order'"),
        ("a,b\n1,x\nmany,y\n", {"bins": (("a", 2),)}, "line 3: 'many' .* not a finite number"),
        ("a;b\n1,234;x\n", {"bins": (("a", 2),)}, "decimal comma or a thousands"),
        ('["a"]\n["b", ["c"]]\n', {}, "line 2: an item must be text"),
        ('["a"]\n["b"\n', {}, "line 2: JSON Lines requires one complete value per line"),
        ("@relation r\n@attribute a {x}\n@data\nx,y\n", {}, "line 4: 1 attributes, but 2"),
        ("@ITEM=1=tea\n1 -1 2 -2\n", {}, "line 2: .* sequences are not supported"),
        (b"PAR1 and no more", {}, "as Parquet"),
        (b"PK\x03\x04 and no more", {}, "not a readable workbook"),
        (bytes(range(256)) * 9, {}, "binary"),
    ],
    ids=range(17),
)
def test_invalid_input_reports_cause(data, options, message):
    with pytest.raises(DataError, match=message):
        run_job(data, 1, **options)


def test_order_lines_with_composite_and_blank_ids():
    text = "shop,order,product\na,1,x\nb,1,x\na,1,y\nb,2,\nb,,z\n"
    options = {"transaction": ("shop", "order"), "item": "product", "skip_blank_ids": True}
    assert mine_counts(text, 1, **options) == mine_brute_force(["xy", "x", ""], 1)
    assert "1 line without an id skipped" in run_job(text, 1, **options).read_as
    with pytest.raises(UsageError, match=r"no column 'prodct' among shop, order, product; did you"):
        run_job(text, 1, transaction=("order",), item="prodct")


@pytest.mark.parametrize("max_planning_budget", [20_000, 1 << 40])
def test_order_line_grouping_with_partitions(max_planning_budget):
    rows = [*generate_random_rows(2, 3000, 20, 0.15), [str(n) for n in range(100, 3000)]]
    lines = [[f"order-number-{n}", item] for n, row in enumerate(rows) for item in row]
    data = to_csv_bytes([["order", "product"], *sorted(lines, key=lambda line: line[::-1])])
    tuning = {"max_planning_budget": max_planning_budget, "block_size": 2000}
    assert mine_counts(data, 30, **ORDER_LINES, tuning=tuning) == mine_brute_force(rows, 30)


def test_numeric_binning():
    text = "age;pay\n" + "".join(f"{age};{0 if age < 26 else age},5\n" for age in range(20, 28))
    result = run_cli(
        "mine", "-", 1, "--bins", "AGE=2", "--bins", "2=3", "--max-length", 1, text=text + "?;\n"
    )
    assert sorted(result.stdout.splitlines()) == [
        '"age=[20,24)" (4)',
        '"pay=[0.5,26.5)" (6)',
        '"pay=[26.5,27.5)" (1)',
        "age=[24,27] (4)",
        "pay=[27.5,27.5] (1)",
    ]
    assert compute_bin_starts([5.0] * 9, 4) == [5.0]
    counts = mine_counts("n\n" + "".join(f"{n}\n" for n in range(100_000)), 1, bins=(("n", 4),))
    assert all(24_000 < count < 26_000 for itemset, count in counts.items() if itemset)


def to_parquet_bytes(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, row_group_size=25)
    return file.getvalue()


def to_json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (to_parquet_bytes(id=list(range(60)), basket=BASKETS), {}),
        (to_parquet_bytes(a=BASKETS[::-1], b=[[*row, None] for row in BASKETS]), {"item": "b"}),
        (
            to_parquet_bytes(
                order=[float(o[1:]) for o, _, _ in ORDER_ROWS],
                product=[i for _, i, _ in ORDER_ROWS],
            ),
            ORDER_LINES,
        ),
        (to_parquet_bytes(**{name: [name in row for row in BASKETS] for name in NAMES}), {}),
        (to_json_lines(BASKETS).replace('"1.10"', "1.10"), {}),
        (to_json_lines({"items": row, "id": 1} for row in BASKETS), {}),
        (
            to_json_lines({"product": item, "order": order} for order, item, _ in ORDER_ROWS),
            ORDER_LINES,
        ),
        (to_json_lines(dict.fromkeys(row, True) for row in BASKETS), {}),
        (
            "@CONVERTED_FROM_TEXT\n"
            + "".join(f"@ITEM={n}={name}\n" for n, name in enumerate(NAMES))
            + "".join(" ".join(str(NAMES.index(i)) for i in row) + "\r\n" for row in BASKETS),
            {},
        ),
    ],
    ids=range(9),
)
def test_parquet_jsonl_and_spmf_inputs(data, options):
    assert mine_counts(data, **options) == mine_brute_force(BASKETS, 3)


def test_dense_and_sparse_arff():
    header = "% note\n@RELATION r\n@attribute 'a b' {no,'y, es'}\n@attribute n numeric\n"
    header += "@attribute tea {t}\n@data\n"
    rows = [["a b=no", "n=0", "tea=t"], ["a b=y, es", "n=1.10"], ["n=0"]]
    for data in ("no,0,t\n% note\n'y, es', 1.10,?\n?,0,?\n", "{2 t}\n{0 'y, es', 1 1.10}\n{0 ?}\n"):
        assert mine_counts(header + data, 1, keep_empty=True) == mine_brute_force(rows, 1)


def test_parquet_from_directory_and_pipe(tmp_path):
    for year, items in [(2023, ["a", "b"]), (2024, ["a", "c"])]:
        (tmp_path / f"year={year}").mkdir()
        (tmp_path / f"year={year}" / "part").write_bytes(
            to_parquet_bytes(order=[1, 1], product=items)
        )
    (tmp_path / "_SUCCESS").touch()
    options = ["--transaction", "year", "--transaction", "order", "--item", "product"]
    assert run_cli("mine", tmp_path, 2, *options).stdout == "a (2)\n"
    assert (
        "inside DATA" in run_cli("mine", tmp_path, 2, tmp_path / "year=2023/part", *options).stderr
    )
    for compress in (bytes, gzip.compress):
        assert (
            run_cli("mine", "-", 2, text=compress(to_parquet_bytes(items=[[1, 2], [2]]))).stdout
            == "2 (2)\n"
        )


def test_sheet_extent_is_charged_before_loading(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["tea", "jam"])
    book.active["XFD900000"].number_format = "0.00"
    book.create_sheet("notes")["XFD900000"] = "stray"
    book.save(path := tmp_path / "far.xlsx")
    assert (
        run_cli(
            "mine", path, 1, "--sheet", "Sheet", "--count", "--no-header", "--layout", "baskets"
        ).stdout
        == "3\n"
    )
    result = run_cli("mine", path, 1, "--sheet", "notes")
    assert result.returncode == 1
    assert "the cell grid" in result.stderr


@pytest.mark.parametrize("block_size", [16, 1 << 16])
def test_spmf_with_comments_tabs_and_unnamed_items(block_size):
    text = "@ITEM=1=green tea\n@ITEM=2=3\n1\t2  7 \n# note\n\n% note\r\n2 1\n" + "7 1\n" * 9
    rows = [["green tea", "3", "7"], [], ["3", "green tea"], *[["7", "green tea"]] * 9]
    tuning = {"block_size": block_size}
    assert mine_counts(text, 1, keep_empty=True, tuning=tuning) == mine_brute_force(rows, 1)
    with pytest.raises(DataError, match="line 17: expected integer items"):
        mine_counts(text + "1 -1 2 -2\n", tuning=tuning)


@pytest.mark.parametrize("block_size", [1, 40, 1 << 16])
def test_spmf_item_names_apply_to_entire_file(block_size):
    header = "@CONVERTED_FROM_ARFF\n@RELATION_NAME=sky=\n@ATTRIBUTE=wind=ENUMERATION=low=high=\n"
    text = header + "@ITEM=1=wind=low\n" + "1 2\n" * 30 + "@ITEM=2=rain\n2 3\n@ITEM=3=sun\n"
    rows = [*[["wind=low", "rain"]] * 30, ["rain", "sun"]]
    tuning = {"block_size": block_size}
    assert mine_counts(text, 1, keep_empty=True, tuning=tuning) == mine_brute_force(rows, 1)
    with pytest.raises(DataError, match="line 38: an item needs one name"):
        mine_counts(text + "@ITEM=2=snow\n", tuning=tuning)


def test_spmf_from_pipe():
    result = run_cli("mine", "-", 2, text="@ITEM=1=tea\n1 2\n2 1\n@ITEM=2=jam\n")
    assert sorted(result.stdout.splitlines()) == ["jam (2)", "jam tea (2)", "tea (2)"]


def test_json_numbers_preserve_source_text_and_nan_is_skipped():
    text = "[1.10, 1e3, -7, 123456789012345678901234567890, true, null]\n\n[1.10, NaN]\n"
    rows = [["1.10", "1e3", "-7", "123456789012345678901234567890", "true"], ["1.10"]]
    assert mine_counts(text, 1) == mine_brute_force(rows, 1)


@pytest.mark.parametrize("file_format", ["csv", "utf-16", "jsonl", "parquet"])
def test_one_hot_header_longer_than_detection_sample(file_format):
    names = [f"a product with a long name, number {i}" for i in range(4000)]
    rows = generate_random_rows(1, 30, 4000, 0.002, make_label=names.__getitem__)
    one_hot_rows = [{name: name in row for name in names} for row in map(set, rows)]
    if file_format == "jsonl":
        data = to_json_lines(one_hot_rows)
    elif file_format == "parquet":
        data = to_parquet_bytes(**{name: [row[name] for row in one_hot_rows] for name in names})
    else:
        table = [names, *([int(flag) for flag in row.values()] for row in one_hot_rows)]
        data = to_csv_bytes(table, "utf-8" if file_format == "csv" else file_format)
    assert mine_counts(data, 2) == mine_brute_force(rows, 2)
