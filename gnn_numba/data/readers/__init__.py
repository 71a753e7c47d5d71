"""Read a graph from files or from other libraries' objects. docs/data.md describes each format.

To add a format, write a module here with a `Format`, and add that to `FORMATS`. `tests/test_extending.py` has one.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from gnn_numba.data.columns import Notes
from gnn_numba.data.conventions import take_gephi_directions
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.hints import HINTS, Hints, Names
from gnn_numba.data.merging import merged
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers import objects, pyg
from gnn_numba.data.readers.benchmark_folders import OGB, TU
from gnn_numba.data.readers.files import Input, plain_name
from gnn_numba.data.readers.graphml import GRAPHML
from gnn_numba.data.readers.matrix_market import MATRIX_MARKET, from_scipy
from gnn_numba.data.readers.neighbour_lists import SIF
from gnn_numba.data.readers.networkx_files import GEXF, GML
from gnn_numba.data.readers.node_link import NODE_LINK
from gnn_numba.data.readers.npz import NPZ
from gnn_numba.data.readers.pajek import PAJEK
from gnn_numba.data.readers.tables import CSV_FOLDER, TABLE
from gnn_numba.errors import InputError, option
from gnn_numba.storage import PathLike

_TABLE_OPTIONS = ("source_column", "target_column", "id_column", "nodes_file", "graphs_file", "layout", "bipartite")
_NUMBERS_AND_ARRAYS = (int, float, list, tuple, np.ndarray, np.generic)
FORMATS = (TU, OGB, CSV_FOLDER, NPZ, GEXF, GRAPHML, NODE_LINK, MATRIX_MARKET, GML, PAJEK, SIF, TABLE)
"""The first that recognises a path reads it. Folders come first, then binary formats; an edge list is anything else."""


def _read_path(given: Input) -> Raw:
    """Read a file or a folder in the first format that recognises it."""
    if not given.path.exists():
        raise InputError(f"{given.path} does not exist")
    try:
        chosen = next(each for each in FORMATS if each.recognises(given))
    except OSError as error:
        raise InputError(f"cannot read {given.path}: {error.strerror}") from None
    for name in _TABLE_OPTIONS:
        if not chosen.tables and getattr(given.hints, name) not in (None, given.hints.trained.get(name)):
            raise InputError(
                f"the option {option(name)} is for text tables, and {given.path} is in a format of its own"
            )
    return chosen.read(given)


def _is_networkx(data: objects.Foreign) -> bool:
    return hasattr(data, "is_multigraph")


def _is_collection(data: objects.Foreign) -> bool:
    """Whether an object holds several graphs, as a list does, and is not itself one."""
    may_be_pyg_dataset = hasattr(data, "indices")  # which also has an edge_index, merged from its graphs
    if not may_be_pyg_dataset and pyg.is_pyg(data):
        return False
    return not _is_networkx(data) and hasattr(data, "__len__")


def _read_any(data: objects.Foreign, hints: Hints, notes: Notes) -> Raw:
    """Read a path, an object or a list of them with the reader for its type."""
    if isinstance(data, str | os.PathLike):
        return _read_path(Input(Path(data), hints, notes))
    if isinstance(data, pd.DataFrame):
        return objects.from_frames(data, None, None, hints, notes)
    if isinstance(data, Dataset):
        return data.as_read()
    if hasattr(data, "tocoo"):
        return from_scipy(data, "the matrix")
    is_collection = _is_collection(data)
    items = list(data) if is_collection else [data]
    if items and all(pyg.is_pyg(item) and not isinstance(item, Dataset) for item in items):
        return pyg.from_pyg(items)
    if items and all(map(_is_networkx, items)):
        return objects.from_networkx(items)
    holds_numbers = any(isinstance(item, _NUMBERS_AND_ARRAYS) for item in items)
    if items and is_collection and not isinstance(data, dict) and not holds_numbers:
        raws = [_read_any(item, hints, notes) for item in items]
        for raw in raws:
            take_gephi_directions(raw, notes)
        return merged(raws)
    raise InputError(
        f"cannot read a graph from {type(data).__name__}: give a path, a DataFrame of edges, a SciPy sparse matrix, "
        "a NetworkX graph or an object with an edge_index, or a list of such graphs"
    )


def ending_of(path: Path) -> str:
    """What tells one kind of file from another. A folder has none."""
    return "" if path.is_dir() else Path(plain_name(path)).suffix


def read_with(data: object, hints: Hints) -> Dataset:
    """Read anything that `read` does, but several DataFrames."""
    notes = Notes()
    dataset = Dataset(_read_any(data, hints, notes), notes, hints)
    if isinstance(data, str | os.PathLike):
        dataset.reading["ending"] = ending_of(Path(data))
    return dataset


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
    log: Names = (),
    split_index: int | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    id_column: str | int | None = None,
    nodes_file: PathLike | None = None,
    graphs_file: PathLike | None = None,
    nodes_header: bool | None = None,
    layout: str | None = None,
    separator: str | None = None,
    comments: bool | None = None,
    directed: bool = False,
    keep: Names = (),
    unlabelled: Names | int = (),
    bipartite: bool | None = None,
) -> Dataset:
    """Read a file, a folder or another library's graph.

    Args:
        data: a path; a DataFrame of edges; a SciPy sparse matrix; a NetworkX graph or a PyG-style
            object, or a list of any of these, which makes a set of graphs.
        nodes, graphs: with a DataFrame of edges, the other tables of a CSV folder.
        undirected: add the missing reverse of each arc.
        target: the column to predict in place of `y`. Several columns make a regression on all.
        ignore: columns to leave out.
        categorical: columns whose numbers are names.
        decimal: "." or ",", for files in which the decimal mark is ambiguous.
        header: whether an edge list's first row names its columns, where that is ambiguous.
        log: columns, of labels or targets, whose logarithm the model is to see.
        split_index: which of the data's several splits to use; by default the first.
        source_column, target_column: the ends of the arcs, by name or by number from 1.
        id_column: the column of the table of nodes that the arcs refer to.
        nodes_file, graphs_file: tables of the nodes and the graphs, to go with a table of arcs.
        nodes_header: whether the table of nodes has a header.
        layout: what the table is: "arcs", "triples", "matrix", "incidence", "biadjacency" or "adjacency-list".
        separator: "tab", "semicolon", "comma", "bar" or "space", or that character.
        comments: whether # and % start comments.
        directed: take each row as one arc, whatever the format declares.
        keep: columns to use that would be left out as row numbers, ids, masks or drawing attributes.
        unlabelled: values of the target, such as -1, that mean that a row has none.
        bipartite: whether a table's sources and targets are two kinds of nodes, such as users and items, even where
            their ids are the same. They are then named left:ID and right:ID.

    Returns:
        A `Dataset` of N nodes and E arcs, with `node_ids` of shape (N,) and `edge_index` of shape (2, E). Where the
        options are not given, the columns' names and values decide, and its `notes` say how.

    Raises:
        InputError: The data is no graph, or has two likely readings. The message names the place and the remedy.

    Examples:
        >>> import pandas as pd
        >>> edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
        >>> nodes = pd.DataFrame({"id": ["a", "b", "c"], "size": [1.5, 2.0, 4.5], "y": ["no", "yes", "no"]})
        >>> dataset = read(edges, nodes=nodes)
        >>> dataset.node_ids.tolist()
        ['a', 'b', 'c']
        >>> dataset.edge_index.tolist()
        [[0, 1], [1, 2]]
        >>> dataset.graph().node_labels.shape
        (3, 1)
        >>> read(edges, undirected=True).edge_index.shape
        (2, 4)
    """
    given = locals()
    hints = Hints(**{name: given[name] for name in HINTS})
    if not isinstance(data, str | os.PathLike) and (hints.nodes_file or hints.graphs_file):
        raise InputError("nodes_file and graphs_file go with a file; with a DataFrame of edges, use nodes= and graphs=")
    if nodes is None and graphs is None:
        return read_with(data, hints)
    if not isinstance(data, pd.DataFrame):
        raise InputError("nodes= and graphs= go with a DataFrame of edges")
    notes = Notes()
    return Dataset(objects.from_frames(data, nodes, graphs, hints, notes), notes, hints)
