"""Times kdci on a Spark cluster against Spark's FPGrowth, and measures kdci's shuffle size."""

import json
import time
from collections.abc import Callable
from functools import partial
from threading import Timer
from typing import Any
from urllib.request import urlopen

import click
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.ml.fpm import FPGrowth

import kdci
from benchmarks.data import Datasets
from benchmarks.table import benchmark, print_header, print_row
from kdci.spark.cluster import open_spark_session

MASTER = "local-cluster[2,1,4096]"
WORKLOADS = [("retail", 5), ("retail-5M", 5_000)]
TIMEOUT_SECONDS = 180  # seconds


def time_count(call: Callable[[], Any]) -> tuple[float, int]:
    """Return the time to create and count the DataFrame of `call`, and its row count."""
    started = time.perf_counter()
    n_results = call().count()
    return time.perf_counter() - started, n_results


def time_fpgrowth(baskets: Any, count: int, n_results: int) -> float | None:
    """Return the run time of Spark's FPGrowth, or None on timeout."""
    miner = FPGrowth(itemsCol="items", minSupport=(count - 0.5) / baskets.count())
    cancel_timer = Timer(TIMEOUT_SECONDS, baskets.sparkSession.sparkContext.cancelAllJobs)
    cancel_timer.start()
    try:
        seconds, n_found = time_count(lambda: miner.fit(baskets).freqItemsets)
    except (PySparkException, Py4JError) as error:
        if "cancel" not in str(error):
            raise
        return None
    finally:
        cancel_timer.cancel()
    if n_found != n_results:
        raise click.ClickException(f"FPGrowth found {n_found:,} itemsets, and kdci {n_results:,}")
    return seconds


def fetch_task_metrics(context: Any) -> dict[str, Any]:
    """Return the metrics of each task, from Spark's monitoring API."""
    url = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages?details=true"
    with urlopen(url) as response:
        stages = json.load(response)
    tasks = (entry for stage in stages for entry in stage.get("tasks", {}).items())
    return {task_id: task["taskMetrics"] for task_id, task in tasks if "taskMetrics" in task}


def format_shuffle_cells(tasks: list[Any]) -> list[str]:
    written = sum(task["shuffleWriteMetrics"]["bytesWritten"] for task in tasks)
    reads = [task["shuffleReadMetrics"] for task in tasks]
    largest = max(metrics["localBytesRead"] + metrics["remoteBytesRead"] for metrics in reads)
    return [f"{written / 1e6:.1f}", f"{largest / 1e6:.1f}"]


@benchmark
def main(datasets: Datasets, runs: int) -> None:
    """Time both from a cached DataFrame to the number of itemsets. FPGrowth runs once."""
    header = ["Dataset", "MB", "Count", "Itemsets", "kdci, s", "FPGrowth, s", "Ratio"]
    print_header(MASTER, [*header, "Shuffled, MB", "Largest task, MB"])
    with open_spark_session(MASTER) as spark:
        for name, count in WORKLOADS:
            path = datasets.get_path(name)
            lines = spark.read.text(str(path)).repartition(spark.sparkContext.defaultParallelism)
            baskets = lines.selectExpr("cast(split(trim(value), ' ') as array<int>) as items")
            baskets.persist().count()
            mine = partial(kdci.mine, baskets, count)
            time_count(mine)
            previous_tasks = fetch_task_metrics(spark.sparkContext)
            kdci_seconds, n_results = time_count(mine)
            tasks = fetch_task_metrics(spark.sparkContext)
            kdci_seconds = min([kdci_seconds, *(time_count(mine)[0] for _ in range(runs - 1))])
            click.echo(f"{name}: kdci took {kdci_seconds:.1f} s; now FPGrowth", err=True)
            peer = time_fpgrowth(baskets, count, n_results)
            qualifier, peer = ("", peer) if peer else ("over ", TIMEOUT_SECONDS)
            cells = [name, f"{path.stat().st_size / 1e6:.0f}", f"{count:,}", f"{n_results:,}"]
            cells += [
                f"{kdci_seconds:.1f}",
                f"{qualifier}{peer:.0f}",
                f"{qualifier}{peer / kdci_seconds:.0f}",
            ]
            print_row(
                cells
                + format_shuffle_cells(
                    [tasks[task_id] for task_id in tasks.keys() - previous_tasks.keys()]
                )
            )
            baskets.unpersist()


if __name__ == "__main__":
    main()
