"""Join tables of arcs, nodes and graphs by their ids. CSV folders, data frames and GraphML all end here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnn_numba._memory import check_room
from gnn_numba.data.codes import TEXT, factorize, first_rows
from gnn_numba.data.columns import Column, Notes, Places, Source
from gnn_numba.data.ids import unified
from gnn_numba.data.names import FRAME_INDEX, GRAPH
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError
from gnn_numba.graph import MAX_SIZE


def check_node_count(count: int, where: str) -> None:
    """Refuse a number of nodes that a file only declares, before anything of that size is made."""
    if count > MAX_SIZE:
        raise InputError(f"{where} has {count:,} nodes, but a graph can have at most {MAX_SIZE:,}")
    check_room(100 * count, f"the {count:,} nodes of {where}")


def pair_keys(edge_index: np.ndarray, nodes: int) -> np.ndarray:
    """One integer for each arc, which is equal for parallel arcs and sorts them by source and then target."""
    keys = edge_index[0].astype(np.int64)
    keys *= nodes
    keys += edge_index[1]
    return keys


def missing_reverses(edge_index: np.ndarray, nodes: int) -> np.ndarray:
    """The indices of the arcs to mirror, so that u→v occurs as often as v→u."""
    keys = pair_keys(edge_index, nodes)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    mirrored = pair_keys(edge_index[::-1], nodes)
    mirrored.sort()
    # The k-th copy of an arc has a partner if its reverse occurs more than k times.
    place = np.searchsorted(mirrored, keys)
    place += np.arange(len(keys))
    place -= np.searchsorted(keys, keys)
    partnered = (place < len(keys)) & (mirrored.take(place, mode="clip") == keys)
    return np.sort(order[~partnered])


@dataclass
class Raw:
    """A graph with its tables, before targets are chosen and labels are encoded."""

    edge_index: np.ndarray  # shape (2, E), with one arc for each row of `arcs`
    node_ids: np.ndarray  # the user's id of each node
    nodes: Table
    arcs: Table
    graphs: Table
    graph_ids: np.ndarray  # the user's id of each graph
    graph_index: np.ndarray  # the number of each node's graph
    symmetric: bool = False  # the format says that every arc has a reverse
    both_ways: np.ndarray | None = None  # a mask of the rows that are undirected edges, each two arcs
    spare_targets: tuple[str, ...] = ()  # columns of `graphs` that are never labels
    targets: tuple[str, ...] = ("y",)  # the columns to predict, unless the user chooses others
    continuous: tuple[str, ...] = ()  # targets that the format defines as regression values
    arrays: bool = False  # x and y are PyTorch Geometric's names, and no coordinates
    split_count: int = 0  # where the reader has chosen among several splits, their number
    classes: bool = False  # the format defines the targets as classes, however many they are
    keys: dict[str, str] = field(default_factory=dict)  # the columns of ends and ids, by the options that give them

    def mirrored_rows(self) -> np.ndarray:
        """A mask of the arcs that the data declares a reverse for, without listing it."""
        if not self.symmetric:
            return np.zeros(self.arcs.rows, bool) if self.both_ways is None else self.both_ways
        return np.isin(np.arange(self.arcs.rows), missing_reverses(self.edge_index, len(self.node_ids)))


def no_table(name: str, rows: int) -> Table:
    """A table with this many rows and no columns."""
    return Table(Source(name), rows, [])


def one_graph(edge_index: np.ndarray, node_ids: np.ndarray, arcs: Table, nodes: Table | None = None) -> Raw:
    """A `Raw` graph in which all nodes belong to graph 0."""
    name = arcs.source.name
    return Raw(
        edge_index=edge_index,
        node_ids=node_ids,
        nodes=nodes or no_table(name, len(node_ids)),
        arcs=arcs,
        graphs=no_table(name, 1),
        graph_ids=np.array([0]),
        graph_index=np.zeros(len(node_ids), np.int32),
    )


class Ends(NamedTuple):
    """Arcs whose ends are still the user's ids, and not yet node numbers."""

    source: Column
    target: Column
    table: Table  # the arcs' labels
    nodes: np.ndarray | None = None  # all ids, where the layout also has nodes without arcs
    both_ways: np.ndarray | None = None  # as in `Raw`
    symmetric: bool = False  # as in `Raw`
    keys: Mapping[str, str] = {}  # as in `Raw`


def listed_ends(path: Path, arcs: Sequence[tuple[Any, ...]], nodes: list[str], *labels: str) -> Ends:
    """Make `Ends` from a tuple for each arc: its line, its source, its target and a text for each of `labels`."""
    origin = Source(str(path), Places("line {}", (np.array([arc[0] for arc in arcs]),)))
    columns = []
    for k, name in enumerate(("source", "target", *labels), 1):
        cells = np.array([arc[k] for arc in arcs], TEXT)
        columns.append(Column.of_text(name, cells, origin))
    ids = Column.of_text("id", np.array(nodes, TEXT), origin).values
    return Ends(columns[0], columns[1], Table(origin, len(arcs), columns[2:]), ids)


def take_ids(table: Table, *names: str, column: Column | None = None) -> Column:
    """Take a column of ids out of a table: the given one, or else the one with the first of these names."""
    column = table.find(*names) if column is None else column
    if column is None:
        raise InputError(f"{table.source.name} has no column {names[0]!r}")
    column.check_filled("id")
    table.remove(column)
    table.pop(FRAME_INDEX)
    return column


def _positions(column: Column, ids: Column) -> np.ndarray:
    """For each row of `column`, the row of `ids` that it names."""
    codes, _ = factorize(np.concatenate([ids.texts, column.texts]))
    rows = codes[len(ids) :]  # the ids come first and are distinct, so each one's code is its row
    column.refuse(rows >= len(ids), f"is not listed in column {ids.name!r} of {ids.source.name}")
    return rows[column.codes]


def _edge_index(source: Column, target: Column, ids: Column) -> np.ndarray:
    """The arcs as rows of `ids`, with shape (2, E)."""
    return np.stack([_positions(source, ids), _positions(target, ids)])


def nodes_of_arcs(source: Column, target: Column) -> tuple[np.ndarray, np.ndarray]:
    """Number the ids that the arcs name in order of appearance, row by row. Returns edge_index and the ids."""
    if source.values.dtype == target.values.dtype:
        codes, ids = factorize(np.concatenate([source.values, target.values]))
    else:
        codes, ids = factorize(np.concatenate([source.texts, target.texts]))
    # In reading order, the source of row r is cell 2r, and its target is cell 2r + 1.
    as_source = 2 * first_rows(source.codes, len(source.values)).astype(int)
    as_target = 2 * first_rows(target.codes, len(target.values)).astype(int) + 1
    first_cell = np.full(len(ids), 2 * len(source) + 2)
    np.minimum.at(first_cell, codes, np.concatenate([as_source, as_target]))
    order = np.argsort(first_cell)
    numbers = np.empty(len(ids), np.int32)
    numbers[order] = np.arange(len(ids))
    of_sources, of_targets = np.split(numbers[codes], [len(source.values)])
    return np.stack([of_sources[source.codes], of_targets[target.codes]]), ids[order]


def _without_nodes(ends: Ends, notes: Notes) -> Raw:
    """The graph of arcs that come without a table of nodes."""
    if ends.nodes is None:
        notes.append("there is no table of nodes, so the nodes are those that the arcs name")
        source, target = unified([ends.source, ends.target], notes)
        edge_index, node_ids = nodes_of_arcs(source, target)
        return one_graph(edge_index, node_ids, ends.table)
    ids = Column("id", np.arange(len(ends.nodes)), ends.nodes, ends.table.source)
    return one_graph(_edge_index(ends.source, ends.target, ids), ends.nodes, ends.table)


def _with_nodes(ends: Ends, nodes: Table, ids: Column, notes: Notes) -> Raw:
    """The graph whose nodes are the rows of a table, in their order."""
    ids.check_distinct()
    respelt, *respelt_ends = unified([ids, ends.source, ends.target], notes)
    if respelt.is_distinct:
        edge_index = _edge_index(respelt_ends[0], respelt_ends[1], respelt)
    else:  # the table itself tells 1 from 1.0
        edge_index = _edge_index(ends.source, ends.target, ids)
    return one_graph(edge_index, ids.values, ends.table, nodes)


def _add_graphs(raw: Raw, graphs: Table | None, ids: Column | None, notes: Notes) -> None:
    """Divide the nodes into graphs by their column "graph". A table of graphs, if given, sets their order."""
    graph_of_node = take_ids(raw.nodes, *GRAPH)
    where = raw.nodes.source.name
    if graphs is None:
        raw.graphs = no_table(where, len(graph_of_node.values))
        raw.graph_ids = graph_of_node.values
        raw.graph_index = graph_of_node.codes
    else:
        ids = take_ids(graphs, *GRAPH, column=ids)
        ids.check_distinct()
        raw.graphs = graphs
        raw.graph_ids = ids.values
        raw.graph_index = _positions(graph_of_node, ids)
        sizes = np.bincount(raw.graph_index, minlength=graphs.rows)
        if not sizes.all():
            row = int(sizes.argmin())
            raise ids.error(row, f"no node of {where} belongs to graph {ids.text(row)!r}")
    if raw.arcs.pop(*GRAPH) is not None:
        notes.append("the arcs' column 'graph' is left out: their nodes say which graph they are in")


def join(
    ends: Ends,
    nodes: Table | None,
    graphs: Table | None,
    notes: Notes,
    ids: Column | None = None,
    graph_ids: Column | None = None,
) -> Raw:
    """Turn the ids of nodes and graphs into numbers. Their columns are by default "id" and "graph"."""
    ends.source.check_filled("id")
    ends.target.check_filled("id")
    if nodes is None:
        if graphs is not None:
            raise InputError(f"{graphs.source.name} needs a table of nodes with a column 'graph'")
        raw = _without_nodes(ends, notes)
    else:
        ids = take_ids(nodes, "id", column=ids)
        raw = _with_nodes(ends, nodes, ids, notes)
        raw.keys["id_column"] = ids.name
        if graphs is not None or nodes.find(*GRAPH) is not None:
            _add_graphs(raw, graphs, graph_ids, notes)
    raw.both_ways, raw.symmetric = ends.both_ways, ends.symmetric
    raw.keys |= ends.keys
    return raw
