"""From a table of arcs in any layout, and optionally tables of nodes and graphs, to a `Raw` graph."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gnn_numba.data import matrices, names
from gnn_numba.data.codes import TEXT
from gnn_numba.data.columns import Column, Notes
from gnn_numba.data.hints import MATRIX_LAYOUTS, Hints
from gnn_numba.data.ids import unified
from gnn_numba.data.raw import Ends, Raw, join
from gnn_numba.data.roles import reading_of
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, option

_INTERACTION = re.compile(r"(.+?) \(.+\) (.+)")
_OF_CYTOSCAPE = ("name", "sharedname", "sharedinteraction", "selected", "suid")


def _is_total(table: Table, row: int, references: Sequence[Column]) -> bool:
    """Whether a row is named as a total, and adds up the others or has gaps. A note below the nodes counts too."""
    columns = [column for column in table.columns if column.is_text or column.name != names.FRAME_INDEX]
    filled = [column for column in columns[:8] if column.text(row)]
    leading = [column for column in filled if column.has_words or not table.numbers_rows(column)][:1]
    titles = [each.text(row) for each in filled if each in leading or (references and each.is_distinct)]
    is_note = bool(references) and len(columns) > len(filled) == 1 and " " in filled[0].text(row)
    if is_note and row and 4 * sum(" " in text for text in filled[0].head(100)) <= min(table.rows, 100):
        return not any(filled[0].text(row) in column.sample for column in references)
    name = next((title for title in titles if names.bare(re.split(r":| \(", title)[0]) in names.TOTAL), None)
    if name is None:
        return False
    other_rows = np.delete(np.arange(table.rows), row)
    body = [column.take(other_rows) for column in columns]
    if any(name in column.sample for column in (*body[:3], *references)):
        return False
    adds_up, has_gap = [], False
    for column, others in zip(columns, body, strict=True):
        cell = column.take(np.array([row]))
        if not references and others.has_words and cell.text(0)[:1].isalnum() and cell.text(0) in others.sample:
            return False  # it is an arc, between the node `name` and one of the others
        has_gap |= not cell.text(0) and "" not in others.head(1000)
        if cell.text(0) and cell.is_numeric and others.is_numeric:
            total = np.nansum(others.numbers[others.codes])
            means = [total / len(others)] if len(others.values) > 1 else []  # any row has that of a constant column
            adds_up.append(np.isclose(cell.numbers[0], [total, len(others), *means], rtol=0.01).any())
    is_of_matrix = table.find(name) is not None
    return all(adds_up) if is_of_matrix else has_gap or any(adds_up)


def _without_totals(table: Table, notes: Notes, references: Sequence[Column] = ()) -> Table:
    """The table without the totals in its last rows, or in its first. No reference may name them."""
    for place in (-1, -1, -1, 0):
        if table.rows > 1 and _is_total(table, row := place % table.rows, references):
            notes.append(f"{table.source.where(row)}: a row of totals, or a note, is left out")
            table = table.take(np.delete(np.arange(table.rows), row))
    return table


def _split_interactions(table: Table, notes: Notes) -> None:
    """Cytoscape's table of edges has the ends only in its names, as "A (relation) B". Give them columns."""
    column = table.find("shared name", "name")
    if column is None or not column.has_words or names.named_ends([each.name for each in table.columns]):
        return
    parts = list(map(_INTERACTION.fullmatch, column.texts.tolist()))
    if all(parts):
        notes.append(f"{table.source.name}: Cytoscape's table of edges, whose ends are in {column.name!r}")
        for each in [each for each in table.columns if names.bare(each.name) in _OF_CYTOSCAPE]:
            table.set_aside(each)
        for k, title in enumerate(("source", "target"), 1):
            cells = np.array([part[k] for part in parts if part], TEXT)
            table.columns.append(Column.of_text(title, cells[column.codes], table.source))


def _apart(table: Table, notes: Notes) -> tuple[Table, Table | None]:
    """The arcs and the nodes of a table that has rows of both, as from neo4j. Those of nodes have an id and no ends."""
    ids, pairs = table.find("id"), names.named_ends([column.name for column in table.columns])
    ends = [table.columns[k] for k in pairs[0]] if pairs else []
    if ids is None or not ends or not all("" in end.head(2) for end in ends):
        return table, None
    is_node = np.logical_and(*((end.texts == "")[end.codes] for end in ends))
    arcs, nodes = table.take(np.flatnonzero(~is_node)), table.take(np.flatnonzero(is_node))
    for part in (arcs, nodes):
        part.columns = [column for column in part.columns if column.head(2) != [""]]
    notes.append(f"{table.source.name}: the {nodes.rows:,} rows without ends are the nodes")
    return arcs, nodes


def as_kinds(ends: Ends, hints: Hints, notes: Notes) -> Ends:
    """Under `bipartite`, make the sources and the targets different nodes, also where they have the same ids."""
    if not hints.bipartite:
        return ends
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


def _check_one_kind(source: Column, target: Column) -> None:
    """Stop where two kinds of nodes, such as users and items, share ids."""
    if names.may_be_two_kinds(source.name, target.name) and (shared := source.sample & target.sample):
        raise InputError(
            f"{source.source.name}: {source.name!r} and {target.name!r} seem to be two kinds of nodes, but both hold "
            f"ids such as {min(shared)[:60]!r}. Keep them apart with {option('bipartite', True)}, or make such an id "
            f"one node with {option('bipartite', False)}"
        )


def ends_of(table: Table, hints: Hints, notes: Notes, nodes: Table | None = None) -> Ends:
    """The arcs of a table in any layout. The table of `nodes`, if there is one, helps to find their ends."""
    table = _without_totals(table, notes)
    _split_interactions(table, notes)
    listings = [column for column in nodes.columns[:8] if column.is_distinct] if nodes else []
    layout, keys = reading_of(table, "arcs", hints, notes, listings)
    if layout in MATRIX_LAYOUTS:
        ends = matrices.ends_of(table, layout, notes)
    else:
        source, target = keys
        table.remove(source)
        table.remove(target)
        ends = Ends(source, target, table, keys={"source_column": source.name, "target_column": target.name})
        if hints.bipartite is None and nodes is None:
            _check_one_kind(source, target)
        if not table.headed:  # its places say what the columns are
            has_weights = {source.name, target.name} == {"column_1", "column_2"}
            source.name, target.name = "source", "target"
            if layout == "triples" and (relation := table.find("column_2")) is not None:
                relation.name, relation.categorical = "relation", True
            elif has_weights and (weight := table.find("column_3")) is not None:
                weight.name = "weight"
    return as_kinds(ends, hints, notes)


def graph_of(arcs: Table | Ends, nodes: Table | None, graphs: Table | None, hints: Hints, notes: Notes) -> Raw:
    """The graph that the arcs and the optional tables of nodes and graphs describe."""
    if isinstance(arcs, Table) and nodes is None:
        arcs, nodes = _apart(arcs, notes)
    ends = ends_of(arcs, hints, notes, nodes) if isinstance(arcs, Table) else arcs
    ids = graph_ids = None
    if nodes is not None:
        nodes = _without_totals(nodes, notes, ends[:2])
        (ids,) = reading_of(nodes, "nodes", hints, notes, ends[:2]).keys
        last = nodes.columns[-1]
        if not (nodes.headed or hints.target or last is ids or last.is_numeric or last.is_distinct):
            notes.append(f"{nodes.source.name}: the last column is the target ({option('target')} chooses another)")
            last.name = "y"
        if graphs is not None and (of_nodes := nodes.find(*names.GRAPH)) is not None:
            graphs = _without_totals(graphs, notes, [of_nodes])
            (graph_ids,) = reading_of(graphs, "graphs", hints, notes, [of_nodes]).keys
    return join(ends, nodes, graphs, notes, ids, graph_ids)
