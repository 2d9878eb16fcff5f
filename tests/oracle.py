"""Brute-force reference miner and random data generators."""

import random
import re
from itertools import combinations

from hypothesis import strategies as st


def get_item_sort_key(item):
    return (0, len(item), item) if re.fullmatch("0|[1-9][0-9]*", item) else (1, 0, item)


def mine_brute_force(rows, min_count, max_length=None):
    """Return {itemset: count} for all frequent itemsets, including the empty set."""
    tidsets = {}
    for tid, row in enumerate(rows):
        for item in row:
            tidsets[item] = tidsets.get(item, 0) | 1 << tid
    counts = {}

    def extend_itemset(itemset, tidset, candidates):
        counts[frozenset(itemset)] = tidset.bit_count()
        if len(itemset) != max_length:
            frequent_items = [
                c for c in candidates if (tidset & tidsets[c]).bit_count() >= min_count
            ]
            for index, item in enumerate(frequent_items):
                extend_itemset(
                    [*itemset, item], tidset & tidsets[item], frequent_items[index + 1 :]
                )

    if len(rows) >= min_count:
        extend_itemset([], (1 << len(rows)) - 1, list(tidsets))
    return counts


def format_itemset(itemset, count):
    return " ".join([*sorted(itemset, key=get_item_sort_key), f"({count})"])


def get_expected_lines(rows, min_count, min_length=1, max_length=None):
    counts = mine_brute_force(rows, min_count, max_length)
    return sorted(format_itemset(*entry) for entry in counts.items() if len(entry[0]) >= min_length)


def to_fimi_text(rows):
    return "".join(" ".join(row) + "\n" for row in rows)


def generate_random_rows(seed, n_rows, n_items, density, n_patterns=0, make_label=str):
    """Return rows of independent items, plus patterns that create correlated items."""
    rng = random.Random(seed)
    items = [make_label(number) for number in range(n_items)]
    patterns = [rng.sample(items, min(n_items, rng.randint(2, 7))) for _ in range(n_patterns)]
    rows = []
    for _ in range(n_rows):
        row = {item for item in items if rng.random() < density}
        row.update(rng.choice(patterns) if patterns and rng.random() < 0.7 else ())
        row = sorted(row or [rng.choice(items)])
        rng.shuffle(row)
        rows.append(row)
    return rows


def make_mixed_label(number):
    """Return a numeric, zero-padded, non-ASCII or long label, to cover the writer's copy widths."""
    return [str(number), f"0{number}", f"é{number}", f"w{number}".ljust(number % 70, "x")][
        number % 4
    ]


# Near the boundaries of 64-bit words and of SIMD vectors of 2, 4 and 8 words.
ROW_COUNTS = [1, 2, 7, 63, 64, 65, 127, 129, 255, 256, 257, 511, 512, 513, 1025, 2100]
# (n_items, density)
DATASET_SHAPES = [
    (1, 1),
    (5, 0.5),
    (9, 0.95),
    (12, 0.6),
    (30, 0.15),
    (63, 0.06),
    (70, 0.05),
    (300, 0.01),
]


@st.composite
def mining_problems(draw):
    """Draw (rows, min_count) with at most a few thousand frequent itemsets."""
    n_rows = draw(st.sampled_from(ROW_COUNTS))
    n_items, density = draw(st.sampled_from(DATASET_SHAPES))
    rows = generate_random_rows(
        draw(st.integers(0, 10**6)),
        n_rows,
        n_items,
        density,
        draw(st.sampled_from([0, 1, 6])),
        draw(st.sampled_from([str, make_mixed_label])),
    )
    support = draw(st.sampled_from([0, 0.01, 0.05, 0.3, 1]))
    min_count = 1 if n_items <= 12 else 3
    return rows, max(min_count, int(support * n_rows))


def filter_itemsets(counts, itemset_type="all"):
    """Return the itemsets of `itemset_type`, given the `counts` of all frequent itemsets."""
    rejected = set()
    for itemset, count in counts.items():
        for item in itemset:
            subset = itemset - {item}
            if itemset_type == "maximal" or (itemset_type == "closed" and counts[subset] == count):
                rejected.add(subset)
            if itemset_type == "generators" and counts[subset] == count:
                rejected.add(itemset)
    return {itemset: count for itemset, count in counts.items() if itemset not in rejected}


def mine_constrained(rows, min_count, itemset_type="all", with_=(), without=(), **limits):
    rows = [[item for item in row if item not in without] for row in rows]
    lengths = range(limits.get("min_length", 1), limits.get("max_length", 999) + 1)
    return {
        itemset: count
        for itemset, count in filter_itemsets(
            mine_brute_force(rows, min_count), itemset_type
        ).items()
        if len(itemset) in lengths and itemset >= {*with_}
    }


def get_length_sort_key(result):
    return len(result[0]), sorted(map(get_item_sort_key, result[0]))


def get_count_sort_key(result):
    return -result[1], get_length_sort_key(result)


def format_itemsets(counts):
    return sorted(format_itemset(*entry) for entry in counts.items())


def derive_rules(counts):
    """Return {(lhs, rhs): (count, lhs_count, rhs_count)} for all frequent itemsets."""
    return {
        (itemset - rhs, rhs): (count, counts[itemset - rhs], counts[rhs])
        for itemset, count in counts.items()
        for size in range(1, len(itemset))
        for rhs in map(frozenset, combinations(itemset, size))
    }


@st.composite
def item_samples(draw, rows, max_size):
    """Draw up to `max_size` items, biased toward frequent ones to avoid empty results."""
    return tuple({draw(st.sampled_from(draw(st.sampled_from(rows)))) for _ in range(max_size)})
