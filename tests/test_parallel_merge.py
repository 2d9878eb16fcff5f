"""The last merge of a sort, divided into key ranges for several threads."""

from fractions import Fraction
from unittest import mock

import pytest

from tests.harness import run_job
from tests.oracle import (
    format_itemset,
    generate_random_rows,
    get_count_sort_key,
    get_length_sort_key,
    mine_brute_force,
    to_fimi_text,
)

ROWS = generate_random_rows(4, 120, 13, 0.6)
MIN_COUNT = 3
# The low budget yields many runs on disk.
TUNINGS = [{}, {"max_planning_budget": 400_000}]


def sort_in_ranges(range_size, tuning, **options):
    with mock.patch("kdci.results.sorter.MAX_RANGE_SIZE", range_size):
        result = run_job(to_fimi_text(ROWS), threads=3, tuning=tuning, **options)
    assert result.get_steps("sort")[0]["key_ranges"] > 3
    return result


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("range_size", [1, 5000])
@pytest.mark.parametrize(
    ("sort", "get_key"), [("count", get_count_sort_key), ("length", get_length_sort_key)]
)
def test_key_ranges_match_brute_force(tuning, range_size, sort, get_key):
    result = sort_in_ranges(range_size, tuning, support=MIN_COUNT, sort=sort)
    counts = sorted(mine_brute_force(ROWS, MIN_COUNT).items(), key=get_key)
    expected = [format_itemset(itemset, count) for itemset, count in counts if itemset]
    assert result.output.decode().splitlines() == expected


@pytest.mark.parametrize("tuning", TUNINGS)
def test_sorted_rules_are_independent_of_the_thread_count(tuning):
    options = {"support": 12, "confidence": Fraction(1, 2), "by": "lift"}
    expected = run_job(to_fimi_text(ROWS), threads=1, **options).output
    assert sort_in_ranges(2000, tuning, **options).output == expected != b""
