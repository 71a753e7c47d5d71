"""Join tables of arcs, nodes and graphs by their ids. CSV folders, data frames and GraphML all end here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnn_numba.data.codes import TEXT, factorize, first_rows
from gnn_numba.data.columns import Column, Notes, Places, Source
from gnn_numba.data.ids import unified
from gnn_numba.data.names import GRAPH, NODE
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError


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
    arrays: bool = False  # x and y are PyTorch Geometric's names, and no coordinates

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


class Ends(NamedTuple):
    """Arcs by the ids of their ends."""

    source: Column
    target: Column
    table: Table  # their labels
    nodes: np.ndarray | None = None  # all ids, where the layout also has nodes without arcs
    both_ways: np.ndarray | None = None  # these two as in `Raw`
    symmetric: bool = False


def listed_ends(path: Path, arcs: Sequence[tuple[Any, ...]], nodes: list[str], *labels: str) -> Ends:
    """From the line, the source, the target and the labels of each arc."""
    lines, *cells = zip(*arcs, strict=True) if arcs else [()] * (3 + len(labels))
    source = Source(str(path), Places("line {}", (np.array(lines),)))
    titles = zip(("source", "target", *labels), cells, strict=True)
    first, second, *rest = (Column.of_text(name, np.array(each, TEXT), source) for name, each in titles)
    every = Column.of_text("id", np.array(nodes, TEXT), source).values
    return Ends(first, second, Table(source, len(arcs), rest), every)


def require(table: Table, names: tuple[str, ...], column: Column | None = None) -> Column:
    if (column := column or table.find(*names)) is None:
        raise InputError(f"{table.source.name} has no column {names[0]!r}")
    column.check_filled("id")
    table.remove(column)
    return column


def _positions(column: Column, ids: Column) -> np.ndarray:
    """For each row of `column`, the row of `ids` that it names."""
    codes = factorize(np.concatenate([ids.texts, column.texts]))[0][len(ids) :]
    if (unknown := (codes >= len(ids))).any():
        row = column.first_row(unknown)
        raise column.error(row, f"{column.text(row)!r} is not listed in column {ids.name!r} of {ids.source.name}")
    return codes[column.codes]


def nodes_of_arcs(source: Column, target: Column) -> tuple[np.ndarray, np.ndarray]:
    """Number the ids that the arcs name in order of appearance, row by row. Returns edge_index and the ids."""
    same = source.values.dtype == target.values.dtype
    codes, ids = factorize(np.concatenate([column.values if same else column.texts for column in (source, target)]))
    first = np.full(len(ids), 2 * len(source) + 2)
    rows = [2 * first_rows(end.codes, len(end.values)).astype(int) + k for k, end in enumerate((source, target))]
    np.minimum.at(first, codes, np.concatenate(rows))
    order, numbers = np.argsort(first), np.empty(len(ids), np.int32)
    numbers[order] = np.arange(len(ids))
    starts, stops = np.split(numbers[codes], [len(source.values)])
    return np.stack([starts[source.codes], stops[target.codes]]), ids[order]


def _without_nodes(ends: Ends, notes: Notes) -> Raw:
    if ends.nodes is None:
        notes.append("there is no table of nodes, so the nodes are those that the arcs name")
        return one_graph(*nodes_of_arcs(*unified([ends.source, ends.target], notes)), ends.table)
    ids = Column("id", np.arange(len(ends.nodes)), ends.nodes, ends.table.source)
    return one_graph(np.stack([_positions(ends.source, ids), _positions(ends.target, ids)]), ends.nodes, ends.table)


def join(ends: Ends, nodes: Table | None, graphs: Table | None, notes: Notes, ids: Column | None = None) -> Raw:
    """Resolve the arcs' ends, and the column graph. `ids` is the nodes' column of ids, by default "id"."""
    ends.source.check_filled("id")
    ends.target.check_filled("id")
    if nodes is None:
        if graphs is not None:
            raise InputError(f"{graphs.source.name} needs a table of nodes with a column 'graph'")
        raw = _without_nodes(ends, notes)
    else:
        ids = require(nodes, NODE, ids)
        ids.check_distinct()
        listed, source, target = unified([ids, ends.source, ends.target], notes)
        if not listed.is_distinct:  # the table itself tells 1 from 1.0
            listed, source, target = ids, ends.source, ends.target
        raw = one_graph(
            np.stack([_positions(source, listed), _positions(target, listed)]), ids.values, ends.table, nodes
        )
        if graphs is not None or nodes.find(*GRAPH) is not None:
            _add_graphs(raw, graphs, notes)
    raw.both_ways = ends.both_ways
    return raw


def _add_graphs(raw: Raw, graphs: Table | None, notes: Notes) -> None:
    member, name = require(raw.nodes, GRAPH), raw.nodes.source.name
    if graphs is None:
        raw.graphs, raw.graph_ids, raw.graph_index = no_table(name, len(member.values)), member.values, member.codes
    else:
        names = require(graphs, (*GRAPH, "id"))
        names.check_distinct()
        raw.graphs, raw.graph_ids, raw.graph_index = graphs, names.values, _positions(member, names)
        if len(empty := np.flatnonzero(np.bincount(raw.graph_index, minlength=graphs.rows) == 0)):
            raise names.error(int(empty[0]), f"no node of {name} belongs to graph {names.text(int(empty[0]))!r}")
    if raw.arcs.pop(*GRAPH) is not None:
        notes.append("the arcs' column 'graph' is left out: their nodes say which graph they are in")
