from statistics import mean

import pytest

from tests.harness import run_cli, run_job


def test_generated_data_matches_name_parameters():
    rows = [
        line.split() for line in run_cli("generate", "T20I6D5K", "--items", 400).stdout.splitlines()
    ]
    assert len(rows) == 5000
    assert mean(map(len, rows)) == pytest.approx(20, rel=0.05)
    assert all(row == sorted(set(row), key=int) and int(row[-1]) < 400 for row in rows)


def test_generated_data_contains_long_patterns():
    text = run_cli("generate", "T10I6D5K", "--patterns", 100).stdout
    assert len(run_job(text, "1%").summary.histogram.get_counts_by_length()) > 6


def test_output_depends_on_seed_but_not_thread_count():
    first, same_seed, other_seed = (
        run_cli("generate", "T10I4D60K", "--seed", seed, "--threads", threads).stdout
        for seed, threads in [(1, 1), (1, 3), (2, 1)]
    )
    assert first == same_seed != other_seed


@pytest.mark.parametrize("args", [["T10"], ["T0I4D1K"], ["T50I4D1K", "--items", 10]])
def test_invalid_parameters_exit_with_status_2(args):
    assert run_cli("generate", *args).returncode == 2
