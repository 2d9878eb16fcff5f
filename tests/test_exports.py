"""Exports from R, pandas, spreadsheets and databases are parsed correctly or rejected."""

import csv
import io
import json
import shlex
import uuid

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import kdci
from kdci.errors import DataError, UsageError
from tests.harness import run_cli, run_job
from tests.oracle import generate_random_rows, mine_brute_force
from tests.test_layouts import (
    ORDER_LINES,
    mine_counts,
    to_csv_bytes,
    to_json_lines,
    to_parquet_bytes,
    to_xlsx_bytes,
)

NAMES = ["whole milk", "crème", "007", "tea", "jam", "rye bread"]
BASKETS = generate_random_rows(3, 60, len(NAMES), 0.4, make_label=NAMES.__getitem__)
EXPECTED = mine_brute_force(BASKETS, 3)
ORDER_FRAME = pd.DataFrame(
    [(1000 + n, item) for n, basket in enumerate(BASKETS) for item in basket],
    columns=["order", "product"],
)
ONE_HOT = pd.DataFrame([{name: int(name in row) for name in NAMES} for row in BASKETS])
SURVEY = pd.DataFrame(
    {"sex": ["m", "f"] * 30, "city": ["New York", "Oslo", "Rome"] * 20, "plan": [*"aabab"] * 12}
)
SURVEY_COUNTS = mine_brute_force(
    [[f"{k}={v}" for k, v in r.items()] for _, r in SURVEY.iterrows()], 3
)
JOINED_BASKETS = [",".join(basket) for basket in BASKETS]


def frame_to_xlsx(frame):
    file = io.BytesIO()
    frame.to_excel(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (to_csv_bytes([cell] for cell in JOINED_BASKETS), {}),
        (to_xlsx_bytes([[cell] for cell in JOINED_BASKETS]), {}),
        (to_csv_bytes([["items"], *([str(basket)] for basket in BASKETS)]), {}),
        (to_csv_bytes([["id", "items"], *enumerate(JOINED_BASKETS)]), {"item": "items"}),
        (to_csv_bytes([["id", "items"], *enumerate(map(json.dumps, BASKETS))]), {"item": "items"}),
        (
            to_csv_bytes([["id", "items"], *enumerate(f"{{{c},NULL}}" for c in JOINED_BASKETS)]),
            {"item": "items"},
        ),
        (to_csv_bytes([["order", "product"], *enumerate(JOINED_BASKETS)]), ORDER_LINES),
        (
            to_xlsx_bytes([[line] for line in ORDER_FRAME.to_csv(index=False).splitlines()]),
            ORDER_LINES,
        ),
        (to_parquet_bytes(id=list(range(60)), items=JOINED_BASKETS), {"item": "items"}),
        (to_json_lines({"items": cell} for cell in JOINED_BASKETS), {}),
        (to_csv_bytes([f"T{n}", cell] for n, cell in enumerate(JOINED_BASKETS)), {"item": "2"}),
        (to_csv_bytes([cell] for cell in JOINED_BASKETS), {"item": "1"}),
        ("".join(f"{basket}\n" for basket in BASKETS), {}),
    ],
    ids=range(13),
)
def test_list_cells_require_item_separator(data, options):
    with pytest.raises(UsageError, match="--item-separator comma"):
        run_job(data, 3, **(options if options == ORDER_LINES else {}))
    assert (
        mine_counts(data, item_separator="comma", tuning={"block_size": 99}, **options) == EXPECTED
    )


@pytest.mark.parametrize(
    ("serialize", "separator"),
    [
        (str, ","),
        (json.dumps, ","),
        (lambda row: str(tuple(row)), ","),
        (lambda row: str(frozenset(row)), ","),
        (lambda row: str(list(np.array(row))), ","),
        (lambda row: f"c({json.dumps(row, ensure_ascii=False)[1:-1]})", ","),
        (lambda row: str(np.array(row)), "space"),
        (lambda row: to_csv_bytes([row]).decode().strip(), ","),
        (lambda row: duckdb.execute("select ?::varchar", [row]).fetchall()[0][0], ","),
    ],
)
def test_list_cells_with_special_characters(serialize, separator):
    rows = [["nuts, salted", "it's", '12" pan'], ["NULL", "a\\b", "🍵", "[new] tea"], ["it's"]]
    table = [["id", "items"], *enumerate(map(serialize, rows))]
    options = {"item": "items", "item_separator": separator, "keep_empty": True}
    assert mine_counts(to_csv_bytes(table + table), 1, **options) == mine_brute_force(
        rows + rows, 1
    )


def test_single_list_column_with_header():
    text = "items\n" + "".join(";".join(basket) + "\n" for basket in BASKETS)
    assert mine_counts(text, item="items", item_separator=";") == EXPECTED
    with pytest.raises(UsageError, match=" --header"):
        run_job("items\na;b\nb\nb;c;a\n", 1, item_separator=";")


@pytest.mark.parametrize(
    "container_type", [list, pd.Series, pl.Series, lambda cells: pd.DataFrame({"a": cells})]
)
def test_list_strings_in_python_input(container_type):
    with pytest.raises(kdci.KdciError, match="item_separator='comma'"):
        kdci.mine(container_type(JOINED_BASKETS), 3)
    counts = {
        frozenset(items): n
        for items, n in kdci.mine(container_type(JOINED_BASKETS), 3, item_separator=",")
    }
    assert counts | {frozenset(): 60} == EXPECTED


@pytest.mark.parametrize("options", [ORDER_LINES, {"layout": "baskets", "ignore": ("order",)}])
def test_list_cells_are_never_read_as_single_items(options):
    with pytest.raises(UsageError, match="--item-separator comma"):
        run_job(
            to_csv_bytes([["order", "product"], *([n // 2, row] for n, row in enumerate(BASKETS))]),
            3,
            **options,
        )


def test_space_separated_quoted_items():
    for quoting in (csv.QUOTE_ALL, csv.QUOTE_MINIMAL):
        assert mine_counts(to_csv_bytes(BASKETS, delimiter=" ", quoting=quoting)) == EXPECTED
    lines = ORDER_FRAME.replace(" ", "_", regex=True).to_csv(sep=" ", index=False, header=False)
    with pytest.raises(UsageError, match="--transaction c1 --item c2"):
        run_job(lines, 3)


def test_row_wider_than_header_raises_data_error():
    with pytest.raises(DataError, match="the table has 3 columns, but this row has 4"):
        run_job("id,sex,city\n1,m,Rome,\n2,f,Oslo,moved\n3,m,Rome,\n", 1, ignore=("id",))


@pytest.mark.parametrize("get_first_cell", [lambda n, _: 1001 + n, lambda _, row: len(row)])
def test_leading_count_column_is_not_read_as_items(get_first_cell):
    padded = (
        [get_first_cell(n, row), *row, *[""] * (6 - len(row))] for n, row in enumerate(BASKETS)
    )
    data = to_csv_bytes([["n", *(f"Item {i}" for i in range(1, 7))], *padded])
    assert mine_counts(data, 1, layout="baskets", header=True) == mine_brute_force(BASKETS, 1)
    assert mine_counts(data, ignore=("n",)) == EXPECTED
    with pytest.raises(UsageError, match="--layout baskets --header"):
        run_job(data, 3)


def test_short_first_basket_is_not_a_title():
    rows = ["ab", "acde", "bcdf", "abcd", "abcf"]
    assert mine_counts(to_csv_bytes(rows), 2) == mine_brute_force(rows, 2)


def test_labels_with_commas_are_not_split():
    names = [
        f"{food}, {variant}" for food in ("nuts", "ham", "cod") for variant in ("raw", "salted")
    ]
    data = to_csv_bytes([["order", "product"], *enumerate(names)])
    assert mine_counts(data, 1, **ORDER_LINES) == mine_brute_force([[name] for name in names], 1)
    unsplit = mine_counts(to_csv_bytes([cell] for cell in JOINED_BASKETS), 1, item_separator="none")
    assert unsplit == mine_brute_force([[cell] for cell in JOINED_BASKETS], 1)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("index", [{"index_label": False}, {"index": False}])
@pytest.mark.parametrize("separator", " ,\t")
def test_r_style_tables(separator, index, quoting):
    def format_table(frame):
        return frame.to_csv(sep=separator, quoting=quoting, **index)

    assert mine_counts(format_table(ONE_HOT)) == EXPECTED
    assert mine_counts(format_table(ORDER_FRAME), **ORDER_LINES) == EXPECTED
    assert mine_counts(format_table(SURVEY), layout="table") == SURVEY_COUNTS
    assert mine_counts(format_table(SURVEY), layout="table", header=True) == SURVEY_COUNTS
    for frame in (ORDER_FRAME, SURVEY):
        with pytest.raises(UsageError, match="needs options that say how to read it"):
            run_job(format_table(frame), 3)


def test_rows_equal_to_header_are_data_if_names_are_values():
    baskets = [*BASKETS, NAMES, NAMES]
    data = to_csv_bytes([NAMES, *([name * (name in row) for name in NAMES] for row in baskets)])
    for options in ({}, {"layout": "baskets"}):
        with pytest.raises(UsageError, match=" --header"):
            run_job(data, 3, **options)
    assert mine_counts(data, layout="baskets", header=True) == mine_brute_force(baskets, 3)


def test_value_equal_to_column_name():
    text = "smoker,sex\nsmoker,m\nnon-smoker,f\nsmoker,f\n"
    with pytest.raises(UsageError, match=" --header"):
        run_job(text, 1, layout="table")
    assert mine_counts(text, 1, layout="table", header=True)[frozenset(["smoker=smoker"])] == 2


def test_merged_cells():
    assert (
        mine_counts(frame_to_xlsx(SURVEY.set_index(["sex", "city"]).sort_index()), layout="table")
        == SURVEY_COUNTS
    )
    assert (
        mine_counts(
            frame_to_xlsx(ORDER_FRAME.assign(n=1).groupby(["order", "product"]).sum()),
            **ORDER_LINES,
        )
        == EXPECTED
    )
    for fill_value in (0, None):
        pivot = ORDER_FRAME.assign(n=1).pivot_table(["n"], "order", "product", "sum", fill_value)
        assert mine_counts(frame_to_xlsx(pivot)) == EXPECTED
    document, file = openpyxl.Workbook(), io.BytesIO()
    for address, value in {"C3": "order", "D3": "product", "C4": 1, "D4": "a", "D5": "b"}.items():
        document.active[address] = value
    document.active.merge_cells("C4:C5")
    document.active.merge_cells("A1:A2")
    document.save(file)
    assert mine_counts(file.getvalue(), 1, **ORDER_LINES) == mine_brute_force(["ab"], 1)


def test_numeric_tables_are_not_detected_as_fimi():
    numbers = {name: str(100 + n) for n, name in enumerate(NAMES)}
    expected = mine_brute_force([[numbers[item] for item in row] for row in BASKETS], 3)
    lines = ORDER_FRAME.replace(numbers).to_csv(sep="\t", index=False, header=False)
    with pytest.raises(UsageError, match="--transaction c1 --item c2"):
        run_job(lines, 3)
    assert mine_counts(lines, transaction=("1",), item="2") == expected
    assert run_job(lines, 3, layout="baskets").read_as == "FIMI text"
    for separator in "\t ":
        assert (
            mine_counts(ONE_HOT.rename(columns=numbers).to_csv(sep=separator, index=False))
            == expected
        )
        with pytest.raises(UsageError, match="--layout one-hot"):
            run_job(ONE_HOT.to_csv(sep=separator, index=False, header=False), 3)


def test_baskets_with_leading_id_column():
    assert (
        mine_counts(to_csv_bytes([f"T{n}", *row] for n, row in enumerate(BASKETS)), ignore=("1",))
        == EXPECTED
    )
    numbered = to_csv_bytes([n, *row, *[""] * (6 - len(row))] for n, row in enumerate(BASKETS))
    with pytest.raises(UsageError, match="--layout baskets --ignore 1"):
        run_job(numbered, 3)
    assert mine_counts(numbered, ignore=("1",)) == EXPECTED


def test_pandas_index_in_parquet_is_ignored():
    assert (
        mine_counts(SURVEY.sample(frac=1, random_state=1).to_parquet(), layout="table")
        == SURVEY_COUNTS
    )
    assert mine_counts(ONE_HOT.sample(frac=1, random_state=1).to_parquet()) == EXPECTED
    assert (
        mine_counts(ONE_HOT.rename(index="T{}".format).rename_axis("id").to_parquet()) == EXPECTED
    )


def test_parquet_with_uuids_bytes_and_records(tmp_path):
    path = tmp_path / "lines.parquet"
    lines = ORDER_FRAME.assign(
        order=[uuid.UUID(int=2**127 + n) for n in ORDER_FRAME.order], image=b"\xff"
    )
    duckdb.from_df(lines).to_parquet(str(path))
    assert mine_counts(path.read_bytes(), **ORDER_LINES) == EXPECTED
    counts = mine_counts(path.read_bytes(), 1, ignore=("image", "product"))
    assert counts[frozenset([f"order={lines.order[0]}"])] == len(BASKETS[0])
    records = to_parquet_bytes(order=[{"n": 1}, {"n": 2}], product=["a", "b"])
    for options in (ORDER_LINES, {"layout": "table"}):
        with pytest.raises(UsageError, match="order contains records"):
            run_job(records, 1, **options)


def test_pandas_intervals_and_periods():
    frame = pd.DataFrame({"age": pd.cut([1, 2, 7], [0, 5, 9]), "in": pd.Period("2024-01", "M")})
    assert dict(kdci.mine(frame, 2, layout="table", max_length=1)) == {
        ("age=(0, 5]",): 2,
        ("in=2024-01",): 3,
    }


@pytest.mark.parametrize(
    ("header", "separator", "footer"),
    [
        ("order,product\n-----,-------\n", ",", "\n(150 rows affected)\n"),
        (" order | product\n-------+--------\n", "|", "(150 rows)\n\n"),
    ],
)
def test_database_client_headers_and_footers_are_skipped(header, separator, footer):
    text = header + ORDER_FRAME.to_csv(sep=separator, index=False, header=False) + footer
    assert mine_counts(text, **ORDER_LINES) == EXPECTED


def test_full_width_preamble_is_skipped():
    text = SURVEY.to_csv(index=False)
    assert (
        mine_counts("Survey\nDate:,2024-01-01,by Ann\n\n" + text, layout="table") == SURVEY_COUNTS
    )
    assert mine_counts(text.replace("\n", "\n\n"), layout="table") == SURVEY_COUNTS


@pytest.mark.parametrize("missing", ["NULL", "\\N", "NA"])
def test_null_ids_do_not_form_a_transaction(missing):
    text = ORDER_FRAME.to_csv(index=False) + f"{missing},tea\n{missing},jam\n"
    with pytest.raises(DataError, match="--skip-blank-ids"):
        run_job(text, 3, **ORDER_LINES)
    assert mine_counts(text, **ORDER_LINES, skip_blank_ids=True) == EXPECTED


def test_na_among_text_ids_is_an_id():
    text = "order,product\n" + "NA,tea\nNA,jam\nDE,tea\n" * 20
    assert mine_counts(text, 1, **ORDER_LINES) == mine_brute_force([["tea", "jam"], ["tea"]], 1)


def test_comment_lines_before_numeric_data():
    assert mine_counts("# 2 baskets, by hand\n1 2\n% end\n2\n", 1) == mine_brute_force(
        ["12", "2"], 1
    )
    one_hot_text = "# tea jam egg\n1 0 1\n1 1 0\n0 1 1\n1 0 1\n"
    assert mine_counts(one_hot_text, 1)[frozenset(["tea", "egg"])] == 2
    assert mine_counts("#a #b\n2024\n", 1) == mine_brute_force([["#a", "#b"], ["2024"]], 1)


def test_blank_one_hot_rows_are_reported():
    assert "2 blank rows, which only --keep-empty" in run_job("tea,jam\n1,\n,\n1,1\n,\n", 1).read_as


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("p;s\n1.200;a\n950;b\n", {"bins": (("p", 2),)}, "decimal point or a thousands"),
        ('order,product\n1,"12\\" pan"\n', ORDER_LINES, 'save inner quotes as ""'),
        ("id,a\n1,\"[{'x': 1}]\"\n", {"item": "a", "item_separator": ","}, "not a flat list"),
        ("<?xml version='1.0'?>\n<data>\n</data>\n", {}, "XML or HTML"),
    ],
    ids=range(4),
)
def test_unsupported_input_reports_cause(data, options, message):
    with pytest.raises(DataError, match=message):
        run_job(data, 1, **options)


def test_suggested_option_handles_newline_in_column_name():
    text = 'order,"product\nname"\n1,tea\n1,jam\n2,tea\n'
    stderr = run_cli("mine", "-", 2, text=text).stderr
    options = shlex.split(stderr[stderr.index("--transaction") :].splitlines()[0])
    assert run_cli("mine", "-", 2, *options, text=text).stdout == "tea (2)\n"
