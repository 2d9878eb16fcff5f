"""The statistics that a run reports in addition to its results."""

from typing import NamedTuple

from kdci.datatypes.config import JobConfig
from kdci.datatypes.histogram import LengthHistogram


class DatasetStatistics(NamedTuple):
    n_transactions: int
    min_count: int
    max_item_count: int
    n_items: int = 0
    n_dropped: int = 0  # by --max-transaction


class RunSummary(NamedTuple):
    config: JobConfig
    name: str
    read_as: str
    statistics: DatasetStatistics
    histogram: LengthHistogram
    is_tied: bool = False  # --top truncated a group of tied results
    n_submitted: int = 0  # results submitted to a consumer that keeps only the top results
