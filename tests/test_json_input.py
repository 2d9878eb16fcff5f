"""JSON Lines and JSON arrays, checked against the `json` module and brute force."""

import json
import random
import re

import pytest

from kdci import DataError, KdciError, UsageError
from kdci.readers.blocks import Block
from kdci.readers.parse_errors import ParseError
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.json_rows import Framing, JsonParser
from kdci.readers.tables.row_format import RowFormat
from kdci.runtime.memory import Budget
from tests.harness import run_cli, run_job
from tests.oracle import mine_brute_force
from tests.test_layouts import mine_counts

LABELS = ["tea", 'a"b', "c\\", "d\\\\", "[e", "f}, {", "g\nh", "crème", "🍵", "i" * 70]
SERIALIZERS = {
    "lines": lambda rows: "".join(json.dumps(row) + "\r\n" for row in rows),
    "compact array": lambda rows: json.dumps(rows, separators=(",", ":"), ensure_ascii=False),
    "indented array": lambda rows: json.dumps(rows, indent=2) + "\n",
    "indented values": lambda rows: "\n".join(json.dumps(row, indent="\t") for row in rows),
}
ORDER_LINES = {"transaction": ("order.id",), "item": "sku"}
# Each maps baskets to rows, and has the options that read them.
LAYOUTS = {
    "arrays": (list, {}),
    "lists": (lambda baskets: [{"meta": {"n": 1}, "items": row} for row in baskets], {}),
    "lists of objects": (
        lambda baskets: [{"lines": [{"n": 1, "sku": item} for item in row]} for row in baskets],
        {"item": "lines.sku"},
    ),
    "order lines": (
        lambda baskets: [
            {"sku": item, "order": {"id": index}}
            for index, row in enumerate(baskets)
            for item in row or [None]
        ],
        ORDER_LINES,
    ),
    "one-hot": (lambda baskets: [{"tea": 0} | dict.fromkeys(row, True) for row in baskets], {}),
}
# More than the sample, in rows and in bytes.
EARLY_ROWS = [{"order": 0, "colour": "red", "padding": "x" * 60}] * 2100
TOKENS = [
    *'"\\{}[],: \t-+.e019u/',
    "\\u00e9",
    "\\ud83c\\udf75",
    "\\ud83c",
    "null",
    "NaN",
    "é",
    "\x01",
]


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_match_brute_force(layout, serializer):
    rng = random.Random(layout + serializer)
    baskets = [LABELS[:2], *(rng.sample(LABELS, rng.randrange(4)) for _ in range(40))]
    create_rows, options = LAYOUTS[layout]
    text = SERIALIZERS[serializer](create_rows(baskets))
    for block_size in (rng.randrange(1, 20), rng.randrange(60, 400), 1 << 16):
        counts = mine_counts(text, 1, name=".json", tuning={"block_size": block_size}, **options)
        assert counts == mine_brute_force(baskets, 1)


def parse_with_kdci(text, names):
    """Return the cells of the only row, or None if `text` is rejected."""
    data, budget = f"{text}\n".encode(), Budget(1 << 30)

    def read_block(buffer):
        buffer.grow(len(data))
        memoryview(buffer)[: len(data)] = data
        return Block(len(data), 1, False)

    row_format = RowFormat(range(len(names)), has_lists=True, is_projection=True)
    parser, cells = JsonParser(budget, row_format, Framing.LINES, True, names), Cells(budget)
    try:
        parser.fill(cells, read_block, 1 << 20)
    except ParseError:
        return None
    return [cell for cell in cells.to_lists(1)[0] if cell]


def parse_with_json_module(text):
    """Return the items of the key `a`, or None if `text` is invalid or they are no items."""
    try:
        row = json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        values = row.get("a") if isinstance(row.get("a"), list) else [row.get("a")]
        items = [json.dumps(value) if isinstance(value, bool) else value or "" for value in values]
        if not all(isinstance(value, str | bool | None) for value in values):
            return None
        "".join(items).encode()
    except ValueError, AttributeError:
        return None
    return [item.strip() for item in items if item.strip()]


def test_parser_agrees_with_json_module_on_mutated_text():
    rng, n_accepted = random.Random(1), 0
    items = '["x\\n\\/", -0.5e+10, 0, 123456789012, true, false, null, -Infinity, "\\ud83c\\udf75"]'
    for _ in range(10_000):
        parts = [items, '[{}, [1.0, "y\\"z"], {"c": {"d": []}}]']
        index = rng.randrange(2)
        for _ in range(rng.choice([1, 1, 2, 3])):
            start = rng.randrange(len(parts[index]) + 1)
            inserted = rng.choice([*TOKENS, ""])
            parts[index] = (
                parts[index][:start] + inserted + parts[index][start + rng.randrange(3) :]
            )
        text = f'{{"a": {parts[0]}, "b": {parts[1]}}}'
        expected, actual = parse_with_json_module(text), parse_with_kdci(text, ["a"])
        # An unpaired surrogate in a key is an error, even if the key is not read.
        assert actual == expected or re.search(r'\\ud83c[^"]*":', parts[1]), text
        n_accepted += actual is not None
    assert n_accepted > 500


def test_concatenated_files():
    assert run_job('["a"]\n["a"]\ufeff["a"]["a"]\n\ufeff["a"]', 1).lines == ["a (5)"]


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), ('// note\n{"sku": 1}\n', "line 1: .* found '// note'")]
)
def test_file_without_objects_reports_cause(text, message):
    with pytest.raises(KdciError, match=message):
        run_job(text, 1, name=".jsonl", **ORDER_LINES)


def test_nested_objects_are_dotted_columns():
    rows = [{"a": {"b": 1, "c": {"d": "x"}}, "e": None}, {"a": None, "e": "y"}, {"a": 2, "a.b": 1}]
    expected = [["a.b=1", "a.c.d=x"], ["e=y"], ["a=2", "a.b=1"]]
    counts = mine_counts(SERIALIZERS["lines"](rows), 1, layout="table")
    assert counts == mine_brute_force(expected, 1)


def test_ignoring_an_object_ignores_its_keys():
    text = '{"a": 1, "meta": {"b": 2, "c": [{"d": 3}]}}\n' * 2
    assert run_job(text, 1, layout="table", ignore=("Meta",)).lines == ["a=1 (2)"]


@pytest.mark.parametrize("serializer", ["lines", "compact array"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"layout": "table", "ignore": ("padding", "order", "n", "list")},
            ["a.b=x (2)", "colour=red (2100)"],
        ),
        (
            {"bins": (("n", 1),), "ignore": ("padding", "order", "colour", "list")},
            ["a.b=x (2)", "n=[3,4] (2)"],
        ),
        ({"transaction": ("order",), "item": "A.B"}, ["x (2)"]),
        ({"item": "list"}, ["y (1)"]),
    ],
)
def test_late_keys_are_columns(options, expected, serializer):
    late_rows = [
        {"order": 1, "a": {"b": "x"}, "n": 3},
        {"order": 2, "n": 4, "a.b": "x", "list": ["y"]},
    ]
    text = SERIALIZERS[serializer](EARLY_ROWS + late_rows)
    for threads in (1, 3):
        tuning = {"block_size": 1 << 14}
        result = run_job(text, 1, max_length=1, threads=threads, tuning=tuning, **options)
        assert result.lines == expected


def test_late_one_hot_key_from_pipe():
    text = '{"tea": true, "jam": false}\n' * 6000 + '{"rye": true}\n'
    result = run_cli("mine", "-", 1, text=text)
    assert sorted(result.stdout.splitlines()) == ["rye (1)", "tea (6000)"]


def test_unknown_key_lists_late_columns():
    text = SERIALIZERS["lines"]([*EARLY_ROWS, {"sku": "x"}])
    with pytest.raises(UsageError, match=r"no column 'skus' among .*sku"):
        run_job(text, 1, transaction=("order",), item="skus")


def test_first_row_longer_than_sample_is_not_the_only_row():
    text = SERIALIZERS["lines"]([{"a": {"0": "x"}, "b": " " * 200_000}] * 3)
    assert run_job(text, 1, budget=8 << 20, layout="table").lines == ["a.0=x (3)"]


def test_array_larger_than_budget_is_streamed():
    text = json.dumps([["tea", "x" * 1000]] * 10_000)
    assert run_job(text, 1, budget=8 << 20, without=("x*",)).lines == ["tea (10000)"]


@pytest.mark.parametrize("block_size", [3, 1 << 16])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[["a"],\n["b"],\n["c"]', "line 3: .* seems truncated"),
        ('[["a"],\n["b"],\r\n', "line 2: .* seems truncated"),
        ('[["a"],\n["b', "line 2: .* seems truncated"),
        ('{"a":["x"]}\n{"a":["x"],"b":fal', "line 2: .* seems truncated"),
        ('[["a"],\n["b"],\n]', "line 3: .* expected a JSON array, but found ']'"),
        ('[["a"],\n["b"]\n["c"],["d"]]', "line 3: .* expected ',' or ']'"),
        ('[["a"]]\n[["b"]]\n', "line 2: .* no text after the array"),
        ('[{"a":["x"]},\n["b"]]', "line 2: .* expected a JSON object"),
        ('["a"]\n["\\ud800"]\n', "line 2: .* unpaired surrogate"),
        ('["a"]\n["\\u0000"]\n', "line 2: .* NUL"),
        ('["a"]\n["\\x41"]\n', "line 2: .* a valid escape"),
        ('{"a":["x"]}\n{"a":["x"],"a":["y"]}\n', "line 2: the key 'a' occurs twice"),
        ('{"a":["x"]}\n{"a":[["x"]]}\n', "line 2: a value of 'a' must be text"),
        ('{"a":["x"]}\n{"b":' + "[" * 600, "line 2: .* levels of nesting"),
        ('{"T1":["a"],"T2":["b"]}', "one JSON object that encloses its rows"),
        ('{"baskets":[["a"],["b"]]}', "one JSON object that encloses its rows"),
        ('{"order":{"0":1,"1":1},"sku":{"0":"a","1":"b"}}', "orient='records'"),
    ],
)
def test_invalid_json_reports_line_and_cause(text, message, block_size):
    with pytest.raises(DataError, match=message):
        run_job(text, 1, name=".json", tuning={"block_size": block_size})


def test_missing_quote_in_large_array_is_reported_within_budget():
    text = "[" + '["a"],\n' * 30_000 + '["b],\n' + '["a"],\n' * 1_500_000 + '["a"]]'
    with pytest.raises(DataError, match=r"line 30001: .* closing quote"):
        run_job(text, 1, budget=8 << 20)
