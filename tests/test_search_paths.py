"""The specialized paths of the depth-first search, at sizes that the property tests omit."""

import pytest

from tests.oracle import format_itemsets, generate_random_rows, mine_constrained
from tests.test_search import ALWAYS, INSTRUCTION_SETS, NEVER
from tests.test_targets import ITEMSET_TYPES, mine_itemset_type

INTERSECTIONS_ONLY = {
    "root_list_bias": NEVER,
    "branch_bias": NEVER,
    "root_merge_bias": NEVER,
    "compaction_bias": NEVER,
    "subset_table_bias": NEVER,
    "row_matrix_bias": NEVER,
}
# (metric, rows, min_count, tuning)
CASES = {
    "tables larger than a cache block": (
        "subset_tables",
        lambda: generate_random_rows(1, 400, 19, 0.7, 3),
        45,
        {"subset_table_bias": ALWAYS},
    ),
    "row masks of several words": (
        "row_mask_nodes",
        lambda: generate_random_rows(2, 24, 110, 0.22, 4),
        3,
        {"row_matrix_bias": ALWAYS, "root_list_bias": ALWAYS},
    ),
    "row matrices of several groups": (
        "row_matrices",
        lambda: generate_random_rows(3, 1500, 600, 0.03, 8),
        9,
        {"row_matrix_bias": ALWAYS},
    ),
    "sibling counts in several blocks": (
        "sibling_batches",
        lambda: generate_random_rows(4, 17_000, 20, 0.3),
        450,
        {"compaction_bias": ALWAYS},
    ),
}


@pytest.mark.parametrize("itemset_type", ["all", "closed", "generators"])
@pytest.mark.parametrize("case", CASES)
def test_path_emits_the_bytes_of_intersections(case, itemset_type):
    metric, generate_rows, min_count, tuning = CASES[case]
    rows = generate_rows()
    expected = mine_itemset_type(
        rows, min_count, itemset_type, threads=1, tuning=INTERSECTIONS_ONLY
    )
    assert expected.output
    assert not expected.metric_totals[metric]
    for isa in INSTRUCTION_SETS:
        result = mine_itemset_type(
            rows, min_count, itemset_type, isa=isa, tuning=INTERSECTIONS_ONLY | tuning
        )
        assert result.output == expected.output
        assert result.metric_totals[metric]


@pytest.mark.parametrize("itemset_type", ["all", "closed"])
def test_row_mask_search_resumes_after_a_split(itemset_type):
    rows = generate_random_rows(5, 40, 22, 0.7)
    tuning = {"root_list_bias": ALWAYS, "subset_table_bias": NEVER, "max_queued_bytes": 1}
    expected = mine_itemset_type(rows, 6, itemset_type, threads=1, tuning=INTERSECTIONS_ONLY)
    # A task is split only if another thread asks while it runs, which the OS may not allow.
    for _ in range(200):
        result = mine_itemset_type(rows, 6, itemset_type, threads=4, tuning=tuning)
        assert result.output == expected.output
        if result.metric_totals["tasks_requeued"]:
            break
    assert result.metric_totals["row_mask_nodes"]
    assert result.metric_totals["tasks_requeued"]


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("n_children", [20, 600])
def test_children_are_ordered_by_count_and_item(isa, n_children):
    counts = {item: 1 + item * 7 % 5 for item in range(1, n_children + 1)}
    rows = [["0", *(str(item) for item in counts if counts[item] > row)] for row in range(6)]
    # These make item 0 the first child of the root, and order its children differently there.
    rows += [[str(item) for item in counts if item % 3 or row < 35] for row in range(70)]
    result = mine_itemset_type(rows, 1, "all", isa=isa, min_length=2, max_length=2)
    pairs = [line.split() for line in result.output.decode().splitlines()]
    items = [int(second) for first, second, _ in pairs if first == "0"]
    assert items == sorted(counts, key=lambda item: (counts[item], item))


@pytest.mark.parametrize("root_list_bias", [ALWAYS, NEVER])
@pytest.mark.parametrize("itemset_type", ITEMSET_TYPES[1:])
def test_items_with_equal_rows_are_counted_once(itemset_type, root_list_bias):
    def mine_rows(n_items):
        # Two classes of equal items, whose labels interleave.
        rows = [[str(item) for item in range(start, n_items, 2)] for start in (0, 0, 1, 1)]
        rows += [["x", "y"], ["x"]]
        tuning = {"root_list_bias": root_list_bias, "branch_bias": NEVER}
        return rows, mine_itemset_type(rows, 2, itemset_type, threads=1, tuning=tuning)

    rows, result = mine_rows(12)
    assert result.lines == format_itemsets(mine_constrained(rows, 2, itemset_type))
    totals = mine_rows(4000)[1].metric_totals
    assert totals["duplicate_items"] == 3998
    assert totals["list_nodes"] + totals["bitmap_nodes"] <= 3
