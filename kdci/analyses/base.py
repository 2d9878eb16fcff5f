"""The interface between the pipeline and an analysis."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol, Self

from kdci.datatypes.catalog import ItemCatalog
from kdci.datatypes.config import JobConfig
from kdci.datatypes.options import Option
from kdci.datatypes.schema import ResultSchema
from kdci.datatypes.statistics import DatasetStatistics
from kdci.readers.input_file import open_input
from kdci.readers.source import Source
from kdci.results.executor import MinerExecutor
from kdci.results.ordering import Ordering
from kdci.runtime.resources import Resources

# The option groups of every analysis that mines.
MINING_OPTIONS = ("support", "constraints", "reading", "python", "resources", "output", "command")


class Input(Protocol):
    """An opened but unread input, so that output paths can be checked against it first."""

    @property
    def status(self) -> os.stat_result | None: ...

    def create_source(self, config: JobConfig, resources: Resources, /) -> Source: ...


class Analysis:
    """Base class of job types. The pipeline calls `open`, `scan` and `mine` in this order."""

    options: ClassVar[Mapping[str, Option]]
    schema: ResultSchema
    writes_output = False  # whether `mine` writes OUT itself, instead of emitting results

    def __init__(self, config: JobConfig) -> None:
        """Raise UsageError for a `config` that this analysis cannot run."""
        self.config = config

    @classmethod
    def parse(cls, raw_options: Mapping[str, Any]) -> Self:
        return cls(JobConfig.parse(raw_options, cls.options))

    def open(self, path: str) -> AbstractContextManager[Input]:
        return open_input(path)

    def get_other_inputs(self) -> list[os.stat_result | str | None]:
        """Return the files other than DATA that no output may overwrite."""
        return [self.config.without_file]

    def scan(self, source: Source, resources: Resources) -> tuple[ItemCatalog, DatasetStatistics]:
        """Read `source`, and store what `mine` needs."""
        raise NotImplementedError

    def mine(self, executor: MinerExecutor) -> None:
        raise NotImplementedError

    def get_ordering(self) -> Ordering:
        return Ordering()
