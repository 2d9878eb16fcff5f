"""Labels are compared in NFC, whatever their source and the state of the vocabulary."""

import random
import sys
from collections import Counter
from unicodedata import normalize

import pyarrow as pa
import pytest

import kdci
from kdci.datatypes.labels import create_labels
from kdci.datatypes.vocabulary import Vocabulary, to_nfc
from kdci.runtime.memory import Budget
from tests.harness import run_job
from tests.oracle import format_itemset, to_fimi_text

EQUIVALENT_LABELS = ["müsli", "mu\u0308sli"]


def generate_rows(row_count, label_count):
    rng = random.Random(1)
    stems = ["é", "한", "crème-brûlée-", "ǖ"]
    numbers = (int(label_count * rng.random() ** 3) for _ in range(2 * row_count))
    labels = [normalize(rng.choice(["NFC", "NFD"]), f"{stems[n % 4]}{n}") for n in numbers]
    return [labels[index : index + 2] for index in range(0, len(labels), 2)]


@pytest.mark.parametrize(
    ("template", "options", "expected"),
    [
        ("{} x\n{} y\n", {}, "müsli (2)"),
        ('["{}", "x"]\n["{}", "y"]\n', {}, "müsli (2)"),
        ("food,size\n{},S\n{},L\n", {"layout": "table"}, "food=müsli (2)"),
        ("id,food\n1,{}\n2,{}\n", {"transaction": ("id",), "item": "food"}, "müsli (2)"),
    ],
)
def test_text_formats_normalize_labels(template, options, expected):
    assert run_job(template.format(*EQUIVALENT_LABELS), 2, **options).lines == [expected]


@pytest.mark.parametrize("wrap", [list, lambda rows: pa.table({"items": rows})])
def test_in_memory_data_normalizes_labels(wrap):
    result = kdci.mine(wrap([[text] for text in EQUIVALENT_LABELS]), 2)
    assert list(result) == [(("müsli",), 2)]


@pytest.mark.parametrize(
    ("budget", "options"),
    [(1 << 30, {}), (8 << 20, {}), (8 << 20, {"strategy": "kps", "k": (1,)})],
)
def test_growing_full_and_frozen_vocabularies(budget, options):
    rows = generate_rows(60_000, 200_000)
    counts = Counter(label for row in rows for label in {normalize("NFC", text) for text in row})
    result = run_job(to_fimi_text(rows), 3, max_length=1, budget=budget, **options)
    assert result.lines == sorted(
        format_itemset([label], n) for label, n in counts.items() if n >= 3
    )
    assert bool(result.get_steps("rare items")) == (budget < 1 << 30)


def test_label_lookup_is_normalized():
    vocabulary = Vocabulary(Budget(1 << 20), 1 << 20)
    assert len({*map(vocabulary.add, EQUIVALENT_LABELS)}) == 1
    assert create_labels(Budget(1 << 20), ["tea", "müsli"]).find(EQUIVALENT_LABELS[1]) == 1


def test_to_nfc_matches_unicodedata():
    for code_point in (*range(0xD800), *range(0xE000, 0x30000), sys.maxunicode):
        character = chr(code_point)
        for text in (character, normalize("NFD", character)):
            assert to_nfc(text.encode()) == normalize("NFC", text).encode()
