"""The level-wise search of the kDCI paper against brute force."""

from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kdci.analyses.itemsets import ItemsetAnalysis
from kdci.datatypes.config import Strategy
from tests.harness import run_job
from tests.oracle import (
    generate_random_rows,
    get_expected_lines,
    mine_brute_force,
    mining_problems,
    to_fimi_text,
)
from tests.test_search import ALWAYS, INSTRUCTION_SETS, NEVER, THREADS

TUNINGS = st.fixed_dictionaries(
    {},
    optional={
        "max_planning_budget": st.sampled_from([2_000, 20_000, 200_000]),
        "root_list_bias": st.sampled_from([ALWAYS, NEVER]),
        "projection_bias": st.sampled_from([ALWAYS, NEVER]),
        "pruning_bias": st.sampled_from([ALWAYS, NEVER]),
        "caches_prefixes": st.booleans(),
    },
)
SPARSE_ROWS = generate_random_rows(6, 300, 150, 0.05)


def run_level_wise(rows, min_count, isa="", threads=2, **tuning):
    text = to_fimi_text(rows)
    result = run_job(
        text, min_count, isa=isa, threads=threads, tuning=tuning, strategy=Strategy.LEVEL_WISE
    )
    assert result.lines == get_expected_lines(rows, min_count)
    lengths = [len(line.split()) for line in result.output.splitlines()]
    assert lengths == sorted(lengths)
    return result


@pytest.mark.parametrize("key_patterns", [False, True])
@pytest.mark.parametrize("dense", [False, True])
def test_each_variant_matches_brute_force(dense, key_patterns):
    totals = Counter()

    @settings(max_examples=50)
    @given(mining_problems(), st.sampled_from(INSTRUCTION_SETS), THREADS, TUNINGS)
    @example((generate_random_rows(1, 2100, 9, 0.95), 100), "", 2, {})  # has identical segments
    def check_problem(problem, isa, threads, tuning):
        result = run_level_wise(
            *problem, isa, threads, dense=dense, key_patterns=key_patterns, **tuning
        )
        totals.update(result.metric_totals)

    check_problem()
    assert bool(totals["inferred"]) == key_patterns
    assert bool(totals["skipped_segments"]) == dense
    assert bool(totals["projections"]) == bool(totals["columns_pruned"]) == (not dense)


@pytest.mark.parametrize("key_patterns", [False, True])
@pytest.mark.parametrize("dense", [False, True])
def test_each_variant_with_tidlists_on_disk(dense, key_patterns):
    rows = generate_random_rows(5, 9000, 12, 0.7, n_patterns=1)
    result = run_level_wise(
        rows, 900, dense=dense, key_patterns=key_patterns, max_planning_budget=20_000
    )
    assert result.get_steps("tidlists")[0]["on_disk"]


@given(mining_problems(), st.integers(0, 4), st.integers(0, 2))
def test_length_limits(problem, min_length, length_range):
    limits = {"min_length": min_length, "max_length": min_length + length_range}
    result = run_job(to_fimi_text(problem[0]), problem[1], strategy=Strategy.LEVEL_WISE, **limits)
    assert result.lines == get_expected_lines(*problem, **limits)


@pytest.mark.parametrize(
    ("n_items", "density", "min_count", "dense"), [(10, 0.95, 1500, True), (60, 0.1, 10, False)]
)
def test_density_heuristics_select_variant(n_items, density, min_count, dense):
    choice = run_level_wise(generate_random_rows(0, 2000, n_items, density), min_count).get_steps(
        "tidlists"
    )[0]
    assert (choice["dense"], choice["key_patterns"]) == (dense, dense)
    assert (choice["density"] > 0.2) == dense
    assert choice["mean_support"] == pytest.approx(density, abs=0.02)


def test_density_matches_paper_example():
    # A quarter of the items co-occur in 90% of the transactions.
    rows = [["a", "b", str(i % 6)] for i in range(900)] + [[str(i % 6)] for i in range(100)]
    choice = run_level_wise(rows, 100, root_list_bias=NEVER).get_steps("tidlists")[0]
    assert choice["density"] == 0.225


def test_only_candidates_with_all_key_pattern_subsets_are_counted():
    rows = generate_random_rows(1, 60, 14, 0.5, n_patterns=3)
    counts = mine_brute_force(rows, 1)
    keys = {s for s, count in counts.items() if all(counts[s - {i}] != count for i in s)}
    supersets = {key | {str(item)} for key in keys for item in range(14)}
    expected = [s for s in supersets if len(s) > 1 and all(s - {item} in keys for item in s)]
    totals = run_level_wise(rows, 1, key_patterns=True, root_list_bias=NEVER).metric_totals
    assert totals["candidates"] - totals["inferred"] == len(expected)


@pytest.mark.parametrize(
    ("n_items", "n_repeats", "widths"), [(9, 2, (1, 1)), (300, 300, (2, 2)), (9, 70_000, (1, 4))]
)
def test_integer_widths_adapt_to_data(n_items, n_repeats, widths):
    rows = [[str(i), str(i + 1), str(i + 2)] for i in range(n_items)] * 2
    result = run_level_wise(rows + [["0", "1"]] * n_repeats, 2, root_list_bias=ALWAYS)
    for step in result.get_steps("pair pass") + result.get_steps("tidlist pass")[:1]:
        assert (step["item_bytes"], step["count_bytes"]) == widths
    assert result.get_steps("pair pass")[0]["stored_width"] == widths[0]


def test_four_byte_item_codes():
    singles = [[str(i)] for i in range(66_000)]
    triples = [["a", "b", "c"], ["b", "c", "d"]] * 2
    result = run_job(
        to_fimi_text(singles + triples), 1, strategy=Strategy.LEVEL_WISE, budget=1 << 28
    )
    assert len(result.lines) == 66_000 + len(get_expected_lines(triples, 1))
    assert set(get_expected_lines(triples, 1)) < set(result.lines)
    step = result.get_steps("pair pass")[0]
    assert (step["item_bytes"], step["stored_width"]) == (4, 4)
    assert step["sparse"]


def test_candidates_and_levels_above_budget_are_batched():
    rows = generate_random_rows(2, 1500, 80, 0.06, n_patterns=3)
    result = run_level_wise(
        rows, 8, max_planning_budget=10_000, preferred_pass="DCP", root_list_bias=ALWAYS
    )
    assert result.get_steps("pair pass")[0]["pair_ranges"] > 1
    assert max(step["batches"] for step in result.get_steps("DCP pass")) > 1
    assert result.metric_totals["itemset_bytes_on_disk"]


def test_inference_looks_up_other_blocks_and_skips_spilled_blocks():
    rows = generate_random_rows(3, 40, 16, 0.6, n_patterns=3)
    in_memory, spilled = (
        run_level_wise(rows, 2, key_patterns=True, max_planning_budget=budget).metric_totals
        for budget in (1 << 30, 100_000)
    )
    assert in_memory["inferred"] > spilled["inferred"] > 0
    assert spilled["itemset_bytes_on_disk"]


@pytest.mark.parametrize(
    "options",
    [{}, {"format": "csv"}, {"sort": "count"}, {"with_": ("3",)}, {"top": 500}],
    ids=str,
)
@pytest.mark.parametrize("stem", ["", "long " * 400], ids=["short", "long"])
def test_each_sink_accepts_levels_with_many_distinct_items(stem, options):
    rows = [[f"{stem}{i}".replace(" ", "_") for i in row] + ["3"] for row in SPARSE_ROWS]
    results = (
        run_job(to_fimi_text(rows), 2, strategy=strategy, **options)
        for strategy in ItemsetAnalysis.options["strategy"].choices[1:]
    )
    assert next(results).lines == next(results).lines


def test_levels_reuse_memory_of_earlier_levels():
    text = to_fimi_text(generate_random_rows(4, 60, 22, 0.7))
    level_wise = run_job(text, 4, strategy=Strategy.LEVEL_WISE)
    assert sum(step.get("itemset_bytes", 0) > 200_000 for step in level_wise.steps) > 3
    assert level_wise.lines == run_job(text, 4).lines
