"""The bins of numeric columns. Those of equal frequency take an extra pass."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched
from math import inf
from typing import NamedTuple

from kdci.datatypes.bins import format_bin_labels
from kdci.datatypes.config import JobConfig
from kdci.datatypes.patterns import has_wildcards
from kdci.errors import UsageError, option
from kdci.readers.tables.columns import TableSchema
from kdci.readers.tables.numbers import BYTES_PER_SAMPLE, Bins, NumberSampler
from kdci.readers.tables.table import RowPolicy
from kdci.readers.tables.value_formats import infer_decimal_mark
from kdci.runtime import quotas
from kdci.runtime.resources import Resources


class BinRequest(NamedTuple):
    bins: int | tuple[float, ...]  # their count, or the edges between them
    is_wildcard: bool  # it then applies only if the column is numeric


def find_bins(
    schema: TableSchema,
    columns: Sequence[int],
    config: JobConfig,
    policy: RowPolicy,
    resources: Resources,
) -> dict[int, Bins]:
    """Return the bins for those of `columns` that `config` names, from the rows of `policy`."""
    requests = _match_requests(schema, config)
    marks = {
        column: infer_decimal_mark(schema.get_values(column), schema.table)
        for column in columns
        if column in requests
    }
    bins = {}

    def add_bins(column: int, numbers: list[float]) -> None:
        if isinstance(requested := requests[column].bins, int):
            starts, end = compute_bin_starts(numbers, requested), max(numbers)
        else:
            starts, end = [-inf, *requested], inf
        bins[column] = Bins(resources.budget, starts, format_bin_labels(starts, end), marks[column])

    sampled = [i for i in marks if requests[i].is_wildcard or isinstance(requests[i].bins, int)]
    # No transaction is stored yet, so the samples can use that quota.
    group_size = max(resources.budget.get_quota(quotas.STORED_TRANSACTIONS) // BYTES_PER_SAMPLE, 1)
    for group in batched(sampled, group_size, strict=False):
        schema.table.prepare_rescan()
        sampler = NumberSampler(
            resources.budget,
            schema.create_selection(group)._replace(policy=policy),
            [marks[column] for column in group],
            [requests[column].is_wildcard for column in group],
        )
        schema.table.scan([sampler.sample_cells], resources)
        for position, column in enumerate(group):
            if numbers := sampler.get_sample(position):
                add_bins(column, numbers)
        del sampler
    for column in marks.keys() - bins.keys():
        if not requests[column].is_wildcard:
            add_bins(column, [0.0])
    return bins


def _match_requests(schema: TableSchema, config: JobConfig) -> dict[int, BinRequest]:
    """Return the request for each column. A name overrides a wildcard."""
    named: dict[int, BinRequest] = {}
    matched: dict[int, BinRequest] = {}
    given: list[tuple[str, int | tuple[float, ...]]] = [*config.bins, *config.edges]
    for pattern, bins in given:
        is_wildcard = has_wildcards(pattern) and not schema.has_column(pattern)
        for column in schema.match_columns(pattern):
            if not is_wildcard and column in named:
                raise UsageError(
                    t"{option('bins')} and {option('edges')} name the column "
                    t"{schema.names[column]!r} more than once"
                )
            (matched if is_wildcard else named)[column] = BinRequest(bins, is_wildcard)
    return matched | named


def compute_bin_starts(numbers: list[float], n_bins: int) -> list[float]:
    """Return the lower bounds of at most `n_bins` equal-frequency bins.

    Equal numbers share a bin. The target size is recomputed from the remainder after each bin.
    """
    value_counts = sorted(Counter(numbers).items())
    starts = [value_counts[0][0]]
    n_remaining, bin_size = len(numbers), 0
    for index, (number, count) in enumerate(value_counts):
        n_remaining_bins = n_bins - len(starts) + 1
        is_full = (2 * bin_size + count) * n_remaining_bins > 2 * n_remaining
        if (
            bin_size
            and n_remaining_bins > 1
            and (is_full or len(value_counts) - index < n_remaining_bins)
        ):
            starts.append(number)
            n_remaining, bin_size = n_remaining - bin_size, 0
        bin_size += count
    return starts
