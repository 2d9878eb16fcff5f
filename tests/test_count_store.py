"""Each slot layout of the count store, in memory and on disk, against brute force."""

from fractions import Fraction
from unittest import mock

import pytest

from kdci.mining.subsets import count_store, itemset_store
from tests.harness import run_job
from tests.oracle import (
    derive_rules,
    filter_itemsets,
    format_itemsets,
    generate_random_rows,
    mine_brute_force,
    to_fimi_text,
)
from tests.test_rules import get_rule_counts, mine_rules

ROWS = generate_random_rows(3, 150, 30, 0.22, 2)
MIN_COUNT = 4
# Small batches give the cache several ranges.
ON_DISK = {"max_planning_budget": 20_000, "output_buffer_size": 300}


@pytest.fixture(params=[count_store.MAX_TAG_COUNT, 0], ids=["count in tag", "count in payload"])
def slot_layout(request):
    with (
        mock.patch.object(count_store, "MAX_TAG_COUNT", request.param),
        mock.patch.object(itemset_store, "MIN_KEYS_PER_THREAD", 100),
    ):
        yield


@pytest.mark.usefixtures("slot_layout")
def test_rules_in_memory_match_brute_force():
    expected = derive_rules(mine_brute_force(ROWS, MIN_COUNT + 3))
    assert get_rule_counts(mine_rules(ROWS, MIN_COUNT + 3, threads=3)) == expected


@pytest.mark.usefixtures("slot_layout")
@pytest.mark.parametrize("options", [{"max_rhs": 1}, {}, {"rhs": ["1"]}, {"non_redundant": True}])
def test_cached_counts_produce_the_same_rules(options):
    text, options = to_fimi_text(ROWS), {"confidence": Fraction(1, 3), **options}
    on_disk = run_job(text, MIN_COUNT - 1, threads=3, tuning=ON_DISK, **options)
    assert on_disk.get_steps("count store")[0]["regions"] > 1 or "rhs" in options
    assert "rhs" in options or on_disk.get_steps("count cache")[0]["ranges"] > 1
    assert on_disk.lines == run_job(text, MIN_COUNT - 1, threads=1, **options).lines != []


@pytest.mark.usefixtures("slot_layout")
@pytest.mark.parametrize("tuning", [{}, ON_DISK])
def test_generators_match_brute_force(tuning):
    result = run_job(to_fimi_text(ROWS), MIN_COUNT, threads=3, tuning=tuning, generators=True)
    assert bool(result.get_steps("count store")[0]["bytes_on_disk"]) == bool(tuning)
    expected = filter_itemsets(mine_brute_force(ROWS, MIN_COUNT), "generators")
    assert result.lines == format_itemsets({key: n for key, n in expected.items() if key})
