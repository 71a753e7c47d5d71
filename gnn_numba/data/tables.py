"""Join tables of arcs, nodes and graphs by their ids. CSV folders, data frames and GraphML all end here."""

from dataclasses import dataclass

import numpy as np

from gnn_numba.data.columns import Column, Notes, Source, Table, factorize
from gnn_numba.errors import InputError

SOURCE = ("source", "src", "from", "sourceid", "fromnodeid", "fromnode", "sourcenode", "srcnid", "node1", "id1")
TARGET = (
    "target",
    "dst",
    "to",
    "dest",
    "destination",
    "targetid",
    "tonodeid",
    "tonode",
    "targetnode",
    "dstnid",
    "node2",
    "id2",
)
NODE = ("id", "node", "nodeid")
GRAPH = ("graph", "graphid")


def pair_keys(edge_index: np.ndarray, nodes: int) -> np.ndarray:
    keys = edge_index[0].astype(np.int64)
    keys *= nodes
    keys += edge_index[1]
    return keys


def missing_reverses(edge_index: np.ndarray, nodes: int) -> np.ndarray:
    """The arcs to mirror so that u→v occurs as often as v→u."""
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

    edge_index: np.ndarray  # one arc for each row of `arcs`
    node_ids: np.ndarray
    nodes: Table
    arcs: Table
    graphs: Table
    graph_ids: np.ndarray
    graph_index: np.ndarray
    symmetric: bool = False  # the format says that every arc has a reverse
    both_ways: np.ndarray | None = None  # a mask of the rows that are undirected edges, each two arcs
    spare_targets: tuple[str, ...] = ()  # columns of `graphs` that are never labels
    targets: tuple[str, ...] = ("y",)
    continuous: tuple[str, ...] = ()  # targets that the format defines as regression values

    def mirrored_rows(self) -> np.ndarray:
        """A mask of the arcs that the data declares a reverse for, without listing it."""
        if not self.symmetric:
            return np.zeros(self.arcs.rows, bool) if self.both_ways is None else self.both_ways
        return np.isin(np.arange(self.arcs.rows), missing_reverses(self.edge_index, len(self.node_ids)))


def no_table(name: str, rows: int) -> Table:
    return Table(Source(name), rows, [])


def one_graph(edge_index: np.ndarray, node_ids: np.ndarray, arcs: Table, nodes: Table | None = None) -> Raw:
    count, name = len(node_ids), arcs.source.name
    return Raw(
        edge_index,
        node_ids,
        nodes or no_table(name, count),
        arcs,
        no_table(name, 1),
        np.array([0]),
        np.zeros(count, np.int32),
    )


def require(table: Table, names: tuple[str, ...]) -> Column:
    column = table.pop(*names)
    if column is None:
        raise InputError(f"{table.source.name} has no column {names[0]!r}")
    column.check_filled("id")
    table.source.columns = [other for other in table.source.columns if other is not column]
    return column


def _ids(column: Column) -> np.ndarray:
    """The ids of a table that lists each once."""
    if len(column.values) < len(column):
        row = int((column.codes != np.arange(len(column))).argmax())
        raise column.error(row, f"{column.text(row)!r} is repeated from {column.source.place(int(column.codes[row]))}")
    return column.values


def _positions(column: Column, ids: Column) -> np.ndarray:
    """For each row of `column`, the row of `ids` that it names."""
    codes = factorize(np.concatenate([ids.texts, column.texts]))[0][len(ids) :]
    if (unknown := codes >= len(ids)).any():
        row = column.first_row(unknown)
        raise column.error(row, f"{column.text(row)!r} is not listed in column {ids.name!r} of {ids.source.name}")
    return codes[column.codes]


def nodes_of_arcs(source: Column, target: Column) -> tuple[np.ndarray, np.ndarray]:
    """Number the ids that the arcs name in order of appearance, row by row. Returns edge_index and the ids."""
    same = source.values.dtype == target.values.dtype
    codes, ids = factorize(np.concatenate([column.values if same else column.texts for column in (source, target)]))
    ends = np.stack([codes[source.codes], codes[len(source.values) + target.codes]], axis=1)
    numbered, order = factorize(ends.ravel())
    return np.ascontiguousarray(numbered.reshape(-1, 2).T), ids[order]


def join(arcs: Table, nodes: Table | None, graphs: Table | None, notes: Notes) -> Raw:
    """Resolve the columns source, target, id and graph."""
    source, target = require(arcs, SOURCE), require(arcs, TARGET)
    if nodes is None:
        if graphs is not None:
            raise InputError(f"{graphs.source.name} needs a table of nodes with a column 'graph'")
        notes.append("there is no table of nodes, so the nodes are those that the arcs name")
        return one_graph(*nodes_of_arcs(source, target), arcs)
    ids = require(nodes, NODE)
    node_ids = _ids(ids)
    raw = one_graph(np.stack([_positions(source, ids), _positions(target, ids)]), node_ids, arcs, nodes)
    if graphs is None and nodes.find(*GRAPH) is None:
        return raw
    member = require(nodes, GRAPH)
    if graphs is None:
        raw.graphs, raw.graph_ids, raw.graph_index = (
            no_table(nodes.source.name, len(member.values)),
            member.values,
            member.codes,
        )
    else:
        names = require(graphs, (*GRAPH, "id"))
        raw.graphs, raw.graph_ids = graphs, _ids(names)
        raw.graph_index = _positions(member, names)
        if len(empty := np.flatnonzero(np.bincount(raw.graph_index, minlength=graphs.rows) == 0)):
            raise names.error(
                int(empty[0]), f"no node of {nodes.source.name} belongs to graph {names.text(int(empty[0]))!r}"
            )
    if arcs.pop(*GRAPH) is not None:
        notes.append("the arcs' column 'graph' is left out: their nodes say which graph they are in")
    return raw
