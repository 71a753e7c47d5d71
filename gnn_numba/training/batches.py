"""Mini-batches of whole graphs: the pieces that the data falls into, and the making of a graph from some of them."""

import numpy as np

from gnn_numba.engine.hooks import Communicator
from gnn_numba.graph import Graph, offsets, unchecked_graph
from gnn_numba.training.targets import Targets


class Groups:
    """Items such as nodes or arcs, looked up by the group that each belongs to."""

    def __init__(self, group: np.ndarray, count: int) -> None:
        self._order = np.argsort(group, kind="stable").astype(np.int32)
        self.sizes = np.bincount(group, minlength=count)
        self._indptr = offsets(self.sizes)

    def first_of(self, groups: np.ndarray) -> np.ndarray:
        """The first item of each of these groups."""
        return self._order[self._indptr[groups]]

    def of_one(self, group: int) -> np.ndarray:
        """The items of one group, in their original order."""
        return self._order[self._indptr[group] : self._indptr[group + 1]]

    def of(self, groups: np.ndarray) -> np.ndarray:
        """All items of these groups, in their original order."""
        sizes = self.sizes[groups]
        places = np.repeat(self._indptr[groups] - offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())
        return np.sort(self._order[places], kind="stable")  # which is quick where they are in order already


class Pieces:
    """What batches are made of: the graphs of a set, or else the connected components of one graph.

    Attributes:
        supervised: the pieces that have a supervised row. The others are in no batch.
        count: how many such pieces the job has.
        numbers: the place of each of `supervised` among those, in the order of their first nodes.
    """

    def __init__(
        self, graph: Graph, targets: Targets, positions: np.ndarray, is_set_of_graphs: bool, comm: Communicator
    ) -> None:
        """`positions` number the nodes within all the data of the job."""
        self.graph = graph
        self.targets = targets
        self.positions = positions
        self._piece = graph.graph_index if is_set_of_graphs else graph.components()
        count = int(self._piece.max(initial=-1)) + 1
        self._nodes = Groups(self._piece, count)
        self._arcs = Groups(self._piece[graph.edge_index[1]], count)
        self._new_number = np.zeros(graph.num_nodes, np.int32)
        """Of each node, within the latest batch that had it."""
        self._rows = Groups(targets.rows if targets.per_graph else self._piece[targets.rows], count)
        self.supervised = np.flatnonzero(self._rows.sizes)
        first_positions = positions[self._nodes.first_of(self.supervised)]
        of_all_ranks = np.sort(np.concatenate(comm.allgather(first_positions)))
        self.count = len(of_all_ranks)
        self.numbers = np.searchsorted(of_all_ranks, first_positions)

    def largest_batch(self, size: int) -> Graph:
        """The batch that would take the most memory."""
        weight = (self._nodes.sizes + self._arcs.sizes)[self.supervised]
        heaviest = self.supervised[np.argsort(-weight, kind="stable")[:size]]
        return self.extract(np.sort(heaviest))[0]

    def extract(self, pieces: np.ndarray) -> tuple[Graph, Targets, np.ndarray]:
        """Some pieces, in rising order, as a graph with its targets, and the nodes of which it is made."""
        graph = self.graph
        nodes, arcs = self._nodes.of(pieces), self._arcs.of(pieces)
        self._new_number[nodes] = np.arange(len(nodes))
        batch = unchecked_graph(
            edge_index=self._new_number.take(graph.edge_index.take(arcs, axis=1)),
            node_labels=graph.node_labels[nodes],
            arc_labels=graph.arc_labels.take(arcs, axis=0),
            graph_index=np.searchsorted(pieces, self._piece.take(nodes)).astype(np.int32),
            node_ids=nodes if graph.node_ids is None else graph.node_ids.take(nodes),
        )
        targets = self.targets.take(self._rows.of(pieces), pieces if self.targets.per_graph else nodes)
        return batch, targets, nodes
