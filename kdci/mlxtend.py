"""mlxtend's frequent_patterns, with the same signatures and data frames.

from kdci.mlxtend import apriori, association_rules, fpgrowth, fpmax
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np
import pandas as pd

from kdci.api.functions import mine
from kdci.api.objects import encode_sets, to_frozensets
from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig
from kdci.datatypes.labels import create_labels
from kdci.datatypes.result_batch import ItemLists, ResultBatch, compute_measure
from kdci.datatypes.schema import ITEMSETS
from kdci.errors import DataError, UsageError
from kdci.mining.rules.splits import split_itemsets
from kdci.runtime.resources import create_call_resources
from kdci.storage.first_scan import MAX_TRANSACTIONS


def _divide_or_default(default: float, numerator: Any, denominator: Any) -> Any:
    return np.divide(
        numerator, denominator, out=np.full(len(numerator), default), where=denominator != 0
    )


# An itemset frame has no counts, so each metric takes the supports of the rule (n), the
# antecedent (a) and the consequent (b). Division by zero gives the same value as in mlxtend.
_METRICS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "antecedent support": lambda n, a, b: a,
    "consequent support": lambda n, a, b: b,
    "support": lambda n, a, b: n,
    "confidence": lambda n, a, b: n / a,
    "lift": lambda n, a, b: n / a / b,
    "representativity": lambda n, a, b: np.ones(len(n)),
    "leverage": lambda n, a, b: n - a * b,
    "conviction": lambda n, a, b: _divide_or_default(np.inf, 1 - b, 1 - n / a),
    "zhangs_metric": lambda n, a, b: _divide_or_default(
        0.0, n - a * b, np.maximum(n * (1 - a), a * (b - n))
    ),
    "jaccard": lambda n, a, b: n / (a + b - n),
    "certainty": lambda n, a, b: _divide_or_default(0.0, n / a - b, 1 - b),
    "kulczynski": lambda n, a, b: (n / a + n / b) / 2,
}


def apriori(
    df: Any,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    low_memory: bool = False,
    n_jobs: int = 1,
) -> Any:
    """Return the frequent itemsets of a one-hot frame, shortest first.

    `verbose`, `low_memory` and `n_jobs` are ignored.
    """
    return _mine_itemsets(df, min_support, False, use_colnames, max_length=max_len, sort="length")


def fpgrowth(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """Return the frequent itemsets of a one-hot frame."""
    return _mine_itemsets(df, min_support, null_values, use_colnames, max_length=max_len)


def fpmax(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """Return the maximal frequent itemsets of a one-hot frame."""
    return _mine_itemsets(
        df, min_support, null_values, use_colnames, max_length=max_len, maximal=True
    )


def association_rules(
    df: Any,
    num_itemsets: int | None = 1,
    df_orig: Any = None,
    null_values: bool = False,
    metric: str = "confidence",
    min_threshold: float = 0.8,
    support_only: bool = False,
    return_metrics: Sequence[str] = tuple(_METRICS),
) -> Any:
    """Return the rules of the itemset frame `df` whose `metric` reaches `min_threshold`."""
    _reject_null_values(null_values)
    metric = "support" if support_only else metric
    if unknown := {metric, *return_metrics} - _METRICS.keys():
        raise UsageError(f"unknown metric {min(unknown)!r}; the metrics are {', '.join(_METRICS)}")
    if not (len(df) and {"support", "itemsets"} <= {*df.columns}):
        raise DataError("df requires the columns support and itemsets, and at least one row")
    support_by_itemset = dict(
        zip(map(frozenset, df["itemsets"]), df["support"].tolist(), strict=True)
    )
    sets = np.fromiter([frozenset(), *support_by_itemset], object)
    supports = np.array([np.nan, *support_by_itemset.values()])
    offsets, items, labels = encode_sets(support_by_itemset)
    n_transactions = _infer_transaction_count(
        supports[1:], max(int(num_itemsets or 1), 1)
    ) or _infer_transaction_count(supports[1:], 1)
    frames = []

    def compute_metric(name: str, rows: Sequence[Any]) -> Any:
        row_supports = [supports[indices] for indices in rows]
        if n_transactions and name in ("confidence", "lift"):
            # A ratio of rounded supports can miss a threshold that the exact counts reach.
            counts = [
                np.rint(support * n_transactions).astype(np.int64) for support in row_supports
            ]
            return compute_measure(name, counts, n_transactions)
        return _METRICS[name](*row_supports)

    def filter_rules(splits: ResultBatch) -> None:
        if not support_only and not all(rows.all() for rows in splits.counts):
            raise KeyError("df lacks a subset of one of its itemsets; try support_only=True")
        is_selected = compute_metric(metric, splits.counts) >= min_threshold
        rows = [indices[is_selected] for indices in splits.counts]
        sides = [sets[indices] for indices in rows[1:]]
        if support_only:
            sides = [
                to_frozensets(lists, labels)
                for lists in splits.take(is_selected.nonzero()[0]).lists
            ]
        columns = dict(zip(("antecedents", "consequents"), sides, strict=True))
        for name in return_metrics:
            is_known = not support_only or name == "support"
            columns[name] = (
                compute_metric(name, rows) if is_known else np.full(len(rows[0]), np.nan)
            )
        frames.append(pd.DataFrame(columns, copy=False))

    # The count column stores each itemset's 1-based row index.
    resources = create_call_resources()
    indexed_itemsets = ResultBatch(ITEMSETS, [ItemLists(offsets, items), np.arange(1, len(sets))])
    singleton_rows = np.zeros(len(labels), np.int64)
    singletons = np.flatnonzero(np.diff(offsets) == 1)
    singleton_rows[items[offsets[singletons]]] = singletons + 1
    catalog = ItemCatalog(create_labels(resources.budget, map(str, labels)), len(sets))
    split_itemsets(
        indexed_itemsets, catalog, singleton_rows.tolist(), (), JobConfig(), filter_rules, resources
    )
    return pd.concat(frames, ignore_index=True)


def _infer_transaction_count(supports: Any, n_transactions: int) -> int | None:
    """Return the least multiple of `n_transactions` that makes all counts integral, or None."""
    while n_transactions <= MAX_TRANSACTIONS and np.all((supports > 0) & (supports <= 1)):
        inexact = supports[np.rint(supports * n_transactions) / n_transactions != supports]
        if not len(inexact):
            return n_transactions
        # Fractions with denominators up to 2^26 are distinguishable as doubles.
        denominator = Fraction(inexact[0]).limit_denominator(2**26).denominator
        if n_transactions % denominator == 0:
            break
        n_transactions = lcm(n_transactions, denominator)
    return None


def _reject_null_values(null_values: bool) -> None:
    if null_values:
        raise UsageError("null_values=True is not supported: a missing value is an absent item")


def _mine_itemsets(
    df: Any, min_support: float, null_values: bool, use_colnames: bool, **options: Any
) -> Any:
    _reject_null_values(null_values)
    if not 0 < min_support <= 1:
        raise UsageError(f"min_support must be in (0, 1], got {min_support}")
    flags = df.set_axis(range(df.shape[1]), axis=1)
    dtypes = {str(dtype) for dtype in set(df.dtypes)}
    if dtypes != {"bool"} and not (dtypes and all(dtype.startswith("Sparse") for dtype in dtypes)):
        flags = flags.to_numpy()
        flags = df.to_numpy(np.float32, na_value=0) if flags.dtype == object else flags
    options["max_length"] = options["max_length"] or None
    result = mine(flags, float(min_support), **options)
    labels = df.columns[result.labels].tolist() if use_colnames else result.labels
    itemsets = to_frozensets(ItemLists(result.offsets, result.items), labels)
    return pd.DataFrame({"support": result.supports, "itemsets": itemsets}, copy=False)
