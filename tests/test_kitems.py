"""The error bound of the KPS counter, and `kitems` against brute force."""

import re
from array import array
from collections import Counter
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdci import _core
from kdci.errors import DataError, InputChangedError, ResourceError
from kdci.mining.kps import passes, sizing
from kdci.readers.streams import DataStream
from kdci.runtime.tempdir import TempDir
from tests.harness import make_row_text, run_cli, run_job
from tests.oracle import (
    format_itemsets,
    generate_random_rows,
    mine_brute_force,
    mine_constrained,
    mining_problems,
    to_fimi_text,
)
from tests.test_search import THREADS
from tests.test_targets import constraints

KPS = {"strategy": "kps"}


@pytest.fixture
def without_pair_pass(monkeypatch):
    monkeypatch.setattr(sizing, "SUBSET_COST", 0)


def get_expected_k_itemsets(rows, min_count, *sizes):
    counts = mine_brute_force(rows, min_count, max(sizes))
    return format_itemsets({itemset: n for itemset, n in counts.items() if len(itemset) in sizes})


@given(
    st.lists(st.tuples(st.integers(0, 60), st.sampled_from([1, 1, 1, 5, 400])), max_size=200),
    st.integers(0, 20),
    st.integers(1, 3),
    st.sampled_from([list, sorted, lambda keys: keys[::2] + keys[1::2]]),
)
def test_kps_counter_error_bound(runs, n_counters, n_words, reorder):
    keys = reorder(
        [(0, key % 3, key)[-n_words:] for key, n_copies in runs for _ in range(n_copies)]
    )
    counter = _core.KpsCounter(n_counters, n_words)
    counter.add(array("Q", [word for key in keys for word in key]))
    estimated_counts, exact_counts = counter.counts(), Counter(keys)
    assert counter.decrement <= len(keys) // (n_counters + 1)
    assert estimated_counts.keys() <= exact_counts.keys()
    assert all(
        0 <= n - estimated_counts.get(key, 0) <= counter.decrement
        for key, n in exact_counts.items()
    )


@settings(max_examples=40)
@given(st.lists(st.integers(0, 40), max_size=255), st.integers(0, 20))
def test_packed_counter_equals_unpacked_counter(keys, n_counters):
    words = array("Q", [key << 8 for key in keys])
    packed, unpacked = (_core.KpsCounter(n_counters, count_bits=n_bits) for n_bits in (8, 0))
    packed.add(words)
    unpacked.add(words)
    assert (packed.counts(), packed.decrement) == (unpacked.counts(), unpacked.decrement)
    with pytest.raises(ValueError, match="key 257 has a nonzero bit"):
        packed.add(array("Q", [257]))


@pytest.mark.parametrize("strategy", ["kps", "auto"])
@settings(max_examples=80)
@given(
    st.data(),
    mining_problems(),
    st.sets(st.integers(1, 4), min_size=1, max_size=3),
    THREADS,
    st.sampled_from([30_000, 1 << 40]),
)
def test_kitems_matches_brute_force(strategy, data, problem, sizes, threads, max_planning_budget):
    constraint_options = data.draw(constraints(problem[0]))
    tuning = {"max_planning_budget": max_planning_budget, "block_size": 2000}
    options = {"k": tuple(sizes), "strategy": strategy, "threads": threads, "tuning": tuning}
    counts = mine_constrained(*problem, **constraint_options)
    assert run_job(
        to_fimi_text(problem[0]), problem[1], **options, **constraint_options
    ).lines == format_itemsets(
        {itemset: count for itemset, count in counts.items() if len(itemset) in sizes}
    )


@settings(max_examples=40)
@given(mining_problems(), st.integers(1, 3), st.sampled_from([2, 10, 50]), THREADS)
def test_kps_with_longest_option_matches_brute_force(problem, k, percent, threads):
    rows = problem[0]
    result = run_job(
        to_fimi_text(rows),
        f"{percent}%",
        k=(k,),
        longest=max(map(len, rows)),
        **KPS,
        threads=threads,
    )
    assert result.lines == get_expected_k_itemsets(rows, -(-len(rows) * percent // 100), k)


@pytest.mark.parametrize("position", [0, 0.5, 1], ids=["first", "interleaved", "last"])
@pytest.mark.usefixtures("without_pair_pass")
def test_counts_at_threshold_are_found_in_any_order(position):
    noise = generate_random_rows(1, 20_000, 400, 0.015)
    rows = [["a", "b"]] * 40 + [["a", "c"]] * 39 + [["c"]]
    for index, row in enumerate(rows):
        noise.insert(index * 250 if position == 0.5 else int(position * len(noise)), row)
    result = run_job(to_fimi_text(noise), 40, k=(2,), **KPS, tuning={"block_size": 9000})
    assert result.lines == ["a b (40)"]
    assert result.metric_totals["decrement"] > 0


def test_subset_keys_wider_than_one_word():
    rows = generate_random_rows(2, 400, 3000, 0.001) + [[str(n * 250) for n in range(11)]] * 2
    rows += [[str(n), "x"] for n in range(3000)] * 2
    assert run_job(to_fimi_text(rows), 2, k=(7, 9), **KPS).lines == get_expected_k_itemsets(
        rows, 2, 7, 9
    )


def test_long_transactions_are_deferred_and_counted():
    rows = generate_random_rows(3, 2000, 40, 0.1) + [[str(n) for n in range(3000)]] * 3
    rows += [[str(n)] for n in range(3000)] * 8
    result = run_job(to_fimi_text(rows), 10, k=(3,), **KPS)
    assert result.lines == get_expected_k_itemsets(rows, 10, 3)
    assert result.metric_totals["deferred_transactions"] >= 3
    assert result.metric_totals["subsets"] < 100_000


@pytest.mark.usefixtures("without_pair_pass")
def test_counters_above_budget_are_hash_partitioned():
    rows = generate_random_rows(4, 3000, 60, 0.15)
    result = run_job(to_fimi_text(rows), 4, k=(3,), **KPS, tuning={"max_planning_budget": 400_000})
    assert result.lines == get_expected_k_itemsets(rows, 4, 3)
    assert result.get_steps("KPS pass")[0]["partitions"] > 4


@pytest.mark.usefixtures("without_pair_pass")
def test_partition_with_excess_decrement_is_repartitioned():
    rows = generate_random_rows(4, 3000, 60, 0.15)
    plan_subset_partitions = passes.plan_subset_partitions

    def undersize_slices(*args):
        return [
            counter_slice._replace(n_counters=500)
            for counter_slice in plan_subset_partitions(*args)
        ]

    with mock.patch.object(passes, "plan_subset_partitions", undersize_slices):
        result = run_job(to_fimi_text(rows), 14, k=(3,), **KPS)
    assert result.lines == get_expected_k_itemsets(rows, 14, 3)
    assert result.get_steps("KPS pass")[0]["candidates"] is None


@pytest.mark.parametrize(
    ("sizes", "options", "n_reads"),
    # At this support every pair is frequent, so the triples need both KPS and the recount.
    [((2,), {}, 2), ((2, 3), {}, 4), ((2, 3), {"longest": 30}, 2)],
)
def test_file_is_read_at_most_four_times_without_copy(sizes, options, n_reads):
    rows = generate_random_rows(5, 3000, 60, 0.1)
    with (
        mock.patch.object(
            DataStream, "_start", autospec=True, side_effect=DataStream._start
        ) as start,
        mock.patch.object(TempDir, "create", side_effect=AssertionError),
    ):
        result = run_job(to_fimi_text(rows), "0.2%", k=sizes, **KPS, **options)
    assert result.lines == get_expected_k_itemsets(rows, 6, *sizes)
    assert start.call_count == n_reads
    assert result.get_steps("first scan")[0]["stored_bytes"] == 0


def test_file_modified_between_passes_raises_changed_error():
    rewind = DataStream.rewind

    def append_and_rewind(stream):
        with open(stream.name, "a") as file:
            file.write("1 2\n")
        rewind(stream)

    with (
        mock.patch.object(DataStream, "rewind", append_and_rewind),
        pytest.raises(InputChangedError),
    ):
        run_job("1 2\n" * 5, 2, k=(2,), **KPS)


def test_violated_limits_are_rejected():
    with pytest.raises(DataError, match="transaction length 4 exceeds --longest 3"):
        run_job("1 2\n1 2 3 4\n", 0.5, k=(2,), longest=3, **KPS)
    with pytest.raises(ResourceError, match="stream up to 17,310,309,456,440,000 subsets"):
        run_job(make_row_text(100, n_copies=1000), 2, k=(10,), **KPS)
    assert run_cli("kitems", "-", "-k", 2, "-s", 2, "--longest", 5, text="1\n").returncode == 2


@pytest.mark.parametrize("strategy", ["kps", "vertical"])
def test_piped_input_and_k_above_max_transaction_length(strategy):
    options = ["-s", 2, "--strategy", strategy]
    assert run_cli("kitems", "-", "-k", 2, *options, text="1 2\n2 1 3\n").stdout == "1 2 (2)\n"
    empty = run_cli("kitems", "-", "-k", 2_000_000_000, *options, text="1 2\n2 1 3\n")
    assert (empty.returncode, empty.stdout) == (0, "")


@pytest.mark.usefixtures("without_pair_pass")
def test_estimate_is_upper_bound():
    text = to_fimi_text(generate_random_rows(6, 3000, 200, 0.04))
    estimate = run_cli("kitems", "-", "-k", 3, "-s", 20, "--estimate", text=text).stdout.replace(
        ",", ""
    )
    (step,) = run_job(text, 20, k=(3,), **KPS).get_steps("KPS pass")
    assert (
        step["subsets"]
        <= int(re.search(r"stream: at most (\d+)", estimate)[1])
        < 2 * step["subsets"]
    )
    assert step["counters"] <= int(re.search(r"  counters: at most (\d+)", estimate)[1])
    assert estimate.endswith("strategy: vertical\n")
