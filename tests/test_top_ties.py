"""--top is correct when the tied items exceed the memory budget."""

import random

import pytest

from tests.harness import run_cli, run_job


def test_top_k_of_300_000_tied_items():
    text = "".join(f"x u{number}\n" for number in range(1, 300_001))
    result = run_cli("mine", "-", "--top", 5, "--memory", "64M", text=text)
    assert result.stdout == "x (300000)\nu1 (1)\nu10 (1)\nu100 (1)\nu1000 (1)\n"
    assert "inside a tie" in result.stderr


@pytest.mark.parametrize("label_count", [20_000, 150_000], ids=["in vocabulary", "on disk"])
@pytest.mark.parametrize(
    "options", [{}, {"k": (1, 2)}, {"without": ("3",)}], ids=["mine", "kitems", "without"]
)
def test_top_k_is_independent_of_budget(label_count, options):
    labels = [f"u{number}" if number % 3 else str(number) for number in range(label_count)]
    rows = [f"x {label} {label}\n" for label in labels] * 2 + ["u7 u8\n"] * 3
    random.Random(0).shuffle(rows)
    small, large = (
        run_job("".join(rows), None, top=12, budget=budget, **options)
        for budget in (8 << 20, 1 << 30)
    )
    assert (small.output, small.summary.is_tied) == (large.output, large.summary.is_tied)
    assert small.output.count(b"\n") == 12
