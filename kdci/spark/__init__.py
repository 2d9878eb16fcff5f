"""Distributed mining on Spark, which handles scheduling, shuffling and retries.

`reading` partitions DATA or a DataFrame for kdci's readers to parse on the executors.
`item_counting` counts the items. `groups` and `sketches` find itemsets, and `joins` derives rules,
all as DataFrames of item indices. `frames` serves the Python API, and `analysis` the command line.
"""
