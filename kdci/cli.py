"""The `kdci` program: a group with a subcommand for each module of `kdci/commands/`."""

import importlib
import os
from typing import NoReturn

import click

from kdci import __version__, commands
from kdci.commands.common.process import run_as_process

COMMANDS = sorted(
    name.removesuffix(".py")
    for name in os.listdir(commands.__path__[0])
    if name.endswith(".py") and name[0].isalpha()
)


class LazyGroup(click.Group):
    """Imports only the command that runs, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"kdci.commands.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kdci")
def cli() -> None:
    """Find frequent itemsets, exactly and fast."""


def main() -> NoReturn:
    run_as_process(cli, "kdci")
