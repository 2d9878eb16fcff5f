"""Detects the format and layout of DATA or a DataFrame on the driver, from a sample."""

import os
import re
from collections.abc import Sequence
from copy import replace
from functools import partial, reduce
from typing import Any

from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StringType

from kdci.datatypes.config import JobConfig, Layout
from kdci.errors import DataError, Message, UsageError, option
from kdci.readers.detection.sources import create_text_source
from kdci.readers.fimi import FimiSource
from kdci.readers.tables.columns import find_column
from kdci.readers.tables.delimited import Delimited, Dialect
from kdci.readers.tables.order_lines import NULL_IDS, OrderLines
from kdci.readers.tables.row_reader import ROW_COUNT_FOOTER
from kdci.readers.tables.sources import TableSource
from kdci.readers.tables.total_labels import LABELS
from kdci.readers.text import TextStream
from kdci.runtime.compression import split_extension
from kdci.runtime.resources import Resources
from kdci.spark.partitions import (
    Partitions,
    PartsStream,
    open_delimited,
    open_fimi,
    open_lists,
    open_orders,
)

SAMPLED_LINES = 2000
MAX_COMPARED_HEADER_NAMES = 8  # more would make Spark parse every column to detect a header
_OUTER_WHITESPACE = r"(?U)^[\s\ufeff]+|[\s\ufeff]+$"


def create_unsupported_error(feature: Message) -> UsageError:
    return UsageError(t"{feature} cannot be distributed; omit it, or mine on one machine")


def _reject_several_items(config: JobConfig) -> None:
    if len(config.item) > 1:
        raise create_unsupported_error(t"a second {option('item')}")


def resolve_location(path: str) -> str:
    """Return `path` as a URL or an absolute path, since executors' working directories differ."""
    return path if "://" in path else os.path.abspath(path)


def read_path(spark: Any, path: str, config: JobConfig, resources: Resources) -> Partitions:
    _reject_several_items(config)
    extension, codec = split_extension(path)
    if "://" not in path and not os.path.exists(path):
        raise DataError(f"cannot read {path}: No such file or directory")
    if extension in ("xlsx", "xls") or (codec and codec.name in ("xz", "zstd")):
        raise create_unsupported_error(f"reading {codec.name if codec else 'a workbook'}")
    location = resolve_location(path)
    lines = spark.read.text(location).select(
        sql.concat(sql.col("value").cast("binary"), sql.lit(b"\n")).alias("line")
    )
    head = b"".join(row.line for row in lines.limit(SAMPLED_LINES).collect())
    if head.startswith(b"PAR1"):
        return replace(read_frame(spark.read.parquet(location), config, path), item_type=None)
    if b"\0" in head:
        raise create_unsupported_error("reading binary data or UTF-16")
    text = TextStream(PartsStream(path, iter([memoryview(head)])), config.encoding, resources)
    if re.match(rb"(\s*+[%#].*+)*+\s*+@", text.head):
        raise create_unsupported_error("reading ARFF or SPMF")
    source, encoding = create_text_source(text, config, resources), text.encoding or "utf-8"
    if isinstance(source, FimiSource):
        return Partitions(
            lines, partial(open_fimi, path, encoding, source.validator), path, source.description
        )
    assert isinstance(source, TableSource | OrderLines)
    table = source.table
    if not isinstance(table, Delimited):
        raise create_unsupported_error(f"reading {table.format_name}")
    if table.n_skipped > 1 or table.start:
        raise create_unsupported_error("reading a table with lines above or below its header")
    if table.header_recurs:
        raise create_unsupported_error("reading a table whose names are also its values")
    if isinstance(source, TableSource):
        layout = (source.layout, source.create_layout)
        open_source = partial(open_delimited, path, encoding, table.dialect, layout)
        return Partitions(
            lines, open_source, path, source.description, None, source.columns, source.is_one_hot
        )
    columns = _read_csv_columns(spark, location, table.dialect, encoding, source)
    return replace(
        _group_order_lines(columns, config, path, source.null_ids), read_as=source.description
    )


def _read_csv_columns(
    spark: Any, path: str, dialect: Dialect, encoding: str, source: OrderLines
) -> Any:
    """Return the id columns followed by the item column, without header and footer rows."""
    selection = source.selection
    frame = spark.read.csv(
        path,
        schema=", ".join(f"c{index} string" for index in range(selection.width)),
        sep=dialect.separator,
        nullValue="NA" if dialect.has_bare_na else None,
        encoding="utf-8" if encoding.lower().startswith("utf-8") else encoding,
        escape='"',
        multiLine=True,
        ignoreLeadingWhiteSpace=True,
    )
    columns = [_trim_whitespace(sql.col(f"c{index}")) for index in selection.indices]
    if selection.header:
        matches_header = [
            _trim_whitespace(sql.col(f"c{i}")) == name
            for i, name in enumerate(selection.header[:MAX_COMPARED_HEADER_NAMES])
        ]
        frame = frame.where(~reduce(lambda left, right: left & right, matches_header))
    is_footer = (
        _trim_whitespace(sql.col("c0")).rlike(f"^{ROW_COUNT_FOOTER}$") & sql.col("c1").isNull()
    )
    frame = frame.where(~is_footer)
    return frame.select([cell.alias(f"c{index}") for index, cell in enumerate(columns)])


def read_frame(frame: Any, config: JobConfig, name: str = "the DataFrame") -> Partitions:
    _reject_several_items(config)
    names_columns = config.ignore or config.select or config.target
    if config.layout in (Layout.TABLE, Layout.ONE_HOT) or names_columns:
        raise create_unsupported_error("reading a table, other than from CSV,")
    fields = frame.schema.fields
    lists = [index for index, field in enumerate(fields) if isinstance(field.dataType, ArrayType)]
    if not config.item and len(lists) != 1:
        raise UsageError(
            t"{name} has the columns {', '.join(frame.columns)}. Name a column of lists with "
            t"{option('item', 'COL')}, or order lines with {option('transaction', 'COL')} "
            t"{option('item', 'COL')}"
        )
    item = find_column(config.item[0], frame.columns, name) if config.item else lists[0]
    ids = [find_column(column_name, frame.columns, name) for column_name in config.transaction]
    if (item in lists) == bool(ids):
        raise UsageError(
            t"{option('item')} must name a column of lists, "
            t"or be combined with {option('transaction')}"
        )
    item_type = fields[item].dataType.elementType if item in lists else fields[item].dataType
    frame = frame.toDF(*(f"c{index}" for index in range(len(fields))))
    if ids:
        partitions = _group_order_lines(frame.select([f"c{i}" for i in (*ids, item)]), config, name)
    else:
        baskets = frame.select(
            sql.transform(f"c{item}", lambda cell: _cast_to_string(cell, item_type))
        )
        partitions = Partitions(baskets, partial(open_lists, name, False), name, "Spark baskets")
    return replace(partitions, item_type=None if item_type == StringType() else item_type)


def _cast_to_string(column: Any, data_type: Any) -> Any:
    if data_type.typeName() in ("float", "double"):
        is_integral = column == sql.rint(column)
        integer_text = sql.when(is_integral, column.try_cast("long").cast("string"))
        return sql.when(~sql.isnan(column), sql.coalesce(integer_text, column.cast("string")))
    return column.cast("string")


def _trim_whitespace(column: Any) -> Any:
    return sql.coalesce(sql.regexp_replace(column, _OUTER_WHITESPACE, ""), sql.lit(""))


def _group_order_lines(
    frame: Any, config: JobConfig, name: str, null_ids: Sequence[str] = NULL_IDS
) -> Partitions:
    """Group order lines into baskets. `frame` has the id columns followed by the item column."""
    *ids, item = (
        _trim_whitespace(_cast_to_string(frame[i], field.dataType))
        for i, field in enumerate(frame.schema)
    )
    has_id = reduce(
        lambda left, right: left & right, [~column.isin("", *null_ids) for column in ids]
    )
    label = sql.regexp_replace(sql.lower(sql.concat_ws(" ", *ids)), r"(?U)^\W+|\W+$", "")
    is_total = (item == "") & sql.regexp_replace(label, r"(?U)\W+", "_").isin(*sorted(LABELS))
    lines = frame.where(~is_total).where(has_id if config.skip_blank_ids else has_id | (item != ""))
    orders = lines.groupBy(*ids, has_id.alias("has_id"))
    baskets = orders.agg(sql.collect_list(sql.when(has_id, item)).alias("items"))
    return Partitions(
        baskets.select("items", "has_id"), partial(open_orders, name), name, "Spark order lines"
    )
