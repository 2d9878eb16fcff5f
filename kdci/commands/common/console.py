"""Standard error output: progress, steps, the summary and errors."""

import os
import sys
import threading
from contextlib import suppress

from kdci.runtime.step_log import MetricValue, StepLog
from kdci.runtime.threads import TICK_SECONDS
from kdci.text import escape_unprintable
from kdci.writers.destination import Destination

PROGRESS_DELAY_SECONDS = 0.5
_CLEAR_LINE = "\r\x1b[K"


def print_message(message: str) -> None:
    _write_stderr(escape_unprintable(message) + "\n")


def _write_stderr(text: str) -> None:
    # A closed standard error must not fail a run whose results go elsewhere.
    with suppress(OSError, AttributeError):
        sys.stderr.write(text)
        sys.stderr.flush()


class Console(StepLog):
    def __init__(self, quiet: bool, verbose: bool) -> None:
        super().__init__()
        self._destination: Destination | None = None
        self._shows_progress = not quiet and os.isatty(2)
        self._verbose = verbose
        self._is_progress_visible = False
        self._next_tick = 0.0
        self._terminal_lock = threading.Lock()

    def watch_destination(self, destination: Destination) -> None:
        """Abort the run when `destination` closes. On a terminal, stop progress before output."""
        self._destination = destination
        if os.isatty(destination.descriptor):
            destination.before_writing = self._stop_progress

    def on_step(self, step: dict[str, MetricValue]) -> None:
        if self._verbose:
            self.clear()
            metrics = ", ".join(
                f"{name.replace('_', ' ')} {_format_metric(value)}"
                for name, value in step.items()
                if name not in ("step", "seconds", "cpu_seconds")
            )
            print_message(f"{step['step']}: {metrics} ({step['seconds']:.3f} s)")

    def warn(self, message: str) -> None:
        self.clear()
        print_message(f"Warning: {message}")

    def tick(self) -> None:
        if self.seconds < self._next_tick:
            return
        self._next_tick = self.seconds + TICK_SECONDS / 2
        if self._destination:
            self._destination.check_open()
        with self._terminal_lock:
            if self._shows_progress and self.seconds > PROGRESS_DELAY_SECONDS:
                width = os.get_terminal_size(2).columns or 80
                line = f"{self.progress()}, {self.seconds:.0f} s"
                self._is_progress_visible = True
                _write_stderr(_CLEAR_LINE + line[: width - 1])

    def _stop_progress(self) -> None:
        with self._terminal_lock:
            self._shows_progress = False
            self.clear()

    def clear(self) -> None:
        if self._is_progress_visible:
            self._is_progress_visible = False
            _write_stderr(_CLEAR_LINE)


def _format_metric(value: MetricValue) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
