"""Equality of order ids, column names and items."""

import pytest

from kdci import DataError
from tests.harness import run_job

ORDER_LINES = {"transaction": ("id",), "item": "sku"}
COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


@pytest.mark.parametrize(
    ("ids", "order_count"),
    [
        (["1", "1.0", "1e0", "10E-1", "1.00", '"1"'], 1),
        (["0", "-0", "-0.0", "0e5"], 1),
        (["1.5", "1.50", "15e-1"], 1),
        ([str(10**30), "1e30"], 1),
        ([f'"{COMPOSED}"', f'"{DECOMPOSED}"'], 1),
        (['"\uac01"', '"\uac00\u11a8"'], 1),
        (['"1.0"', '"1"', '"1.00"'], 3),
        (["9007199254740993.0", "9007199254740992.0", f"1.{'0' * 40}1", "1"], 4),
        (["1e99999999999999999999", "2e99999999999999999999", "1e-99999999999999999999", "0"], 4),
    ],
)
def test_json_order_ids_compare_by_value(ids, order_count):
    text = "".join(f'{{"id":{id_},"sku":"a"}}\n' for id_ in ids)
    assert run_job(text, 1, **ORDER_LINES).lines == [f"a ({order_count})"]


def test_json_number_items_preserve_source_text():
    lines = run_job("[-0, 1.0, 1]\n[-0, 1.0, 1, NaN]\n", 1, name=".jsonl", max_length=1).lines
    assert lines == ["-0 (2)", "1 (2)", "1.0 (2)"]


@pytest.mark.parametrize("name", [COMPOSED, DECOMPOSED])
@pytest.mark.parametrize(
    "text",
    [
        f"id,{DECOMPOSED}\n1,a\n2,a\n",
        f'{{"id":1,"{DECOMPOSED}":"a"}}\n{{"id":2,"{COMPOSED}":"a"}}\n',
    ],
)
def test_column_names_compare_in_nfc(text, name):
    assert run_job(text, 1, transaction=("id",), item=name).lines == ["a (2)"]


def test_item_collision_between_columns_raises_data_error():
    options = {"layout": "table", "header": True, "max_length": 1}
    assert run_job("size,size=EU\nUS=u,u\n", 1, **options).lines == [
        "size=EU=u (1)",
        "size=US=u (1)",
    ]
    with pytest.raises(DataError, match=r"line 3: the item 'size=EU=u' of the column 'size'"):
        run_job("size,size=EU\nS,u\nEU=u,v\n", 1, **options)
