"""The provenance of a Python result: its input, options and statistics."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig
from kdci.datatypes.statistics import DatasetStatistics, RunSummary
from kdci.readers.source import Source
from kdci.runtime.resources import Resources
from kdci.runtime.step_log import MetricValue
from kdci.writers.destination import Input


class InputIdentity(NamedTuple):
    """The files, directories or globs that were mined, which `write` must not overwrite."""

    paths: list[str]  # absolute, so that they stay valid after a chdir
    statuses: list[os.stat_result]  # identify them after a rename

    @classmethod
    def find(cls, paths: Sequence[str]) -> Self | None:
        statuses = [os.stat(path) for path in paths if os.path.exists(path)]
        return cls([*map(os.path.realpath, paths)], statuses) if paths else None

    def get_inputs(self, output_path: str) -> list[Input]:
        # A deleted file's inode number is reused, so the modification time must match too.
        with suppress(OSError):
            time = os.stat(output_path).st_mtime_ns
            return [*self.paths, *(each for each in self.statuses if each.st_mtime_ns == time)]
        return [*self.paths]


class Origin(NamedTuple):
    config: JobConfig
    name: str
    read_as: str
    statistics: DatasetStatistics
    labels: list[Any]
    texts: list[str]  # the labels as written to files
    steps: list[dict[str, MetricValue]]
    input_file: InputIdentity | None

    @classmethod
    def from_run(
        cls,
        config: JobConfig,
        source: Source,
        catalog: ItemCatalog,
        resources: Resources,
        summary: RunSummary | None = None,
    ) -> Self:
        """Create the origin of a run. `summary` is None while the run is in progress."""
        n_transactions, texts = catalog.n_transactions, list(catalog.labels)
        min_count = config.support.get_min_count(n_transactions) if config.support else 1
        return cls(
            config,
            source.name,
            source.description,
            summary.statistics if summary else DatasetStatistics(n_transactions, min_count, 0),
            source.restore_labels(texts),
            texts,
            resources.step_log.steps,
            InputIdentity.find(source.paths),
        )
