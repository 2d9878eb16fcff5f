"""--where, against conditions that Python evaluates."""

import json
import operator
import random
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import combinations_with_replacement

import pandas as pd
import pytest

import kdci
from kdci import DataError, UsageError
from kdci.datatypes.conditions import can_match, can_match_range, parse_condition
from tests.harness import run_job

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ORDER_LINES = {"transaction": ("id",), "item": ("sku",), "max_length": 1, "name": ".csv"}
SMALL_BLOCKS = {"block_size": 256}


def select_cells(cells, *where, separator=";", **options):
    """Return those of `cells` that meet `where`, in which the column is `x`."""
    text = "".join(f"{i}{separator}{i}{separator}{cell}\n" for i, cell in enumerate(cells))
    header = separator.join(["id", "sku", "x\n"])
    result = run_job(header + text, 1, where=where, separator=separator, **ORDER_LINES, **options)
    return [cells[i] for i in sorted(int(line.split()[0]) for line in result.lines)]


def count_items(data, **options):
    return {items[0]: count for items, count in kdci.mine(data, 1, max_length=1, **options)}


@pytest.mark.parametrize("seed", range(12))
def test_numbers_compare_by_value(seed):
    rng = random.Random(seed)
    numbers = [Decimal(rng.randint(-300, 300)) / rng.choice([1, 100]) for _ in range(200)]
    marks = rng.choice([",.", ".,"])
    cells = [f"{100 * number:,.2f}".translate(str.maketrans(",.", marks)) for number in numbers]
    symbol, bound = [*OPERATORS][seed % 6], rng.choice(numbers)
    expected = [c for c, n in zip(cells, numbers, strict=True) if OPERATORS[symbol](n, bound)]
    assert select_cells(cells, f"x {symbol} {100 * bound}", tuning=SMALL_BLOCKS) == expected


@pytest.mark.parametrize("symbol", OPERATORS)
@pytest.mark.parametrize(
    "pattern",
    ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y", "%d-%b-%Y", "%Y%m%d"],
)
def test_date_stands_for_its_whole_day(pattern, symbol):
    times = [datetime(2023, 12, 1) + timedelta(hours=11 * i) for i in range(220)]
    cells, day = [time.strftime(pattern) for time in times], date(2024, 1, 2)
    expected = [c for c, t in zip(cells, times, strict=True) if OPERATORS[symbol](t.date(), day)]
    assert select_cells(cells, f"x{symbol}{day}") == expected


@pytest.mark.parametrize(
    ("cells", "where", "expected"),
    [
        (["a", "b", "c", ""], ["x=a", "x=c"], ["a", "c"]),
        (["a", "b", "c", ""], ["x=a", "x=c", "x!=c"], ["a"]),
        (["a", "", "NULL", "NA"], ["x="], ["", "NULL"]),
        (["1", "", "n/a", "NA"], ["x!="], ["1"]),
        (["1", "", "n/a", "NA"], ["x<5"], ["1"]),
        (["1", "", "2", "many"], ["x!=1"], ["", "2", "many"]),
        (["1", "many"], ["x>0", "x!=many"], ["1"]),
        (["7", "007", "7.0"], ["x=7"], ["7", "007", "7.0"]),
        (["7", "007", "7.0"], ["x='007'"], ["007"]),
        (["9007199254740992", "9007199254740993"], ["x>9007199254740992"], ["9007199254740993"]),
        (["2,5", "2,50", "25"], ["x=2,5"], ["2,5", "2,50"]),
        (["1.200", "3,5"], ["x>1000"], ["1.200"]),
        (["1,200", "-1"], ["x>0"], ["1,200"]),
        (["TRUE", "false", "1"], ["x=True"], ["TRUE", "1"]),
        (["<=50K", ">50K"], ["x=>50K"], [">50K"]),
        (["cafe\u0301", "cafe", "Café"], ["x=café"], ["cafe\u0301"]),
        (["ant", "bee", ""], ["x<b"], ["ant"]),
        (["8:26", "10:00", "2024-01-01 09:30"], ["x>=09:00"], ["10:00", "2024-01-01 09:30"]),
        (["2024-02-29", "2024-03-01"], ["x<=2024-02"], ["2024-02-29"]),
        (["2024-01-01T23:00-05:00"], ["x>2024-01-02T03:59Z"], ["2024-01-01T23:00-05:00"]),
        (["1/12/2010", "2/3/2011"], ["x>=2011-01-01"], ["2/3/2011"]),
    ],
)
def test_conditions(cells, where, expected):
    assert select_cells(cells, *where) == expected


@pytest.mark.parametrize(
    ("cells", "where", "message"),
    [
        (["1/12/2010"], "x=2010-12-01", "line 2: '1/12/2010' .* ambiguous date; add --date-order"),
        (["25/12/10"], "x>2015-01-01", "ambiguous date"),
        (["13/1/2010", "1/13/2010", "1/2/2010"], "x<2010-01-20", "line 4: .* ambiguous date"),
        (["2010-12-01"], "x=1/12/2010", "write it as YYYY-MM-DD"),
        (["2010-W48"], "x=2010-12-01", "is not a date"),
        (["1", "$5"], "x>0", r"line 3: '\$5' in the column 'x' is not a number"),
        (["1.200", "950"], "x>1000", "decimal point or a thousands separator"),
        (["1"], "x>1,000", "write 1000 or 1.0000"),
        (["2010-12-01"], "x>2010-13-01", "neither a number nor a date"),
        (["1"], "x>", "requires a VALUE"),
        (["1"], "x", "expected COL OP VALUE"),
        (["1"], "x=>2", "write >= to compare"),
        (["1"], "y=1", "no column 'y'"),
    ],
)
def test_undecidable_conditions_are_errors(cells, where, message):
    with pytest.raises((DataError, UsageError), match=message):
        select_cells(cells, where)


def test_date_order_is_declared_or_found_after_the_sample():
    cells = ["1/12/2010"] * 2500 + ["12/1/2010"]
    assert select_cells(cells, "x=1/12/2010", date_order="dmy") == cells[:-1]
    assert select_cells([*cells, "12/13/2010"], "x=2010-12-01") == ["12/1/2010"]


def test_summary_counts_excluded_rows():
    text = "id,sku,n\n1,a,1\n\n2,a,-1\n2,b,0\n"
    result = run_job(text, 1, where=("n>0",), keep_empty=True, **ORDER_LINES)
    assert "2 rows excluded by --where" in result.read_as
    assert result.summary.statistics.n_transactions == 1


@pytest.mark.parametrize("extension", ["frame", "csv", "jsonl", "parquet"])
def test_layouts_and_formats_agree(extension, tmp_path):
    rng = random.Random(1)
    rows = [
        {"id": i // 3, "sku": rng.choice("abc"), "n": rng.randint(-1, 2), "ok": i % 2 == 0}
        for i in range(90)
    ]
    data = frame = pd.DataFrame(rows)
    if extension != "frame":
        data = tmp_path / f"lines.{extension}"
        data.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        if extension != "jsonl":
            getattr(frame, f"to_{extension}")(data, index=False)
    kept = [row for row in rows if row["n"] > 0 and row["ok"]]
    where = ["n>0", "ok=True"]
    lines = {(row["id"], row["sku"]) for row in kept}
    assert count_items(data, where=where, transaction="id", item="sku") == Counter(
        sku for _, sku in lines
    )
    assert count_items(data, where=where, select="sku") == Counter(f"sku={r['sku']}" for r in kept)
    assert count_items(data, where=where, select=["n", "ok"], layout="one-hot") == {
        "n": len(kept),
        "ok": len(kept),
    }
    assert count_items(data, where=where, item="sku", item_separator="|") == Counter(
        row["sku"] for row in kept
    )


def test_condition_column_is_no_item_of_a_list():
    frame = pd.DataFrame({"basket": [["a", "b"], [], None, ["c"]], "shop": ["x", "x", "x", "y"]})
    result = kdci.mine(frame, 1, where="shop=x", max_length=1)
    assert (sorted(result), result.n_transactions) == ([(("a",), 1), (("b",), 1)], 2)


def test_bins_come_from_the_rows_that_pass():
    frame = pd.DataFrame({"n": [1, 2, 3, 4, 100, 200]})
    assert count_items(frame, where="n<50", bins={"n": 2}) == {"n=[1,3)": 2, "n=[3,4]": 2}


@pytest.mark.parametrize("symbol", OPERATORS)
def test_range_is_excluded_only_if_no_value_matches(symbol):
    for format_value in (str, lambda n: f"2024-01-0{n}"):
        conditions = [parse_condition(f"x{symbol}{format_value(3)}")]
        for low, high in combinations_with_replacement(range(1, 6), 2):
            expected = any(OPERATORS[symbol](n, 3) for n in range(low, high + 1))
            bounds = map(format_value, (low, high))
            assert (
                can_match_range(conditions, *bounds, is_text=False, has_missing=False) == expected
            )


def test_skipping_is_conservative():
    assert can_match([parse_condition("x=2010-12-01")], "1/12/2010")
    assert not can_match([parse_condition("x=2010-12-01")], "2010-12-02")
    for condition, expected in [("x=5", True), ("x=ab", True), ("x=c", False), ("x=", True)]:
        conditions = [parse_condition(condition)]
        is_kept = can_match_range(conditions, "10", "b", is_text=True, has_missing=False)
        assert is_kept == expected


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+09:00", "UTC"])
def test_date_is_a_day_in_the_time_zone_of_its_column(zone):
    times = pd.date_range("2024-03-30", periods=72, freq="h", tz=zone)
    frame = pd.DataFrame({"time": times, "sku": "a"})
    expected = int((times.date == date(2024, 3, 31)).sum())
    assert count_items(frame, where="time=2024-03-31", select="sku") == {"sku=a": expected}
    assert count_items(frame, where="time<2024-03-30 05:00", select="sku") == {"sku=a": 5}
