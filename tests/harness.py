"""Helpers that run kdci in-process, where `Tuning` can be set, or as a subprocess."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from kdci.analyses.itemsets import ItemsetAnalysis, KItemsetAnalysis
from kdci.analyses.rules import RuleAnalysis
from kdci.datatypes.config import OPTIONS, JobConfig
from kdci.datatypes.statistics import RunSummary
from kdci.errors import KdciError, option
from kdci.pipeline import run_analysis
from kdci.readers.input_file import open_input
from kdci.runtime.resources import Resources
from kdci.runtime.tuning import Tuning
from kdci.writers.destination import Destination
from kdci.writers.formats import open_writer

KDCI_PATH = str(Path(sys.executable).with_name("kdci"))
SAMPLE_DIRECTORY = Path(__file__).parent.parent / "datasets"
TIMEOUT = 60


class JobResult(NamedTuple):
    output: bytes
    summary: RunSummary
    steps: list
    read_as: str

    @property
    def lines(self):
        return sorted(self.output.decode().splitlines())

    def get_steps(self, name):
        return [step for step in self.steps if step["step"] == name]

    @property
    def metric_totals(self):
        """The sum of each integer metric over all steps."""
        totals = Counter()
        for step in self.steps:
            totals.update({name: value for name, value in step.items() if isinstance(value, int)})
        return totals


@contextmanager
def format_errors_with_flags():
    """Format the message of a KdciError with CLI flags instead of Python keywords."""
    try:
        yield
    except KdciError as error:
        error.args = (error.format_message(option.format_flag),)
        raise


@format_errors_with_flags()
def run_job(text, support, *, threads=2, isa="", budget=1 << 30, tuning=None, name="", **options):
    """Mine `text` in-process, from a file with the suffix `name`; `confidence` selects rules."""
    resources = Resources(budget, threads, tuning=Tuning(**(tuning or {})))
    config = JobConfig.parse({"support": support, **options}, OPTIONS)
    itemset_analysis = KItemsetAnalysis if config.k else ItemsetAnalysis
    analysis = (RuleAnalysis if "confidence" in options else itemset_analysis)(config)
    with tempfile.NamedTemporaryFile(suffix=name) as data, tempfile.TemporaryFile() as output_file:
        data.write(text.encode() if isinstance(text, str) else text)
        data.flush()
        with (
            mock.patch.dict(os.environ, KDCI_ISA=isa),
            open_input(data.name) as input_file,
            open_writer(
                config, analysis.schema, Destination("out", output_file.fileno()), resources
            ) as writer,
        ):
            summary = run_analysis(
                analysis, input_file.create_source(config, resources), writer, resources
            )
        output_file.seek(0)
        return JobResult(output_file.read(), summary, resources.step_log.steps, summary.read_as)


def run_cli(*args, text=None, program=KDCI_PATH, timeout=TIMEOUT, **options):
    options.setdefault("stdout", subprocess.PIPE)
    result = subprocess.run(
        [program, *map(str, args)],
        input=text.encode() if isinstance(text, str) else text or b"",
        stderr=subprocess.PIPE,
        timeout=timeout,
        check=False,
        **options,
    )
    result.stdout, result.stderr = (result.stdout or b"").decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr
    return result


def start_cli(*args, **options):
    options.setdefault("stderr", subprocess.PIPE)
    return subprocess.Popen([KDCI_PATH, *map(str, args)], **options)


def make_row_text(n_items, n_copies=1):
    """Return FIMI text with `n_copies` of one transaction of `n_items` items."""
    return (" ".join(map(str, range(n_items))) + "\n") * n_copies


def make_dense_text(n_items=60):
    """Return FIMI text with 2^n_items - 2 frequent itemsets and no perfect extensions."""
    items = range(n_items)
    return "".join(" ".join(str(i) for i in items if i != omitted) + "\n" for omitted in items)
