"""Turns the candidates of detection into a question, after running each on the sample."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import replace
from itertools import islice
from typing import Any, NamedTuple

from kdci.datatypes.config import OPTIONS, JobConfig, Layout
from kdci.datatypes.item_counts import ItemCounts
from kdci.datatypes.labels import select_frequent_items
from kdci.datatypes.vocabulary import Vocabulary
from kdci.errors import KdciError, Message, UsageError, option
from kdci.readers.detection.decision import interpret_table
from kdci.readers.tables.assembly import assemble_source
from kdci.readers.tables.delimited import NAMES_BY_SEPARATOR
from kdci.readers.tables.interpretation import Candidate, Interpretation
from kdci.readers.tables.row_table import RowTable
from kdci.readers.tables.table import Table
from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources
from kdci.text import escape_unprintable, format_quantity

MAX_SUPPORTED_CHOICES = 3
MAX_FOLLOW_UPS = 3
COUNTED_ITEM_COUNT = 10
SHOWN_ITEM_COUNT = 3
# The sample bounds what a preview allocates, and the question must not depend on the job's budget.
PREVIEW_BUDGET = 1024 * MIB
_TITLES = {
    Layout.BASKETS: "Baskets",
    Layout.LONG: "Order lines",
    Layout.TABLE: "A table of column=value items",
    Layout.ONE_HOT: "A one-hot table",
}


class Choice(NamedTuple):
    title: str
    options: dict[str, Any]  # a tuple stands for a repeated option
    transaction_count: int  # in the sample, as are the counts of the items
    most_frequent_items: list[tuple[str, int]]

    def format_flags(self) -> str:
        return " ".join(
            option(name, value).format_flag()
            for name, values in self.options.items()
            for value in (values if isinstance(values, tuple) else [values])
        )

    def format_keywords(self) -> str:
        return ", ".join(
            option(
                name, value[0] if isinstance(value, tuple) and not value[1:] else value
            ).format_keyword()
            for name, value in self.options.items()
        )


class AmbiguousInputError(UsageError):
    """The input can be read in several ways, and options must select one of `choices`."""

    def __init__(self, summary: Message, choices: Sequence[Choice] = ()) -> None:
        self.choices = choices
        super().__init__(summary)

    def format_message(self, format_option: Callable[[option], str]) -> str:
        is_python = format_option is option.format_keyword
        format_choice = Choice.format_keywords if is_python else Choice.format_flags
        return "\n".join(self.iter_lines(format_option, format_choice))

    def iter_lines(
        self, format_option: Callable[[option], str], format_choice: Callable[[Choice], str]
    ) -> Iterator[str]:
        yield from map(escape_unprintable, super().format_message(format_option).split("\n"))
        for number, choice in enumerate(self.choices, 1):
            items = choice.most_frequent_items[:SHOWN_ITEM_COUNT]
            shown = ", ".join(f"{item[:40]} ({count:,})" for item, count in items) or "none"
            transactions = format_quantity(choice.transaction_count, "transaction")
            lines = [f"{number}. {choice.title}", f"     {format_choice(choice)}"]
            lines.append(f"   In the sample: {transactions}; most frequent items: {shown}")
            yield from ("", *map(escape_unprintable, lines))


class _SampleTable(RowTable):
    """The sample of another table, which scanning leaves unchanged."""

    can_reread = True
    format_name = "sample"

    def __init__(self, table: Table) -> None:
        self.name, self.sample, self.columns = table.name, table.sample, table.columns
        self.decimal_comma, self.index_columns = table.decimal_comma, table.index_columns
        self.size, self._start = 0, 0

    def skip(self, n_rows: int) -> None:
        self._start = n_rows

    def iter_rows(self) -> Iterable[Any]:
        return self.sample[self._start :]


def create_question(
    candidates: Sequence[Candidate], config: JobConfig, table: Table | None = None
) -> KdciError:
    """Return the error that lists the best `candidates` whose options work on the sample.

    `table` is the input of detection, unless each candidate has its own.
    """
    failures: list[tuple[Candidate, KdciError]] = []

    def iter_choices(selected: Iterable[Candidate]) -> Iterator[Choice]:
        for candidate in selected:
            try:
                yield _run_candidate(candidate, table or candidate.schema.table, config)
            except KdciError as error:
                failures.append((candidate, error))

    best, supported = candidates[0], (candidate for candidate in candidates if candidate.score > 0)
    choices = [*islice(iter_choices(supported), MAX_SUPPORTED_CHOICES)]
    # An objection may be mistaken, so the user needs a way to overrule it.
    objected = [c for c in candidates if c.score < 0 < max(c.evidence.values())]
    objected.sort(key=lambda candidate: bool(candidate.options.get("ignore")))
    choices += islice(iter_choices(objected), 1)
    choices = choices or [*islice(iter_choices(candidates), 1)]
    if not choices:
        return failures[0][1]
    schema = best.schema
    row_count = format_quantity(sum(map(any, schema.table.sample)), "row")
    summary = [
        t"{schema.table.name} needs options that say how to read it.\n",
        t"Its columns are {schema}.\n" if schema.names[1:] and any(schema.header.names) else "",
        [
            t"It fails as {_TITLES[c.layout].lower()}: {error}\n"
            for c, error in failures
            if c is best
        ],
        t"Choose one, the most likely first. The counts are from a sample, the first {row_count}.",
    ]
    unique = [c for i, c in enumerate(choices) if all(c.options != o.options for o in choices[:i])]
    return AmbiguousInputError(t"{summary}", unique)


def _run_candidate(candidate: Candidate, table: Table, config: JobConfig) -> Choice:
    """Scan the sample with the candidate's options, and answer any further question it raises."""
    options = _get_options(candidate)
    for _ in range(MAX_FOLLOW_UPS):
        result = interpret_table(_SampleTable(table), _add_options(config, options))
        if isinstance(result, Interpretation):
            break
        options |= _get_options(result[0]) | options
    else:
        raise UsageError("it needs further options")
    if separator := options.get("separator"):
        options["separator"] = NAMES_BY_SEPARATOR.get(separator, separator)
    given = {name for name in options if getattr(config, name) != getattr(JobConfig(), name)}
    added = {name: value for name, value in options.items() if name not in given - {"ignore"}}
    return Choice(_describe_candidate(candidate), added, *_count_items(result))


def _get_options(candidate: Candidate) -> dict[str, Any]:
    """Return all options that select `candidate`."""
    options = {name: value for name, value in candidate.options.items() if value != ()}
    if options.keys().isdisjoint(("item", "item_separator")):
        options = {"layout": str(candidate.layout)} | options
    if candidate.schema.doubtful_row is not None:
        options["header"] = bool(candidate.schema.header_cells)
    return options


def _describe_candidate(candidate: Candidate) -> str:
    schema, evidence = candidate.schema, candidate.evidence.items()
    reasons = [reason for reason, weight in evidence if reason and weight > 0]
    reasons += [f"but {reason}" for reason, weight in evidence if weight < 0]
    if (row := schema.doubtful_row) is not None:
        cells = ", ".join(cell[:30] for cell in schema.table.sample[row][:6] if cell)
        reasons.append(f"the row {cells!r} may be {'a header' if schema.header_cells else 'data'}")
    return f"{_TITLES[candidate.layout]}: {'; '.join(reasons)}".removesuffix(": ")


def _add_options(config: JobConfig, options: dict[str, Any]) -> JobConfig:
    values = {name: OPTIONS[name].parse(name, value) for name, value in options.items()}
    values["ignore"] = config.ignore + values.get("ignore", ())
    return replace(config, **values | ({"layout": Layout.LONG} if "transaction" in values else {}))


def _count_items(interpretation: Interpretation) -> tuple[int, list[tuple[str, int]]]:
    """Return the number of transactions, and the most frequent items with their counts."""
    resources = Resources(PREVIEW_BUDGET, 1)
    vocabulary, counts = Vocabulary(resources.budget, PREVIEW_BUDGET), ItemCounts(resources.budget)
    source = assemble_source(interpretation, resources)
    source.scan(
        vocabulary, [lambda batch: counts.count_batch(batch, vocabulary.n_codes)], resources
    )
    min_count = max(counts.get_count_at_rank(COUNTED_ITEM_COUNT), 1)
    labels, table = select_frequent_items([vocabulary], counts, min_count)
    items = [(labels[table.get_item(i)], table.get_count(i)) for i in range(table.n_columns)]
    items.sort(key=lambda item: (-item[1], item[0]))
    return source.n_rows - (source.n_blank or 0), items[:COUNTED_ITEM_COUNT]
