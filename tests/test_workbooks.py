"""Workbooks in the OpenDocument format."""

import io
import zipfile

import pytest

from kdci.errors import BudgetError, DataError
from tests.harness import run_job

ORDER_LINES = {"transaction": ("order",), "item": "product"}
EMPTY_CELL = "<table:table-cell/>"


def make_cell(text, attributes=""):
    start = f'<table:table-cell office:value-type="string" {attributes}>'
    return f"{start}<text:p>{text}</text:p></table:table-cell>"


def make_row(*cells, repeats=1):
    start = f'<table:table-row table:number-rows-repeated="{repeats}">'
    return f"{start}{''.join(cells)}</table:table-row>"


def make_ods(*rows):
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
        for prefix in ("office", "table", "text")
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="lines">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


@pytest.mark.parametrize("margin", [0, 2])
def test_ods_with_merged_and_repeated_cells(margin):
    indent = EMPTY_CELL * margin
    data = make_ods(
        *[make_row(EMPTY_CELL)] * margin,
        make_row(indent, make_cell("order"), make_cell("product")),
        make_row(indent, make_cell("A"), make_cell("tea"), repeats=2),
        make_row(indent, make_cell("B", 'table:number-rows-spanned="2"'), make_cell("jam")),
        make_row(indent, "<table:covered-table-cell/>", make_cell("tea")),
        make_row('<table:table-cell table:number-columns-repeated="1024"/>', repeats=1_000_000),
    )
    assert run_job(data, 1, **ORDER_LINES).lines == ["jam (1)", "jam tea (1)", "tea (2)"]


def test_repeated_ods_cells_are_charged_before_loading():
    cells = make_cell("tea", 'table:number-columns-repeated="100"')
    with pytest.raises(BudgetError, match="the cell grid"):
        run_job(make_ods(make_row(cells, repeats=100_000)), 1, budget=64 << 20)


@pytest.mark.parametrize("row", ["<table:table-row>", make_row(make_cell("a"), repeats="many")])
def test_corrupt_ods_is_reported(row):
    with pytest.raises(DataError, match="not a readable workbook"):
        run_job(make_ods(row), 1)
