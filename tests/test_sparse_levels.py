"""The level-wise search on data with many items, of which few occur together."""

import random
from collections import Counter
from itertools import combinations
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdci.mining.level_wise import pair_pass, vertical
from tests.harness import run_job
from tests.oracle import format_itemsets, generate_random_rows, mining_problems, to_fimi_text
from tests.test_level_wise import run_level_wise
from tests.test_search import ALWAYS, NEVER, THREADS


def force_sparse_pairs():
    return mock.patch.multiple(pair_pass, SMALL_MATRIX_SIZE=0, MAX_MATRIX_BYTES_PER_ENTRY=0)


def test_occurring_pairs_and_dcp_match_brute_force():
    totals = Counter()

    @settings(max_examples=15)
    @given(mining_problems(), THREADS, st.sampled_from([2_000, 20_000, 1 << 30]))
    def check_problem(problem, threads, budget):
        with force_sparse_pairs():
            result = run_level_wise(
                *problem,
                threads=threads,
                root_list_bias=ALWAYS,
                preferred_pass="DCP",
                max_planning_budget=budget,
            )
        totals.update(result.metric_totals)

    check_problem()
    assert totals["sparse"]


def test_occurring_pairs_are_partitioned_on_disk():
    rows = [[*row, "hub1", "hub2"] for row in generate_random_rows(1, 1500, 300, 0.01)]
    result = run_level_wise(rows, 3, root_list_bias=ALWAYS, max_planning_budget=40_000)
    (step,) = result.get_steps("pair pass")
    assert step["sparse"]
    assert step["pair_ranges"] > 3


@pytest.mark.parametrize("budget", [30_000, 1 << 30])
def test_wide_trie_nodes_are_searched(budget):
    generator = random.Random(2)
    rows = [["a", "b", *map(str, generator.sample(range(60), 2))] for _ in range(300)]
    # The hubs are the least frequent items, so that their prefix classes are large.
    rows += [[str(item)] for item in range(60)] * 301
    result = run_level_wise(
        rows, 1, root_list_bias=ALWAYS, preferred_pass="DCP", max_planning_budget=budget
    )
    assert [step["length"] for step in result.get_steps("DCP pass")[:2]] == [3, 4]


def test_many_disjoint_patterns_need_neither_triangle_nor_tidlists():
    rows = [[str(4 * group + i) for i in range(4)] for group in range(2500)] * 2
    result = run_job(to_fimi_text(rows), 2, strategy="level-wise")
    subsets = {frozenset(s) for row in rows for k in range(1, 5) for s in combinations(row, k)}
    assert result.lines == format_itemsets(dict.fromkeys(subsets, 2))
    assert result.get_steps("pair pass")[0]["sparse"]
    assert [step["length"] for step in result.get_steps("DCP pass")[:2]] == [3, 4]
    assert not result.get_steps("tidlists")


@pytest.mark.parametrize("pruning_bias", [ALWAYS, NEVER])
@pytest.mark.parametrize("bits_per_block", [64, 1 << 20], ids=["several blocks", "one block"])
def test_sparse_tidlists_are_projected_from_rows(bits_per_block, pruning_bias):
    generator = random.Random(3)
    rows = [[*map(str, generator.sample(range(80), generator.randint(1, 6)))] for _ in range(2500)]
    with mock.patch.multiple(
        vertical,
        MAX_ROW_DENSITY=1,
        MIN_ITEMSETS_PER_ITEM=0,
        CACHE_BLOCK_SIZE=0,
        BITS_PER_BLOCK=bits_per_block,
    ):
        result = run_level_wise(rows, 2, projection_bias=ALWAYS, pruning_bias=pruning_bias)
    assert result.metric_totals["row_projections"]
