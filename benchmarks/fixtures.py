"""One synthetic dataset in each layout and file format that kdci reads."""

import json
import subprocess
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from benchmarks.data import KDCI
from kdci.runtime.compression import CODECS, Codec

N_FLAGS = 100
N_QUESTIONS = 16
ANSWERS = ["never", "seldom", "often", "always", "unsure"]
# A sheet is limited to about a million rows, so workbooks get a tenth of the rows.
ROWS_PER_SHEET_ROW = 10


class Fixtures:
    """Datasets of `n_rows` transactions. Files are generated in `directory` on first use."""

    def __init__(self, directory: Path, n_rows: int) -> None:
        self.n_rows = n_rows
        self._directory = directory.resolve() / f"forms-{n_rows}"

    def get_path(self, name: str) -> Path:
        path = self._directory / name
        if not path.exists():
            self._directory.mkdir(parents=True, exist_ok=True)
            temporary_path = path.with_name(f"draft.{name}")
            self._get_generators()[name](temporary_path)
            temporary_path.replace(path)
        return path

    @cached_property
    def numbers(self) -> list[list[int]]:
        lines = self.get_path("baskets.dat").read_bytes().splitlines()
        return [[*map(int, line.split())] for line in lines]

    @cached_property
    def names(self) -> list[list[str]]:
        return [[f"thé no. {item}" for item in row] for row in self.numbers]

    @cached_property
    def lists(self) -> pd.DataFrame:
        return pd.DataFrame({"items": self.names})

    @cached_property
    def lines(self) -> pd.DataFrame:
        lines = self.lists.explode("items").sample(frac=1, random_state=0)
        return pd.DataFrame({"order": lines.index, "sku": lines["items"].tolist()})

    @cached_property
    def flags(self) -> pd.DataFrame:
        flags = np.zeros((self.n_rows, N_FLAGS), bool)
        rows = np.repeat(np.arange(self.n_rows), [*map(len, self.numbers)])
        flags[rows, np.concatenate(self.numbers) % N_FLAGS] = True
        return pd.DataFrame(flags).add_prefix("aisle")

    @cached_property
    def survey(self) -> pd.DataFrame:
        """Survey answers, 80% of which follow one of eight respondent profiles."""
        random = np.random.default_rng(0)
        profiles = random.integers(4, size=(8, N_QUESTIONS))[random.integers(8, size=self.n_rows)]
        answers = np.where(random.random(profiles.shape) < 0.8, profiles, 4)
        survey = pd.DataFrame(np.array(ANSWERS)[answers]).add_prefix("question")
        return survey.assign(age=random.integers(18, 90, self.n_rows))

    def _get_generators(self) -> dict[str, Callable[[Path], object]]:
        arguments = [f"T15I5D{self.n_rows}", "--items", "3000", "--seed", "11"]

        def format_csv() -> str:
            return "".join(",".join(row) + "\n" for row in self.names)

        generators: dict[str, Callable[[Path], object]] = {
            "baskets.dat": lambda out: subprocess.run(
                [KDCI, "generate", *arguments, "-o", out], check=True
            ),
            "baskets.csv": lambda out: out.write_text(format_csv(), "utf-8"),
            "utf-16.csv": lambda out: out.write_text(format_csv(), "utf-16"),
            "cp1252.csv": lambda out: out.write_text(format_csv(), "cp1252"),
            "quoted.csv": lambda out: out.write_text(
                "".join('"' + '","'.join(row) + '"\r\n' for row in self.names), "utf-8"
            ),
            "baskets.jsonl": lambda out: out.write_text(
                "".join(json.dumps(row) + "\n" for row in self.names)
            ),
            "joined.csv": lambda out: self.lists["items"].str.join(";").to_csv(out),
            "lists.csv": lambda out: self.lists.to_csv(out),
            "baskets.parquet": lambda out: self.lists.to_parquet(out),
            "baskets.spmf": lambda out: out.write_text(
                "@CONVERTED_FROM_TEXT\n"
                + "".join(f"@ITEM={item}=tea{item}\n" for item in range(3000))
                + self.get_path("baskets.dat").read_text()
            ),
            "survey.arff": self._write_arff,
            "survey.xlsx": self._write_workbook,
        }
        for name in ("lines", "flags", "survey"):
            generators |= self._get_table_generators(name)
        return generators | {
            f"baskets.dat{codec.extension}": partial(self._write_compressed, codec)
            for codec in CODECS
        }

    def _write_compressed(self, codec: Codec, out: Path) -> None:
        compressor = codec.create_compressor(codec.load_module())
        out.write_bytes(
            compressor.compress(self.get_path("baskets.dat").read_bytes()) + compressor.flush()
        )

    def _get_table_generators(self, name: str) -> dict[str, Callable[[Path], object]]:
        return {
            f"{name}.csv": lambda out: getattr(self, name).to_csv(out, index=False),
            f"{name}.parquet": lambda out: getattr(self, name).to_parquet(out),
            f"{name}.jsonl": lambda out: getattr(self, name).to_json(
                out, orient="records", lines=True
            ),
        }

    def _write_arff(self, out: Path) -> None:
        answers = self.survey.drop(columns="age")
        head = "".join(f"@attribute {name} {{{','.join(ANSWERS)}}}\n" for name in answers)
        rows = answers.to_csv(index=False, header=False)
        out.write_text(f"@relation survey\n{head}@data\n{rows}")

    def _write_workbook(self, out: Path) -> None:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.append(list(self.survey))
        for row in self.survey.head(self.n_rows // ROWS_PER_SHEET_ROW).itertuples(index=False):
            sheet.append(row)
        book.save(out)
