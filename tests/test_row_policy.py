"""Row policies that are inferred from the sample."""

import pytest

import kdci
from tests.test_many_files import ORDER_LINES, count_items, write_files


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("country=UK", {"tea", "jam"}),
        ("country!=UK", {"rye", "oat", "fig", "nut"}),
        ("country=", {"fig", "nut"}),
    ],
)
def test_line_without_id_inherits_the_condition_column(where, expected, tmp_path):
    text = "order,product,country\n1,tea,UK\n,jam,\n2,rye,FR\n,oat,\n3,fig,\n,nut,\n"
    write_files(tmp_path, {"a.csv": text})
    counts = count_items(tmp_path / "a.csv", where=where, fill_ids=True, **ORDER_LINES)
    assert counts.keys() == expected


def test_column_with_values_in_lines_without_id_is_not_inherited(tmp_path):
    write_files(tmp_path, {"a.csv": "order,product,size\n1,tea,2\n,jam,\n,oat,3\n"})
    counts = count_items(tmp_path / "a.csv", where="size>0", fill_ids=True, **ORDER_LINES)
    assert counts.keys() == {"tea", "oat"}


def test_truncated_file_in_a_directory_is_an_error(tmp_path):
    start = "order,product,a,b\n1,tea,1,1\n"
    write_files(tmp_path, {"a.csv": f"{start}2,te", "b.csv": f"{start}3,jam,1,1\n"})
    with pytest.raises(kdci.DataError, match=r"a\.csv.*truncated"):
        count_items(tmp_path, **ORDER_LINES)
