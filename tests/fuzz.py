"""Mutation fuzzer for the readers. `make fuzz` runs it under the sanitizers.

Each input must produce a result or a KdciError, independently of the block size.
"""

import gzip
import random
import sys
import time
from itertools import count

from kdci.errors import KdciError
from tests.harness import run_job

ORDER_LINES = {"transaction": ("order",), "item": "sku"}
SEED_CORPUS = [
    (b"1 2 3\r\n007 caf\xc3\xa9\t18446744073709551616\n\n2 3", {}),
    (b'tea,"nuts, salted",jam\ntea\n"12"" pan", jam ,\r\n"two\nlines"\n', {}),
    (b'a;"b";c\na;\xc2\xa0b\xe2\x80\x83\n', {"layout": "baskets", "header": False}),
    (b'Report\norder,sku,n\nA,tea,1\n"a long order id",jam,2\nA,jam\n', ORDER_LINES),
    (b"order\tsku\n1\ttea\n\tjam\n2\t\n", {**ORDER_LINES, "skip_blank_ids": True}),
    (b"age;drink\n20,5;tea\n?;jam\n-1e3;\n", {"bins": (("age", 2),)}),
    (b",tea,jam\n0,true,0\n1,1.0,FALSE\n", {"layout": "one-hot"}),
    (b'["tea", 1.10, null]\n[]\n["\\u00e9"]\n', {}),
    (b'{"order": 1, "sku": ["a", "b"]}\n{"order": 1, "sku": "c"}\n', ORDER_LINES),
    (b"@relation r\n@attribute 'a b' {x,'y,z'}\n@attribute n real\n@data\nx,1\n{0 'y,z'}\n", {}),
    (b"@relation r\n@attribute a {x y}\n@attribute b {t}\n@data\ny\t'?',{2}\n{1 t} {0} %\n", {}),
    (b'[["tea", "\\ud83c\\udf75\\\\"],\n null, [], ["a]\\"", -1e3]]', {}),
    (b'[{"a": {"b": 1}, "c": null},\r\n{"c": true, "a": {"d": "x"}}]\n', {"layout": "table"}),
    (b'{\n "l": [{"s": "a"}, {"s": 2}]\n}\n{"l": []} {"l": [{"s": "a"}]}', {"item": "l.s"}),
    (b'{"tea": 1, "jam": false}\n\n{"rye": true}\n', {}),
    (b"[np.str_('a\\xe9'), 'it''s']\nc(\"a\", NA)\n[]\n", {"item_separator": ",", "header": False}),
    (b"@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n1 2\n% note\n2\n", {}),
    (b"@ITEM=1=tea\n1 2\n2\n@ITEM=2=jam\n", {}),
    (b"# a b c\n1 0 1\n0 1 1\n1 1 0\n0 0 1\n", {}),
    (b'"order" "sku"\n"1" 7 "green tea"\n"2" 7 "jam"\n"3" NULL "jam"\n', {"layout": "table"}),
    (b" order | sku\n-------+----\n 1 | tea\n 1 | jam\n(2 rows)\n", ORDER_LINES),
    (b'"tea,jam"\n"jam,tea,egg"\ntea\n', {"item_separator": ","}),
    (b"order;sku\n1;['a', \"it's\"]\n2;{a,NULL}\n2;b,a\n", {**ORDER_LINES, "item_separator": ","}),
    (b"id,items\n1,a|b\n2,b|c|a\n", {"item": "2", "item_separator": "|"}),
    (b"id,a,b\n1,tea,\n2,jam,tea\n", {"layout": "baskets", "header": True}),
    ("tea,caf\xe9\ntea\n".encode("utf-16"), {}),
    (gzip.compress(b"1 2\n" * 9, mtime=0), {}),
]
TOKENS = [*(bytes([b]) for b in b"\"',;|\t \r\n\0\\{}[]?%@=19a\xff\xc2\xe2"), b'""', b"x" * 63]


def generate_mutated_input(seed):
    rng = random.Random(seed)
    data, options = rng.choice(SEED_CORPUS)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 0, 1, 1, 5, len(data)])
        token = rng.choice(TOKENS)
        inserted = rng.choice(
            [b"", token, token, token * rng.randrange(200), data[:start][-40:] * 3]
        )
        data = data[:start] + inserted + data[end:]
    return data, options | ({"encoding": "utf-8"} if rng.random() < 0.5 else {})


def mine_or_none(data, options, **job_options):
    try:
        result = run_job(data, 1, max_length=2, format="jsonl", **options, **job_options)
    except KdciError:
        return None
    return result.lines, result.summary.statistics.n_transactions


def check_seed(seed):
    """Assert that tuning does not change the result. Return True if the input was accepted."""
    data, options = generate_mutated_input(seed)
    expected = mine_or_none(data, options, threads=1)
    tuning = {"block_size": 1 + seed % 70, "max_planning_budget": [3000, 1 << 40][seed % 2]}
    assert mine_or_none(data, options, tuning=tuning) == expected, (seed, data, options)
    return expected is not None


if __name__ == "__main__":
    first_seed, deadline = random.randrange(10**9), time.monotonic() + float(sys.argv[1])
    print(f"first seed: {first_seed}", flush=True)
    for seed in count(first_seed):
        try:
            check_seed(seed)
        except BaseException:
            print(f"seed {seed}: {generate_mutated_input(seed)}")
            raise
        if time.monotonic() > deadline:
            break
    print(f"{seed - first_seed + 1:,} inputs, no failures")
