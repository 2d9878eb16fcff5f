"""Data frame and Arrow input: chunks, column types and label conversion."""

import datetime as dt
import io
import sqlite3
import unicodedata
import weakref
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import kdci

ORDER_LINES = {"transaction": "order", "item": "product"}
RNG = np.random.default_rng(1)
SURVEY = pd.DataFrame(
    {
        "drink": RNG.choice(["tea", "milk", "ale"], 2500),
        # Only the last chunk has a missing value, so only its column is parsed as float.
        "age": pd.array([*RNG.integers(20, 30, 2499), None], "Int64"),
    }
)


def count_items(data, **options):
    """Return {(type, item): count}; the key includes the type because 1 == 1.0 == True."""
    return {(type(item), item): n for (item,), n in kdci.mine(data, 1, max_length=1, **options)}


def count_products(products):
    frame = pd.DataFrame({"order": range(len(products)), "product": products})
    return count_items(frame, **ORDER_LINES)


def read_chunks():
    return pd.read_csv(io.StringIO(SURVEY.to_csv(index=False)), chunksize=700)


CHUNKED = {
    "pandas reader": read_chunks,
    "pandas list": lambda: list(read_chunks()),
    "empty first frame": lambda: [SURVEY[:0].astype(object), SURVEY],
    "column order": lambda: [SURVEY[:1200], SURVEY[1200:][["age", "drink"]]],
    "polars": lambda: pl.from_pandas(SURVEY).iter_slices(600),
    "arrow batches": lambda: iter(pa.table(SURVEY).to_batches(600)),
    "arrow reader": lambda: pa.table(SURVEY).to_reader(600),
    "several libraries": lambda: (
        SURVEY[:900],
        pl.from_pandas(SURVEY[900:1800]),
        pa.table(SURVEY[1800:]).to_reader(),
    ),
}


@pytest.mark.parametrize("options", [{"layout": "table"}, {"bins": {"age": 3}}], ids=str)
@pytest.mark.parametrize("input_type", CHUNKED)
def test_chunks_match_single_table(input_type, options):
    result = kdci.mine(CHUNKED[input_type](), 1, **options)
    assert result.n_transactions == len(SURVEY)
    assert dict(result) == dict(kdci.mine(SURVEY, 1, **options))


def test_chunks_are_released_after_reading():
    references = []

    def generate_chunks():
        for _ in range(20):
            assert sum(reference() is not None for reference in references) <= 3
            references.append(weakref.ref(chunk := SURVEY.copy()))
            yield chunk

    assert kdci.mine(generate_chunks(), 0.5, layout="table").n_transactions == 20 * len(SURVEY)


def test_database_chunks_are_read_on_calling_thread():
    connection = sqlite3.connect(":memory:")
    pd.DataFrame({"tea": [1, 0] * 1500, "jam": 1}).to_sql("flags", connection, index=False)
    chunks = pd.read_sql("select * from flags", connection, chunksize=500)
    assert dict(kdci.kitems(chunks, 1, 0.6, strategy="kps")) == {("jam",): 3000}
    connection.close()


def test_one_hot_chunks_with_different_types():
    columns = [[True, False], [1.0, np.nan], ["yes", "0"], [None, None], [Decimal("1.0"), None]]
    chunks = [pd.DataFrame({"tea": column, "jam": 1}) for column in columns]
    assert count_items(chunks, layout="one-hot") == {(str, "tea"): 4, (str, "jam"): 10}
    with pytest.raises(kdci.DataError, match="'maybe' in the column 'tea' is neither"):
        kdci.mine([*chunks, pd.DataFrame({"tea": ["maybe"], "jam": 1})], 1, layout="one-hot")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([SURVEY, SURVEY[["age"]]], {"layout": "table"}, "only one has 'drink'"),
        ([SURVEY, ["tea"]], {"layout": "table"}, "mixes data frames with a list"),
        (pd.DataFrame({"items": [["a"]] * 2000 + ["b"]}), {}, "some cells are lists"),
        (pd.DataFrame({"order": 1, "product": ["a"] * 2000 + [["b"]]}), ORDER_LINES, "not a list"),
        (pd.DataFrame({"order": 1, "product": ["a", {"b": 1}]}), ORDER_LINES, "a record"),
        (pd.DataFrame({"items": [["\ud800"]]}, dtype=object), {}, "UTF8"),
        (pa.array([[[1]]]), {}, "not a list"),
        (pa.array([[(1, 2, 3)]], pa.list_(pa.month_day_nano_interval())), {}, "month_day_nano"),
        (pl.DataFrame({"a": pl.Series([1], dtype=pl.Int128)}), {}, "cannot read"),
        (pa.table({"a": [1], "b": [{"c": 1}]}), {"layout": "baskets"}, "'b': .* a record"),
        (pa.scalar(1), {}, "cannot read"),
    ],
    ids=range(11),
)
def test_unreadable_frames_raise_data_error(data, options, message):
    with pytest.raises(kdci.DataError, match=message):
        kdci.mine(data, 1, **options)


def test_masked_cells_are_not_items():
    for dtype in (int, bool, float):
        matrix = np.ma.array([[1, 1], [1, 1]], dtype, mask=[[0, 1], [0, 0]])
        assert count_items(matrix) == {(int, 0): 2, (int, 1): 1}
    assert count_items(np.ma.array([[7, 8]], mask=[[0, 1]]), layout="baskets") == {(int, 7): 1}


OBJECTS = [
    "007",
    "BANK",
    85123,
    2**70,
    1.5,
    True,
    pd.Timestamp("2024-01-03 04:05:00.000000001"),
    b"raw",
    Decimal("2.25"),
    dt.date(2024, 1, 2),
    dt.datetime(2024, 1, 3, 4, 5),
    dt.datetime(2024, 1, 3, 4, 5, tzinfo=dt.UTC),
]


@pytest.mark.parametrize("first", OBJECTS, ids=repr)
def test_label_is_independent_of_other_values(first):
    for other in (value for value in OBJECTS if value is not first):
        expected = {(type(first), first): 1100, (type(other), other): 1}
        products = pd.Series([first] * 1100 + [other], dtype=object)
        assert count_products(products) == expected
        assert count_items(pd.DataFrame({"items": [[value] for value in products]})) == expected


def test_mixed_category_labels_preserve_types():
    products = pd.Categorical([7, "007", None, 7])
    assert count_products(products) == {(int, 7): 2, (str, "007"): 1}


def test_decimal_labels_are_normalized():
    table = pa.table({"items": pa.array([[0, Decimal("1.5")]], pa.list_(pa.decimal128(20, 8)))})
    assert list(map(repr, kdci.mine(table, 1).labels)) == ["Decimal('0')", "Decimal('1.5')"]


def test_restored_labels_remain_distinct():
    assert count_products(pd.Series([1, True, True], dtype=object)) == {
        (str, "1"): 1,
        (str, "true"): 2,
    }


EQUAL_VALUES = {
    "0": [pa.array([0], pa.decimal128(20, 8)), pa.array([-0.0]), pa.array([0])],
    "1200": [pa.array([1200], pa.decimal128(5, -2)), pa.array([1200], pa.decimal64(9, 2))],
    "0.1": [pa.array(np.array([0.1], dtype)) for dtype in ("f2", "f4", "f8")],
    "0.0000001": [pa.array([1e-7]), pa.array([Decimal("1e-7")], pa.decimal128(20, 9))],
    str(2**63): [pa.array([2.0**63]), pa.array([2**63], pa.uint64())],
    "1970-01-01 00:00:01.5": [
        pa.array([1500], pa.timestamp("ms")),
        pa.array([1500_000_000], pa.timestamp("ns")),
    ],
    "1970-01-01 00:00:10Z": [
        pa.array([10], pa.timestamp("s", "Europe/Paris")),
        pa.array([10_000], pa.timestamp("ms", "UTC")),
    ],
    "1970-01-10": [pa.array([9], pa.date32()), pa.array([9 * 86_400_000], pa.timestamp("ms"))],
    "00:00:10": [pa.array([10], pa.time32("s")), pa.array([10**7], pa.time64("us"))],
    "0 days 00:00:00.020000": [
        pa.array([20], pa.duration("ms")),
        pa.array([20_000], pa.duration("us")),
    ],
    "true": [pa.array([True]), pa.array([1], pa.int8()).cast(pa.bool8())],
}


@pytest.mark.parametrize("text", EQUAL_VALUES)
def test_equal_values_have_same_label(text):
    chunks = [pa.table({"v": array}) for array in EQUAL_VALUES[text]]
    assert count_items(chunks, layout="table") == {(str, f"v={text}"): len(chunks)}


WORDS = ["tea", "a name of more than twelve bytes", None, "tea"]
BASKETS = [[word] for word in WORDS]
ENCODED = {
    "categorical": pl.Series(WORDS, dtype=pl.Categorical).to_frame(),
    "enum": pl.Series(WORDS, dtype=pl.Enum(WORDS[:2])).to_frame(),
    "list of categoricals": pl.Series(BASKETS, dtype=pl.List(pl.Categorical)).to_frame(),
    "string view": pa.array(WORDS, pa.string_view()),
    "list view": pa.array(BASKETS, pa.list_view(pa.string())),
    "large list view": pa.array(BASKETS, pa.large_list_view(pa.string_view())),
    "run-end encoded": pc.run_end_encode(pa.array(["x", "x", "tea", *WORDS]))[3:],
    "run-end encoded lists": pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4], pa.array(BASKETS)),
    "dictionary of lists": pa.DictionaryArray.from_arrays([0, 1, None, 0], pa.array(BASKETS)),
}


@pytest.mark.parametrize("input_type", ENCODED)
def test_encoded_columns(input_type):
    column = ENCODED[input_type]
    column = pa.table(column).column(0) if isinstance(column, pl.DataFrame) else column
    table = pa.table({"order": range(4), "product": column, "unused": pa.nulls(4)})
    assert count_items(table, **ORDER_LINES) == {(str, WORDS[0]): 2, (str, WORDS[1]): 1}


@pytest.mark.parametrize(
    "arrow_type", [pa.decimal128(12, 8), pa.decimal128(3, 2), pa.float16()], ids=str
)
def test_one_hot_numeric_types(arrow_type):
    columns = {
        "tea": pa.array([1.0, 0, 1]).cast(arrow_type),
        "jam": pa.array([0.0, 0, 1]).cast(arrow_type),
    }
    assert count_items(pa.table(columns)) == {(str, "tea"): 2, (str, "jam"): 1}


def test_column_names_are_compared_in_nfc():
    decomposed = unicodedata.normalize("NFD", "müsli")
    assert kdci.mine(np.ones((1, 1)), 1, columns=[decomposed]).labels == [decomposed]
    with pytest.raises(kdci.DataError, match="several columns named"):
        kdci.mine(np.ones((1, 2)), 1, columns=[decomposed, "müsli"])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_empty_list_is_a_transaction_and_null_list_is_not(make_frame):
    frame = make_frame({"items": [["x"], ["x"], [], None, [], [None]]})
    assert kdci.mine(frame, 1).n_transactions == 5
    assert kdci.mine(frame, 1, keep_empty=True).n_transactions == 6
    assert kdci.mine([make_frame({"items": [[], None]}), frame], 1).n_transactions == 6
