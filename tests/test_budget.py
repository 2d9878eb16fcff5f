"""Peak memory and temporary files, measured on subprocesses."""

import json
import lzma
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.data import generate_random_rows
from benchmarks.process import measure
from kdci.datatypes.config import OPTIONS
from kdci.datatypes.options import parse_size
from kdci.errors import UsageError
from tests.harness import KDCI_PATH, TIMEOUT, make_dense_text, run_cli, start_cli

MIN_BUDGET_MIB = 32
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def write_quest_data(path, *args):
    run_cli("generate", *args, "-o", path)


def write_dense_data(path):
    path.write_bytes(b"".join(generate_random_rows(400_000, 120, 0.3)))


def write_rare_item_data(path):
    rare = np.arange(10**6, 4 * 10**6).reshape(-1, 10).tolist()
    path.write_text("".join(f"{n % 7} {' '.join(map(str, row))}\n" for n, row in enumerate(rare)))


# name: (data writer, min_count, a step that the minimum budget must trigger)
LARGE_DATASETS = {
    "sparse": (lambda path: write_quest_data(path, "T15I5D600K"), 900, "pair pass"),
    "many items": (
        lambda path: write_quest_data(path, "T20I4D300K", "--items", 20_000, "--patterns", 20_000),
        30,
        "item partitioning",
    ),
    "dense": (write_dense_data, 30_000, "tidlist pass"),
    "rare items": (write_rare_item_data, 2, "rare items"),
}


@pytest.fixture(scope="module", params=LARGE_DATASETS)
def large_dataset(request, tmp_path_factory):
    write_data, min_count, step = LARGE_DATASETS[request.param]
    path = tmp_path_factory.mktemp("large") / "data.dat"
    write_data(path)
    yield path, min_count, step
    path.unlink()


def run_with_min_budget(*args):
    """Run the CLI, assert that peak memory is within MIN_BUDGET_MIB, and return sorted lines."""
    usage = measure([KDCI_PATH, *map(str, args), "--memory", f"{MIN_BUDGET_MIB}M"], TIMEOUT)
    assert usage.peak_mib <= MIN_BUDGET_MIB
    return sorted(usage.stdout.splitlines())


@pytest.mark.peak_memory
@pytest.mark.parametrize(
    "options",
    [
        ["mine", "--closed"],
        ["mine", "--maximal"],
        ["mine", "--generators"],
        ["mine", "--sort", "count"],
        ["mine", "--top", 3000, "--min-length", 2],
        ["kitems", "-k", 2, "--strategy", "kps"],
        ["rules", "-c", 0.5, "--max-length", 5],
    ],
    ids=str,
)
def test_peak_memory_by_result_type(large_dataset, options):
    # At min_count 30, the minimum budget would require hundreds of passes over the subsets.
    factor = 10 if large_dataset[1] == 30 and options[0] != "mine" else 1
    args = [*options, large_dataset[0], "-s", factor * large_dataset[1]]
    assert run_with_min_budget(*args) == sorted(run_cli(*args).stdout.splitlines())


@pytest.mark.peak_memory
def test_order_line_grouping_stays_within_budget(tmp_path):
    lines = (f"order-{n * 7919 % 500_009},{n % 101}\n" for n in range(2_000_000))
    (tmp_path / "data").write_text("order,sku\n" + "".join(lines))
    args = ["mine", tmp_path / "data", 4000, "--transaction", "order", "--item", "sku"]
    assert run_with_min_budget(*args) == sorted(run_cli(*args).stdout.splitlines())


@pytest.mark.peak_memory
@pytest.mark.parametrize("output_name", ["out.parquet", "out.html", "out.csv.xz"])
def test_library_memory_is_charged_to_budget(output_name, tmp_path):
    (tmp_path / "data").write_text(make_dense_text(19).replace("1", "é"))
    args, memory = (
        ["mine", tmp_path / "data", 1, tmp_path / output_name, "--memory"],
        MIN_BUDGET_MIB,
    )
    while match := re.search(r"by at least (\d+)M", run_cli(*args, f"{memory}M").stderr):
        memory += int(match[1])
    assert measure([KDCI_PATH, *map(str, args), f"{memory}M"]).peak_mib <= memory


@pytest.mark.peak_memory
@pytest.mark.parametrize("options", [[], ["--threads", 64], ["--strategy", "level-wise"]], ids=str)
def test_peak_memory_by_strategy(large_dataset, options, tmp_path):
    path, min_count, step = large_dataset
    lines = run_with_min_budget("mine", path, min_count, "--stats", tmp_path / "stats", *options)
    assert lines == sorted(run_cli("mine", path, min_count).stdout.splitlines())
    steps = [entry["step"] for entry in json.loads((tmp_path / "stats").read_text())["steps"]]
    assert step in steps or "level-wise" in options


@pytest.mark.peak_memory
def test_peak_memory_is_independent_of_result_count(tmp_path):
    (tmp_path / "data").write_text(make_dense_text(23))
    assert str(2**23 - 2) in run_with_min_budget("mine", tmp_path / "data", 1, os.devnull)


@pytest.mark.peak_memory
def test_stdin_is_read_once_and_spooled(tmp_path):
    write_quest_data(tmp_path / "data", "T15I5D300K")
    piped = run_cli(
        "mine", "-", 500, "--memory", "32M", "-v", text=(tmp_path / "data").read_bytes()
    )
    assert "pair pass" in piped.stderr
    from_file = run_cli("mine", tmp_path / "data", 500)
    assert sorted(piped.stdout.splitlines()) == sorted(from_file.stdout.splitlines())


def test_insufficient_budget_error_reports_minimum():
    result = run_cli("mine", "-", 1, "--memory", "10M", text="1\n")
    assert result.returncode == 2
    min_budget = result.stderr.split()[-1]
    assert run_cli("mine", "-", 1, "--memory", min_budget, text="1\n").stdout == "1 (1)\n"


@linux_only
@pytest.mark.peak_memory
def test_decompressor_memory_is_limited_by_budget(tmp_path):
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 64 << 20}]
    for n_rows, status in [(10, 0), (10**7, 1)]:
        (tmp_path / "data").write_bytes(lzma.compress(b"1 2\n" * n_rows, filters=filters))
        result = run_cli("mine", tmp_path / "data", 1, "--memory", "32M")
        assert result.returncode == status
    assert "decompressing" in result.stderr


@pytest.mark.peak_memory
def test_temp_file_write_failure_is_reported(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    options = ["--memory", "32M", "--temp-dir", tmp_path]
    result = run_cli("mine", "-", 1, *options, text="1 2\n" * 10**6, preexec_fn=limit_file_size)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert str(tmp_path) in result.stderr
    assert "File too large" in result.stderr
    assert os.listdir(tmp_path) == []


@linux_only
@pytest.mark.parametrize(
    ("terminate", "status"),
    [
        (lambda process: process.stdin.close(), 0),
        (lambda process: (process.stdin.write(b"\1\n"), process.stdin.close()), 1),
        (lambda process: process.stdout.close(), 0),
        (lambda process: process.send_signal(signal.SIGINT), 130),
        (lambda process: process.terminate(), 143),
        (lambda process: process.kill(), -signal.SIGKILL),
    ],
    ids=["success", "error", "closed pipe", "Ctrl-C", "SIGTERM", "SIGKILL"],
)
@pytest.mark.peak_memory
def test_temp_files_are_private_and_removed_on_exit(terminate, status, tmp_path):
    options = ["--memory", "32M", "--temp-dir", tmp_path]
    process = start_cli("mine", "-", 1, *options, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdin.write(b"1 2\n" * 2 * 10**6)
    process.stdin.flush()
    descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
    files = [path for path in descriptors if path.readlink().parent == tmp_path]
    assert {(path.stat().st_mode & 0o777, path.stat().st_nlink) for path in files} == {(0o600, 0)}
    terminate(process)
    assert process.wait(TIMEOUT) == status
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("text", "n_bytes"), [("512M", 2**29), ("1.5g", 3 * 2**29), ("4 GiB", 2**32), ("1000", 1000)]
)
def test_parse_size_accepts_valid_sizes(text, n_bytes):
    assert parse_size(text) == n_bytes


@pytest.mark.parametrize("text", ["", "M", "-1G", "lots", "1,5G"])
def test_invalid_size_raises_usage_error(text):
    with pytest.raises(UsageError, match="expected a size"):
        OPTIONS["memory"].parse("memory", text)
