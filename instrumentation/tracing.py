"""What the loops do for their cost: each step's iterate and error, and how far a label's influence reaches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba import GNN, Dataset, Graph, InputError
from gnn_numba._display import Shown
from gnn_numba._memory import check_room
from gnn_numba.engine import epoch
from gnn_numba.engine.limit import limit_of, relative_error
from gnn_numba.engine.loops import Equation
from gnn_numba.errors import option, whole
from gnn_numba.graph import adjacency_matrix
from gnn_numba.model import snapshot_of
from gnn_numba.options import Options
from gnn_numba.training.gradients import Pullback
from gnn_numba.training.own_loss import LossFunction
from gnn_numba.training.prediction import warn_unless_settled
from gnn_numba.training.problem import Problem

from .metering import Accountant
from .profiling import problem_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Trace(Shown):
    """The steps of FORWARD and BACKWARD from a cold start. `trace` returns it.

    Attributes:
        table: A row for each step. `loop` is "forward" or "backward", and `step` counts from 1. `change` is how far
            the step moved the iterate, and `error` how far that then was from the loop's fixed point. Both are largest
            entries, as shares of the fixed point's largest entry; without a fixed point, the error is NaN. `flops`
            are those of the epoch so far.
        states: x after each step, of shape (steps, N, s).
        adjoints: z after each step, of the same form. In an unrolled model it is the sum of the gradients at the
            states of the last steps, which tends to the same limit.

    Examples:
        >>> from gnn_numba import GNN, Graph
        >>> steps = trace(GNN(state_dim=4, tol=0, max_iter=5), Graph([[0, 1], [1, 0]], [1.0, -1.0]), y=[0.0, 1.0])
        >>> steps.states.shape, len(steps.plot().axes)
        ((5, 2, 4), 2)
    """

    table: pd.DataFrame
    states: np.ndarray
    adjoints: np.ndarray

    def _facts(self) -> dict[str, str]:
        last_rows = self.table.groupby("loop", sort=False).tail(1).itertuples()
        return {row.loop.upper(): f"{row.step} steps, to an error of {row.error:.2g}" for row in last_rows}

    def _table(self) -> pd.DataFrame:
        return self.table

    def plot(self) -> "Figure":
        """Draw the error of each loop against its steps, and against the flops so far."""
        from .pages.figures import plot_trace

        return plot_trace(self.table)


class _Log:
    """The iterates of one loop, and the flops up to each."""

    def __init__(self, equation: Equation, accountant: Accountant) -> None:
        self._equation = equation
        self._accountant = accountant
        self.iterates: list[np.ndarray] = []
        self.flops: list[int] = []

    def note_step(self) -> None:
        if len(self.iterates).bit_count() == 1:
            size = 3 * len(self.iterates) * self._equation.value.nbytes
            check_room(size, "the traced steps", f" Set {option('max_iter')}")
        self.iterates.append(self._equation.value.copy())
        self.flops.append(self._accountant.unbooked["flops"])


def _rows(loop: str, iterates: np.ndarray, flops: list[int], limit: np.ndarray | None) -> list[dict[str, object]]:
    size = float(np.abs(iterates[-1] if limit is None else limit).max()) or 1.0
    before = np.zeros_like(iterates[0])
    rows = []
    for k, iterate in enumerate(iterates):
        change = float(np.abs(iterate - before).max()) / size
        error = relative_error(iterate, limit)
        rows.append({"loop": loop, "step": k + 1, "change": change, "error": error, "flops": flops[k]})
        before = iterate
    return rows


def trace(
    model: GNN,
    graph: Graph | Dataset,
    y: ArrayLike | None = None,
    *,
    train: ArrayLike | None = None,
    loss: str | LossFunction | None = None,
) -> Trace:
    """Run both loops from zero with the model's solver, and keep every step. It runs on the CPU, which can count.

    The errors are measured from where further steps end, once only rounding moves the iterate. For z, that is at the
    states at which FORWARD stopped.

    Args:
        model: new or trained. It is left as it is.
        graph: the graph, or the set of graphs.
        y: the targets, as in `GNN.fit`. Without them, or a loss of your own, there is no BACKWARD to trace.
        train: the supervised rows.
        loss: as in `GNN.fit`.

    Returns:
        A `Trace`.

    Examples:
        On a node with an arc to itself, x = x / 2 + 1, so each step halves the error.

        >>> from gnn_numba import GNN, Graph
        >>> model = GNN(state_dim=1, hidden=(), output_hidden=(), tol=0, max_iter=3)
        >>> transition = {"transition.W0": [[0.5, 0, 0]], "transition.b0": [1]}
        >>> model.set_weights(transition | {"output.W0": [[1, 0]], "output.b0": [0]})
        >>> trace(model, Graph([[0], [0]], [0.0])).table["error"].tolist()
        [0.5, 0.25, 0.125]
    """
    snapshot_of(model)  # which refuses what is not a model
    model = model.with_options(backend="cpu")
    has_backward = y is not None or callable(loss)
    if has_backward:
        problem = problem_of(model, graph, y, train, loss)
    elif train is not None or loss is not None:
        raise InputError("train and the name of a loss go with y")
    else:
        problem = Problem.unsupervised(snapshot_of(model), graph)

    options = problem.options
    accountant = Accountant(options.dtype)
    state_bytes = problem.parts[0].graph.num_nodes * options.state_dim * np.dtype(options.dtype).itemsize
    likely_steps = options.fixed_steps + (options.backward_steps or options.fixed_steps)
    bound_model = problem.bind(accountant.device, more_bytes=2 * likely_steps * state_bytes)
    x, z = bound_model.x, bound_model.z
    forward, backward = _Log(x, accountant), _Log(z, accountant)

    with (
        bound_model.parameters.metered_by(accountant),
        x.watched_by(forward.note_step),
        z.watched_by(backward.note_step),
    ):
        loops = {x: epoch.forward(bound_model)}
        if has_backward:
            loops[z] = epoch.backward(bound_model, problem.loss(bound_model.parameters))
    warn_unless_settled(bound_model, loops)

    states = np.array(forward.iterates)
    adjoints = np.array(backward.iterates, states.dtype).reshape(-1, *states.shape[1:])
    backward_rows = []
    if has_backward:
        if options.is_unrolled:
            adjoints = adjoints.cumsum(axis=0)
        bound_model.G.output_state_gradient()  # b and A again, as an unrolled BACKWARD has overwritten them
        bound_model.F.jacobian()
        backward_rows = _rows("backward", adjoints, backward.flops, limit_of(z))
    forward_rows = _rows("forward", states, forward.flops, limit_of(x))
    return Trace(pd.DataFrame(forward_rows + backward_rows), states, adjoints)


_TIGHT = {"float32": 1e-6, "float64": 1e-12}


def _exact_derivative(options: Options) -> dict[str, object]:
    """The options under which a pullback is the derivative of the nodes' outputs, however the model was trained."""
    changes: dict[str, object] = {"readout": None, "backward_steps": None, "solver": "plain"}
    if options.is_unrolled or not options.tol:
        return changes | {"backward": "unrolled"}
    tol = min(options.tol, _TIGHT[options.dtype])
    return changes | {"tol": tol, "max_iter": None}


def _samples(component: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Up to `count` sets of random nodes. Each has one from every component that has any left."""
    shuffled = np.random.default_rng(0).permutation(len(component))
    turn = pd.Series(shuffled).groupby(component[shuffled]).cumcount().to_numpy()
    for k in range(min(count, turn.max() + 1)):
        yield shuffled[turn == k]


def _sizes_of_derivatives(pullback: Pullback, nodes: np.ndarray) -> np.ndarray:
    """For each node u, the Frobenius norm of ∂o_n/∂l_u, where n is the one of `nodes` that u can reach."""
    shape = pullback.outputs.shape
    squares = np.zeros(shape[0])
    for output in range(shape[1]):
        cotangent = np.zeros(shape)
        cotangent[nodes, output] = 1
        squares += np.square(pullback(cotangent)["node_labels"], dtype=float).sum(axis=1)
    return np.sqrt(squares)


def influence(model: GNN, graph: Graph | Dataset, *, samples: int = 200) -> pd.DataFrame:
    """Measure how much the label of a node u moves the output of a node n, against the distance from u to n.

    It is the derivative of the fixed point, to the precision of the model's `dtype`. With `tol=0`, or in an unrolled
    model, it is that of the steps that are taken, and so is 0 beyond them. A readout is left out.

    Args:
        model: new or trained. It is left as it is.
        graph: the graph, or the set of graphs.
        samples: the most nodes n to take from each connected component. Each costs one BACKWARD for each output.

    Returns:
        A row for each number of `hops`: the arcs on a shortest path from u to n. `influence` is the mean Frobenius norm
            of ∂o_n/∂l_u over the `pairs` that were measured at that distance.

    Examples:
        On the chain 0→1→2→3, with x_n = x_u / 2 + l_u and o_n = x_n:

        >>> from gnn_numba import GNN, Graph
        >>> model = GNN(state_dim=1, hidden=(), output_hidden=())
        >>> transition = {"transition.W0": [[0.5, 0, 1]], "transition.b0": [0]}
        >>> model.set_weights(transition | {"output.W0": [[1, 0]], "output.b0": [0]})
        >>> influence(model, Graph([[0, 1, 2], [1, 2, 3]], [1.0, 0.0, 0.0, 0.0]))
           hops  influence  pairs
        0     0       0.00      4
        1     1       1.00      3
        2     2       0.50      2
        3     3       0.25      1
    """
    from scipy.sparse import csgraph

    snapshot = snapshot_of(model)
    count = whole("samples", samples)
    problem = Problem.unsupervised(snapshot.with_options(_exact_derivative(snapshot.options)), graph)
    graph = problem.parts[0].graph
    pullback = Pullback(problem)

    against_the_arcs = adjacency_matrix(graph).T.tocsr()
    component = graph.components()
    component_size = np.bincount(component)[component]
    stands_for = component_size / np.minimum(component_size, count)  # the pairs for which each measured one stands

    sums, weights, pairs = np.zeros((3, graph.num_nodes))
    for nodes in _samples(component, count):
        distance = csgraph.dijkstra(against_the_arcs, indices=nodes, unweighted=True, min_only=True)
        reaches = np.isfinite(distance)
        hops = distance[reaches].astype(int)
        np.add.at(sums, hops, (stands_for * _sizes_of_derivatives(pullback, nodes))[reaches])
        np.add.at(weights, hops, stands_for[reaches])
        np.add.at(pairs, hops, 1)
    (found,) = pairs.nonzero()
    return pd.DataFrame({"hops": found, "influence": sums[found] / weights[found], "pairs": pairs[found].astype(int)})
