"""Chooses the format of the results, and opens its writer."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from kdci.datatypes.config import OPTIONS, JobConfig
from kdci.datatypes.schema import ResultSchema
from kdci.errors import UsageError, option
from kdci.results.consumer import ResultConsumer
from kdci.runtime.compression import split_extension
from kdci.runtime.libraries import NUMPY_SIZE, REPORT_SIZE, reserve_arrow_memory
from kdci.runtime.resources import Resources
from kdci.writers.destination import CompressedDestination, Destination
from kdci.writers.styles import STYLES
from kdci.writers.text import SINK_TYPES, TextWriter
lazy from kdci.writers.parquet import ParquetWriter
lazy from kdci.writers.report.html import HtmlReportWriter
lazy from kdci.writers.table_text import TableTextWriter

_FORMATS_BY_EXTENSION = {name: name for name in OPTIONS["format"].choices} | {
    "ndjson": "jsonl",
    "pq": "parquet",
    "htm": "html",
}
_UNSUPPORTED_EXTENSIONS = ("json", "tsv", "xlsx", "xls", "arff", "zip", "feather")


def choose_format(config: JobConfig) -> str:
    extension, codec = split_extension(config.output or "")
    if config.format is None and extension in _UNSUPPORTED_EXTENSIONS:
        raise UsageError(
            t"kdci writes no .{extension} files; name OUT .csv, .jsonl, .parquet, .html or .txt, "
            t"or give {option('format')}"
        )
    name = config.format or _FORMATS_BY_EXTENSION.get(extension, "fimi")
    if name == "parquet" and codec and codec.name not in ("gzip", "zstd"):
        raise UsageError(
            f"Parquet does not support {codec.name}; name OUT .parquet, .parquet.gz or .parquet.zst"
        )
    return name


def choose_report_ranking(config: JobConfig, schema: ResultSchema) -> str | None:
    """Return `config.by`, which defaults to "lift" for an HTML report of rules without `top`."""
    is_by_lift = "lift" in schema.measures and not config.top and choose_format(config) == "html"
    return config.by or ("lift" if is_by_lift else None)


@contextmanager
def open_writer(
    config: JobConfig, schema: ResultSchema, destination: Destination, resources: Resources
) -> Iterator[ResultConsumer]:
    name, (_, codec) = choose_format(config), split_extension(destination.name)
    if name == "parquet":
        reserve_arrow_memory(resources)
        with closing(ParquetWriter(destination, schema, codec, resources)) as writer:
            yield writer
        return
    compressed = codec and CompressedDestination(destination, codec, resources)
    if name == "html":
        resources.budget.reserve_external("the report", NUMPY_SIZE + REPORT_SIZE)
        yield HtmlReportWriter(compressed or destination, schema)
    elif schema in SINK_TYPES:
        yield TextWriter(compressed or destination, STYLES[name], schema)
    else:
        yield TableTextWriter(compressed or destination, STYLES[name], schema)
    if compressed:
        compressed.finish()
