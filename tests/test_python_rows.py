"""Transactions from Python iterables: row types, thread affinity and error propagation."""

import sqlite3
from collections import deque
from fractions import Fraction
from functools import partial
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import kdci


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 2, "memory": "16M"}])
@pytest.mark.parametrize("step", [1, -1])
def test_label_types_are_independent_of_position(options, step):
    rows = [["7", "8", np.str_("9")], [7, -1, np.int8(5), 6.0, 2**70]] * 2
    rows += [[10**6 + index, f"{2 * 10**6 + index}"] for index in range(100_000)]
    labels = kdci.mine(rows[::step], 2, max_length=1, **options).labels
    assert sorted(map(repr, labels)) == sorted(map(repr, [7, "8", "9", -1, 5, 6, 2**70]))


@pytest.mark.parametrize(
    "row",
    [
        {1, 2},
        {1: "a", 2: "b"}.keys(),
        deque([1, 2]),
        np.ma.array([1, 2, 3], mask=[0, 0, 1]),
        np.tile([1.0, 2.0, np.nan], 2000),
        pd.Series([1, 2, None], dtype="Int64"),
    ],
)
def test_supported_row_types(row):
    assert dict(kdci.mine([row], 1)) == {(1,): 1, (2,): 1, (1, 2): 1}


@pytest.mark.parametrize(
    "data",
    [
        np.array(5),
        [np.array(5)],
        [np.ones((2, 2))],
        [list],
        [bytearray(b"ab")],
        [MappingProxyType({"a": 1})],
        [np.array([1], "datetime64[ns]")],
        [[np.timedelta64(1, "D")]],
        [[10**5000]],
        [[Fraction(10**400, 3)]],
        [[np.float64("inf")]],
    ],
    ids=lambda _: "data",
)
def test_unsupported_input_raises_data_error(data):
    with pytest.raises(kdci.DataError):
        kdci.mine(data, 1)


BATCH_FUNCTIONS = [
    kdci.mine_batches,
    kdci.rules_batches,
    partial(kdci.kitems_batches, k=2),
    partial(kdci.kitems_batches, k=2, strategy="kps"),
]


@pytest.mark.parametrize("get_batches", BATCH_FUNCTIONS)
def test_batches_read_on_calling_thread(get_batches):
    connection = sqlite3.connect(":memory:")
    expected = [list(batch) for batch in get_batches([["a", "b"]], support=1)]
    cursor = connection.execute("select 'a', 'b'")
    assert [list(batch) for batch in get_batches(cursor, support=1)] == expected != []
    connection.close()


def test_lazy_rows_are_read_on_calling_thread():
    connection = sqlite3.connect(":memory:")
    lazy_row = (item for (item,) in connection.execute("select 'a'"))
    assert dict(kdci.mine([*[["a"]] * 50_000, lazy_row], 1, threads=2)) == {("a",): 50_001}
    connection.close()


@pytest.mark.parametrize("mine", [kdci.mine, kdci.mine_batches])
@pytest.mark.parametrize("error", [ValueError("bad"), OSError("bad"), TypeError("bad")])
def test_iterator_exception_propagates(mine, error):
    def generate_values(first):
        yield first
        raise error

    for data in (generate_values(["a"]), [generate_values("a")]):
        with pytest.raises(type(error)) as caught:
            list(mine(data, 1))
        assert caught.value is error
