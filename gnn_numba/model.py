"""The public model."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, ParamSpec

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba import migrations
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.encoding import Encoding
from gnn_numba.engine import diagnosis
from gnn_numba.engine.architecture import Weights
from gnn_numba.engine.protocols import ONE_PROCESS
from gnn_numba.errors import InputError, warn
from gnn_numba.graph import Graph
from gnn_numba.options import NAMES, Options, check_names
from gnn_numba.parallel.division import AmongRanks
from gnn_numba.parallel.mpi import MpiCommunicator
from gnn_numba.storage import PathLike
from gnn_numba.training import gradients, prediction
from gnn_numba.training.fitting import Request, fit
from gnn_numba.training.gradients import GradientResult, Pullback
from gnn_numba.training.own_loss import LossFunction
from gnn_numba.training.problem import Problem, with_encoding
from gnn_numba.training.snapshot import Snapshot, from_plain, load_model, save_model, to_plain
from gnn_numba.training.targets import ClassWeight
from gnn_numba.training.trainer import Settings

if TYPE_CHECKING:
    from mpi4py.MPI import Comm

P = ParamSpec("P")


def _suggesting_names(constructor: Callable[P, None]) -> Callable[P, None]:
    """Let a constructor answer a misspelt keyword with the nearest option, and keep its signature."""

    @functools.wraps(constructor)
    def construct(*args: P.args, **kwargs: P.kwargs) -> None:
        check_names(kwargs)
        constructor(*args, **kwargs)

    return construct


class GNN:
    """The graph neural network of Scarselli et al. (2009): states are the fixed point of x = F(x, l).

    Args:
        kind: the state equation: "nonlinear", "linear" or "positional".
        state_dim: s, the size of a node's state.
        hidden: the sizes of the hidden tanh layers of the networks in F, such as (16,), (16, 8) or ().
        output_hidden: those of the output network g.
        state_activation: "linear" or "tanh", the last layer of the nonlinear or positional model's network in F.
        aggregation: "sum", or in the nonlinear model "mean", over the arcs into a node.
        task: "regression" or "classification". By default, float `y` is regression and any other is classes.
        mu: μ, the contraction constant, between 0 and 1.
        penalty_weight: β, the weight of the penalty on columns of the Jacobian A = ∂F/∂x whose norm exceeds μ.
        max_neighbours: M, the slots of the positional model. By default, the largest in-degree.
        readout: "mean", "sum" or "first", for one output a graph. By default there is one a node.
        tol: how far a result may be from the fixed point, as a share of its size. In the epochs of `fit` it bounds
            only the last step, as in the paper. With 0, both loops take exactly `max_iter` steps, or 50.
        max_iter: cuts both loops short after so many steps, with a warning. By default they take the steps that they
            need, up to 100,000, and raise `ConvergenceError` if they reach no stable fixed point.
        dtype: "float32" or "float64".
        schedule: "table" does the paper's arithmetic. "factored" and "affine" (nonlinear), "streamed" (linear) and
            "packed" (positional) reach the same result sooner. "auto" chooses.
        backend: "cpu" or "cuda".
        seed: of the initial weights.
        loss: "squared", or for classes "cross_entropy", which is their default.
        solver: how the loops reach their fixed points: "plain" is the paper's iteration, "settling" leaves out
            what has settled, and "gauss-seidel" and "anderson" take fewer steps. "auto" chooses.
        outputs: the number of outputs. It is needed only where there is no `y` to show it.
        dropout: in training, the share of the entries of the node labels that each epoch sets to zero.
        output_activation: "linear", "sigmoid" or "tanh", applied to the outputs after any readout.
        backward: "implicit" is the paper's gradient, at the fixed point. "unrolled" is back-propagation through the
            steps that FORWARD took from zero, whose states it keeps. With `tol=0` and `max_iter=k`, that is a network
            of k layers with shared weights.
        backward_steps: truncate the implicit gradient: z takes exactly so many steps from zero. With 1, z = b.

    Methods take a `Graph`, or a `Dataset`, which is then encoded with the model's `encoding`.

    Examples:
        On a ring of three nodes, learn the label of the node before:

        >>> graph = Graph(edge_index=[[0, 1, 2], [1, 2, 0]], node_labels=[1.0, 0.0, -1.0])
        >>> model = GNN(state_dim=4)
        >>> history = model.fit(graph, y=[-1.0, 1.0, 0.0], epochs=100)
        >>> model.predict(graph).round().astype(int).tolist()
        [-1, 1, 0]
    """

    @_suggesting_names
    def __init__(
        self,
        kind: str = Options.kind,
        *,
        state_dim: int = Options.state_dim,
        hidden: int | Sequence[int] = Options.hidden,
        output_hidden: int | Sequence[int] = Options.output_hidden,
        state_activation: str = Options.state_activation,
        aggregation: str = Options.aggregation,
        task: str | None = Options.task,
        mu: float = Options.mu,
        penalty_weight: float = Options.penalty_weight,
        max_neighbours: int | None = Options.max_neighbours,
        readout: str | None = Options.readout,
        tol: float = Options.tol,
        max_iter: int | None = Options.max_iter,
        dtype: str = Options.dtype,
        schedule: str = Options.schedule,
        backend: str = Options.backend,
        seed: int = Options.seed,
        loss: str | None = Options.loss,
        solver: str = Options.solver,
        outputs: int | None = Options.outputs,
        dropout: float = Options.dropout,
        output_activation: str = Options.output_activation,
        backward: str = Options.backward,
        backward_steps: int | None = Options.backward_steps,
    ) -> None:
        given = locals()
        self._snapshot = Snapshot(Options(**{name: given[name] for name in NAMES}))

    def __repr__(self) -> str:
        usual = asdict(Options())
        changed = [f"{name}={value!r}" for name, value in asdict(self.options).items() if value != usual[name]]
        return f"GNN({', '.join(changed)})"

    def __setattr__(self, name: str, value: object) -> None:
        if name in NAMES and type(self) is GNN:
            warn(f"assigning {name} does not change the model: use model.with_options({name}=...)", UserWarning)
        super().__setattr__(name, value)

    def __getstate__(self) -> migrations.State:
        return migrations.stamped(vars(self) | {"_snapshot": to_plain(self._snapshot)})

    def __setstate__(self, state: migrations.State) -> None:
        attributes = migrations.restored(state, "GNN")
        vars(self).update(attributes, _snapshot=from_plain(*attributes["_snapshot"]))

    def _keep(self, snapshot: Snapshot) -> None:
        """Replace the model's snapshot. Training gets this as a callback, so that Ctrl-C does not lose its weights."""
        self._snapshot = snapshot

    @property
    def options(self) -> Options:
        """The constructor's arguments, as attributes."""
        return self._snapshot.options

    @property
    def encoding(self) -> Encoding | None:
        """How a file's columns became labels, for a model that was trained on a `Dataset` or its graph."""
        return self._snapshot.encoding

    @encoding.setter
    def encoding(self, encoding: Encoding | None) -> None:
        if not isinstance(encoding, Encoding | None):
            raise InputError(
                f"encoding must be an Encoding, from dataset.fit_encoding(); got {type(encoding).__name__}"
            )
        self._keep(replace(self._snapshot, encoding=encoding))

    @property
    def classes(self) -> np.ndarray | None:
        """The classes, in the order of the columns of `predict_proba`; None for regression."""
        head = self._snapshot.head
        return None if head is None or head.classes is None else head.classes.copy()

    def with_options(self, **changes: object) -> "GNN":
        """A copy with the same weights and some other options, such as `backend`, `dtype` or `max_iter`.

        A change that the weights cannot serve is refused. Another `loss` applies from the next training on.

        Examples:
            >>> GNN(state_dim=4).with_options(dtype="float64")
            GNN(state_dim=4, dtype='float64')
        """
        return model_of(self._snapshot.with_options(changes))

    def get_weights(self) -> Weights:
        """Copies of the weights. Each W has the shape (outputs, inputs), and each b the shape (outputs,).

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> model = GNN(hidden=(), output_hidden=())
            >>> history = model.fit(graph, y=[-1.0, 1.0, 0.0], epochs=1)
            >>> {name: array.shape for name, array in model.get_weights().items()}
            {'transition.W0': (8, 10), 'transition.b0': (8,), 'output.W0': (1, 9), 'output.b0': (1,)}
        """
        return {name: array.copy() for name, array in self._snapshot.required_weights().items()}

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace some weights, or give a new model all of them. Names and shapes are as in `get_weights`.

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> model = GNN()
            >>> history = model.fit(graph, y=[-1.0, 1.0, 0.0], epochs=1)
            >>> model.set_weights({"output.W1": np.zeros((1, 16)), "output.b1": [7]})
            >>> model.predict(graph).tolist()
            [7.0, 7.0, 7.0]
        """
        self._keep(self._snapshot.with_weights(weights))

    def fit(
        self,
        graph: Graph | Dataset | None,
        y: ArrayLike | None = None,
        train: ArrayLike | None = None,
        validation: ArrayLike | None = None,
        epochs: int = 500,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        *,
        loss: str | LossFunction | None = None,
        weight_decay: float = 0.0,
        patience: int | None = None,
        validate_every: int = 1,
        validation_data: tuple[Graph | Dataset | None, ArrayLike | None] | None = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
        progress: bool | None = None,
        comm: "Comm | None" = None,
        local: bool = False,
        costs: bool = False,
        batch_size: int | None = None,
        class_weight: ClassWeight = None,
        callback: Callable[[pd.Series], object] | None = None,
        owned: ArrayLike | None = None,
        min_improvement: float = 0.0,
        decay_after: int = 0,
    ) -> pd.DataFrame:
        """Train from the current weights.

        Args:
            graph: one graph, or a set of graphs merged into one.
            y: a target for each node or, under a readout, each graph. A masked array leaves some unknown. By
                default, those of a `Dataset`.
            train: distinct indices or a boolean mask, of nodes or, under a readout, of graphs. By default, the
                training part of a `Dataset`'s own split, or else all rows with a target outside `validation`.
            validation: rows in the same form. The weights with the lowest loss on them are kept. If neither these
                nor `train` are given, a `Dataset`'s own split gives them.
            epochs: the most passes over the data.
            optimizer: "rprop", "adam" or "sgd". By default it is Rprop, and Adam under dropout or batches, whose
                noise Rprop cannot take.
            learning_rate: by default 0.001 for Rprop (its first step), 0.01 for Adam, and 0.05 ÷ the rows for "sgd".
            loss: a name, which replaces the model's `loss` option, or a function f(outputs) that returns the loss and
                its gradient; `y` is then optional. If f also takes `y`, `rows` or `graph`, it gets the supervised rows.
            weight_decay: λ, which adds λ w to the gradient.
            patience: stop after this many epochs without a better validation loss.
            validate_every: the epochs between validations.
            validation_data: another graph and its y. `validation` then picks rows of that graph.
            checkpoint: a file that is rewritten about once a second.
            resume: go on from the checkpoint, if it exists.
            progress: show a bar on standard error. By default, only on a terminal.
            comm: an mpi4py communicator. Every rank passes the same data and keeps a share of it.
            local: with `comm`, each rank passes only its own graphs, or None if it has none.
            costs: count each epoch's `flops` and `bytes`, and its flops by instruction. The counted kernels give
                the same weights, but are slower, and `seconds` shows that.
            batch_size: update the weights after every so many graphs. Only one batch is in working memory.
            class_weight: "balanced", or a dict of factors on the losses of each class's rows.
            callback: called with each epoch's row of the history, when the model has that epoch's new weights.
                A true result stops training.
            owned: with `local`, for one graph in pieces: the nodes of this rank's piece that it owns. The piece has
                all arcs into those, and its `node_ids` are the numbers in the whole graph.
            decay_after: the epochs to train before the weight decay starts. It would outweigh a gradient that is still
                faint, as that from a distant label is.
            min_improvement: also stop once the last `patience` epochs have lowered the best validation loss by less
                than this share of it.

        Returns:
            The history. Row k describes the weights before update k: `epoch`, `loss`, `penalty`, the steps `itf` and
                `itb`, `t_r`, `converged` and `seconds`. Validation adds `validation_loss`, and `validation_accuracy` or
                `validation_rmse`.

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> history = GNN().fit(graph, y=[-1.0, 1.0, 0.0], epochs=50)
            >>> len(history), bool(history["loss"].iloc[-1] < 0.01)
            (50, True)
        """
        ranks = ONE_PROCESS if comm is None else MpiCommunicator(comm)
        with ranks.aborting_on_error(), ranks.sharing_errors():
            given = locals()
            settings = Settings(**{each.name: given[each.name] for each in fields(Settings)})
            request = Request(
                self._snapshot,
                graph,
                y,
                train,
                validation,
                validation_data,
                settings=settings,
                checkpoint=checkpoint,
                resume=resume,
                progress=progress,
                costs=costs,
                callback=callback,
                notes_rows=True,
            ).with_loss(loss)
        if comm is None and owned is None:
            return fit(request, self._keep)
        return fit(request, self._keep, AmongRanks(ranks, local, owned))

    def gradient(self, graph: Graph | Dataset, y: ArrayLike, train: ArrayLike | None = None) -> GradientResult:
        """Run one epoch from a cold start, without an update. A new model gets its initial weights.

        `y` and `train` are as in `fit`.

        Returns:
            The states, the outputs, the loss and the penalty, and the gradient, which is named like the weights.

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> GNN().gradient(graph, y=[-1.0, 1.0, 0.0]).gradient["output.W1"].shape
            (1, 16)
        """
        problem = Problem.supervised(with_encoding(self._snapshot, graph), graph, y, train)
        result = gradients.gradient(problem)
        self._keep(problem.result(problem.weights()))
        return result

    def states(self, graph: Graph | Dataset) -> np.ndarray:
        """Find the fixed point from a cold start. A new model uses its initial weights.

        Returns:
            The states, of shape (N, state_dim).

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> GNN(state_dim=4).states(graph).shape
            (3, 4)
        """
        return prediction.states(self._snapshot, graph)

    def vjp(self, graph: Graph | Dataset) -> tuple[np.ndarray, Pullback]:
        """Compute the raw outputs from a cold start, and the means to differentiate any function of them.

        A new model gets its initial weights.

        Returns:
            The outputs, of shape (N, outputs) or, under a readout, (graphs, outputs); and a function `pullback`.
                `pullback(cotangent)` is the gradient of Σ cotangent × outputs, as a dict named like the weights plus
                "node_labels" and "arc_labels". `pullback(cotangent, penalty=True)` adds β ∂p/∂w to the weights'
                entries.

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> outputs, pullback = GNN(outputs=2).vjp(graph)
            >>> pullback(2 * outputs)["node_labels"].shape  # the gradient of Σ outputs² at the labels
            (3, 1)
        """
        problem = Problem.unsupervised(with_encoding(self._snapshot, graph), graph)
        pullback = Pullback(problem, given_labels=graph.node_label_dim if isinstance(graph, Graph) else None)
        self._keep(problem.result(problem.weights()))
        return pullback.outputs, pullback

    def predict(self, graph: Graph | Dataset) -> np.ndarray:
        """Predict from a cold start.

        Returns:
            A value or a class for each node or, under a readout, each graph, in the form of the `y` of training.

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> model = GNN()
            >>> history = model.fit(graph, ["a", "b", "b"], epochs=50)
            >>> model.predict(graph).tolist()
            ['a', 'b', 'b']
        """
        head, outputs = prediction.outputs(self._snapshot, graph)
        return head.decode(outputs)

    def predict_proba(self, graph: Graph | Dataset) -> np.ndarray:
        """Predict the probability of each class from a cold start.

        Returns:
            An array with a row for each node or, under a readout, each graph, and a column for each of `classes`.

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> model = GNN()
            >>> history = model.fit(graph, ["a", "b", "b"], epochs=50)
            >>> model.predict_proba(graph).round().tolist()
            [[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]]
        """
        head, outputs = prediction.outputs(self._snapshot, graph)
        return head.probabilities(outputs)

    def diagnose(self, graph: Graph | Dataset) -> diagnosis.Diagnosis:
        """Explain convergence on a graph. A new model is diagnosed with its initial weights.

        Returns:
            The norm and the spectral radius of the Jacobian, the nodes at which contraction is weakest, and how far
                the states at which FORWARD stopped are from the fixed point.

        Examples:
            >>> graph = Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0])
            >>> str(GNN().diagnose(graph).status)
            'converged'
        """
        return diagnosis.diagnose(Problem.unsupervised(self._snapshot, graph).bind())

    def save(self, path: PathLike) -> None:
        """Write the options, weights, classes and column encoding to one file, atomically. `load` has an example."""
        save_model(self._snapshot, path)


def snapshot_of(model: GNN) -> Snapshot:
    """What a model is now, for the other packages of this project."""
    if not isinstance(model, GNN):
        raise InputError(f"model must be a GNN; got {type(model).__name__}")
    return model._snapshot


def model_of(snapshot: Snapshot) -> GNN:
    """A `GNN` that is this snapshot."""
    model = GNN.__new__(GNN)
    model._keep(snapshot)
    return model


def load(path: PathLike, **changes: object) -> GNN:
    """Read a model that `GNN.save` wrote. `changes` replace options, as in `GNN.with_options`.

    Examples:
        >>> import os, tempfile
        >>> model = GNN(state_dim=4)
        >>> history = model.fit(Graph([[0], [1]], [1.0, 0.0]), y=[0.0, 1.0], epochs=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(os.path.join(folder, "model.gnn"))
        ...     load(os.path.join(folder, "model.gnn"), max_iter=100)
        GNN(state_dim=4, max_iter=100)
    """
    return model_of(load_model(path).with_options(changes))
