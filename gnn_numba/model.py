"""The public model."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from gnn_numba import diagnosis, epoch, storage
from gnn_numba.architecture import Architecture, Weights, checked_weights
from gnn_numba.checkpoint import Checkpoint
from gnn_numba.encoding import Encoding
from gnn_numba.epoch import Loop, Status
from gnn_numba.errors import ConvergenceError, ConvergenceWarning, InputError, MemoryLimitError
from gnn_numba.graph import Graph
from gnn_numba.kernels.layout import LOSS, OFFENDERS, PENALTY, TOTALS
from gnn_numba.options import Options
from gnn_numba.problem import Learned, Part, Problem, checked
from gnn_numba.targets import Head, Supervision
from gnn_numba.team import ALONE, MpiTeam, Team
from gnn_numba.training import Settings, Trainer


@dataclass(frozen=True)
class GradientResult:
    """One epoch from a cold start. `gradient` is that of loss + penalty_weight × penalty."""

    states: np.ndarray
    outputs: np.ndarray
    loss: float
    penalty: float
    t_r: int
    itf: int
    itb: int
    gradient: Weights
    forward_status: Status
    backward_status: Status

    @property
    def converged(self) -> bool:
        return self.forward_status == self.backward_status == Status.CONVERGED


class GNN:
    """The graph neural network of Scarselli et al. (2009): states are the fixed point of x = F(x, l).

    The options are the fields of `gnn_numba.options.Options`, and docs/python.md describes each:
    kind, state_dim, hidden, output_hidden, state_activation, aggregation, task, mu, penalty_weight,
    max_neighbours, readout, tol, max_iter, dtype, schedule, backend, seed, loss.
    """

    def __init__(self, kind: str = "nonlinear", **options: Any) -> None:
        self.options = Options.from_keywords({"kind": kind, **options})
        self.encoding: Encoding | None = None
        """How a file's columns became labels, for a model that was trained on a `Dataset`."""
        self._learned = Learned()

    def __repr__(self) -> str:
        usual = asdict(Options())
        changed = [f"{name}={value!r}" for name, value in asdict(self.options).items() if value != usual[name]]
        return f"GNN({', '.join(changed)})"

    def with_options(self, **changes: Any) -> "GNN":
        """A copy with the same weights and some other options, such as `backend`, `dtype` or `max_iter`."""
        model, learned = GNN(**asdict(self.options) | changes), self._learned
        model.encoding = self.encoding
        architecture = learned.architecture and replace(learned.architecture, options=model.options)
        if architecture and architecture.slots and model.options.max_neighbours not in (None, architecture.slots):
            raise InputError(f"these weights are for max_neighbours={architecture.slots}; train a new model for more")
        head = learned.head
        if head is not None and head.classes is not None:
            head = replace(head, softmax=model.options.loss != "squared")
        model._learned = Learned(None, architecture, head)
        if learned.weights is not None:
            model.set_weights(learned.weights)
        return model

    @property
    def classes(self) -> np.ndarray | None:
        """The classes, in the order of the columns of `predict_proba`; None for regression."""
        head = self._learned.head
        return None if head is None or head.classes is None else head.classes.copy()

    def get_weights(self) -> Weights:
        """Copies of the weights, named `transition.W0`, `transition.b0`, ..., `output.W0`, ..."""
        if self._learned.weights is None:
            raise InputError("the model has no weights yet: call fit, gradient or set_weights first")
        return {name: array.copy() for name, array in self._learned.weights.items()}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Replace some weights, or give a new model all of them."""
        new = checked_weights(self.options, weights, self._learned.weights)
        if self._learned.architecture is not None:
            self._learned.architecture.check(new)
        self._learned = replace(self._learned, weights=new)

    def fit(
        self,
        graph: Graph | None,
        y: Any,
        train: Any = None,
        validation: Any = None,
        epochs: int = 500,
        optimizer: str = "rprop",
        learning_rate: float | None = None,
        *,
        loss: str | None = None,
        weight_decay: float = 0.0,
        patience: int | None = None,
        validate_every: int = 1,
        validation_data: tuple[Graph | None, Any] | None = None,
        checkpoint: storage.PathLike | None = None,
        resume: bool = False,
        progress: bool | None = None,
        comm: Any = None,
        local: bool = False,
    ) -> pd.DataFrame:
        """Train from the current weights, and return the history with a row for each epoch.

        Args:
            train, validation: distinct indices or a boolean mask, of nodes or, under a readout, of graphs.
                `train` defaults to all rows outside `validation`. With validation the best weights are kept.
            loss: replaces the model's `loss` option.
            weight_decay: λ, which adds λ w to the gradient.
            patience: stop after this many epochs without a better validation loss.
            validation_data: another graph and its y. `validation` then picks rows of that graph.
            checkpoint: a file that is rewritten about once a second; `resume` goes on from it if it exists.
            progress: show a bar on standard error. By default, only on a terminal.
            comm: an mpi4py communicator. Every rank passes the same data and keeps a share of its graphs,
                or with `local` passes only its own graphs (None if it has none).
        """
        team = ALONE if comm is None else MpiTeam(comm)
        with team.or_abort(), team.own_cores():
            with team.together():
                settings = Settings(epochs, optimizer, learning_rate, weight_decay, patience, validate_every)
                if resume and checkpoint is None:
                    raise InputError("resume=True needs checkpoint=, the file to go on from")
                model = self if loss is None else self.with_options(loss=loss)
                parts = model._parts(graph, y, train, validation, validation_data, team.size > 1 and local)
                if patience is not None and len(parts) == 1:
                    raise InputError("patience needs validation rows or validation_data to watch")
            problem = Problem(model.options, model._learned, parts, team)
            trainer, saver = _prepare(problem, settings, checkpoint, resume, local)
            self.options = model.options
            hidden = True if team.rank or progress is False else None if progress is None else False
            try:
                with tqdm(total=epochs, initial=len(trainer.history), unit="epoch", disable=hidden, leave=False) as bar:
                    while not trainer.done:
                        trainer.step()
                        if saver is not None:
                            saver.save_if_due()
                        if not bar.disable:
                            bar.set_postfix_str(f"loss {trainer.history[-1][1]:.4g}", refresh=False)
                            bar.update()
            finally:  # also after Ctrl-C
                self._learned = problem.learned(trainer.weights())
        trainer.report()
        table = np.array(trainer.history, float).reshape(-1, len(trainer.columns))
        return pd.DataFrame({name: table[:, k].astype(kind) for k, (name, kind) in enumerate(trainer.columns.items())})

    def _parts(self, graph: Any, y: Any, train: Any, validation: Any, other: Any, may_be_empty: bool) -> list[Part]:
        def part(graph: Any, y: Any, rows: Any, name: str) -> Part:
            if graph is None and may_be_empty:
                return Part(Graph([], np.zeros((0, 0))), Supervision(np.zeros(0, np.int32), np.zeros(0)))
            return Part.of(self.options, graph, y, rows, name)

        if other is not None:
            if not isinstance(other, tuple | list) or len(other) != 2:
                raise InputError("validation_data must be a pair (graph, y)")
            return [part(graph, y, train, "train"), part(other[0], other[1], validation, "validation")]
        if validation is None:
            return [part(graph, y, train, "train")]
        held_out = part(graph, y, validation, "validation")
        if train is None and held_out.supervision is not None:
            train = np.ones(held_out.graph.num_graphs if self.options.readout else held_out.graph.num_nodes, bool)
            train[held_out.supervision.rows] = False
        return [part(graph, y, train, "train"), held_out]

    def gradient(self, graph: Graph, y: Any, train: Any = None) -> GradientResult:
        """One epoch from a cold start, without an update. A new model gets its initial weights."""
        problem = Problem(self.options, self._learned, [Part.of(self.options, graph, y, train, "train")])
        (ops,) = problem.bind()
        self._learned = problem.learned(ops.device.host(ops.work.weights))
        ahead = epoch.forward(ops)
        back, sums = epoch.backward(ops)
        gradient = problem.architecture.unflatten(sums)
        loss, penalty, t_r = sums[-TOTALS:][[LOSS, PENALTY, OFFENDERS]].tolist()
        finite = np.isfinite(sums).all() and all(np.isfinite(array).all() for array in gradient.values())
        self._warn_unless_settled(ops, {"FORWARD": ahead, "BACKWARD": back}, bool(finite))
        states, outputs = ops.device.host(ops.x.value), ops.device.host(ops.outputs)
        return GradientResult(
            states, outputs, loss, penalty, int(t_r), ahead.steps, back.steps, gradient, ahead.status, back.status
        )

    def _warn_unless_settled(self, ops: Any, loops: dict[str, Loop], finite: bool) -> None:
        stalled = [name for name, loop in loops.items() if loop.status == Status.STEP_LIMIT and self.options.tol > 0]
        broken = [name for name, loop in loops.items() if loop.status == Status.NON_FINITE]
        messages = [diagnosis.step_limit_message(name, ops) for name in stalled[:1]]
        if broken or not finite:
            messages.append(
                f"{(*broken, 'The loss or its gradient')[0]} reached a non-finite value. {diagnosis.NON_FINITE_ADVICE}"
            )
        if messages:
            warnings.warn(". ".join(messages), ConvergenceWarning, stacklevel=3)

    def _outputs(self, graph: Graph) -> tuple[Head, np.ndarray]:
        self.get_weights()
        parts = [Part(checked(graph, self.options))]
        problem = Problem(self.options, self._learned, parts, training=False)
        (ops,) = problem.bind()
        loop, outputs = epoch.forward(ops), ops.device.host(ops.outputs)
        if loop.status == Status.NON_FINITE or not np.isfinite(outputs).all():
            raise ConvergenceError(
                f"FORWARD reached a non-finite value in step {loop.steps}. {diagnosis.NON_FINITE_ADVICE}"
            )
        if loop.status == Status.STEP_LIMIT and self.options.tol > 0:
            try:  # the explanation needs A, which prediction has no buffer for
                (ops,) = Problem(self.options, self._learned, parts).bind()
                self._warn_unless_settled(ops, {"FORWARD": epoch.forward(ops)}, True)
            except MemoryLimitError:
                warnings.warn("FORWARD reached the step limit: raise max_iter", ConvergenceWarning, stacklevel=3)
        return problem.head, outputs

    def predict(self, graph: Graph) -> np.ndarray:
        """Values or classes from a cold start, for each node or, under a readout, each graph."""
        head, outputs = self._outputs(graph)
        return head.decode(outputs)

    def predict_proba(self, graph: Graph) -> np.ndarray:
        """Class probabilities, with a column for each of `classes`."""
        head, outputs = self._outputs(graph)
        return head.probabilities(outputs)

    def diagnose(self, graph: Graph) -> diagnosis.Diagnosis:
        """Explain convergence on this graph. A new model is diagnosed with its initial weights."""
        (ops,) = Problem(self.options, self._learned, [Part(checked(graph, self.options))]).bind()
        return diagnosis.diagnose(ops)

    def save(self, path: storage.PathLike) -> None:
        """Write the options, weights, classes and column encoding to one file, atomically."""
        arrays, sizes, head = self.get_weights(), self._learned.architecture, self._learned.head
        if head is not None and head.classes is not None:
            arrays["classes"] = head.classes
        header = {
            "options": asdict(self.options),
            "sizes": sizes
            and {name: getattr(sizes, name) for name in ("node_label_dim", "arc_label_dim", "outputs", "slots")},
            "head": head and {"outputs": head.outputs, "flat": head.flat, "softmax": head.softmax},
            "encoding": self.encoding and self.encoding.to_json(),
        }
        storage.write(path, "model", header, arrays)


def _prepare(
    problem: Problem, settings: Settings, path: Any, resume: bool, local: bool
) -> tuple[Trainer, Checkpoint | None]:
    team: Team = problem.team
    data = team.share(
        (problem.fingerprint() if path is not None or team.size > 1 else "", problem.parts[0].graph.num_nodes)
    )
    agreed = team.share((settings, path is None, resume, local))
    with team.together():
        if len(set(agreed)) > 1:
            raise InputError("all ranks must pass the same training settings to fit")
        if team.size > 1 and not local:
            if len(set(data)) > 1:
                raise InputError("the ranks were given different data; if each has its own graphs, pass local=True")
            problem.keep_own_share()
            data = data[:1]
        ops, *checker = problem.bind()
    trainer = Trainer(ops, settings, checker[0] if checker else None, problem.head.classes is not None, team)
    if path is None:
        return trainer, None
    positions = problem.positions
    if positions is None:
        positions = sum(nodes for _, nodes in data[: team.rank]) + np.arange(ops.job.nodes)
    saver = Checkpoint(path, trainer, " ".join(digest for digest, _ in data), positions)
    with team.together():
        if resume:
            saver.restore()
    return trainer, saver


def load(path: storage.PathLike, **changes: Any) -> GNN:
    """Read a model that `GNN.save` wrote. `changes` replace options, as in `GNN.with_options`."""
    with storage.reading(path, "model") as (header, arrays):
        model, classes = GNN(**header["options"]), arrays.pop("classes", None)
        sizes = header["sizes"] and Architecture(model.options, **header["sizes"])
        model._learned = Learned(None, sizes, header["head"] and Head(classes=classes, **header["head"]))
        model.set_weights(arrays)
        if header["encoding"] is not None:
            model.encoding = Encoding.from_json(header["encoding"])
    return model.with_options(**changes) if changes else model
