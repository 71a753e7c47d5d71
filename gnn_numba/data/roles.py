"""The one step that decides what a table is, and which column has which role.

An option decides first, then the columns' names (`names.py`), then their values (`end_columns.py`). Where the values
make two readings likely, it stops and names the option for each (`table_checks.py`). Every decision becomes a note.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gnn_numba.data import end_columns, names, table_checks
from gnn_numba.data.advice import both_columns, options_for
from gnn_numba.data.columns import Column, Notes
from gnn_numba.data.end_columns import AROUND_RELATION, FIRST_TWO, Choice
from gnn_numba.data.evidence import COMPARED_COLUMNS, SAMPLED_VALUES, Sample, cells_of, starts_with_row_numbers
from gnn_numba.data.hints import MATRIX_LAYOUTS, Hints
from gnn_numba.data.names import Pair
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError
from gnn_numba.spelling import option


@dataclass(frozen=True)
class Reading:
    """The way to read a table as a graph."""

    layout: str  # arcs, triples, matrix, incidence or biadjacency
    ends: Pair = FIRST_TWO  # the source and target columns, for arcs and triples
    has_row_names: bool = False  # whether a matrix's first column names its rows


def _looks_like_adjacency(cells: np.ndarray) -> bool:
    """Whether a square matrix has the pattern of an adjacency matrix. A smaller one needs more to show for it."""
    size = len(cells)
    no_loops = not cells.diagonal().any()
    weighted = no_loops and (cells[:, :2] % 1).any(axis=0).all()  # so the first two columns are no ids
    if size > 2 and (weighted or np.isin(cells, (0, 1)).all()):
        return True
    return size > 3 and bool(no_loops or (cells == cells.T).all())


def _as_matrix(table: Table) -> Reading | None:
    """The reading as an adjacency matrix, if the table looks like one."""
    extra_columns = len(table.columns) - table.rows
    if table.rows < 2 or extra_columns not in (0, 1):
        return None
    numbers = table.columns[extra_columns:]
    if not all(column.is_numeric for column in numbers):
        return None
    typical = _looks_like_adjacency(cells_of(numbers))
    first = table.columns[0]
    if not extra_columns:
        is_matrix = typical
    elif table.headed:
        titles = {column.name for column in numbers}
        row_names = set(first.texts.tolist())
        # R makes X1 of the name 1, and V1 of none.
        as_from_r = any(titles == {prefix + name for name in row_names} for prefix in "XV")
        is_matrix = titles == row_names or (typical and as_from_r)
    else:
        is_matrix = typical and first.is_distinct and not first.is_numeric
    return Reading("matrix", has_row_names=extra_columns == 1) if is_matrix else None


def is_matrix(table: Table, hints: Hints) -> bool:
    """Whether the user says that the table is a matrix or, without a word on that, whether it looks like one."""
    if hints.layout is None and hints.source_column is None and hints.target_column is None:
        return _as_matrix(table) is not None
    return hints.layout in MATRIX_LAYOUTS


def _has_row_names(table: Table, layout: str) -> bool:
    """Whether the first column names the rows, in a table that the user says is a matrix of this layout."""
    if layout == "matrix":
        return len(table.columns) > table.rows
    first = table.columns[0]
    unnamed = table.headed and first.name == "column_1"
    return unnamed or not first.is_numeric or (first.is_distinct and table.rows > 3)


def _likeliest_other_end(table: Table, given: int | None, usual_names: tuple[str, ...], named: Pair | None) -> int:
    """The column for the end that the user did not give: one with a fitting name, or else the first that is left."""
    titles = [column.name for column in table.columns]
    first_of_data = 1 if starts_with_row_numbers(table) else 0
    preferred = [names.place(titles, usual_names), *(named or ()), *range(first_of_data, len(titles))]
    return next((k for k in preferred if k is not None and k != given), 0)


def _ends_as_asked(table: Table, hints: Hints, named: Pair | None, notes: Notes) -> Pair:
    """The source and target columns, where the user gave at least one of them."""
    source = None if hints.source_column is None else table.place_of(hints.source_column, "source_column")
    target = None if hints.target_column is None else table.place_of(hints.target_column, "target_column")
    if source == target:
        raise InputError(f"{option('source_column')} and {option('target_column')} name the same column")
    guessed = []
    if source is None:
        source = _likeliest_other_end(table, target, names.SOURCE, named)
        guessed.append(source)
    if target is None:
        target = _likeliest_other_end(table, source, names.TARGET, named)
        guessed.append(target)
    table_checks.check_ends(table, (source, target), guessed, notes)
    return source, target


def _ends_by_values(table: Table, listed: Column | None, notes: Notes) -> Choice:
    """The choice of the first rule in `end_columns` that applies."""
    sample = Sample(table)
    table_checks.refuse_indicators(table)
    choice = (
        end_columns.by_twin_names(table, sample)
        or end_columns.by_listed_nodes(sample, listed)
        or end_columns.after_row_numbers(table, sample)
        or end_columns.as_triples(table, sample)
    )
    if choice:
        return choice
    if listed is None:
        table_checks.refuse_table_of_nodes(table, sample)
    return end_columns.by_overlap(table, sample, notes)


def decide(table: Table, hints: Hints, notes: Notes, listed: Column | None = None) -> Reading:
    """Decide how to read the table that was given as the arcs. `listed` are the ids of the table of nodes, if any."""
    where = table.source.name
    columns = table.columns
    if hints.layout is not None and hints.layout in MATRIX_LAYOUTS:
        return Reading(hints.layout, has_row_names=_has_row_names(table, hints.layout))
    fewest_columns = 3 if hints.layout == "triples" else 2
    if len(columns) < fewest_columns:
        raise InputError(f"{where} has {len(columns)} column(s), too few for {hints.layout or 'a source and a target'}")

    named = names.named_ends([column.name for column in columns]) if table.headed else None
    if hints.source_column is not None or hints.target_column is not None:
        ends, why = _ends_as_asked(table, hints, named, notes), "asked"
    elif hints.layout == "triples":
        ends, why = AROUND_RELATION, "asked"
    elif named:
        ends, why = named, "their names say"
    elif hints.layout == "arcs" or (not table.rows and len(columns) == 2):
        ends, why = FIRST_TWO, "they come first"
    elif matrix := _as_matrix(table):
        return matrix
    elif len(columns) == 2 and table.rows > SAMPLED_VALUES and not columns[0].is_distinct:
        ends, why = FIRST_TWO, "there are no others"
        table_checks.check_ends(table, ends, ends, notes)
    else:
        ends, why = _ends_by_values(table, listed, notes)
        if listed is None:
            table_checks.check_not_nodes(table, ends, notes)
            table_checks.check_ends(table, ends, ends, notes)

    has_relation = ends == AROUND_RELATION and not columns[1].is_numeric
    layout = "triples" if has_relation else hints.layout or "arcs"
    notes.append(
        f"{where}: a table of {layout}; source and target are {both_columns(table, ends)}, as {why} "
        f"({options_for(table, ends)})"
    )
    return Reading(layout, ends)


def _possible_id_columns(table: Table) -> list[Column]:
    """The columns of a table of nodes that may be its ids. One that is named like ids comes first."""
    by_name = names.place([column.name for column in table.columns], (*names.NODE, *names.OTHER_NODE, "name"))
    possible = [] if by_name is None else [table.columns[by_name]]
    for k, column in enumerate(table.columns[:COMPARED_COLUMNS]):
        if k != by_name and (column.is_distinct or (k == 0 and not table.headed)):
            possible.append(column)
    return possible


def id_column(table: Table, hints: Hints, notes: Notes, ends: list[Column]) -> Column:
    """The column of a table of nodes that the arcs refer to. `ends` are columns of the arcs that may name nodes."""
    if hints.id_column is not None:
        return table.columns[table.place_of(hints.id_column, "id_column")]
    usual = table.find(*names.NODE)
    if usual is not None:
        return usual
    mentioned = pd.Index([text for end in ends for text in end.texts[:1000].tolist()]).unique()
    possible = _possible_id_columns(table)
    matches = [mentioned.isin(column.texts.tolist()).sum() for column in possible]
    if not possible or (len(mentioned) and not max(matches)):
        titles = ", ".join(repr(column.name) for column in table.columns[:COMPARED_COLUMNS])
        raise InputError(
            f"{table.source.name} has no column 'id', and none of {titles} lists the nodes that the arcs name, each "
            f"once: choose it with {option('id_column', 'COLUMN')}"
        )
    column = possible[np.argmax(matches)]
    notes.append(
        f"{table.source.name}: a table of nodes, whose ids are {column.name!r} ({option('id_column')} chooses another)"
    )
    return column
