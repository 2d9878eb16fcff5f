"""Opens and scans the files of an input that has several."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from threading import Event, serialize_iterator

from kdci.errors import DataError, KdciError
from kdci.readers.listing import Part
from kdci.readers.streams import Container, DataStream
from kdci.runtime import threads
from kdci.runtime.resources import Resources

# A smaller file cannot keep several threads busy, so one thread reads all of it.
MIN_SHARED_BLOCK_COUNT = 4
MAX_DETAIL_COUNT = 8


class PartSet:
    """The files to read, and the summary's notes on them."""

    def __init__(self, name: str, parts: list[Part], notes: list[str]) -> None:
        self.name, self.parts, self._notes = name, parts, notes
        self.size = sum(part.size for part in parts)
        self.reference = max(parts, key=lambda part: part.size)  # determines the format
        self._file_details: set[str] = set()

    @property
    def details(self) -> list[str]:
        return [*self._notes, *sorted(self._file_details)[:MAX_DETAIL_COUNT]]

    def add_details(self, details: list[str]) -> None:
        """Record the codec, encoding or sheet of a file."""
        self._file_details.update(details)


@contextmanager
def open_part(part: Part, resources: Resources) -> Iterator[DataStream]:
    """Open `part`. Raise `InputChangedError` on exit if it has changed since it was listed."""
    try:
        with closing(DataStream(part.path)) as stream:
            stream.enter_archive(resources.temp_dir)
            yield stream
    except DataError:
        part.check_unchanged()
        raise
    part.check_unchanged()


def check_container(stream: DataStream, expected: Container, reference_name: str) -> None:
    if stream.container != expected:
        actual = stream.container if stream.magic else "empty"
        raise create_format_error(stream.name, actual, reference_name, expected)


def create_format_error(name: str, actual: str, reference_name: str, expected: str) -> DataError:
    return DataError(
        f"{name} is {actual}, but {reference_name} is {expected}; all files must have one format, "
        "so move that file, or select the others with a quoted glob"
    )


def scan_parts[C](
    parts: Sequence[Part],
    scan_part: Callable[[Part, Sequence[C]], None],
    consumers: Sequence[C],
    resources: Resources,
) -> None:
    """Call `scan_part` with each part, and with consumers that no other thread is using.

    A single consumer receives the parts in their order.
    """
    min_size = MIN_SHARED_BLOCK_COUNT * resources.tuning.block_size
    for is_small, group in groupby(enumerate(parts), lambda entry: entry[1].size < min_size):
        if is_small:
            _scan_small_parts([*group], len(parts), scan_part, consumers, resources)
        else:
            for _, part in group:
                scan_part(part, consumers)


def _scan_small_parts[C](
    indexed_parts: list[tuple[int, Part]],
    part_count: int,
    scan_part: Callable[[Part, Sequence[C]], None],
    consumers: Sequence[C],
    resources: Resources,
) -> None:
    pending, stopped, last_index = serialize_iterator(iter(indexed_parts)), Event(), 0
    errors: dict[int, KdciError] = {}

    def scan_pending(consumer: C) -> None:
        nonlocal last_index
        while not stopped.is_set() and (entry := next(pending, None)):
            last_index, part = entry
            try:
                scan_part(part, [consumer])
            except KdciError as error:
                errors[entry[0]] = error
                stopped.set()

    def show_progress() -> None:
        resources.step_log.progress = lambda: f"reading: file {last_index + 1:,} of {part_count:,}"
        resources.step_log.tick()

    was_small, resources.is_small_input = resources.is_small_input, True  # no thread per part
    try:
        jobs = [partial(scan_pending, consumer) for consumer in consumers[: len(indexed_parts)]]
        threads.run_jobs(jobs, stopped.set, show_progress)
    finally:
        resources.is_small_input = was_small
    if errors:
        raise errors[min(errors)]
