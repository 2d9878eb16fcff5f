"""The entry points of detection, which import only what the input requires."""

from collections.abc import Callable
from functools import partial

from kdci.datatypes.config import JobConfig
from kdci.readers.detection import evidence
from kdci.readers.fimi import FimiSource
from kdci.readers.fimi_validator import NUMERIC_COMMENT, FimiValidator
from kdci.readers.source import Source
from kdci.readers.text import TextStream
from kdci.runtime.compression import split_extension
from kdci.runtime.resources import Resources
lazy from kdci.readers.detection import decision, dialects, headers, signatures
lazy from kdci.readers.question import create_question
lazy from kdci.readers.tables.assembly import assemble_source
lazy from kdci.readers.tables.table import Table

type TextOpener = Callable[[TextStream], Table | FimiSource]


def create_table_source(table: Table, config: JobConfig, resources: Resources) -> Source:
    if isinstance(result := decision.interpret_table(table, config), list):
        raise create_question(result, config, table)
    return assemble_source(result, resources)


def create_text_source(text: TextStream, config: JobConfig, resources: Resources) -> Source:
    data = detect_text_format(text, config, resources)(text)
    return data if isinstance(data, FimiSource) else create_table_source(data, config, resources)


def detect_text_format(text: TextStream, config: JobConfig, resources: Resources) -> TextOpener:
    """Return the function that opens `text`, and any other text in the same format."""
    extension, head, comment = split_extension(text.name)[0], text.head, NUMERIC_COMMENT
    if not (is_numeric := not head.translate(None, b"0123456789 \t\n\r\v\f")):
        if opener := signatures.find_declared_format(text, extension, config, resources):
            return opener
        head, comment = signatures.remove_comments(head)
    validator = FimiValidator(extension in ("csv", "tsv"), comment, bool(config.separator))
    may_be_fimi, objection = not config.needs_columns and config.separator in (None, " "), None
    if may_be_fimi and (is_numeric or signatures.are_words(head, extension, validator, config)):
        lines = head.splitlines()[: None if text.is_all_in_head else -1]
        is_explicit = config.separator or config.layout
        if is_explicit or not (objection := _find_objection(lines, extension, config)):
            return partial(FimiSource, validator=validator, lowercases=config.lowercase)
    return dialects.choose_dialect(text, extension, config, resources, objection)


def _find_objection(lines: list[bytes], extension: str, config: JobConfig) -> str | None:
    """Return why `lines`, which have no separator but white space, may not be FIMI text."""
    # Only narrow rows of equal length may be order lines, whose runs of ids show in more rows.
    is_narrow = {len(line.split()) for line in lines[1:9] if line} in ({2}, {3}, {4})
    text = b"\n".join(lines[: 2000 if is_narrow else 200]).decode(errors="ignore")
    has_tabs = "\t" in text and " " not in text
    rows = [line.split("\t" if has_tabs else None) for line in text.split("\n") if line.strip()]
    if not "".join(text.split()).isdigit():
        if config.header is None and headers.has_word_header(rows, has_tabs):
            return "its first row looks like a header"
        if reason := evidence.find_annotation(rows):
            return reason
    if any(evidence.has_counter(part) and not part[0][0].islower() for part in (rows, rows[1:])):
        return "its first column counts the rows or their items"
    is_even = len(rows) > 3 and len({*map(len, rows[1:])}) == 1
    reason = (
        evidence.find_table_evidence(rows[1:], has_tabs, extension == "tsv") if is_even else None
    )
    return reason and f"its rows have equal lengths, and {reason}"
