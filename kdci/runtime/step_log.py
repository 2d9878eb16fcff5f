"""The log of a run: each pass and decision with its metrics, and the current progress."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
lazy import warnings

MetricValue = bool | int | float | str | None


class StepLog:
    """Stores the steps. A subclass can display them and the progress in real time."""

    def __init__(self) -> None:
        self.steps: list[dict[str, MetricValue]] = []
        self.progress: Callable[[], str] = lambda: "starting"
        self._step_counts: dict[str, int] | None = None
        self._start_time = self._step_start_time = time.monotonic()
        self._step_start_cpu_time = time.process_time()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    def record(self, step: str, **metrics: MetricValue) -> None:
        """Log `step` with `metrics` and the elapsed and CPU time since the previous step."""
        if self._step_counts is not None:
            self._step_counts[step] = self._step_counts.get(step, 0) + 1
            return
        now, cpu_time = time.monotonic(), time.process_time()
        metrics["seconds"] = round(now - self._step_start_time, 4)
        metrics["cpu_seconds"] = round(cpu_time - self._step_start_cpu_time, 4)
        self.steps.append({"step": step, **metrics})
        self._step_start_time, self._step_start_cpu_time = now, cpu_time
        self.on_step(self.steps[-1])

    @contextmanager
    def aggregate_steps(self, step: str) -> Iterator[None]:
        """Log the nested steps as one `step`, with only the occurrence count of each."""
        if self._step_counts is not None:
            yield
            return
        step_counts: dict[str, int] = {}
        self._step_counts = step_counts
        yield
        self._step_counts = None
        self.record(step, **{re.sub("[ -]", "_", name): n for name, n in step_counts.items()})

    def on_step(self, step: dict[str, MetricValue]) -> None:
        """Handle a step that was just recorded."""

    def warn(self, message: str) -> None:
        """Report a problem that does not fail the run."""
        warnings.warn(
            message, skip_file_prefixes=(os.path.dirname(os.path.dirname(__file__)) + os.sep,)
        )

    def tick(self) -> None:
        """Handle the periodic poll while threads run. An exception cancels them."""
