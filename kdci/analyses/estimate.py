"""Estimates the resource requirements of KPS from the first scan."""

from kdci.datatypes.config import JobConfig, Strategy
from kdci.errors import ResourceError, option
from kdci.mining.kps import sizing
from kdci.mining.kps.passes import plan_subset_partitions
from kdci.readers.source import Source
from kdci.runtime import quotas
from kdci.runtime.resources import Resources
from kdci.storage.first_scan import ScanOptions, run_first_scan
from kdci.text import format_quantity, format_size


def estimate_kps(source: Source, config: JobConfig, resources: Resources) -> str:
    """Return the estimate as lines of text."""
    scan = run_first_scan(
        source, config, resources, ScanOptions(stores_rows=False, counts_lengths=True)
    )
    memory_limit = resources.budget.get_quota(quotas.KPS_COUNTERS)
    n_required = len({*config.required_items})
    statistics = scan.lengths, len(scan.catalog.labels), scan.statistics.min_count
    subset_partitions = plan_subset_partitions(*statistics, config)
    pair_plan = sizing.plan_pair_pass(subset_partitions, *statistics, memory_limit)
    pair_line = ""
    if pair_plan:
        pair_size = format_size(pair_plan.get_peak_size(resources.n_threads))
        pair_line = f"memory for the pair counts: at most {pair_size}\n"
    sizes = {k: _format_bounds(k, 0, 0, 0, 0, 1) for lengths in config.lengths for k in lengths}
    for subset_partition in subset_partitions:
        n_partitions = subset_partition.choose_partition_count(memory_limit)
        n_bytes = subset_partition.get_first_partition(n_partitions).n_bytes
        n_bytes *= resources.fit_thread_count(
            memory_limit, n_bytes, source.choose_scan_thread_count(resources)
        )
        k = subset_partition.k + n_required
        sizes[k] = _format_bounds(
            k,
            subset_partition.stream_length,
            subset_partition.n_deferred,
            subset_partition.n_counters,
            n_bytes,
            n_partitions,
        )
    try:
        sizing.check_stream_length(
            subset_partitions, memory_limit, scan.database.item_table.n_entries
        )
        note = ""
    except ResourceError:
        note = " (the stream is too long for kps, which would refuse)"
    strategy = Strategy.VERTICAL if config.strategy == Strategy.AUTO else config.strategy
    return (
        f"transactions: {scan.statistics.n_transactions:,}\n"
        f"minimum count: {scan.statistics.min_count:,}\n"
        f"{pair_line}{''.join(sizes.values())}"
        f"strategy: {strategy}{note}\n"
    )


def _format_bounds(
    k: int, stream_length: int, n_deferred: int, n_counters: int, n_bytes: int, n_partitions: int
) -> str:
    """Format the upper bounds for length `k`. `n_bytes` covers all threads in one pass."""
    return (
        f"k = {k}\n"
        f"  stream: at most {format_quantity(stream_length, 'subset')}\n"
        f"  set aside: at most {format_quantity(n_deferred, 'long transaction')}\n"
        f"  counters: at most {format_quantity(n_counters, 'counter')}\n"
        f"  memory for the counters: at most {format_size(n_bytes)}\n"
        f"  parts within {option('memory').format_flag()}, of two passes each: "
        f"{format_quantity(n_partitions, 'part')}\n"
    )
