"""Totals, null and rounded ids, and truncated lines, in and after the sample."""

import pandas as pd
import pytest

import kdci
from kdci import DataError
from tests.harness import run_job

ORDER_LINES = {"transaction": ("id",), "item": ("sku",), "name": ".csv", "max_length": 1}
SMALL_BLOCKS = {"block_size": 4096}
ORDER_COUNTS = [3, 1100]  # the second exceeds the sample


def make_lines(n_orders, after_each=""):
    """Return order lines, with the template `after_each` below each order."""
    return "id,sku,n,price\n" + "".join(
        f"{i},tea,1,2.5\n{i},jam,{i % 3 + 1},4\n{after_each.format(id=i, n=i % 3 + 2)}"
        for i in range(1, n_orders + 1)
    )


def get_counts(result):
    return result.summary.statistics.n_transactions, result.lines


@pytest.mark.parametrize("n_orders", ORDER_COUNTS)
@pytest.mark.parametrize(
    "row",
    [
        "Total,,5,9",
        "** GRAND TOTAL **,-,5,9",
        ",Summe:,5,9",
        "Итого,,5,9",
        "合计,,5,9",
        "Total général,,,9",
        "Total,6,5,9",
        "Total: 6 lines",
    ],
)
def test_totals_row_of_order_lines_is_skipped(row, n_orders):
    result = run_job(make_lines(n_orders) + row, 1, tuning=SMALL_BLOCKS, **ORDER_LINES)
    assert get_counts(result) == (n_orders, [f"jam ({n_orders})", f"tea ({n_orders})"])
    assert "1 totals row skipped" in result.read_as


@pytest.mark.parametrize("n_orders", ORDER_COUNTS)
@pytest.mark.parametrize("fill_ids", [False, True])
@pytest.mark.parametrize(
    "row", ["{id} Total,,{n},6.5", "{id},Total,{n},6.5", ",Total,{n},6.5", "{id},Subtotal,,1"]
)
def test_subtotal_rows_are_skipped(row, fill_ids, n_orders):
    text = make_lines(n_orders, row + "\n")
    result = run_job(text, 1, tuning=SMALL_BLOCKS, fill_ids=fill_ids, **ORDER_LINES)
    assert get_counts(result) == (n_orders, [f"jam ({n_orders})", f"tea ({n_orders})"])
    assert f"{n_orders:,} totals rows skipped" in result.read_as


@pytest.mark.parametrize("n_orders", ORDER_COUNTS)
@pytest.mark.parametrize("fill_ids", [False, True])
def test_order_and_item_named_total_are_data(fill_ids, n_orders):
    id_ = "" if fill_ids else "{id}"
    text = make_lines(n_orders, f"{id_},Total,2,3\n") + "Total,tea,1,2.5\nTotal,Total,1,3\n"
    result = run_job(text, 1, fill_ids=fill_ids, **ORDER_LINES)
    n = n_orders + 1
    assert get_counts(result) == (n, [f"Total ({n})", f"jam ({n_orders})", f"tea ({n})"])


@pytest.mark.parametrize("n_rows", [4, 2400])
@pytest.mark.parametrize("has_text_column", [False, True])
def test_totals_row_does_not_shift_bins(has_text_column, n_rows):
    rows = [["Esso" if i % 2 else "BP", "diesel", i % 4 + 1] for i in range(n_rows)]
    rows[2][0] = "Total" if has_text_column else "Shell"
    rows = [["brand", "fuel", "n"], *rows, ["Total", "", sum(row[2] for row in rows)]]
    text = "".join(f"{a},{f'{b},' * has_text_column}{c}\n" for a, b, c in rows)
    result = run_job(text, 1, name=".csv", bins=(("n", 1),), max_length=1)
    assert f"n=[1,4] ({n_rows})" in result.lines
    assert ("brand=Total (1)" in result.lines) == has_text_column


def test_label_of_totals_may_follow_an_amount():
    text = "n,name\n" + "1,a\n2,All\n" * 1100 + "3300,Total\n"
    result = run_job(text, 1, name=".csv", bins=(("n", 1),), max_length=1)
    assert result.lines == ["n=[1,2] (2200)", "name=All (1100)", "name=a (1100)"]


@pytest.mark.parametrize("n_pairs", [2, 1100])
def test_totals_row_without_a_label_must_be_a_sum(n_pairs):
    text = "name,n\n" + "a,1\nb,2\n" * n_pairs
    for amount, n_rows in [(3 * n_pairs, 2 * n_pairs), (5, 2 * n_pairs + 1)]:
        result = run_job(f"{text},{amount}\n", 1, name=".csv", bins=(("n", 1),))
        assert result.summary.statistics.n_transactions == n_rows


def test_totals_row_is_no_basket():
    text = "id,skus,n\nA,a|b,2\nB,Total,1\nTotal,3,3\n"
    result = run_job(text, 1, name=".csv", item="skus", item_separator="|", max_length=1)
    assert get_counts(result) == (2, ["Total (1)", "a (1)", "b (1)"])


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_margins_of_a_pivot_table_are_skipped(form, tmp_path):
    orders = [f"A{i // 3}" for i in range(3600)]
    data = pivot = pd.crosstab(orders, ["tea", "tea", "jam"] * 1200, margins=True)
    if form != "frame":
        getattr(pivot.reset_index(), f"to_{form}")(data := tmp_path / f"pivot.{form}", index=False)
    result = kdci.mine(data, 1, layout="one-hot", max_length=1)
    assert (sorted(result), result.n_transactions) == ([(("jam",), 1200), (("tea",), 1200)], 1200)


@pytest.mark.parametrize("n_orders", ORDER_COUNTS)
@pytest.mark.parametrize("marker", ["NULL", "null", "None", "nan", "N/A", "#N/A", "<NA>", "NA"])
def test_null_marker_is_a_blank_id(marker, n_orders):
    text = f"{make_lines(n_orders)}{marker},rye,1,1\n"
    with pytest.raises(DataError, match=f"line {2 * n_orders + 2}: an item without its 'id'"):
        run_job(text, 1, **ORDER_LINES)
    result = run_job(text, 1, skip_blank_ids=True, **ORDER_LINES)
    assert result.summary.statistics.n_transactions == n_orders


def test_ids_that_resemble_markers_or_exponents_are_ids():
    ids = ["NA", "Nan", "NULL1", "1E11", "1e+05", "1.2e+07", "1.2345678E7", "1.5"]
    text = "id,sku\n" + "".join(f"{id_},tea\n" for id_ in ids)
    assert run_job(text, 1, **ORDER_LINES).lines == [f"tea ({len(ids)})"]


@pytest.mark.parametrize("n_orders", ORDER_COUNTS)
@pytest.mark.parametrize(
    "row", ["1.23457E+11,a", '"1,23E+12",a', "1E+15,a", "5.81234e+12,a", "1,4.00638E+12"]
)
def test_rounded_id_is_an_error(row, n_orders):
    with pytest.raises(DataError, match="a spreadsheet has rounded"):
        run_job(f"{make_lines(n_orders)}{row},1,1\n", 1, **ORDER_LINES)


@pytest.mark.parametrize("n_orders", ORDER_COUNTS)
@pytest.mark.parametrize("options", [ORDER_LINES, {"layout": "table", "header": True}])
@pytest.mark.parametrize("row", ["9", "9,te", "9,tea,"])
def test_truncated_last_line_is_an_error(row, options, n_orders):
    with pytest.raises(DataError, match=f"line {2 * n_orders + 2}: the file seems truncated"):
        run_job(make_lines(n_orders) + row, 1, tuning=SMALL_BLOCKS, **options)


@pytest.mark.parametrize("text", ["id,sku,n\n1,a,1\n2,a,", "id,sku,n\n1,a\n1,a,1\n2,a"])
def test_complete_last_line_needs_no_line_end(text):
    assert run_job(text, 1, **ORDER_LINES).lines == ["a (2)"]
