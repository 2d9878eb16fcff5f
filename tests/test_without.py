"""--without and --without-file, and the normalization of the items that options name."""

import re
from fnmatch import fnmatchcase

import pytest

import kdci
from tests.harness import run_cli, run_job
from tests.oracle import (
    format_itemset,
    format_itemsets,
    generate_random_rows,
    get_count_sort_key,
    mine_constrained,
    to_fimi_text,
)

ROWS = generate_random_rows(
    3, 300, 24, 0.2, make_label=lambda n: f"{('dept=', 'b', 'a_long_label_')[n % 3]}{n}"
)
PATTERNS = ("dept=1*", "?1[06]", "a_long_label_2", "*=12")


def remove_matching(rows, patterns):
    return [
        [item for item in row if not any(fnmatchcase(item, p) for p in patterns)] for row in rows
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("overflows", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"top": 9}, {"strategy": "kps", "k": (1, 2), "longest": 99}], ids=str
)
def test_wildcards_remove_matching_items(options, overflows):
    rows, patterns = ROWS, PATTERNS
    if overflows:
        # The only items that `late_*` matches arrive after the vocabulary is full.
        fillers = [[f"u{n}"] for n in range(60_000)]
        rows = [*ROWS[:9], *fillers, *ROWS[9:], ["late_item", "q"], *[["q1"]] * 200]
        patterns += ("late_*", "q?")
    support = None if "top" in options else f"{7.5 / len(rows):.12f}"
    result = run_job(to_fimi_text(rows), support, budget=4 << 20, without=patterns, **options)
    assert bool(result.get_steps("rare items")) == overflows
    remaining = [
        [item for item in row if item[0] != "u"] for row in remove_matching(rows, patterns)
    ]
    expected = mine_constrained(remaining, 8, max_length=2 if "k" in options else 99)
    if "top" in options:
        top_k = sorted(expected.items(), key=get_count_sort_key)[:9]
        assert result.output.decode().splitlines() == [format_itemset(*entry) for entry in top_k]
    else:
        assert result.lines == format_itemsets(expected)


def test_removed_items_use_no_memory():
    text = "".join(f"x u{n}\n" for n in range(100_000))
    assert run_job(text, 1, budget=4 << 20, without=["u*"]).lines == ["x (100000)"]


@pytest.mark.parametrize("filler_count", [0, 60_000])
def test_existing_label_is_matched_literally(filler_count):
    text = "".join(f"u{n}\n" for n in range(filler_count)) + "a* ab\n" * 2
    assert run_job(text, 2, budget=4 << 20, without=["a*"]).lines == ["ab (2)"]


@pytest.mark.parametrize("pattern", ["Yoghurt", "z*", "[", ""])
def test_unmatched_pattern_warns(pattern):
    result = run_cli("mine", "-", 2, "-q", "--without", pattern, text="yogurt tea\ntea\n")
    assert (result.returncode, result.stdout) == (0, "tea (2)\n")
    assert f"no item to remove that matches {pattern!r}" in result.stderr
    assert ("did you mean 'yogurt'?" in result.stderr) == (pattern == "Yoghurt")
    with pytest.warns(UserWarning, match=re.escape(repr(pattern))) as caught:
        assert len(kdci.mine([], 1, without=pattern)) == 0
    assert [entry.filename for entry in caught] == [__file__]


def test_patterns_from_file(tmp_path):
    path = tmp_path / "patterns.txt"
    path.write_bytes("\ufeffbag\r\n\r\n mu\u0308sli \r\npost*".encode())
    rows = [["bag", "müsli", "postage", "tea", "jam"]]
    result = run_cli(
        "mine", "-", 1, "-q", "--without-file", path, "--without", "jam", text=to_fimi_text(rows)
    )
    assert (result.stdout, result.stderr) == ("tea (1)\n", "")
    assert kdci.mine(rows, 1, without_file=path).labels == ["jam", "tea"]
    path.write_text("tea", encoding="utf-16")
    for unreadable, reason in ((path, "UTF-8"), (tmp_path / "absent", "No such file")):
        with pytest.raises(kdci.UsageError, match=reason):
            kdci.mine(rows, 1, without_file=unreadable)


def test_wildcard_cannot_remove_required_item():
    with pytest.raises(kdci.UsageError, match="'ab' is both required and excluded"):
        kdci.rules([["ab", "c"]], 1, rhs="ab", without="a*")


@pytest.mark.parametrize("option", ["with_", "lhs", "rhs"])
def test_option_items_are_normalized(option):
    assert len(kdci.rules([["müsli", "tea"]], 1, **{option: "mu\u0308sli"})) > 0
