"""Every row of a table is either read or reported in the summary."""

import pytest

from kdci import DataError
from tests.harness import run_job

BASKETS = {"layout": "baskets", "header": True}
ORDER_LINES = {"transaction": ("id",), "item": "sku"}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b\na,b\nc\n", {}, ["a (1)", "a b (1)", "b (1)", "c (1)"]),
        ("i1,i2\ni1,i2\ni2\n", {}, ["i1 (1)", "i1 i2 (1)", "i2 (2)"]),
        ("a\na\nb\n", {}, ["a (1)", "b (1)"]),
        ("a\na\na|b\n", {"item": "a", "item_separator": "|"}, ["a (2)", "a b (1)", "b (1)"]),
    ],
)
def test_basket_equal_to_header_is_a_transaction(text, options, expected):
    assert run_job(text, 1, name=".csv", **BASKETS, **options).lines == expected


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        ("item1,item2\na\nitem1,item2\nb\n", BASKETS, "1 repeated header skipped"),
        ("Sales\nitem1,item2\na,b\nb,c\n", BASKETS, "header in row 2"),
        ("id,sku\n1,a\nid,sku\nid,sku\n2,b\n", ORDER_LINES, "2 repeated headers skipped"),
        ("id,sku\n1,a\n(1 row)\n", ORDER_LINES, "1 row count footer skipped"),
        ("id,sku\n---,---\n1,a\n", ORDER_LINES, "1 row below the header skipped"),
        ("id,sku,price\n1,a,2\n,,2\n", ORDER_LINES, "1 line without an id skipped"),
        ("id,sku\n1,a\nid,sku\n", {"layout": "table", "header": True}, "1 repeated header"),
        ("id,sku\n1,a|b\nid,sku\n", {"item": "sku", "item_separator": "|"}, "1 repeated header"),
    ],
)
def test_skipped_rows_are_reported(text, options, note):
    assert note in run_job(text, 1, name=".csv", **options).read_as


def test_list_without_id_raises_data_error():
    with pytest.raises(DataError, match="line 2: an item without its 'id'"):
        run_job('{"id":1,"sku":["a"]}\n{"id":null,"sku":[null,"b"]}\n', 1, **ORDER_LINES)


def test_list_after_sample_raises_data_error():
    text = '{"id":1,"sku":"a"}\n' * 20_000 + '{"id":2,"sku":["a","b"]}\n'
    with pytest.raises(DataError, match="line 20001: a value of 'sku' must be text or a number"):
        run_job(text, 1, **ORDER_LINES)
