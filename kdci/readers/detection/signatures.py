"""Recognizes the text formats that have a signature, and the syntax that FIMI text lacks."""

import re
from collections.abc import Callable
from functools import partial

from kdci.datatypes.config import JobConfig
from kdci.errors import DataError, UsageError, option
from kdci.readers.fimi_validator import COMMENT, NUMERIC_COMMENT, FimiValidator, normalize_spaces
from kdci.readers.text import BINARY_DATA_MESSAGE, TextStream, has_binary_nuls
from kdci.runtime.resources import Resources
lazy from kdci.readers.tables import arff, jsonl, spmf, table

_ARFF = rb"(?i)(\s*+%[^\r\n]*+)*+\s*+@relation\s"
_SPMF = rb"(?i)(\s*+[%#][^\r\n]*+)*+\s*+@(converted_from_|item=)"
_SPMF_UTILITIES = rb"(?<![^\r\n])[0-9]++( [0-9]++)++:[-0-9.]++:[-0-9.]++( [-0-9.]++)++ *+[\r\n]"
_MARKUP = rb"(?i)\s*+<(\?xml|!doctype|html|table)[\s>]"
_JSON = rb'(?m)\s*+(\{\s*+["}]|\[\s*+["\[\]{]|\[[-\w., ]*+\]\s*?$|\[[-\w., ]+,\s*")'
_QUOTED_WORD = rb'(?<!\S)"[^"\r\n]*+"(?!\S)'
# Each separator, with the pattern of a line in which it is one.
_RARE_SEPARATORS = {
    "::": r"\w*[0-9]::.*",
    ":": r"(?![0-9]{1,2}:[0-9]{2}\b)[A-Za-z_# ]*[0-9]+ ?:[^:]*",  # an id, then its items
    **{
        char: rf"[^,;|\t]*[\w)]\{char} ?\w[^,;|\t]*"
        for char in "\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}\N{FULLWIDTH SEMICOLON}§¦\x01^~"
    },
}


def find_declared_format(
    text: TextStream, extension: str, config: JobConfig, resources: Resources
) -> Callable[[TextStream], table.Table] | None:
    head = text.head
    if has_binary_nuls(head):
        raise DataError(t"{text.name} {BINARY_DATA_MESSAGE}")
    if config.separator:
        return None
    if re.match(_MARKUP, head):
        raise DataError(f"{text.name} is XML or HTML; open it in a spreadsheet, and save it as CSV")
    is_csv = extension in ("csv", "tsv")
    if extension in ("json", "jsonl", "ndjson") or (not is_csv and re.match(_JSON, head)):
        return partial(jsonl.JsonTable, config=config, resources=resources)
    if re.match(_ARFF, head):
        return partial(arff.Arff, config=config, resources=resources)
    if re.match(_SPMF, head) or (b":" in head and re.search(_SPMF_UTILITIES, head + b"\n")):
        return partial(spmf.Spmf, resources=resources)
    if b" -1 " in head and re.search(rb" -1 (.* )?-2\s*?(?![^\r\n])", head):
        raise UsageError(
            t"{text.name} contains SPMF sequences, in which -1 ends an itemset and -2 a sequence; "
            t"to mine each sequence as one set of items, add {option('separator', 'space')} "
            t"{option('without', '-[12]')}"
        )
    return None


def remove_comments(head: bytes) -> tuple[bytes, bytes]:
    """Return `head` without comments and stray NULs, and the pattern of its comments."""
    head = head.replace(b"\0", b" ")
    rest = re.sub(NUMERIC_COMMENT, b"", head) if b"#" in head or b"%" in head else head
    if rest.translate(None, b" \t\n\r\v\f").isdigit():
        return rest, NUMERIC_COMMENT
    return (head if rest is head else re.sub(COMMENT, b"", head)), COMMENT


def are_words(head: bytes, extension: str, validator: FimiValidator, config: JobConfig) -> bool:
    """Return whether white space is the only separator, and no word is quoted as R does."""
    if b'"' in head:
        lines = head.rpartition(b"\n")[0] or head  # the last line may be incomplete
        quoted, rest = re.findall(_QUOTED_WORD, lines), re.sub(_QUOTED_WORD, b"", lines)
        has_spaces = not config.separator and any(b" " in word for word in quoted)
        if b'"' not in rest and (has_spaces or not rest.translate(None, b"0123456789.-NA \t\r\n")):
            return False
    if config.separator:
        return True
    is_declared = (extension == "basket" and b"=" in head) or re.match(rb'"?sep=', head)
    has_errors = validator.find_format_errors(normalize_spaces(head))
    return not (is_declared or has_errors or find_rare_separator(head.decode(errors="ignore")))


def find_rare_separator(head: str) -> str | None:
    lines = [line.strip() for line in head.splitlines()[:200] if line.strip()]
    for separator, pattern in _RARE_SEPARATORS.items():
        count = sum(bool(separator in line and re.fullmatch(pattern, line)) for line in lines)
        # A row of one item has no separator, but every row has its id.
        if count > (0.7 if ":" in separator else 0.3) * len(lines):
            return separator
    return None
