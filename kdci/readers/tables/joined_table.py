"""Reads the tables of several text files or workbooks as one, with partitions as columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from kdci.datatypes.conditions import Condition
from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import DataError
from kdci.readers.listing import Part
from kdci.readers.parts import PartSet, create_format_error, scan_parts
from kdci.readers.tables.alignment import RowAligner
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.headers import (
    SAMPLE_ROWS,
    find_row_with_names,
    fold_name,
    get_filled_width,
)
from kdci.readers.tables.table import CellCallbacks, Table
from kdci.runtime.resources import Resources

MAX_HEADER_ROW = 30
MAX_SAMPLED_PARTS = 200
MAX_SAMPLE_CELLS = 50_000

# Opens a part as a table, or as None if it is empty.
type TableOpener = Callable[[Part], AbstractContextManager[Table | None]]


class _Alignment(NamedTuple):
    """The arguments of `RowAligner`."""

    sources: list[int | str]
    has_tail: bool = False
    width: int = 0
    header: Sequence[str] = ()
    constant_names: Sequence[str] = ()

    def align_sample(self, rows: Sequence[list[str]]) -> Iterator[list[str]]:
        for row in filter(any, rows):
            yield [
                source if isinstance(source, str) else row[source] if source < len(row) else ""
                for source in self.sources
            ]


def join_tables(
    part_set: PartSet, open_table: TableOpener, config: JobConfig, resources: Resources
) -> Table:
    for part in part_set.parts:
        with open_table(part) as table:
            if table and (table.columns or table.layout or any(map(any, table.sample))):
                has_header_row = table.columns is None and not table.layout
                cls = _TableWithHeaders if has_header_row else _TableWithNames
                return cls(part_set, open_table, part, table, config, resources)
    raise DataError(f"all files of {part_set.name} are empty")


def list_possible_names(table: Table) -> list[str]:
    """Return the column names of `table`, or else the cells of the rows that may be its header."""
    if table.columns is not None or not any(map(any, table.sample)):
        return table.columns or []
    return [cell for row in table.sample[: _find_full_row(table.sample) + 2] for cell in row]


class _JoinedTable(Table):
    can_reread = True

    def __init__(
        self,
        part_set: PartSet,
        open_table: TableOpener,
        first_part: Part,
        first: Table,
        config: JobConfig,
        resources: Resources,
    ) -> None:
        self.name, self.size = part_set.name, part_set.size
        self.format_name, self.unit, self.layout = first.format_name, first.unit, first.layout
        self.decimal_comma = first.decimal_comma
        self._part_set, self._open_table, self._first_name = part_set, open_table, first.name
        self._parts = part_set.parts[part_set.parts.index(first_part) :]
        self._partition_keys = [*{key: None for part in self._parts for key in part.partition}]
        self._selected: Sequence[int] | None = None
        self._used: Sequence[int] | None = None
        self._are_items = False
        self._conditions: Mapping[int, Sequence[Condition]] = {}
        part_set.add_details(first.details)
        self._read_columns(first, config)

    def _read_columns(self, first: Table, config: JobConfig) -> None:
        """Set `sample` and `columns`, and drop the partition keys that are not columns."""
        raise NotImplementedError

    def _prepare_part(self, table: Table, part: Part) -> _Alignment | None:
        """Prepare `table` for a scan. Return None if its rows need no alignment."""
        raise NotImplementedError

    @property
    def details(self) -> list[str]:
        return self._part_set.details

    def set_used_columns(self, columns: Sequence[int], are_items: bool = False) -> None:
        self._used, self._are_items = columns, are_items

    def set_conditions(self, conditions: Mapping[int, Sequence[Condition]]) -> None:
        self._conditions = conditions

    def _forward_usage(self, table: Table, sources: Sequence[int | str]) -> None:
        """Declare the used columns and the conditions to the `table` of one file."""

        def translate(columns: Iterable[int]) -> dict[int, int]:
            indices = {i: sources[i] if i < len(sources) else i for i in columns}
            return {i: source for i, source in indices.items() if isinstance(source, int)}

        if self._used is not None:
            table.set_used_columns([*translate(self._used).values()], self._are_items)
        stored = translate(self._conditions)
        table.set_conditions({source: self._conditions[i] for i, source in stored.items()})

    def choose_scan_thread_count(self, resources: Resources) -> int:
        count = super().choose_scan_thread_count(resources)
        return count if self.unit == "line" else min(count, 2)  # a sheet's rows need the GIL

    def scan(self, callbacks: CellCallbacks, resources: Resources) -> None:
        comment_counts = []

        def align_batch(
            aligner: RowAligner, callback: Callable[[Cells], None], cells: Cells
        ) -> None:
            aligner.align_rows(cells)
            callback(cells)

        def scan_part(part: Part, callbacks: CellCallbacks) -> None:
            with self._open_table(part) as table:
                if not table:
                    return
                if alignment := self._prepare_part(table, part):
                    callbacks = [
                        partial(align_batch, RowAligner(resources.budget, *alignment), callback)
                        for callback in callbacks
                    ]
                table.scan(callbacks, resources)
                comment_counts.append(table.n_comment_rows)
                self._part_set.add_details(table.details)

        if self.unit == "line":
            scan_parts(self._parts, scan_part, callbacks, resources)
        else:  # the budget covers one sheet, and a thread's malloc arena would retain another
            for part in self._parts:
                resources.step_log.progress = lambda: "reading"  # the last one references its sheet
                scan_part(part, callbacks)
        self.n_comment_rows = sum(comment_counts)

    def _drop_stored_keys(self, names: Sequence[str]) -> None:
        folded_names = {*map(fold_name, names)}
        self._partition_keys = [k for k in self._partition_keys if fold_name(k) not in folded_names]

    def _get_partition_values(self, part: Part) -> list[str]:
        for key in self._partition_keys:
            if key not in part.partition:
                raise DataError(f"{part.path} is not in a directory {key}=VALUE, as others are")
        return [part.partition[key] for key in self._partition_keys]

    def _create_column_error(self, table: Table, reason: str) -> DataError:
        return DataError(f"{table.name} has other columns than {self._first_name}: {reason}")


class _TableWithHeaders(_JoinedTable):
    """Files whose first rows may be a header. Until `skip` is called, that is a presumption."""

    _has_header = False
    _rows_below_header: Sequence[list[str]] = ()  # skipped with it, as an underline is

    def _read_columns(self, first: Table, config: JobConfig) -> None:
        self._first_rows = rows = first.sample
        self._data_shapes: set[tuple[int, str]] = set()  # of rows below a header
        keys = {*map(fold_name, self._partition_keys)}
        names = [name for name in config.named_columns if fold_name(name) not in keys]
        index = find_row_with_names(rows, names)
        self._set_header(_find_full_row(rows) if index is None else index)
        self._drop_stored_keys(self._header)
        # A basket or a one-hot row would gain a false item from a column that was not asked for.
        is_table = config.has_bins or config.target or config.select or config.ignore
        if not (config.layout == Layout.TABLE or (is_table and config.layout is None)):
            named = {*map(fold_name, config.named_columns)}
            self._partition_keys = [key for key in self._partition_keys if fold_name(key) in named]
        self.sample = sample = [*rows[: self._header_index], rows[self._header_index]]
        if self._partition_keys:
            padding = [""] * (self._width - self._name_offset - len(self._header))
            sample[-1] = [*self._header, *padding, *self._partition_keys]
        self._extend_sample(sample, first, self._parts[0])
        for part in self._parts[1:MAX_SAMPLED_PARTS]:
            if len(sample) >= SAMPLE_ROWS or sum(map(len, sample)) >= MAX_SAMPLE_CELLS:
                break
            with self._open_table(part) as table:
                if table:
                    self._extend_sample(sample, table, part)
        del sample[SAMPLE_ROWS:]

    def _set_header(self, index: int) -> None:
        row, body = self._first_rows[index], [*filter(any, self._first_rows[index + 1 :])]
        self._header_index, self._header = index, row[: get_filled_width(row)]
        self._names = [*map(fold_name, self._header)]
        widths = {*map(get_filled_width, body)}
        self._width = max([len(self._header), *widths])
        self._name_offset = int(widths == {len(row) + 1})  # R does not name its index column

    def _extend_sample(self, sample: list[list[str]], table: Table, part: Part) -> None:
        index = self._find_header(table)
        header = [] if index is None else table.sample[index]
        rows = table.sample[0 if index is None else index + 1 :]
        if alignment := self._create_alignment(header, part):
            rows = [*alignment.align_sample([row for row in rows if row != header])]
        sample += rows
        self.last_rows_of_parts = [*self.last_rows_of_parts, *rows[-1:]]
        if header:
            self._data_shapes.update(*(_get_shapes(row) for row in rows[:MAX_HEADER_ROW]))

    def skip(self, n_rows: int) -> None:
        filled_counts = [sum(map(bool, row)) for row in self._first_rows[:n_rows]]
        if not filled_counts:
            return
        if not 0 <= n_rows - 1 - self._header_index <= 1:
            self._set_header(filled_counts.index(max(filled_counts)))
        self._has_header = True
        self._rows_below_header = self._first_rows[self._header_index + 1 : n_rows]

    def select(self, columns: Sequence[int]) -> Sequence[int]:
        self._used = columns
        return columns

    def _prepare_part(self, table: Table, part: Part) -> _Alignment | None:
        header: Sequence[str] = ()
        if self._has_header and (index := self._find_header(table)) is not None:
            header, n_rows = table.sample[index], index + 1
            for expected, row in zip(self._rows_below_header, table.sample[n_rows:], strict=False):
                n_rows += row == expected or not re.search(r"\w", "".join(row))
            table.skip(n_rows)
        elif self._has_header:
            self._check_continuation(table)
        alignment = self._create_alignment(header, part)
        self._forward_usage(table, alignment.sources if alignment else ())
        return alignment

    def _find_header(self, table: Table) -> int | None:
        """Return the index of the row with the first file's names, in any order."""
        for index, row in enumerate(table.sample[: max(MAX_HEADER_ROW, self._header_index + 1)]):
            if get_filled_width(row) == len(self._names):
                names = [*map(fold_name, row[: len(self._names)])]
                is_unique = len({*names}) == len(names)
                if names == self._names or (is_unique and {*names} == {*self._names}):
                    return index
                if len(names) > 1 and all(names) and index >= self._header_index:
                    break  # no title looks like this, so a later header is a repeated one
        return None

    def _check_continuation(self, table: Table) -> None:
        """Raise unless `table`, which lacks the header, starts with data, as after `split`."""
        if not any(map(any, table.sample)):
            return
        row = table.sample[_find_full_row(table.sample)]
        names = {fold_name(cell): cell for cell in row if cell}
        if names.keys() & {*self._names}:
            missing = [name for name in self._header if name and fold_name(name) not in names]
            added = [cell for name, cell in names.items() if name not in self._names]
            reason = f"it lacks {missing[0]!r}" if missing else "a name is repeated"
            raise self._create_column_error(table, f"it adds {added[0]!r}" if added else reason)
        if self._data_shapes.isdisjoint(_get_shapes(row)) or len(row) < self._width:
            shown = ", ".join(cell[:40] for cell in row[:8])
            raise self._create_column_error(table, f"it starts with {shown}")

    def _create_alignment(self, header: Sequence[str], part: Part) -> _Alignment | None:
        sources: list[int | str] = [*range(self._width)]
        header = header[: len(self._names)]
        if header and (names := [*map(fold_name, header)]) != self._names:
            indices = {name: i for i, name in enumerate(names, self._name_offset)}
            sources[self._name_offset : self._name_offset + len(names)] = map(
                indices.__getitem__, self._names
            )
        elif not self._partition_keys:
            return None
        sources += self._get_partition_values(part)
        repeated_header = () if self.header_recurs else header
        return _Alignment(sources, False, self._width, repeated_header, self._partition_keys)


class _TableWithNames(_JoinedTable):
    """Files whose format names the columns, or has none. A JSON file may lack any key."""

    def _read_columns(self, first: Table, config: JobConfig) -> None:
        self._required_names = {*map(fold_name, (*config.transaction, *config.item))}
        if first.columns is None:
            self.sample, self._partition_keys = first.sample, []
            return
        is_list_by_name: dict[str, bool] = {}
        samples: list[tuple[Part, list[str], Sequence[list[str]]]] = []
        n_rows = 0
        for part in self._parts:
            with self._open_table(part) as table:
                if not table:
                    continue
                names = self._check_columns(table, first.columns)
                for index, name in enumerate(names):
                    is_list_by_name[name] = is_list_by_name.get(name) or index in table.list_columns
                if n_rows < SAMPLE_ROWS and len(samples) < MAX_SAMPLED_PARTS:
                    samples.append((part, names, table.sample))
                    n_rows += len(table.sample)
        self._drop_stored_keys([*is_list_by_name])
        self.columns = [*is_list_by_name, *self._partition_keys]
        self.list_columns = [i for i, is_list in enumerate(is_list_by_name.values()) if is_list]
        max_rows = min(SAMPLE_ROWS, 1 + 4 * MAX_SAMPLE_CELLS // len(self.columns))
        sample: list[list[str]] = []
        self.sample = sample
        for part, names, rows in samples:
            alignment = _Alignment(self._find_sources(names, part))
            sample += alignment.align_sample(rows[: max_rows - len(sample)])

    def _check_columns(self, table: Table, expected: list[str]) -> list[str]:
        if table.columns is None:
            raise create_format_error(table.name, "baskets", self._first_name, "a table")
        differing = sorted({*table.columns} ^ {*expected})
        missing = [name for name in differing if fold_name(name) in self._required_names]
        is_disjoint = table.columns and {*table.columns}.isdisjoint(expected)
        if differing and (self.layout or missing or is_disjoint):
            raise self._create_column_error(table, f"only one has {(missing or differing)[0]!r}")
        return table.columns

    def _find_sources(self, names: list[str], part: Part) -> list[int | str]:
        indices, columns = {name: i for i, name in enumerate(names)}, self.columns or []
        stored = columns[: len(columns) - len(self._partition_keys)]
        return [*(indices.get(name, "") for name in stored), *self._get_partition_values(part)]

    def select(self, columns: Sequence[int]) -> Sequence[int]:
        self._selected = columns
        return range(len(columns))

    def _prepare_part(self, table: Table, part: Part) -> _Alignment | None:
        if self.columns is None:
            if table.columns is not None:
                raise create_format_error(table.name, "a table", self._first_name, "baskets")
            return None
        sources = self._find_sources(table.columns or [], part)
        has_tail = False
        if self._selected is not None:
            sources = [sources[column] for column in self._selected]
            stored = [source for source in sources if isinstance(source, int)]
            indices = dict(zip(stored, table.select(stored or [0]), strict=False))
            has_tail = sources[-1] in table.list_columns
            sources = [indices[each] if isinstance(each, int) else each for each in sources]
        else:
            self._forward_usage(table, sources)
        return None if sources == [*range(len(sources))] else _Alignment(sources, has_tail)


def _find_full_row(rows: Sequence[list[str]]) -> int:
    """Return the index of the first row below any titles, which have fewer cells."""
    widths = [*map(get_filled_width, rows[:MAX_HEADER_ROW])]
    typical_width = max(widths, key=lambda width: (width > 0, widths.count(width), width))
    min_width = typical_width - (typical_width > 2)
    return next(
        (i for i, width in enumerate(widths) if width >= max(min_width, 1)),
        next(i for i, row in enumerate(rows) if any(row)),
    )


def _get_shapes(row: list[str]) -> set[tuple[int, str]]:
    """Return each cell with its column, and with 0 in place of each number."""
    return {(column, re.sub("[0-9]+", "0", cell)) for column, cell in enumerate(row) if cell}
