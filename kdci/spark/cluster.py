"""Starts Spark, checks its executors, and translates Spark exceptions into kdci errors."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

lazy from py4j.protocol import Py4JError
lazy from pyspark.errors import PySparkException, PythonException
lazy from pyspark.sql import SparkSession

from kdci import __version__
from kdci.errors import ResourceError, option

MIN_SPARK_VERSION = (4, 1)
_MISSING_KDCI_MESSAGE = (
    f"Spark's executors require kdci {__version__}; install it with its spark extra "
    "in their Python, and point PYSPARK_PYTHON at that"
)


def check_installed() -> None:
    if not (find_spec("pyspark") and find_spec("pandas")):
        raise ResourceError(
            t"{option('spark')} requires pyspark and pandas; install kdci with its spark extra, "
            t"as with pip install '.[spark]' in a clone"
        )
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        raise ResourceError(
            t"{option('spark')} requires Java; install Java 17 or later, or correct JAVA_HOME"
        )


@contextmanager
def open_spark_session(master: str) -> Iterator[Any]:
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    settings = {
        "spark.log.level": "OFF",
        "spark.ui.showConsoleProgress": "false",
        # Otherwise a small result is persisted in 200 partitions, with a Python task for each.
        "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
    }
    with translate_errors():
        spark = (
            SparkSession.builder.master(master).appName("kdci").config(map=settings).getOrCreate()
        )
    try:
        with translate_errors():
            yield spark
    finally:
        spark.stop()


@lru_cache(maxsize=1)
def check_executors(spark: Any) -> None:
    if tuple(map(int, spark.version.split(".")[:2])) < MIN_SPARK_VERSION:
        raise ResourceError(f"kdci requires Spark 4.1 or later, found {spark.version}")

    def get_executor_version(_: object) -> str | None:
        """Return the executor's kdci version. Pickled by value, so it runs without kdci."""
        import importlib

        try:
            importlib.import_module("kdci.spark.groups")
        except ImportError:
            return None
        return str(importlib.import_module("kdci").__version__)

    context = spark.sparkContext
    n_tasks = context.defaultParallelism
    if set(context.parallelize(range(n_tasks), n_tasks).map(get_executor_version).collect()) != {
        __version__
    }:
        raise ResourceError(_MISSING_KDCI_MESSAGE)


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError) as error:
        # A Python traceback ends with its cause, and a Java one starts with it.
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
        cause = lines[-1] if isinstance(error, PythonException) else " ".join(lines[:2])
        raise ResourceError(f"Spark failed: {cause[:600]}") from error
