"""Ties between rules, and ranking by p-values that underflow."""

import json
import math
import random
from fractions import Fraction

import numpy as np
import pytest

import kdci
from kdci.datatypes import result_batch
from kdci.datatypes.schema import MEASURES, P_MEASURES
from tests.oracle import generate_random_rows
from tests.test_rules import compute_exact_measures


def compute_measure(name, both, lhs, rhs, total):
    return result_batch.compute_measure(name, np.array([[both], [lhs], [rhs]]), total)[0]


def generate_tables(max_cell):
    generator = random.Random(max_cell)
    for _ in range(200):
        both, lhs_only, rhs_only, neither = (generator.randint(1, max_cell) for _ in range(4))
        yield both, both + lhs_only, both + rhs_only, both + lhs_only + rhs_only + neither


@pytest.mark.parametrize("by", P_MEASURES)
def test_underflowing_p_values_rank_by_logarithm(by):
    rows = [["a", "b"]] * 900 + [["y", "z"]] * 1800 + [["q"]] * 4000
    top_rule = kdci.rules(rows, 5, top=1, by=by).to_arrow().to_pylist()[0]
    assert ({*top_rule["lhs"], *top_rule["rhs"]}, top_rule["p_value"]) == ({"y", "z"}, 0)
    assert list(top_rule)[-1] == "log10_p"
    assert top_rule["log10_p"] == pytest.approx(-math.log10(math.comb(6700, 1800)), rel=1e-12)


def test_p_values_match_across_formats(tmp_path):
    rules = kdci.rules(generate_random_rows(1, 200, 5, 0.4), 1)
    rules.write(tmp_path / "rules.jsonl")
    records = [*map(json.loads, (tmp_path / "rules.jsonl").read_text().splitlines())]
    for name in P_MEASURES:
        expected = rules.measure(name).tolist()
        assert (
            [record[name] for record in records] == rules.to_arrow()[name].to_pylist() == expected
        )


def test_significance_level_below_smallest_double():
    rows = [["a", "b"]] * 300 + [["y", "z"]] * 600 + [["q"]] * 4000
    assert {rule.count for rule in kdci.rules(rows, 5, significant="1e-600")} == {600}


def test_p_value_equal_to_significance_level_passes():
    for total in range(2, 30):
        rows = [["a", "b"]] + [["q"]] * (total - 1)
        assert len(kdci.rules(rows, 1, significant=Fraction(2, total))) == 2


@pytest.mark.parametrize("max_cell", [9, 3000, 10**9])
def test_equivalent_contingency_tables_have_equal_p_values(max_cell):
    for both, lhs, rhs, total in generate_tables(max_cell):
        negated = (total - lhs - rhs + both, total - lhs, total - rhs)
        tables = [(both, lhs, rhs), (both, rhs, lhs), negated]
        assert len({compute_measure("log10_p", *table, total) for table in tables}) == 1


@pytest.mark.parametrize("name", [value for value in MEASURES if value not in P_MEASURES])
def test_equal_ratios_tie_for_billions_of_transactions(name):
    for table in generate_tables(40):
        scaled = [value * 25_000_009 for value in table]
        assert compute_measure(name, *scaled) == compute_measure(name, *table)
        if name != "cosine":
            assert compute_measure(name, *table) == compute_exact_measures(*table)[name]


def test_ties_are_broken_by_count():
    rows = [["a", "b"]] * 2 + [["c", "d"]] * 9 + [["e", "f"]] * 5
    rules = kdci.rules(rows, 1, by="confidence", top=3)
    assert [rule.count for rule in rules] == [9, 9, 5]
    assert [
        recommendation.item for recommendation in kdci.rules(rows, 1).recommend(["a", "c", "e"])
    ] == ["d", "f", "b"]
