"""An option that takes one value cannot be given twice."""

import click
import pytest

from kdci.cli import COMMANDS, cli
from tests.harness import run_cli


@pytest.mark.parametrize("name", COMMANDS)
def test_repeated_single_value_option_is_rejected(name):
    parent = click.Context(cli, **cli.context_settings)
    command = cli.get_command(parent, name)
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    single_valued = [
        parameter for parameter in options if not (parameter.is_flag or parameter.multiple)
    ]
    assert single_valued
    for option in single_valued:
        with pytest.raises(click.UsageError, match=f"{option.opts[-1]} takes one value"):
            command.make_context(name, [option.opts[0], "1", option.opts[-1], "2"], parent)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-s2", "--support=3"], "-s / --support takes one value"),
        (["2", "-s", "3"], "unexpected argument '2'"),
        (["2", "--header", "--no-header"], "--header / --no-header takes one value"),
        (["2", "--bins", "a=2", "--bins", "a=3"], "--bins names a column twice"),
    ],
)
def test_conflicting_values_are_usage_errors(args, message):
    result = run_cli("mine", "-", *args, text="a b\n")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_flags_and_repeatable_options_may_repeat():
    result = run_cli("mine", "-", 1, "-q", "-q", "--with", "a", "--with", "b", text="a b\n")
    assert (result.stdout, result.stderr) == ("a b (1)\n", "")
