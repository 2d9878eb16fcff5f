"""End-to-end tests of the command-line interface."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.harness import KDCI_PATH, SAMPLE_DIRECTORY, make_row_text, run_cli
from tests.oracle import get_expected_lines

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())
TEXT = "1 2 3\n1 2\n\n2 3\n4\n"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_edge_cases_match_expected_output(case, tmp_path):
    (tmp_path / case["file"]).write_bytes(case["text"].encode())
    result = run_cli(*case["args"], *["--format", "jsonl"] * ("rules" in case), cwd=tmp_path)
    assert result.returncode == 0
    if "rules" in case:
        rules = map(json.loads, result.stdout.splitlines())
        assert sorted([r["lhs"], r["rhs"], r["count"]] for r in rules) == case["rules"]
    else:
        assert sorted(result.stdout.splitlines()) == case["lines"]


@pytest.mark.parametrize(("name", "count"), [("shop", 10), ("sparse", 40), ("dense", 400)])
def test_sample_datasets_match_brute_force(name, count):
    path = SAMPLE_DIRECTORY / f"{name}.dat"
    rows = [line.split() for line in path.read_text().splitlines()]
    assert sorted(run_cli("mine", path, count).stdout.splitlines()) == get_expected_lines(
        rows, count
    )


def test_summary_line():
    summary = run_cli("mine", "-", "50%", text=TEXT).stderr
    assert summary.startswith("standard input: FIMI text, 4 transactions, minimum count 2: 5 item")
    assert summary.count("\n") == 1
    assert (
        "5 transactions, minimum count 3"
        in run_cli("mine", "-", "50%", "--keep-empty", text=TEXT).stderr
    )
    assert "highest item count is 3" in run_cli("mine", "-", 10**12, text=TEXT).stderr
    assert run_cli("mine", "-", 2, "-q", text=TEXT).stderr == ""


def test_verbose_log_and_stats_list_same_steps(tmp_path):
    result = run_cli("mine", "-", 2, "-v", "--stats", tmp_path / "stats.json", text=TEXT)
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert (stats["transactions"], stats["min_count"], stats["results"]) == (4, 2, 5)
    logged_steps = [line.split(":")[0] for line in result.stderr.splitlines()[:-1]]
    assert logged_steps == [step["step"] for step in stats["steps"]]
    assert "first scan" in logged_steps


def test_empty_itemset_requires_min_length_zero():
    assert run_cli("mine", "-", 4, "--min-length", 0, text=TEXT).stdout == "(4)\n"
    assert run_cli("mine", "-", 5, "--min-length", 0, text=TEXT).stdout == ""


@pytest.mark.parametrize("n_items", [70, 20_000])
def test_count_has_arbitrary_precision(n_items, request):
    stdout = run_cli(
        "mine", "-", 2, "--count", text=make_row_text(n_items, n_copies=2) + "x\n"
    ).stdout
    request.addfinalizer(partial(sys.set_int_max_str_digits, sys.get_int_max_str_digits()))
    sys.set_int_max_str_digits(0)
    assert stdout == f"{2**n_items - 1}\n"


def test_input_from_process_substitution():
    script = f'"{KDCI_PATH}" mine <(printf "1 2\\n1\\n") 2 -q'
    assert subprocess.check_output(["bash", "-c", script]) == b"1 (2)\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "missing SUPPORT"),
        (["0"], "must be positive"),
        (["1.5"], "exceeds 100%"),
        (["-s", "-1"], "invalid support"),
        (["many"], "invalid support"),
        (["-s", "2", "other.dat"], "name OUT with -o"),
        (["2", "a", "-o", "b"], "more than one OUT"),
        (["2", "--min-length", "3", "--max-length", "2"], "exceeds --max-length"),
        (["2", "--threads", "0"], "--threads"),
        (["2", "out", "--count"], "takes no OUT"),
        (["2", "out.xlsx"], "writes no .xlsx"),
        (["2", "--closed", "--maximal"], "mutually exclusive"),
        (["--top", "3", "--maximal"], "requires a SUPPORT"),
        (["2", "--with", "1", "--without", "1"], "both required"),
        (["2", "--transaction", "id"], "require both"),
        (["2", "--layout", "baskets", "--bins", "a=2"], "does not apply"),
        (["2", "--encoding", "hex"], "no text encoding"),
        (["2", "--separator", '"'], "--separator '\"' is invalid"),
        (["2", "out", "--stats", "./out"], "same file"),
    ],
)
def test_invalid_usage_exits_with_status_2(args, message, tmp_path):
    result = run_cli("mine", "-", *args, text=TEXT, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "reason"), [("no\x1b[2J", "No such file"), (".", "directory")])
def test_unreadable_input_is_reported(name, reason, tmp_path):
    result = run_cli("mine", name, 2, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert reason in result.stderr
    assert "\x1b" not in result.stderr


def test_startup_does_not_import_heavy_modules():
    result = run_cli(
        "-X", "importtime", "-m", "kdci", "mine", "-", 2, text=TEXT, program=sys.executable
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "tempfile", "json", "importlib.metadata", "lzma", "chardet"}


@pytest.mark.parametrize(
    ("program", "lines", "histogram"),
    [
        ("fim_all", ["(4)", "1 (2)", "1 2 (2)", "2 (3)", "2 3 (2)", "3 (2)"], "6 1 3 2"),
        ("fim_closed", ["(4)", "1 2 (2)", "2 (3)", "2 3 (2)"], "4 1 1 2"),
        ("fim_maximal", ["1 2 (2)", "2 3 (2)"], "2 0 0 2"),
    ],
)
def test_fimi_entry_points(program, lines, histogram, tmp_path):
    for output_args in ([], [tmp_path / "out.csv"]):
        result = run_cli(
            "-", 2, *output_args, text=TEXT, program=Path(KDCI_PATH).with_name(program)
        )
        assert (result.stdout.split(), result.stderr) == (histogram.split(), "")
    assert sorted((tmp_path / "out.csv").read_text().splitlines()) == lines


def test_unknown_item_error_suggests_close_matches():
    result = run_cli("mine", "-", 2, "--with", "Yoghurt", text="yogurt tea\ntea\n")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no item 'Yoghurt'; did you mean 'yogurt'?" in result.stderr


def test_summary_reports_ties_and_dropped_transactions():
    assert "inside a tie" in run_cli("mine", "-", "--top", 2, text=TEXT).stderr
    assert "tie" not in run_cli("mine", "-", "--top", 5, text=TEXT).stderr
    summary = run_cli("mine", "-", 1, "--max-transaction", 2, text=TEXT).stderr
    assert "3 transactions (1 longer dropped)" in summary


def test_version_and_shell_completion():
    assert run_cli("--version").stdout.startswith("kdci, version ")
    completion_variables = {
        "_KDCI_COMPLETE": "bash_complete",
        "COMP_WORDS": "kdci mine --clo",
        "COMP_CWORD": "2",
    }
    assert run_cli(env=os.environ | completion_variables).stdout == "plain,--closed\n"
