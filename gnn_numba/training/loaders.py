"""What an epoch goes through: one graph that stays bound, or mini-batches that are bound one at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gnn_numba.engine.arena import Arena
from gnn_numba.engine.bound_model import BoundModel, bind
from gnn_numba.engine.dropout import Dropout
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.protocols import Device, Loss
from gnn_numba.engine.stopping import EPOCH, PENALISED_EPOCH, VALIDATION
from gnn_numba.errors import DataWarning, warn
from gnn_numba.spelling import option
from gnn_numba.training.batches import Groups, Pieces
from gnn_numba.training.problem import Problem

_FAST = 0.97  # at a rate of up to this, steps halve between a loop's reviews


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
    """Let the loops of training stop by the paper's rule, and that of validation by the rule of `predict`."""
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
                loaders[k].audited = k == 0 and not problem.options.is_unrolled  # whose states are never warm
    for loader in loaders:
        loader.rows = sum(comm.allgather(loader.rows))
        loader.cells = sum(comm.allgather(loader.cells))
        loader.warm = all(comm.allgather(loader.warm))  # their graphs can lead ranks to different schedules
    return loaders
