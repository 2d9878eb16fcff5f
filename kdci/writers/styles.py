"""The line syntax of each text format."""

import re
from collections.abc import Callable
from typing import NamedTuple
lazy import json

from kdci.datatypes.schema import ITEM_LIST, ResultSchema

FORMULA_AFTER_SEMICOLON = r';(?=[\s"\\]*[-=+@])'


class Style(NamedTuple):
    """An item list is `opening`, followed by each label with `separator`.

    `closing` replaces the last separator, and must have the same length.
    """

    quote: Callable[[str], str]  # for a label that may need escaping
    quote_mark: str  # encloses a label that needs no escaping
    opening: str
    separator: str
    closing: str
    # Returns a column's prefix, given its name and the type of the previous column, if any.
    get_prefix: Callable[[str, str | None], str]
    quote_cell: Callable[[str], str]  # for text outside a list
    end: str
    is_brief: bool  # only the count and two measures, rounded to six digits
    missing: str = ""
    infinite: str = ""
    has_header: bool = False

    def get_prefixes(self, schema: ResultSchema) -> list[str]:
        """Return the text before each column, with the opening of a list."""
        previous_types = [None, *schema.columns.values()]
        return [
            self.get_prefix(name, previous_type) + self.opening * (name in schema.lists)
            for name, previous_type in zip(schema.columns, previous_types, strict=False)
        ]

    def format_header(self, schema: ResultSchema) -> bytes:
        return f"{','.join(schema.columns)}\n".encode() if self.has_header else b""


def quote_fimi(label: str) -> str:
    if label != "=>" and not any(c.isspace() or c in '"()' for c in label):
        return label
    text = label.replace('"', '""').replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\\n")
    return f'"{text}"'


def _quote_spmf(label: str) -> str:
    quoted = quote_fimi(label)
    return f'"{label}"' if quoted.startswith("#") or quoted == "==>" else quoted


def quote_json(label: str) -> str:
    # Many parsers treat these code points as line breaks.
    line_breaks = {code_point: f"\\u{code_point:04x}" for code_point in (0x85, 0x2028, 0x2029)}
    return json.dumps(label, ensure_ascii=False).translate(line_breaks)


def quote_for_spreadsheets(label: str) -> str:
    """Quote as JSON, and escape each semicolon that precedes a formula.

    In locales with a decimal comma, spreadsheets treat a semicolon as the field delimiter.
    """
    return re.sub(FORMULA_AFTER_SEMICOLON, r"\\u003b", quote_json(label))


def _quote_csv(label: str) -> str:
    return quote_for_spreadsheets(label).replace('"', '""')


def _quote_csv_cell(text: str) -> str:
    """Quote a CSV cell, as JSON if it could be a spreadsheet formula or starts like JSON."""
    is_unsafe = text.startswith(("=", "+", "-", "@", '"')) or not text.isprintable()
    if is_unsafe or (";" in text and re.search(FORMULA_AFTER_SEMICOLON, text)):
        text = quote_for_spreadsheets(text)
    return '"' + text.replace('"', '""') + '"' if any(c in text for c in ',;"') else text


def _get_json_prefix(name: str, previous_type: str | None) -> str:
    # The closing of a list includes the comma.
    return {None: "{", ITEM_LIST: " "}.get(previous_type, ", ") + f'"{name}": '


def _create_brief_style(quote: Callable[[str], str], prefixes: dict[str, str], end: str) -> Style:
    def get_prefix(name: str, previous_type: str | None) -> str:
        return prefixes.get(name, "\t" if previous_type else "")

    return Style(quote, "", "", " ", " ", get_prefix, quote, end, True)


_FIMI_PREFIXES = {"rhs": "=> ", "count": "(", "confidence": ", ", "lift": ", "}
_SPMF_PREFIXES = {"rhs": "==> ", "count": "#SUP: ", "confidence": " #CONF: ", "lift": " #LIFT: "}
STYLES = {
    "fimi": _create_brief_style(quote_fimi, _FIMI_PREFIXES, ")\n"),
    "spmf": _create_brief_style(_quote_spmf, _SPMF_PREFIXES, "\n"),
    "jsonl": Style(
        quote_json, '"', "[", ", ", "],", _get_json_prefix, quote_json, "}\n", False, "null", "null"
    ),
    "csv": Style(
        _quote_csv,
        '""',
        '"[',
        ", ",
        ']"',
        lambda _, previous_type: "," if previous_type else "",
        _quote_csv_cell,
        "\n",
        False,
        infinite="inf",
        has_header=True,
    ),
}
