"""--select, several --item, --fill-ids, --edges, wildcard bins, quantities and --lowercase."""

import json
import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kdci
from kdci import DataError, UsageError
from tests.harness import run_cli, run_job

PEOPLE = pd.DataFrame(
    {"age": ["17", "18", "65", "n/a"], "pay": [1, 2, 3, 4], "pet": ["cat", "1", "cat", "Cat"]}
)
ORDER_LINES = {"transaction": ("id",), "item": ("sku",), "name": ".csv", "max_length": 1}


def count_items(data, **options):
    return {items[0]: count for items, count in kdci.mine(data, 1, max_length=1, **options)}


@pytest.fixture(params=["frame", "csv"])
def people(request, tmp_path):
    PEOPLE.to_csv(path := tmp_path / "people.csv", index=False)
    return path if request.param == "csv" else PEOPLE


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"select": "P*"}, {"pay", "pet"}),
        ({"select": ["age", "pe?"]}, {"age", "pet"}),
        ({"select": "p*", "ignore": "pay"}, {"pet"}),
        ({"item": ["age", "pet"]}, {"age", "pet"}),
    ],
)
def test_selected_columns(people, options, columns):
    assert {item.partition("=")[0] for item in count_items(people, **options)} == columns


def test_outer_bins_of_edges_are_unbounded(people):
    assert count_items(people, select="age", edges={"age": [18, 65]}) == {
        "age=[-inf,18)": 1,
        "age=[18,65)": 1,
        "age=[65,inf)": 1,
    }


def test_wildcard_bins_cut_only_numeric_columns(people):
    assert count_items(people, bins={"*": 1}, edges={"pay": 3}, lowercase=True) == {
        "age=[17,65]": 3,
        "pay=[-inf,3)": 2,
        "pay=[3,inf)": 2,
        "pet=cat": 3,
        "pet=1": 1,
    }


def test_wildcard_bins_see_text_after_the_sample():
    text = "a,b\n" + "1,\n" * 2500 + "x,2\n"
    result = run_job(text, 1, name=".csv", header=True, bins=("*=2",), max_length=1)
    assert result.lines == ["a=1 (2500)", "a=x (1)", "b=[2,2] (1)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": "x*"}, "no column that matches"),
        ({"edges": {"age": [3, 2]}}, "ascending order"),
        ({"edges": {"age": [3]}, "bins": {"AGE": 2}}, "more than once"),
        ({"fill_ids": True}, "requires transaction"),
        ({"transaction": "pay", "item": ["pet", "PET"]}, "twice"),
        ({"item": ["age", "pet"], "item_separator": "|"}, "one column"),
    ],
)
def test_invalid_column_options(options, message):
    with pytest.raises(UsageError, match=message):
        kdci.mine(PEOPLE, 1, **options)


@pytest.mark.parametrize("options", [[], ["--edges", "age=18"], ["--bins", "*=2"]])
def test_recommend_reads_unbounded_bins(options, tmp_path):
    table = pd.DataFrame({"age": [10, 11, 40, 50], "drink": ["milk", "milk", "tea", "tea"]})
    kdci.rules(table, 2, edges={"age": [18]}, target="drink").write(tmp_path / "rules.csv")
    (tmp_path / "carts.csv").write_text("age,drink\n-5,\n18,\n")
    result = run_cli("recommend", tmp_path / "rules.csv", tmp_path / "carts.csv", *options)
    items = [line.split("\t")[2] for line in result.stdout.splitlines()]
    assert items == ["drink=milk", "drink=tea"]


def test_several_item_columns_of_order_lines():
    frame = pd.DataFrame({"id": [1, 1, 2], "tags": [["a"], ["b"], []], "day": [7, 7, None]})
    result = kdci.mine(frame, 1, transaction="id", item=["tags", "day"], max_length=1)
    assert sorted(result) == [(("day=7",), 1), (("tags=a",), 1), (("tags=b",), 1)]
    assert result.n_transactions == 2


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("item_separator", [None, "|"])
def test_filled_ids_cross_blocks_and_excluded_rows(threads, item_separator):
    rng = random.Random(threads)
    text, lines = "sku,id,n\n", set()
    for order in range(60):
        for line in range(rng.choice([1, 3, 90])):
            sku, n = rng.choice("abcdef"), rng.randrange(3)
            text += f"{sku},{'' if line else f'R{order}'},{n}\n"
            lines |= {(order, sku)} if n and order != 7 else set()
    result = run_job(
        text,
        1,
        threads=threads,
        tuning={"block_size": 128},
        fill_ids=True,
        where=("n>0", "id!=R7"),
        item_separator=item_separator,
        **ORDER_LINES,
    )
    counts = Counter(sku for _, sku in lines)
    assert result.lines == sorted(f"{sku} ({count})" for sku, count in counts.items())


def test_first_line_cannot_be_filled():
    with pytest.raises(DataError, match="line 2: an item without its 'id'"):
        run_job("id,sku\n,a\n1,b\n", 1, fill_ids=True, **ORDER_LINES)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, pd.DataFrame])
def test_quantities_are_true_in_the_one_hot_layout(convert):
    data = convert(np.array([[2, 0.5, -1], [0, 3, np.nan]]))
    assert count_items(data, layout="one-hot") == {0: 1, 1: 2}
    with pytest.raises(ValueError, match="layout="):
        kdci.mine(data, 1)


def test_quantities_in_text_are_true():
    text = "order;tea;jam\nA1;2;0,5\nA2;0,00;-1\nA3;n/a;1.200\n"
    assert run_job(text, 1, layout="one-hot", max_length=1).lines == ["jam (2)", "tea (1)"]


def test_lowercase_merges_items_of_baskets():
    assert count_items([["Tea", "TEA", "ÉCLAIR"], ["tea", "éclair", 7]], lowercase=True) == {
        "tea": 2,
        "éclair": 2,
        7: 1,
    }


def test_inspect_suggests_options_that_remove_its_warnings():
    text = "id,sku,Qty\n" + "1,tea,1\n" * 2500 + "2,Tea,1\n3,tea,-2\n"
    arguments = ["inspect", "-", "--transaction", "id", "--item", "sku"]
    output = run_cli(*arguments, text=text).stdout
    assert "1 line with a negative quantity in Qty" in output
    assert "--where 'Qty>0'" in output
    assert "differ only in case, such as tea, Tea.\nAdd --lowercase" in output
    arguments += ["--where", "Qty>0", "--lowercase", "--format", "jsonl"]
    profile = json.loads(run_cli(*arguments, text=text).stdout)
    assert (profile["negative_quantities"], profile["case_variants"]) == ([], [])
    assert profile["commonest"] == [{"item": "tea", "count": 2}]
