"""The roots that the planner selects by cost: each gives the same bytes as occurrence lists."""

import tempfile
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdci.runtime import machine
from tests.harness import run_job
from tests.oracle import generate_random_rows, get_expected_lines, mining_problems, to_fimi_text
from tests.test_search import ALWAYS, INSTRUCTION_SETS, NEVER, THREADS

PLAIN = {"branch_bias": NEVER, "root_merge_bias": NEVER}
BRANCHES = {"branch_bias": ALWAYS, "byte_row_bias": NEVER, "root_merge_bias": NEVER}
BYTE_ROWS = {**BRANCHES, "byte_row_bias": ALWAYS}
MERGED = {"root_merge_bias": ALWAYS}
CONSTRAINTS = st.sampled_from(
    [
        {},
        {"max_length": 1},
        {"max_length": 2},
        {"min_length": 2, "max_length": 2},
        {"min_length": 3, "max_length": 3},
        {"generators": True},
        {"closed": True},
        {"maximal": True},
        {"top": 7},
    ]
)


def get_representation(result):
    return result.get_steps("vertical representation")[-1]["representation"]


def test_every_root_gives_the_same_output():
    representations = Counter()

    @settings(max_examples=120)
    @given(
        mining_problems(),
        CONSTRAINTS,
        st.sampled_from([BRANCHES, BYTE_ROWS, MERGED]),
        st.sampled_from([300, 1 << 19]),
        THREADS,
        st.sampled_from(INSTRUCTION_SETS),
    )
    def check_problem(problem, constraints, tuning, block_size, threads, isa):
        rows, min_count = problem
        text, tuning = to_fimi_text(rows), {**tuning, "block_size": block_size}
        result = run_job(text, min_count, threads=threads, isa=isa, tuning=tuning, **constraints)
        assert result.output == run_job(text, min_count, tuning=PLAIN, **constraints).output
        if constraints.keys() <= {"min_length", "max_length"}:
            assert result.lines == get_expected_lines(rows, min_count, **constraints)
        representations.update(step.get("representation") for step in result.steps)

    check_problem()
    expected = {"item counts", "pair counts", "branch bitmaps", "weighted bitmaps"}
    assert expected <= representations.keys()


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize(
    ("n_rows", "n_items", "density", "min_count"),
    [
        pytest.param(400, 150, 0.25, 15, id="over 128 extensions"),
        pytest.param(70_000, 5, 0.6, 5000, id="carries and long tidlists"),
        pytest.param(5000, 400, 0.02, 20, id="wide bitsets"),
    ],
)
@pytest.mark.parametrize("tuning", [BRANCHES, BYTE_ROWS], ids=["increments", "byte rows"])
def test_branch_bitmaps_at_size_boundaries(isa, tuning, n_rows, n_items, density, min_count):
    text = to_fimi_text(generate_random_rows(1, n_rows, n_items, density, n_patterns=3))
    tuning = {**tuning, "block_size": 20_000}
    result = run_job(text, min_count, threads=3, isa=isa, tuning=tuning, max_length=3)
    assert get_representation(result) == "branch bitmaps"
    assert result.output == run_job(text, min_count, tuning=PLAIN, max_length=3).output


def test_branch_bitmaps_keep_rules_with_a_named_item():
    text = to_fimi_text(generate_random_rows(2, 500, 12, 0.4))
    result = run_job(text, 10, tuning=BRANCHES, confidence=0.4, rhs="3")
    assert get_representation(result) == "branch bitmaps"
    assert result.output == run_job(text, 10, tuning=PLAIN, confidence=0.4, rhs="3").output != b""


def test_many_equal_transactions_are_merged_by_default():
    distinct = [[str(7 * row + item) for item in range(6)] for row in range(100)]
    result = run_job(to_fimi_text(distinct) * 2000, 2000)
    assert get_representation(result) == "weighted bitmaps"
    assert result.lines == [
        line.replace("(1)", "(2000)") for line in get_expected_lines(distinct, 1)
    ]


def test_single_items_need_no_stored_transactions():
    rows = generate_random_rows(3, 500, 12, 0.4)
    result = run_job(to_fimi_text(rows), 10, max_length=1)
    assert result.lines == get_expected_lines(rows, 10, max_length=1)
    assert result.get_steps("first scan")[0]["stored_bytes"] == 0


@pytest.mark.parametrize("disk", ["usable", "missing", "nearly full"])
def test_stored_transactions_use_the_disk_only_if_it_is_usable(disk, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent" if disk == "missing" else tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        machine, "get_free_space", lambda _: 1000 if disk == "nearly full" else None
    )
    rows = generate_random_rows(4, 2000, 12, 0.4)
    tuning = {"max_resident_row_bytes": 0, "block_size": 1000}
    result = run_job(to_fimi_text(rows), 100, threads=4, tuning=tuning)
    assert result.lines == get_expected_lines(rows, 100)
    assert (result.get_steps("first scan")[0]["bytes_on_disk"] > 0) == (disk == "usable")
