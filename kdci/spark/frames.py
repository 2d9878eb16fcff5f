"""Plans a job on Spark, and returns its results as a DataFrame."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType

from kdci.analyses.base import Analysis
from kdci.analyses.rules import find_target_column
from kdci.datatypes.config import OPTIONS, JobConfig, Strategy
from kdci.datatypes.schema import RULES, ResultSchema
from kdci.errors import option
from kdci.results.arrow import from_arrow, to_arrow
from kdci.results.executor import SearchConstraints
from kdci.runtime.resources import Resources, create_call_resources
from kdci.spark import cluster, groups, joins, sketches
from kdci.spark.item_counting import FrequentItems, TaskConfig, count_items
from kdci.spark.partitions import Batches, Partitions, Stage
from kdci.spark.reading import create_unsupported_error, read_frame


def mine_frame(frame: Any, analysis: Analysis) -> Any:
    """Mine `frame` for the Python API. The last stage is evaluated lazily."""
    config, schema = analysis.config, analysis.schema
    check_config(config)
    if is_ranked(config):
        raise create_unsupported_error(
            t"{option('top')}, {option('sort')} or {option('by')}, "
            t"for which a DataFrame has orderBy,"
        )
    with cluster.translate_errors():
        cluster.check_executors(frame.sparkSession)
        partitions = read_frame(frame, config)
        items, stage = plan_job(partitions, config, schema, create_call_resources())
        result = decode_results(stage, items, schema)
    if partitions.item_type:
        lists = ArrayType(partitions.item_type)
        result = result.withColumns({name: sql.col(name).cast(lists) for name in schema.lists})
    return result


def is_ranked(config: JobConfig) -> bool:
    """Return True if the results must be collected on the driver for sorting."""
    return bool(config.top or config.sort or config.by)


def check_config(config: JobConfig) -> None:
    for name, declaration in OPTIONS.items():
        if not declaration.is_distributed and getattr(config, name):
            raise create_unsupported_error(t"{option(name)}")
    if config.support is None:
        raise create_unsupported_error(t"{option('top')} without a support")
    if config.strategy == Strategy.LEVEL_WISE:
        raise create_unsupported_error(t"{option('strategy', str(config.strategy))}")


def plan_job(
    partitions: Partitions, config: JobConfig, schema: ResultSchema, resources: Resources
) -> tuple[FrequentItems, Stage]:
    """Return the frequent items, and the stage that yields results as item indices and counts."""
    frame, task_config, is_rules = (
        partitions.frame,
        TaskConfig(partitions.open_source, config),
        schema is RULES,
    )
    task_config.create_resources()  # fail on the driver if the budget is too small
    column = find_target_column(config, partitions)
    items = count_items(partitions, task_config, resources.step_log)
    min_count, required = items.statistics.min_count, items.find_items(config.required_items)
    resources.step_log.record(
        "first scan",
        transactions=items.statistics.n_transactions,
        frequent_items=len(items.labels),
    )
    targets = () if column is None else items.create_catalog(resources).select_column_items(column)
    if required is None or not config.lengths or (column is not None and not targets):
        types = joins.RULES_SCHEMA if is_rules else groups.ITEMSETS_SCHEMA
        return items, Stage(frame.sparkSession.createDataFrame([], types))
    if is_rules:
        constraints = SearchConstraints(min_count, range(1, config.max_length + 1))
        itemsets = groups.mine_groups(
            frame, task_config, items, (), constraints, resources
        ).to_frame()
        return items, Stage(joins.join_rules(itemsets, task_config, items, targets))
    if (subset_partitions := sketches.plan_kps_partitions(task_config, items)) is not None:
        return items, Stage(
            sketches.count_kps_partitions(
                frame, task_config, items, required, subset_partitions, resources
            )
        )
    searches = [
        SearchConstraints(min_count, lengths, config.itemset_type) for lengths in config.lengths
    ]
    stages = [
        groups.mine_groups(frame, task_config, items, required, constraints, resources)
        for constraints in searches
    ]
    return items, reduce(lambda left, right: Stage(left.to_frame().union(right.to_frame())), stages)


def decode_results(stage: Stage, items: FrequentItems, schema: ResultSchema) -> Any:
    """Return the results of `stage` with labels and measures, as in the Parquet format."""
    broadcast = stage.source.sparkSession.sparkContext.broadcast(items.labels)
    n_transactions = items.statistics.n_transactions

    def add_labels(batches: Batches) -> Iterator[pa.RecordBatch]:
        labels = pa.array(broadcast.value, pa.string())
        for batch in filter(len, batches):
            yield to_arrow(from_arrow(batch, schema), labels, n_transactions, encoded=False)

    types = {"array<string>": schema.lists, "long": schema.counts, "double": schema.measures}
    ddl = ", ".join(f"{name} {type_}" for type_, names in types.items() for name in names)
    return stage.then(add_labels, ddl).to_frame()
