"""Read a graph from files or from other libraries' objects. docs/data.md describes each format.

To add a format, write NAME.py here with `FORMAT: Format` (see `matrix_market.py`), and add NAME to `FORMATS`.
"""

import importlib
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gnn_numba.data.columns import Notes
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.readers import objects
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.matrix_market import from_matrix
from gnn_numba.data.tables import Raw
from gnn_numba.errors import InputError, choice

Names = str | Sequence[str]
FORMATS = ("tu", "csv_folder", "graphml", "matrix_market", "edge_list")
"""The first that recognises a path reads it. Folders come first, then binary formats; an edge list is anything else."""


def _read_path(given: Input) -> Raw:
    if not given.path.exists():
        raise InputError(f"{given.path} does not exist")
    formats: list[Format] = [importlib.import_module(f"{__name__}.{name}").FORMAT for name in FORMATS]
    try:
        chosen = next(each for each in formats if each.recognises(given))
    except OSError as error:
        raise InputError(f"cannot read {given.path}: {error.strerror}") from None
    return chosen.read(given)


def _read_object(data: objects.Foreign, nodes: pd.DataFrame | None, graphs: pd.DataFrame | None, notes: Notes) -> Raw:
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
    data: object,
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
    raw = (
        _read_path(Input(Path(data), decimal, header, notes))
        if isinstance(data, str | os.PathLike)
        else _read_object(data, nodes, graphs, notes)
    )
    target, ignore, categorical = (
        [names] if isinstance(names, str) else list(names) for names in (target, ignore, categorical)
    )
    return Dataset(raw, notes, undirected, decimal, target, ignore, categorical)
