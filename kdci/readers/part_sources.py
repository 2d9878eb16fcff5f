"""Creates one `Source` for the files of a directory, a glob or a list of paths."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import replace
from functools import partial

from kdci.datatypes.config import JobConfig
from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import UsageError
from kdci.readers.blocks import choose_text_thread_count
from kdci.readers.detection.sources import create_table_source, detect_text_format
from kdci.readers.fimi import BLOCKS_PER_THREAD, FimiSource
from kdci.readers.listing import Listing, Part
from kdci.readers.parts import PartSet, check_container, create_format_error, open_part, scan_parts
from kdci.readers.source import BatchCallbacks, Source, format_description
from kdci.readers.streams import Container, DataStream
from kdci.readers.text import HEAD_SIZE, TextStream
from kdci.readers.text_signatures import TextSignature
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.text import format_quantity
lazy from kdci.readers.partition_pruning import prune_parts
lazy from kdci.readers.tables.joined_table import join_tables, list_possible_names
lazy from kdci.readers.tables.parquet import open_parquet
lazy from kdci.readers.tables.table import Table
lazy from kdci.readers.tables.workbook import open_workbook, reserve_workbook

BYTES_PER_PART = 1024
MAX_MERGED_HEADS = 200


def select_parts(
    name: str, listing: Listing, config: JobConfig, resources: Resources
) -> tuple[PartSet, JobConfig]:
    """Return the files that --where does not exclude, and `config` for reading them."""
    parts = listing.parts
    resources.budget.reserve_external("the list of files", BYTES_PER_PART * len(parts) // MIB * MIB)
    if config.where and not config.fill_ids:
        read_names = partial(_read_names, config=config, resources=resources)
        parts, conditions = prune_parts(parts, config.where, read_names)
        config = replace(config, where=conditions)
    notes = [format_quantity(len(parts), "file")]
    if n_excluded := len(listing.parts) - len(parts):
        notes.append(f"{format_quantity(n_excluded, 'file')} excluded by directory")
    if skipped := listing.skipped_paths:
        others = f" and {len(skipped) - 1:,} more" * (len(skipped) > 1)
        notes.append(f"hidden {skipped[0]}{others} skipped")
    return PartSet(name, parts, notes), config


def create_parts_source(
    part_set: PartSet, container: Container, config: JobConfig, resources: Resources
) -> Source:
    if container == Container.TEXT:
        return _create_text_source(part_set, config, resources)
    if container == Container.PARQUET:
        return create_table_source(open_parquet(part_set, resources), config, resources)

    @contextmanager
    def open_sheet(part: Part) -> Iterator[Table]:
        with open_part(part, resources) as stream:
            check_container(stream, container, part_set.reference.path)
            yield open_workbook(stream, config.sheet, resources)

    # The plan for the scan must allow for the largest sheet.
    with open_part(part_set.reference, resources) as stream:
        reserve_workbook(stream, config.sheet, resources)
    return create_table_source(
        join_tables(part_set, open_sheet, config, resources), config, resources
    )


def _read_names(part: Part, config: JobConfig, resources: Resources) -> Sequence[str]:
    """Return the names of the columns that `part` stores, and possibly other texts."""
    table: Table | FimiSource
    with open_part(part, resources) as stream:
        if stream.container == Container.PARQUET:
            table = open_parquet(stream, resources)
        elif stream.container == Container.WORKBOOK:
            table = open_workbook(stream, config.sheet, resources)
        else:
            text = TextStream(stream, config.encoding, resources)
            try:
                table = detect_text_format(text, replace(config, where=()), resources)(text)
            except UsageError:  # more files or the conditions may resolve the doubt
                return re.findall(r"\w+", text.head.decode(errors="ignore"))
        return [] if isinstance(table, FimiSource) else list_possible_names(table)


class _TextParts:
    """Opens text files, which may differ in encoding and compression but not in format."""

    def __init__(self, part_set: PartSet, config: JobConfig, resources: Resources) -> None:
        self._part_set, self._config, self._resources = part_set, config, resources
        with open_part(part_set.reference, resources) as stream:
            self._reference_name = stream.name
            text = TextStream(stream, config.encoding, resources)
            self._signature = TextSignature.from_text(text)
            if not text.is_all_in_head or self._signature.declared_format:
                self._open_text = detect_text_format(text, config, resources)
            else:
                self._open_text = self._detect_from_merged_heads()
            self.is_fimi = isinstance(self._open_text(text), FimiSource)

    def _detect_from_merged_heads(self) -> Callable[[TextStream], Table | FimiSource]:
        """Detect the format from several files, since each is too short to be evidence."""
        resources, first_line = self._resources, None
        with resources.temp_dir.create() as merged:
            for part in self._part_set.parts[:MAX_MERGED_HEADS]:
                with self._open(part) as text, resources.temp_dir.translate_errors():
                    if text and text.is_all_in_head:
                        line, _, rest = (head := text.head.rstrip(b"\r\n")).partition(b"\n")
                        words = sorted(re.findall(rb"\w+", line))
                        is_header = words == first_line and not line[:1].isdigit()
                        merged.write((rest if is_header else head) + b"\n")
                        first_line = first_line or words
                if merged.tell() > HEAD_SIZE:
                    break
            merged.seek(0)
            with closing(DataStream(self._reference_name, merged.fileno())) as stream:
                text = TextStream(stream, "utf-8", resources)
                return detect_text_format(text, self._config, resources)

    @contextmanager
    def _open(self, part: Part) -> Iterator[TextStream | None]:
        with open_part(part, self._resources) as stream:
            check_container(stream, Container.TEXT, self._reference_name)
            text = TextStream(stream, self._config.encoding, self._resources)
            signature = TextSignature.from_text(text)
            if text.is_all_in_head and signature.is_empty:
                yield text if self._config.keep_empty and signature.prefix.isspace() else None
                return
            if not signature.is_compatible(self._signature, bool(self._config.separator)):
                raise create_format_error(
                    stream.name, str(signature), self._reference_name, str(self._signature)
                )
            yield text

    @contextmanager
    def open_table(self, part: Part) -> Iterator[Table | None]:
        with self._open(part) as text:
            table = self._open_text(text) if text else None
            assert not isinstance(table, FimiSource)
            yield table

    @contextmanager
    def open_fimi(self, part: Part) -> Iterator[FimiSource | None]:
        with self._open(part) as text:
            source = self._open_text(text) if text else None
            assert source is None or isinstance(source, FimiSource)
            yield source
            self._part_set.add_details(text.details if text else [])


class _FimiParts(Source):
    can_reread = True

    def __init__(self, part_set: PartSet, files: _TextParts) -> None:
        self.name, self._part_set, self._files = part_set.name, part_set, files

    @property
    def description(self) -> str:
        return format_description("FIMI text", self._part_set.details)

    def choose_scan_thread_count(self, resources: Resources) -> int:
        return choose_text_thread_count(self._part_set.size, BLOCKS_PER_THREAD, resources)

    def scan(self, vocabulary: Vocabulary, consumers: BatchCallbacks, resources: Resources) -> None:
        row_counts = []

        def scan_part(part: Part, consumers: BatchCallbacks) -> None:
            with self._files.open_fimi(part) as source:
                if source:
                    source.scan(vocabulary, consumers, resources)
                    row_counts.append(source.n_rows)

        scan_parts(self._part_set.parts, scan_part, consumers, resources)
        self.n_rows = sum(row_counts)


def _create_text_source(part_set: PartSet, config: JobConfig, resources: Resources) -> Source:
    files = _TextParts(part_set, config, resources)
    if files.is_fimi:
        return _FimiParts(part_set, files)
    table = join_tables(part_set, files.open_table, config, resources)
    return create_table_source(table, config, resources)
