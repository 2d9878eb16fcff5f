"""Closed, maximal, generator and top itemsets, constraints and sorting, against brute force."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdci.errors import BudgetError
from tests.harness import make_row_text, run_job
from tests.oracle import (
    format_itemset,
    format_itemsets,
    generate_random_rows,
    get_count_sort_key,
    get_length_sort_key,
    item_samples,
    mine_constrained,
    mining_problems,
    to_fimi_text,
)
from tests.test_out_of_core import LOW_MEMORY_TUNINGS
from tests.test_search import ALWAYS, INSTRUCTION_SETS, NEVER, THREADS, TUNINGS

ITEMSET_TYPES = ["all", "closed", "maximal", "generators"]
STRATEGIES = st.sampled_from(["auto", "auto", "level-wise"])


@st.composite
def constraints(draw, rows):
    constraint_options = {}
    if draw(st.booleans()):
        constraint_options["min_length"] = draw(st.integers(0, 3))
        constraint_options["max_length"] = constraint_options["min_length"] + draw(
            st.sampled_from([0, 1, 2, 99])
        )
    required = constraint_options["with_"] = draw(
        item_samples(rows, draw(st.sampled_from([0, 0, 1, 2])))
    )
    removed = draw(item_samples(rows, draw(st.sampled_from([0, 0, 2]))))
    constraint_options["without"] = tuple({*removed} - {*required})
    return constraint_options


def mine_itemset_type(rows, support, itemset_type, **options):
    return run_job(
        to_fimi_text(rows),
        support,
        **{itemset_type: True} if itemset_type != "all" else {},
        **options,
    )


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("itemset_type", ["closed", "maximal"])
def test_each_representation_matches_brute_force(itemset_type, isa):
    totals = Counter()

    @settings(max_examples=70)
    @given(mining_problems(), THREADS, TUNINGS)
    def check_problem(problem, threads, tuning):
        result = mine_itemset_type(
            *problem, itemset_type, min_length=0, threads=threads, isa=isa, tuning=tuning
        )
        assert result.lines == format_itemsets(
            mine_constrained(*problem, itemset_type, min_length=0)
        )
        totals.update(result.metric_totals)

    check_problem()
    for rows, min_count in [
        (generate_random_rows(1, 3000, 90, 0.1), 5),
        (generate_random_rows(1, 3000, 9, 0.8), 50),
    ]:
        for root_bias in (NEVER, ALWAYS):
            tuning = {"root_list_bias": root_bias, "list_bias": NEVER, "compaction_bias": ALWAYS}
            result = mine_itemset_type(rows, min_count, itemset_type, isa=isa, tuning=tuning)
            assert result.lines == format_itemsets(mine_constrained(rows, min_count, itemset_type))
            totals.update(result.metric_totals)
    techniques = ["list_nodes", "bitmap_nodes", "bitmap_conversions", "projections", "merges"]
    assert [name for name in techniques if not totals[name]] == []
    assert bool(totals["children_skipped"]) == (itemset_type == "maximal")


@pytest.mark.parametrize("itemset_type", ITEMSET_TYPES)
@settings(max_examples=70)
@given(st.data(), mining_problems(), STRATEGIES, THREADS, TUNINGS | LOW_MEMORY_TUNINGS)
def test_constraints_strategies_and_budgets_match_brute_force(
    itemset_type, data, problem, strategy, threads, tuning
):
    constraint_options = data.draw(constraints(problem[0]))
    result = mine_itemset_type(
        *problem,
        itemset_type,
        strategy=strategy,
        threads=threads,
        tuning=tuning,
        **constraint_options,
    )
    assert result.lines == format_itemsets(
        mine_constrained(*problem, itemset_type, **constraint_options)
    )
    assert result.summary.histogram.total() == len(result.lines)
    lengths = [len(line.split()) for line in result.output.splitlines()]
    assert strategy == "auto" or lengths == sorted(lengths)


@pytest.mark.parametrize("itemset_type", ITEMSET_TYPES)
@settings(max_examples=50)
@given(
    st.data(),
    mining_problems(),
    st.sampled_from([1, 7, 60, 900]),
    STRATEGIES,
    TUNINGS | LOW_MEMORY_TUNINGS,
)
def test_top_k_matches_brute_force(itemset_type, data, problem, top, strategy, tuning):
    rows, min_count = problem
    constraint_options, sort = (
        data.draw(constraints(rows)),
        data.draw(st.sampled_from([None, "length"])),
    )
    ranked = sorted(
        mine_constrained(rows, min_count, itemset_type, **constraint_options).items(),
        key=get_count_sort_key,
    )
    # The support can be omitted only if the oracle's min_count yields at least `top` itemsets.
    can_omit_support = (
        itemset_type != "maximal" and len(ranked) >= top and "max_planning_budget" not in tuning
    )
    support = None if can_omit_support else min_count
    result = mine_itemset_type(
        rows,
        support,
        itemset_type,
        top=top,
        sort=sort,
        strategy=strategy,
        tuning=tuning,
        **constraint_options,
    )
    top_k = sorted(ranked[:top], key=get_length_sort_key if sort else get_count_sort_key)
    assert result.output.decode().splitlines() == [format_itemset(*entry) for entry in top_k]
    assert result.summary.is_tied == (len(ranked) > top and ranked[top][1] == ranked[top - 1][1])


@settings(max_examples=40)
@given(
    mining_problems(), st.sampled_from(["count", "length"]), THREADS, TUNINGS | LOW_MEMORY_TUNINGS
)
def test_sorted_output_matches_brute_force(problem, sort, threads, tuning):
    result = mine_itemset_type(*problem, "all", sort=sort, threads=threads, tuning=tuning)
    ranked = sorted(
        mine_constrained(*problem).items(),
        key=get_count_sort_key if sort == "count" else get_length_sort_key,
    )
    assert result.output.decode().splitlines() == [format_itemset(*entry) for entry in ranked]


def test_external_sort_merges_in_multiple_passes():
    rows = generate_random_rows(1, 300, 13, 0.8)
    result = mine_itemset_type(
        rows, 2, "all", sort="count", tuning={"max_planning_budget": 150_000}
    )
    ranked = sorted(mine_constrained(rows, 2).items(), key=get_count_sort_key)
    assert result.output.decode().splitlines() == [format_itemset(*entry) for entry in ranked]
    assert result.get_steps("sort")[0]["on_disk"]
    assert result.get_steps("sort")[0]["merges"] > 2


@settings(max_examples=30)
@given(mining_problems(), st.sampled_from(ITEMSET_TYPES[1:]), TUNINGS)
def test_output_is_independent_of_threads_and_representation(problem, itemset_type, tuning):
    tuned = mine_itemset_type(*problem, itemset_type, threads=5, tuning=tuning)
    assert tuned.output == mine_itemset_type(*problem, itemset_type, threads=1).output


@pytest.mark.parametrize("itemset_type", ITEMSET_TYPES[1:])
@pytest.mark.parametrize(
    ("rows", "min_count", "bias", "step"),
    [
        (generate_random_rows(5, 9000, 16, 0.6, n_patterns=2), 700, NEVER, "search on disk"),
        (
            generate_random_rows(3, 4000, 200, 0.02, n_patterns=2),
            3,
            ALWAYS,
            "item partitioning",
        ),
        (generate_random_rows(4, 30, 20, 0.3) * 300, 500, NEVER, "merging equal transactions"),
    ],
    ids=["dense", "sparse", "repeated"],
)
def test_each_out_of_core_strategy_matches_brute_force(itemset_type, rows, min_count, bias, step):
    result = mine_itemset_type(
        rows,
        min_count,
        itemset_type,
        tuning={"max_planning_budget": 20_000, "root_list_bias": bias},
    )
    assert result.lines == format_itemsets(mine_constrained(rows, min_count, itemset_type))
    assert result.get_steps(step)
    assert step != "search on disk" or result.get_steps(step)[0]["branches_on_disk"]


def test_identical_rows_of_5000_items_need_no_search():
    text = make_row_text(5000, n_copies=2) + "x\n"
    for itemset_type in ("closed", "maximal"):
        assert run_job(text, 2, **{itemset_type: True}).lines == [
            make_row_text(5000).strip() + " (2)"
        ]
    assert len(run_job(text, 2, generators=True).lines) == 5000
    top_k = run_job(text, None, top=3, min_length=4).output
    assert top_k == b"0 1 2 3 (2)\n0 1 2 4 (2)\n0 1 2 5 (2)\n"


def test_top_k_threshold_and_constraints_prune_search():
    def count_nodes(support, **options):
        totals = run_job(
            to_fimi_text(generate_random_rows(1, 500, 16, 0.7)), support, **options
        ).metric_totals
        return sum(count for name, count in totals.items() if name.endswith("_nodes"))

    unconstrained = count_nodes(2)
    assert count_nodes(None, top=50) < unconstrained / 50
    assert count_nodes(2, with_=("1", "2", "3")) < unconstrained / 6
    assert count_nodes(2, without=("1", "2", "3")) < unconstrained / 6
    assert count_nodes(2, max_length=3) < unconstrained / 50


def test_top_k_with_more_items_than_fit_in_budget():
    rows = [[f"rare-{n}", str(n % 3)] for n in range(9000)]
    tuning = {"max_planning_budget": 100_000, "block_size": 2000}
    assert run_job(to_fimi_text(rows), None, top=2, tuning=tuning).output == b"0 (3000)\n1 (3000)\n"
    assert run_job(to_fimi_text(rows), None, top=5, tuning=tuning).lines[3:] == [
        "rare-0 (1)",
        "rare-1 (1)",
    ]
    with pytest.raises(BudgetError, match="--top 5 requires"):
        run_job(to_fimi_text(rows), None, top=5, closed=True, tuning=tuning)


@settings(max_examples=40)
@given(mining_problems(), st.integers(0, 6), st.sampled_from([300, 1 << 40]))
def test_max_transaction_counts_distinct_items(problem, max_length, max_planning_budget):
    rows, min_count = problem
    tuning = {"max_planning_budget": max_planning_budget, "block_size": 300}
    result = run_job(
        to_fimi_text([row * 2 for row in rows]),
        min_count,
        max_transaction=max_length,
        tuning=tuning,
    )
    kept = [row for row in rows if len(row) <= max_length]
    assert result.lines == format_itemsets(mine_constrained(kept, min_count))
    assert result.summary.statistics[::4] == (len(kept), len(rows) - len(kept))
