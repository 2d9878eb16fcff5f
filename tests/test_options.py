"""The CLI and the Python API match the option declarations in JobConfig."""

import inspect
import re
import typing

import pytest

import kdci
from kdci.analyses.itemsets import ItemsetAnalysis, KItemsetAnalysis
from kdci.analyses.rules import RuleAnalysis
from kdci.api.call import select_keywords
from kdci.datatypes.config import OPTIONS, JobConfig
from kdci.errors import UsageError, option
from tests.harness import run_cli
from tests.test_layers import SOURCES

FUNCTIONS = {
    kdci.mine: ItemsetAnalysis,
    kdci.mine_batches: ItemsetAnalysis,
    kdci.count: ItemsetAnalysis,
    kdci.kitems: KItemsetAnalysis,
    kdci.kitems_batches: KItemsetAnalysis,
    kdci.rules: RuleAnalysis,
    kdci.rules_batches: RuleAnalysis,
}


def find_literals(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return tuple(
        value for argument in typing.get_args(annotation) for value in find_literals(argument)
    )


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda member: member.__name__)
def test_signature_matches_analysis_options(function):
    _, *named, keywords = inspect.signature(function).parameters.values()
    annotations = typing.get_args(keywords.annotation)[0].__annotations__
    expected = select_keywords(FUNCTIONS[function])
    assert {*annotations, *(member.name for member in named)} == expected.keys()
    for name, annotation in annotations.items():
        assert find_literals(annotation) in ((), expected[name].choices)


def test_messages_name_only_declared_options():
    names = {
        name for path in SOURCES for name in re.findall(r"option\(['\"](\w+)", path.read_text())
    }
    assert len(names) > 20
    assert names - OPTIONS.keys() == {"items"}  # of `kdci generate`


def test_job_config_is_frozen():
    with pytest.raises(AttributeError, match="frozen"):
        JobConfig().top = 1


def test_error_formats_options_per_interface():
    error = UsageError(t"try {option('with_', 'a b')} or {option('header', False)} on {'--x'!r}")
    assert str(error) == "try with_='a b' or header=False on '--x'"
    assert error.format_message(option.format_flag) == "try --with 'a b' or --no-header on '--x'"


def test_user_text_in_errors_is_not_reformatted():
    with pytest.raises(UsageError, match="no item '--max-length 3'"):
        kdci.mine([["a"]], 1, with_="--max-length 3")
    assert "no item 'top=3'" in run_cli("mine", "-", 1, "--with", "top=3", text="a\n").stderr
