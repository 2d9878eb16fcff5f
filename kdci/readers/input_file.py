"""Opens DATA, detects its container format from its content, and creates its `Source`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from kdci.datatypes.config import JobConfig
from kdci.errors import DataError, UsageError, option
from kdci.readers.detection.sources import create_table_source, create_text_source
from kdci.readers.source import Source
from kdci.readers.streams import STANDARD_INPUT, Container, DataStream
from kdci.readers.text import TextStream
from kdci.runtime.resources import Resources
lazy from kdci.readers.listing import Listing, is_glob
lazy from kdci.readers.part_sources import create_parts_source, select_parts
lazy from kdci.readers.parts import open_part
lazy from kdci.readers.tables.parquet import open_parquet
lazy from kdci.readers.tables.parquet_table import ParquetTable
lazy from kdci.readers.tables.workbook import open_workbook


class InputFile:
    """An open input that has not been read, so that output paths can be checked against it."""

    def __init__(self, paths: Sequence[str], content: DataStream | Listing) -> None:
        self.stream = content if isinstance(content, DataStream) else None
        self.status = self.stream.status if self.stream else None
        self.name = self.stream.name if self.stream else paths[0]
        self.name += f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        self._paths, self._content = paths, content

    @property
    def is_parquet(self) -> bool:
        return self.stream is None or self.stream.container == Container.PARQUET

    def open_parquet(self, resources: Resources) -> ParquetTable:
        if isinstance(self._content, DataStream):
            return open_parquet(self._content, resources)
        part_set, _ = select_parts(self.name, self._content, JobConfig(), resources)
        return open_parquet(part_set, resources)

    def create_source(self, config: JobConfig, resources: Resources) -> Source:
        sources: list[Source] = []
        if self.stream is None or self.stream.size is not None:
            sources.append(self._detect_source(config, resources))
        else:  # a pipe can block, so a worker reads it while this thread shows progress or aborts
            resources.step_log.progress = lambda: "reading"
            resources.run_jobs(
                [lambda: sources.append(self._detect_source(config, resources))], lambda: None
            )
        sources[0].paths = [path for path in self._paths if path != STANDARD_INPUT]
        return sources[0]

    def _detect_source(self, config: JobConfig, resources: Resources) -> Source:
        stream = self._content
        if not isinstance(stream, DataStream):
            part_set, config = select_parts(self.name, stream, config, resources)
            with open_part(part_set.reference, resources) as reference:
                container = reference.container
            _check_options(container, config)
            return create_parts_source(part_set, container, config, resources)
        stream.enter_archive(resources.temp_dir)
        _check_options(container := stream.container, config)
        if container == Container.PARQUET:
            return create_table_source(open_parquet(stream, resources), config, resources)
        if container == Container.WORKBOOK:
            sheet = open_workbook(stream, config.sheet, resources)
            stream.check_unchanged()
            return create_table_source(sheet, config, resources)
        return create_text_source(TextStream(stream, config.encoding, resources), config, resources)


def _check_options(container: Container, config: JobConfig) -> None:
    if config.sheet is not None and container != Container.WORKBOOK:
        raise UsageError(t"{option('sheet')} applies only to a workbook")
    if config.separator is not None and container != Container.TEXT:
        raise UsageError(
            t"{option('separator')} applies only to text; {option('item_separator')} splits cells"
        )


@contextmanager
def open_input(*paths: str) -> Iterator[InputFile]:
    """Open `paths` as one input. Each is a file, a directory or a glob."""
    path = paths[0]
    is_single_file = path == STANDARD_INPUT or (
        not os.path.isdir(path) if os.path.lexists(path) else not is_glob(path)
    )
    if paths[1:] or not is_single_file:
        yield InputFile(paths, Listing(paths))
        return
    with closing(DataStream(path)) as stream:
        try:
            yield InputFile(paths, stream)
        except DataError:
            stream.check_unchanged()  # a concurrent write is the more likely cause
            raise
