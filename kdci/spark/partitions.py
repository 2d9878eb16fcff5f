"""Transactions as partitions of a DataFrame, each of which an executor reads as a source."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import pyarrow as pa

from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import DataError, option
from kdci.readers.fimi import FimiSource
from kdci.readers.fimi_validator import FimiValidator
from kdci.readers.source import Source
from kdci.readers.streams import DataStream
from kdci.readers.tables.arrow import ArrowTable
from kdci.readers.tables.delimited import Delimited, Dialect
from kdci.readers.tables.layouts import Baskets, Layout
from kdci.readers.tables.sources import TableSource
from kdci.readers.tables.table import ColumnSelection
from kdci.readers.text import TextStream
from kdci.runtime.resources import Resources
from kdci.runtime.tempdir import TempDir

Batches = Iterator[pa.RecordBatch]


@dataclass
class Partitions(Source):
    """The driver's view of a source that only the executors scan."""

    frame: Any
    open_source: Callable[[Batches, Resources], Source]  # serialized to the executors
    name: str
    read_as: str
    item_type: Any = None  # the Spark type of non-string items
    columns: Sequence[str] = ()
    is_one_hot: bool = False

    @property
    def description(self) -> str:
        return self.read_as


class Stage(NamedTuple):
    """Fuses Arrow batch transformations into one Python worker, to avoid JVM round trips."""

    source: Any
    steps: tuple[Callable[[Batches], Batches], ...] = ()
    schema: str = ""  # after the last step

    def then(self, step: Callable[[Batches], Batches], schema: str) -> Stage:
        return Stage(self.source, (*self.steps, step), schema)

    def to_frame(self) -> Any:
        steps = self.steps

        def run_steps(batches: Batches) -> Batches:
            return reduce(lambda result, step: step(result), steps, batches)

        return self.source.mapInArrow(run_steps, self.schema) if steps else self.source


class PartsStream(DataStream):
    """A single-pass byte stream over an iterator of buffers."""

    def __init__(self, name: str, parts: Iterator[memoryview]) -> None:
        self.name, self.codec, self.size, self._raw = name, None, None, None
        self._parts = parts
        self._remainder = memoryview(b"")

    def read_into(self, view: memoryview) -> int:
        length = 0
        while length < len(view):
            remainder = self._remainder or next(self._parts, memoryview(b""))
            if not remainder:
                break
            size = min(len(remainder), len(view) - length)
            view[length : length + size], self._remainder = remainder[:size], remainder[size:]
            length += size
        return length

    @contextmanager
    def look_ahead(self, temp_dir: TempDir, last_read: bytes) -> Iterator[None]:
        """Rewind on exit. Only the driver's single-buffer sample needs encoding detection."""
        remainder, self._remainder = self._remainder, memoryview(last_read + self._remainder)
        yield
        self._remainder = remainder


def _open_text(name: str, encoding: str, batches: Batches, resources: Resources) -> TextStream:
    """Open a column of newline-terminated lines as a text stream."""

    def iter_parts() -> Iterator[memoryview]:
        for lines in (batch.column(0).cast(pa.large_binary()) for batch in batches if len(batch)):
            _, offsets, text = lines.buffers()
            ends = memoryview(offsets).cast("q")[lines.offset :]
            yield memoryview(text).cast("B")[ends[0] : ends[len(lines)]]

    return TextStream(PartsStream(f"a partition of {name}", iter_parts()), encoding, resources)


def open_fimi(
    name: str, encoding: str, validator: FimiValidator, batches: Batches, resources: Resources
) -> Source:
    return FimiSource(_open_text(name, encoding, batches, resources), validator)


def open_delimited(
    name: str,
    encoding: str,
    dialect: Dialect,
    layout: tuple[str, Callable[[Vocabulary], Layout]],
    batches: Batches,
    resources: Resources,
) -> Source:
    """Open a partition of delimited text. The layout skips the header in any partition."""
    text = _open_text(name, encoding, batches, resources)
    return TableSource(Delimited(text, dialect, resources), *layout)


def open_lists(name: str, keeps_blank_rows: bool, batches: Batches, resources: Resources) -> Source:
    """Open a column of string lists as baskets."""
    schema = pa.schema([("items", pa.list_(pa.string()))])
    table = ArrowTable(f"a partition of {name}", "Spark", schema, 0, lambda *_: batches)
    table.select([0])
    return TableSource(
        table,
        "baskets",
        partial(Baskets, selection=ColumnSelection(), keeps_blank_rows=keeps_blank_rows),
    )


def open_orders(name: str, batches: Batches, resources: Resources) -> Source:
    """Open grouped order lines. Raise DataError if the `has_id` column is false in any row."""

    def check_ids(batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch["has_id"].false_count:
            raise DataError(
                t"{name} has an item without its id; "
                t"fill it in, or skip such lines with {option('skip_blank_ids', True)}"
            )
        return batch.select(["items"])

    return open_lists(name, True, map(check_ids, batches), resources)
