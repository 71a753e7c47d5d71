"""Graphs that are already in Python: pandas frames and NetworkX graphs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gnn_numba._arrays import as_array
from gnn_numba.data.columns import Column, Notes, Places, Source, key
from gnn_numba.data.hints import MATRIX_LAYOUTS, Hints
from gnn_numba.data.layouts import graph_of
from gnn_numba.data.merging import check_none_empty
from gnn_numba.data.names import FRAME_INDEX, GRAPH, NODE, SOURCE, TARGET, bare, with_ends_numbered
from gnn_numba.data.raw import Raw
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError

Foreign: TypeAlias = Any
"""Another library's object, which is known only by its attributes."""


def columns_of(name: str, values: Foreign, source: Source) -> list[Column]:
    """One column, or one for each entry of a vector."""
    if getattr(values, "ndim", 1) == 1:
        return [Column.of_values(name, values, source)]
    matrix = values.reshape(len(values), int(np.prod(values.shape[1:])))
    if matrix.shape[1] == 1:
        return [Column.of_values(name, matrix[:, 0], source)]
    columns = [Column.of_values(f"{name}_{k}", cells, source) for k, cells in enumerate(matrix.T)]
    for column in columns:
        column.part_of = name
    return columns


def _vectors(cells: Foreign) -> Foreign:
    """A matrix if every filled cell is a numeric vector of one length; otherwise the cells as they are."""
    first: Foreign = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, str | dict) or not hasattr(first, "__len__"):
        return cells
    try:
        empty = np.full(np.shape(first), np.nan)
        return np.array([empty if cell is None else as_array("a cell", cell) for cell in cells], float)
    except (ValueError, TypeError):
        return cells


def table_of_records(
    records: list[dict[Foreign, Foreign]], fixed: Mapping[str, Sequence[object]], source: Source
) -> Table:
    """A table of dicts of attributes, after the `fixed` columns that give the structure."""
    columns = [Column.of_values(name, pd.Series(values, dtype=object), source) for name, values in fixed.items()]
    for name in dict.fromkeys(name for record in records for name in record):
        cells = _vectors([record.get(name) for record in records])
        title = f"{name} (attribute)" if key(str(name)) in fixed else str(name)
        columns += columns_of(title, cells, source)
    for column in columns:
        column.typed = True
    return Table(source, len(records), columns)


def table_of_frame(name: str, frame: pd.DataFrame, kind: str, hints: Hints) -> Table:
    """A DataFrame of "arcs", "nodes" or "graphs". Its index is the first column, where it may name those."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{name} must be a pandas DataFrame; got {type(frame).__name__}")
    is_matrix = kind == "arcs" and _is_matrix(frame, hints)
    if not is_matrix and _has_keys_in_index(frame, kind):
        frame = frame.reset_index()
    is_bare = isinstance(frame.columns, pd.RangeIndex) and not (hints.layout or hints.source_column)
    if kind == "arcs" and is_bare and len(frame) == 2 and frame.shape[1] > 3:
        raise InputError(
            f"{name} has 2 rows of {frame.shape[1]:,} cells, as an edge_index has: transpose it. If it is two arcs, "
            "name its columns"
        )
    source = Source(name, Places("row {}", (frame.index,)))
    titles = list(map(str, frame.columns))
    columns = []
    for title, (_, cells) in zip(with_ends_numbered(titles) if kind == "arcs" else titles, frame.items(), strict=True):
        columns += columns_of(title, cells if bare(title) in ("id", "source", "target") else _vectors(cells), source)
    table = Table(source, len(frame), columns)
    if kind != "arcs" or is_matrix:
        has_names = frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)
        title = "column_1" if kind == "arcs" else "id" if has_names and table.find(*NODE) is None else FRAME_INDEX
        columns.insert(0, Column.of_values(title, frame.index.to_flat_index().to_series(), source))
    return table


def _has_keys_in_index(frame: pd.DataFrame, kind: str) -> bool:
    """Whether the index holds the ends of arcs or the graphs of nodes, as after `groupby` or `set_index`."""
    levels = frame.index.names
    if kind == "graphs" or any(level is None or level in frame.columns for level in levels):
        return False
    keys = GRAPH if kind == "nodes" else (*GRAPH, *SOURCE, *TARGET)
    return (kind == "arcs" and len(levels) > 1) or any(bare(str(level)) in keys for level in levels)


def _is_matrix(edges: pd.DataFrame, hints: Hints) -> bool:
    """Whether a DataFrame is a matrix: by the option, or because its index and its columns name the same nodes."""
    if hints.layout:
        return hints.layout in MATRIX_LAYOUTS
    if hints.source_column or isinstance(edges.index, pd.RangeIndex):
        return False
    return edges.shape[0] == edges.shape[1] and set(edges.index) == set(edges.columns)


def from_frames(
    edges: pd.DataFrame, nodes: pd.DataFrame | None, graphs: pd.DataFrame | None, hints: Hints, notes: Notes
) -> Raw:
    """The graph of a DataFrame of arcs and optional ones of nodes and graphs, which are read as a CSV folder is."""
    frames = {"nodes": nodes, "graphs": graphs}
    others = [None if frame is None else table_of_frame(kind, frame, kind, hints) for kind, frame in frames.items()]
    return graph_of(table_of_frame("edges", edges, "arcs", hints), others[0], others[1], hints, notes)


def from_networkx(graphs: list[Foreign], origin: str | None = None) -> Raw:
    """One or more NetworkX graphs. `origin` names their file, if any. Among several, an id is (graph, node)."""
    check_none_empty(list(map(len, graphs)))
    nodes: list[object] = []
    node_attributes = []
    graph_index = []
    edges = []
    edge_attributes = []
    arcs = []  # the edges as node numbers
    undirected = []
    for k, graph in enumerate(graphs):
        number = {}
        for node, attributes in graph.nodes(data=True):
            number[node] = len(nodes)
            nodes.append(node)
            node_attributes.append(attributes)
            graph_index.append(k)
        for source, target, attributes in graph.edges(data=True):
            edges.append((source, target))
            edge_attributes.append(attributes)
            arcs.append((number[source], number[target]))
            undirected.append(not graph.is_directed())
    graph_attributes = [{name: value for name, value in graph.graph.items() if name != "name"} for graph in graphs]
    ids = nodes if len(graphs) == 1 else zip(graph_index, nodes, strict=True)
    return Raw(
        edge_index=np.array(arcs, np.int32).reshape(-1, 2).T,
        node_ids=np.fromiter(ids, object),
        nodes=table_of_records(node_attributes, {}, Source(origin or "the nodes", Places("node {!r}", (nodes,)))),
        arcs=table_of_records(edge_attributes, {}, Source(origin or "the edges", Places("edge {!r}", (edges,)))),
        graphs=table_of_records(graph_attributes, {}, Source("the graphs")),
        graph_ids=np.arange(len(graphs)),
        graph_index=np.array(graph_index, np.int32),
        both_ways=np.array(undirected, bool),
    )
