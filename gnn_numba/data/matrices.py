"""Tables that are matrices: of adjacency, of incidence, or between two kinds of nodes."""

import numpy as np

from gnn_numba._memory import check_room
from gnn_numba.data import names
from gnn_numba.data.codes import TEXT
from gnn_numba.data.columns import Column, Notes, Places, Source
from gnn_numba.data.raw import Ends
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, option

MEANINGS = {
    "matrix": "an adjacency matrix, whose cell in row i and column j is an arc from i to j",
    "incidence": "an incidence matrix, with a row for each node and a column for each edge",
    "biadjacency": "a matrix between two kinds of nodes, with an undirected edge for each cell that is not zero",
}


def _cells(columns: list[Column]) -> np.ndarray:
    """The columns as a matrix, with 0 for an empty cell."""
    check_room(16 * len(columns[0]) * len(columns), f"the matrix in {columns[0].source.name}")
    return np.stack([np.nan_to_num(column.numbers)[column.codes] for column in columns], axis=1)


def _without_totals(table: Table) -> list[Column]:
    """The columns, without a last one that is named as a total and adds up those after the names of the rows."""
    _, *numbers = columns = table.columns
    if len(numbers) > 1 and names.bare(numbers[-1].name) in names.TOTAL and all(each.is_numeric for each in numbers):
        cells = _cells(numbers)
        if np.allclose(cells[:, -1], cells[:, :-1].sum(1), rtol=0.01):  # a sheet shows fewer digits than it adds up
            return columns[:-1]
    return columns


def _square(table: Table) -> tuple[Column | None, np.ndarray] | None:
    """The names of the rows, if any, and the numbers after them. None unless those make a square."""
    if table.rows < 2 or not 0 <= len(table.columns) - table.rows <= 2:
        return None
    columns = _without_totals(table)
    spare = len(columns) - table.rows
    if spare not in (0, 1) or not all(column.is_numeric for column in columns[spare:]):
        return None
    return columns[0] if spare else None, _cells(columns[spare:])


def is_adjacency(table: Table) -> bool:
    """Whether a table can only be an adjacency matrix. A small one needs more to show for it."""
    if (square := _square(table)) is None:
        return False
    row_names, cells = square
    no_loops = not cells.diagonal().any()
    holds_no_ids = np.isin(cells, (0, 1)).all() or (no_loops and (cells[:, :2] % 1).any(axis=0).all())
    is_typical = bool(len(cells) > 2 and holds_no_ids or len(cells) > 3 and (no_loops or (cells == cells.T).all()))
    if row_names is None or not table.headed:
        return is_typical and (row_names is None or (row_names.is_distinct and not row_names.is_numeric))
    titles = {column.name.casefold() for column in table.columns[1 : table.rows + 1]}
    prefixes = ("", "x", "v") if is_typical else ("",)  # R makes X1 of the name 1, and V1 of none
    return any(titles == {prefix + name.casefold() for name in row_names.texts.tolist()} for prefix in prefixes)


def may_be_adjacency(table: Table) -> bool:
    """Whether a table is a square of numbers. That of three weighted arcs needs a further sign."""
    if (square := _square(table)) is None:
        return False
    row_names, cells = square
    if row_names is not None:
        return len(cells) > 2 and row_names.is_distinct and row_names.has_words
    return len(cells) > 3 or (len(cells) == 3 and bool(not cells.diagonal().any() or (cells == cells.T).all()))


def _entries(
    where: str, ids: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> Ends:
    """The arcs of a matrix, from indices into `ids`. The weights become a label unless they are all 1."""
    origin = Source(where, Places("entry ({}, {})", (ids[sources], ids[targets])))
    labels = [] if weights is None or (weights == 1).all() else [Column.of_values("weight", weights, origin)]
    source, target = (Column("id", end.astype(np.int32), ids, origin) for end in (sources, targets))
    return Ends(source, target, Table(origin, len(sources), labels), ids)


def _of_incidence(where: str, cells: np.ndarray, ids: np.ndarray, titles: np.ndarray) -> Ends:
    """An edge for each column, between the rows that are set. With a negative cell it is an arc, from −1 to 1."""
    counts = np.count_nonzero(cells, axis=0)
    wrong = np.flatnonzero((counts < 1) | (counts > 2))
    if len(wrong):
        raise InputError(
            f"{where}, column {str(titles[wrong[0]])!r}: an edge has two ends, but {counts[wrong[0]]} cells "
            f"are set. For a matrix between two kinds of nodes, use {option('layout', 'biadjacency')}"
        )
    is_set = cells != 0
    directed = cells.min(axis=0) < 0
    sources = np.where(directed, cells.argmin(axis=0), is_set.argmax(axis=0))
    targets = np.where(directed, cells.argmax(axis=0), len(cells) - 1 - is_set[::-1].argmax(axis=0))
    return _entries(where, ids, sources, targets)._replace(both_ways=~directed)


def _has_row_names(table: Table, columns: list[Column], layout: str) -> bool:
    if layout == "matrix":
        return len(columns) > table.rows
    first, *others = columns
    if table.numbers_rows(first) or not first.is_numeric or names.is_id(first.name):
        return True
    if not first.is_distinct or table.rows <= 3 or first.has_fractions or not others:
        return False
    if np.nanmax(first.numbers) <= _cells(others).max():
        raise InputError(
            f"{table.source.name}: the first column could be the names of the rows, or cells like the others. If it "
            "holds the names, head it id; if not, put a column of names before it"
        )
    return True


def ends_of(table: Table, layout: str, notes: Notes) -> Ends:
    """The arcs of a table in one of the layouts of a matrix."""
    where = table.source.name
    first, *columns = _without_totals(table)
    if len(columns) + 1 < len(table.columns):
        notes.append(f"{where}: the column of totals is left out")
    titles = np.array([column.name for column in (first, *columns)], TEXT)
    if _has_row_names(table, [first, *columns], layout):
        first.check_filled("name of the row")
        first.check_distinct()
        ids, titles = first.texts[first.codes], titles[1:]
    else:
        ids = titles if table.headed and layout == "matrix" else np.arange(table.rows).astype(TEXT)
        columns.insert(0, first)
    if not columns or (layout == "matrix" and len(columns) != table.rows):
        raise InputError(f"{where} has {table.rows} rows and {len(columns)} columns of numbers, but must be square")
    cells = _cells(columns)
    if gaps := [column for column in columns if np.isnan(column.numbers).any()]:
        count = sum(column.count_rows(np.isnan(column.numbers)) for column in gaps)
        place = f"{table.source.where(gaps[0].first_row(np.isnan(gaps[0].numbers)))}, column {gaps[0].name!r}"
        notes.append(f"{place}: a cell without a number gives no arc. The matrix has {count:,} such")

    if layout == "incidence":
        return _of_incidence(where, cells, ids, titles)
    rows, places = np.nonzero(cells)
    weights = cells[rows, places]
    if layout == "biadjacency":
        if not table.headed or set(ids.tolist()) & set(titles.tolist()):
            ids, titles = np.strings.add("left:", ids), np.strings.add("right:", titles)
        ends = _entries(where, np.concatenate([ids, titles]), rows, places + table.rows, weights)
        return ends._replace(both_ways=np.ones(len(rows), bool))
    row_of = {name.casefold(): row for row, name in enumerate(ids.tolist())}
    order = [row_of.get(title.casefold(), -1) for title in titles.tolist()]
    if sorted(order) == list(range(table.rows)):  # the columns may name the nodes in another order than the rows
        places = np.array(order)[places]
    return _entries(where, ids, rows, places, weights)
