"""The depth-first search against brute force."""

from collections import Counter
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdci.runtime.isa import get_supported_instruction_sets
from tests.harness import make_dense_text, make_row_text, run_job
from tests.oracle import generate_random_rows, get_expected_lines, mining_problems, to_fimi_text

INSTRUCTION_SETS = get_supported_instruction_sets()
ALWAYS, NEVER = 1e-9, 1e9

TUNINGS = st.fixed_dictionaries(
    {},
    optional={
        "block_size": st.sampled_from([64, 1000]),
        "output_buffer_size": st.sampled_from([1, 300]),
        "max_gathered_codes": st.just(0),
        "max_queued_bytes": st.sampled_from([1, 2000]),
        "list_bias": st.sampled_from([ALWAYS, NEVER]),
        "root_list_bias": st.sampled_from([ALWAYS, NEVER]),
        "compaction_bias": st.sampled_from([ALWAYS, 0.02, NEVER]),
        "subset_table_bias": st.sampled_from([ALWAYS, NEVER]),
        "row_matrix_bias": st.sampled_from([ALWAYS, NEVER]),
    },
)
THREADS = st.sampled_from([1, 2, 5])


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_search_matches_brute_force_and_covers_every_optimization(isa):
    totals = Counter()

    @given(mining_problems(), THREADS, TUNINGS)
    def check_problem(problem, threads, tuning):
        rows, min_count = problem
        result = run_job(to_fimi_text(rows), min_count, threads=threads, isa=isa, tuning=tuning)
        assert result.lines == get_expected_lines(rows, min_count)
        assert result.summary.histogram.total() == len(result.lines)
        totals.update(result.metric_totals)
        totals.update(
            step.get("instruction_set") or step.get("representation") for step in result.steps
        )

    check_problem()
    techniques = [
        "list_nodes",
        "bitmap_nodes",
        "bitmap_conversions",
        "perfect_extensions",
        "projections",
        "merges",
        "subset_tables",
        "row_matrices",
        "sibling_batches",
        "row_mask_nodes",
    ]
    assert [
        name for name in [*techniques, "occurrence lists", "bitmaps", isa] if not totals[name]
    ] == []


@given(mining_problems(), st.integers(0, 5), st.integers(0, 4), TUNINGS)
def test_length_limits(problem, min_length, length_range, tuning):
    rows, min_count = problem
    limits = {"min_length": min_length, "max_length": min_length + length_range}
    result = run_job(to_fimi_text(rows), min_count, tuning=tuning, **limits)
    assert result.lines == get_expected_lines(rows, min_count, **limits)
    lengths = Counter(len(line.split()) - 1 for line in result.lines)
    assert result.summary.histogram.get_counts_by_length() == [
        lengths[length] for length in range(max(lengths, default=0) + 1)
    ]


@given(mining_problems(), THREADS, TUNINGS, st.sampled_from(INSTRUCTION_SETS))
def test_output_is_independent_of_threads_and_representation(problem, threads, tuning, isa):
    rows, min_count = problem
    tuning.pop("output_buffer_size", None)
    baseline = run_job(to_fimi_text(rows), min_count, threads=1)
    tuned = run_job(to_fimi_text(rows), min_count, threads=threads, isa=isa, tuning=tuning)
    assert tuned.output == baseline.output


@pytest.mark.parametrize("max_queued_bytes", [1, 50_000, 1 << 24])
def test_task_splitting_preserves_output_order(max_queued_bytes):
    text = make_dense_text(19)
    parallel = run_job(text, 1, threads=4, tuning={"max_queued_bytes": max_queued_bytes})
    assert parallel.output == run_job(text, 1, threads=1).output
    assert parallel.output.count(b"\n") == 2**19 - 2
    assert parallel.metric_totals["tasks_requeued"]


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("n_columns", [63, 64, 65])
def test_weighted_row_merging_at_mask_width_boundary(isa, n_columns):
    distinct = generate_random_rows(n_columns, 40, n_columns, 0.1) + [
        [str(i)] for i in range(n_columns)
    ]
    rows = [row for index, row in enumerate(distinct) for _ in range(3 + index**3 % 257)]
    tuning = {"root_list_bias": NEVER, "compaction_bias": ALWAYS}
    result = run_job(to_fimi_text(rows), 3, isa=isa, tuning=tuning)
    assert result.lines == get_expected_lines(rows, 3)
    assert result.metric_totals["merges"]


def test_search_depth_is_unbounded():
    result = run_job(make_dense_text(700), 1, min_length=699)
    assert len(result.lines) == 700
    assert {len(line.split()) for line in result.lines} == {700}


def test_long_rows_emit_only_requested_lengths():
    result = run_job(make_row_text(1000, n_copies=2) + "x\n", 2, min_length=999)
    assert result.summary.histogram.get_counts_by_length()[999:] == [1000, 1]
    assert len(set(result.lines)) == 1001
    assert len(set(run_job(make_row_text(300, n_copies=2), 2, max_length=2).lines)) == 300 + comb(
        300, 2
    )


def test_large_records_are_written_completely():
    rows = [[f"item-{i}" for i in range(16)]] * 2 + [["other"]]
    assert run_job(to_fimi_text(rows), 2).lines == get_expected_lines(rows, 2)
