"""An input is read correctly, or gets a question whose first choice reads it correctly."""

import csv
import random
import shlex
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import kdci
from kdci.errors import DataError, UsageError
from kdci.readers.question import AmbiguousInputError
from tests.harness import run_cli, run_job
from tests.test_layouts import mine_counts, to_csv_bytes

MISREAD_DIRECTORY = Path(__file__).with_name("misread")
BEYOND_SAMPLE = 200_000  # bytes
WORDS = ["tea", "jam", "rye", "oats", "milk", "eggs", "figs", "rice", "salt", "ham", "cod", "kale"]


def count_items(data, **options):
    """Return the number of transactions, and the count of each item."""
    counts = mine_counts(data, 1, max_length=1, **options)
    return counts.pop(frozenset()), {item: count for (item,), count in counts.items()}


def get_choices(data, **options):
    with pytest.raises(AmbiguousInputError) as raised:
        run_job(data, 1, **options)
    return [choice.options for choice in raised.value.choices]


def read_or_follow_first_choice(data, **options):
    """Also check that every other choice works."""
    try:
        return count_items(data, **options)
    except AmbiguousInputError as error:
        results = [count_items(data, **options, **choice.options) for choice in error.choices]
        return results[0]


BASKETS = {"layout": "baskets", "header": True}
TEA_JAM_RYE = {"tea": 3, "jam": 2, "rye": 1}
# name: (options, number of header lines or None if repeating changes the data, expected result)
MISREAD_CASES = {
    "spmf_utility.txt": ({}, 0, (4, {"3": 4, "1": 3, "2": 3})),
    "comments.dat": ({}, 0, (2, {"1": 2, "2": 1, "3": 1})),
    "onehot_blank_tabs.txt": ({}, 1, (4, {"tea": 3, "jam": 3, "rye": 2})),
    "matrix_quantities.txt": ({}, 0, (5, {"c1": 3, "c2": 2, "c3": 1, "c4": 2})),
    "orange_quantities.basket": ({}, 0, (3, TEA_JAM_RYE)),
    "one_comma.dat": ({}, 0, (6, {"tea": 5, "jam": 4, "rye": 3, "1,5l-water": 1})),
    "tid_colon.txt": ({}, 0, (4, {"tea": 4, "jam": 3, "rye": 1})),
    "tid_quoted_three_rows.csv": ({"transaction": "TID", "item": "Items"}, None, (3, TEA_JAM_RYE)),
    "fullwidth_comma.txt": ({}, 0, (4, {"茶": 3, "果酱": 3, "面包": 2})),
    "first_column_quantities.csv": ({}, 1, (4, {"tea": 3, "jam": 3, "rye": 1})),
    "r_padded_NA.csv": (BASKETS, 1, (4, {"tea": 3, "jam": 3, "rye": 2})),
    "onehot_number_name.csv": ({}, 1, (3, {"0042": 2, "null": 1, "rye bread": 3})),
    "padded_numbered_header.csv": ({}, 1, (4, {"tea": 4, "jam": 2, "rye": 2})),
    "date_second.csv": ({}, None, (2, {"teh": 2, "gula": 2})),
    "compound_key.csv": ({}, None, (4, TEA_JAM_RYE)),
    "returns.csv": ({}, None, (2, {"tea": 1, "jam": 1, "rye": 1})),
    "id_on_first_line.csv": ({}, None, (3, {"tea": 2, "jam": 2, "rye": 2})),
}


@pytest.mark.parametrize("name", MISREAD_CASES)
def test_formerly_misread_file_at_two_sizes(name):
    options, header_size, (transaction_count, counts) = MISREAD_CASES[name]
    data = (MISREAD_DIRECTORY / name).read_bytes()
    assert read_or_follow_first_choice(data, name=name, **options) == (transaction_count, counts)
    if header_size is not None:
        lines, factor = data.splitlines(keepends=True), 2 * BEYOND_SAMPLE // len(data)
        large = b"".join(lines[:header_size] + lines[header_size:] * factor)
        assert read_or_follow_first_choice(large, name=name, **options) == (
            factor * transaction_count,
            {item: factor * count for item, count in counts.items()},
        )


@pytest.mark.parametrize("copy_count", [1, 1000])
@pytest.mark.parametrize("name", ["ratings_tab.data", "ratings_colons.dat"])
def test_ratings_lead_with_user_and_item(name, copy_count):
    data = (MISREAD_DIRECTORY / name).read_bytes() * copy_count
    assert get_choices(data)[0] == {"transaction": ("c1",), "item": ("c2",)}


def test_sequences_are_not_mined_as_items():
    data = (MISREAD_DIRECTORY / "spmf_sequences.txt").read_bytes()
    with pytest.raises(UsageError, match=r"sequences.*--separator space --without '-\[12\]'"):
        run_job(data, 1)
    assert count_items(data, separator="space", without="-[12]") == (3, {"1": 3, "2": 3, "3": 2})


@pytest.mark.parametrize("row_count", [0, BEYOND_SAMPLE // 5])
def test_stray_quotes_need_an_option_at_any_line(row_count):
    header, rows = (MISREAD_DIRECTORY / "stray_quotes.csv").read_text().split("\n", 1)
    text = f"{header}\n{'0,tea\n' * row_count}{rows}"
    options = {"transaction": "order", "item": "product"}
    with pytest.raises(UsageError, match=f"line {row_count + 2}: a quoted cell spans 5 lines"):
        run_job(text, 1, **options)
    assert count_items(text, **options, item_separator="none")[0] == 2 + bool(row_count)


def test_cell_with_lines_of_prose_is_not_a_stray_quote():
    text = 'order,product,address\n1,tea,"1 High St, Flat 2\nLeeds, UK"\n1,jam,\n'
    assert count_items(text, transaction="order", item="product") == (1, {"tea": 1, "jam": 1})


def test_comma_or_comment_after_sample_is_handled_as_in_sample():
    with pytest.raises(UsageError, match="line 30001: a comma"):
        run_job("tea jam\n" * 30_000 + "tea 1,5l-water\n", 1)
    text = "1 2\n" * 50_000 + "#checked, twice\n\n"
    assert count_items(text, keep_empty=True) == (50_001, {"1": 50_000, "2": 50_000})


@pytest.mark.parametrize("separator", " ,")
@pytest.mark.parametrize("row_count", [1, BEYOND_SAMPLE // 5])
def test_nul_is_white_space_unless_it_replaces_text(separator, row_count):
    text = "tea jam\ntea\n".replace(" ", separator) * row_count
    expected = {"tea": 2 * row_count, "jam": row_count + 1}
    assert count_items(text + "jam\0\n") == (2 * row_count + 1, expected)
    with pytest.raises(DataError, match=f"line {2 * row_count + 1}: NUL characters"):
        run_job(text + "j\0m\n", 1)


def write_ragged(baskets):
    return baskets


def write_padded(baskets):
    return [basket + [""] * (6 - len(basket)) for basket in baskets]


def write_one_hot(baskets, true="1", false="0"):
    return [WORDS, *([true if word in basket else false for word in WORDS] for basket in baskets)]


def write_order_lines(baskets):
    return [[f"{1000 + n}", item] for n, basket in enumerate(baskets) for item in basket]


LAYOUT_WRITERS = {
    "ragged": write_ragged,
    "padded": write_padded,
    "numbered header": lambda baskets: [[f"Item {n}" for n in range(1, 7)], *write_padded(baskets)],
    "row numbers": lambda baskets: [[n, *basket] for n, basket in enumerate(baskets, 1)],
    "lengths": lambda baskets: [[len(basket), *basket] for basket in baskets],
    "lists": lambda baskets: [
        ["TID", "Items"],
        *([f"T{n}", str(b)] for n, b in enumerate(baskets)),
    ],
    "order lines": lambda baskets: [["order", "product"], *write_order_lines(baskets)],
    "order lines without a header": write_order_lines,
    "one-hot": write_one_hot,
    "booleans": lambda baskets: write_one_hot(baskets, "True", "False"),
    "quantities": lambda baskets: write_one_hot(baskets, "2"),
}
SEPARATORS = [",", ";", "\t", "|", " ", "::", "\N{FULLWIDTH COMMA}", "§"]


def serialize(rows, rng):
    """Return `rows` in a random dialect, and the options that it requires."""
    separator = rng.choice(SEPARATORS)
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    line_end = rng.choice(["\n", "\r\n", "\r"])
    text = to_csv_bytes(
        rows, delimiter=separator[0], quoting=quoting, lineterminator=line_end
    ).decode()
    text = text.replace(":", "::")
    if separator == "§" or rng.random() < 0.1 * (separator in ",;"):
        text = f"sep={separator}{line_end}{text}"
    needs_option = separator in SEPARATORS[5:7]
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    return text.encode(encoding), {"separator": separator} if needs_option else {}


@pytest.mark.parametrize("layout", LAYOUT_WRITERS)
def test_random_baskets_in_random_dialects(layout):
    for seed in range(12):
        rng = random.Random(f"{layout} {seed}")
        baskets = [rng.sample(WORDS, rng.randint(1, 6)) for _ in range(rng.choice([30, 100]))]
        data, options = serialize(LAYOUT_WRITERS[layout](baskets), rng)
        expected = len(baskets), Counter(item for basket in baskets for item in basket)
        tuning = {"block_size": rng.choice([50, 1 << 16])}
        assert read_or_follow_first_choice(data, tuning=tuning, **options) == expected, data[:200]


FIMI_ROWS = {
    "equal lengths": lambda rng, n: [3 * column + rng.randint(1, 3) for column in range(20)],
    "short sorted rows": lambda rng, n: sorted(rng.sample(range(30), 3)),
    "short unsorted rows": lambda rng, n: rng.sample(range(12), 3),
    "constant and repeated item": lambda rng, n: ["x", f"u{n}", f"u{n}"],
    "sliding window": lambda rng, n: [n, n + 1, n + 2],
    "new items first": lambda rng, n: range(5 * n, 5 * n + rng.randint(1, 5)),
    "repeated words": lambda rng, n: rng.choices(WORDS, k=8),
    "column=value": lambda rng, n: [f"id={n}", f"group={n // 20}", f"size={n % 5}"],
    "paths": lambda rng, n: rng.sample(["src/a.py", "~/b", "C:\\c", "http://d:80/e", "std::f"], 3),
    "hashtags": lambda rng, n: [f"#{word}" for word in rng.sample(WORDS, rng.randint(1, 4))],
}


@pytest.mark.parametrize("row_count", [5, 10, 300])
@pytest.mark.parametrize("kind", FIMI_ROWS)
def test_plain_fimi_text_gets_no_question(kind, row_count):
    rng = random.Random(kind)
    rows = [[*map(str, FIMI_ROWS[kind](rng, n))] for n in range(row_count)]
    expected = row_count, Counter(item for row in rows for item in set(row))
    assert count_items("".join(" ".join(row) + "\n" for row in rows)) == expected


def test_categorical_frame_is_a_table():
    rng = random.Random(1)
    frame = pd.DataFrame({f"q{n}": rng.choices("abc", k=60) for n in range(5)})
    expected = dict(kdci.mine(frame, 5, layout="table"))
    assert dict(kdci.mine(frame, 5)) == dict(kdci.mine([frame[:25], frame[25:]], 5)) == expected
    with pytest.raises(UsageError, match="transaction='order', item="):
        kdci.mine(frame.assign(order=[n // 4 for n in range(60)]), 5)


def test_question_without_support_gives_complete_commands(tmp_path):
    rng = random.Random(1)
    lines = [[n // 3, rng.choice(WORDS), -1 if n % 50 == 49 else 2] for n in range(300)]
    (path := tmp_path / "my orders.csv").write_bytes(
        to_csv_bytes([["Invoice", "Name", "Qty"], *lines])
    )
    question = run_cli("rules", path, "--count")
    commands = [
        shlex.split(line) for line in question.stderr.splitlines() if " kdci rules " in line
    ]
    assert question.returncode == 2
    assert "--transaction Invoice --item Name --where Qty>0 --support" in " ".join(commands[0])
    assert "In the sample: 100 transactions" in question.stderr
    assert all(int(run_cli(*command[1:]).stdout) > 0 for command in commands)


def test_lowercase_applies_to_fimi_words():
    assert count_items("Tea İ\ntea\n", lowercase=True) == (2, {"tea": 2, "İ".lower(): 1})
