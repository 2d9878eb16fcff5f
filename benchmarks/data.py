"""Locates or generates the benchmark datasets."""

import gzip
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

KDCI = str(Path(sys.executable).with_name("kdci"))

# Arguments of `kdci generate`.
QUEST = {
    "T40I10D100K": "T40I10D100K",
    "T30I16D400K": "T30I16D400K",
    "wide-rows": "T1000I30D10K --items 20000 --patterns 10000",
    "many-pairs": "T120I20D20K --items 3000",
    "short-rows": "T4I2D10M",
    "many-items": "T20I6D1M --items 100000 --patterns 50000",
    "T20I6D7M": "T20I6D7M",
    "T20I6D70M": "T20I6D70M",
}
RETAIL_MILLIONS = (1, 2.5, 5, 12.5)
BLOCK_ROWS = 50_000


class MissingDataError(Exception):
    pass


class Datasets:
    def __init__(self, public: Path, generated: Path) -> None:
        self._public = public
        self.directory = generated
        self._generators: dict[str, Callable[[], Iterator[bytes]]] = {
            **{
                f"retail-{n}M": partial(self._generate_retail, int(n * 1e6))
                for n in RETAIL_MILLIONS
            },
            "random-dense": partial(generate_random_rows, 2_000_000, 100, 0.3),
            "big-dense": partial(generate_random_rows, 12_000_000, 200, 0.3),
            "web": partial(_generate_documents, 1_690_000, 8_000_000, 70_000),
        }

    def get_path(self, name: str) -> Path:
        for directory in (self._public, self.directory):
            if (path := directory / f"{name}.dat").exists():
                return path.resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".part")
        compressed_path = self._public / f"{name}.dat.gz"
        if name in QUEST:
            subprocess.run(
                [KDCI, "generate", *QUEST[name].split(), "-o", temporary_path], check=True
            )
        elif name in self._generators:
            return self._write_if_missing(path.name, self._generators[name]())
        elif compressed_path.exists():
            with gzip.open(compressed_path) as text, temporary_path.open("wb") as out:
                shutil.copyfileobj(text, out)
        else:
            raise MissingDataError(f"no {name}.dat in {self._public}; see datasets/README.md")
        return temporary_path.replace(path).resolve()

    def load_rows(self, name: str) -> list[list[int]]:
        return [[*map(int, line.split())] for line in self.get_path(name).read_bytes().splitlines()]

    def get_order_lines_path(self, n_lines: int) -> Path:
        """Return the path of a CSV file of retail's order lines, repeated and shuffled."""

        def iter_lines() -> Iterator[bytes]:
            rows = self.load_rows("retail")
            items = np.resize(np.concatenate(rows), n_lines)
            lengths = np.resize([len(row) for row in rows], n_lines // 8)
            orders = np.repeat(np.arange(len(lengths)), lengths)[:n_lines] + 1_000_000
            shuffled = np.random.default_rng(0).permutation(n_lines)
            yield b"order_id,sku,quantity\n"
            for pair in zip(orders[shuffled].tolist(), items[shuffled].tolist(), strict=True):
                yield b"%d,SKU%d,1\n" % pair

        return self._write_if_missing(f"order-lines-{n_lines}.csv", iter_lines())

    def get_named_csv_path(self, name: str) -> Path:
        """Return the path of the dataset `name` as CSV, with product names for item numbers."""
        rows = map(bytes.split, self.get_path(name).read_bytes().splitlines())
        return self._write_if_missing(
            f"{name}.csv", (b"fine tea %b\n" % b",fine tea ".join(r) for r in rows)
        )

    def _write_if_missing(self, name: str, lines: Iterator[bytes]) -> Path:
        path = self.directory / name
        if not path.exists():
            with path.with_suffix(".part").open("wb") as out:
                out.writelines(lines)
            path.with_suffix(".part").replace(path)
        return path.resolve()

    def _generate_retail(self, n_rows: int) -> Iterator[bytes]:
        """Yield retail repeated, with two random items added to each row."""
        rows = [line.split() for line in self.get_path("retail").read_bytes().splitlines()]
        random = np.random.default_rng(0)
        labels = [b"%d" % item for item in range(16_470)]
        repeated = islice(cycle(rows), n_rows)
        while block := list(islice(repeated, BLOCK_ROWS)):
            added = random.integers(len(labels), size=(len(block), 2)).tolist()
            yield b"".join(
                b" ".join(dict.fromkeys([*row, labels[first], labels[second]])) + b"\n"
                for row, (first, second) in zip(block, added, strict=True)
            )


def generate_random_rows(n_rows: int, n_items: int, density: float) -> Iterator[bytes]:
    """Yield rows that contain each of `n_items` (at most 900) items with probability `density`."""
    random = np.random.default_rng(0)
    cells = np.array([b"%d " % item for item in range(100, 100 + n_items)] + [b"   \n"])
    for start in range(0, n_rows, BLOCK_ROWS):
        is_present = (
            random.random((min(BLOCK_ROWS, n_rows - start), n_items + 1), np.float32) < density
        )
        is_present[:, -1] = True
        yield (
            np.broadcast_to(cells, is_present.shape)[is_present].tobytes().replace(b"    \n", b"\n")
        )


def _generate_documents(n_rows: int, n_words: int, max_length: int) -> Iterator[bytes]:
    """Yield rows of log-normal length, of Zipf-distributed words without the stop words."""
    random = np.random.default_rng(0)
    n_stop_words = 30
    cells = np.char.add(random.permutation(n_words).astype("S7"), b" ")
    for start in range(0, n_rows, BLOCK_ROWS):
        lengths = random.lognormal(4.7, 1.0, min(BLOCK_ROWS, n_rows - start)).astype(int) + 2
        lengths[0] = max_length
        ends = np.minimum(lengths, max_length).cumsum()
        ranks = n_stop_words * (1 + n_words / n_stop_words) ** random.random(ends[-1])
        words = cells[ranks.astype(int) - n_stop_words]
        words[ends - 1] = b"\n"
        yield words.tobytes().replace(b"\0", b"")
