"""Memory reservations for large libraries."""

from kdci.runtime.budget import MIB
from kdci.runtime.resources import Resources

# Arrow and numpy after reading or writing Parquet. Arrow also imports pandas, if installed.
ARROW_SIZE = 152 * MIB
NUMPY_SIZE = 16 * MIB
# The chart library's script, and the results as Python objects and as text.
REPORT_SIZE = 56 * MIB


def reserve_arrow_memory(resources: Resources) -> None:
    resources.budget.reserve_external("Parquet", ARROW_SIZE)
