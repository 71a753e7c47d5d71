"""Which part of the data each rank trains on: whole graphs where they balance, and else a share of a cut graph."""

import heapq
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba._arrays import fingerprint, first_outside, row_numbers
from gnn_numba.data.dataset import Dataset
from gnn_numba.engine.protocols import Communicator, Share
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.errors import InputError, option
from gnn_numba.graph import Graph
from gnn_numba.options import Options
from gnn_numba.parallel.halo import share_of
from gnn_numba.parallel.mpi import MpiCommunicator
from gnn_numba.parallel.partition import partition
from gnn_numba.training.fitting import Division, Request, parts_of
from gnn_numba.training.problem import Part, Problem, graph_for, with_encoding
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Rules


class AmongRanks(Division):
    """The division among the ranks of a communicator. `GNN.fit` describes `local` and `owned`."""

    def __init__(self, comm: Communicator, local: bool = False, owned: ArrayLike | None = None) -> None:
        self.comm = comm
        self.is_local = local and comm.size > 1
        self._owned = owned
        with comm.sharing_errors():
            if owned is not None and not local:
                raise InputError("owned goes with local=True")

    def parts(self, request: Request) -> tuple[Snapshot, list[Part]]:
        comm, owned, model = self.comm, self._owned, request.model
        with comm.sharing_errors():
            if not self.is_local:
                model = with_encoding(model, request.graph)
            elif model.encoding is None and isinstance(request.graph, Dataset):
                raise InputError("under local=True the ranks must share one encoding: set model.encoding on each")
            if owned is not None and request.graph is not None:
                request = _on_own_nodes(replace(request, model=model), owned)
            if self.is_local:
                parts = parts_of(request, may_be_empty=True)
            else:
                model, parts = super().parts(request)
        weights = fingerprint(*model.weights.values()) if model.weights else None
        comm.check_agreed(
            (model.options, len(parts), weights),
            "all ranks must have the same options and weights, and all or none must validate",
        )
        if self.is_local:
            comm.check_agreed(model.encoding, "the ranks must share one encoding: set the same model.encoding on each")
        absent = [each is None for each in (request.callback, request.checkpoint, request.loss)]
        run = request.settings, request.resume, request.costs, self.is_local, absent
        comm.check_agreed(run, "all ranks must pass the same training settings to fit")
        if comm.size > 1 and any(comm.allgather(owned is not None)):
            batched = request.settings.batch_size is not None
            parts = _own_pieces(parts, [] if owned is None else owned, model.options, batched, comm)
        return model, parts

    def divide(self, problem: Problem, request: Request, rules: Rules) -> str:
        comm = self.comm
        own_hash = problem.fingerprint(rules.hashes_classes_one_hot)
        if self.is_local:
            problem.replace_parts(_numbered_across_ranks(problem.parts, comm))
            return " ".join(comm.allgather(own_hash))
        comm.check_agreed(own_hash, "the ranks were given different data; if each has its own graphs, pass local=True")
        if comm.size > 1:
            batched = request.settings.batch_size is not None
            problem.replace_parts(_own_parts(problem.parts, problem.options, batched, comm))
        return own_hash

    def close(self, problem: Problem) -> None:
        for part in problem.parts:
            if isinstance(part.graph, Share):
                part.graph.halo.close()


def obstacle(options: Options, batched: bool) -> str | None:
    """The option that keeps a graph from being cut, if there is one."""
    if options.readout is not None:
        return option("readout", options.readout)
    if batched:
        return option("batch_size")
    if goes_by_colour(options):
        return option("solver", options.solver)
    return None if options.backend == "cpu" else option("backend", options.backend)


def uncut_owners(graph: Graph, options: Options, batched: bool, ranks: int) -> np.ndarray | None:
    """The rank of each node if whole graphs or components are shared out, and None if the graph is to be cut."""
    whole_graphs = options.readout is not None or (batched and graph.num_graphs > 1)
    owner = balanced_owners(graph, ranks, whole_graphs)
    return owner if obstacle(options, batched) or _is_balanced(graph, owner, ranks) else None


def _cut(part: Part, owned: np.ndarray, comm: Communicator) -> Part:
    """This rank's share of a part: the nodes of the mask `owned`, and their ghosts."""
    return part.on(*share_of(part.graph, part.origin.positions, owned, cast(MpiCommunicator, comm)), per_graph=False)


def _share_out(
    graph: Graph, options: Options, batched: bool, comm: Communicator, may_idle: bool
) -> tuple[np.ndarray, bool]:
    """The rank of each node, and whether that cuts the graph. Unless ranks `may_idle`, one must not get it all."""
    with comm.sharing_errors():
        owner = uncut_owners(graph, options, batched, comm.size)
        reason = obstacle(options, batched)
        if owner is not None and reason and not (may_idle or owner.any()):
            raise InputError(
                f"the data is one {'' if options.readout else 'connected '}graph, which cannot be split across MPI "
                f"ranks under {reason}. Leave that out, or run in one process, which uses all its cores"
            )
        on_rank_0 = partition(graph, comm.size) if owner is None and comm.rank == 0 else None
    if owner is not None:
        return owner, False
    return cast(np.ndarray, comm.allgather(on_rank_0)[0]), True


def _own_parts(parts: list[Part], options: Options, batched: bool, comm: Communicator) -> list[Part]:
    """This rank's share of each part, where every rank was given all the data."""
    shares: list[Part] = []
    decided: dict[int, tuple[np.ndarray, bool]] = {}  # training and validation often have one graph
    for k, part in enumerate(parts):
        graph = part.graph
        if id(graph) not in decided:
            decided[id(graph)] = _share_out(graph, options, batched, comm, may_idle=k > 0)
        owner, is_cut = decided[id(graph)]
        owned = owner == comm.rank
        if is_cut:
            shares.append(_cut(part, owned, comm))
        else:
            shares.append(part.on(graph.subgraph(owned), np.flatnonzero(owned), options.readout is not None))
    return shares


def _numbered_across_ranks(parts: list[Part], comm: Communicator) -> list[Part]:
    """Where each rank was given its own graphs: the parts, with their nodes numbered after those of lower ranks."""
    numbered = []
    for part in parts:
        before = sum(comm.allgather(part.graph.num_nodes)[: comm.rank])
        origin = part.cut_from or part.origin._replace(positions=part.origin.nodes + before)
        numbered.append(replace(part, cut_from=origin))
    return numbered


def _on_own_nodes(request: Request, owned: ArrayLike) -> Request:
    """The request with only this rank's nodes supervised. What y says of the others does not count."""
    assert request.graph is not None
    graph = graph_for(request.model, request.graph)
    own = row_numbers("owned", owned, graph.num_nodes, "node")

    def own_among(name: str, rows: ArrayLike | None) -> np.ndarray | None:
        return None if rows is None else np.intersect1d(own, row_numbers(name, rows, graph.num_nodes, "node"))

    train = own_among("train", request.train)
    validation = own_among("validation", request.validation)
    if train is None:
        train = own if validation is None else np.setdiff1d(own, validation)
        if np.ma.isMaskedArray(request.y):
            train = np.intersect1d(train, np.nonzero(~np.ma.getmaskarray(request.y))[0])
    return replace(request, graph=graph, train=train, validation=validation)


def _own_pieces(parts: list[Part], owned: ArrayLike, options: Options, batched: bool, comm: Communicator) -> list[Part]:
    """This rank's share of each part, where each rank was given its own piece of one graph."""
    graph = parts[0].graph
    with comm.sharing_errors():
        if reason := obstacle(options, batched):
            raise InputError(f"owned splits one graph across ranks, which cannot be done under {reason}")
        if graph.num_nodes and any(part.graph is not graph for part in parts):
            raise InputError("with owned, validate on rows of the same graph, not on validation_data")
        positions = _positions_from_ids(graph)
        mask = np.zeros(graph.num_nodes, bool)
        mask[row_numbers("owned", owned, graph.num_nodes, "node")] = True
    return [_cut(replace(part, cut_from=part.origin._replace(positions=positions)), mask, comm) for part in parts]


def _positions_from_ids(graph: Graph) -> np.ndarray:
    """The numbers that a piece's nodes have in the whole graph, which the user gives as their ids."""
    if not graph.num_nodes:
        return np.zeros(0, np.int64)
    ids = graph.node_ids
    if ids is not None and ids.dtype == object:
        ids = np.array(ids.tolist())
    if ids is None or ids.dtype.kind not in "iu" or first_outside(ids, 2**62):
        raise InputError("with owned, the graph's node_ids must be the nodes' numbers in the whole graph, from 0")
    if len(np.unique(ids)) < len(ids):
        raise InputError("node_ids lists a node twice")
    return ids.astype(np.int64)


def balanced_owners(graph: Graph, ranks: int, whole_graphs: bool) -> np.ndarray:
    """The rank of each node. Whole graphs, or else connected components, are balanced by arcs."""
    piece = graph.graph_index if whole_graphs else graph.components()
    loads = np.bincount(piece, graph.in_degree + 1)  # an arc and a node count one each
    order = np.argsort(-loads, kind="stable")
    owner = np.zeros(len(loads), np.int32)
    large, small = np.split(order, [64 * ranks])
    heap = [(0.0, rank) for rank in range(ranks)]
    for k in large.tolist():  # the largest first, each to the lightest rank
        load, lightest = heap[0]
        owner[k] = lightest
        heapq.heapreplace(heap, (load + loads[k], lightest))
    if len(small):  # the rest, which may be millions, fill what room each rank has left
        room = np.maximum(loads.sum() / ranks - np.bincount(owner[large], loads[large], ranks), 0)
        middles = np.cumsum(loads[small]) - loads[small] / 2
        owner[small] = np.searchsorted(np.cumsum(room / room.sum())[:-1] * loads[small].sum(), middles)
    return owner[piece]


def _is_balanced(graph: Graph, owner: np.ndarray, ranks: int) -> bool:
    """Whether no rank has so much more than its part that cutting the graph would pay."""
    loads = np.bincount(owner, graph.in_degree + 1, ranks)
    return bool(loads.max() <= 1.25 * loads.mean())
