"""The mlxtend adapter against the mlxtend library."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from mlxtend import frequent_patterns as reference

import kdci
from kdci import mlxtend as adapter

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.random((64, 9)) < np.linspace(0.2, 1.05, 9), columns=list("ihgfedcba"))
FRAMES = {"bool": FRAME, "int": FRAME * 1, "sparse": FRAME.astype(pd.SparseDtype(bool, False))}
FUNCTIONS = ["apriori", "fpgrowth", "fpmax"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")


def sort_rows(frame):
    set_columns = [name for name in frame.columns if frame[name].dtype == object]
    keys = [[sorted(itemset) for itemset in row] for row in frame[set_columns].values]
    return frame.iloc[sorted(range(len(frame)), key=keys.__getitem__)].reset_index(drop=True)


@pytest.mark.parametrize("name", [*FUNCTIONS, "association_rules"])
def test_signatures_match_mlxtend(name):
    actual, expected = (
        inspect.signature(getattr(module, name)).parameters for module in (adapter, reference)
    )
    assert list(actual) == list(expected)
    for parameter in actual.values():
        default = expected[parameter.name].default
        assert parameter.default == (tuple(default) if isinstance(default, list) else default)


@pytest.mark.parametrize("options", [{}, {"use_colnames": True}, {"max_len": 3}])
@pytest.mark.parametrize("frame_type", FRAMES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_itemsets_match_mlxtend(name, frame_type, options):
    actual, expected = (
        getattr(module, name)(FRAMES[frame_type], 0.125, **options)
        for module in (adapter, reference)
    )
    if name != "apriori":
        actual, expected = sort_rows(actual), sort_rows(expected)
    pd.testing.assert_frame_equal(
        actual, expected, check_dtype=len(expected) > 0, check_index_type=False
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "lift", "min_threshold": 1.01},
        {"metric": "zhangs_metric", "min_threshold": 0, "return_metrics": ["lift", "support"]},
        {"support_only": True, "min_threshold": 0.3},
    ],
)
def test_adapter_rules_match_mlxtend(options):
    itemsets = (reference.fpmax if "support_only" in options else reference.apriori)(
        FRAME, 0.3, use_colnames=True
    )
    actual, expected = (
        sort_rows(module.association_rules(itemsets, 64, **options))
        for module in (adapter, reference)
    )
    assert len(actual) > 10
    pd.testing.assert_frame_equal(actual, expected)


def test_kdci_rules_match_mlxtend():
    expected = sort_rows(
        reference.association_rules(reference.apriori(FRAME, 0.25, True), min_threshold=0.7)
    )
    rules = kdci.rules(FRAME, 0.25, 0.7)
    actual = rules.to_pandas().rename(columns={"zhang": "zhangs_metric"})
    actual = actual.assign(
        lhs=[frozenset(r.lhs) for r in rules], rhs=[frozenset(r.rhs) for r in rules]
    )
    actual = sort_rows(actual)
    assert [*actual.lhs, *actual.rhs] == [*expected.antecedents, *expected.consequents]
    for name in {*actual.columns} & {*expected.columns}:
        is_defined = actual[name].notna()
        assert actual[name][is_defined].tolist() == pytest.approx(
            expected[name][is_defined].tolist()
        )


def test_invalid_arguments_raise_errors():
    with pytest.raises(ValueError, match="min_support"):
        adapter.apriori(FRAME, 0)
    with pytest.raises(ValueError, match="neither true nor false"):
        adapter.fpgrowth(FRAME * 2)
    with pytest.raises(ValueError, match="null_values"):
        adapter.fpgrowth(FRAME, null_values=True)
    with pytest.raises(KeyError, match="support_only"):
        adapter.association_rules(adapter.fpmax(FRAME, 0.3))


def test_concurrent_calls_return_complete_itemsets():
    frame = pd.DataFrame([[True] * 16])
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(adapter.fpgrowth, [frame] * 3):
            assert len({*result["itemsets"]}) == 2**16 - 1
            assert result["itemsets"].map(len).sum() == 16 * 2**15


def test_large_sparse_frame_matches_dense_frame():
    dense = pd.DataFrame(np.random.default_rng(0).random((40_000, 4)) < 0.3)
    results = (
        adapter.apriori(frame, 0.001) for frame in (dense, dense.astype(pd.SparseDtype(bool)))
    )
    pd.testing.assert_frame_equal(*results)
