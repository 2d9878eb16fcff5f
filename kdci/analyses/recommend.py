"""Recommends the top-ranked items for each cart by matching it against saved rules."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import replace
from functools import lru_cache
from typing import Any, Self

lazy import numpy as np

from kdci.analyses.base import Analysis
from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig, Layout, select_options
from kdci.datatypes.labels import create_labels
from kdci.datatypes.schema import COUNT, ITEM, ITEM_LIST, VALUE, ResultSchema
from kdci.datatypes.statistics import DatasetStatistics
from kdci.datatypes.transactions import TransactionBatch
from kdci.errors import DataError, UsageError, option
from kdci.readers.input_file import open_input
from kdci.readers.source import Source
from kdci.results.executor import MinerExecutor
from kdci.runtime.budget import MIB
from kdci.runtime.libraries import NUMPY_SIZE
from kdci.runtime.resources import Resources
from kdci.storage.rescan import create_frozen_vocabulary
from kdci.storage.unknown_labels import recode_unknown
from kdci.writers.formats import choose_format
lazy from kdci.datatypes.result_batch import ResultBatch
lazy from kdci.mining.rules.matcher import RuleMatcher
lazy from kdci.mining.rules.ranking import rank_rules
lazy from kdci.readers.saved_rules import DISPLAYED_MEASURES, SavedRules

FORMATS = ("fimi", "csv", "jsonl", "parquet")
BATCH_BUFFER_SIZE = 6 * MIB


class RecommendationAnalysis(Analysis):
    """Reads carts as DATA. A cart is identified by its id, or else by its 1-based number."""

    schema = ResultSchema(
        "recommendation",
        cart=VALUE,
        rank=VALUE,
        item=ITEM,
        lhs=ITEM_LIST,
        rhs=ITEM_LIST,
        count=COUNT,
        confidence=VALUE,
        lift=VALUE,
    )
    options = select_options(
        "n",
        "reading",
        "resources",
        "output",
        by={"help": "Rank the rules by this measure.  [default: confidence]"},
        format={"choices": FORMATS},
    )
    del options["max_transaction"]

    def __init__(self, config: JobConfig, rules_path: str) -> None:
        super().__init__(config)
        self._rules_path = rules_path
        self.n_carts = self.n_matched_carts = 0
        if choose_format(config) not in FORMATS:
            raise UsageError(f"recommendations are written as {', '.join(FORMATS)}")
        if config.keep_empty:
            raise UsageError(t"{option('keep_empty')} does not apply: blank lines are not carts")

    @contextmanager
    def open(self, path: str) -> Iterator[Self]:
        if path == self._rules_path == "-":
            raise UsageError("only one of RULES and CARTS can be standard input")
        with open_input(self._rules_path) as self._rules_file, open_input(path) as self._carts:
            self.status: os.stat_result | None = self._carts.status
            self._carts_path = path
            yield self

    def get_other_inputs(self) -> list[os.stat_result | str | None]:
        return [self._rules_file.status, self._rules_path]

    def create_source(self, config: JobConfig, resources: Resources) -> Source:
        """Load the rules first, since their bins decide how the carts are read."""
        resources.budget.reserve_external("recommending", NUMPY_SIZE + BATCH_BUFFER_SIZE)
        by = config.by or "confidence"
        saved = SavedRules(self._rules_file, by, resources)
        order = rank_rules(saved.get_measure, saved.sides[0], by)
        count, confidence, lift = (saved.get_measure(name)[order] for name in DISPLAYED_MEASURES)
        sides = [side.take(order) for side in saved.sides]
        self._rule_columns: list[Any] = [*sides, count.astype(np.int64), confidence, lift]
        self._catalog = ItemCatalog(create_labels(resources.budget, saved.items), 0)
        self.n_rules = len(order)
        return self._carts.create_source(self._adapt_to_bins(config, resources), resources)

    def scan(self, source: Source, resources: Resources) -> tuple[ItemCatalog, DatasetStatistics]:
        self._source = source
        return self._catalog, DatasetStatistics(0, 0, 0)

    def mine(self, executor: MinerExecutor) -> None:
        resources, catalog, source = executor.resources, self._catalog, self._source
        vocabulary = create_frozen_vocabulary(catalog.labels, resources)
        lhs, rhs, *_ = self._rule_columns
        matcher = RuleMatcher(resources.budget, lhs, rhs, len(catalog.labels))
        # Arrays of carts, ranks, items and rules.
        pending = [(*np.zeros((2, 0), np.int64), *np.zeros((2, 0), np.int32))]
        consumer = executor.consumer
        assert consumer

        def flush_pending() -> None:
            *arrays, rules = columns = [*map(np.concatenate, zip(*pending, strict=True))]
            pending[:] = [tuple(column[:0] for column in columns)]
            arrays += [column.take(rules) for column in self._rule_columns]
            consumer.write_batch(ResultBatch(self.schema, arrays))

        @lru_cache(1024)
        def find_bin_code(label: str) -> int | None:
            item = catalog.bins.find_item(label)
            return None if item is None else vocabulary.first_code + item

        def match_carts(batch: TransactionBatch) -> None:
            if catalog.bins.by_column:
                recode_unknown(batch, find_bin_code)
            start, first_cart = 0, self.n_carts
            while start < batch.length:
                matches, n_carts, start = matcher.recommend_for_batch(
                    batch, start, vocabulary.first_code, self.config.n, source.n_blank is not None
                )
                rows, rules, items = np.frombuffer(matches, np.int32).reshape(-1, 3).T.copy()
                ranks = np.arange(1, len(rows) + 1) - rows.searchsorted(rows)
                carts = rows + np.int64(self.n_carts)
                carts = carts + 1 if batch.ids is None else batch.ids[carts - first_cart]
                pending.append((carts, ranks, items, rules))
                if sum(len(arrays[0]) for arrays in pending) >= consumer.min_batch_rows:
                    flush_pending()
                self.n_matched_carts += int(np.count_nonzero(ranks == 1))
                self.n_carts += n_carts

        source.reads_ids = True
        source.scan(vocabulary, [match_carts], resources)
        flush_pending()

    def _adapt_to_bins(self, config: JobConfig, resources: Resources) -> JobConfig:
        """Return `config` with an unbinned table layout if --bins or the rules' bins imply one."""
        bin_columns, path = self._catalog.bins.by_column, self._carts_path
        binned = JobConfig(bins=config.bins, edges=config.edges).named_columns
        column = next(iter(binned or bin_columns), None)
        table_config = replace(config, bins=(), edges=(), layout=Layout.TABLE, target=column)
        if config.has_bins:
            return table_config
        can_reopen = path != "-" and (os.path.isfile(path) or os.path.isdir(path))
        if bin_columns and can_reopen and not config.layout and not config.item:
            # Carts may also be baskets that list the bins themselves.
            with suppress(DataError, UsageError), open_input(path) as carts:
                if {*bin_columns} & {*carts.create_source(table_config, resources).columns}:
                    return table_config
        return config
