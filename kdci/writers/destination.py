"""Output destinations: standard output, a device or FIFO, or an atomically replaced file."""

import errno
import os
import select
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TypeGuard
lazy import fcntl

from kdci.datatypes.histogram import LengthHistogram
from kdci.errors import ResourceError, UsageError
from kdci.results.capacity import check_capacity
from kdci.runtime import machine
from kdci.runtime.budget import KIB, MIB
from kdci.runtime.compression import Codec
from kdci.runtime.resources import Resources
lazy from kdci.readers.listing import expand_glob, is_covered_by_glob, is_glob
lazy from kdci.writers.replacement import FileReplacement

STANDARD_OUTPUT = "-"

# An input that must not be overwritten: an open file's status, a path or a glob.
type Input = os.stat_result | str | None

# Set before the first rename. The command line ignores signals from then on, since a run that has
# replaced a file must exit with status 0.
commit_started = threading.Event()

# A pipe of this size holds one output buffer, so that its writer and its reader run concurrently.
PIPE_SIZE = 256 * KIB
COMPRESSOR_SIZE = 4 * MIB
# A fixed input block size makes the compressed output independent of the thread count.
COMPRESSION_BLOCK_SIZE = 128 * KIB
# Minimum compressed bytes per result. Results are distinct, so each costs at least one match. The
# most compressible results measured, the subsets of one transaction, take at least twice this.
MIN_COMPRESSED_RESULT_SIZES = {"gzip": 1.15, "zstd": 0.15, "bzip2": 0.1, "xz": 0.03}


class OutputClosedError(Exception):
    """The reader closed the pipe, as `head` does. This ends the run without an error."""


class Destination:
    is_direct = True  # sinks may bypass `write` and write to the descriptor

    def __init__(self, name: str, descriptor: int) -> None:
        self.name = name
        self.descriptor = descriptor
        self.before_writing: Callable[[], None] = lambda: None
        with _convert_os_errors(name):
            self._mode = os.fstat(descriptor).st_mode
        if stat.S_ISFIFO(self._mode):
            _enlarge_pipe(descriptor)
        self._free_space = machine.get_free_space(descriptor) if stat.S_ISREG(self._mode) else None

    def write(self, data: bytes | memoryview) -> None:
        remaining = memoryview(data)
        if remaining:
            self.before_writing()
        while remaining:
            try:
                remaining = remaining[os.write(self.descriptor, remaining) :]
            except OSError as error:
                self.handle_write_error(error.errno)

    def handle_write_error(self, error_code: int | None) -> None:
        """Return once the failed write can be retried, or raise the error for `error_code`."""
        if error_code == errno.EAGAIN:
            select.select([], [self.descriptor], [])
        elif error_code in (errno.EPIPE, errno.ECONNRESET):
            raise OutputClosedError
        else:
            raise _create_write_error(self.name, error_code)

    def check_open(self) -> None:
        """Raise OutputClosedError if the reader closed the pipe, without writing to it."""
        if stat.S_ISFIFO(self._mode):
            poll = select.poll()
            poll.register(self.descriptor, select.POLLERR)
            if poll.poll(0):
                raise OutputClosedError

    def check_size(self, histogram: LengthHistogram, get_min_size: Callable[[int], float]) -> None:
        check_capacity(histogram, self._free_space, self.name, get_min_size)


class CompressedDestination(Destination):
    is_direct = False

    def __init__(self, inner: Destination, codec: Codec, resources: Resources) -> None:
        super().__init__(inner.name, inner.descriptor)
        resources.budget.reserve_external(codec.name, COMPRESSOR_SIZE)
        self._inner = inner
        self._min_result_size = MIN_COMPRESSED_RESULT_SIZES[codec.name]
        self._compressor = codec.create_compressor(codec.load_module())
        self._block = bytearray()

    def write(self, data: bytes | memoryview) -> None:
        remaining = memoryview(data)
        while remaining:
            n_free = COMPRESSION_BLOCK_SIZE - len(self._block)
            self._block += remaining[:n_free]
            remaining = remaining[n_free:]
            if len(self._block) == COMPRESSION_BLOCK_SIZE:
                self._inner.write(self._compressor.compress(self._block))
                self._block.clear()

    def finish(self) -> None:
        self._inner.write(self._compressor.compress(self._block) + self._compressor.flush())

    def check_size(self, histogram: LengthHistogram, get_min_size: Callable[[int], float]) -> None:
        self._inner.check_size(histogram, lambda _: self._min_result_size)


class Destinations(ExitStack):
    """The outputs of a run. Only `commit` replaces files, in the order they were opened."""

    def __init__(self, *inputs: Input) -> None:
        super().__init__()
        self.inputs = [*inputs]  # no output may overwrite these
        self._opened: dict[str, Destination] = {}
        self._replacements: list[tuple[str, FileReplacement]] = []

    def open(self, path: str | None) -> Destination:
        """Return the destination for `path`, which is created on the first call."""
        path = STANDARD_OUTPUT if path is None else path
        if path not in self._opened:
            self._opened[path] = self._create_destination(path)
        return self._opened[path]

    def _create_destination(self, path: str) -> Destination:
        self.check_not_input(path)
        if path == STANDARD_OUTPUT:
            return Destination("standard output", 1)
        existing = _try_stat(path)
        if existing and (descriptor := _get_inherited_descriptor(path)) is not None:
            return Destination(path, descriptor)
        with _convert_os_errors(path):
            if existing and not stat.S_ISREG(existing.st_mode):
                descriptor = os.open(path, os.O_WRONLY)
                self.callback(os.close, descriptor)
            else:
                replacement = self.enter_context(closing(FileReplacement(path)))
                self._replacements.append((path, replacement))
                descriptor = replacement.descriptor
        return Destination(path, descriptor)

    def check_not_input(self, path: str | None) -> None:
        path = STANDARD_OUTPUT if path is None else path
        existing = _try_stat(1 if path == STANDARD_OUTPUT else path)
        patterns = [entry for entry in self.inputs if _is_pattern(entry)]
        for pattern in patterns if path != STANDARD_OUTPUT else ():
            if is_covered_by_glob(path, pattern):
                raise UsageError(f"the output matches DATA, so {pattern} would read it as input")
        matches = [match for pattern in patterns for match in expand_glob(pattern)]
        for input_status in _walk_inputs([*self.inputs, *matches]):
            if (
                stat.S_ISDIR(input_status.st_mode)
                and path != STANDARD_OUTPUT
                and _is_inside(path, input_status)
            ):
                raise UsageError("the output is inside DATA, which is a directory")
            if existing and _is_storage(existing) and os.path.samestat(existing, input_status):
                raise UsageError("the output is the same file as DATA")

    def commit(self, on_prepared: Callable[[], None] = lambda: None) -> None:
        """Sync all files, call `on_prepared`, and rename them unless it raises."""
        for path, replacement in self._replacements:
            with _convert_os_errors(path):
                replacement.prepare()
        on_prepared()
        for path, replacement in self._replacements:
            commit_started.set()
            with _convert_os_errors(path):
                replacement.commit()


@contextmanager
def open_destination(path: str | None, *inputs: Input) -> Iterator[Destination]:
    """Open `path`, which must not be one of `inputs`. On failure, an existing file is unchanged."""
    with Destinations(*inputs) as destinations:
        yield destinations.open(path)
        destinations.commit()


def _enlarge_pipe(descriptor: int) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # the user's limit on pipe buffers
            if fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ) < PIPE_SIZE:
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_SIZE)


def _walk_inputs(inputs: Iterable[Input]) -> Iterator[os.stat_result]:
    """Yield the status of each input and, recursively, of directory entries. Follows symlinks."""
    pending, visited = list(inputs), set()
    while pending:
        entry = pending.pop()
        status = _try_stat(entry) if isinstance(entry, str) else entry
        if status is None or entry == STANDARD_OUTPUT:
            continue
        yield status
        key = status.st_dev, status.st_ino
        if isinstance(entry, str) and stat.S_ISDIR(status.st_mode) and key not in visited:
            visited.add(key)
            with suppress(OSError):  # the reader reports it
                pending += [os.path.join(entry, name) for name in os.listdir(entry)]


def _is_pattern(entry: Input) -> TypeGuard[str]:
    is_missing = isinstance(entry, str) and entry != STANDARD_OUTPUT and not os.path.lexists(entry)
    return is_missing and is_glob(str(entry))


def _is_storage(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISBLK(status.st_mode)


def _is_inside(path: str, directory: os.stat_result) -> bool:
    path = os.path.realpath(path)
    while (parent := os.path.dirname(path)) != path:
        if (status := _try_stat(path := parent)) and os.path.samestat(status, directory):
            return True
    return False


def _get_inherited_descriptor(path: str) -> int | None:
    """Return the descriptor that `path` names, such as 1 for /dev/stdout, or None.

    The shell may have opened its file for appending, so that file must not be replaced.
    """
    directory, name = os.path.split(os.path.abspath(path))
    if directory in ("/dev/fd", "/proc/self/fd"):
        return int(name)
    return {"stdout": 1, "stderr": 2}.get(name) if directory == "/dev" else None


def _try_stat(file: str | int) -> os.stat_result | None:
    try:
        return os.stat(file)
    except OSError:
        return None


@contextmanager
def _convert_os_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _create_write_error(name, error.errno) from None


def _create_write_error(name: str, error_code: int | None) -> ResourceError:
    return ResourceError(f"cannot write {name}: {os.strerror(error_code or errno.EIO)}")
