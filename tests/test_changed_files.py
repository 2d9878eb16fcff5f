"""A file modified during a scan raises InputChangedError, in every input format."""

import gzip
import io
import os
from unittest import mock

import openpyxl
import pytest

from kdci.errors import InputChangedError
from kdci.readers import input_file
from kdci.readers.streams import DataStream
from kdci.readers.tables import workbook
from tests.harness import run_job

TEXTS = {
    "fimi": (b"1 2 3\n" * 60_000, {}),
    "csv": (b'"tea","jam"\n' * 60_000, {"layout": "baskets", "header": False}),
    "jsonl": (b'["tea", "jam"]\n' * 60_000, {}),
    "gzip": (gzip.compress(b"1 2 3\n" * 60_000, 0), {}),
}


def truncate_file(path):
    os.truncate(path, 200_003)


def overwrite_file(path):
    with open(path, "r+b") as file:
        file.seek(200_003)
        file.write(b'"\0')
    os.utime(path, ns=(1, 1))  # the mtime resolution may be too coarse to show the write


def append_to_file(path):
    with open(path, "ab") as file:
        file.write(b"\n")


@pytest.mark.parametrize("change_file", [truncate_file, overwrite_file, append_to_file])
@pytest.mark.parametrize("format_name", TEXTS)
def test_text_modified_during_scan_raises_changed_error(format_name, change_file):
    read_into, changes = DataStream.read_into, [change_file]

    def change_and_read(stream, view):
        if stream.position > 100_000 and changes:
            changes.pop()(stream.name)
        return read_into(stream, view)

    data, options = TEXTS[format_name]
    with (
        mock.patch.object(DataStream, "read_into", change_and_read),
        pytest.raises(InputChangedError),
    ):
        run_job(data, 1, tuning={"block_size": 4096}, **options)


def test_workbook_modified_during_load_raises_changed_error():
    document, data = openpyxl.Workbook(), io.BytesIO()
    document.active.append(["tea", "jam"])
    document.save(data)
    open_workbook = workbook.open_workbook

    def change_and_open(stream, *args):
        append_to_file(stream.name)
        return open_workbook(stream, *args)

    with (
        mock.patch.object(input_file, "open_workbook", change_and_open),
        pytest.raises(InputChangedError),
    ):
        run_job(data.getvalue(), 1, layout="baskets", header=False)
