"""The base class of the Python result types, Itemsets and Rules."""

import html
import os
from collections.abc import Iterator, Sequence
from copy import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray
lazy import pandas
lazy import pyarrow as pa

from kdci.api.objects import to_tuples
from kdci.api.origin import Origin
from kdci.api.state import decode_state, encode_state
from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import OPTIONS
from kdci.datatypes.labels import create_labels
from kdci.datatypes.result_batch import ResultBatch
from kdci.datatypes.schema import ResultSchema
from kdci.datatypes.statistics import RunSummary
from kdci.errors import UsageError
from kdci.results.arrays import emit_batch
from kdci.results.executor import MinerExecutor
from kdci.results.ordering import Ordering, emit_in_order
from kdci.runtime.resources import create_call_resources
from kdci.runtime.step_log import MetricValue
from kdci.text import escape_unprintable, format_quantity, normalize_label
from kdci.writers.destination import open_destination
from kdci.writers.formats import choose_report_ranking, open_writer
lazy from kdci.results.arrow import to_arrow

ITERATION_BATCH_ROWS = 4096
MAX_DISPLAYED_ROWS = 10
MAX_CELL_WIDTH = 70
MAX_DISPLAYED_MEASURES = 3


class Results[Row]:
    schema: ClassVar[ResultSchema]

    def __init__(self, batch: ResultBatch, origin: Origin) -> None:
        self._batch = batch
        self._origin = origin
        # Read-only, because kernels use the arrays without validating them.
        for array in (*batch.counts, *(part for lists in batch.lists for part in lists)):
            array.flags.writeable = False

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of transactions that contain each result's items."""
        return self._batch.counts[0]

    @property
    def supports(self) -> NDArray[np.float64]:
        return self._batch.compute_measure("support", self.n_transactions)

    @property
    def lengths(self) -> NDArray[np.int64]:
        lengths: NDArray[np.int64] = np.diff(sum(lists.offsets for lists in self._batch.lists))
        return lengths

    @property
    def labels(self) -> list[Any]:
        """The frequent items, in order. The item arrays contain indices into this list."""
        return self._origin.labels.copy()

    @property
    def n_transactions(self) -> int:
        return self._origin.statistics.n_transactions

    @property
    def min_count(self) -> int:
        return self._origin.statistics.min_count

    @property
    def read_as(self) -> str:
        """A description of the detected input format and layout."""
        return self._origin.read_as

    @property
    def steps(self) -> list[dict[str, MetricValue]]:
        """The step log of the run, as `--stats` writes it."""
        return self._origin.steps

    def __len__(self) -> int:
        return self._batch.n_rows

    def __iter__(self) -> Iterator[Row]:
        for start in range(0, len(self), ITERATION_BATCH_ROWS):
            yield from self._get_rows(start, start + ITERATION_BATCH_ROWS)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Row: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Self: ...
    def __getitem__(self, index: Any) -> Row | Self:
        """Return one result by index, or several by a slice, an index array or a mask."""
        if isinstance(index, Integral):
            row = range(len(self))[int(index)]
            return self._get_rows(row, row + 1)[0]
        if isinstance(index, slice):
            rows = np.arange(*index.indices(len(self)))
        else:
            selector = np.asarray(index)
            if selector.ndim != 1 or (selector.size and selector.dtype.kind not in "biu"):
                raise TypeError("results are indexed by an integer, a slice, integers or a mask")
            rows = np.arange(len(self))[selector if selector.size else []]
        return type(self)(self._batch.take(rows), self._origin)

    def __getstate__(self) -> dict[str, Any]:
        return encode_state(self._batch, self._origin)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Results.__init__(self, *decode_state(self.schema, state))

    def to_arrow(self) -> pa.Table:
        """Return a table with the Parquet format's columns. Mixed-type labels become text."""
        labels = self._origin.labels
        try:
            array = pa.array(labels if len({*map(type, labels)}) == 1 else self._origin.texts)
        except pa.ArrowException, OverflowError:
            array = pa.array(self._origin.texts)
        if array.type in (pa.string(), pa.null()):
            n_bytes = max(map(len, self._origin.texts), default=0) * 4 * int(self.lengths.sum())
            array = array.cast(pa.large_string() if n_bytes >> 31 else pa.string())
        return pa.Table.from_batches([to_arrow(self._batch, array, self.n_transactions, False)])

    def to_pandas(self) -> pandas.DataFrame:
        """Return a DataFrame with Arrow list columns, which avoid per-item Python objects."""
        try:
            import pandas
        except ImportError:
            raise UsageError("to_pandas requires pandas; install it, or use to_arrow") from None
        list_types = (pa.ListType, pa.LargeListType)
        return self.to_arrow().to_pandas(
            types_mapper=lambda type_: (
                pandas.ArrowDtype(type_) if isinstance(type_, list_types) else None
            ),
            split_blocks=True,
        )

    def write(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write to `path` in `format`, by default that of its extension: .csv, .parquet, .html…"""
        config, name, read_as, statistics, _, texts, _, input_file = self._origin
        path, schema = os.fspath(path), self.schema
        format = format and OPTIONS["format"].parse("format", format)
        config = replace(config, output=path, format=format)
        config = replace(config, by=choose_report_ranking(config, schema))
        # `ordering` applies only to formats that keep just the top-ranked results.
        ordering = Ordering(by=config.by or "count", max_length=int(self.lengths.max(initial=0)))
        resources = create_call_resources()
        catalog = ItemCatalog(create_labels(resources.budget, texts), statistics.n_transactions)
        with (
            open_destination(path, *input_file.get_inputs(path) if input_file else ()) as output,
            open_writer(config, schema, output, resources) as writer,
        ):
            executor = MinerExecutor(writer, catalog, resources, schema)
            summary = RunSummary(config, name, read_as, statistics, executor.histogram)
            emit = partial(emit_batch, self._batch)
            writer.finish(emit_in_order(emit, ordering, executor, summary))

    def __repr__(self) -> str:
        headings, *rows = self._format_cells()
        table = [
            headings,
            *([escape_unprintable(cell)[:MAX_CELL_WIDTH] for cell in row] for row in rows),
        ]
        widths = [max(len(row[i]) for row in table) for i in range(len(headings))]
        lines = [
            "  ".join(
                cell.ljust(width) if i < len(self.schema.lists) else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in (table if rows else ())
        ]
        return "\n".join(
            [self._format_caption(), *lines, *["…"] * (len(self) > MAX_DISPLAYED_ROWS)]
        )

    def _repr_html_(self) -> str:
        rows = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(self._format_cells())
            for tag in ["td" if index else "th"]
        ]
        suffix = (
            f", of which the first {MAX_DISPLAYED_ROWS}" if len(self) > MAX_DISPLAYED_ROWS else ""
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return (
            f'<p>{self._format_caption()}{suffix}</p><table class="tex2jax_ignore">{body}</table>'
        )

    def _format_caption(self) -> str:
        return (
            f"{format_quantity(len(self), self.schema.noun)} in "
            f"{format_quantity(self.n_transactions, 'transaction')}, "
            f"minimum count {self.min_count:,}"
        )

    def _format_cells(self) -> list[list[str]]:
        """Return the header row and the first MAX_DISPLAYED_ROWS rows as text."""
        head = self._batch.head(min(len(self), MAX_DISPLAYED_ROWS))
        measures = self.schema.measures[:MAX_DISPLAYED_MEASURES]
        columns = [
            [
                ", ".join(map(str, itemset))
                for itemset in to_tuples(lists, self._origin.labels, 0, head.n_rows)
            ]
            for lists in head.lists
        ]
        columns.append([f"{count:,}" for count in head.counts[0].tolist()])
        for name in measures:
            columns.append(
                [f"{value:.4g}" for value in head.compute_measure(name, self.n_transactions)]
            )
        return [[*self.schema.lists, "count", *measures], *map(list, zip(*columns, strict=True))]

    def _get_rows(self, start: int, end: int) -> list[Row]:
        raise NotImplementedError

    def _find_label_indices(self, items: Any) -> list[int | None]:
        """Return the index in `labels` of each of `items`, or None for an unknown item."""
        if not hasattr(self, "_index_by_label"):
            names = [*enumerate(map(str, self._origin.labels)), *enumerate(self._origin.texts)]
            self._index_by_label = {normalize_label(name): index for index, name in names}
        query_items = [items] if isinstance(items, str | Integral) else items
        return [self._index_by_label.get(normalize_label(str(item))) for item in query_items]
