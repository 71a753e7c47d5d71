"""A raw folder of the Open Graph Benchmark: edge.csv numbers each graph's nodes from 0, and lists give the sizes."""

from pathlib import Path

import numpy as np

from gnn_numba.data.columns import Column, key
from gnn_numba.data.raw import Raw, check_node_count, no_table
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.numeric_files import edge_index_of, indices, numbers_table
from gnn_numba.data.readers.text import plain_name
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError
from gnn_numba.graph import MAX_SIZE
from gnn_numba.spelling import option

_ATOM_FEATURES = 9
_BOND_FEATURES = 3


def _files(folder: Path) -> dict[str, Path]:
    """A folder's entries by their names without .csv or .csv.gz. Empty if there is no such folder."""
    if not folder.is_dir():
        return {}
    return {plain_name(path).removesuffix(".csv"): path for path in folder.iterdir()}


def _raw_folder(given: Input) -> Path | None:
    """The folder with edge.csv, where the path is that file, that folder or the one above it."""
    places = [given.path.parent] if given.name == "edge.csv" else [given.path, given.path / "raw"]
    return next((each for each in places if {"edge", "num-node-list"} <= _files(each).keys()), None)


def _table(files: dict[str, Path], name: str, stem: str, given: Input, rows: int | None = None) -> Table:
    """The table of one of the raw `files`, which must have this many rows. Without the file it has no columns."""
    if name not in files:
        return no_table(str(files["edge"].parent), rows or 0)
    table = numbers_table(files[name], stem, given.hints.decimal, given.notes, rows)
    if rows not in (None, table.rows):
        raise InputError(f"{files[name]} has {table.rows:,} lines of values, but the other files imply {rows:,}")
    return table


def _counts(files: dict[str, Path], name: str, least: int, given: Input, graphs: int | None = None) -> np.ndarray:
    """The number of nodes or of edges in each graph, from the file that lists them."""
    table = _table(files, name, "count", given, graphs)
    if len(table.columns) != 1:
        raise InputError(f"{files[name]} must have one number on each line")
    return indices(table.columns[0], least, MAX_SIZE, "a graph's size") + np.int64(least)


def _edge_index(edges: Table, node_counts: np.ndarray, edge_counts: np.ndarray) -> np.ndarray:
    """The edges with their nodes numbered through all graphs, and not within each. Shape (2, E)."""
    if edges.rows and len(edges.columns) != 2:
        raise InputError(f"{edges.source.where(0)}: an edge is two node numbers, not {len(edges.columns)}")
    within_graph = edge_index_of(edges, 0, int(node_counts.sum()) - 1)
    outside = (within_graph >= np.repeat(node_counts, edge_counts)).any(axis=0)
    if outside.any():
        raise InputError(
            f"{edges.source.where(int(outside.argmax()))}: the edge names a node that its graph does not have"
        )
    first_nodes = np.cumsum(node_counts) - node_counts
    return (within_graph + np.repeat(first_nodes, edge_counts)).astype(np.int32)


def _add_split(folder: Path, table: Table, given: Input) -> int:
    """Add a column "split" to the targets' table from the chosen folder split/NAME. Returns the number of those."""
    splits = sorted(path for path in _files(folder / "split").values() if "train" in _files(path))
    index = given.hints.split_index or 0
    if index >= max(len(splits), 1):
        raise InputError(
            f"{option('split_index')} is {index}, but {folder / 'split'} has {len(splits)} split(s), numbered from 0"
        )
    if not splits:
        return 0
    parts = np.full(table.rows, "", object)
    for name, path in _files(splits[index]).items():
        if name in ("train", "valid", "test"):
            listed = numbers_table(path, name, None, given.notes)
            if listed.columns:
                parts[indices(listed.columns[0], 0, table.rows - 1, "a row's number")] = name
    given.notes.append(f"the split is {splits[index].name!r}, of {len(splits)} ({option('split_index')} chooses)")
    table.columns.append(Column.of_values("split", parts, table.source))
    return len(splits)


def _holds_codes(table: Table, width: int) -> bool:
    """Whether a table has this many columns, all of whole numbers from 0."""
    return len(table.columns) == width and all(
        column.is_numeric and ((column.numbers >= 0) & (column.numbers % 1 == 0)).all() for column in table.columns
    )


def _mark_categories(atoms: Table, bonds: Table, graphs: int, given: Input) -> None:
    """Make categories of the features of molecules, which index lists of elements, charges, bonds and so on."""
    like_bonds = _holds_codes(bonds, _BOND_FEATURES) if bonds.columns else graphs > 1
    if like_bonds and _holds_codes(atoms, _ATOM_FEATURES):
        amounts = set(map(key, given.hints.log))
        for column in (*atoms.columns, *bonds.columns):
            column.categorical = key(column.name) not in amounts
        given.notes.append("the features have the shape of OGB's codes for atoms and bonds, so they are categories")
    elif graphs > 1 and any(table.columns and _holds_codes(table, len(table.columns)) for table in (atoms, bonds)):
        given.notes.append(
            f"features that are whole numbers are read as amounts; for codes, use {option('categorical', 'COLUMN')}"
        )


def _read(given: Input) -> Raw:
    folder = _raw_folder(given) or given.path
    files = _files(folder)
    if "num-edge-list" not in files:
        raise InputError(f"{folder} looks like a raw folder of OGB, but has no num-edge-list.csv")
    node_counts = _counts(files, "num-node-list", 1, given)
    num_graphs = len(node_counts)
    num_nodes = int(node_counts.sum())
    edge_counts = _counts(files, "num-edge-list", 0, given, num_graphs)
    check_node_count(num_nodes, str(folder))
    edges = _table(files, "edge", "end", given, int(edge_counts.sum()))
    edge_index = _edge_index(edges, node_counts, edge_counts)

    nodes = _table(files, "node-feat", "x", given, num_nodes)
    graphs = _table(files, "graph-label", "y", given, num_graphs)
    node_targets = _table(files, "node-label", "y", given, num_nodes)
    arcs = _table(files, "edge-feat", "edge_attr", given, edges.rows)
    _mark_categories(nodes, arcs, num_graphs, given)
    if not graphs.columns:
        nodes.columns += node_targets.columns

    undirected = num_graphs > 1
    raw = Raw(
        edge_index=edge_index,
        node_ids=np.arange(num_nodes),
        nodes=nodes,
        arcs=arcs,
        graphs=graphs,
        graph_ids=np.arange(num_graphs),
        graph_index=np.repeat(np.arange(num_graphs, dtype=np.int32), node_counts),
        both_ways=np.full(edges.rows, undirected),
        targets=tuple(column.name for column in graphs.columns or node_targets.columns),
    )
    if undirected:
        taken = f"undirected, as in most of its sets of graphs (or use {option('directed', True)})"
    else:
        taken = f"directed (or use {option('undirected', True)})"
    given.notes.append(f"{folder}: a raw folder of OGB. It does not record the direction; edges are taken as {taken}")
    root = folder.parent if folder.name == "raw" else folder
    raw.split_count = _add_split(root, graphs if graphs.columns else nodes, given)
    return raw


FORMAT = Format(lambda given: _raw_folder(given) is not None, _read)
