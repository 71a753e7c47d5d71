"""A validated graph, or a set of graphs merged into one."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba import migrations
from gnn_numba._arrays import Matrix, as_array, as_numbers, finite, first_outside, is_sparse
from gnn_numba.errors import InputError

MAX_SIZE = 2**31 - 1024
"""Nodes and arcs are numbered in 32 bits."""
_ASSIGNABLE = ("edge_index", "node_labels", "arc_labels", "graph_index", "node_ids")
_COMPUTED = ("num_nodes", "num_arcs", "num_graphs", "in_degree", "out_degree")
_CACHED = ("_derived", "in_degree", "out_degree")
T = TypeVar("T")


def _label_dtype(array: Matrix) -> type:
    """Labels are kept in float32 where that loses nothing by their type, and otherwise in float64."""
    return np.float32 if array.dtype in (np.float32, np.bool_) else np.float64


def _dense_labels(name: str, value: ArrayLike) -> np.ndarray:
    """A checked copy of the labels, with two dimensions."""
    array = as_numbers(name, value)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have shape (rows, label size); got {array.shape}")
    if array.ndim == 1:
        array = array[:, None]
    result = finite(name, array, _label_dtype(array))
    return result.copy() if np.may_share_memory(result, array) else result


def _sparse_labels(name: str, value: Matrix) -> Matrix:
    """A checked copy of sparse labels, in CSR form without repeated entries or stored zeros."""
    from scipy.sparse import csr_array

    if value.ndim != 2 or value.dtype.kind not in "biuf":
        return _dense_labels(name, value)
    matrix = csr_array(value, copy=True)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}") from None
    matrix.sum_duplicates()
    matrix = finite(name, matrix, _label_dtype(matrix))
    matrix.eliminate_zeros()
    return matrix


def _arcs(edge_index: ArrayLike, nodes: int) -> np.ndarray:
    """A checked copy of `edge_index`, in int32."""
    array = as_numbers("edge_index", edge_index)
    if array.shape in ((0,), (0, 2)):
        array = array.reshape(2, 0)
    if array.ndim != 2 or len(array) != 2:
        hint = ": transpose it" if array.ndim == 2 and array.shape[1] == 2 else ""
        raise InputError(f"edge_index must have shape (2, E), sources then targets; got {array.shape}{hint}")
    if array.dtype.kind == "b":
        raise InputError("edge_index must hold node numbers, not booleans")
    if max(nodes, array.shape[1]) > MAX_SIZE:
        raise InputError(f"a graph can have at most {MAX_SIZE} nodes and as many arcs")
    if bad := first_outside(array, nodes):
        row, arc = bad
        end = "source" if row == 0 else "target"
        raise InputError(
            f"edge_index: arc {arc} has {end} {array[bad]}, but node_labels has "
            f"{nodes} rows, so nodes are the whole numbers from 0 to {nodes - 1}"
        )
    return np.array(array, np.int32, order="C")


def offsets(counts: np.ndarray) -> np.ndarray:
    """The `indptr` of consecutive runs with these lengths: where each starts, and where the last ends."""
    first = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=first[1:])
    return first


class Graph:
    """A graph with numeric labels on its N nodes and E arcs. An arc carries information from its source to its target.

    The arrays are copied and read-only. Assigning another one checks it as the constructor does.

    Args:
        edge_index: Node numbers, shape (2, E); row 0 holds the sources. An undirected edge is two arcs.
        node_labels: The feature vector of each node, shape (N, L) or (N,). A SciPy sparse matrix stays sparse.
        arc_labels: The feature vector of each arc, shape (E, La) or (E,). By default there are none.
        graph_index: For a set of graphs, the graph (0, 1, ...) that each node belongs to, shape (N,).
        node_ids: The user's names for the nodes, for messages and results, shape (N,).

    Attributes:
        num_nodes: N.
        num_arcs: E.
        num_graphs: The number of graphs in the set.

    Raises:
        InputError: If a shape is wrong, a label is not finite, or an arc leaves its graph or names no node.

    Examples:
        >>> from gnn_numba import Graph
        >>> Graph(edge_index=[[0, 1], [1, 2]], node_labels=[[1, 0], [0, 1], [1, 1]])
        Graph(nodes=3, arcs=2, graphs=1, node_label_dim=2, arc_label_dim=0)
    """

    encoding: object = None
    """The `Encoding` that made the labels, for a graph from a `Dataset`."""

    def __init__(
        self,
        edge_index: ArrayLike,
        node_labels: ArrayLike,
        arc_labels: ArrayLike | None = None,
        graph_index: ArrayLike | None = None,
        node_ids: ArrayLike | None = None,
    ) -> None:
        checked_labels = _sparse_labels if is_sparse(node_labels) else _dense_labels
        self.node_labels: Matrix = checked_labels("node_labels", node_labels)
        self.num_nodes: int = self.node_labels.shape[0]
        self.edge_index = _arcs(edge_index, self.num_nodes)
        self.num_arcs = self.edge_index.shape[1]
        if arc_labels is None:
            arc_labels = np.zeros((self.num_arcs, 0))
        self.arc_labels = _dense_labels("arc_labels", arc_labels)
        if len(self.arc_labels) != self.num_arcs:
            raise InputError(f"arc_labels has {len(self.arc_labels)} rows, but there are {self.num_arcs} arcs")
        self.node_ids = None if node_ids is None else self._check_ids(node_ids)
        self.graph_index = np.zeros(self.num_nodes, np.int32)
        if graph_index is not None:
            self.graph_index = self._check_graph_index(graph_index)
        self.num_graphs = int(self.graph_index.max(initial=-1)) + 1
        self._seal()

    def _seal(self) -> None:
        """Make the arrays read-only, and start an empty cache. From here on, `__setattr__` checks assignments."""
        labels = self.node_labels
        parts = (labels.data, labels.indices, labels.indptr) if is_sparse(labels) else (labels,)
        for array in (*parts, self.edge_index, self.arc_labels, self.graph_index):
            array.flags.writeable = False
        self._derived: dict[object, object] = {}

    def __setattr__(self, name: str, value: object) -> None:
        sealed = "_derived" in vars(self)
        if sealed and name in _COMPUTED:
            raise AttributeError(f"{name} follows from the graph's arrays, and cannot be set")
        if sealed and name in _ASSIGNABLE:
            self._rebuild_with(name, value)
        else:
            super().__setattr__(name, value)

    def _rebuild_with(self, name: str, value: Any) -> None:
        """Replace one array, by way of the constructor and its checks."""
        if name == "edge_index" and self.arc_label_dim and _arcs(value, self.num_nodes).shape[1] != self.num_arcs:
            raise InputError(
                "edge_index would no longer match arc_labels: set those to None first, or make a new Graph"
            )
        arguments = {each: getattr(self, each) for each in _ASSIGNABLE}
        arguments["arc_labels"] = self.arc_labels if self.arc_label_dim else None
        arguments["graph_index"] = self.graph_index if self.num_graphs > 1 else None
        arguments[name] = value
        changed = Graph(**arguments)
        if name.endswith("labels"):
            changed.encoding = None
        self._replace_attributes(self._own_attributes() | vars(changed))

    def _own_attributes(self) -> dict[str, Any]:
        """The instance's attributes, without the cached ones."""
        return {name: value for name, value in vars(self).items() if name not in _CACHED}

    def _replace_attributes(self, attributes: dict[str, Any]) -> None:
        vars(self).clear()
        vars(self).update(attributes)
        self._seal()

    def __getstate__(self) -> migrations.State:
        state = self._own_attributes()
        if hasattr(self.encoding, "to_json"):
            state["encoding_json"] = state.pop("encoding").to_json()
        return migrations.stamped(state)

    def __setstate__(self, state: migrations.State) -> None:
        attributes = migrations.restored(state, "Graph")
        if "encoding_json" in attributes:
            from gnn_numba.data.encoding import Encoding

            attributes["encoding"] = Encoding.from_json(attributes.pop("encoding_json"))
        self._replace_attributes({name: value for name, value in attributes.items() if name not in _CACHED})

    def derived(self, compute: Callable[["Graph"], T]) -> T:
        """Compute something from the graph once, and keep it until the graph changes.

        Args:
            compute: A function of the graph. It is also the key of the cache.

        Returns:
            `compute(self)`.

        Examples:
            >>> def longest_label(graph):
            ...     return abs(graph.node_labels).max(axis=0)
            >>> graph = Graph([[0], [1]], [0.5, 2.0])
            >>> graph.derived(longest_label) is graph.derived(longest_label)
            True
        """
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return cast(T, self._derived[compute])

    def _check_ids(self, node_ids: ArrayLike) -> np.ndarray:
        ids = np.fromiter(node_ids, object) if isinstance(node_ids, list | tuple) else as_array("node_ids", node_ids)
        if ids.shape != (self.num_nodes,):
            raise InputError(f"node_ids must have one entry for each of the {self.num_nodes} nodes; got {ids.shape}")
        return ids.copy()

    def _check_graph_index(self, graph_index: ArrayLike) -> np.ndarray:
        array = as_numbers("graph_index", graph_index)
        if array.shape != (self.num_nodes,):
            raise InputError(
                f"graph_index must have one entry for each of the {self.num_nodes} nodes; got {array.shape}"
            )
        rule = "number the graphs 0, 1, 2, ... without gaps"
        if bad := first_outside(array, self.num_nodes):
            raise InputError(f"graph_index is {array[bad]} at node {self.node_name(bad[0])}: {rule}")
        index = array.astype(np.int32)
        empty = np.flatnonzero(np.bincount(index) == 0)
        if len(empty):
            raise InputError(f"graph_index gives graph {empty[0]} no node: {rule}")
        if not index.any():  # one graph, which no arc can leave
            return index
        crossing = np.flatnonzero(index[self.edge_index[0]] != index[self.edge_index[1]])
        if len(crossing):
            u, n = self.edge_index[:, crossing[0]]
            raise InputError(
                f"arc {crossing[0]} joins node {self.node_name(u)} of graph {index[u]} to node {self.node_name(n)} "
                f"of graph {index[n]}; an arc must stay within one graph"
            )
        return index

    @property
    def node_label_dim(self) -> int:
        """L, the length of a node's label.

        Examples:
            >>> Graph([[0], [1]], [[1, 2, 3], [4, 5, 6]]).node_label_dim
            3
        """
        return self.node_labels.shape[1]

    @property
    def arc_label_dim(self) -> int:
        """La, the length of an arc's label. It is 0 if the arcs have none.

        Examples:
            >>> Graph([[0], [1]], [0.5, 2.0], arc_labels=[[1, 2]]).arc_label_dim
            2
        """
        return self.arc_labels.shape[1]

    def _degree(self, end: int) -> np.ndarray:
        """How often each node occurs in row `end` of `edge_index`."""
        degree = np.zeros(self.num_nodes, np.int32)
        np.add.at(degree, self.edge_index[end], np.int32(1))  # bincount would copy the arcs as int64
        degree.flags.writeable = False
        return degree

    @cached_property
    def out_degree(self) -> np.ndarray:
        """The number of arcs that leave each node, shape (N,).

        Examples:
            >>> Graph([[0, 0], [1, 2]], [0, 0, 0]).out_degree.tolist()
            [2, 0, 0]
        """
        return self._degree(0)

    @cached_property
    def in_degree(self) -> np.ndarray:
        """The number of arcs that enter each node, shape (N,).

        Examples:
            >>> Graph([[0, 0], [1, 2]], [0, 0, 0]).in_degree.tolist()
            [0, 1, 1]
        """
        return self._degree(1)

    def node_id(self, node: int) -> Hashable:
        """Look up the user's id of a node.

        Args:
            node: The node's number, from 0.

        Returns:
            Its entry in `node_ids`, or its number if the graph has no ids.

        Examples:
            >>> Graph([[0], [1]], [0, 0], node_ids=["ann", "bo"]).node_id(1)
            'bo'
        """
        value = node if self.node_ids is None else self.node_ids[node]
        return value.item() if isinstance(value, np.generic) else value

    def node_name(self, node: int) -> str:
        """Name a node as error messages do.

        Args:
            node: The node's number, from 0.

        Returns:
            The `repr` of its id.

        Examples:
            >>> print(Graph([[0], [1]], [0, 0], node_ids=["ann", "bo"]).node_name(1))
            'bo'
        """
        return repr(self.node_id(node))

    def subgraph(self, keep: np.ndarray) -> "Graph":
        """Take some of the nodes, and the arcs among them.

        Args:
            keep: A boolean mask of the nodes, shape (N,).

        Returns:
            A new graph with nodes and arcs in the same order. Its nodes and graphs are numbered from 0 again, and its
            `node_ids` are the nodes' old ids, or their old numbers if they had none.

        Examples:
            >>> import numpy as np
            >>> part = Graph([[0, 1], [1, 2]], [5, 6, 7]).subgraph(np.array([False, True, True]))
            >>> part.edge_index.tolist(), part.node_ids.tolist()
            ([[0], [1]], [1, 2])
        """
        arcs = keep[self.edge_index[0]] & keep[self.edge_index[1]]
        new_numbers = np.cumsum(keep, dtype=np.int32) - 1
        part = Graph(
            edge_index=new_numbers[self.edge_index[:, arcs]],
            node_labels=self.node_labels[keep],
            arc_labels=self.arc_labels[arcs],
            graph_index=np.unique(self.graph_index[keep], return_inverse=True)[1],
            node_ids=np.flatnonzero(keep) if self.node_ids is None else self.node_ids[keep],
        )
        part.encoding = self.encoding
        return part

    def components(self, connection: str = "weak") -> np.ndarray:
        """Find the connected components.

        Args:
            connection: "weak" ignores the arcs' directions, and "strong" follows them.

        Returns:
            The number of each node's component, shape (N,).

        Examples:
            >>> Graph([[0], [1]], [0, 0, 0]).components().tolist()
            [0, 0, 1]
        """
        from scipy.sparse import csgraph

        return csgraph.connected_components(adjacency_matrix(self), connection=connection)[1]

    def __repr__(self) -> str:
        return (
            f"Graph(nodes={self.num_nodes}, arcs={self.num_arcs}, graphs={self.num_graphs}, "
            f"node_label_dim={self.node_label_dim}, arc_label_dim={self.arc_label_dim})"
        )


def adjacency_matrix(graph: Graph) -> Matrix:
    """A SciPy array in CSR form, whose entry (u, n) says whether there is an arc u→n."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(graph.num_arcs, bool), tuple(graph.edge_index)), (graph.num_nodes, graph.num_nodes))


def unchecked_graph(
    edge_index: np.ndarray, node_labels: Matrix, arc_labels: np.ndarray, graph_index: np.ndarray, node_ids: np.ndarray
) -> Graph:
    """A graph of arrays that are already as the constructor would leave them, such as parts of another graph's."""
    graph = object.__new__(Graph)
    arrays = dict(zip(_ASSIGNABLE, (edge_index, node_labels, arc_labels, graph_index, node_ids), strict=True))
    sizes = {"num_nodes": len(graph_index), "num_arcs": len(arc_labels)}
    graph._replace_attributes(arrays | sizes | {"num_graphs": int(graph_index.max(initial=-1)) + 1})
    return graph


def with_labels(graph: Graph, node_labels: Matrix, arc_labels: np.ndarray) -> Graph:
    """A graph of the same class with other labels, which are already as the constructor would leave them."""
    other = object.__new__(type(graph))
    other._replace_attributes(graph._own_attributes() | {"node_labels": node_labels, "arc_labels": arc_labels})
    return other
