"""Reads transactions from a Python iterable."""

from collections.abc import Iterable, Mapping, Sized
from copy import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import DataError
from kdci.readers.detection.sources import create_table_source
from kdci.readers.source import Source
from kdci.readers.tables.filling import IntegerLog
from kdci.readers.tables.row_table import RowTable
from kdci.readers.tables.table import CellCallbacks
from kdci.runtime import quotas
from kdci.runtime.resources import Resources

DATA_NAME = "the data"
BYTES_PER_ROW = 64
# Below both limits, a scan is faster than starting a thread.
MAX_SMALL_ROWS = 200
MAX_SMALL_ITEMS = 2000
MAX_CACHE_BITS = 17
# Rows of any other type, such as a database cursor, may be bound to the caller's thread.
_CONTAINERS = {list, tuple, set, frozenset, range, np.ndarray, str, type(None)}


def open_rows(data: Any, config: JobConfig, resources: Resources) -> Source:
    is_scalar = not isinstance(data, Iterable) or getattr(data, "ndim", 1) == 0
    if is_scalar or isinstance(data, bytes | bytearray | Mapping):
        hints = {"LazyFrame": "; collect() it", "dict": "; give its values()"}
        raise DataError(
            "the data must be a path, an iterable of transactions, a data frame or a matrix, "
            f"not a {type(data).__name__}{hints.get(type(data).__name__, '')}"
        )
    resources.is_small_input = (
        isinstance(data, list | tuple)
        and len(data) <= MAX_SMALL_ROWS
        and sum(map(_estimate_length, data)) < MAX_SMALL_ITEMS
    )
    table = PythonRows(data, config.item_separator or "")
    return create_table_source(table, replace(config, item_separator=None), resources)


def _estimate_length(row: Any) -> int:
    return len(row) if isinstance(row, Sized) and getattr(row, "ndim", 1) == 1 else MAX_SMALL_ITEMS


class PythonRows(RowTable):
    name = DATA_NAME
    format_name = "Python"
    unit = "transaction"
    layout = Layout.BASKETS
    has_lists = True
    integer_log: IntegerLog

    def __init__(self, rows: Iterable[Any], item_separator: str) -> None:
        self._rows, self.item_separator = rows, item_separator
        self.size = BYTES_PER_ROW * len(rows) if isinstance(rows, Sized) else None

    def iter_rows(self) -> Iterable[Any]:
        return self._rows

    def scan(self, callbacks: CellCallbacks, resources: Resources) -> None:
        """Scan the rows, on the caller's thread if there is one callback, as cursors require."""
        quota = resources.budget.get_quota(quotas.INTEGER_LABELS)
        n_slots = MAX_SMALL_ITEMS if resources.is_small_input else quota // 16
        n_bits = min(n_slots.bit_length(), MAX_CACHE_BITS)
        self.integer_log = IntegerLog(resources.create_spool(quota), n_bits)
        was_small, resources.is_small_input = resources.is_small_input, True
        try:
            super().scan(callbacks, resources)
        finally:
            resources.is_small_input = was_small

    def choose_scan_thread_count(self, resources: Resources) -> int:
        n_threads = super().choose_scan_thread_count(resources)
        if n_threads > 1 and isinstance(self._rows, list | tuple):
            return n_threads if _CONTAINERS.issuperset(map(type, self._rows)) else 1
        return 1

    def convert(self, cell: Any) -> str | int | None:
        if isinstance(cell, str):
            return "".join(cell)
        if type(cell).__name__ in ("NAType", "NaTType", "NoneType", "MaskedConstant"):
            return None
        if isinstance(cell, Real) and not isinstance(cell, bool | np.timedelta64):
            if cell != cell:
                return None
            # A missing value turns a column of whole numbers into floats.
            if isinstance(cell, Integral) or (abs(cell) != np.inf and cell % 1 == 0):
                return int(cell)  # type: ignore[call-overload, no-any-return]
        hint = "; give a one-hot table as an array" if isinstance(cell, bool | np.bool_) else ""
        raise ValueError(f"an item must be a str or an int, got {cell!r:.40}{hint}")

    def restore_labels(self, labels: list[str]) -> list[Any]:
        """Return `labels` in their input types. One seen as both `int` and `str` is an `int`."""
        integers = self.integer_log.find_integers(labels)
        return [int(label) if label in integers else label for label in labels]
