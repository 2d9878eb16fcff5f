"""Output files, pipes, signals and terminal progress."""

import os
import pty
import resource
import signal
import stat
import subprocess
import time

import pytest

from tests.harness import TIMEOUT, make_dense_text, make_row_text, run_cli, start_cli

TEXT = "1 2\n1 2\n3\n"
LINES = ["1 (2)", "1 2 (2)", "2 (2)"]
# A long search that writes no output.
NO_OUTPUT_OPTIONS = ["--min-length", 30, "--max-length", 30, "--count"]


@pytest.fixture
def dense_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "endless.dat"
    path.write_text(make_dense_text())
    return path


def test_output_file_gets_itemsets_and_stdout_gets_histogram(tmp_path):
    result = run_cli("mine", "-", 2, tmp_path / "out", text=TEXT)
    assert result.stdout == "3\n0\n2\n1\n"
    assert sorted((tmp_path / "out").read_text().splitlines()) == LINES
    assert os.listdir(tmp_path) == ["out"]


def test_output_file_preserves_mode_and_symlink(tmp_path):
    (tmp_path / "real").write_text("earlier")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    run_cli("mine", "-", "-s", 2, "-o", tmp_path / "link", text=TEXT)
    assert (tmp_path / "link").is_symlink()
    assert sorted((tmp_path / "real").read_text().splitlines()) == LINES
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(
    ("text", "preexec_fn", "reason"),
    [
        ("1 2\n\1", None, "line 2"),
        (make_row_text(12), limit_file_size, "File too large"),
        (make_row_text(70), None, "cannot fit"),
    ],
    ids=["bad data", "failed write", "output too large"],
)
def test_failed_run_preserves_output_file(text, preexec_fn, reason, tmp_path):
    (tmp_path / "out").write_text("earlier")
    result = run_cli("mine", "-", 1, tmp_path / "out", text=text, preexec_fn=preexec_fn)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert reason in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "earlier")]


def test_output_cannot_overwrite_input(tmp_path):
    data = tmp_path / "data"
    data.write_text(TEXT)
    os.link(data, tmp_path / "alias")
    with data.open("a") as appended:
        results = [
            run_cli("mine", data, 2, tmp_path / "alias"),
            run_cli("mine", data, 2, "--stats", data),
            run_cli("mine", data, 2, stdout=appended),
        ]
    assert [result.returncode for result in results] == [2, 2, 2]
    assert data.read_text() == TEXT


def test_fifo_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    reader = subprocess.Popen(["cat", tmp_path / "fifo"], stdout=subprocess.PIPE, text=True)
    assert run_cli("mine", "-", 2, tmp_path / "fifo", text=TEXT).returncode == 0
    assert sorted(reader.communicate(timeout=TIMEOUT)[0].splitlines()) == LINES
    assert (tmp_path / "fifo").is_fifo()


def test_dev_stdout_respects_append_mode(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        run_cli("mine", "-", 2, "/dev/stdout", text=TEXT, stdout=log)
    assert {"earlier", *LINES} < set((tmp_path / "log").read_text().splitlines())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_device_is_reported():
    result = run_cli("mine", "-", 2, "/dev/full", text=TEXT)
    assert (result.returncode, result.stderr) == (
        1,
        "Error: cannot write /dev/full: No space left on device\n",
    )


@pytest.mark.parametrize("options", [[], NO_OUTPUT_OPTIONS], ids=["writing", "silent"])
def test_closed_pipe_stops_run_silently(options, dense_path):
    process = start_cli("mine", dense_path, 1, *options, stdout=subprocess.PIPE)
    if not options:
        assert process.stdout.readline() == b"0 (59)\n"
    process.stdout.close()
    assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_preserves_output_file(signal_number, tmp_path):
    (tmp_path / "out").write_text("earlier")
    process = start_cli("mine", "-", 1, tmp_path / "out", stdin=subprocess.PIPE)
    # This exceeds the pipe buffer, so the write returns only after kdci has started reading.
    process.stdin.write(b"1 2\n" * 100_000)
    process.stdin.flush()
    process.send_signal(signal_number)
    status = -signal_number if signal_number == signal.SIGKILL else 128 + signal_number
    assert (process.wait(TIMEOUT), process.stderr.read()) == (status, b"")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "earlier")]


def test_sigint_while_blocked_on_output_pipe(dense_path):
    process = start_cli("mine", dense_path, 1, stdout=subprocess.PIPE)
    process.stdout.readline()
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT) == 130


def test_progress_is_shown_on_terminal(dense_path):
    master_fd, slave_fd = pty.openpty()
    process = start_cli("mine", dense_path, 1, "--count", stderr=slave_fd, stdout=slave_fd)
    os.close(slave_fd)
    output = b""
    while b"itemsets" not in output:
        output += os.read(master_fd, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT) == 130
    assert b"mining: item" in output
    os.close(master_fd)
