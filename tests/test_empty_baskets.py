"""An explicit empty basket is a transaction. A blank line or a null list is not."""

import pytest

import kdci
from tests import harness

# Each file has x in two transactions, three empty baskets and two blank rows.
FILES = {
    "arrays": (".jsonl", '[]\n["x"]\n\n["x"]\nnull\n[null]\n[]\n', {}),
    "objects": (
        ".jsonl",
        '{"a":["x"]}\n{"a":[]}\n{"a":null}\n{"a":["x"]}\n{"b":1}\n{"a":[]}\n{"a":[""]}\n',
        {},
    ),
    "single column": (".txt", "['x']\n[]\n\n['x']\n[]\n\n[None]\n", {"item_separator": ","}),
    "cells": (
        ".csv",
        'id,a\n1,{x}\n2,{}\n3,\n4,x\n5,set()\n6,","\n7,[]\n',
        {"item": "a", "item_separator": ","},
    ),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("keep_empty", [False, True])
def test_empty_baskets_in_files(name, keep_empty):
    extension, text, options = FILES[name]
    result = harness.run_job(text, 1, name=extension, keep_empty=keep_empty, **options)
    assert result.lines == ["x (2)"]
    assert result.summary.statistics.n_transactions == (7 if keep_empty else 5)


@pytest.mark.parametrize("strategy", ["auto", "vertical", "kps"])
def test_empty_baskets_in_python_rows(strategy):
    rows = [["x"], [], None, ["x"], set(), float("nan"), [None]]
    assert list(kdci.kitems(rows, 1, 0.6, strategy=strategy)) == []
    assert kdci.kitems(rows, 1, 0.4, strategy=strategy).supports.tolist() == [2 / 5]
    assert kdci.kitems(rows, 1, 1, strategy=strategy, keep_empty=True).supports.tolist() == [2 / 7]


def test_empty_baskets_in_python_strings():
    assert kdci.mine(["x", "", "[]", " , "], 1, item_separator=",").supports.tolist() == [0.5]


def test_recommend_numbers_empty_carts(tmp_path):
    kdci.rules([["tea", "jam"]], 1).write(tmp_path / "rules.csv")
    result = harness.run_cli("recommend", tmp_path / "rules.csv", "-", text='[]\n\n[]\n["tea"]\n')
    assert result.stdout.split("\t")[:3] == ["3", "1", "jam"]
