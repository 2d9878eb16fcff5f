"""Splits text into blocks of complete rows for parallel parsing."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from kdci.errors import BudgetError, option
from kdci.readers import tokenizer
from kdci.readers.parse_errors import ParseError, count_line_breaks
from kdci.readers.text import TextStream
from kdci.runtime import quotas
from kdci.runtime.budget import MIB
from kdci.runtime.memory import Buffer
from kdci.runtime.resources import Resources

MAX_LINE_SIZE = 256 << 20
# Reads are serialized, so more parser threads than this add no throughput.
MAX_PARSER_THREADS = 8

# Called with (text, n_searched, length). Returns the end offset of the last complete row, or 0. The
# first `n_searched` bytes were searched by an earlier call.
RowEndFinder = Callable[[Buffer, int, int], int]


class Block(NamedTuple):
    length: int
    first_line: int
    is_numeric: bool
    lacks_line_end: bool = False  # the input ends here, and the final line break was appended

    def get_line_number(self, text: Buffer, position: int) -> int:
        return self.first_line + count_line_breaks(memoryview(text)[:position].tobytes())


def choose_text_thread_count(size: int | None, blocks_per_thread: int, resources: Resources) -> int:
    block_size = resources.tuning.block_size
    # The factor 8 allows for the expansion of a compressed file.
    n_blocks = (
        MAX_PARSER_THREADS if size is None else min(1 + 8 * size // block_size, MAX_PARSER_THREADS)
    )
    return resources.fit_thread_count(
        resources.budget.get_quota(quotas.PARSER_THREADS), blocks_per_thread * block_size, n_blocks
    )


def reserve_copy_memory(length: int, bytes_per_byte: int, resources: Resources) -> Buffer:
    """Return an unused buffer that charges the budget for Python's copies of a long line."""
    excess = max(length - 2 * resources.tuning.block_size, 0)
    return Buffer(resources.budget, bytes_per_byte * excess)


class BlockReader:
    """A thread-safe reader of blocks, from the offset `start` in `text.head`."""

    def __init__(
        self,
        text: TextStream,
        resources: Resources,
        start: int = 0,
        find_end: RowEndFinder = tokenizer.find_last_line_end,
    ) -> None:
        text.rewind(start)
        self.n_lines = count_line_breaks(text.head[:start])
        self._text = text
        self._resources = resources
        self._find_end = find_end
        self._remainder = b""
        self._is_at_end = self._lacks_line_end = False
        self._lock = threading.Lock()
        # Lines are counted outside the lock. This is set once `n_lines` includes the last block.
        self._counted = threading.Event()
        self._counted.set()
        resources.step_log.progress = self._format_progress

    def read_into(self, buffer: Buffer) -> Block | None:
        """Read the next block into `buffer`, or return None at the end of the input.

        The block always ends with a line break.
        """
        with self._lock:
            if self._is_at_end:
                return None
            # Stays set if reading fails, so that only one thread reports the failure.
            self._is_at_end = True
            try:
                length = self._fill_buffer(buffer)
            except ParseError as error:
                self._counted.wait()
                line = Block(0, self.n_lines + 1, False).get_line_number(buffer, error.position)
                raise ParseError(line, error.reason) from None
            self._check_decompressor()
            if not length:
                return None
            lacks_line_end, previous_counted = self._lacks_line_end, self._counted
            self._counted = counted = threading.Event()
        try:
            n_lines, is_numeric = tokenizer.scan_text_block(buffer, length)
            previous_counted.wait()
            self.n_lines += n_lines
            return Block(length, self.n_lines - n_lines + 1, is_numeric, lacks_line_end)
        finally:
            counted.set()

    def _fill_buffer(self, buffer: Buffer) -> int:
        length = len(self._remainder)
        buffer.grow(length + 1)
        memoryview(buffer)[:length] = self._remainder
        while True:
            n_searched, target_length = (
                length,
                length + max(self._resources.tuning.block_size, length // 8),
            )
            buffer.grow(target_length + 1)
            view = memoryview(buffer)
            try:
                length += self._text.read_into(view[length:target_length])
            except ParseError as error:
                raise ParseError(length + error.position, error.reason) from None
            if length < target_length:
                view[length] = ord("\n")
                self._lacks_line_end = length > 0 and view[length - 1] not in b"\r\n"
                return length + self._lacks_line_end
            if end := self._find_end(buffer, max(n_searched - 1, 0), length):
                self._remainder = view[end:length].tobytes()
                self._is_at_end = False
                return end
            if length > MAX_LINE_SIZE:
                raise ParseError(0, f"the line is longer than {MAX_LINE_SIZE >> 20} MiB")

    def _check_decompressor(self) -> None:
        """Raise `BudgetError` if decompression brings the process near the memory limit.

        The file determines the window size, and the window becomes resident only as it fills.
        """
        stream = self._text.stream
        if stream.codec and stream.decompressor and self._resources.budget.is_near_limit:
            window_size = stream.decompressor.window_size
            increase = f" by {-(-window_size // MIB)}M for its window" if window_size else ""
            raise BudgetError(
                t"decompressing {stream.name} exceeds the memory budget; "
                t"raise {option('memory')}{increase}, or pipe the text in from {stream.codec}"
            )

    def _format_progress(self) -> str:
        stream = self._text.stream
        percentage = f" ({stream.position / stream.size:.0%})" if stream.size else ""
        return f"reading: {self.n_lines:,} lines{percentage}"
