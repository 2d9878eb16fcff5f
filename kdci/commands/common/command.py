"""Builds click commands from option declarations. Values stay text, which JobConfig parses."""

from collections import Counter
from collections.abc import Callable, Mapping
from textwrap import dedent, indent
from typing import Any

import click

from kdci.datatypes.options import Option
from kdci.errors import UsageError, option
lazy from kdci.commands.common.questions import complete_question

PATH = click.Path(allow_dash=True, readable=False)
ARGUMENTS_KEY = "kdci.arguments"


class StrictCommand(click.Command):
    """Rejects a repeated single-value option, for which click would keep only the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, raw_options = self.make_parser(ctx).parse_args(args.copy())
        for parameter, count in Counter(raw_options).items():
            is_plain_flag = getattr(parameter, "is_flag", False) and not parameter.secondary_opts
            if count > 1 and not (parameter.multiple or is_plain_flag or ctx.resilient_parsing):
                names = " / ".join([*parameter.opts, *parameter.secondary_opts])
                ctx.fail(f"{names} takes one value, and was given {count} times")
        ctx.meta[ARGUMENTS_KEY] = args.copy()
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise complete_question(error, ctx, ctx.meta[ARGUMENTS_KEY]) from None


def define_command(
    options: Mapping[str, Option], examples: str
) -> Callable[[Callable[..., None]], click.Command]:
    """Return a command decorator whose function receives `options` as keyword arguments."""
    return click.command(
        cls=StrictCommand,
        params=[_create_option(*entry) for entry in options.items() if entry[1].group != "python"],
        epilog=f"\b\nExamples:\n{indent(dedent(examples).strip(), '  ')}",
    )


def _create_option(name: str, declaration: Option) -> click.Option:
    flag = option(name).format_flag() + "/--no-header" * (name == "header")
    flags = [*filter(None, [declaration.short_flag]), flag, name]
    if declaration.parser is bool:
        return click.Option(flags, is_flag=True, default=None, help=declaration.help)
    value_type = PATH if declaration.metavar in ("OUT", "FILE", "DIR") else None
    return click.Option(
        flags,
        type=click.Choice(declaration.choices) if declaration.choices else value_type,
        multiple=declaration.is_repeatable,
        metavar=declaration.metavar,
        help=declaration.help + " Repeats." * declaration.is_repeatable,
    )
