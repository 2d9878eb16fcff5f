"""The public mining functions."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol, Unpack, overload

from kdci.analyses.itemsets import ItemsetAnalysis, KItemsetAnalysis
from kdci.analyses.rules import RuleAnalysis
from kdci.api.call import Call
from kdci.api.itemsets import Itemsets
from kdci.api.rule_set import Rules
from kdci.api.signatures import KitemsOptions, MineOptions, Number, RulesOptions


class SparkFrame(Protocol):
    @property
    def isStreaming(self) -> bool: ...


Sizes = int | Iterable[int]


@overload
def mine[S: SparkFrame](  # type: ignore[overload-overlap]
    data: S, support: Number | None = None, **options: Unpack[MineOptions]
) -> S: ...
@overload
def mine(
    data: object, support: Number | None = None, **options: Unpack[MineOptions]
) -> Itemsets: ...
def mine(data: object, support: Number | None = None, **options: Unpack[MineOptions]) -> Any:
    """Find the itemsets that occur in at least `support` of the transactions.

    `data` is a path; an iterable of transactions, each an iterable of `str` or `int`; a pandas,
    polars or Arrow table; or a numpy or scipy matrix of true and false. A Spark DataFrame is mined
    on its cluster, and returns a DataFrame.

    An `int` support is a count, and a `float` a fraction. With `top`, it may be omitted.

    The options are those of `kdci mine`, such as `closed=True`, `max_length=3`, `with_="tea"`,
    `memory="2G"`, or `transaction="order_id", item="sku"` for order lines.

    Raises UsageError, DataError or ResourceError, which are all KdciError.
    """
    return Call(ItemsetAnalysis, data, support=support, **options).collect(Itemsets)


@overload
def kitems[S: SparkFrame](  # type: ignore[overload-overlap]
    data: S, k: Sizes, support: Number | None = None, **options: Unpack[KitemsOptions]
) -> S: ...
@overload
def kitems(
    data: object, k: Sizes, support: Number | None = None, **options: Unpack[KitemsOptions]
) -> Itemsets: ...
def kitems(
    data: object, k: Sizes, support: Number | None = None, **options: Unpack[KitemsOptions]
) -> Any:
    """Find the frequent itemsets of exactly `k` items, or of any of several sizes.

    The arguments are as for `mine`. `strategy="kps"` keeps memory from growing with the data.
    """
    return Call(KItemsetAnalysis, data, k=k, support=support, **options).collect(Itemsets)


@overload
def rules[S: SparkFrame](  # type: ignore[overload-overlap]
    data: S, support: Number, confidence: Number = 0, **options: Unpack[RulesOptions]
) -> S: ...
@overload
def rules(
    data: object, support: Number, confidence: Number = 0, **options: Unpack[RulesOptions]
) -> Rules: ...
def rules(
    data: object, support: Number, confidence: Number = 0, **options: Unpack[RulesOptions]
) -> Any:
    """Find the association rules that reach `support` and `confidence`.

    `data` and `support` are as for `mine`. The options are those of `kdci rules`, such as
    `max_rhs=1`, `rhs="jam"`, `non_redundant=True`, or `top=20, by="lift"`.
    """
    call = Call(RuleAnalysis, data, support=support, confidence=confidence, **options)
    return call.collect(Rules)


def count(data: object, support: Number | None = None, **options: Unpack[MineOptions]) -> int:
    """Return the exact number of itemsets that `mine` would find, without materializing them."""
    return Call(ItemsetAnalysis, data, support=support, **options).count()


def mine_batches(
    data: object, support: Number | None = None, **options: Unpack[MineOptions]
) -> Iterator[Itemsets]:
    """Yield the itemsets of `mine` in batches, for results that exceed memory.

    The search pauses between batches, and stops when the iterator is closed or garbage-collected.
    """
    return Call(ItemsetAnalysis, data, support=support, **options).stream(Itemsets)


def kitems_batches(
    data: object, k: Sizes, support: Number | None = None, **options: Unpack[KitemsOptions]
) -> Iterator[Itemsets]:
    """Yield the itemsets of `kitems` in batches."""
    return Call(KItemsetAnalysis, data, k=k, support=support, **options).stream(Itemsets)


def rules_batches(
    data: object, support: Number, confidence: Number = 0, **options: Unpack[RulesOptions]
) -> Iterator[Rules]:
    """Yield the rules of `rules` in batches."""
    call = Call(RuleAnalysis, data, support=support, confidence=confidence, **options)
    return call.stream(Rules)
