import pytest

from kdci.datatypes.support import Support
from kdci.errors import UsageError


@pytest.mark.parametrize(
    ("text", "n_transactions", "count"),
    [
        ("0.07", 100, 7),
        ("7%", 100, 7),
        ("0.071", 100, 8),
        ("1e-3", 88_162, 89),
        (".5", 3, 2),
        ("1", 100, 1),
        ("1.0", 100, 100),
        ("100%", 100, 100),
        ("0.5%", 1000, 5),
        ("500", 100, 500),
        ("1e-300", 100, 1),
        ("0.5", 0, 1),
        ("0.8333333333333334", 6, 5),
        ("83.33333333333334%", 6, 5),
        ("0.8333333333333335", 6, 6),
    ],
)
def test_min_count(text, n_transactions, count):
    assert Support.parse(text).get_min_count(n_transactions) == count


@pytest.mark.parametrize(
    "text",
    ["0", "0.0", "0%", "-1", "-0.1", "1.5", "101%", "1e2", "", ".", "nan", "0,5", "1e-99999"],
)
def test_invalid_support_raises_usage_error(text):
    with pytest.raises(UsageError):
        Support.parse(text)
