"""Out-of-core mining, forced by a low `max_planning_budget`."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdci.errors import BudgetError
from tests.harness import run_job
from tests.oracle import (
    generate_random_rows,
    get_expected_lines,
    make_mixed_label,
    mining_problems,
    to_fimi_text,
)
from tests.test_search import ALWAYS, NEVER, THREADS

LOW_MEMORY_TUNINGS = st.fixed_dictionaries(
    {"max_planning_budget": st.sampled_from([300, 3_000, 12_000, 60_000])},
    optional={
        "block_size": st.just(1000),
        "root_list_bias": st.sampled_from([ALWAYS, 0.05, NEVER]),
        "preferred_pass": st.sampled_from(["DCP", "tidlists", "split", "search"]),
    },
)
SPARSE = {"root_list_bias": ALWAYS}


def run_and_verify(rows, min_count, **tuning):
    result = run_job(to_fimi_text(rows), min_count, tuning=tuning)
    assert result.lines == get_expected_lines(rows, min_count)
    return result


@settings(max_examples=80)
@given(
    mining_problems(),
    THREADS,
    LOW_MEMORY_TUNINGS,
    st.integers(0, 3),
    st.sampled_from([0, 1, 2, 9, 9]),
)
def test_out_of_core_matches_brute_force(problem, threads, tuning, min_length, length_range):
    rows, min_count = problem
    limits = {"min_length": min_length, "max_length": min_length + length_range}
    result = run_job(to_fimi_text(rows), min_count, threads=threads, tuning=tuning, **limits)
    assert result.lines == get_expected_lines(rows, min_count, **limits)
    assert result.summary.histogram.total() == len(result.lines)


@settings(max_examples=25)
@given(mining_problems(), LOW_MEMORY_TUNINGS)
def test_output_is_independent_of_thread_count(problem, tuning):
    outputs = {
        run_job(to_fimi_text(problem[0]), problem[1], threads=n, tuning=tuning).output
        for n in (1, 5)
    }
    assert len(outputs) == 1


def test_disk_passes_prune_until_database_fits_in_memory():
    rows = [[f"{group}-{i}" for i in range(2)] for group in range(4)] * 900
    for length, n_rows in [(3, 3000), (4, 2500), (7, 150)]:
        rows += [[f"{length}:{i}" for i in range(length)]] * n_rows
    result = run_and_verify(rows, 80, max_planning_budget=60_000, preferred_pass="DCP", **SPARSE)
    passes = result.get_steps("pair pass") + result.get_steps("DCP pass")
    assert [(step["length"], step["remaining_transactions"]) for step in passes] == [
        (2, 5650),
        (3, 2650),
        (4, 150),
    ]
    assert all(step["bytes_on_disk"] >= step["remaining_bytes"] > 0 for step in passes)
    representations = [
        step["representation"] for step in result.get_steps("vertical representation")
    ]
    assert representations == ["does not fit", "occurrence lists"]


@pytest.mark.parametrize(
    ("reason", "n_items", "min_count", "tuning"),
    [
        ("the pairs do not fit", 300, 3, {"max_planning_budget": 30_000}),
        ("the candidates of DCP do not fit", 100, 3, {"max_planning_budget": 100_000}),
        ("lowest estimated cost", 16, 100, {"max_planning_budget": 200_000}),
    ],
)
def test_partitioning_reason_is_logged(reason, n_items, min_count, tuning):
    rows = generate_random_rows(2, 4000, n_items, 5 / n_items, n_patterns=20)
    result = run_and_verify(rows, min_count, preferred_pass="split", **tuning, **SPARSE)
    assert result.get_steps("choice")[0]["reason"] == reason
    assert result.get_steps("item partitioning")[0]["partitions"] > 3


def test_dcp_stops_when_pruning_is_ineffective():
    patterns = [[str(7 * pattern + item) for item in range(7)] for pattern in range(5)]
    result = run_and_verify(
        patterns * 2000, 10, max_planning_budget=200_000, preferred_pass="DCP", **SPARSE
    )
    assert result.get_steps("choice")[1]["reason"] == "pruning no longer shrinks the data"


def test_partitioning_is_batched_and_recursive():
    rows = generate_random_rows(3, 4000, 200, 0.02, n_patterns=2)
    result = run_and_verify(rows, 3, max_planning_budget=2_000, preferred_pass="split", **SPARSE)
    assert result.get_steps("item partitioning")[0]["passes"] > 1
    assert result.get_steps("mining partitions")[0]["item_partitioning"]


def test_duplicate_dense_rows_are_merged():
    distinct = [*generate_random_rows(4, 30, 70, 0.12), [str(i) for i in range(70, 80)]]
    rows = [row for index, row in enumerate(distinct) for _ in range(100 + 37 * index)]
    result = run_and_verify(rows, 1100, max_planning_budget=30_000, root_list_bias=NEVER)
    assert result.get_steps("merging equal transactions")[0]["merged"]


def test_distinct_dense_rows_are_counted_in_disk_blocks():
    result = run_and_verify(
        generate_random_rows(5, 9000, 24, 0.5, n_patterns=1), 1000, max_planning_budget=30_000
    )
    assert not result.get_steps("merging equal transactions")[0]["merged"]
    assert result.get_steps("tidlists")[0]["on_disk"]
    assert result.get_steps("tidlists")[0]["blocks"] > 4
    assert max(step["batches"] for step in result.get_steps("tidlist pass")) > 1


def test_depth_first_search_resumes_after_item_pruning():
    core = generate_random_rows(6, 9000, 14, 0.9)
    noise = generate_random_rows(7, 9000, 100, 0.42, make_label=lambda number: f"n{number}")
    rows = [first + second for first, second in zip(core, noise, strict=True)]
    result = run_and_verify(rows, 3550, max_planning_budget=100_000, preferred_pass="search")
    assert result.get_steps("tidlist pass")
    assert result.get_steps("vertical representation")[-1]["representation"] == "bitmaps"


@pytest.mark.parametrize("max_planning_budget", [300, 30_000])
def test_rare_items_overflow_vocabulary(max_planning_budget):
    common = generate_random_rows(8, 1500, 30, 0.1, n_patterns=3, make_label=make_mixed_label)
    rare = [[make_mixed_label(1000 + 2 * row + i) for i in range(3)] * 2 for row in range(1500)]
    rows = rare[:700] + [a + b for a, b in zip(common, rare, strict=True)] + [["last"]]
    result = run_and_verify(rows, 4, max_planning_budget=max_planning_budget, block_size=2000)
    assert result.get_steps("rare items")[0]["occurrences"] > 3000
    assert result.get_steps("first scan")[0]["items"] == len({item for row in rows for item in row})
    assert result.summary.statistics.n_transactions == len(rows)
    empty = run_job(to_fimi_text(rows), 10**6, tuning={"max_planning_budget": max_planning_budget})
    max_count = Counter(item for row in rows for item in set(row)).most_common(1)[0][1]
    assert empty.summary.statistics.max_item_count == max_count


def test_too_many_frequent_items_raise_budget_error():
    with pytest.raises(BudgetError, match="200,000 frequent items exceed"):
        run_job("".join(f"{item}\n" for item in range(200_000)), 1, budget=30 << 20)
