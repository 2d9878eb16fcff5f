"""Checks a lower bound on the size of a result against the available storage."""

from collections.abc import Callable

from kdci.datatypes.histogram import LengthHistogram
from kdci.errors import ResourceError
from kdci.text import format_quantity, format_size

# Smaller results are not checked, since a failed write is detected quickly.
MIN_CHECKED_RESULTS = 1 << 20


class CapacityError(ResourceError):
    """The result exceeds its storage. `MinerExecutor` appends a hint to the message."""


def check_capacity(
    histogram: LengthHistogram,
    free_bytes: int | None,
    purpose: str,
    get_min_size: Callable[[int], float],
) -> None:
    """Raise CapacityError if the results in `histogram` need more than `free_bytes`.

    `get_min_size` returns the minimum size of one result in bytes, given its length.
    """
    if free_bytes is None or histogram.total() < MIN_CHECKED_RESULTS:
        return
    result_count, byte_count = 0, 0.0
    for _, length, count in histogram.iter_result_counts():
        result_count += count
        byte_count += min(count, 2**100) * get_min_size(length)
        if byte_count > free_bytes:
            raise CapacityError(
                f"{format_quantity(result_count, 'result')} or more cannot fit "
                f"the {format_size(free_bytes)} free for {purpose}"
            )
