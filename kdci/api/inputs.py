"""Creates a Source from a Python object, importing only the libraries that its type needs."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import replace
from functools import partial
from typing import Any

import numpy as np

from kdci.api.frame_types import get_library, is_frame, is_pandas_frame, peek_first
from kdci.api.paths import extract_paths
from kdci.api.rows import DATA_NAME, open_rows
from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import UsageError
from kdci.readers.detection.sources import create_table_source
from kdci.readers.input_file import open_input
from kdci.readers.source import Source
from kdci.readers.tables.layouts import Baskets
from kdci.readers.tables.order_lines import OrderLines
from kdci.readers.tables.sources import TableSource
from kdci.readers.tables.table import ColumnSelection
from kdci.readers.tables.total_labels import classify_label
from kdci.runtime.resources import Resources
from kdci.text import normalize_label
lazy from kdci.api import frames
lazy from kdci.api.matrices import create_flag_table


@contextmanager
def open_source(data: Any, config: JobConfig, resources: Resources) -> Iterator[Source]:
    if config.columns is not None and not _is_matrix(data, config):
        raise UsageError("columns= applies only to a numpy or scipy matrix")
    paths, data = extract_paths(data)
    if paths:
        with open_input(*paths) as input_file:
            yield input_file.create_source(config, resources)
        return
    for name in ("header", "separator", "encoding", "sheet"):
        if getattr(config, name) is not None:
            raise UsageError(f"{name}= applies only to a file")
    yield _create_memory_source(data, config, resources)


def _is_matrix(data: Any, config: JobConfig) -> bool:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return True
    is_numeric = isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf"
    return is_numeric and config.layout != Layout.BASKETS


def _create_memory_source(data: Any, config: JobConfig, resources: Resources) -> Source:
    if _is_matrix(data, config) or (is_pandas_frame(data) and _has_one_hot_dtypes(data, config)):
        if not _is_plain_one_hot(config):
            raise UsageError(
                "a matrix supports only the one-hot layout, and no option that names columns; "
                "index the matrix, or pass a data frame"
            )
        flags = create_flag_table(data, config.columns, DATA_NAME)
        # Without the layout, a matrix of other integers may be baskets of item numbers.
        flags.accepts_quantities = config.layout == Layout.ONE_HOT
        create_layout = partial(Baskets, selection=ColumnSelection(), keeps_blank_rows=True)
        source = TableSource(flags, "one-hot table", create_layout, (), flags.restore_names)
        source.columns = [normalize_label(str(label)) for label in flags.original_columns]
        return source
    library = get_library(data)
    if is_frame(data):
        return _create_frame_source(data, config, resources)
    is_arrow = library == "pyarrow" or (library != "pandas" and hasattr(data, "__arrow_c_stream__"))
    if is_arrow and not isinstance(data, Iterator):
        return create_table_source(frames.open_column(data, config, resources), config, resources)
    if isinstance(data, Iterable) and getattr(data, "ndim", 1) == 1:
        first, data = peek_first(data)
        if is_frame(first):
            table = frames.FrameTable(get_library(first), data, config, resources)
            return create_table_source(table, config, resources)
    return open_rows(data, config, resources)


def _create_frame_source(frame: Any, config: JobConfig, resources: Resources) -> Source:
    has_totals = is_pandas_frame(frame) and _ends_with_totals(frame)
    rows = frame.iloc[:-1] if has_totals else frame
    table = frames.FrameTable(get_library(frame), [rows], config, resources)
    source = create_table_source(table, config, resources)
    if has_totals and isinstance(source, TableSource | OrderLines):
        source.notes.append("1 totals row skipped")
    return source


def _is_plain_one_hot(config: JobConfig) -> bool:
    has_options = config.lowercase or replace(config, target=None, layout=None).needs_columns
    return config.layout in (None, Layout.ONE_HOT) and not has_options


def _ends_with_totals(frame: Any) -> bool:
    """Return whether the last row of a pandas `frame` is labeled as its sums, as margins are."""
    if len(frame) < 3:
        return False
    labels = frame.index[-1] if frame.index.nlevels > 1 else [frame.index[-1]]
    if not any(isinstance(label, str) and classify_label(label) for label in labels):
        return False
    numbers = frame.select_dtypes("number").fillna(0)
    last_row = numbers.iloc[-1].to_numpy(float)
    return last_row.any() and np.allclose(numbers.iloc[:-1].sum().to_numpy(float), last_row)


def _has_one_hot_dtypes(frame: Any, config: JobConfig) -> bool:
    """Return True if the dtypes of `frame` imply one-hot, which avoids per-column inference."""
    dtypes = {str(dtype) for dtype in set(frame.dtypes)}
    if not _is_plain_one_hot(config):
        return False
    is_sparse = all(dtype.startswith("Sparse") for dtype in dtypes)
    return bool(dtypes) and (dtypes == {"bool"} or is_sparse)
