"""From a table of arcs in any layout, and optionally tables of nodes and graphs, to a `Raw` graph."""

from dataclasses import replace
from itertools import product

import numpy as np

from gnn_numba._memory import check_room
from gnn_numba.data import names, roles
from gnn_numba.data.codes import TEXT
from gnn_numba.data.columns import Column, Notes, Places, Source, key
from gnn_numba.data.evidence import cells_of
from gnn_numba.data.hints import MATRIX_LAYOUTS, Hints
from gnn_numba.data.ids import unified
from gnn_numba.data.raw import Ends, Raw, join
from gnn_numba.data.table import Table
from gnn_numba.data.totals import without_totals
from gnn_numba.errors import InputError
from gnn_numba.spelling import option

_COMPARED = 100_000  # ids of an end
_MOST_PAIRED = 8  # columns that rename one end
_BEYOND_CHANCE = 4  # ids, and rows that repeat one
_MEANINGS = {
    "matrix": "an adjacency matrix; the cell in row i and column j is an arc from i to j",
    "incidence": "an incidence matrix, with a row for each node and a column for each edge",
    "biadjacency": "a matrix between two kinds of nodes, with an undirected edge for each cell that is not zero",
}


def _ids_of_rows(table: Table, has_row_names: bool) -> np.ndarray:
    """The id of each row of a matrix: its first cell, or else its number from 0."""
    if not has_row_names:
        return np.arange(table.rows).astype(TEXT)
    first = table.columns[0]
    first.check_filled("name of the row")
    first.check_distinct()
    return first.texts[first.codes]


def _ends_of_entries(
    where: str, ids: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> Ends:
    """The arcs of a matrix, from indices into `ids`. The weights become a label unless they are all 1."""
    origin = Source(where, Places("entry ({}, {})", (ids[sources], ids[targets])))
    labels = []
    if weights is not None and (weights != 1).any():
        labels.append(Column.of_values("weight", weights, origin))
    return Ends(
        source=Column("row", sources.astype(np.int32), ids, origin),
        target=Column("column", targets.astype(np.int32), ids, origin),
        table=Table(origin, len(sources), labels),
        nodes=ids,
    )


def _ends_of_adjacency(where: str, cells: np.ndarray, ids: np.ndarray, titles: np.ndarray) -> Ends:
    """An arc for each cell that is not zero. The columns may name the nodes in another order than the rows."""
    rows, columns = np.nonzero(cells)
    targets = columns
    row_of = {name: row for row, name in enumerate(ids.tolist())}
    if row_of.keys() == set(titles.tolist()):
        targets = np.array([row_of[title] for title in titles.tolist()])[columns]
    return _ends_of_entries(where, ids, rows, targets, cells[rows, columns])


def _ends_of_incidence(where: str, cells: np.ndarray, ids: np.ndarray, titles: np.ndarray) -> Ends:
    """An edge for each column, between the rows that are set. With a negative cell it is an arc, from −1 to 1."""
    counts = np.count_nonzero(cells, axis=0)
    wrong = np.flatnonzero((counts < 1) | (counts > 2))
    if len(wrong):
        raise InputError(
            f"{where}, column {str(titles[wrong[0]])!r}: an edge has two ends, but {counts[wrong[0]]} cells "
            f"are set. For a matrix between two kinds of nodes, use {option('layout', 'biadjacency')}"
        )
    is_set = cells != 0
    first_set = is_set.argmax(axis=0)
    last_set = len(cells) - 1 - is_set[::-1].argmax(axis=0)
    directed = cells.min(axis=0) < 0
    sources = np.where(directed, cells.argmin(axis=0), first_set)
    targets = np.where(directed, cells.argmax(axis=0), last_set)
    return _ends_of_entries(where, ids, sources, targets)._replace(both_ways=~directed)


def _ends_of_biadjacency(table: Table, cells: np.ndarray, ids: np.ndarray, titles: np.ndarray) -> Ends:
    """An undirected edge for each cell that is not zero. The rows and the columns are different nodes."""
    if not table.headed or set(ids.tolist()) & set(titles.tolist()):
        ids = np.strings.add("left:", ids)
        titles = np.strings.add("right:", titles)
    rows, columns = np.nonzero(cells)
    all_ids = np.concatenate([ids, titles])
    ends = _ends_of_entries(table.source.name, all_ids, rows, columns + table.rows, cells[rows, columns])
    return ends._replace(both_ways=np.ones(len(rows), bool))


def _note_missing_cells(columns: list[Column], notes: Notes) -> None:
    """Say how many cells of a matrix have no number, and where the first one is."""
    counts = [column.count_rows(np.isnan(column.numbers)) for column in columns]
    if first := next((column for column, count in zip(columns, counts, strict=True) if count), None):
        place = f"{first.source.where(first.first_row(np.isnan(first.numbers)))}, column {first.name!r}"
        notes.append(f"{place}: a cell without a number gives no arc. The matrix has {sum(counts):,} such")


def _ends_of_matrix(table: Table, reading: roles.Reading, notes: Notes) -> Ends:
    """The arcs of a table in one of the layouts of a matrix."""
    where = table.source.name
    columns = table.columns[1:] if reading.has_row_names else table.columns
    if not columns or (reading.layout == "matrix" and len(columns) != table.rows):
        raise InputError(f"{where} has {table.rows} rows and {len(columns)} columns of numbers, but must be square")
    notes.append(f"{where}: {_MEANINGS[reading.layout]} (the option {option('layout')} chooses another reading)")
    check_room(16 * table.rows * len(columns), f"the matrix in {where}")
    cells = cells_of(columns)
    _note_missing_cells(columns, notes)
    ids = _ids_of_rows(table, reading.has_row_names)
    titles = np.array([column.name for column in columns], TEXT)
    if reading.layout == "incidence":
        return _ends_of_incidence(where, cells, ids, titles)
    if reading.layout == "biadjacency":
        return _ends_of_biadjacency(table, cells, ids, titles)
    if table.headed and not reading.has_row_names:
        ids = titles
    return _ends_of_adjacency(where, cells, ids, titles)


def as_two_kinds(ends: Ends, notes: Notes) -> Ends:
    """The arcs with their sources and their targets as different nodes, also where they have the same ids."""
    if ends.nodes is not None:
        raise InputError(
            f"{ends.table.source.name}: {option('bipartite', True)} is for a table with a row for each arc. For a "
            f"matrix between two kinds of nodes, use {option('layout', 'biadjacency')} alone"
        )

    def prefixed(prefix: str, end: Column) -> Column:
        end.check_filled("id")
        (end,) = unified([end], notes)
        return replace(end, values=np.strings.add(prefix, end.texts))

    notes.append("the sources and the targets are two kinds of nodes, named left:ID and right:ID")
    return ends._replace(source=prefixed("left:", ends.source), target=prefixed("right:", ends.target))


def _check_one_kind(source: Column, target: Column, notes: Notes) -> None:
    """Warn where two kinds of nodes, such as users and items, share ids."""
    if not names.are_two_kinds(source.name, target.name):
        return
    targets = set(target.texts.tolist())
    if shared := next((text for text in source.texts.tolist() if text in targets), None):
        notes.warn(
            f"{source.source.name}: {source.name!r} and {target.name!r} seem to be two kinds of nodes, but an id that "
            f"both hold, such as {shared[:60]!r}, is one node. {option('bipartite', True)} keeps them apart, and "
            f"{option('bipartite', False)} confirms that they are the same"
        )


def _renames(column: Column, end: Column) -> bool:
    """Whether a column has one name or whole number for each id of an end, and another for each other id."""
    if not 1 < len(column.values) == len(end.values):
        return False
    if not np.array_equal(column.codes, end.codes):  # codes number the values in order of appearance
        return False
    return names.is_id(column.name) or not (column.is_numeric and column.has_fractions)


def _rename_alike(ends: Ends, of_source: Column, of_target: Column) -> bool:
    """Whether two columns that rename the ends agree on the nodes that are both sources and targets."""
    renamed = dict(zip(ends.source.texts[:_COMPARED].tolist(), of_source.texts[:_COMPARED].tolist(), strict=True))
    pairs = zip(ends.target.texts[:_COMPARED].tolist(), of_target.texts[:_COMPARED].tolist(), strict=True)
    agreements = [renamed[node] == name for node, name in pairs if node in renamed]
    return len(agreements) > 1 and all(agreements)


def _check_second_ids(ends: Ends, hints: Hints, notes: Notes) -> None:
    """Set aside the columns that only rename an end, if they are named as ids. Warn about the others that do."""
    table = ends.table
    mentioned = set(map(key, (*hints.keep, *hints.ignore, *hints.categorical, *hints.log)))
    labels = [column for column in table.columns if not (table.headed and names.bare(column.name) in names.AMOUNT)]
    of_source = [column for column in labels if _renames(column, ends.source)]
    of_target = [column for column in labels if _renames(column, ends.target)]
    paired = set()
    for one, other in product(of_source[:_MOST_PAIRED], of_target[:_MOST_PAIRED]):
        if one is not other and _rename_alike(ends, one, other):
            paired |= {one, other}
    for column in dict.fromkeys((*of_source, *of_target)):
        if key(column.name) in mentioned:
            continue
        end = ends.source if column in of_source else ends.target
        # Any column of distinct values follows an end without repeats, and in a few rows one may by chance.
        by_chance = min(len(column.values), table.rows - len(column.values)) < _BEYOND_CHANCE
        if names.is_id(column.name):
            table.set_aside(column, f"it only renames {end.name!r}", notes)
        elif column in paired or not by_chance:
            notes.warn(
                f"{table.source.name}: column {column.name!r} has one value for each id in {end.name!r}, and is read "
                f"as a label of the arcs. If it only renames the nodes, use {option('ignore', column.name)}; "
                f"{option('keep', column.name)} confirms it"
            )


def _set_aside_row_numbers(table: Table, first: Column, notes: Notes) -> None:
    """Set aside the columns that only number the rows. `first` is the file's first column, which may be an end."""
    for column in list(table.columns):
        unnamed = table.headed and column.name == "column_1"
        may_number_rows = names.bare(column.name) in names.ROW if table.headed else column is first
        if unnamed or (may_number_rows and column.is_distinct and table.rows > 1):
            table.set_aside(column, "it only tells the rows apart", notes)


def _name_columns(ends: Ends, reading: roles.Reading) -> None:
    """In a table without a header, name the columns whose places say what they are."""
    ends.source.name = "source"
    ends.target.name = "target"
    for column in ends.table.columns:
        if column.name == "column_2" and reading.layout == "triples":
            column.name = "relation"
            column.categorical = True
        elif column.name == "column_3" and reading.ends in ((0, 1), (1, 0)):
            column.name = "weight"


def _ends_of_rows(table: Table, reading: roles.Reading, hints: Hints, notes: Notes) -> Ends:
    """The arcs of a table that has a row for each. The table is left with their labels."""
    first = table.columns[0]
    source, target = (table.columns[k] for k in reading.ends)
    table.remove(source)
    table.remove(target)
    _set_aside_row_numbers(table, first, notes)
    ends = Ends(source, target, table)
    if not table.headed:
        _name_columns(ends, reading)
    _check_second_ids(ends, hints, notes)
    if hints.bipartite is None:
        _check_one_kind(source, target, notes)
    return ends


def ends_of(table: Table, hints: Hints, notes: Notes, listed: Column | None = None) -> Ends:
    """The arcs of a table in any layout. `listed` are the ids of the table of nodes, if there is one."""
    inner = without_totals(table)
    if inner is not None and roles.is_matrix(inner, hints):
        notes.append(f"{table.source.name}: the totals at the end of the matrix are left out")
        table = inner
    reading = roles.decide(table, hints, notes, listed)
    if reading.layout in MATRIX_LAYOUTS:
        ends = _ends_of_matrix(table, reading, notes)
    else:
        ends = _ends_of_rows(table, reading, hints, notes)
    return as_two_kinds(ends, notes) if hints.bipartite else ends


def graph_of(arcs: Table, nodes: Table | None, graphs: Table | None, hints: Hints, notes: Notes) -> Raw:
    """The graph that a table of arcs and the optional tables of nodes and graphs describe."""
    ids = roles.id_column(nodes, hints, notes, arcs.columns[:3]) if nodes else None
    return join(ends_of(arcs, hints, notes, ids), nodes, graphs, notes, ids)
