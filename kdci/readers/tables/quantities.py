"""Finds the columns of order lines in which returns have negative numbers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from kdci.datatypes.values import parse_number
from kdci.readers.tables.cells import Cells
from kdci.readers.tables.table import Table
from kdci.runtime.resources import Resources

_QUANTITY_NAME = (
    "quantit|quantid|qty|qnt|qte|qté|qtd|units|pieces|pcs|menge|anzahl|stück|cantidad|unidades|"
    "aantal|antal|ilość|ilosc|množství|adet|miktar|jumlah|колич|кол-во|数量|數量|수량"
)


def find_quantity_columns(names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the columns that are named as quantities, or else those that look like them."""
    named = [i for i, name in enumerate(names) if re.search(_QUANTITY_NAME, name.lower())]
    return named or [
        i for i in range(len(names)) if _has_returns([row[i] for row in rows if i < len(row)])
    ]


def _has_returns(cells: list[str]) -> bool:
    """Return whether `cells` are integers, of which a minority is negative."""
    n_negative = sum(map(_is_negative, cells))
    return 0 < 2 * n_negative < len(cells) and all(
        re.fullmatch("(-?[0-9]+([.,]0+)?)?", cell) for cell in cells
    )


def _is_negative(cell: str) -> bool:
    return cell.startswith("-") and (parse_number(cell) or 0) < 0


def count_negative_cells(
    table: Table, indices: Mapping[str, int], resources: Resources
) -> dict[str, int]:
    """Scan `table`, and return the nonzero counts for the columns with these names and indices."""
    counts: Counter[str] = Counter()

    def count_batch(cells: Cells) -> None:
        for name, index in indices.items():
            cell_counts = Counter(cells.get_column(index))
            counts[name] += sum(n for cell, n in cell_counts.items() if _is_negative(cell))

    table.prepare_rescan()
    table.scan([count_batch], resources)
    return dict(+counts)
