"""Encoding detection and decoding errors, at any offset and block size."""

import gzip

import pytest

from kdci.errors import DataError
from kdci.readers.text import HEAD_SIZE
from tests.harness import run_cli, run_job

ENCODED_WORDS = [
    ("cp1252", "café crème pâté"),
    ("cp1252", "CAFÉ CRÈME PÂTÉ"),
    ("cp1252", "müsli"),
    ("cp1252", "£5"),
    ("cp1250", "żurek masło"),
    ("cp1250", "MASŁO ŻUREK ŚMIETANA STÓŁ"),  # the last word is also valid UTF-8
    ("cp1251", "молоко хлеб"),
    ("gbk", "牛奶 面包 鸡蛋"),
    ("big5", "牛奶 麵包 雞蛋"),
]
PADDING = b"tea\n" * 70_000


def read_labels(data, **options):
    lines = run_job(data, 1, max_length=1, **options).lines
    return {line.split()[0] for line in lines} - {"tea"}


@pytest.mark.parametrize(("encoding", "words"), ENCODED_WORDS)
@pytest.mark.parametrize("padding", [b"", PADDING], ids=["adjacent", "distant"])
def test_code_page_detection(encoding, words, padding):
    data = b"".join(padding + f"{word}\n".encode(encoding) for word in words.split())
    assert read_labels(data, tuning={"block_size": 5000}) == set(words.split())


@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_encoding_detection_samples_entire_pipe(codec):
    data = PADDING + b"caf\xe9\n" + PADDING + b"cr\xe8me\n" + PADDING
    result = run_cli("mine", "-", 1, text=gzip.compress(data) if codec == "gzip" else data)
    assert sorted(result.stdout.splitlines()) == ["café (1)", "crème (1)", "tea (210000)"]


@pytest.mark.parametrize(
    ("encoding", "word"), [("utf-8", "café"), ("utf-8", "x🍎"), ("cp1252", "café")]
)
@pytest.mark.parametrize("boundary", [HEAD_SIZE, 2 * HEAD_SIZE])
def test_multibyte_character_at_block_boundary(encoding, word, boundary):
    for offset in range(boundary - 6, boundary + 2):
        data = b"\n" * offset + word.encode(encoding)
        assert read_labels(data, tuning={"block_size": HEAD_SIZE}) == {word}


def test_utf8_after_long_ascii_header():
    names = [f"column_number_{index}" for index in range(20_000)]
    text = ",".join([*names, "café"]) + "\n" + ("0," * len(names) + "1\n") * 2
    assert run_job(text, 1).lines == ["café (2)"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_input_reserves_no_detector_memory(encoding):
    result = run_cli("mine", "-", 2, "--memory", "48M", text="müsli x\nmüsli y\n".encode(encoding))
    assert result.stdout == "müsli (2)\n"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("bom", ["\ufeff", ""])
def test_byte_order_detection(encoding, bom):
    assert read_labels((bom + "müsli tea\n" * 20).encode(encoding)) == {"müsli"}


@pytest.mark.parametrize("word", ["café", "牛奶"])
@pytest.mark.parametrize("padding", [b"", PADDING], ids=["adjacent", "distant"])
@pytest.mark.parametrize("is_first", [True, False])
def test_invalid_utf8_byte_reports_line_number(word, padding, is_first):
    invalid, valid = b"x\xff\n", f"{word}\n".encode()
    data = invalid + padding + valid if is_first else valid + padding + invalid
    line = 1 if is_first else data.count(b"\n")
    with pytest.raises(DataError, match=f"line {line}: .*--encoding"):
        run_job(data, 1)


@pytest.mark.parametrize("padding", [b"", PADDING], ids=["adjacent", "distant"])
def test_utf8_in_code_page_text_reports_line_number(padding):
    data = "crème\npâté\nbière\n".encode("cp1252") + padding + "café\n".encode()
    with pytest.raises(DataError, match=f"line {data.count(b'\n')}: .*--encoding"):
        run_job(data, 1)
    assert "cafÃ©" in read_labels(data, encoding="cp1252")


@pytest.mark.parametrize(("encoding", "invalid"), [("utf-16-be", b"\xdc\0"), ("gbk", b"\xff\n")])
def test_invalid_sequence_in_later_block_reports_line_number(encoding, invalid):
    data = ("牛奶\n" * 50_000).encode(encoding) + invalid
    with pytest.raises(DataError, match=r"line 50001: .*--encoding"):
        run_job(data, 1, encoding=encoding)


def test_utf16_without_bom_suggests_encoding_option():
    with pytest.raises(DataError, match=r"line 1: .*--encoding"):
        run_job(b"a b\nc", 1, encoding="utf-16")
