"""Splitting of cells that contain a list as text."""

import csv
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdci import DataError
from kdci.readers.tables.list_cells import split_list
from tests.harness import run_job


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("ARRAY['it''s', 'a,b', NULL]", ["it's", "a,b"]),
        ('c("a", NA, "NA")', ["a", "NA"]),
        ("[NA, b]", ["NA", "b"]),
        ("character(0)", []),
        ("[np.int64(1), np.str_('a, b'), np.float64(nan)]", ["1", "a, b"]),
        (r"['\xe9', '\U0001f375', '\ud83c\udf75', 'a\d']", ["é", "🍵", "🍵", "a\\d"]),
        ("['tis, b]", ["'tis", "b"]),
        ("[new] tea, jam [2]", ["[new] tea", "jam [2]"]),
        ('"a""b",12" pan', ['a"b', '12" pan']),
        ('"a""b" c,d', ['"a""b" c', "d"]),
        (" , ,", []),
    ],
)
def test_list_syntax(cell, items):
    assert [*filter(None, split_list(cell, ","))] == items


@given(
    st.lists(st.text("a,' \"\\]é\n", max_size=4), min_size=1), st.sampled_from([str, json.dumps])
)
def test_python_and_json_lists_round_trip(items, serialize):
    assert split_list(serialize(items), ",") == [item.strip() for item in items]


def test_unbracketed_lists_agree_with_csv_module():
    rng = random.Random(1)
    for _ in range(3000):
        cell = "".join(rng.choices(['"', '""', ",", ", ", "a", "b" * 31], k=rng.randrange(9)))
        try:
            expected = next(csv.reader([cell], skipinitialspace=True, strict=True))
        except csv.Error:
            expected = cell.split(",")
        assert [*filter(None, split_list(cell, ","))] == [*filter(None, map(str.strip, expected))]


def test_invalid_escape_reports_line():
    with pytest.raises(DataError, match=r"line 3: .* NUL"):
        run_job("id;a\n1;['a']\n2;['\\x00']\n", 1, item="a", item_separator=",")
