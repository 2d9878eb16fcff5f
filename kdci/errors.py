"""The exception types for expected errors.

A message that names an option is a template, such as t"raise {option('memory')}". The option stays
data, which each interface formats in its own syntax: `--memory` or `memory=`.
"""

from collections.abc import Callable, Iterator
from typing import Self
lazy import shlex
lazy from string.templatelib import Template

type Message = str | Template


class option:
    """A reference to the field `name` of JobConfig, with a suggested or given value."""

    def __init__(self, name: str, value: object = None) -> None:
        self.name, self.value = name, value

    def format_flag(self) -> str:
        flag = self.name.rstrip("_").replace("_", "-")
        flag = f"-{flag}" if len(flag) == 1 else f"--{'no-' * (self.value is False)}{flag}"
        has_argument = self.value is not None and not isinstance(self.value, bool)
        return f"{flag} {shlex.quote(str(self.value))}" if has_argument else flag

    def format_keyword(self) -> str:
        if self.name == "count":
            return "kdci.count"
        return f"{self.name}={'' if self.value is None else repr(self.value)}"


def _flatten(message: object) -> Iterator[str | option]:
    if isinstance(message, KdciError):
        yield from message.parts
    elif isinstance(message, str | option):
        yield message
    elif isinstance(message, list):
        for part in message:
            yield from _flatten(part)
    elif isinstance(message, Template):
        for part in message:
            if isinstance(part, str):
                yield part
            elif part.conversion or part.format_spec:
                yield format(repr(part.value) if part.conversion else part.value, part.format_spec)
            else:
                yield from _flatten(part.value)
    else:
        yield str(message)


class KdciError(Exception):
    """The base class of every expected error."""

    def __init__(self, message: Message) -> None:
        self.parts = list(_flatten(message))
        super().__init__(self.format_message(option.format_keyword))

    def format_message(self, format_option: Callable[[option], str]) -> str:
        return "".join(
            part if isinstance(part, str) else format_option(part) for part in self.parts
        )


class UsageError(KdciError, ValueError):
    """The request is invalid, regardless of the data."""


class DataError(KdciError, ValueError):
    """The input cannot be read as transactions."""


class AmbiguousDataError(UsageError, DataError):
    """A line after the sample contradicts how the input was read, and an option must decide."""


class InputChangedError(DataError):
    @classmethod
    def from_name(cls, name: str) -> Self:
        return cls(f"{name} changed while it was being read; use a copy that does not change")


class ResourceError(KdciError):
    """The system could not provide memory, disk space or a file."""

    @classmethod
    def from_memory_error(cls) -> Self:
        return cls(t"the system ran out of memory; set a lower {option('memory')}")


class BudgetError(ResourceError):
    """The job cannot run within the memory budget."""


class ResultTooLargeError(BudgetError):
    """The result does not fit the memory budget."""


class TooManyItemsError(BudgetError):
    @classmethod
    def from_count(cls, n_items: int) -> Self:
        return cls(
            t"{n_items:,} frequent items exceed the memory budget; "
            t"raise {option('memory')} or the support"
        )
