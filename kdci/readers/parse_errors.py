"""Parse errors with positions, and their propagation from parser threads."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Event

from kdci.errors import AmbiguousDataError, DataError, Message
from kdci.runtime.resources import Resources

ITEM_TOO_LONG = "an item is longer than 64 KiB"
INVALID_ESCAPE = "a string has an escaped NUL character or an unpaired surrogate"


class RowError(DataError):
    """The reported form of a `ParseError`, which a reader of several files may locate again."""

    position: int
    reason: Message


class ParseError(Exception):
    """An error at `position`.

    That is a byte offset in a block or a row index in a batch, until a caller converts it to a line
    or row number of the whole input.
    """

    def __init__(self, position: int, reason: Message) -> None:
        self.position = position
        self.reason = reason

    def to_data_error(self, name: str, unit: str = "line") -> DataError:
        error = RowError(t"{name}, {unit} {self.position}: {self.reason}")
        error.position, error.reason = self.position, self.reason
        return error


class AmbiguousParseError(ParseError):
    """Text that an option can make valid. It has the exit status of a question about the sample."""

    def to_data_error(self, name: str, unit: str = "line") -> DataError:
        return AmbiguousDataError(t"{super().to_data_error(name, unit)}")


def count_line_breaks(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def run_parser_steps(
    steps: Sequence[Callable[[], bool]], name: str, unit: str, resources: Resources
) -> None:
    """Repeat each step on its own thread until it returns False.

    The `ParseError` with the lowest position is raised as a `DataError`.
    """
    stopped = Event()
    errors: list[ParseError] = []

    def repeat_step(step: Callable[[], bool]) -> None:
        try:
            while not stopped.is_set() and step():
                pass
        except ParseError as error:
            errors.append(error)
            raise

    try:
        resources.run_jobs([partial(repeat_step, step) for step in steps], stopped.set)
    except ParseError:
        raise min(errors, key=lambda error: error.position).to_data_error(name, unit) from None
