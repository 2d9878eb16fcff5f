"""The shape of the rows that a `BlockParser` produces."""

from collections.abc import Sequence
from typing import NamedTuple


class RowFormat(NamedTuple):
    columns: Sequence[int] = ()
    has_lists: bool = False  # the last column may have any number of cells
    is_sparse: bool = False  # a row has only its entries, and `columns` are all columns
    is_projection: bool = False  # `columns` were selected, so each must have the expected type
