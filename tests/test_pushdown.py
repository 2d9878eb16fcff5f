"""--where skips directories and Parquet row groups without changing the result."""

import datetime
import random
from collections import Counter
from decimal import Decimal
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kdci
from kdci.readers.tables import order_lines
from kdci.readers.tables.arrow_encoding import encode_repeated
from kdci.readers.tables.arrow_text import format_values
from kdci.readers.tables.parquet_table import ParquetTable
from kdci.readers.tables.sources import describe_skipped_rows
from tests.test_displayed_values import HEADER, make_xlsx
from tests.test_many_files import ORDER_LINES, ORDERS_CSV, count_items, to_parquet, write_files

START = datetime.datetime(2024, 1, 1)
TIMES = [START + datetime.timedelta(hours=9 * i) for i in range(12)]
DATES = ["2024-01-02", "2024-01-03 03:00:00", "2023-01-01"]
# Each column's type, its values, and the values of conditions.
COLUMNS = {
    "integer": (pa.int64(), [*range(-3, 12), 2**53 + 1], ["0", "2.5", "10", str(2**53)]),
    "unsigned": (pa.uint64(), [0, 5, 2**63, 2**64 - 1], ["5", str(2**63)]),
    "float": (pa.float32(), [-0.0, 0.1, 0.3, 2.0, float("nan"), 1e30], ["0", "0.1", "0.3"]),
    "decimal": (pa.decimal128(6, 3), [Decimal(i) / 8 for i in range(12)], ["0.5", "1.125"]),
    "date": (pa.date32(), [time.date() for time in TIMES], DATES),
    "time": (pa.timestamp("ms"), TIMES, DATES),
    "zoned": (pa.timestamp("ns", "Asia/Tokyo"), TIMES, DATES),
    "boolean": (pa.bool_(), [False, True], ["true", "false"]),
    "digits": (pa.string(), ["10", "9", "007", " 7", "1e1"], ["7", "10"]),
    "text": (pa.string(), ["", " b", "a", "b", "b ", "e\u0301", "f", "é", "NA"], ["b", "é", "NA"]),
}


def mine_or_fail(data, where):
    try:
        return count_items(data, transaction="order", item="product", where=where)
    except kdci.KdciError as error:
        return type(error)


@pytest.mark.parametrize("name", COLUMNS)
def test_row_group_statistics_do_not_change_the_result(name, tmp_path):
    data_type, values, operands = COLUMNS[name]
    rng = random.Random(1)
    cells = [*values, None, None, None, *rng.choices([*values, None], k=20)]
    table = pa.table({"v": pa.array(cells, data_type), "order": range(len(cells))})
    table = table.append_column("product", table["order"])
    pq.write_table(table, tmp_path / "part", row_group_size=2)
    conditions = [f"v{op}{operand}" for op in ("=", "!=", "<", ">=") for operand in operands]
    for where in [*conditions, "v=", "v!=", [f"v={operand}" for operand in operands]]:
        assert mine_or_fail(tmp_path / "part", where) == mine_or_fail(table, where), where


def describe_run(data, where):
    """Return the item counts and the summary's notes, or else the error message."""
    try:
        with mock.patch.object(order_lines, "describe_skipped_rows", record_notes(notes := [])):
            return count_items(data, where=where, threads=1, **ORDER_LINES), notes
    except kdci.KdciError as error:
        return str(error)


def record_notes(notes):
    def describe_rows(readers):
        notes.extend(describe_skipped_rows(readers))
        return [*notes]

    return describe_rows


@pytest.mark.parametrize("name", COLUMNS)
def test_dictionary_encoding_does_not_change_the_result(name, tmp_path):
    data_type, values, operands = COLUMNS[name]
    rng = random.Random(2)
    column = pa.array(rng.choices([*values, None], k=1500), data_type)
    orders = [*map(str, range(len(column) - 1)), "Total"]
    products = [*rng.choices("abcdefgh", k=len(column) - 1), None]
    table = pa.table({"v": column, "order": orders, "product": products})
    pq.write_table(table, tmp_path / "part")
    sources = [tmp_path / "part", table.set_column(0, "v", column.dictionary_encode())[3:]]
    conditions = [f"v{op}{operand}" for op in ("=", "!=", "<", ">=") for operand in operands]
    for where in [*rng.sample(conditions, 4), "v=", "v>2024-01-02", ["v>1", "order>700"]]:
        actual = [describe_run(data, where) for data in sources]
        with (
            mock.patch("kdci.readers.tables.arrow.encode_repeated", return_value=None),
            mock.patch.object(ParquetTable, "_find_dictionary_columns", return_value=[]),
        ):
            assert actual == [describe_run(data, where) for data in sources], where


@pytest.mark.parametrize(("cell", "reason"), [("many", "is not a number"), ("1\0", "NUL")])
def test_error_in_a_dictionary_has_its_row_number(cell, reason, tmp_path):
    cells = pa.array(["1"] * 2500 + [cell] + ["2"] * 499)
    table = pa.table({"v": cells, "order": range(3000), "product": ["tea"] * 3000})
    pq.write_table(table, tmp_path / "part")
    encoded = table.set_column(0, "v", cells.dictionary_encode())
    for data in (tmp_path / "part", encoded):
        with pytest.raises(kdci.DataError, match=f"row 2,?501.*{reason}"):
            count_items(data, where="v>0", **ORDER_LINES)
    assert count_items(encoded[:2500], where="v>0", **ORDER_LINES) == {"tea": 2500}


@pytest.mark.parametrize("type_name", ["int8", "uint16", "float16", "float32", "int64", "float64"])
def test_encoding_restores_the_values_of_a_slice(type_name):
    cells = random.Random(4).choices([*range(120), None], k=900)
    array = pa.array(cells).cast(type_name)[13:]
    indices, values = encode_repeated(array)
    assert values.to_pylist() == [*dict.fromkeys(cells[13:])]
    assert values.take(indices) == array
    assert format_values(array).to_pylist() == ["" if n is None else str(n) for n in cells[13:]]


def test_cached_outcomes_survive_collisions():
    values = random.Random(3).choices(range(-3000, 3000), k=20_000)
    table = pa.table({"v": values, "order": range(len(values)), "product": values})
    counts = count_items(table, where="v>17", **ORDER_LINES)
    assert counts == Counter(str(value) for value in values if value > 17)


def test_excluded_row_groups_are_not_read(tmp_path):
    write_files(tmp_path, {"a": to_parquet(["order", "product"], [[i, "tea"] for i in range(9)])})
    with mock.patch.object(
        ParquetTable, "_read_part", autospec=True, side_effect=ParquetTable._read_part
    ) as read_part:
        assert count_items(tmp_path, where="order>=7", **ORDER_LINES) == {"tea": 2}
    assert read_part.call_args.args[2] == [2]


@pytest.mark.parametrize("content", [ORDERS_CSV, to_parquet(HEADER[:2], [[1, "tea"], [2, "tea"]])])
def test_excluded_directories_are_not_opened(content, tmp_path):
    write_files(tmp_path, {"day=2024-01-02/a": content, "day=2024-01-01/a": b"\0" * 9000})
    assert count_items(tmp_path, where="day>2024-01-01", **ORDER_LINES)["tea"] == 2


def test_condition_that_excludes_every_directory(tmp_path):
    write_files(tmp_path, {"k=1/a": ORDERS_CSV, "k=2/a": ORDERS_CSV})
    assert count_items(tmp_path, where="k=3", **ORDER_LINES) == {}


def test_stored_column_overrides_its_directory(tmp_path):
    text = "order,product,size\n1,tea,{}\n2,jam,{}\n"
    write_files(tmp_path, {"size=0/a": text.format(1, 7), "size=10/a": text.format(12, 15)})
    assert count_items(tmp_path, where=["size>5", "size<13"], **ORDER_LINES) == {"tea": 1, "jam": 1}


def test_error_cell_can_be_excluded(tmp_path):
    write_files(tmp_path, {"a.xlsx": make_xlsx([HEADER, [1, "tea"], [2, "#REF!"]])})
    for data in (tmp_path, tmp_path / "a.xlsx"):
        assert count_items(data, where="product!=#REF!", **ORDER_LINES) == {"tea": 1}
