"""Counts above 2^32 pass through the sorter, the arrays and each writer."""

import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import kdci

SCALE = 3**25


def scale_counts(result):
    state = result.__getstate__()
    for name in result.schema.counts:
        state["columns"][name] = (np.frombuffer(state["columns"][name], np.int64) * SCALE).tobytes()
    state["statistics"] = [value * SCALE for value in state["statistics"]]
    result.__setstate__(state)
    return result


@pytest.mark.parametrize("function", [kdci.mine, kdci.rules])
def test_each_format_preserves_64_bit_counts(function, tmp_path):
    baskets = [["tea", "jam"], ["tea", "jam", "rye"], ["tea"], ["rye", "jam"]]
    original, scaled = function(baskets, 1), scale_counts(function(baskets, 1))
    expected = [count * SCALE for count in original.counts.tolist()]
    for extension in ("txt", "csv", "jsonl", "parquet", "html"):
        scaled.write(tmp_path / f"out.{extension}")
    texts = {path.suffix: path.read_text("latin-1") for path in tmp_path.iterdir()}
    lines = {suffix: text.splitlines() for suffix, text in texts.items()}
    assert [int(line.split("(")[1].split(",")[0].strip(")")) for line in lines[".txt"]] == expected
    assert [int(row["count"]) for row in csv.DictReader(lines[".csv"])] == expected
    assert [json.loads(line)["count"] for line in lines[".jsonl"]] == expected
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["count"].to_pylist() == expected
    assert table["support"].to_pylist() == original.supports.tolist()
    assert str(max(expected)) in texts[".html"]
