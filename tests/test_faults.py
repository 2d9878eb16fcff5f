"""A failure produces one message and an exit status, and leaves no partial or modified file."""

import gzip
import os
import resource
import signal
import subprocess
import time

import pytest

from kdci.errors import DataError
from kdci.storage import first_scan
from tests import fuzz
from tests.harness import (
    SAMPLE_DIRECTORY,
    TIMEOUT,
    make_dense_text,
    make_row_text,
    run_cli,
    run_job,
    start_cli,
)

COMMANDS = {
    "mine": ["mine", "data", "-s", 1],
    "kitems": ["kitems", "data", "-s", 1, "-k", 2, "--strategy", "kps"],
    "rules": ["rules", "data", "-s", 1],
    "inspect": ["inspect", "data"],
    "recommend": ["recommend", SAMPLE_DIRECTORY.parent / "tests/stored/one_pair/rules.csv", "data"],
}


def run_expecting_failure(tmp_path, *args, output_name="out", **options):
    (tmp_path / output_name).write_text("earlier")
    before = sorted(os.listdir(tmp_path))
    result = run_cli(*args, "-o", output_name, "--temp-dir", tmp_path, cwd=tmp_path, **options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert ((tmp_path / output_name).read_text(), sorted(os.listdir(tmp_path))) == (
        "earlier",
        before,
    )
    return result.stderr


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"\x7fELF\2\1\1" + bytes(500), "binary"),
        (gzip.compress(os.urandom(4000).hex(" ").encode())[:-99], "is truncated"),
        (b'a,b\na\n"c,d\n', "line 3: a quote opens"),
    ],
    ids=["missing", "binary", "truncated", "unclosed quote"],
)
def test_invalid_data_fails_cleanly(command, data, message, tmp_path):
    if data is not None:
        (tmp_path / "data").write_bytes(data)
    assert message in run_expecting_failure(tmp_path, *COMMANDS[command])


def test_unreadable_file_fails_cleanly(tmp_path):
    if os.geteuid() == 0:
        # File permissions do not apply to root, but reading this file fails with EIO.
        (tmp_path / "data").symlink_to("/proc/self/mem")
    else:
        (tmp_path / "data").touch(0)
    assert "cannot read data" in run_expecting_failure(tmp_path, *COMMANDS["mine"])


def make_rlimit_setter(resource_type, n_bytes):
    return lambda: resource.setrlimit(resource_type, (n_bytes, n_bytes))


@pytest.mark.parametrize("output_name", ["out.csv", "out.jsonl.gz", "out.parquet", "out.html"])
def test_full_disk_fails_cleanly(output_name, tmp_path):
    args = ["rules", SAMPLE_DIRECTORY / "dense.dat", "-s", 350]
    limit_file_size = make_rlimit_setter(resource.RLIMIT_FSIZE, 5000)
    assert f"cannot write {output_name}" in run_expecting_failure(
        tmp_path, *args, output_name=output_name, preexec_fn=limit_file_size
    )


@pytest.mark.peak_memory
def test_allocation_failure_fails_cleanly(tmp_path):
    (tmp_path / "data").write_text(make_dense_text(27))
    args = [*COMMANDS["mine"], "--sort", "count", "--memory", "100G", "--threads", 1]
    limit_memory = make_rlimit_setter(resource.RLIMIT_AS, 250 << 20)
    assert "set a lower --memory" in run_expecting_failure(tmp_path, *args, preexec_fn=limit_memory)


@pytest.mark.peak_memory
@pytest.mark.parametrize(
    ("producer", "message"),
    [
        ("yes 1 | tr '\\n' ' '", "longer than 256 MiB"),
        ("yes a | tr -d '\\n' | head -c 100000", "longer than 64 KiB"),
        ("echo a,b; echo a; echo '\"'; yes a,b", "the limit for a quoted cell"),
    ],
)
def test_oversized_input_is_rejected_under_memory_limit(producer, message):
    with subprocess.Popen(producer, shell=True, stdout=subprocess.PIPE) as producer_process:
        limit_memory = make_rlimit_setter(resource.RLIMIT_AS, 2 << 30)
        process = start_cli("mine", "-", 1, stdin=producer_process.stdout, preexec_fn=limit_memory)
        assert process.wait(TIMEOUT) == 1
    assert message in process.stderr.read().decode()


def test_transaction_count_above_limit_raises_data_error(monkeypatch):
    monkeypatch.setattr(first_scan, "MAX_TRANSACTIONS", 999)
    for options in ({}, {"keep_empty": True}):
        with pytest.raises(DataError, match="more than 999 transactions"):
            run_job("\n" * 1000 + "1\n" * (0 if options else 1000), 1, **options)


def test_output_larger_than_disk_fails_early(tmp_path):
    (tmp_path / "data").write_text(make_row_text(70, n_copies=2))
    for args in (COMMANDS["mine"], COMMANDS["rules"], [*COMMANDS["mine"], "--sort", "length"]):
        assert "cannot fit" in run_expecting_failure(tmp_path, *args)


# phase: (arguments, the -v log text that marks its start). No phase finishes within the timeout.
PHASES = {
    "searching": (["mine", "-s", 1, "--count"], "vertical representation"),
    "closed": (["mine", "-s", 1, "--closed"], "vertical representation"),
    "levels": (["mine", "-s", 1, "--strategy", "level-wise", "--count"], "length 4"),
    "sorting": (["mine", "-s", 1, "--sort", "count", "--max-length", 7], "vertical representation"),
    "streaming subsets": (["kitems", "-s", 1, "-k", 7, "--strategy", "kps"], "first scan"),
    "itemsets for rules": (["rules", "-s", 1, "--max-length", 7], "vertical representation"),
    "finding rules": (["rules", "-s", 20, "--count"], "count store"),
}


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(
    ("interrupt", "status"),
    [
        (lambda process: process.send_signal(signal.SIGINT), 130),
        (lambda process: process.terminate(), 143),
        (lambda process: process.stdout.close(), 0),
    ],
    ids=["Ctrl-C", "SIGTERM", "closed pipe"],
)
def test_interruption_in_each_phase_exits_cleanly(phase, interrupt, status, tmp_path):
    (tmp_path / "data").write_text(
        make_row_text(22, n_copies=20) if phase == "finding rules" else make_dense_text(45)
    )
    (command, *args), log_marker = PHASES[phase]
    options = ["-v", "--temp-dir", tmp_path]
    process = start_cli(command, tmp_path / "data", *args, *options, stdout=subprocess.PIPE)
    assert any(log_marker.encode() in line for line in process.stderr)
    time.sleep(0.05)
    interrupt(process)
    assert process.wait(10) == status
    assert b"Traceback" not in process.stderr.read()
    assert os.listdir(tmp_path) == ["data"]


def test_fuzzed_inputs_parse_consistently():
    assert 100 < sum(map(fuzz.check_seed, range(500))) < 450
