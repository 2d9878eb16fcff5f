"""The memory budget for Python rows, long lines and large orders."""

import sys
from itertools import cycle, islice

import pytest

import kdci
from benchmarks.process import measure
from tests.harness import KDCI_PATH, run_job

BUDGET = 8 << 20


@pytest.mark.peak_memory
@pytest.mark.parametrize("row", ["[7, f'id{i}']", "['x', i]", "[7, str(i)]"])
def test_mixed_label_types_stay_within_budget(row):
    setup_code = "import kdci; kdci.mine([[1]], 1)\n"
    call = f"print(len(kdci.mine(({row} for i in range(400_000)), 0.5, memory='16M')))"
    before, after = (
        measure([sys.executable, "-c", code]) for code in (setup_code, setup_code + call)
    )
    assert after.stdout.strip() == "1"
    assert after.peak_mib - before.peak_mib <= 16


def test_row_with_many_duplicates_stays_within_budget():
    rows = [["a"], islice(cycle(["a", 7, None]), 2_000_000), [None] * 2_000_000, [7]]
    result = kdci.mine(rows, 1, memory="16M")
    assert dict(result) == {("a",): 2, (7,): 2, (7, "a"): 1}
    assert result.supports.max() == 0.5


@pytest.mark.parametrize("order_count", [1, 3])
def test_orders_with_many_duplicate_lines_stay_within_budget(order_count):
    lines = "".join(f"GUEST{order},{item}\n" for order in range(order_count) for item in range(10))
    text = "id,sku\n" + lines * (60_000 // order_count) + "other,0\n"
    result = run_job(text, 1, budget=BUDGET, transaction=("id",), item="sku", max_length=1)
    assert result.lines == [f"{item} ({order_count + (item == 0)})" for item in range(10)]


def test_long_json_line_is_charged_to_budget():
    text = '{"a":["x"]}\n' * 20_000 + '{"a":[' + "1," * 1_000_000 + "1]}\n"
    with pytest.raises(kdci.BudgetError):
        run_job(text, 1, budget=BUDGET)


def test_first_json_line_longer_than_sample_is_detected():
    text = ('{"a":["x"],"b":"' + "y" * 200_000 + '"}\n') * 3
    assert run_job(text, 1, budget=BUDGET, item="a").lines == ["x (3)"]


@pytest.mark.peak_memory
def test_json_objects_with_distinct_keys_stay_within_budget(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text("".join(f'{{"a":["x"],"k{index}":1}}\n' for index in range(3000)))
    assert measure([KDCI_PATH, "mine", str(path), "1", "--memory", "48M"]).peak_mib <= 48


def test_arff_attributes_are_charged_to_budget():
    attributes = "".join(f"@attribute a{index} {{t}}\n" for index in range(20_000))
    with pytest.raises(kdci.BudgetError, match="the attributes"):
        run_job(f"@relation r\n{attributes}@data\n{{1 t}}\n", 1, budget=BUDGET)
