"""What an epoch goes through: one graph that stays bound, or mini-batches of whole graphs, bound one at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gnn_numba.engine.bound_graph import Arena
from gnn_numba.engine.bound_model import BoundModel, bind
from gnn_numba.engine.labels import Dropout
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.protocols import Communicator, Device, Loss
from gnn_numba.engine.stopping import EPOCH, PENALISED_EPOCH, VALIDATION
from gnn_numba.errors import DataWarning, option, warn
from gnn_numba.graph import Graph, offsets, unchecked_graph
from gnn_numba.training.problem import Problem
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


_FAST = 0.97  # at a rate of up to this, a loop's changes halve within 25 steps


class Batch(NamedTuple):
    """A bound graph with its loss."""

    model: BoundModel
    loss: Loss
    share: float = 1.0
    """The share of an epoch's data that it holds."""


class Loader(ABC):
    """Gives the batches of each epoch, of training or of validation."""

    steps = 1
    """The batches in an epoch."""
    kept: BoundModel | None = None
    """The graph that stays bound, if there is one. Its loops can start from the last epoch's results."""
    warm = False
    """Whether z does so too, as x always does."""
    audited = False
    """Whether its warm states are compared with a cold start now and then. The paper's MAIN never does that."""

    def __init__(self, problem: Problem, k: int, parameters: Parameters) -> None:
        """The loader of part k of the problem. The first is for training."""
        self.parameters = parameters
        self.score = problem.score
        self.rows = len(problem.targets[k].rows)
        """The number of supervised rows."""
        self.cells = problem.targets[k].cells
        """The number of known regression targets in those."""

    @abstractmethod
    def batches(self, epoch: int) -> Iterator[Batch]:
        """The batches of an epoch, counted from 1."""


def _aim_loops(model: BoundModel) -> None:
    """Let the loops of training stop by the paper's rule, and that of validation by the rule of `predict`.

    Under the penalty, training also gives up a slow loop, which the next updates will mend.
    """
    options = model.options
    is_held_fast = model.is_penalised and options.penalty_weight > 0 and options.mu <= _FAST
    in_training = PENALISED_EPOCH if is_held_fast else EPOCH
    model.aim_of_x = model.aim_of_z = in_training if model.job.training else VALIDATION


class FullBatch(Loader):
    """All the data in one batch."""

    def __init__(self, problem: Problem, model: BoundModel, k: int = 0) -> None:
        """`model` is bound to the graph of part k."""
        super().__init__(problem, k, model.parameters)
        _aim_loops(model)
        self.kept = model
        self.warm = model.solver_type.warm and model.options.tol > 0 and model.options.solves_for_z
        self._batch = Batch(model, problem.loss(model.parameters, k))
        drops = model.job.training and model.options.dropout
        self._dropout = Dropout(model.bound, problem.parts[k].origin.positions) if drops else None

    def batches(self, epoch: int) -> Iterator[Batch]:
        if self._dropout:
            self._dropout.dropout(epoch)
        yield self._batch


class MiniBatches(Loader):
    """Batches of `size` pieces. Training shuffles them by the seed and the epoch alone. Every batch starts cold."""

    def __init__(
        self, problem: Problem, k: int, parameters: Parameters, pieces: Pieces, size: int, arena: Arena | None
    ) -> None:
        """With an `arena`, a batch can be used only until the next one that has that arena is made."""
        super().__init__(problem, k, parameters)
        self.steps = -(-pieces.count // size)
        self.pieces = pieces
        self.size = size
        self.training = k == 0
        self._loss_on = partial(problem.loss, parameters, k)
        self._arena = arena

    def batches(self, epoch: int) -> Iterator[Batch]:
        pieces = self.pieces
        places = np.arange(pieces.count)
        if self.training:
            places = np.random.default_rng([self.parameters.architecture.options.seed, epoch]).permutation(places)
        by_step = Groups(places[pieces.numbers] // self.size, self.steps)
        for step in range(self.steps):
            chosen = pieces.supervised[by_step.of_one(step)]
            share = min(self.size, pieces.count - step * self.size) / pieces.count
            yield self._bind(chosen, epoch, share)

    def _bind(self, chosen: np.ndarray, epoch: int, share: float) -> Batch:
        graph, targets, nodes = self.pieces.extract(chosen)
        zeros = None
        if self._arena is not None:
            self._arena.start_again()
            zeros = self._arena.zeros
        model = bind(self.parameters, graph, self.training, zeros=zeros)
        _aim_loops(model)
        if self.training and model.options.dropout:
            Dropout(model.bound, self.pieces.positions[nodes]).dropout(epoch)
        return Batch(model, self._loss_on((targets, chosen if targets.per_graph else nodes)), share)


def pieces_of(problem: Problem, k: int) -> Pieces:
    """The pieces of part k, of which batches are made."""
    part = problem.parts[k]
    is_set_of_graphs = problem.summaries[k].is_set_of_graphs
    return Pieces(part.graph, problem.targets[k], part.origin.positions, is_set_of_graphs, problem.comm)


def make_loaders(problem: Problem, batch_size: int | None, device: Device | None) -> list[Loader]:
    """Put the weights on a device, and make a loader for each part. Ranks count the rows of the whole job."""
    comm, size = problem.comm, batch_size or 0
    pieces = [pieces_of(problem, k) for k in range(len(problem.parts))] if size else []
    batched = {k: each for k, each in enumerate(pieces) if each.count > size}
    loaders: list[Loader] = []
    with comm.sharing_errors():
        if pieces and pieces[0].count == 1 and comm.rank == 0:
            message = "counts whole graphs, and the training rows are all in one: it has no effect"
            warn(f"{option('batch_size')} {message}", DataWarning)
        largest = [
            batched[k].largest_batch(size) if k in batched else part.graph for k, part in enumerate(problem.parts)
        ]
        parameters = problem.parameters(problem.jobs(graphs=largest), device)
        arena = Arena(parameters.device) if batched and problem.options.backend == "cpu" else None
        for k, part in enumerate(problem.parts):
            if k in batched:
                loaders.append(MiniBatches(problem, k, parameters, batched[k], size, arena))
            else:
                loaders.append(FullBatch(problem, bind(parameters, part.graph, training=k == 0), k))
                loaders[k].audited = k == 0 and not problem.options.is_unrolled  # an unrolled model always starts cold
    for loader in loaders:
        loader.rows = sum(comm.allgather(loader.rows))
        loader.cells = sum(comm.allgather(loader.cells))
        loader.warm = all(comm.allgather(loader.warm))  # their graphs can lead ranks to different schedules
    return loaders
