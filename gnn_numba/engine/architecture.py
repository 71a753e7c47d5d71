"""The sizes of a model's networks, and its weights as one vector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba._arrays import as_numbers, finite
from gnn_numba.engine.halo import Share
from gnn_numba.engine.kinds import KINDS, Kind, Widths
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.options import Options

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Architecture:
    """The options, and the sizes that the data decides."""

    options: Options
    node_label_dim: int
    arc_label_dim: int
    outputs: int
    slots: int  # M in the positional model, else 0

    @property
    def kind(self) -> Kind:
        return KINDS[self.options.kind]

    @property
    def widths(self) -> Widths:
        return Widths(self.options.state_dim, self.node_label_dim, self.arc_label_dim, self.slots)

    @cached_property
    def sizes(self) -> dict[str, tuple[int, ...]]:
        """The units of each layer of each network, from inputs to outputs."""
        options, networks = self.options, self.kind.networks(self.widths)
        sizes = {net: (inputs, *options.hidden, outputs) for net, (inputs, outputs) in networks.items()}
        return sizes | {"output": (options.state_dim + self.node_label_dim, *options.output_hidden, self.outputs)}

    def tanh_last(self, net: str) -> bool:
        return net == "transition" and self.kind.ends_in_tanh(self.options)

    @cached_property
    def label_runs(self) -> dict[str, tuple[int, int]] | None:
        runs = self.kind.label_runs(self.widths)
        return runs and runs | {"output": (self.options.state_dim, 1)}

    def panel_sizes(self, net: str, sparse: bool) -> tuple[int, ...]:
        """A network's units as a panel holds them: sparse labels are not there."""
        inputs, *rest = self.sizes[net]
        return inputs - (self.label_runs[net][1] * self.node_label_dim if sparse and self.label_runs else 0), *rest

    def panel_rows(self, sparse: bool) -> int:
        """Every layer of the largest network, with room for a row of scales and a padded hidden layer."""
        return max(max(sum(self.panel_sizes(net, sparse)) for net in self.sizes), 2 * self.options.state_dim) + 8

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each named array, in the order of the weight vector."""
        shapes: dict[str, tuple[int, ...]] = {}
        for net, sizes in self.sizes.items():
            for k, (inputs, outputs) in enumerate(pairwise(sizes)):
                shapes |= {f"{net}.W{k}": (outputs, inputs), f"{net}.b{k}": (outputs,)}
        return shapes

    def weight_count(self, net: str = "") -> int:
        """The number of weights of one network, or of all."""
        return sum(span.stop - span.start for name, span in self._spans.items() if name.startswith(net))

    @cached_property
    def _spans(self) -> dict[str, slice]:
        start = 0
        return {name: slice(start, start := start + math.prod(shape)) for name, shape in self.shapes.items()}

    def part(self, vector: np.ndarray, name: str) -> np.ndarray:
        """A view of one named array."""
        return vector[self._spans[name]].reshape(self.shapes[name])

    def last_layer(self, net: str) -> slice:
        """Where the weights and biases of a network's last layer lie in the vector."""
        k = len(self.sizes[net]) - 2
        return slice(self._spans[f"{net}.W{k}"].start, self._spans[f"{net}.b{k}"].stop)

    def layers(self, net: str, sparse: bool) -> np.ndarray:
        """The table that `kernels.layout.Net` describes."""
        sizes, spans = self.panel_sizes(net, sparse), self._spans
        starts = [0] + [spans[f"{net}.W{k}"].start for k in range(len(sizes) - 1)]
        return np.array([(size, sum(sizes[:k]), starts[k]) for k, size in enumerate(sizes)], np.int64)

    def flatten(self, weights: Weights) -> np.ndarray:
        return np.concatenate([weights[name].ravel() for name in self.shapes], dtype=self.options.dtype)

    def unflatten(self, vector: np.ndarray) -> Weights:
        with np.errstate(over="ignore"):
            return {name: self.part(vector, name).astype(self.options.dtype) for name in self.shapes}

    def check(self, weights: Weights) -> None:
        for name, shape in self.shapes.items():
            if weights[name].shape != shape:
                raise InputError(
                    f"{name} has shape {weights[name].shape}, but these options with {self.node_label_dim} node labels "
                    f"and {self.arc_label_dim} arc labels need {shape}"
                )


def checked_weights(options: Options, given: Mapping[str, ArrayLike], current: Weights | None) -> Weights:
    """`current` with the `given` arrays put in. Without current weights, all must be given."""
    template = Architecture(options, 0, 0, 1, 1).shapes
    if not isinstance(given, Mapping):
        raise InputError(f"weights must be a dict of arrays named {', '.join(template)}")
    if unknown := [name for name in given if name not in template]:
        raise InputError(f"unknown weights {unknown[0]!r}; this model has {', '.join(template)}")
    weights = dict(current or {})
    weights |= {name: finite(name, as_numbers(name, value), options.dtype).copy() for name, value in given.items()}
    if missing := [name for name in template if name not in weights]:
        raise InputError(f"weights {', '.join(missing)} are missing; a new model needs all of them")
    last = len(options.output_hidden)
    for name, shape in template.items():
        # The data decides the inputs of each network, and the outputs of g.
        found, wanted = weights[name].shape, list(shape)
        if name.endswith(".W0"):
            wanted[1] = found[1] if len(found) == 2 else -1
        if name in (f"output.W{last}", f"output.b{last}"):
            wanted[0] = max(1, len(weights[f"output.W{last}"]))
        if found != tuple(wanted):
            needed = ", ".join("inputs" if size < 0 else str(size) for size in wanted)
            raise InputError(f"{name} has shape {found}, but the model's options need ({needed})")
    return {name: weights[name] for name in template}


@dataclass(frozen=True)
class Degrees:
    """What the initial weights need to know about the graph."""

    largest_in: int
    largest_out: float  # under mean aggregation, an arc counts as 1 / in-degree of its target

    @classmethod
    def of(cls, graph: Graph, options: Options) -> "Degrees":
        mean = options.aggregation == "mean"
        if isinstance(graph, Share):
            fan_out = graph.fan_out[:, int(mean)]
        else:
            fan_out = mean_fan_out(graph) if mean else graph.out_degree
        return cls(int(graph.in_degree.max(initial=0)), float(fan_out.max(initial=0)))


def mean_fan_out(graph: Graph) -> np.ndarray:
    """For each node, Σ 1 / in-degree of the target over the arcs that leave it."""
    source, target = graph.edge_index
    return np.bincount(source, 1 / graph.in_degree[target], graph.num_nodes)


def initial_weights(architecture: Architecture, degrees: Degrees) -> Weights:
    """Random weights for which F is a contraction on this graph: ‖A‖₁ ≤ μ at every state."""
    options, kind = architecture.options, architecture.kind
    rng, weights = np.random.default_rng(options.seed), {}
    for name, shape in architecture.shapes.items():
        limit = 1 / math.sqrt(max(shape[1], 1)) if len(shape) == 2 else 0.1
        weights[name] = rng.uniform(-limit, limit, shape)
    if kind.penalised:
        s, last = options.state_dim, len(options.hidden)
        if kind.sums_messages and options.aggregation == "sum":  # a sum over many arcs must not saturate g
            for name in (f"transition.W{last}", f"transition.b{last}"):
                weights[name] /= math.sqrt(max(degrees.largest_in, 1))
        columns = kind.state_inputs(architecture.widths)
        reach = np.ones(s)  # since 0 ≤ tanh′ ≤ 1, |A_a| ≤ |W_last| … |W_0|
        for k in range(last, -1, -1):
            reach = reach @ np.abs(weights[f"transition.W{k}"])
        bound = degrees.largest_out * reach[columns].max()
        weights["transition.W0"][:, columns] *= min(1.0, 0.99 * options.mu / max(bound, 1e-30))
    return {name: array.astype(options.dtype) for name, array in weights.items()}
