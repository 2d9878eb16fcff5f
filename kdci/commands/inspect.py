import shlex
from copy import replace
from typing import Any

import click

from kdci.analyses.inspection.display import format_json, format_text
from kdci.analyses.inspection.profile import build_profile
from kdci.commands.common.command import PATH, define_command
from kdci.commands.common.run import open_console
from kdci.datatypes.config import JobConfig, select_options
from kdci.errors import option
from kdci.readers.input_file import open_input
from kdci.writers.destination import open_destination

OPTIONS = select_options(
    "reading",
    "resources",
    "output",
    format={"choices": ("text", "jsonl"), "help": "[default: text]"},
)


@define_command(
    OPTIONS,
    examples="""
    kdci inspect groceries.csv
    kdci inspect orders.xlsx --transaction order --item product --format jsonl
    """,
)
@click.argument("data", type=PATH)
def inspect(data: str, **raw_options: Any) -> None:
    """Show how DATA is read, its statistics, and how many itemsets each support gives."""
    config = replace(JobConfig.parse(raw_options, OPTIONS), counts_negative_quantities=True)
    is_json = (config.format or config.output or "").endswith(("json", "jsonl"))
    with (
        open_console(config) as (console, resources),
        open_input(data) as input_file,
        open_destination(config.output, input_file.status, data) as destination,
    ):
        console.watch_destination(destination)
        profile = build_profile(input_file.create_source(config, resources), config, resources)
        command = profile.suggested_trial and _format_command(
            data, profile.suggested_trial.support, raw_options
        )
        text = (format_json if is_json else format_text)(profile, command)
        destination.write(text.encode(errors="replace"))


def _format_command(data: str, support: str, raw_options: dict[str, Any]) -> str:
    """Return a `kdci mine` command that reads `data` with the same options."""
    # A process substitution path is invalid in the next command.
    if data.startswith(("/dev/fd/", "/proc/self/fd/")):
        data = "-"
    elif data.startswith("-") and data != "-":
        data = f"./{data}"
    flags = [
        option(name, value).format_flag()
        for name, declaration in select_options("reading").items()
        for value in (raw_options[name] if declaration.is_repeatable else [raw_options[name]])
        if value is not None
    ]
    return " ".join([shlex.join(["kdci", "mine", data, support]), *flags])
