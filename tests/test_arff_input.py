"""ARFF rows are read as Weka reads them."""

import pytest

from kdci import DataError
from tests.harness import run_job
from tests.oracle import mine_brute_force
from tests.test_layouts import mine_counts

HEADER = "@relation r\n@attribute tea {n y}\n@attribute 'a\\'b' {'?', 'c d'}\n@data\n"


@pytest.mark.parametrize("block_size", [5, 1 << 16])
@pytest.mark.parametrize(
    ("data", "rows"),
    [
        ("y 'c d'\nn\t?\n y ,, \"c d\", % note\n", [["tea=y", "a'b=c d"]] * 2 + [["tea=n"]]),
        ("?,'?'\n{0 ?}\n{0 ?, 1 ?}\n", [["a'b=?"], ["a'b=?"], []]),
        ("y, c d\n?,?\n", [["tea=y", "a'b=c d"], []]),
        ("{0 y 1 'c d'}\n{1 c d, 0 ?}\n{1 ?}\n", [["tea=y", "a'b=c d"], ["a'b=c d"], ["tea=n"]]),
        ("y,?,{3}\n{1 ?} {2.0}\ny ? { 0 }\n{1 ?},{1} % note\n", [["tea=y"], ["tea=n"]] * 3),
    ],
)
def test_rows_match_weka(data, rows, block_size):
    counts = mine_counts(HEADER + data, 1, tuning={"block_size": block_size})
    assert counts == mine_brute_force(rows, 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("y,?,{0.5}", "weight must be a whole number"),
        ("{0 y} {-1}", "weight must be a whole number"),
        ("{0 y} {x}", "expected the end of the row"),
        ("y ? n", "2 attributes, but 3 values"),
        ("y,'c d", "never closed"),
        ("y,'c'd", "closes in the middle"),
        ("{2 y}", "attribute's index"),
        ("{0 y, 0 n}", "occurs twice"),
        ("{0 y", "closing brace"),
    ],
)
def test_invalid_row_reports_line_and_cause(row, message):
    with pytest.raises(DataError, match=f"line 7: .*{message}"):
        run_job(f"{HEADER}y,?,{{5}}\n% note\n{row}\n", 1)


def test_sparse_one_hot_rows():
    header = "@relation r\n@attribute a {0,1}\n@attribute b numeric\n@attribute c {1,0}\n@data\n"
    counts = mine_counts(header + "{0 1}\n{1 1, 2 0}\n{2 0}\n", 1, layout="one-hot")
    assert counts == mine_brute_force(["ac", "b", ""], 1)
