"""Read a graph from files or from other libraries' objects. docs/data.md describes each format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gnn_numba.columns import Notes
from gnn_numba.dataset import Dataset
from gnn_numba.errors import InputError, choice
from gnn_numba.readers import objects, tu
from gnn_numba.readers.csv_folder import read_csv_folder
from gnn_numba.readers.edge_list import read_edge_list
from gnn_numba.readers.graphml import read_graphml
from gnn_numba.readers.matrix_market import BANNER, from_matrix, read_matrix_market
from gnn_numba.readers.tables import Raw
from gnn_numba.readers.text import plain_name, read_bytes, to_utf8

Names = str | Sequence[str]
_OTHER_FORMATS = (".gml", ".gexf", ".json", ".dot", ".gv", ".net", ".graph")


def _read_path(path: Path, decimal: str | None, header: bool | None, notes: Notes) -> Raw:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    name = plain_name(path)
    if path.is_dir():
        try:
            adjacency = tu.find(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        notes.append(f"{path}: a {'TU' if adjacency else 'CSV'} folder")
        return tu.read_tu(adjacency, decimal, notes) if adjacency else read_csv_folder(path, decimal, notes)
    if name.endswith("_a.txt") and any(
        plain_name(other) == f"{name[:-5]}graph_indicator.txt" for other in path.parent.iterdir()
    ):
        return tu.read_tu(path, decimal, notes)
    if name in ("nodes.csv", "graphs.csv"):
        raise InputError(f"{path} is one table of a CSV folder: give the folder, {path.parent}")
    data = read_bytes(path)
    if name.endswith((".graphml", ".xml")) or any(
        mark in data[:2000].replace(b"\0", b"") for mark in (b"<?xml", b"<graphml")
    ):
        return read_graphml(path, data, notes)
    data = to_utf8(path, data, notes)
    if BANNER.match(data) or name.endswith(".mtx"):
        return read_matrix_market(path, data, notes)
    if name.endswith(_OTHER_FORMATS):
        raise InputError(
            f"{path}: {Path(name).suffix} files are not read. Convert it to GraphML, or name an edge list .txt"
        )
    if name == "edges.csv" and path.with_name("nodes.csv").exists():
        notes.warn(f"nodes.csv beside {path.name} is not read; to use it, give the folder {path.parent}")
    return read_edge_list(path, data, decimal, header, notes)


def _read_object(data: Any, nodes: Any, graphs: Any, notes: Notes) -> Raw:
    if isinstance(data, pd.DataFrame):
        return objects.from_frames(data, nodes, graphs, notes)
    if hasattr(data, "tocoo"):
        matrix = data.tocoo(copy=True)
        matrix.eliminate_zeros()  # such as setdiag(0) leaves
        return from_matrix(matrix, "the matrix", 0, bool((matrix.data != 1).any()))
    collection = hasattr(data, "indices")  # PyG's datasets also show their graphs' merged edge_index
    single = (hasattr(data, "edge_index") and not collection) or hasattr(data, "is_multigraph")
    items = [data] if single or not hasattr(data, "__len__") else list(data)
    if items and all(hasattr(item, "edge_index") for item in items):
        return objects.from_pyg(items)
    if items and all(hasattr(item, "is_multigraph") for item in items):
        return objects.from_networkx(items)
    raise InputError(
        f"cannot read a graph from {type(data).__name__}: give a path, a DataFrame of edges, a SciPy sparse matrix, "
        "NetworkX graphs, or objects with an edge_index"
    )


def read(
    data: Any,
    *,
    nodes: pd.DataFrame | None = None,
    graphs: pd.DataFrame | None = None,
    undirected: bool = False,
    target: Names = (),
    ignore: Names = (),
    categorical: Names = (),
    decimal: str | None = None,
    header: bool | None = None,
) -> Dataset:
    """Read a file, a folder or another library's graph.

    Args:
        data: a path; a DataFrame of edges; a SciPy sparse matrix; a NetworkX graph or a PyG-style
            object, or a list of either.
        nodes, graphs: with a DataFrame of edges, the other tables of a CSV folder.
        undirected: add the missing reverse of each arc.
        target: the column to predict in place of `y`. Several columns make a regression on all.
        ignore: columns to leave out.
        categorical: columns whose numbers are names.
        decimal: "." or ",", for files in which the decimal mark is ambiguous.
        header: whether an edge list's first row names its columns, where that is ambiguous.
    """
    choice("decimal", decimal, (None, ".", ","))
    if (nodes is not None or graphs is not None) and not isinstance(data, pd.DataFrame):
        raise InputError("nodes= and graphs= go with a DataFrame of edges")
    notes = Notes()
    on_disk = isinstance(data, str | os.PathLike)
    raw = _read_path(Path(data), decimal, header, notes) if on_disk else _read_object(data, nodes, graphs, notes)
    target, ignore, categorical = (
        [names] if isinstance(names, str) else list(names) for names in (target, ignore, categorical)
    )
    return Dataset(raw, notes, undirected, decimal, target, ignore, categorical)
