"""The graph neural network of Scarselli et al. (2009) in plain NumPy: the paper's Table I, with both loops in view.

Read this file first. The kernels compute the same figures faster, and the tests check them against it. It needs only
NumPy, so a copy of it runs a saved model anywhere. Comments name the rows of the complexity table, Table 5.2.

An arc u→n carries information from node u to node n. There are N nodes and E arcs. Node n has a label l_n and a state
x_n of size s, and arc a has a label l_a. The states are the fixed point of x = F(x, l), and the outputs are G(x, l).
"""

import json
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Model", "gradient", "load", "outputs"]
Array = np.ndarray
Weights = dict[str, Array]


@dataclass
class Model:
    """The arguments of `GNN` by name, and the weights: `transition.W0`, `transition.b0`, ..., `output.W0`, ...

    Examples:
        >>> from gnn_numba import GNN
        >>> weights = {"transition.W0": np.array([[0.5, 0, 1]]), "transition.b0": np.zeros(1)}  # h = x_u / 2 + l_u
        >>> weights |= {"output.W0": np.array([[1.0, 0]]), "output.b0": np.zeros(1)}  # g = x_n
        >>> model = Model(vars(GNN(state_dim=1, hidden=(), output_hidden=()).options), weights)
        >>> outputs(model, edge_index=[[0, 1], [1, 2]], node_labels=[4, 1, 0]).tolist()  # on the chain 0→1→2
        [[0.0], [4.0], [3.0]]
    """

    options: dict[str, Any]
    weights: Weights


class Graph(NamedTuple):
    """Arc a goes from node u[a] to node n[a]."""

    u: Array
    n: Array
    l_node: Array  # (N, node label size)
    l_arc: Array  # (E, arc label size)
    graph_index: Array  # in a set of graphs, the one that each node belongs to


def sum_by(index: Array, rows: Array, count: int) -> Array:
    """Row k of the result is the sum of the rows whose index is k."""
    sums = np.zeros((count, *rows.shape[1:]))
    np.add.at(sums, index, rows)
    return sums


class Network:
    """A multilayer perceptron with tanh hidden layers. It runs on all rows of its inputs at once."""

    def __init__(self, weights: Weights, name: str, ends_in_tanh: bool = False) -> None:
        self.name = name
        self.depth = sum(key.startswith(f"{name}.W") for key in weights)
        self.W = [weights[f"{name}.W{k}"] for k in range(self.depth)]
        self.b = [weights[f"{name}.b{k}"] for k in range(self.depth)]
        self.has_tanh = [k < self.depth - 1 or ends_in_tanh for k in range(self.depth)]

    def layers(self, inputs: Array) -> tuple[list[Array], list[Array]]:
        """FP: the inputs and each layer's activations, and each layer's slopes (tanh′, or 1)."""
        activations, slopes = [inputs], []
        for W, b, has_tanh in zip(self.W, self.b, self.has_tanh, strict=True):
            value = activations[-1] @ W.T + b
            activations.append(np.tanh(value) if has_tanh else value)
            slopes.append(1 - activations[-1] ** 2 if has_tanh else np.ones_like(value))
        return activations, slopes

    def __call__(self, inputs: Array) -> Array:
        return self.layers(inputs)[0][-1]

    def backpropagate(self, inputs: Array, delta: Array) -> tuple[Array, Weights]:
        """BP: from the gradient at the outputs to those at the inputs and at the weights."""
        activations, slopes = self.layers(inputs)
        found = {}
        for k in reversed(range(self.depth)):
            delta = delta * slopes[k]
            found[f"{self.name}.W{k}"] = delta.T @ activations[k]
            found[f"{self.name}.b{k}"] = delta.sum(0)
            delta = delta @ self.W[k]
        return delta, found

    def jacobians(self, inputs: Array, columns: Array) -> list[Array]:
        """∂layer/∂inputs[columns] for the inputs and for each layer, as (rows, units, columns)."""
        selection = np.arange(inputs.shape[1])[:, None] == columns
        found = [np.broadcast_to(selection, (len(inputs), *selection.shape))]
        for W, slope in zip(self.W, self.layers(inputs)[1], strict=True):
            found.append(slope[:, :, None] * (W @ found[-1]))
        return found

    def backpropagate_jacobian(self, inputs: Array, columns: Array, delta_J: Array) -> Weights:
        """From the gradient at the last of `jacobians` to that at the weights, which act on it also through tanh′."""
        activations, slopes = self.layers(inputs)
        J = self.jacobians(inputs, columns)
        delta = np.zeros_like(activations[-1])
        found = {}
        for k in reversed(range(self.depth)):
            delta = delta * slopes[k]
            if self.has_tanh[k]:  # tanh″ = −2 tanh tanh′
                delta -= 2 * activations[k + 1] * (delta_J * J[k + 1]).sum(2)
            delta_J = delta_J * slopes[k][:, :, None]
            found[f"{self.name}.W{k}"] = delta.T @ activations[k] + np.einsum("ric,rjc->ij", delta_J, J[k])
            found[f"{self.name}.b{k}"] = delta.sum(0)
            delta = delta @ self.W[k]
            delta_J = self.W[k].T @ delta_J
        return found


# The three models. Each has F, its Jacobian A with an s×s block A_a = ∂x_n/∂x_u for each arc, and d = z ∂F/∂w.
# The `state_network` is the one whose outputs are states.


class Nonlinear:
    """x_n = Σ_{u→n} h([x_u, l_n, l_u, l_a]), or the mean in place of the sum."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self.graph = graph
        self.h = self.state_network = Network(model.weights, "transition", model.options["state_activation"] == "tanh")
        self.state_columns = np.arange(model.options["state_dim"])
        self.share = np.ones((len(graph.n), 1))
        if model.options["aggregation"] == "mean":
            self.share /= np.bincount(graph.n)[graph.n, None]

    def inputs(self, x: Array) -> Array:
        u, n, l_node, l_arc, _ = self.graph
        return np.hstack([x[u], l_node[n], l_node[u], l_arc])

    def __call__(self, x: Array) -> Array:
        return sum_by(self.graph.n, self.share * self.h(self.inputs(x)), len(x))

    def jacobian(self, x: Array) -> Array:
        return self.share[:, None] * self.h.jacobians(self.inputs(x), self.state_columns)[-1]

    def weight_gradient(self, x: Array, z: Array) -> Weights:
        return self.h.backpropagate(self.inputs(x), self.share * z[self.graph.n])[1]

    def penalty_gradient(self, x: Array, dp_dA: Array) -> Weights:
        return self.h.backpropagate_jacobian(self.inputs(x), self.state_columns, self.share[:, None] * dp_dA)


class Linear:
    """x_n = Σ_{u→n} A_a x_u + ρ(l_n), with A_a = μ / (s outdegree(u)) φ([l_n, l_u, l_a])."""

    def __init__(self, model: Model, graph: Graph) -> None:
        u, n, l_node, l_arc, _ = self.graph = graph
        s = model.options["state_dim"]
        self.phi = Network(model.weights, "transition", ends_in_tanh=True)
        self.rho = self.state_network = Network(model.weights, "forcing")
        self.inputs = np.hstack([l_node[n], l_node[u], l_arc])
        self.scale = model.options["mu"] / (s * np.bincount(u)[u, None])  # so that ‖A‖₁ ≤ μ for any weights
        self.A = (self.scale * self.phi(self.inputs)).reshape(-1, s, s)  # Table 5.2: linear_setup
        self.forcing = self.rho(l_node)

    def __call__(self, x: Array) -> Array:
        return sum_by(self.graph.n, np.einsum("aij,aj->ai", self.A, x[self.graph.u]), len(x)) + self.forcing

    def jacobian(self, x: Array) -> Array:
        return self.A

    def weight_gradient(self, x: Array, z: Array) -> Weights:
        delta_A = np.einsum("ai,aj->aij", z[self.graph.n], x[self.graph.u])
        of_phi = self.phi.backpropagate(self.inputs, self.scale * delta_A.reshape(-1, x.shape[1] ** 2))[1]
        of_rho = self.rho.backpropagate(self.graph.l_node, z)[1]
        return of_phi | of_rho


class Positional:
    """x_n = f([l_n, slot_1 … slot_M]), with slot = [x_u, l_u, l_a] for each arc into n, and zeros in the others."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self.graph = graph
        self.f = self.state_network = Network(model.weights, "transition", model.options["state_activation"] == "tanh")
        self.s = model.options["state_dim"]
        label_size = graph.l_node.shape[1]
        self.slot_size = self.s + label_size + graph.l_arc.shape[1]
        self.M = (self.f.W[0].shape[1] - label_size) // self.slot_size
        by_target = np.argsort(graph.n, kind="stable")
        self.slot = np.empty_like(graph.n)  # each arc's rank among those into its target
        self.slot[by_target] = np.arange(len(graph.n)) - np.searchsorted(graph.n[by_target], graph.n[by_target])
        if self.slot.max(initial=0) >= self.M:
            raise ValueError(f"node {graph.n[self.slot.argmax()]} has more neighbours than the model's {self.M} slots")
        self.state_columns = (label_size + self.slot_size * np.arange(self.M)[:, None] + np.arange(self.s)).ravel()

    def inputs(self, x: Array) -> Array:
        u, n, l_node, l_arc, _ = self.graph
        slots = np.zeros((len(x), self.M, self.slot_size))
        slots[n, self.slot] = np.hstack([x[u], l_node[u], l_arc])
        return np.hstack([l_node, slots.reshape(len(x), -1)])

    def __call__(self, x: Array) -> Array:
        return self.f(self.inputs(x))

    def jacobian(self, x: Array) -> Array:
        by_slot = self.f.jacobians(self.inputs(x), self.state_columns)[-1].reshape(len(x), self.s, self.M, self.s)
        return by_slot[self.graph.n, :, self.slot]

    def weight_gradient(self, x: Array, z: Array) -> Weights:
        return self.f.backpropagate(self.inputs(x), z)[1]

    def penalty_gradient(self, x: Array, dp_dA: Array) -> Weights:
        by_slot = np.zeros((len(x), self.s, self.M, self.s))
        by_slot[self.graph.n, :, self.slot] = dp_dA
        return self.f.backpropagate_jacobian(self.inputs(x), self.state_columns, by_slot.reshape(len(x), self.s, -1))


Transition = Nonlinear | Linear | Positional
KINDS: dict[str, type[Transition]] = {"nonlinear": Nonlinear, "linear": Linear, "positional": Positional}


class Output:
    """o_n = g([x_n, l_n]). Under a readout, a graph's output is the sum, the mean or the first of its nodes'."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self.graph = graph
        self.g = Network(model.weights, "output")
        self.activation = model.options.get("output_activation", "linear")
        readout = model.options["readout"]
        self.row = graph.graph_index if readout else np.arange(len(graph.l_node))  # the output that a node adds to
        self.share = np.ones((len(self.row), 1))
        if readout == "mean":
            self.share /= np.bincount(self.row)[self.row, None]
        if readout == "first":
            self.share[:] = 0
            self.share[np.unique(self.row, return_index=True)[1]] = 1

    def __call__(self, x: Array) -> Array:
        o = sum_by(self.row, self.share * self.g(np.hstack([x, self.graph.l_node])), self.row.max() + 1)
        return {"linear": o, "tanh": np.tanh(o), "sigmoid": (1 + np.tanh(o / 2)) / 2}[self.activation]

    def backpropagate(self, x: Array, o: Array, de_do: Array) -> tuple[Array, Weights]:
        """b = ∂e/∂o ∂G/∂x and c = ∂e/∂o ∂G/∂w"""
        slope = {"linear": 1, "tanh": 1 - o**2, "sigmoid": o * (1 - o)}[self.activation]
        at_inputs, c = self.g.backpropagate(np.hstack([x, self.graph.l_node]), self.share * (de_do * slope)[self.row])
        return at_inputs[:, : x.shape[1]], c


# The learning algorithm


def iterates(step: Callable[[Array], Array], start: Array, floor: float, options: dict[str, Any]) -> Iterator[Array]:
    """Repeat a step until every node is within `tol` of its own size. Smaller nodes count as of size `floor`.

    The paper stops at a change of `tol`. But a slow loop is then still many such steps from its fixed point, so here
    `tol` is divided by a horizon: the steps so far, and at least 250.
    """
    tol, value = options["tol"], start
    most_steps = options["max_iter"] or (100_000 if tol > 0 else 50)
    for steps in range(1, most_steps + 1):
        previous, value = value, step(value)
        yield value
        change = np.abs(value - previous).max(1)
        size = np.abs(value).max(1)
        share = max(tol / max(steps, 250), 1e-15)  # float64 has no more digits
        if tol > 0 and (change <= share * np.maximum(size, min(32 * floor, size.max()))).all():
            return
    if tol > 0 and options["max_iter"] is None:
        raise FloatingPointError(f"a loop reached no fixed point in {most_steps:,} steps")
    if tol > 0:
        warnings.warn(f"a loop did not converge in max_iter={most_steps} steps", RuntimeWarning, stacklevel=5)


def last(values: Iterator[Array]) -> Array:
    """The last value. No other is kept, so memory does not grow with the number of steps."""
    return deque(values, maxlen=1).pop()


def forward(model: Model, graph: Graph, F: Transition) -> Iterator[Array]:
    """FORWARD: repeat x ← F(x, l) from zero. The last x is the states."""
    net = F.state_network
    unit = max(np.abs(net.W[-1]).max(initial=0), np.abs(net.b[-1]).max())  # the size of state that the weights suggest
    floor = (min(unit, 1) if net.has_tanh[-1] else unit) / 8
    x = np.zeros((len(graph.l_node), model.options["state_dim"]))
    return iterates(F, x, floor, model.options)  # Table 5.2: transition, it_f times


def times(z: Array, A: Array, graph: Graph) -> Array:
    """z A"""
    return sum_by(graph.u, np.einsum("ai,aij->aj", z[graph.n], A), len(z))


def backward(model: Model, graph: Graph, F: Transition, x: Array, y: Array) -> Weights:
    """BACKWARD: the gradient of e + β p at the states x, where e = Σ (o − y)²."""
    options = model.options
    G = Output(model, graph)
    o = G(x)  # Table 5.2: output
    A = F.jacobian(x)  # Table 5.2: jacobian
    de_do = 2 * (o - y.reshape(o.shape))  # Table 5.2: loss_gradient
    b, c = G.backpropagate(x, o, de_do)  # Table 5.2: output_state_gradient and output_weight_gradient
    if options.get("backward") == "unrolled":
        d = through_time(model, graph, F, b)
    else:
        sizes = np.abs(b).max(1)
        floor = sizes[sizes > 0].min(initial=sizes.max())
        stop = {"tol": 0, "max_iter": options["backward_steps"]} if options.get("backward_steps") else options
        z = last(iterates(lambda z: times(z, A, graph) + b, 0 * b, floor, stop))  # Table 5.2: adjoint, it_b times
        d = F.weight_gradient(x, z)  # Table 5.2: transition_weight_gradient
    if not isinstance(F, Linear):
        # The penalty keeps F a contraction: p = Σ max(0, c_uj − μ)², where c_uj is the norm of a column of A.
        column_norms = sum_by(graph.u, np.abs(A).sum(1), len(x))
        excess = np.maximum(column_norms - options["mu"], 0)
        dp_dw = F.penalty_gradient(x, 2 * excess[graph.u, None] * np.sign(A))  # Table 5.2: penalty_gradient
        d = {name: d[name] + options["penalty_weight"] * dp_dw[name] for name in d}
    return {name: (c | d)[name] for name in model.weights}


def through_time(model: Model, graph: Graph, F: Transition, b: Array) -> Weights:
    """d without the paper's idea: keep the states that each step of FORWARD read, and go back through all of them."""
    inputs = [0 * b, *forward(model, graph, F)][:-1]
    z, terms = b, []
    for x in reversed(inputs):
        terms.append(F.weight_gradient(x, z))
        z = times(z, F.jacobian(x), graph)
    return {name: np.sum([term[name] for term in terms], axis=0) for name in terms[0]}


def main(model: Model, graph: Graph, y: Array, epochs: int, learning_rate: float) -> None:
    """MAIN: gradient descent, which changes the model's weights."""
    for _ in range(epochs):
        F = KINDS[model.options["kind"]](model, graph)
        x = last(forward(model, graph, F))
        slopes = backward(model, graph, F, x, y)
        model.weights = {name: w - learning_rate * slopes[name] for name, w in model.weights.items()}


# Using a saved model


def load(path: str | os.PathLike[str]) -> Model:
    """The options and weights in a file that `GNN.save` or `gnn-numba train --out` wrote.

    Examples:
        >>> load("tests/fixtures/release-0.2/values.gnn").weights["output.W0"].shape
        (2, 4)
    """
    with np.load(path, allow_pickle=False) as file:
        header = json.loads(file["header"].tobytes())
        if header["format"] != "gnn-numba model" or header["version"] > 4:
            raise ValueError(f"{path} is a {header['format']} of version {header['version']}, which this cannot read")
        return Model(header["options"], {name: file[name].astype(float) for name in file.files if "." in name})


def make_graph(
    edge_index: ArrayLike, node_labels: ArrayLike, arc_labels: ArrayLike | None, graph_index: ArrayLike | None
) -> Graph:
    """A graph from arrays that are shaped as for `gnn_numba.Graph`."""
    u, n = np.asarray(edge_index, int) if np.size(edge_index) else np.zeros((2, 0), int)
    l_node = np.column_stack([np.asarray(node_labels, float)])
    l_arc = np.zeros((len(u), 0)) if arc_labels is None else np.column_stack([np.asarray(arc_labels, float)])
    index = np.zeros(len(l_node), int) if graph_index is None else np.asarray(graph_index, int)
    if not all(((ends >= 0) & (ends < len(l_node))).all() for ends in (u, n)):
        raise ValueError(f"edge_index must hold the numbers of nodes, from 0 to {len(l_node) - 1}")
    return Graph(u, n, l_node, l_arc, index)


def outputs(
    model: Model,
    edge_index: ArrayLike,
    node_labels: ArrayLike,
    arc_labels: ArrayLike | None = None,
    graph_index: ArrayLike | None = None,
) -> Array:
    """The raw outputs, as `GNN.vjp` gives them: shape (N, outputs) or, under a readout, (graphs, outputs).

    `edge_index` has shape (2, E), with the sources in row 0. The labels are numbers, as `Dataset.graph` encodes them.

    Examples:
        >>> model = load("tests/fixtures/release-0.2/values.gnn")  # a linear model with a mean readout
        >>> outputs(model, [[0], [1]], node_labels=[[1, 0], [0, 1]], arc_labels=[0.5]).shape
        (1, 2)
    """
    graph = make_graph(edge_index, node_labels, arc_labels, graph_index)
    F = KINDS[model.options["kind"]](model, graph)
    return Output(model, graph)(last(forward(model, graph, F)))


def gradient(
    model: Model,
    edge_index: ArrayLike,
    node_labels: ArrayLike,
    y: ArrayLike,
    arc_labels: ArrayLike | None = None,
    graph_index: ArrayLike | None = None,
) -> Weights:
    """The gradient of the squared loss over all rows plus the penalty, named and shaped like the weights.

    `y` has a target for each entry of `outputs`.

    Examples:
        >>> model = load("tests/fixtures/release-0.2/values.gnn")
        >>> gradient(model, [[0], [1]], [[1, 0], [0, 1]], y=[[1.0, 2.0]], arc_labels=[0.5])["output.W0"].shape
        (2, 4)
    """
    graph = make_graph(edge_index, node_labels, arc_labels, graph_index)
    F = KINDS[model.options["kind"]](model, graph)
    return backward(model, graph, F, last(forward(model, graph, F)), np.asarray(y, float))
