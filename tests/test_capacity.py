"""The early capacity check rejects only output that exceeds the free disk space."""

from itertools import batched

import pytest

from kdci.results import capacity, executor, lookahead
from kdci.results.capacity import CapacityError
from kdci.runtime import machine
from kdci.runtime.compression import split_extension
from kdci.writers import destination, parquet
from tests.harness import KDCI_PATH, make_dense_text, make_row_text, run_cli, run_job

# 400 times 2^20 itemsets. The itemsets of a single row fit in 1 GiB.
DISJOINT_ROWS = "".join(
    " ".join(map(str, row)) + "\n" for row in batched(range(8000), 20, strict=True)
)


@pytest.fixture
def set_free_space(monkeypatch):
    monkeypatch.setattr(lookahead, "LOOKAHEAD_DELAY_SECONDS", 0)
    return lambda byte_count: monkeypatch.setattr(machine, "get_free_space", lambda _: byte_count)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, "--closed, --top, --max-length"),
        ({"sort": "count"}, "--closed"),
        ({"strategy": "level-wise"}, "--closed"),
        ({"k": (10,)}, "a smaller k"),
        ({"format": "parquet"}, "--closed"),
    ],
    ids=["depth-first", "sorted", "level-wise", "kitems", "parquet"],
)
def test_many_short_rows_raise_capacity_error(options, hint, set_free_space):
    set_free_space(1 << (27 if "format" in options else 30))
    with pytest.raises(CapacityError, match=hint):
        run_job(DISJOINT_ROWS, 1, **options)


@pytest.mark.parametrize("format_", ["fimi", "spmf", "csv", "jsonl"])
@pytest.mark.parametrize("options", [{}, {"k": (4,)}, {"confidence": 0}, {"confidence": 1}])
def test_result_that_exactly_fits_is_written(format_, options, set_free_space, monkeypatch):
    monkeypatch.setattr(capacity, "MIN_CHECKED_RESULTS", 0)
    monkeypatch.setattr(lookahead, "MIN_RESULTS", 0)
    monkeypatch.setattr(executor, "MIN_CHECKED_LENGTH", 0)
    text = make_row_text(8) + make_row_text(5)
    expected = run_job(text, 1, format=format_, **options).output
    set_free_space(len(expected))
    assert run_job(text, 1, format=format_, **options).output == expected
    set_free_space(len(expected) // 4)
    with pytest.raises(CapacityError):
        run_job(text, 1, format=format_, **options)


@pytest.mark.parametrize("name", ["out.gz", "out.zst", "out.xz", "out.bz2", "out.parquet.zst"])
def test_compressed_size_exceeds_lower_bound(name, tmp_path):
    extension, codec = split_extension(name)
    min_size = destination.MIN_COMPRESSED_RESULT_SIZES[codec.name]
    min_size = parquet.MIN_RESULT_SIZE if extension == "parquet" else min_size
    pairs = run_cli("kitems", "-", "-s", 1, "-k", 2, "-o", tmp_path / name, text=make_row_text(800))
    assert (tmp_path / name).stat().st_size > min_size * int(pairs.stdout.split()[0])
    assert "cannot fit" in run_cli("mine", "-", 1, tmp_path / name, text=make_row_text(60)).stderr


@pytest.mark.parametrize(
    ("args", "text"),
    [(["rules"], make_row_text(50)), (["mine", "--generators"], make_dense_text(62))],
    ids=["rules", "generators"],
)
def test_capacity_hint_for_subset_counts(args, text):
    result = run_cli(*args, "-", "-s", 1, "--count", text=text, timeout=10)
    assert result.stderr.endswith("subsets; try a higher support or --max-length\n")


def test_capacity_hint_for_fim_all_names_no_option(tmp_path):
    program = KDCI_PATH.removesuffix("kdci") + "fim_all"
    result = run_cli("-", 1, tmp_path / "out", text=make_row_text(60), program=program)
    assert result.stderr.endswith("; try a higher COUNT, or omit OUT\n")
