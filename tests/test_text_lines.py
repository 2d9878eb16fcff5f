"""Lines formatted from bitsets and from tree records, over the widths that select each copy."""

import fcntl
import json
import os
import random
import sys
from unittest import mock

import pytest

from kdci.datatypes.labels import create_labels
from kdci.runtime.memory import Budget
from kdci.writers.bitset_labels import create_bitset_labels
from kdci.writers.destination import PIPE_SIZE, Destination
from tests.harness import run_job
from tests.oracle import get_expected_lines, mine_brute_force, to_fimi_text
from tests.test_search import INSTRUCTION_SETS

# (items, longest label): one and two bitset words, and lines of up to several hundred bytes.
CATALOGS = [(12, 1), (60, 2), (128, 3), (50, 6), (24, 13), (14, 27), (200, 3), (20, 70)]


def generate_clustered_rows(n_items, max_width):
    """Return rows that use every item, and have 0 to 8 perfect extensions per search node."""
    generator = random.Random(n_items)
    labels = [str(n).ljust(generator.randint(1, max_width), "x") for n in range(n_items)]
    rows = [[label] for label in labels]
    for length in (3, 4, 5, 6, 7, 8, 9):
        pattern = generator.sample(labels, length)
        rows += [pattern, pattern[1:], pattern[2:], generator.sample(pattern, length // 2)]
    return rows


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize(("n_items", "max_width"), CATALOGS)
def test_lines_match_brute_force_with_and_without_bitsets(isa, n_items, max_width):
    rows = generate_clustered_rows(n_items, max_width)
    text = to_fimi_text(rows)
    result = run_job(text, 1, isa=isa)
    assert result.lines == get_expected_lines(rows, 1)
    with mock.patch("kdci.writers.text.create_bitset_labels", return_value=None):
        assert run_job(text, 1, isa=isa).output == result.output


@pytest.mark.parametrize(("n_items", "max_width"), CATALOGS)
def test_every_line_has_a_closed_item_list(n_items, max_width):
    rows = generate_clustered_rows(n_items, max_width)
    lines = run_job(to_fimi_text(rows), 1, format="jsonl", min_length=0).output.splitlines()
    counts = {frozenset(result["items"]): result["count"] for result in map(json.loads, lines)}
    assert len(counts) == len(lines)
    assert counts == mine_brute_force(rows, 1)


@pytest.mark.parametrize(
    ("n_items", "width", "memory_limit", "has_bitsets"),
    [
        (128, 4, 1 << 18, True),
        (129, 1, 1 << 18, False),
        (16, 32, 1 << 18, True),
        (17, 32, 1 << 18, False),
        (1, 33, 1 << 18, False),
        (128, 4, 1 << 16, False),
        (0, 1, 1 << 18, False),
    ],
)
def test_bitsets_require_a_small_catalog(n_items, width, memory_limit, has_bitsets):
    labels = create_labels(Budget(1 << 20), ["x" * width] * n_items)
    assert (create_bitset_labels(labels, memory_limit) is not None) == has_bitsets


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can resize a pipe")
@pytest.mark.parametrize("initial_size", [PIPE_SIZE // 4, 2 * PIPE_SIZE])
def test_a_pipe_holds_at_least_one_output_buffer(initial_size):
    read_end, write_end = os.pipe()
    with open(read_end, "rb"), open(write_end, "wb"):
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, initial_size)
        Destination("pipe", write_end)
        assert fcntl.fcntl(write_end, fcntl.F_GETPIPE_SZ) == max(initial_size, PIPE_SIZE)
