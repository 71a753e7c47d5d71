"""What an epoch goes through: one graph that stays bound, or mini-batches that are bound one at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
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
from gnn_numba.training.objectives import Supervised
from gnn_numba.training.own_loss import LossFunction, OwnLoss, wants
from gnn_numba.training.problem import Part, Problem
from gnn_numba.training.targets import Targets

_FAST = 0.97  # at a rate of up to this, steps halve between a loop's reviews
MakeLoss = Callable[[Targets, np.ndarray], Loss]
"""Makes the loss of a batch from its targets, and the numbers that its rows of outputs have in the user's graph."""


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

    def __init__(self, parameters: Parameters, targets: Targets) -> None:
        self.parameters = parameters
        self.rows = len(targets.rows)
        """The number of supervised rows."""
        self.cells = targets.cells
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

    def __init__(self, model: BoundModel, loss: Loss, targets: Targets, positions: np.ndarray | None = None) -> None:
        super().__init__(model.parameters, targets)
        _aim_loops(model)
        self.kept = model
        self.warm = model.solver_type.warm and model.options.tol > 0 and model.options.solves_for_z
        self._batch = Batch(model, loss)
        self._dropout = Dropout(model.bound, positions) if model.job.training and model.options.dropout else None

    def batches(self, epoch: int) -> Iterator[Batch]:
        if self._dropout:
            self._dropout.dropout(epoch)
        yield self._batch


class MiniBatches(Loader):
    """Batches of `size` pieces. Training shuffles them by the seed and the epoch alone. Every batch starts cold."""

    def __init__(
        self,
        pieces: Pieces,
        size: int,
        parameters: Parameters,
        loss: MakeLoss,
        row_names: np.ndarray,
        training: bool,
        arena: Arena | None = None,
    ) -> None:
        """`row_names` number the rows of outputs within the user's graph.

        With an `arena`, a batch can be used only until the next one that has that arena is made.
        """
        super().__init__(parameters, pieces.targets)
        self.steps = -(-pieces.count // size)
        self.pieces = pieces
        self.size = size
        self.training = training
        self._make_loss = loss
        self._row_names = row_names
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
        row_names = self._row_names[chosen if targets.per_graph else nodes]
        return Batch(model, self._make_loss(targets, row_names), share)


class Loaders(NamedTuple):
    """The loaders of one fit."""

    training: Loader
    validation: Loader | None = None
    score: str | None = None
    """What validation measures beside the loss: "accuracy", "rmse", or under a user's loss nothing."""


def pieces_of(problem: Problem, batch_size: int | None) -> list[Pieces]:
    """The pieces of each part of a problem. Without a batch size, none are needed."""
    if batch_size is None:
        return []
    parts = zip(problem.parts, problem.targets, problem.summaries, strict=True)
    return [Pieces(part.graph, targets, part.origin.positions, each.is_set_of_graphs) for part, targets, each in parts]


def warn_of_a_single_piece(pieces: list[Pieces]) -> None:
    """Say that a batch size has no effect, where it has none."""
    if pieces and pieces[0].count == 1:
        warn(
            f"{option('batch_size')} counts whole graphs, and the training rows are all in one: it has no effect",
            DataWarning,
        )


def make_loaders(
    problem: Problem, pieces: list[Pieces], size: int | None, function: LossFunction | None, device: Device | None
) -> Loaders:
    """Put the weights on a device, and make a loader for each part. `function` is the user's own loss, if any."""
    batched = {k: each for k, each in enumerate(pieces) if size and each.count > size}
    largest = [part.graph for part in problem.parts]
    for k, each in batched.items():
        largest[k] = each.largest_batch(size or 0)
    parameters = problem.parameters(problem.jobs(graphs=largest), device)

    # The user's loss also validates, unless it knows only the outputs and there are targets to compare those with.
    validates = function is not None and (problem.summaries[-1].lacks_y or bool(wants(function, has_y=True)))
    functions = function, function if validates else None
    arena = Arena(parameters.device) if problem.options.backend == "cpu" else None
    loaders: list[Loader] = []
    for k, (part, targets) in enumerate(zip(problem.parts, problem.targets, strict=True)):
        training = k == 0
        make_loss = _loss_maker(functions[k], part, parameters, scored=not training)
        row_names = _row_names(part, targets)
        if k in batched and size:
            loaders.append(MiniBatches(batched[k], size, parameters, make_loss, row_names, training, arena))
        else:
            model = bind(parameters, part.graph, training)
            loaders.append(FullBatch(model, make_loss(targets, row_names), targets, part.origin.positions))
            loaders[-1].audited = training and not problem.options.is_unrolled  # whose states are never warm
    if len(loaders) == 1:
        return Loaders(loaders[0])
    built_in_score = "rmse" if problem.head.classes is None else "accuracy"
    return Loaders(loaders[0], loaders[1], None if validates else built_in_score)


def training_loss(problem: Problem, parameters: Parameters, function: LossFunction | None) -> Loss:
    """The loss on all of a problem's training data: the user's `function`, or else the built-in one."""
    part, targets = problem.parts[0], problem.targets[0]
    return _loss_maker(function, part, parameters, scored=False)(targets, _row_names(part, targets))


def _row_names(part: Part, targets: Targets) -> np.ndarray:
    """The number that each row of outputs has in the user's graph."""
    origin = part.origin
    return np.unique(origin.graph.graph_index[origin.nodes]) if targets.per_graph else origin.nodes


def _loss_maker(function: LossFunction | None, part: Part, parameters: Parameters, scored: bool) -> MakeLoss:
    if function is None:
        return lambda targets, row_names: Supervised(targets, parameters, scored)
    graph = part.origin.graph
    return lambda targets, row_names: OwnLoss(function, graph, targets, row_names, parameters)
