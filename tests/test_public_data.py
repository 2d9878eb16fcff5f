"""Expected results on the public datasets, if they are installed (datasets/README.md)."""

import csv
import hashlib
import os
from pathlib import Path

import pytest

from tests.harness import run_cli

FIMI = Path(os.environ.get("FIMI", "datasets/fimi"))
FILES = FIMI.with_name("files")


def read_expected_results(directory):
    path = directory / "expected.tsv"
    return (
        list(csv.DictReader(path.read_text().splitlines(), delimiter="\t")) if path.exists() else []
    )


def assert_output_matches(result, row):
    lines = sorted(result.stdout.splitlines(keepends=True))
    assert len(lines) == int(row["lines"])
    assert hashlib.sha256("".join(lines).encode()).hexdigest()[:16] == row["sha256"]


def generate_fimi_cases():
    for row in read_expected_results(FIMI):
        result_type = row["result"]
        if result_type.startswith("k="):
            command, extra_options = (
                f"kitems -k {result_type[2:]}",
                ["--strategy kps"] * (result_type != "k=4"),
            )
        elif result_type == "all":
            command, extra_options = "mine", ["--memory 32M", "--strategy level-wise"]
        else:
            command, extra_options = f"mine --{result_type}", ["--memory 32M"]
        for options in ["", *extra_options]:
            yield pytest.param(
                row, f"{command} {options}", id=f"{row['dataset']} {result_type} {options}"
            )


@pytest.mark.parametrize(("row", "command"), list(generate_fimi_cases()))
def test_fimi_datasets_match_expected_results(row, command):
    assert_output_matches(
        run_cli(*command.split(), next(FIMI.glob(f"{row['dataset']}.dat*")), "-s", row["count"]),
        row,
    )


@pytest.mark.parametrize("row", read_expected_results(FILES), ids=lambda row: row["file"])
def test_public_files_match_expected_results_or_suggest_options(row):
    args = ["mine", FILES / row["file"], row["count"]]
    result = run_cli(*args, *row["options"].split())
    assert_output_matches(result, row)
    assert f"{int(row['transactions']):,} transactions" in result.stderr
    if row["options"]:
        without_options = run_cli(*args)
        assert (without_options.returncode, without_options.stdout) == (2, "")
        assert row["options"].removesuffix(" --max-length 1") in without_options.stderr


@pytest.mark.skipif(not FILES.exists(), reason="the public files are not installed")
def test_groceries_rule_count_matches_arules():
    options = ["-s", 0.001, "-c", 0.5, "--max-rhs", 1, "--count"]
    assert run_cli("rules", FILES / "groceries.csv", *options).stdout == "5668\n"
