"""Writes results of any schema as lines of text."""

from typing import Any

import numpy as np

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.labels import Labels, create_labels
from kdci.datatypes.result_batch import ResultBatch
from kdci.datatypes.schema import ITEM, ITEM_LIST, ResultSchema
from kdci.results.arrays import ArrayConsumer
from kdci.results.consumer import OutputSizeEstimate
from kdci.runtime.budget import KIB
from kdci.runtime.resources import Resources
from kdci.writers.cells import format_floats, format_integers, format_lists, join_columns
from kdci.writers.destination import Destination
from kdci.writers.escaping import escape_labels
from kdci.writers.styles import Style

BATCH_SIZE = 256 * KIB


class TableTextWriter(ArrayConsumer):
    def __init__(self, destination: Destination, style: Style, schema: ResultSchema) -> None:
        super().__init__(schema, self._write_rows, BATCH_SIZE)
        self._destination, self._style = destination, style

    def start(self, catalog: ItemCatalog, resources: Resources) -> OutputSizeEstimate:
        style, budget = self._style, resources.budget
        self._list_labels = escape_labels(catalog.labels, style)
        self._cell_labels = create_labels(budget, map(style.quote_cell, catalog.labels))
        self._delimiters = create_labels(budget, [*style.get_prefixes(self.schema), style.end])
        self._destination.write(style.format_header(self.schema))
        return super().start(catalog, resources)

    def _write_rows(self, batch: ResultBatch) -> None:
        columns = batch.compute_columns(self.catalog.n_transactions)
        cells = [self._format_column(self.schema.columns[name], columns[name]) for name in columns]
        self._destination.write(join_columns(cells, self._delimiters))

    def _format_column(self, column_type: str, values: Any) -> Labels:
        if column_type == ITEM_LIST:
            return format_lists(values, self._list_labels, self._style)
        if column_type == ITEM:
            return self._cell_labels.take(values.astype(np.intp))
        if values.dtype.kind == "f":
            return format_floats(self._budget, values, self._style)
        if values.dtype.kind == "i":
            return format_integers(self._budget, values)
        # Quoting is slow, so each run of equal strings is quoted once.
        is_run_start = np.concatenate([[True], values[1:] != values[:-1]])[: len(values)]
        texts = create_labels(self._budget, map(self._style.quote_cell, values[is_run_start]))
        return texts.take(is_run_start.cumsum() - 1)
