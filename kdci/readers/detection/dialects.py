"""Infers the separator and the other conventions of delimited text."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import KdciError
from kdci.readers.detection import decision, evidence, signatures
from kdci.readers.question import create_question
from kdci.readers.tables.delimited import NO_SEPARATOR, SEPARATOR_HINT, Delimited, Dialect
from kdci.readers.tables.headers import MAX_TITLE_ROWS, SAMPLE_ROWS, find_row_with_names
from kdci.readers.tables.interpretation import CONCLUSIVE, OBJECTION, Candidate
from kdci.readers.tables.list_cells import is_bracketed
from kdci.readers.text import TextStream
from kdci.runtime.resources import Resources

# A separator is discarded if another occurs in this many times as many lines.
DOMINANCE_RATIO = 5
QUOTING_SAMPLE_SIZE = 1 << 14
_QUOTED_CELL = r'"(?<![^,;|\t\r\n {0}]")(?:[^"]|"")*+"'


def choose_dialect(
    text: TextStream,
    extension: str,
    config: JobConfig,
    resources: Resources,
    objection: str | None = None,
) -> Callable[[TextStream], Delimited]:
    """Return the function that opens `text`. An `objection` says why it may not be FIMI text."""
    separators = _find_separators(text, extension, config)
    dialects = [_create_dialect(text, extension, separator, config) for separator in separators]
    candidates: list[Candidate] = []
    for dialect in dialects if objection or dialects[1:] else ():
        with suppress(KdciError):  # such as a named column that this separator does not give
            table = Delimited(text, dialect, resources)
            candidates += _rank_for_dialect(table, config, objection, len(dialects) > 1)
    candidates.sort(key=lambda candidate: -candidate.score)
    if candidates and not (candidates[0].is_certain and candidates[0].layout == Layout.ONE_HOT):
        raise create_question(candidates, config)
    return partial(Delimited, dialect=dialects[0], resources=resources)


def _rank_for_dialect(
    table: Delimited, config: JobConfig, objection: str | None, is_doubtful: bool
) -> Iterator[Candidate]:
    separator = {"separator": table.dialect.separator} if is_doubtful else {}
    if objection:
        reasons = {"white space may separate the items": 1, objection: OBJECTION}
        schema = decision.create_schema(table, None)
        yield Candidate(Layout.BASKETS, schema, {"header": False}, reasons)
    for layout, schema, options, reasons in decision.rank_candidates(table, config):
        if table.dialect.separator == ":" and "item_separator" in options:
            reasons["each line has an id and a colon"] = 3 * CONCLUSIVE
        if not objection or layout != Layout.BASKETS or schema.header_cells or options:
            yield Candidate(layout, schema, separator | options, reasons)


def _create_dialect(text: TextStream, extension: str, separator: str, config: JobConfig) -> Dialect:
    head, comment = signatures.remove_comments(text.head)
    lines = [*(line.decode(errors="ignore") for line in text.head.splitlines()[:2]), "", ""]
    first, second = (line.lstrip("#% ").rstrip().split(separator) for line in lines[:2])
    start = head[:QUOTING_SAMPLE_SIZE].decode(errors="ignore")
    is_commented = bool(re.match(comment, text.head))
    # A first line with a cell for each column is a header, such as `# of items,price`.
    is_header = is_commented and len(first) == len(second) > 1 and lines[1][0] not in "#%"
    return Dialect(
        separator,
        comment if is_commented and not is_header else b"",
        has_commented_header=is_header and all(re.fullmatch(evidence.NUMBER, c) for c in second),
        has_bare_na=_is_all_text_quoted(start, separator),
        has_quantities=extension == "basket" and not config.separator and b"=" in head,
        trusts_quotes=config.item_separator == "",
    )


def _is_all_text_quoted(head: str, separator: str) -> bool:
    """Return whether all cells but numbers, dates and NA are quoted, even if they need not be."""
    head = head.rpartition("\n")[0] or head
    quoted = re.findall(pattern := _QUOTED_CELL.format(re.escape(separator[-1])), head)
    bare = {*re.split(f"[\r\n]|{re.escape(separator)}", re.sub(pattern, "", head))}
    plain = f"|NA|TRUE|FALSE|{evidence.NUMBER}|{evidence.DATE}"
    is_needless = (separator not in cell and re.fullmatch(r'"[\w .]+"', cell) for cell in quoted)
    return any(is_needless) and all(re.fullmatch(plain, cell.strip()) for cell in bare)


def _find_separators(text: TextStream, extension: str, config: JobConfig) -> list[str]:
    """Return the plausible separators, the most likely first."""
    hint = re.match(SEPARATOR_HINT, text.head)
    if separator := config.separator or (hint and hint[1].decode(errors="replace")):
        return [separator]
    head = signatures.remove_comments(text.head)[0].decode(errors="ignore")
    unquoted = re.sub(_QUOTED_CELL.format(""), "\0", head)
    lines = [line.strip(" ") for line in re.split("[\r\n]", unquoted) if line.strip()]
    lines = (lines if text.is_all_in_head else lines[:-1] or lines)[:SAMPLE_ROWS]
    if lines and all(line[0] in "[{" and is_bracketed(line.strip()) for line in lines):
        return [NO_SEPARATOR]
    common = _select_common_separators(lines, extension, config)
    if rare := signatures.find_rare_separator(unquoted):
        return [rare, *(common or " ")] if rare in ":^~" else [rare]
    is_csv = extension in ("csv", "tsv", "basket")
    if common:
        is_doubtful = not (is_csv or config.needs_columns) and _are_mostly_words(lines, common[0])
        return [" ", *common] if is_doubtful else common
    if config.item_separator and not (config.item and " \0" in unquoted):
        return [NO_SEPARATOR]
    # A single-column CSV is recognized by its extension, or by fully quoted lines.
    is_csv |= bool(re.search("[,;|]", head)) and _delimits_quoted_cells(lines, ",")
    has_spaces = not is_csv and any(" " in line for line in lines)
    return [" " if has_spaces else "\t" if extension == "tsv" else ","]


def _select_common_separators(lines: list[str], extension: str, config: JobConfig) -> list[str]:
    counts = {char: [line.count(char) for line in lines] for char in ",;\t|"}
    line_counts = {
        char: sum(map(bool, counts[char]))
        for char in counts
        if any(counts[char]) and (char != config.item_separator or _is_uniform(counts[char]))
    }
    max_count = max(line_counts.values(), default=0)
    separators = [char for char, n in line_counts.items() if n * DOMINANCE_RATIO > max_count]
    titles, names = lines[:MAX_TITLE_ROWS], config.named_columns
    # In descending order of strength; a test that no separator passes is skipped.
    tests: tuple[Callable[[str], object], ...] = (
        lambda char: _delimits_quoted_cells(lines, char),
        lambda char: find_row_with_names([t.split(char) for t in titles], names) is not None,
        lambda char: _is_uniform(counts[char]),
        lambda char: _is_uniform(counts[char]) and line_counts[char] == max_count,
        lambda char: char == "\t" and (extension == "tsv" or line_counts[char] == max_count),
        lambda char: char != "," or not _have_only_decimal_commas(lines),
    )
    for test in tests if separators[1:] else ():
        separators = [*filter(test, separators)] or separators
    return separators


def _are_mostly_words(lines: list[str], separator: str) -> bool:
    """Return whether spaces separate the items, although some contain `separator`."""
    rows = [line.split() for line in lines]
    is_rare = 2 * sum(separator in line for line in lines) < len(lines)
    is_decimal = separator == "," and _have_only_decimal_commas(lines)
    have_spaces = 2 * sum(len(row) > 1 for row in rows) > len(rows)
    return have_spaces and (is_rare or is_decimal) and evidence.have_moving_values(rows)


def _delimits_quoted_cells(lines: list[str], separator: str) -> bool:
    """Return whether `separator` delimits every quoted cell, which `lines` has as a NUL."""
    cells = (cell for line in lines if "\0" in line for cell in line.split(separator))
    return all(cell.strip(" ") == "\0" for cell in cells if "\0" in cell)


def _is_uniform(counts: list[int]) -> bool:
    """Return whether all lines below any title rows have the same nonzero separator count."""
    mode = Counter(counts).most_common(1)[0][0]
    start = counts.index(mode)
    return mode > 0 and start < MAX_TITLE_ROWS and set(counts[start:]) == {mode}


def _have_only_decimal_commas(lines: list[str]) -> bool:
    return not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines)
