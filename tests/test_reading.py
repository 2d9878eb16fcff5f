"""FIMI text parsing: whitespace, line endings, encodings, compression and limits."""

import bz2
import gzip
import lzma
from collections import Counter
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdci.errors import DataError
from kdci.readers import blocks
from tests.harness import run_cli, run_job
from tests.oracle import format_itemset, get_expected_lines, get_item_sort_key, to_fimi_text

CODECS = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "zstd": zstd}
TEXT = "1 2 3\n1 2\n2 3\n4\n"
LINES = ["1 (2)", "1 2 (2)", "2 (3)", "2 3 (2)", "3 (2)"]

ITEMS = st.text("0179aé", min_size=1, max_size=11) | st.sampled_from(["x" * 63, "y" * 2100])
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])


@given(
    st.lists(st.lists(ITEMS, max_size=6), max_size=30),
    st.sampled_from([" ", "\t", "   ", "\x0b"]),
    LINE_ENDS,
    st.booleans(),
    st.sampled_from([1, 2, 7, 64, 4096]),
    st.booleans(),
)
def test_any_whitespace_line_ending_and_block_size(
    rows, space, end, has_final_newline, block_size, keep_empty
):
    text = "".join(space.join(row) + space * (len(row) % 2) + end for row in rows)
    if rows and rows[-1] and not has_final_newline:
        text = text.removesuffix(end)
    result = run_job(
        text, 1, max_length=2, keep_empty=keep_empty, tuning={"block_size": block_size}
    )
    assert result.lines == get_expected_lines(rows, 1, max_length=2)
    assert result.summary.statistics.n_transactions == sum(keep_empty or bool(row) for row in rows)


def test_threads_share_growing_vocabulary():
    rows = [[str(i * 7919 % 50_021), f"a-long-label-{i % 30_011}"] for i in range(120_000)]
    result = run_job(to_fimi_text(rows), 3, max_length=1, threads=4, tuning={"block_size": 4096})
    counts = Counter(item for row in rows for item in row)
    assert result.lines == sorted(format_itemset([item], n) for item, n in counts.items() if n >= 3)


def test_output_items_are_sorted():
    items = ["0", "9", "10", "123456789", "123456790", "18446744073709551616", "-1", "007", "1.0"]
    items += ["NA", "abcdefgh", "abcdefgha", "crème", "é"]
    assert items == sorted(items, key=get_item_sort_key)
    result = run_job(" ".join(reversed(items)), 1, min_length=len(items))
    assert result.lines == [" ".join(items) + " (1)"]


def test_ambiguous_labels_are_quoted():
    result = run_job('12" (a) => =>x #', 1, min_length=5)
    assert result.lines == ['# "(a)" "12""" "=>" =>x (1)']


@pytest.mark.parametrize("text", ["\ufeff" + TEXT, TEXT.replace(" ", "\xa0"), TEXT + "\ufeff\n"])
def test_byte_order_marks_and_unicode_spaces(text):
    assert run_job(text, 2).lines == LINES


@pytest.mark.parametrize("codec", CODECS)
def test_multi_stream_compressed_input(codec):
    parts = b"".join(CODECS[codec].compress(part.encode()) for part in (TEXT[:7], TEXT[7:]))
    assert run_job(parts, 2).lines == LINES
    piped = run_cli("mine", "-", 2, text=parts)
    assert sorted(piped.stdout.splitlines()) == LINES
    assert codec in piped.stderr


@pytest.mark.parametrize("codec", CODECS)
def test_corrupt_compressed_input_raises_data_error(codec):
    compressed = CODECS[codec].compress(to_fimi_text([[str(i * i)] for i in range(5000)]).encode())
    with pytest.raises(DataError, match="is truncated"):
        run_job(compressed[:-9], 1)
    with pytest.raises(DataError, match=f"corrupt {codec}"):
        run_job(compressed[:12] + bytes(300) + compressed[312:], 1)


@pytest.mark.parametrize(
    ("invalid_line", "reason"),
    [
        (b"1 2\x013", "binary"),
        (b"whole milk,tea", "comma"),
        (b"1;2", "semicolon"),
        (b"whole milk\ttea", "tabs"),
        (b"@ITEM=1=tea", "SPMF"),
        (b"9" * 70_000, "longer than 64 KiB"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_invalid_input_after_sample_reports_first_line_number(invalid_line, reason, end):
    text = ((b"1 2 3" + end) * 30_000 + invalid_line + end) * 3
    with pytest.raises(DataError, match=f", line 30001: .*{reason}"):
        run_job(text, 1, threads=2, tuning={"block_size": 5000})


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_non_ascii_character_after_sample(encoding):
    result = run_job(("tea jam\n" * 50_000 + "café crème\n").encode(encoding), 1, max_length=1)
    assert result.lines == ["café (1)", "crème (1)", "jam (50000)", "tea (50000)"]


def test_encoding_change_reports_line_number():
    text = "café tea\n".encode() * 50_000 + "café\n".encode("cp1252") + b"tea\n"
    with pytest.raises(DataError, match="line 50001: the text is not utf-8 throughout"):
        run_job(text, 1)


def test_csv_cells_are_not_split_at_spaces():
    assert run_job("whole milk\ntea\n", 1, name=".csv").lines == ['"whole milk" (1)', "tea (1)"]
    piped = run_cli("mine", "-", 2, text="whole milk,tea\nwhole milk\nrye bread,jam,tea\n")
    assert sorted(piped.stdout.splitlines()) == ['"whole milk" (2)', "tea (2)"]


def test_line_above_length_limit_raises_data_error(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_LINE_SIZE", 1 << 20)
    with pytest.raises(DataError, match="line 2: the line is longer than 1 MiB"):
        run_job("1\n" + "2 " * (1 << 20), 1)


def test_quoted_cell_above_length_limit_raises_data_error():
    text = 'tea,jam\ntea\n"' + "x" * (6 << 20) + '",tea\n'
    with pytest.raises(DataError, match=r"line 3: .* within 4 MiB, the limit"):
        run_job(text, 1)
