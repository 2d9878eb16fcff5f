"""KPS with its stream pruned by pair counts, against brute force."""

import random
from collections import Counter
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdci.mining.kps import sizing
from kdci.mining.level_wise import pair_matrix
from tests.harness import run_cli, run_job
from tests.oracle import (
    format_itemsets,
    generate_random_rows,
    mine_constrained,
    mining_problems,
    to_fimi_text,
)
from tests.test_kitems import KPS, get_expected_k_itemsets
from tests.test_search import THREADS
from tests.test_targets import constraints


def force_pair_pass(n_buckets=None):
    """Always count pairs: in the triangle, or else in `n_buckets` hash buckets."""

    def plan_pair_pass(_partitions, lengths, n_items, min_count, _memory_limit):
        pairs = sizing.plan_from_lengths(2, lengths, n_items, min_count)
        return sizing.PairPlan(pairs, 4 * (n_buckets or 0), n_buckets is not None)

    return mock.patch.object(sizing, "plan_pair_pass", plan_pair_pass)


@pytest.mark.parametrize("n_buckets", [None, 1, 256])
def test_filtered_stream_matches_brute_force(n_buckets):
    totals = Counter()

    @settings(max_examples=20)
    @given(st.data(), mining_problems(), st.sets(st.integers(1, 5), min_size=1), THREADS)
    def check_problem(data, problem, sizes, threads):
        options = data.draw(constraints(problem[0]))
        with force_pair_pass(n_buckets):
            result = run_job(
                to_fimi_text(problem[0]),
                problem[1],
                k=tuple(sizes),
                threads=threads,
                tuning={"block_size": 2000},
                **KPS,
                **options,
            )
        counts = mine_constrained(*problem, **options)
        assert result.lines == format_itemsets(
            {itemset: count for itemset, count in counts.items() if len(itemset) in sizes}
        )
        totals.update(step_count=len(result.get_steps("pair counts")))

    check_problem()
    assert totals["step_count"]


def test_pruned_stream_is_short_and_needs_no_recount():
    rows = generate_random_rows(1, 3000, 80, 0.1) + [["1", "2", "3", "4"]] * 50
    result = run_job(to_fimi_text(rows), 50, k=(2, 3), **KPS)
    assert result.lines == get_expected_k_itemsets(rows, 50, 2, 3)
    assert not result.get_steps("pair counts")[0]["hashed"]
    (step,) = result.get_steps("KPS pass")
    assert (step["k"], step["decrement"]) == (3, 0)
    assert step["subsets"] < 1000
    assert not result.get_steps("recount")


def test_pairs_are_hashed_if_triangle_exceeds_quota():
    rows = [[str((i + 7 * j * (1 + i // 500)) % 500) for j in range(5)] for i in range(5000)]
    rows += [["1", "2", "3"]] * 45
    result = run_job(
        to_fimi_text(rows), 45, k=(2,), tuning={"max_planning_budget": 1_000_000}, **KPS
    )
    assert result.lines == get_expected_k_itemsets(rows, 45, 2)
    assert result.get_steps("pair counts")[0]["hashed"]
    assert result.metric_totals["subsets"] < 5000


@pytest.mark.parametrize("n_buckets", [None, 1 << 14])
def test_rows_deferred_by_pair_pass_count_towards_threshold(n_buckets):
    rows = [[str(n) for n in range(90)]] * 4 + [[str(n)] for n in range(90)] * 6
    rows += [["1", "2", "3"]] * 6 + [["4", "5", "6"]] * 5
    with force_pair_pass(n_buckets):
        result = run_job(to_fimi_text(rows), 10, k=(2, 3), **KPS)
    assert result.lines == sorted(["1 2 (10)", "1 3 (10)", "2 3 (10)", "1 2 3 (10)"])
    assert result.get_steps("pair counts")[0]["deferred_transactions"] == 4


def test_underestimated_filtered_stream_is_split_and_repeated():
    rows = generate_random_rows(4, 3000, 60, 0.15)
    with mock.patch.multiple(sizing, SELECTIVITY_MARGIN=0, MIN_FILTERED_COUNTERS=2000):
        result = run_job(to_fimi_text(rows), 14, k=(3,), **KPS)
    assert result.lines == get_expected_k_itemsets(rows, 14, 3)
    assert result.get_steps("KPS pass")[0]["candidates"] is None


def test_piped_input_is_pruned_and_estimated():
    rows = generate_random_rows(2, 500, 30, 0.25, n_patterns=2)
    arguments = ["kitems", "-", "-k", 3, "-s", 30, "--strategy", "kps"]
    result = run_cli(*arguments, "-v", text=to_fimi_text(rows))
    assert sorted(result.stdout.splitlines()) == get_expected_k_itemsets(rows, 30, 3)
    assert "pair counts" in result.stderr
    estimate = run_cli(*arguments, "--estimate", text=to_fimi_text(rows))
    assert "memory for the pair counts" in estimate.stdout


@pytest.mark.parametrize("n_buckets", [None, 1])
@pytest.mark.parametrize("replica_bytes", [0, 1 << 20], ids=["shared", "replicated"])
def test_pair_counts_carry_between_digits(replica_bytes, n_buckets):
    rows = [["a", "b"]] * 65_536 + [["a", "c"]] * 256 + [["b", "c"]] * 255
    random.Random(1).shuffle(rows)
    with (
        force_pair_pass(n_buckets),
        mock.patch.object(pair_matrix, "MAX_REPLICA_BYTES", replica_bytes),
    ):
        result = run_job(
            to_fimi_text(rows), 256, k=(2,), threads=4, tuning={"block_size": 2000}, **KPS
        )
    assert result.lines == ["a b (65536)", "a c (256)"]
