"""Graphs that are already in Python: pandas frames, NetworkX graphs, SciPy matrices and PyG-style objects."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gnn_numba._arrays import as_array
from gnn_numba.data.columns import Column, Notes, Places, Source, Table, key
from gnn_numba.data.tables import NODE, Raw, join, no_table
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph

Foreign: TypeAlias = Any
"""Another library's object, which is known only by its attributes."""


def _columns(name: str, values: Foreign, source: Source) -> list[Column]:
    """One column, or one for each entry of a vector."""
    if getattr(values, "ndim", 1) == 1:
        return [Column.of_values(name, values, source)]
    matrix = values.reshape(len(values), int(np.prod(values.shape[1:])))
    return [
        Column.of_values(name if matrix.shape[1] == 1 else f"{name}_{k}", cells, source)
        for k, cells in enumerate(matrix.T)
    ]


def _vectors(cells: Foreign) -> Foreign:
    """A matrix if every filled cell is a numeric vector of one length; otherwise the cells as they are."""
    model: Foreign = next((cell for cell in cells if cell is not None), None)
    if isinstance(model, str) or not hasattr(model, "__len__"):
        return cells
    try:
        empty = np.full(np.shape(model), np.nan)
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
        columns += _columns(f"{name} (attribute)" if key(str(name)) in fixed else str(name), cells, source)
    return Table(source, len(records), columns)


def from_frames(edges: pd.DataFrame, nodes: pd.DataFrame | None, graphs: pd.DataFrame | None, notes: Notes) -> Raw:
    def table(name: str, frame: pd.DataFrame | None) -> Foreign:
        if frame is None:
            return None
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name} must be a pandas DataFrame; got {type(frame).__name__}")
        source = Source(name, Places("row {}", (frame.index,)))
        result = Table(
            source,
            len(frame),
            [column for label, cells in frame.items() for column in _columns(str(label), _vectors(cells), source)],
        )
        id_column = {"nodes": NODE, "graphs": ("graph", "graphid", "id")}.get(name)
        if id_column and result.find(*id_column) is None:
            notes.append(f"{name} has no column {id_column[0]!r}, so its index gives the ids")
            result.columns.insert(0, Column.of_values(id_column[0], frame.index.to_series(), source))
        return result

    return join(table("edges", edges), table("nodes", nodes), table("graphs", graphs), notes)


def from_networkx(graphs: list[Foreign]) -> Raw:
    nodes = [(k, node, values) for k, graph in enumerate(graphs) for node, values in graph.nodes(data=True)]
    edges = [(k, u, v, values) for k, graph in enumerate(graphs) for u, v, values in graph.edges(data=True)]
    number = {(k, node): row for row, (k, node, _) in enumerate(nodes)}
    described = [{name: value for name, value in graph.graph.items() if name != "name"} for graph in graphs]
    return Raw(
        np.array([(number[k, u], number[k, v]) for k, u, v, _ in edges], np.int32).reshape(-1, 2).T,
        np.fromiter((node if len(graphs) == 1 else (k, node) for k, node, _ in nodes), object),
        table_of_records(
            [node[2] for node in nodes], {}, Source("the nodes", Places("node {!r}", ([node[1] for node in nodes],)))
        ),
        table_of_records(
            [edge[3] for edge in edges], {}, Source("the edges", Places("edge {!r}", ([edge[1:3] for edge in edges],)))
        ),
        table_of_records(described, {}, Source("the graphs")),
        np.arange(len(graphs)),
        np.array([node[0] for node in nodes], np.int32),
        both_ways=np.array([not graphs[edge[0]].is_directed() for edge in edges], bool),
    )


def _field(data: Foreign, name: str) -> np.ndarray | None:
    value = getattr(data, name, None)
    return None if value is None else as_array(name, value)


def _structure(data: Foreign) -> Graph:
    """The object's arcs and graphs, checked."""
    x, edge_index = _field(data, "x"), as_array("edge_index", data.edge_index)
    nodes = len(x) if x is not None else getattr(data, "num_nodes", None) or int(edge_index.max(initial=-1)) + 1
    return Graph(edge_index, np.zeros((nodes, 0)), None, _field(data, "batch"))


def from_pyg(items: list[Foreign]) -> Raw:
    """Objects with edge_index and optionally x, edge_attr, y, batch, train_mask, val_mask and test_mask."""
    parts = [_structure(item) for item in items]
    first_node, first_graph = (
        np.cumsum([0] + [part.num_nodes for part in parts]),
        np.cumsum([0] + [part.num_graphs for part in parts]),
    )
    edge_index = np.hstack([part.edge_index + start for part, start in zip(parts, first_node, strict=False)]).astype(
        np.int32
    )
    graph_index = np.concatenate([part.graph_index + start for part, start in zip(parts, first_graph, strict=False)])
    nodes, arcs, graphs = (
        no_table("the nodes", first_node[-1]),
        no_table("the arcs", edge_index.shape[1]),
        no_table("the graphs", first_graph[-1]),
    )

    def joined(name: str) -> np.ndarray | None:
        pieces: list[Foreign] = [_field(item, name) for item in items]
        if all(piece is None for piece in pieces):
            return None
        if any(piece is None for piece in pieces) or len({piece.shape[1:] for piece in pieces}) > 1:
            raise InputError(f"the graphs must all have {name}, of one width")
        return np.concatenate([np.atleast_1d(piece) for piece in pieces])

    raw = Raw(edge_index, np.arange(nodes.rows), nodes, arcs, graphs, np.arange(graphs.rows), graph_index)
    for name, tables in {"x": [nodes], "edge_attr": [arcs], "edge_weight": [arcs], "y": [nodes, graphs]}.items():
        if (values := joined(name)) is not None:
            table = next((table for table in tables if table.rows == len(values)), None)
            if table is None:
                raise InputError(
                    f"{name} has {len(values)} rows, but there are {tables[0].rows} of {tables[0].source.name}"
                )
            table.columns += (columns := _columns(name, values, table.source))
            if name == "y":
                raw.targets = tuple(column.name for column in columns)
                raw.continuous = raw.targets if values.dtype.kind == "f" else ()
    split = np.full(nodes.rows, "", object)
    for part in ("train", "val", "test"):
        if (mask := joined(f"{part}_mask")) is not None:
            if mask.shape != split.shape:
                raise InputError(
                    f"{part}_mask must have one entry for each of the {nodes.rows} nodes; got shape {mask.shape}"
                )
            split[mask.astype(bool)] = part
    nodes.columns += [Column.of_values("split", split, nodes.source)] if split.any() else []
    return raw
