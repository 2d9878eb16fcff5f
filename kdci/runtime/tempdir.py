"""The directory for temporary files."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO
lazy import tempfile

from kdci.errors import ResourceError, option
from kdci.runtime import machine

# /tmp is often a tmpfs, whose files would use memory outside the budget.
DEFAULT_DIRECTORY = "/var/tmp"
# An optional file leaves most of the free space to the output and to other programs.
FREE_SPACE_FACTOR = 4


class TempDir:
    def __init__(self, path: str | None = None) -> None:
        default = DEFAULT_DIRECTORY if os.access(DEFAULT_DIRECTORY, os.W_OK) else "/tmp"
        self.path = path or os.environ.get("TMPDIR") or default

    def create(self) -> BinaryIO:
        """Return an unlinked private file, which the system reclaims when the process exits."""
        with self.translate_errors():
            return tempfile.TemporaryFile(dir=self.path, buffering=0)

    def try_create(self, size: int) -> BinaryIO | None:
        """Return a file like `create`, or None unless it can easily grow to `size` bytes."""
        if self.get_free_space() < FREE_SPACE_FACTOR * size:
            return None
        with ExitStack() as stack, suppress(ResourceError, OSError):
            file = stack.enter_context(self.create())
            file.truncate(size)  # allocates nothing, but fails above the limit on file sizes
            stack.pop_all()
            return file
        return None

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.create_error(error.errno or errno.EIO) from None

    def get_free_space(self) -> int:
        """Return the free disk space in bytes, or 2**62 if unknown."""
        free_bytes = machine.get_free_space(self.path)
        return 2**62 if free_bytes is None else free_bytes

    def create_error(self, error_number: int) -> ResourceError:
        return ResourceError(
            t"cannot use a temporary file in {self.path}: {os.strerror(error_number)}; "
            t"choose another {option('temp_dir')} or raise {option('memory')}"
        )
