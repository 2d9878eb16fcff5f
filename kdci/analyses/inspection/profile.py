"""Computes the summary statistics of a dataset."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from kdci.analyses.inspection.supports import SupportTrial, run_support_trials
from kdci.datatypes.config import JobConfig
from kdci.datatypes.item_table import ItemTable
from kdci.datatypes.labels import Labels
from kdci.readers.source import Source
from kdci.readers.tables.order_lines import OrderLines
from kdci.runtime.resources import Resources
from kdci.storage.first_scan import ScanOptions, run_first_scan

N_MOST_FREQUENT = 10
# Two identical transactions of this length produce 2^30 itemsets.
MIN_OUTLIER_THRESHOLD = 30
OUTLIER_P95_FACTOR = 4
OUTLIER_MEDIAN_FACTOR = 20  # applies when outliers inflate the 95th percentile
MAX_SUGGESTED_ITEMSETS = 10_000
MAX_CASE_CHECKED_ITEMS = 20_000  # the most frequent; bounds the memory of their Python strings


class Profile(NamedTuple):
    name: str
    read_as: str
    n_transactions: int
    n_dropped: int
    n_items: int
    most_frequent_items: list[tuple[str, int]]
    lengths: dict[int, int]  # transaction count by length, in ascending length order
    trials: list[SupportTrial]
    negative_counts: Mapping[str, int]  # of order lines, by column of quantities
    case_variants: list[list[str]]  # each group of items that differ only in case

    @property
    def mean_length(self) -> float:
        return sum(length * n for length, n in self.lengths.items()) / max(self.n_transactions, 1)

    @property
    def density(self) -> float:
        return self.mean_length / max(self.n_items, 1)

    def get_length_quantile(self, fraction: float) -> int:
        cumulative = list(accumulate(self.lengths.values()))
        return (
            list(self.lengths)[bisect_left(cumulative, fraction * cumulative[-1])]
            if cumulative
            else 0
        )

    @property
    def outlier_threshold(self) -> int:
        """The length above which a transaction is an outlier."""
        threshold = min(
            OUTLIER_P95_FACTOR * self.get_length_quantile(0.95),
            OUTLIER_MEDIAN_FACTOR * self.get_length_quantile(0.5),
        )
        return max(MIN_OUTLIER_THRESHOLD, threshold)

    @property
    def n_outliers(self) -> int:
        outlier_threshold = self.outlier_threshold
        return sum(n for length, n in self.lengths.items() if length > outlier_threshold)

    @property
    def suggested_trial(self) -> SupportTrial | None:
        complete = [trial for trial in self.trials if trial.is_complete]
        within_limit = [trial for trial in complete if trial.n_itemsets <= MAX_SUGGESTED_ITEMSETS]
        return within_limit[-1] if within_limit else next(iter(complete), None)


def build_profile(source: Source, config: JobConfig, resources: Resources) -> Profile:
    scan = run_first_scan(source, config, resources, ScanOptions(counts_lengths=True))
    statistics, item_table, labels = scan.statistics, scan.database.item_table, scan.catalog.labels
    lengths = {
        0: statistics.n_transactions - scan.lengths.total(),
        **dict(sorted(scan.lengths.items())),
    }
    min_count = (
        item_table.get_count(max(item_table.n_columns - N_MOST_FREQUENT, 0))
        if item_table.n_columns
        else 0
    )
    top = item_table.select(min_count)
    columns = sorted(range(top.n_columns), key=lambda column: -top.get_count(column))
    return Profile(
        source.name,
        source.description,
        statistics.n_transactions,
        statistics.n_dropped,
        statistics.n_items,
        [
            (labels[top.get_item(column)], top.get_count(column))
            for column in columns[:N_MOST_FREQUENT]
        ],
        {length: n for length, n in lengths.items() if n},
        run_support_trials(scan, resources),
        source.negative_counts if isinstance(source, OrderLines) else {},
        [] if source.is_one_hot else _find_case_variants(item_table, labels),
    )


def _find_case_variants(item_table: ItemTable, labels: Labels) -> list[list[str]]:
    """Return the groups, and the items within each, by descending count."""
    groups = defaultdict(list)
    for column in reversed(range(item_table.n_columns)[-MAX_CASE_CHECKED_ITEMS:]):
        label = labels[item_table.get_item(column)]
        groups[label.lower()].append(label)
    return [group for group in groups.values() if len(group) > 1]
