"""Shows each choice of a question about the input as a complete command."""

import os
import shlex
from contextlib import suppress

import click

from kdci.commands.common.console import print_message
from kdci.datatypes.config import JobConfig, select_options
from kdci.errors import KdciError, UsageError, option
from kdci.readers.input_file import open_input
from kdci.readers.question import AmbiguousInputError, Choice
from kdci.runtime.budget import get_process_budget
from kdci.runtime.resources import Resources

SUPPORT_PERCENTAGES = (50, 20, 10, 5, 2, 1, 0.5, 0.2, 0.1)
# Data that calls for such a support is dense, and has very many long results.
MIN_DENSE_PERCENTAGE = 5
DENSE_MAX_LENGTH = 3


def complete_question(error: UsageError, ctx: click.Context, arguments: list[str]) -> Exception:
    """Print the question that `error` is or conceals, and return the exception to raise."""
    params = ctx.params
    # A missing support is reported before DATA is opened.
    lacks_support = (
        not isinstance(error, AmbiguousInputError)
        and "support" in params
        and not any(map(params.get, ("support", "positional", "top")))
    )
    if lacks_support:
        error = _find_question(params) or error
    if not isinstance(error, AmbiguousInputError):
        return error
    end = arguments.index("--") if "--" in arguments else len(arguments)

    def format_command(choice: Choice) -> str:
        flags = [choice.format_flags()]
        if lacks_support:
            flags += _suggest_support(choice, "max_length" in params and not params["max_length"])
        given = [*map(shlex.quote, arguments)]
        return " ".join([ctx.command_path, *given[:end], *flags, *given[end:]])

    for number, line in enumerate(error.iter_lines(option.format_flag, format_command)):
        print_message(line if number else f"Error: {line}")
    return click.exceptions.Exit(2)


def _find_question(params: dict[str, object]) -> AmbiguousInputError | None:
    """Return the question about DATA, so that one answer supplies its options and the support."""
    path, options = str(params.get("data")), select_options("reading")
    if not (os.path.isfile(path) or os.path.isdir(path)):  # a pipe may block
        return None
    with suppress(KdciError), open_input(path) as input_file:
        config = JobConfig.parse({name: params.get(name) for name in options}, options)
        try:
            input_file.create_source(config, Resources(get_process_budget(None)))
        except AmbiguousInputError as question:
            return question
    return None


def _suggest_support(choice: Choice, may_limit_length: bool) -> list[str]:
    """Suggest the support of two independent items that are as frequent as the tenth."""
    _, count = choice.most_frequent_items[-1] if choice.most_frequent_items else ("", 0)
    limit = 100 * (count / max(choice.transaction_count, 1)) ** 2
    percentage = next((p for p in SUPPORT_PERCENTAGES if p <= limit), SUPPORT_PERCENTAGES[-1])
    flags = [option("support", f"{percentage}%").format_flag()]
    if may_limit_length and percentage >= MIN_DENSE_PERCENTAGE:
        flags.append(option("max_length", DENSE_MAX_LENGTH).format_flag())
    return flags
