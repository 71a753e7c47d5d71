"""The row and the column of totals that a spreadsheet or `pandas.crosstab` puts at the end of a matrix."""

import numpy as np

from gnn_numba.data import names
from gnn_numba.data.evidence import cells_of
from gnn_numba.data.table import Table

_ROUNDING = 1e-2  # as a share: a sheet shows fewer digits than it adds up


def _ends_in_a_sum(cells: np.ndarray) -> bool:
    """Whether the last row is the sum of the others. A sheet often leaves out the last entry."""
    return np.allclose(cells[-1, :-1], cells[:-1, :-1].sum(axis=0), rtol=_ROUNDING)


def without_totals(table: Table) -> Table | None:
    """The table without a last row and a last column that are named as totals, and add up. None if it has neither."""
    row_names, *numbers = table.columns
    if not (table.headed and table.rows > 2 and len(numbers) > 1 and row_names.is_text and row_names.is_distinct):
        return None
    row_is_named = names.bare(row_names.text(table.rows - 1)) in names.TOTAL
    column_is_named = names.bare(numbers[-1].name) in names.TOTAL
    if not ((row_is_named or column_is_named) and all(column.is_numeric for column in numbers)):
        return None
    cells = cells_of(numbers)
    has_row = row_is_named and _ends_in_a_sum(cells)
    has_column = column_is_named and _ends_in_a_sum(cells.T)
    if not (has_row or has_column):
        return None
    rows = np.arange(table.rows - has_row)
    columns = table.columns[:-1] if has_column else table.columns
    return Table(table.source, len(rows), [column.take(rows) for column in columns])
