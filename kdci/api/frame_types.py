"""Recognizes data frames without importing their libraries."""

import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any


def get_library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def is_pandas_frame(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def is_frame(data: Any) -> bool:
    """Return True if `data` is a pandas frame or an Arrow-compatible table, not a series."""
    data_type = type(data)
    has_columns = hasattr(data_type, "columns") or hasattr(data_type, "schema")
    is_arrow = hasattr(data_type, "__arrow_c_stream__") or hasattr(data_type, "__arrow_c_array__")
    return is_pandas_frame(data) or (has_columns and is_arrow)


def peek_first(data: Iterable[Any]) -> tuple[Any, Iterable[Any]]:
    """Return the first element or None, and an iterable that still has all elements."""
    iterator = iter(data)
    head = list(islice(iterator, 1))
    is_reiterable = isinstance(data, Collection) and not isinstance(data, Iterator)
    return next(iter(head), None), data if is_reiterable else chain(head, iterator)
