"""Objects and archives with PyTorch Geometric's names: edge_index, x, edge_attr, y, batch and the three masks."""

from types import SimpleNamespace

import numpy as np

from gnn_numba._arrays import Matrix, as_array, is_sparse
from gnn_numba.data.merging import check_none_empty
from gnn_numba.data.raw import Raw, check_node_count, no_table
from gnn_numba.data.readers.objects import Foreign, columns_of
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph

MASKS = ("train_mask", "val_mask", "test_mask")
NAMES = ("edge_index", "x", "edge_attr", "edge_weight", "y", "batch", "num_nodes", *MASKS)


def is_pyg(data: Foreign) -> bool:
    """Whether an object has arcs under PyTorch Geometric's names. A HeteroData is refused."""
    if hasattr(data, "node_types") and hasattr(data, "to_homogeneous"):
        raise InputError(
            "this is a HeteroData, with several types of nodes or arcs, and the model takes one of each: convert it "
            "with data.to_homogeneous(), and add its node_type and edge_type to x and edge_attr"
        )
    return hasattr(data, "edge_index") or hasattr(data, "adj_t")


def _as_scipy(value: Foreign) -> Matrix | None:
    """SciPy's form of a sparse matrix of SciPy, PyTorch or torch_sparse. None for anything else."""
    from scipy.sparse import coo_array

    if hasattr(value, "to_scipy"):
        return value.to_scipy(layout="coo")
    if "sparse" in str(getattr(value, "layout", "")) and value.ndim == 2:
        entries = value.detach().to_sparse_coo().coalesce()
        places = tuple(as_array("a sparse tensor", entries.indices()))
        return coo_array((as_array("a sparse tensor", entries.values()), places), tuple(entries.shape))
    return value if is_sparse(value) else None


def _array(name: str, value: Foreign) -> Matrix | None:
    """A field as a NumPy array. A sparse x stays sparse, and a missing field stays None."""
    if value is None:
        return None
    sparse = _as_scipy(value) if name == "x" else None
    return as_array(name, value) if sparse is None else sparse.tocsr()


def _fields(data: Foreign) -> SimpleNamespace:
    """An object's fields under all of `NAMES`, as arrays or None. Arcs in adj_t become an edge_index."""
    if isinstance(data, Graph):
        data = SimpleNamespace(
            edge_index=data.edge_index,
            batch=data.graph_index,
            x=data.node_labels,
            edge_attr=data.arc_labels if data.arc_label_dim else None,
        )
    fields = SimpleNamespace(**{name: _array(name, getattr(data, name, None)) for name in NAMES if name != "num_nodes"})
    fields.num_nodes = fields.x.shape[0] if fields.x is not None and fields.x.ndim else None
    if fields.edge_index is None and getattr(data, "adj_t", None) is not None:
        from scipy.sparse import coo_array

        sparse = _as_scipy(data.adj_t)
        transposed = coo_array(as_array("adj_t", data.adj_t) if sparse is None else sparse)
        fields.edge_index = np.array([transposed.col, transposed.row])
        fields.num_nodes = fields.num_nodes or transposed.shape[0]
        if (transposed.data != 1).any():
            fields.edge_weight = transposed.data
    if fields.edge_index is None:
        fields.edge_index = np.zeros((2, 0), int)
    if fields.num_nodes is None:
        fields.num_nodes = getattr(data, "num_nodes", None)
    return fields


def _count_nodes(item: SimpleNamespace) -> int:
    """The number of nodes: as stated, or by an array with an entry for each, or by the largest that an arc names."""
    if item.num_nodes is not None:
        return int(item.num_nodes)
    for per_node in (item.batch, item.train_mask):
        if per_node is not None and per_node.ndim:
            return max(per_node.shape)
    if item.edge_index.dtype.kind not in "iu":
        return 0
    return int(item.edge_index.max(initial=-1)) + 1


def _structure(items: list[SimpleNamespace]) -> Raw:
    """The arcs and the graphs of all items, checked and numbered throughout. The tables have no columns yet."""
    check_node_count(sum(map(_count_nodes, items)), "the data")
    parts = [Graph(item.edge_index, np.zeros((_count_nodes(item), 0)), None, item.batch) for item in items]
    check_none_empty([part.num_nodes for part in parts])
    arcs = []
    graph_index = []
    num_nodes = 0
    num_graphs = 0
    for part in parts:
        arcs.append(part.edge_index + np.int32(num_nodes))
        graph_index.append(part.graph_index + np.int64(num_graphs))
        num_nodes += part.num_nodes
        num_graphs += part.num_graphs
    edge_index = np.hstack(arcs)
    return Raw(
        edge_index=edge_index,
        node_ids=np.arange(num_nodes),
        nodes=no_table("the nodes", num_nodes),
        arcs=no_table("the arcs", edge_index.shape[1]),
        graphs=no_table("the graphs", num_graphs),
        graph_ids=np.arange(num_graphs),
        graph_index=np.concatenate(graph_index),
        arrays=True,
    )


def _joined(items: list[SimpleNamespace], name: str) -> Matrix | None:
    """One field of all items, stacked by rows. None if no item has it."""
    pieces = [getattr(item, name) for item in items]
    if all(piece is None for piece in pieces):
        return None
    if any(piece is None for piece in pieces) or len({piece.shape[1:] for piece in pieces}) > 1:
        raise InputError(f"the graphs must all have {name}, of one width")
    if any(map(is_sparse, pieces)):
        from scipy.sparse import csr_array, vstack

        return vstack(list(map(csr_array, pieces)), "csr")
    return np.concatenate([np.atleast_1d(piece) for piece in pieces])


def from_pyg(given: list[Foreign]) -> Raw:
    """The graph, or the set of graphs, of objects whose attributes have PyTorch Geometric's names."""
    items = list(map(_fields, given))
    raw = _structure(items)
    tables_for = {"x": [raw.nodes], "edge_attr": [raw.arcs], "edge_weight": [raw.arcs]}
    tables_for |= dict.fromkeys(("y", *MASKS), [raw.nodes, raw.graphs])
    for name, tables in tables_for.items():
        values = _joined(items, name)
        if values is None:
            continue
        if name in MASKS and values.ndim == 2:
            rows = raw.nodes.rows if raw.nodes.rows in values.shape else raw.graphs.rows
            if len(values) != rows:  # it has a row for each split
                values = values.T
        table = next((table for table in tables if table.rows == values.shape[0]), None)
        if table is None:
            raise InputError(
                f"{name} has {values.shape[0]} rows, but there are {tables[0].rows} of {tables[0].source.name}"
            )
        if is_sparse(values):
            table.add_matrix(name, values)
            continue
        columns = columns_of(name, values, table.source)
        table.columns += columns
        if name == "y":
            raw.targets = tuple(column.name for column in columns)
            raw.continuous = raw.targets if values.dtype.kind == "f" else ()
    return raw
