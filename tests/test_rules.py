"""Rules against brute force in exact fractions, and their p-values against SciPy."""

import json
import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import fisher_exact, hypergeom

import kdci
from kdci.datatypes.measures import fill_measure
from kdci.datatypes.schema import MEASURES
from tests.harness import run_cli, run_job
from tests.oracle import (
    derive_rules,
    generate_random_rows,
    get_item_sort_key,
    item_samples,
    mine_brute_force,
    to_fimi_text,
)
from tests.test_out_of_core import LOW_MEMORY_TUNINGS
from tests.test_search import INSTRUCTION_SETS, THREADS, TUNINGS

FRACTIONS = st.sampled_from([Fraction(n, 12) for n in (0, 4, 6, 9, 12)])


@st.composite
def small_problems(draw):
    n_items, density = draw(st.sampled_from([(2, 1), (5, 0.7), (7, 0.5), (30, 0.08)]))
    n_rows = draw(st.sampled_from([3, 12, 70, 300]))
    rows = generate_random_rows(
        draw(st.integers(0, 999)), n_rows, n_items, density, draw(st.integers(0, 1))
    )
    return rows, max(1 + (n_items > 7), n_rows // draw(st.sampled_from([4, 20, 300])))


def mine_rules(rows, min_count, **options):
    result = run_job(
        to_fimi_text(rows), min_count, format="jsonl", **{"confidence": Fraction(0), **options}
    )
    rules = list(map(json.loads, result.output.splitlines()))
    assert result.summary.histogram.total() == len(rules)
    return rules


def get_rule_counts(rules):
    counts = {
        (frozenset(r["lhs"]), frozenset(r["rhs"])): (r["count"], r["lhs_count"], r["rhs_count"])
        for r in rules
    }
    assert len(counts) == len(rules)
    return counts


def compute_exact_measures(n, a, b, total):
    def divide(numerator, denominator):
        return float(Fraction(numerator, denominator)) if denominator else None

    excess = n * total - a * b
    return {
        "support": divide(n, total),
        "confidence": divide(n, a),
        "lift": divide(n * total, a * b),
        "leverage": divide(excess, total**2),
        "conviction": divide(a * (total - b), total * (a - n)),
        "zhang": divide(excess, max(n * (total - a), a * (b - n))),
        "jaccard": divide(n, a + b - n),
        "kulczynski": divide(n * (a + b), 2 * a * b),
        "cosine": n / math.sqrt(a * b),
        "certainty": divide(excess, a * (total - b)),
        "p_value": compute_exact_p_value(n, a, b, total),
    }


def compute_exact_p_value(n, a, b, total):
    n_combinations = sum(
        math.comb(a, k) * math.comb(total - a, b - k) for k in range(n, min(a, b) + 1)
    )
    return float(Fraction(n_combinations, math.comb(total, b)))


@settings(max_examples=150)
@given(st.data(), small_problems(), FRACTIONS, THREADS, TUNINGS | LOW_MEMORY_TUNINGS)
def test_rules_match_brute_force(data, problem, confidence, threads, tuning):
    rows, min_count = problem
    lhs, rhs, required = (
        data.draw(item_samples(rows, data.draw(st.sampled_from([0, 0, 0, 1, 2])))) for _ in range(3)
    )
    rhs = tuple({*rhs} - {*lhs})
    max_rhs = len(rhs) + data.draw(st.sampled_from([1, 2, 99]))
    min_length, max_length = data.draw(st.sampled_from([(1, 99), (1, 99), (3, 4), (1, 2)]))
    min_lift, non_redundant = 2 * data.draw(FRACTIONS), data.draw(st.booleans())
    alpha = data.draw(st.sampled_from([None, None, Fraction(9, 10)]))
    all_rules = derive_rules(mine_brute_force(rows, min_count))
    tested = {
        (left, right): counts
        for (left, right), counts in all_rules.items()
        if left >= {*lhs}
        and right >= {*rhs}
        and left | right >= {*required}
        and len(right) <= max_rhs
        if min_length <= len(left | right) <= max_length
    }

    def passes_filters(left, right, n, a, b):
        parts = (part for size in range(1, len(left)) for part in combinations(left, size))
        general_confidences = (Fraction(*all_rules[frozenset(part), right][:2]) for part in parts)
        return (
            Fraction(n, a) >= confidence
            and Fraction(n * len(rows), a * b) >= min_lift
            and not (
                non_redundant and any(value >= Fraction(n, a) for value in general_confidences)
            )
            and not (alpha and compute_exact_p_value(n, a, b, len(rows)) > alpha / len(tested))
        )

    rules = mine_rules(
        *problem,
        confidence=confidence,
        min_lift=min_lift,
        lhs=lhs,
        rhs=rhs,
        with_=required,
        max_rhs=max_rhs,
        min_length=min_length,
        max_length=max_length,
        significant=alpha,
        non_redundant=non_redundant,
        threads=threads,
        tuning=tuning,
    )
    assert get_rule_counts(rules) == {
        rule: n for rule, n in tested.items() if passes_filters(*rule, *n)
    }


@settings(max_examples=12)
@given(small_problems(), st.sampled_from(INSTRUCTION_SETS))
def test_measure_values_and_formatting(problem, isa):
    lines = run_job(to_fimi_text(problem[0]), problem[1], confidence=Fraction(0), isa=isa).lines
    expected_lines = []
    for rule in mine_rules(*problem, isa=isa):
        exact = compute_exact_measures(
            rule["count"], rule["lhs_count"], rule["rhs_count"], len(problem[0])
        )
        for name, value in exact.items():
            assert rule[name] == value or math.isclose(rule[name], value, rel_tol=1e-11), name
        sides = " ".join([*rule["lhs"], "=>", *rule["rhs"]])
        expected_lines.append(
            f"{sides} ({rule['count']}, {exact['confidence']:g}, {exact['lift']:g})"
        )
    assert lines == sorted(expected_lines)


def test_text_number_format_matches_printf():
    rows = [[f"a{n}", f"b{n}"][: 1 + (i < 1 + n % 7)] for n in range(1, 400) for i in range(n)]
    rows += [["x"]] * 1_000_000
    for line in run_job(to_fimi_text(rows), 1, confidence=Fraction(0)).lines:
        size = int(line.split()[0][1:])
        n = min(size, 1 + size % 7)
        a, b = (size, n) if line[0] == "a" else (n, size)
        assert line.endswith(f"({n}, {n / a:g}, {n * len(rows) / (a * b):g})")


def compute_p_value(*counts):
    out = np.empty(1)
    fill_measure(MEASURES.index("p_value"), out, *(np.array([n]) for n in counts[:3]), counts[3])
    return out[0]


@given(st.integers(1, 10**5), st.floats(0, 1), st.floats(0, 1), st.floats(-4, 12))
def test_p_values_match_scipy(total, support_a, support_b, deviations):
    a, b = max(int(support_a * total), 1), max(int(support_b * total), 1)
    n = int(a * b / total + deviations * math.sqrt(a * b / total))
    n = max(min(n, a, b), a + b - total, 1)
    table = [[n, a - n], [b - n, total - a - b + n]]
    expected = fisher_exact(table, alternative="greater").pvalue
    assert compute_p_value(n, a, b, total) == pytest.approx(expected, rel=1e-8, abs=1e-290)


@pytest.mark.parametrize("surplus", [-40, 0, 30, 200, 700])
def test_p_values_for_billions_of_transactions(surplus):
    total, a, b = 4_000_000_000, 2_000_000_000, 2000
    n = a * b // total + surplus
    term, n_combinations = math.comb(a, n) * math.comb(total - a, b - n), 0
    for k in range(n, b + 1):
        n_combinations, term = (
            n_combinations + term,
            term * (a - k) * (b - k) // ((k + 1) * (total - a - b + k + 1)),
        )
    assert compute_p_value(n, a, b, total) == pytest.approx(
        n_combinations / math.comb(total, b), rel=1e-10, abs=0
    )
    assert compute_p_value(1_000_030_000, a, a, total) == pytest.approx(
        hypergeom.sf(1_000_029_999, total, a, a), rel=1e-4
    )


@settings(max_examples=40)
@given(
    small_problems(),
    st.sampled_from(["count", "lift", "conviction", "p_value"]),
    st.integers(1, 40),
    LOW_MEMORY_TUNINGS,
)
def test_top_k_by_measure_matches_full_sort(problem, by, top, tuning):
    def get_rank_key(rule):
        value = rule["log10_p" if by == "p_value" else by]
        if value is None:
            value = math.inf if rule["lift"] > 1 else -math.inf
        items = sorted(map(get_item_sort_key, rule["lhs"] + rule["rhs"]))
        return value if by == "p_value" else -value, -rule["count"], len(items), items

    top_rules = mine_rules(*problem, top=top, by=by, tuning=tuning)
    assert (
        list(map(get_rank_key, top_rules)) == sorted(map(get_rank_key, mine_rules(*problem)))[:top]
    )


def test_target_column_prunes_search():
    rows = generate_random_rows(1, 600, 14, 0.6)
    text = ",".join(f"q{n}" for n in range(14)) + ",Class\n"
    classes = [["rare", "scarce"][n % 2] if n < 60 else "" for n in range(600)]
    for row, name in zip(rows, classes, strict=True):
        text += "".join("y," if str(n) in row else "," for n in range(14)) + f"{name}\n"
    result = run_job(text, 8, confidence=Fraction(0), target="class", format="jsonl")
    labeled_rows = [
        [f"q{n}=y" for n in row] + [f"Class={c}"] * bool(c)
        for row, c in zip(rows, classes, strict=True)
    ]
    itemsets = mine_brute_force(labeled_rows, 8)
    expected = {
        (itemset - {item}, frozenset([item])): (n, itemsets[itemset - {item}], 30)
        for itemset, n in itemsets.items()
        for item in itemset
        if item.startswith("Class") and len(itemset) > 1
    }
    assert get_rule_counts(list(map(json.loads, result.output.splitlines()))) == expected
    assert result.get_steps("rules")[0]["itemsets"] < len(itemsets) / 5


def test_spilled_counts_produce_identical_output():
    rows = generate_random_rows(2, 200, 11, 0.7)
    options = {"confidence": Fraction(3, 4), "max_rhs": 2}
    on_disk = run_job(
        to_fimi_text(rows), 5, **options, threads=3, tuning={"max_planning_budget": 30_000}
    )
    assert on_disk.get_steps("count store")[0]["bytes_on_disk"]
    assert on_disk.output == run_job(to_fimi_text(rows), 5, **options, threads=1).output != b""


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "require --support"),
        (["-s", "1", "-c", "50"], "at most 1"),
        (["-s", "1", "--lhs", "1", "--rhs", "1"], "both sides"),
        (["-s", "1", "--significant", "0"], "significance level"),
        (["-s", "1", "--rhs", "3"], "no item '3'"),
    ],
)
def test_invalid_usage_exits_with_status_2(args, message):
    result = run_cli("rules", "-", *args, text="1 2\n")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("columns", "target", "expected"),
    [
        ({"size": ["S", "EU"], "size=EU": ["u", "v"]}, "size", {"size=S", "size=EU"}),
        ({"size": ["S", "EU"], "size=EU": ["u", "v"]}, "size=EU", {"size=EU=u", "size=EU=v"}),
        ({"size": ["a=b"], "k": ["u"]}, "size", {"size=a=b"}),
        ({"size": [True], "size=EU": [True], "x": [True]}, "size", {"size"}),
    ],
)
def test_target_selects_only_items_of_its_column(columns, target, expected):
    rules = kdci.rules(pd.DataFrame(columns), 1, target=target)
    assert {item for rule in rules for item in rule.rhs} == expected
