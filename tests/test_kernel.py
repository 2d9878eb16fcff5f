import numpy as np
import pytest

from kdci import _core
from kdci.errors import UsageError
from kdci.runtime import isa as dispatch
from kdci.runtime.instruction_sets import REQUIRED_FEATURES
from kdci.runtime.isa import get_supported_instruction_sets


@pytest.mark.parametrize("isa", get_supported_instruction_sets())
def test_and_count_at_every_length(isa, monkeypatch):
    monkeypatch.setenv("KDCI_ISA", isa)
    rng = np.random.default_rng(1)
    for n_words in [*range(35), 1000]:
        left, right = rng.integers(0, 2**64, (2, n_words), np.uint64)
        out = np.zeros(n_words, np.uint64)
        assert _core.and_count(left, right, out) == sum(int(w).bit_count() for w in left & right)
        assert (out == left & right).all()
        assert _core.and_count(left | ~left, left | ~left) == 64 * n_words


def test_and_count_rejects_length_mismatch():
    with pytest.raises(ValueError, match="differ in length"):
        _core.and_count(np.zeros(2, np.uint64), np.zeros(3, np.uint64))


def test_unsupported_instruction_set_raises_usage_error(monkeypatch):
    monkeypatch.setenv("KDCI_ISA", "mmx")
    with pytest.raises(UsageError, match="baseline"):
        _core.and_count(np.zeros(1, np.uint64), np.zeros(1, np.uint64))


@pytest.mark.parametrize(
    ("missing_feature", "expected"),
    [
        (None, "avx512"),
        ("fma", "avx2"),
        ("avx512dq", "avx2"),
        ("avx512vpopcntdq", "avx2"),
        ("bmi", "baseline"),
        ("popcnt", "baseline"),
    ],
)
def test_instruction_set_requires_all_cpu_features(missing_feature, expected, monkeypatch):
    features = {*REQUIRED_FEATURES["avx512"]} - {missing_feature}
    monkeypatch.setattr(dispatch, "get_cpu_features", lambda: features)
    assert get_supported_instruction_sets()[0] == expected
