"""Recommendations from saved rules."""

import gzip
import json
import lzma
from pathlib import Path

import pandas as pd
import pytest

import kdci
from tests.harness import run_cli
from tests.oracle import generate_random_rows, to_fimi_text

ROWS = generate_random_rows(1, 400, 80, 0.04, n_patterns=9, make_label=lambda n: f"i{n}")
CARTS = [*generate_random_rows(2, 60, 80, 0.08, make_label=lambda n: f"i{n}"), ["unheard"]]
# Written by the first release. Every later release must read them.
VERSION_1_DIRECTORY = Path(__file__).parent / "stored/one_pair"


def compute_top_scores(rules, cart, n):
    scores = {}
    for rule in rules:
        if {*rule.lhs} <= {*cart}:
            for item in {*rule.rhs} - {*cart}:
                score = (rule.confidence, rule.count, rule.lift, -len(rule.lhs))
                scores[item] = max(scores.get(item, score), score)
    return scores, sorted(scores.values(), reverse=True)[:n]


@pytest.mark.parametrize("name", ["rules.csv", "rules.jsonl.gz", "rules.parquet"])
def test_recommendations_match_brute_force(name, tmp_path):
    rules = kdci.rules(ROWS, 5, 0.3, max_length=4)
    rules.write(tmp_path / name)
    result = run_cli(
        "recommend", tmp_path / name, "-", "-n", 3, "--format", "jsonl", text=to_fimi_text(CARTS)
    )
    recommendations, rule_list = list(map(json.loads, result.stdout.splitlines())), list(rules)
    assert len(recommendations) > 100
    for cart_number, cart in enumerate(CARTS, 1):
        cart_entries = [entry for entry in recommendations if entry["cart"] == cart_number]
        scores, expected = compute_top_scores(rule_list, cart, 3)
        actual = [
            (entry["confidence"], entry["count"], entry["lift"], -len(entry["lhs"]))
            for entry in cart_entries
        ]
        assert actual == expected == [scores[entry["item"]] for entry in cart_entries]
        assert [entry["rank"] for entry in cart_entries] == list(
            range(1, len({entry["item"] for entry in cart_entries}) + 1)
        )
        assert all(
            {*entry["lhs"]} <= {*cart} and entry["item"] in entry["rhs"] for entry in cart_entries
        )
        assert [entry.item for entry in rules.recommend(cart, 3)] == [
            entry["item"] for entry in cart_entries
        ]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
@pytest.mark.parametrize("name", ["rules.csv", "rules.jsonl", "rules.parquet"])
def test_version_1_rule_files_are_readable(name, compress, tmp_path):
    (tmp_path / name).write_bytes(compress((VERSION_1_DIRECTORY / name).read_bytes()))
    result = run_cli("recommend", tmp_path / name, "-", "--by", "conviction", text="jam\n\ntea\n")
    assert (
        result.stdout
        == "1\t1\ttea\tjam => tea (2, 1, 1.33333)\n2\t1\tjam\ttea => jam (2, 0.666667, 1.33333)\n"
    )


@pytest.mark.parametrize("name", ["next.csv", "next.parquet"])
def test_order_line_ids_are_preserved_as_text(name, tmp_path):
    options = ["--transaction", "cart", "--item", "sku", "-o", tmp_path / name]
    run_cli(
        "recommend",
        VERSION_1_DIRECTORY / "rules.csv",
        "-",
        *options,
        text="cart,sku\n=A1,jam\nB,x\n",
    )
    table = pd.read_csv(tmp_path / name) if name == "next.csv" else pd.read_parquet(tmp_path / name)
    assert table[["cart", "item"]].values.tolist() == [['"=A1"' if "csv" in name else "=A1", "tea"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jam => tea (2, 1, 1.33333)\n", "has no column lhs"),
        ('items,count,support\n"[""a""]",1,1.0\n', "has no column lhs"),
        ("lhs,rhs,count,confidence,lift\njam,tea,1,1,1\n", "rule 1: invalid rule"),
        ('{"lhs": [], "rhs": ["a"], "count": 1, "confidence": 1, "lift": 1}', "lists of items"),
    ],
)
def test_invalid_rule_file_is_rejected(text, message, tmp_path):
    (tmp_path / "rules").write_text(text)
    result = run_cli("recommend", tmp_path / "rules", "-", text="jam\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


AGES = pd.DataFrame({"age": range(20, 40), "drink": ["cola"] * 10 + ["wine"] * 10})


def get_drinks(result):
    assert result.returncode == 0, result.stderr
    fields = (line.split("\t") for line in result.stdout.splitlines())
    return {int(cart): item for cart, _, item, _ in fields}


@pytest.mark.parametrize(
    "options", [[], ["--bins", "age=2"], ["--bins", "AGE=5"], ["--layout", "table"]]
)
@pytest.mark.parametrize("name", ["carts.csv", "carts.parquet"])
def test_cart_values_use_rule_bins(name, options, tmp_path):
    rules = kdci.rules(AGES, 2, 0.9, bins={"age": 2})
    rules.write(tmp_path / "rules.csv")
    ages = [21, 22, 29.5, 30, 39, 19, 40, None]
    carts = pd.DataFrame({"age": ages, "city": "x"})
    (carts.to_csv if name.endswith("csv") else carts.to_parquet)(tmp_path / name, index=False)
    expected = {1: "drink=cola", 2: "drink=cola", 3: "drink=cola", 4: "drink=wine", 5: "drink=wine"}
    assert get_drinks(run_cli("recommend", "rules.csv", name, *options, cwd=tmp_path)) == expected
    for cart_number, age in enumerate(ages, 1):
        items = [entry.item for entry in rules.recommend(f"age={age}")]
        assert items == ([expected[cart_number]] if cart_number in expected else [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("carts.csv", "age\n21\n38\n"),
        ("carts.csv", "age;city\n29,5;x\n30,5;y\n"),
        ("carts.jsonl", '["age=[20,30)"]\n["age=38", "x"]\n'),
    ],
)
def test_binned_carts_in_other_layouts(name, text, tmp_path):
    kdci.rules(AGES, 2, 0.9, bins={"age": 2}).write(tmp_path / "rules.csv")
    (tmp_path / name).write_text(text)
    result = run_cli("recommend", "rules.csv", name, cwd=tmp_path)
    assert get_drinks(result) == {1: "drink=cola", 2: "drink=wine"}


def test_value_in_unused_bin_matches_no_adjacent_bin():
    table = pd.DataFrame({"age": range(30), "drink": ["cola"] * 10 + [None] * 10 + ["wine"] * 10})
    rules = kdci.rules(table, 2, bins={"age": 3}, without="age=[10,20)")
    assert [len(rules.recommend([f"age={age}"])) for age in (9, 10, 19, 20)] == [1, 0, 0, 1]
    with pytest.raises(kdci.DataError, match="thousands separator"):
        rules.recommend("age=1,200")


@pytest.mark.parametrize("by", ["p_value", "log10_p"])
@pytest.mark.parametrize("name", ["rules.csv", "rules.jsonl", "rules.parquet"])
def test_ranking_by_p_value_with_and_without_log10_p(name, by, tmp_path):
    # Both p-values underflow, and the rule with the higher count has the higher p-value.
    rules = kdci.rules(
        [["a", "b"]] * 6000 + [["y", "z"]] * 1800 + [["a"]] * 1500 + [["q"]] * 700, 5
    )
    assert [entry.item for entry in rules.recommend(["a", "y"], by=by)] == ["z", "b"]
    rules.write(tmp_path / name)
    result = run_cli("recommend", tmp_path / name, "-", "--by", by, "-n", 1, text="a y\n")
    assert result.stdout.startswith("1\t1\tz\t")
    result = run_cli("recommend", VERSION_1_DIRECTORY / name, "-", "--by", by, text="jam\n")
    assert result.stdout.startswith("1\t1\ttea\t")


def test_saved_labels_and_carts_are_normalized(tmp_path):
    rule = {"lhs": ["mu\u0308sli"], "rhs": ["tea"], "count": 1, "confidence": 1, "lift": 1}
    (tmp_path / "rules.jsonl").write_text(json.dumps(rule))
    assert "\ttea\t" in run_cli("recommend", tmp_path / "rules.jsonl", "-", text="müsli\n").stdout
    assert kdci.rules([["müsli", "tea"]], 1).recommend("mu\u0308sli")[0].item == "tea"
