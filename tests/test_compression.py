"""Decompression: multiple streams, padding, corruption and window sizes."""

import bz2
import gzip
import lzma
import random
from compression import zstd

import pytest

from kdci.errors import DataError
from kdci.readers.decompression import INPUT_SIZE
from tests.harness import run_cli, run_job

CODECS = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "zstd": zstd}
EXPECTED = ["a (2)"]


def compress_lines(codec):
    return CODECS[codec].compress(b"a b\n"), CODECS[codec].compress(b"a c\n")


def compress_with_long_window(data):
    """Compress like `zstd --long=31` on a pipe, where the content size is unknown."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()


@pytest.mark.parametrize(("codec", "size"), [("xz", 4), ("xz", 3 * INPUT_SIZE), ("gzip", 5)])
def test_padding_is_skipped(codec, size):
    first, second = compress_lines(codec)
    assert run_job(first + bytes(size) + second + bytes(size), 2).lines == EXPECTED


@pytest.mark.parametrize("codec", ["xz", "bzip2", "zstd"])
def test_invalid_padding_raises_data_error(codec):
    first, second = compress_lines(codec)
    with pytest.raises(DataError, match=f"corrupt {codec}"):
        run_job(first + bytes(3) + second, 2)


@pytest.mark.parametrize("codec", CODECS)
def test_corrupt_later_stream_never_drops_rows(codec):
    first, second = compress_lines(codec)
    for index in range(len(second)):
        corrupted = bytearray(second)
        corrupted[index] ^= 0x10
        try:
            result = run_job(first + corrupted + first, 1)
        except DataError:
            continue
        assert result.summary.statistics.n_transactions == 3


@pytest.mark.parametrize("codec", CODECS)
def test_trailing_bytes_raise_data_error(codec):
    first, second = compress_lines(codec)
    for trailer in [b"a d\n", *(second[:size] for size in range(1, len(second)))]:
        with pytest.raises(DataError, match=codec):
            run_job(first + trailer, 1)


@pytest.mark.parametrize("codec", CODECS)
def test_concatenated_streams_of_any_size(codec):
    rng = random.Random(1)
    sizes = [0, 1, 70_000, 0, 300, 9000]
    parts = ["".join(f"x {rng.randrange(999)}\n" for _ in range(size)) for size in sizes]
    data = b"".join(CODECS[codec].compress(part.encode()) for part in parts)
    assert run_job(data, "50%").lines == [f"x ({sum(sizes)})"]


@pytest.mark.parametrize("first_byte", range(0x50, 0x60))
def test_zstd_skippable_frames_are_ignored(first_byte):
    frame = bytes([first_byte]) + b"\x2a\x4d\x18\3\0\0\0abc"
    assert run_job(frame + frame.join(compress_lines("zstd")) + frame, 2).lines == EXPECTED


def test_zstd_long_window_is_supported():
    assert run_job(compress_with_long_window(b"a b\na c\n"), 2).lines == EXPECTED


@pytest.mark.peak_memory
def test_zstd_window_above_budget_reports_required_memory():
    data = compress_with_long_window(b"1 2\n" * (2 * 10**7))
    result = run_cli("mine", "-", 1, "--memory", "48M", text=data)
    assert result.returncode == 1
    assert "raise --memory by 2048M" in result.stderr
