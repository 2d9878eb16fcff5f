"""The documentation matches the program. Run as a module, this prints the command reference."""

import doctest
import os
import re
import subprocess
from pathlib import Path

import click
import pytest

from kdci.cli import COMMANDS, cli
from tests.harness import KDCI_PATH, SAMPLE_DIRECTORY

ROOT = SAMPLE_DIRECTORY.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTRODUCTION = """\
# Commands

Results go to standard output or OUT, and everything else to standard error. [Formats](formats.md)
says what DATA may be and what the terms mean. `python -m kdci` is the same as `kdci`.

| Exit status | When |
|---|---|
| 0 | Success, an empty result, or a closed pipe |
| 1 | Bad data, or memory or a disk ran out |
| 2 | Bad usage, an item that the data lacks, or a file that needs an option |
| 130, 143 | Ctrl-C, SIGTERM |

OUT appears only when it is complete, and a failed run leaves an earlier one unchanged. With OUT,
`mine` and `kitems` print FIMI's histogram: the total, then the itemsets of each length from 0.

`fim_all`, `fim_closed` and `fim_maximal` take `DATA COUNT [OUT]`, as an entry of the FIMI workshop
does. They list the empty itemset when it qualifies, and print only the histogram.

For completion, add `eval "$(_KDCI_COMPLETE=bash_source kdci)"` to `~/.bashrc`. For zsh use
`zsh_source`, and for fish `_KDCI_COMPLETE=fish_source kdci | source`.

`make docs` writes this page from `--help`.
"""


def build_command_reference():
    group = click.Context(cli, info_name="kdci", terminal_width=100, **cli.context_settings)
    help_texts = {
        name: click.Context(cli.get_command(group, name), group, name).get_help()
        for name in COMMANDS
    }
    assert all("Examples:" in text for text in help_texts.values())
    return INTRODUCTION + "".join(
        f"\n## {name}\n\n```\n{text}\n```\n" for name, text in help_texts.items()
    )


@pytest.fixture
def sample_workspace(tmp_path, monkeypatch):
    (tmp_path / "datasets").symlink_to(SAMPLE_DIRECTORY)
    monkeypatch.chdir(tmp_path)


def test_command_reference_matches_help():
    assert (ROOT / "docs/commands.md").read_text() == build_command_reference()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_examples_pass_doctest(page, sample_workspace):
    text = (ROOT / page).read_text().replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    results = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md"])
def test_console_examples_match_documented_output(page, sample_workspace):
    blocks = "".join(re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    examples = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", blocks, re.MULTILINE)
    environment = os.environ | {"PATH": f"{Path(KDCI_PATH).parent}:{os.environ['PATH']}"}
    assert len(examples) > 2
    for command, expected in examples:
        actual = subprocess.check_output(command, shell=True, env=environment, text=True)
        assert not expected or actual == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_links_and_paths_exist(page):
    text = page.read_text()
    paths = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    paths += [ROOT / path for path in re.findall(r"`((?:kdci|tests|benchmarks)/[\w/.]+)`", text)]
    assert [path for path in paths if not path.exists()] == []


if __name__ == "__main__":
    print(build_command_reference(), end="")
