"""The memory, threads and disk that one run may use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from threading import Event, serialize_iterator

from kdci.runtime import machine, threads
from kdci.runtime.budget import KIB, MemoryBudget, get_call_budget
from kdci.runtime.spool import Spool
from kdci.runtime.step_log import StepLog
from kdci.runtime.tempdir import TempDir
from kdci.runtime.tuning import Tuning

# A thread's stack and malloc arena, which no Buffer accounts for.
THREAD_OVERHEAD = 128 * KIB


class Resources:
    def __init__(
        self,
        budget: int,
        n_threads: int | None = None,
        temp_dir: str | None = None,
        step_log: StepLog | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self._tuning = tuning or Tuning()
        self.budget = MemoryBudget(budget, self._tuning.max_planning_budget)
        self.n_threads = n_threads or machine.get_available_cores()
        self.temp_dir = TempDir(temp_dir)
        self.step_log = step_log or StepLog()
        self.is_small_input = False  # starting a thread costs more than a pass over the input

    @property
    def tuning(self) -> Tuning:
        """The tuning parameters, with buffer sizes clamped to fit the budget."""
        tuning = self._tuning
        # A power of two, so that small fluctuations of the default budget have no effect.
        max_size = 1 << (self.budget.limit // 128).bit_length() - 1
        return tuning._replace(
            block_size=min(tuning.block_size, max_size),
            output_buffer_size=min(tuning.output_buffer_size, max_size),
        )

    def fit_thread_count(
        self, memory_limit: int, bytes_per_thread: int, n_jobs: int | None = None
    ) -> int:
        """Return the number of threads, at least 1, that fit in `memory_limit` bytes."""
        n_jobs = self.n_threads if n_jobs is None else n_jobs
        return max(
            1, min(self.n_threads, n_jobs, memory_limit // (bytes_per_thread + THREAD_OVERHEAD))
        )

    def create_spool(self, resident_limit: int = 0) -> Spool:
        return Spool(self.budget, self.temp_dir, resident_limit)

    def run_jobs(self, jobs: Sequence[Callable[[], None]], stop: Callable[[], None]) -> None:
        """Run `jobs`, whose duration must be bounded by the input size, concurrently."""
        if self.is_small_input and len(jobs) == 1:
            jobs[0]()
        else:
            threads.run_jobs(jobs, stop, self.step_log.tick)

    def distribute_items[T](
        self,
        items: Iterable[T],
        workers: Sequence[Callable[[T], None]],
        activity: str | None = None,
        n_items: int = 1,
    ) -> None:
        """Dispatch each item to an idle worker, and report progress as `activity`."""
        n_dispatched = 0

        def iter_counted_items() -> Iterator[T]:
            nonlocal n_dispatched
            for item in items:
                yield item
                n_dispatched += 1

        if activity:
            self.step_log.progress = lambda: f"{activity}: {n_dispatched / max(n_items, 1):.0%}"
        shared_items, stop_event = serialize_iterator(iter_counted_items()), Event()

        def run_worker(worker: Callable[[T], None]) -> None:
            for item in takewhile(lambda _: not stop_event.is_set(), shared_items):
                worker(item)

        self.run_jobs([partial(run_worker, worker) for worker in workers], stop_event.set)


def create_call_resources(
    memory: int | None = None, threads: int | None = None, temp_dir: str | None = None
) -> Resources:
    return Resources(get_call_budget(memory), threads, temp_dir)
