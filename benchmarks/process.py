"""Times one whole process."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# Linux counts the parent's memory at the fork in a child's peak, so a small parent must fork it.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as metrics:
    print(time.perf_counter() - started, usage.ru_maxrss, status, file=metrics)
"""


class Timing(NamedTuple):
    seconds: float
    peak_mib: float
    stdout: str
    stderr: str


def measure(
    command: Sequence[str],
    limit: float | None = None,
    environment: Mapping[str, str] | None = None,
    keep_stdout: bool = True,
) -> Timing | None:
    """Run and time `command`. Return None if it fails or exceeds `limit` seconds."""
    # Some miners write into the current directory.
    with tempfile.TemporaryDirectory() as directory:
        metrics_path = Path(directory, "metrics")
        process = subprocess.Popen(
            [sys.executable, "-IS", "-c", _LAUNCHER, metrics_path, *command],
            cwd=directory,
            env={**os.environ, **(environment or {})},
            stdout=subprocess.PIPE if keep_stdout else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        try:
            stdout, stderr = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
        seconds, peak, status = metrics_path.read_text().split()
    peak_mib = int(peak) / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return Timing(float(seconds), peak_mib, stdout or "", stderr) if status == "0" else None
