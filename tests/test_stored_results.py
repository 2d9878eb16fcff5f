"""Backward compatibility of stored results. `stored/` contains format version 1."""

import datetime
import json
import os
import pickle
import pickletools
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import kdci
from tests.harness import run_cli

STORED_DIRECTORY = Path(__file__).with_name("stored")
BASKETS = [["tea", "jam"], ["tea", "jam", "rye"], ["tea"], ["rye", "jam"]]
PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)


def describe_result(result):
    rows = sorted(map(str, result.to_arrow().to_pylist()))
    return type(result), rows, result.labels, result.n_transactions, result.min_count


def test_version_1_pickles_load_completely(tmp_path):
    itemsets, rules = (
        kdci.read(STORED_DIRECTORY / "itemsets.pickle"),
        kdci.read(STORED_DIRECTORY / "rules.pickle"),
    )
    assert describe_result(itemsets) == describe_result(kdci.mine(BASKETS, 2))
    assert describe_result(rules) == describe_result(kdci.rules(BASKETS, 2, 0.6))
    assert (rules.read_as, rules.steps[0]["transactions"]) == ("Python baskets", 4)
    assert [entry.item for entry in rules.recommend(["jam"])] == ["rye", "tea"]
    rules.write(tmp_path / "report.html")
    assert '"Minimum confidence":"60%"' in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["rules.csv", "rules.jsonl", "rules.parquet"])
def test_version_1_rule_files_load_completely(name):
    output = run_cli(
        "recommend", STORED_DIRECTORY / name, "-", "--format", "jsonl", text="jam\nrye\ntea\n"
    )
    recommendations = [json.loads(line) for line in output.stdout.splitlines()]
    assert sorted(
        (*entry["lhs"], entry["item"], entry["confidence"], entry["lift"])
        for entry in recommendations
    ) == (
        sorted(
            (*entry.lhs, *entry.rhs, entry.confidence, entry.lift)
            for entry in kdci.rules(BASKETS, 2)
        )
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_pickle_loads_with_read_and_pickle_loads(protocol, tmp_path):
    for result in (
        kdci.mine(BASKETS, 0.5, closed=True, without="r*", layout="baskets"),
        kdci.rules(BASKETS, 1, significant=1, by="lift"),
        kdci.kitems(BASKETS, [2, 3], 1)[:0],
    ):
        (tmp_path / "result").write_bytes(data := pickle.dumps(result, protocol))
        assert describe_result(kdci.read(tmp_path / "result")) == describe_result(result)
        assert describe_result(pickle.loads(data)) == describe_result(result)


def test_pickle_contains_plain_data_and_public_class_name():
    rules = kdci.rules(BASKETS, 1, significant=0.5, top=3, sort="count")
    operations = list(pickletools.genops(pickle.dumps(rules, 3)))
    assert [name for code, name, _ in operations if code.name == "GLOBAL"] == ["kdci Rules"]
    assert rules.__getstate__()["version"] == 2


@pytest.mark.parametrize(
    "label",
    [
        Decimal("1.5"),
        datetime.date(2020, 1, 2),
        datetime.datetime(2020, 1, 2, tzinfo=ZoneInfo("UTC")),
        pd.Timestamp("2020-01-02"),
        pd.Interval(1, 2),
        np.int16(3),
        ("a", 1),
    ],
    ids=repr,
)
def test_labels_preserve_types(label, tmp_path):
    result = kdci.mine(np.ones((1, 1), bool), 1, columns=[label])
    (tmp_path / "result").write_bytes(pickle.dumps(result))
    assert repr(kdci.read(tmp_path / "result").labels) == repr(result.labels)


class DirectoryMaker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_unknown_class_is_never_called(tmp_path):
    (tmp_path / "result").write_bytes(pickle.dumps(DirectoryMaker(tmp_path / "made")))
    with pytest.raises(kdci.DataError, match="mkdir"):
        kdci.read(tmp_path / "result")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("data", [b"", b"a b\n", pickle.dumps([1]), pickle.dumps(getattr)])
def test_non_result_files_are_rejected(data, tmp_path):
    (tmp_path / "result").write_bytes(data)
    with pytest.raises(kdci.DataError, match=r"not a (pickled )?result"):
        kdci.read(tmp_path / "result")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 3}, "upgrade kdci"), ({"labels": ["a"], "texts": ["a"]}, "do not match")],
)
def test_newer_or_corrupt_state_is_rejected(change, message):
    result = kdci.mine(BASKETS, 2)
    with pytest.raises(kdci.DataError, match=message):
        result.__setstate__(result.__getstate__() | change)
