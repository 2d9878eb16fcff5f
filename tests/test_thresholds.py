"""A reported support, confidence or lift, used as a threshold, selects its own result."""

import csv
import json
import math
import random

import pandas as pd
import pyarrow.parquet as pq
import pytest

import kdci
from kdci import mlxtend
from kdci.datatypes.options import parse_ratio
from kdci.datatypes.support import Support
from tests.harness import run_job
from tests.oracle import generate_random_rows, to_fimi_text

KEYWORDS = {"support": "support", "confidence": "confidence", "lift": "min_lift"}


def generate_rows(seed):
    return generate_random_rows(seed, random.Random(seed).randint(6, 200), 4, 0.4)


def read_measures(rules, format_, path):
    """Return one dict per rule. For text formats, floats remain unparsed strings."""
    if format_ == "python":
        return [rule._asdict() for rule in rules]
    rules.write(path, format_)
    if format_ == "parquet":
        return pq.read_table(path).to_pylist()
    lines = path.read_text().splitlines()
    if format_ == "csv":
        return list(csv.DictReader(lines))
    return [json.loads(line, parse_float=str) for line in lines]


@pytest.mark.parametrize("format_", ["python", "csv", "jsonl", "parquet"])
@pytest.mark.parametrize("seed", range(3))
def test_reported_measure_as_threshold_selects_matching_rules(seed, format_, tmp_path):
    rows = generate_rows(f"{seed}{format_}")
    rules = kdci.rules(rows, 1)
    reported = read_measures(rules, format_, tmp_path / "rules")
    assert len(reported) == len(rules) > 0
    for name, keyword in KEYWORDS.items():
        for threshold in {record[name] for record in reported}:
            selected = kdci.rules(rows, **{"support": 1, keyword: threshold})
            assert {*selected} == {
                rule for rule in rules if getattr(rule, name) >= float(threshold)
            }


def test_fraction_converts_to_smallest_sufficient_count():
    generator = random.Random(0)
    for _ in range(5000):
        total = generator.randint(2, 2 ** generator.randint(1, 32))
        count = generator.randint(1, min(total - 1, 2 ** generator.randint(0, 32)))
        assert Support.parse(repr(count / total)).get_min_count(total) == count
        assert (
            Support.parse(repr(math.nextafter(count / total, 1))).get_min_count(total) == count + 1
        )
        assert parse_ratio(repr(count / total)) == count / total


@pytest.mark.parametrize("total", [6, 7, 11, 300])
def test_kps_with_longest_option_finds_itemset_at_threshold(total):
    rows = [["a", "b"]] * 5 + [[f"x{n}", f"y{n}"] for n in range(total - 5)]
    result = run_job(to_fimi_text(rows), 5 / total, strategy="kps", k=(2,), longest=2)
    assert result.lines == ["a b (5)"]


@pytest.mark.parametrize("seed", range(4))
def test_adapter_thresholds_match_kdci(seed):
    rows = generate_rows(seed)
    frame = pd.DataFrame({item: [item in row for row in rows] for item in "0123"})
    itemsets = mlxtend.fpgrowth(frame, 1e-9)
    for support in itemsets.support:
        assert len(mlxtend.apriori(frame, support)) == sum(itemsets.support >= support)
    rules = kdci.rules(rows, 1)
    for metric in ("confidence", "lift"):
        values = rules.measure(metric)
        for threshold in {*values}:
            selected = mlxtend.association_rules(itemsets, metric=metric, min_threshold=threshold)
            assert sorted(selected[metric]) == sorted(values[values >= threshold])


@pytest.mark.parametrize("row_count", [1, 6, 5, None])
def test_adapter_keeps_rule_at_confidence_threshold(row_count):
    frame = pd.DataFrame({"a": [True] * 5 + [False], "b": [True] * 4 + [False] * 2})
    assert len(mlxtend.association_rules(mlxtend.apriori(frame), row_count)) == 2


def test_adapter_accepts_supports_that_are_not_count_ratios():
    itemsets = pd.DataFrame({"support": [math.pi / 4, 0.7, 0.6], "itemsets": ["a", "b", "ab"]})
    confidences = mlxtend.association_rules(itemsets, min_threshold=0).confidence
    assert sorted(confidences) == [0.6 / (math.pi / 4), 0.6 / 0.7]
