"""Cells of workbooks and Parquet files give the displayed text, or else are reported."""

import datetime
import io
import re
import struct
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import kdci
from kdci.errors import BudgetError, DataError
from kdci.readers.tables.arrow_pandas import PandasExtensions
from kdci.readers.tables.workbook_formats import compile_number_format, format_value
from tests.harness import run_job
from tests.test_workbooks import make_cell, make_ods, make_row

ORDER_LINES = {"transaction": ("order",), "item": "product", "max_length": 1}
HEADER = ["order", "product", "note"]


def make_xlsx(rows, edit_sheet=None, **formats):
    book, file, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for reference, code in formats.items():
        book.active[reference].number_format = code
    book.save(file)
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            target.writestr(name, edit_sheet(text) if edit_sheet and "sheet1" in name else text)
    return edited.getvalue()


@pytest.mark.parametrize(
    ("code", "number", "expected"),
    [
        ("00000", 42, "00042"),
        ("000", 12345, "12345"),
        ("000", -7, "-007"),
        ("000", 1.5, "1.5"),
        ("[Red]0000_);(0000)", 7, "0007"),
        ("0.00", 1.1, "1.10"),
        ("0.00", 1.125, "1.125"),
        ('"SKU-"000', 42, "SKU-042"),
        ('"10"000', 42, "10042"),
        (r"000\-00\-0000", 1234567, "001-23-4567"),
        (r"[<=9999999]###\-####;\(###\)\ ###\-####", 5551234, "555-1234"),
        (r"[<=9999999]###\-####;\(###\)\ ###\-####", 2125551234, "(212) 555-1234"),
        *((code, 1234, "1234") for code in ("General", "0", "@", "#,##0", "0%", "0.00E+00", "")),
        *((code, 1234, "1234") for code in ('"$"0.00', "[$€-407]0", '0" kg"', r"#\ ##0", '"x"')),
    ],
)
def test_number_format_gives_expected_text(code, number, expected):
    format_number = compile_number_format(code) or (lambda _: None)
    assert (format_number(float(number)) or format_value(float(number))) == expected


SHEET_DIALECTS = {
    "plain": None,
    "no references": lambda text: re.sub(r' r="\w+"', "", text),
    "single quotes": lambda text: text.replace('"', "'"),
    "prefix": lambda text: re.sub("<(/?)(?=[a-z])", r"<\1x:", text).replace("xmlns=", "xmlns:x="),
}


@pytest.mark.parametrize("dialect", SHEET_DIALECTS)
def test_padded_number_equals_its_text(dialect):
    rows = [HEADER, [1, 42], [2, "00042"], [3, 42], [4, datetime.timedelta(hours=26)]]
    data = make_xlsx(rows, SHEET_DIALECTS[dialect], B2="00000")
    assert run_job(data, 1, **ORDER_LINES).lines == ["00042 (2)", "26:00:00 (1)", "42 (1)"]


def test_padded_number_in_ods():
    def make_number(displayed):
        start = '<table:table-cell office:value-type="float" office:value="1042">'
        return f"{start}<text:p>{displayed}</text:p></table:table-cell>"

    cells = [make_cell("01042"), *map(make_number, ["01042", "1.042", "1042,00", "1042"])]
    rows = [make_row(make_cell(f"A{i}"), cell) for i, cell in enumerate(cells)]
    data = make_ods(make_row(*map(make_cell, HEADER[:2])), *rows)
    assert run_job(data, 1, **ORDER_LINES).lines == ["01042 (2)", "1042 (3)"]


def make_xls(*cells):
    """Return a compound file with one sheet of numbers, each as its row, column, style, value."""

    def pack(record_type, data=b""):
        return struct.pack("<HH", record_type, len(data)) + data

    start = pack(0x809, struct.pack("<HH12x", 0x600, 5)) + pack(0x41E, b"\xa4\0\5\0\x0000000")
    start += pack(0xE0, bytes(20)) + pack(0xE0, struct.pack("<2xH16x", 0xA4))
    stream = start + pack(0x85, struct.pack("<I2x", len(start) + 17) + b"\1\0S") + pack(0x0A)
    stream += pack(0x809, struct.pack("<HH12x", 0x600, 16))
    stream += b"".join(pack(0x203, struct.pack("<HHHd", *cell)) for cell in cells) + pack(0x0A)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16xHHHHH10xii4xiiiiii", 62, 3, 0xFFFE, 9, 6, 1, 1, 4096, -2, 0, -2, 0, 0
    )
    table = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    entries = b"".join(
        struct.pack("<64sHBxiii36xii4x", name.encode("utf-16-le"), 2 * len(name) + 2, *fields)
        for name, *fields in [
            ("Root Entry", 5, -1, -1, 1, -2, 0),
            ("Workbook", 2, -1, -1, -1, 2, 4096),
        ]
    )
    sectors = [header.ljust(512, b"\xff"), table.ljust(512, b"\xff"), entries.ljust(512, b"\0")]
    return b"".join(sectors) + stream.ljust(4096, b"\0")


def test_xls_formats_and_extent():
    options = {"layout": "baskets", "header": False, "max_length": 1, "budget": 64 << 20}
    data = make_xls((0, 0, 1, 42), (0, 1, 0, 7))
    assert run_job(data, 1, **options).lines == ["00042 (1)", "7 (1)"]
    with pytest.raises(BudgetError, match="the cell grid"):
        run_job(make_xls((0, 0, 0, 1), (65_000, 255, 0, 1)), 1, **options)


@pytest.mark.parametrize(
    ("value", "edit_sheet", "reason"),
    [
        ("=A2", None, "formula without a calculated value"),
        ("=A2", lambda text: re.sub("<v ?/>|<v></v>", "<v>0</v>", text), "without a calculated"),
        ("#DIV/0!", None, "#DIV/0! is an error value"),
        (2**53 + 1, None, "more digits than a spreadsheet keeps"),
    ],
)
def test_unreliable_cell_is_reported_only_in_a_used_column(value, edit_sheet, reason):
    rows = [HEADER, [1, "tea", value], [2, "tea"]]
    assert run_job(make_xlsx(rows, edit_sheet), 1, **ORDER_LINES).lines == ["tea (2)"]
    for row, reference in (([value, "jam"], "A4"), ([3, value], "B4"), ([None, value], "B4")):
        with pytest.raises(DataError, match=f"cell {reference}: .*{reason}"):
            run_job(make_xlsx([*rows, row], edit_sheet), 1, **ORDER_LINES)


def test_cached_formula_gives_its_value():
    rows = [HEADER, [1, "=1+6"], [2, 7]]
    data = make_xlsx(rows, lambda text: re.sub("<v ?/>|<v></v>", "<v>7</v>", text))
    assert run_job(data, 1, **ORDER_LINES).lines == ["7 (2)"]


def test_ids_that_excel_rounded_to_15_digits_are_reported():
    rows = [[4 * 10**15 + 10 * i, "tea"] for i in range(3)]
    with pytest.raises(DataError, match=r"cell A2: .*more digits"):
        run_job(make_xlsx([HEADER, *rows]), 1, **ORDER_LINES)
    data = make_xlsx([HEADER, *rows, [4 * 10**15 + 1, "tea"]])
    assert run_job(data, 1, **ORDER_LINES).lines == ["tea (4)"]


def test_sheet_of_notes_needs_no_choice(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Exported on Monday"
    lines = book.create_sheet("lines")
    for row in (HEADER, [1, "tea"]):
        lines.append(row)
    book.save(path := tmp_path / "orders.xlsx")
    with pytest.raises(kdci.UsageError, match="sheet='lines'"):
        kdci.mine(path, 1, **ORDER_LINES)
    book.active.title = "Read me"
    book.save(path)
    assert dict(kdci.mine(path, 1, **ORDER_LINES)) == {("tea",): 1}


def test_repeated_text_is_charged_before_loading():
    row = make_row(make_cell("x" * 30_000), repeats=3000)
    with pytest.raises(BudgetError, match="the cell grid"):
        run_job(make_ods(row), 1, budget=64 << 20)


FREQUENCIES = [
    "Y",
    "Y-JUN",
    "Q",
    "Q-MAR",
    "M",
    "2M",
    "W",
    "W-WED",
    "D",
    "h",
    "min",
    "s",
    "ms",
    "ns",
]
TIMES = pd.Series(pd.to_datetime(["1961-05-07 03:04:05.006", "2024-11-30 00:00:00.000", None]))
PANDAS_COLUMNS = {
    **{frequency: TIMES.dt.to_period(frequency) for frequency in FREQUENCIES},
    "duration": pd.to_timedelta(["1 days 2h", "-1.5s", None, "7ns"]),
    "integer interval": pd.arrays.IntervalArray.from_breaks([0, 5, 9]),
    "float interval": pd.arrays.IntervalArray.from_tuples([(0.0, 1.5), None], "left"),
}


@pytest.mark.parametrize("name", PANDAS_COLUMNS)
def test_parquet_values_have_the_text_of_pandas(name, tmp_path):
    frame = pd.DataFrame({"v": PANDAS_COLUMNS[name]})
    frame.to_parquet(tmp_path / "part")
    expected = {(f"v={value}",): 1 for value in frame["v"].dropna()}
    for data in (frame, tmp_path / "part", pa.table(frame)):
        assert dict(kdci.mine(data, 1, layout="table")) == expected


def test_period_is_formatted_without_its_registered_type():
    metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq":"M"}'}
    schema = pa.schema([pa.field("v", pa.int64(), metadata=metadata)])
    batch = PandasExtensions(schema).format_batch(pa.record_batch([[648]], schema))
    assert batch.to_pydict() == {"v": ["2024-01"]}


def test_durations_are_restored():
    values = [datetime.timedelta(-1, 5, 7), datetime.timedelta(2)]
    assert dict(kdci.mine(pa.array([values]), 1, max_length=1)) == {(v,): 1 for v in values}
