"""The halo exchange, on MPI's neighbourhood collectives, and the making of a rank's `Share` of a graph."""

import numpy as np

from gnn_numba.engine.architecture import mean_fan_out
from gnn_numba.engine.loops import FusedEquation, TakeSteps
from gnn_numba.engine.protocols import Share
from gnn_numba.engine.stopping import Stopping
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph, offsets
from gnn_numba.kernels.layout import Residual
from gnn_numba.parallel.mpi import MpiCommunicator


class Halo:
    """The border of one process's share of a graph.

    A process owns some nodes, and has all arcs into them. The other sources of those arcs are its ghosts, which come
    last. States flow from owners to ghosts. What is summed by source (z, and the column norms) flows back.

    Every process makes the same calls in the same order. `name` is the instruction that the traffic counts under.
    """

    def __init__(self, comm: MpiCommunicator, owned: int, wanted: list[np.ndarray], ghosts: np.ndarray) -> None:
        """`wanted[r]` are the own nodes that rank r has as ghosts, and ghosts[r] counts those that rank r owns."""
        neighbours = [rank for rank in range(comm.size) if len(wanted[rank]) or ghosts[rank]]
        self.comm = comm
        self.owned = owned
        self._neighbourhood = comm.raw.Create_dist_graph_adjacent(neighbours, neighbours)
        self._wanted = [wanted[rank] for rank in neighbours]
        self._all_wanted = np.concatenate(wanted)
        self._wanted_counts = np.array(list(map(len, self._wanted)), int)
        self._ghost_counts = ghosts[neighbours]
        self.border = np.unique(self._all_wanted)
        """The own nodes that are ghosts elsewhere."""

    def _exchange(self, out: np.ndarray, sent: np.ndarray, into: np.ndarray, received: np.ndarray, name: str) -> None:
        """Send sent[k] rows of `out` to neighbour k, and receive received[k] rows from it."""
        width = out.shape[1]
        self._neighbourhood.Neighbor_alltoallv([out, (sent * width).tolist()], [into, (received * width).tolist()])
        self.comm.traffic.update({f"messages_{name}": int(np.count_nonzero(sent)), f"bytes_sent_{name}": out.nbytes})

    def spread(self, rows: np.ndarray, name: str) -> None:
        """Give each ghost its owner's row."""
        out = rows.take(self._all_wanted, 0)
        self._exchange(out, self._wanted_counts, rows[self.owned :], self._ghost_counts, name)

    def gather(self, rows: np.ndarray, into: np.ndarray, name: str) -> None:
        """Add each ghost's row to its owner's row of `into`, and clear it."""
        received = np.empty((len(self._all_wanted), rows.shape[1]), rows.dtype)
        self._exchange(rows[self.owned :], self._ghost_counts, received, self._wanted_counts, name)
        for nodes, start in zip(self._wanted, offsets(self._wanted_counts), strict=False):  # in the order of the ranks
            into[nodes] = into.take(nodes, 0) + received[start : start + len(nodes)]
        rows[self.owned :] = 0

    def fused_steps(self, equation: FusedEquation, stopping: Stopping) -> TakeSteps:
        """The steps of a fused loop, with an exchange in each. A settled component may go on elsewhere, so none stops.

        In BACKWARD the ghosts go first. Their rows are what other ranks' nodes get from the arcs here, and their
        owners take those as a part of b.
        """
        rows = equation.rows
        own_nodes = equation.traversal(span=(0, self.owned))
        ghosts = equation.traversal(span=(self.owned, len(rows)))
        tables = [equation.table, equation.spare_table]
        b = equation.update.constant
        b_on_border = b.take(self.border, 0) if equation.backward else None

        def take_step() -> list[Residual]:
            one_step = (rows, rows, *tables), 0, 1, stopping.limits()
            tables.reverse()
            if equation.backward:
                equation.launch(ghosts, *one_step)
                self.gather(rows, b, "adjoint")
                equation.launch(own_nodes, *one_step)
                b[self.border] = b_on_border
            else:
                equation.launch(own_nodes, *one_step)
                self.spread(tables[0], "transition")
            return equation.fused_residual(own_nodes, 1)

        return take_step

    def close(self) -> None:
        """Free the communicator of the neighbours."""
        self._neighbourhood.Free()


def _send_to(comm: MpiCommunicator, values: np.ndarray, ranks: np.ndarray) -> list[np.ndarray]:
    """Send each value to its rank, and return what each rank sent here."""
    order = np.argsort(ranks, kind="stable")
    ends = np.cumsum(np.bincount(ranks, minlength=comm.size))
    return comm.objects.alltoall(np.split(values[order], ends[:-1]))


def _owners(comm: MpiCommunicator, own: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The ranks that own the nodes `asked`. No rank knows them all: node k is registered with rank k % size."""
    count = sum(comm.allgather(len(own)))
    claims = _send_to(comm, own, own % comm.size)
    questions = _send_to(comm, asked, asked % comm.size)
    register = np.full(count // comm.size + 1, -1, np.int32)
    with comm.sharing_errors():
        claimed = np.concatenate(claims)
        twice = np.flatnonzero(np.bincount(claimed[claimed < count] // comm.size) > 1)
        if len(twice):
            raise InputError(f"node {twice[0] * comm.size + comm.rank} is owned more than once")
        beyond = np.concatenate([ids[ids >= count] for ids in (claimed, *questions)])
        if len(beyond):
            raise InputError(f"the ranks own {count:,} nodes, so node_ids run from 0 to {count - 1}; got {beyond[0]}")
        for rank, ids in enumerate(claims):
            register[ids // comm.size] = rank
    answers = comm.objects.alltoall([register[ids // comm.size] for ids in questions])
    owners = np.empty(len(asked), np.int32)
    owners[np.argsort(asked % comm.size, kind="stable")] = np.concatenate(answers)
    return owners


def share_of(graph: Graph, ids: np.ndarray, owned: np.ndarray, comm: MpiCommunicator) -> tuple[Share, np.ndarray]:
    """This rank's share, and its nodes within `graph`, which must hold all arcs into the `owned` nodes.

    `ids` number the nodes of all ranks from 0. Other arcs, and nodes that nothing here reads, are dropped.
    """
    source, target = graph.edge_index
    arcs = owned[target]
    is_read = np.zeros(graph.num_nodes, bool)
    is_read[source[arcs]] = True
    own = np.flatnonzero(owned)
    ghosts = np.flatnonzero(is_read & ~owned)
    owners = _owners(comm, ids[own], ids[ghosts])

    nodes = np.concatenate([own, ghosts[np.argsort(owners, kind="stable")]])
    place = np.empty(len(ids), np.int32)
    place[nodes] = np.arange(len(nodes))
    names = nodes if graph.node_ids is None else graph.node_ids[nodes]
    share = Share(place[graph.edge_index[:, arcs]], graph.node_labels[nodes], graph.arc_labels[arcs], None, names)
    share.encoding = graph.encoding

    by_id = np.argsort(ids[own])
    wanted = [by_id[np.searchsorted(ids[own], theirs, sorter=by_id)] for theirs in _send_to(comm, ids[ghosts], owners)]
    share.halo = Halo(comm, len(own), wanted, np.bincount(owners, minlength=comm.size))
    all_nodes, all_arcs = np.sum(comm.allgather((len(own), share.num_arcs)), 0).tolist()
    share.whole = all_nodes, all_arcs
    share.fan_out = np.stack([share.out_degree, mean_fan_out(share)], 1).astype(float)
    share.halo.gather(share.fan_out, share.fan_out, "setup")
    share.halo.spread(share.fan_out, "setup")
    comm.traffic.clear()
    return share, nodes
