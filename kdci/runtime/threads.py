"""Runs jobs on worker threads while the calling thread handles signals and progress."""

import threading
import time
from collections.abc import Callable, Sequence

from kdci.errors import ResourceError, option

TICK_SECONDS = 0.1
# After an error, a job that is blocked in I/O is abandoned after this timeout.
JOIN_TIMEOUT_SECONDS = 0.3


class CancelledError(Exception):
    """Unwinds a job that was cancelled because of an error in another thread."""


def run_jobs(
    jobs: Sequence[Callable[[], None]], stop: Callable[[], None], tick: Callable[[], None]
) -> None:
    """Run `jobs` concurrently. On the first exception, call `stop` and re-raise it."""
    errors: list[BaseException] = []
    finished = threading.Semaphore(0)

    def run_job(job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            errors.append(error)
        finally:
            finished.release()

    threads = []
    try:
        for job in jobs:
            thread = threading.Thread(target=run_job, args=(job,), daemon=True)
            try:
                thread.start()
            except RuntimeError:
                raise ResourceError(
                    t"cannot start another thread; lower {option('threads')}"
                ) from None
            threads.append(thread)
        for _ in jobs:
            while not finished.acquire(timeout=TICK_SECONDS):
                tick()
            if errors:
                raise errors[0]
    except BaseException:
        stop()
        deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        raise
    # A thread references its job, and therefore the job's memory, until it exits.
    for thread in threads:
        thread.join()
    # Short jobs finish before the timeout above, so they would never call `tick`.
    tick()
