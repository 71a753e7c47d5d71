"""The three kinds of model, the sizes of their networks, and their weights: as one vector, and at the start.

The kernels that run each kind are chosen in `schedules/`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba._arrays import as_numbers, finite
from gnn_numba.engine.protocols import Share
from gnn_numba.errors import InputError, option
from gnn_numba.graph import Graph
from gnn_numba.options import Options


class Widths(NamedTuple):
    """The sizes that a network's inputs are made of: of a state, of a node's label and of an arc's, and M."""

    state: int
    node: int
    arc: int
    slots: int

    def of(self, parts: tuple[str, ...]) -> list[int]:
        """The size of each "state", "node" or "arc"."""
        return [getattr(self, part) for part in parts]


def mean_fan_out(graph: Graph) -> np.ndarray:
    """For each node, Σ 1 / in-degree of the target over the arcs that leave it: its out-degree under a mean."""
    source, target = graph.edge_index
    return np.bincount(source, 1 / graph.in_degree[target], graph.num_nodes)


@dataclass(frozen=True, eq=False)
class Kind:
    """One of the paper's three forms of the transition function F."""

    name: str
    reads: dict[str, tuple[str, ...]]
    """What each network of F reads, in order: a "state", or the label of a "node" or of an "arc"."""
    slot: tuple[str, ...] = ()
    """What the transition network then reads in each of its M slots, if it has any."""
    aggregations: tuple[str, ...] = ("sum",)

    @property
    def penalised(self) -> bool:
        """Whether only the penalty keeps F a contraction. The linear model contracts by construction."""
        return self is not LINEAR

    def inputs(self, slots: int) -> dict[str, tuple[str, ...]]:
        """All that each network reads, with so many slots. That of g comes last."""
        return self.reads | {"transition": self.reads["transition"] + self.slot * slots, "output": ("state", "node")}

    def networks(self, widths: Widths) -> dict[str, tuple[int, int]]:
        """The numbers of inputs and outputs of each network of F."""
        s = widths.state
        inputs = {net: sum(widths.of(parts)) for net, parts in self.reads.items()}
        if self is LINEAR:
            return {"transition": (inputs["transition"], s * s), "forcing": (inputs["forcing"], s)}
        return {"transition": (inputs["transition"] + widths.slots * sum(widths.of(self.slot)), s)}

    def state_inputs(self, widths: Widths) -> np.ndarray:
        """The inputs of the transition network that are states."""
        parts = self.inputs(widths.slots)["transition"]
        return np.flatnonzero(np.repeat([part == "state" for part in parts], widths.of(parts)))

    def arc_scale(self, graph: Graph, options: Options) -> np.ndarray:
        """A factor for each node, which F applies on the arcs at that node. It is empty if there is none."""
        if self is LINEAR:
            out_degree = graph.fan_out[:, 0] if isinstance(graph, Share) else graph.out_degree
            return options.mu / (options.state_dim * np.maximum(out_degree, 1.0))
        return 1 / np.maximum(graph.in_degree, 1) if options.aggregation == "mean" else np.zeros(0)

    def ends_in_tanh(self, options: Options) -> bool:
        """Whether the last layer of the transition network has a tanh."""
        return self is LINEAR or options.state_activation == "tanh"

    def slots(self, options: Options, largest_in_degree: int) -> int:
        """M, for a new model. 0 where any number of neighbours will do."""
        return (options.max_neighbours or max(largest_in_degree, 1)) if self.slot else 0

    def slots_of(self, inputs: int, widths: Widths) -> int:
        """M, for a transition network with this many inputs."""
        return max(1, (inputs - widths.node) // sum(widths.of(self.slot))) if self.slot else 0

    def check(self, options: Options) -> None:
        """Refuse an aggregation that this kind does not have."""
        if options.aggregation not in self.aggregations:
            raise InputError(
                f"{option('aggregation', options.aggregation)} needs {option('kind', NONLINEAR.name)}; the {self.name} "
                f"model takes only {', '.join(map(repr, self.aggregations))}"
            )


NONLINEAR = Kind("nonlinear", {"transition": ("state", "node", "node", "arc")}, aggregations=("sum", "mean"))
"""x_n = Σ h([x_u, l_n, l_u, l_a])"""
LINEAR = Kind("linear", {"transition": ("node", "node", "arc"), "forcing": ("node",)})
"""x_n = Σ A_a x_u + ρ(l_n), with A_a = μ / (s outdegree(u)) φ([l_n, l_u, l_a])"""
POSITIONAL = Kind("positional", {"transition": ("node",)}, slot=("state", "node", "arc"))
"""x_n = f([l_n, slot_1 … slot_M]), with slot = [x_u, l_u, l_a]"""
KINDS: dict[str, Kind] = {kind.name: kind for kind in (NONLINEAR, LINEAR, POSITIONAL)}


Weights = dict[str, np.ndarray]
"""Arrays named `transition.W0`, `transition.b0`, ..., `output.W0`, ... Each W has the shape (outputs, inputs)."""


@dataclass(frozen=True)
class Architecture:
    """The options, and the sizes that the data decides."""

    options: Options
    node_label_dim: int
    arc_label_dim: int
    outputs: int
    slots: int
    """M in the positional model, and otherwise 0."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.options.kind]

    @property
    def widths(self) -> Widths:
        return Widths(self.options.state_dim, self.node_label_dim, self.arc_label_dim, self.slots)

    @cached_property
    def sizes(self) -> dict[str, tuple[int, ...]]:
        """The units of each layer of each network, from inputs to outputs."""
        options = self.options
        of_F = self.kind.networks(self.widths)
        sizes = {net: (inputs, *options.hidden, outputs) for net, (inputs, outputs) in of_F.items()}
        sizes["output"] = options.state_dim + self.node_label_dim, *options.output_hidden, self.outputs
        return sizes

    def tanh_last(self, net: str) -> bool:
        """Whether a network's last layer has a tanh."""
        return net == "transition" and self.kind.ends_in_tanh(self.options)

    @cached_property
    def label_runs(self) -> dict[str, tuple[int, int]] | None:
        """Where each network reads node labels: the inputs before them, and how many labels then follow in a row.

        Sparse labels must stand in a row, so this is None for a kind with slots.
        """
        if self.kind.slot:
            return None
        inputs = self.kind.inputs(slots=0).items()
        return {net: (self.options.state_dim * parts.count("state"), parts.count("node")) for net, parts in inputs}

    def panel_sizes(self, net: str, sparse: bool) -> tuple[int, ...]:
        """A network's units as a kernel's scratch panel holds them. Sparse labels are not copied there."""
        inputs, *rest = self.sizes[net]
        if sparse and self.label_runs:
            _, labels = self.label_runs[net]
            inputs -= labels * self.node_label_dim
        return inputs, *rest

    def panel_rows(self, sparse: bool) -> int:
        """The rows of a panel: all layers of the largest network, a row of scales, and the padding of one layer."""
        largest = max(sum(self.panel_sizes(net, sparse)) for net in self.sizes)
        return max(largest, 2 * self.options.state_dim) + 8

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each named array, in the order of the weight vector."""
        shapes: dict[str, tuple[int, ...]] = {}
        for net, sizes in self.sizes.items():
            for k, (inputs, outputs) in enumerate(pairwise(sizes)):
                shapes[f"{net}.W{k}"] = outputs, inputs
                shapes[f"{net}.b{k}"] = (outputs,)
        return shapes

    @cached_property
    def _spans(self) -> dict[str, slice]:
        """Where each named array lies in the weight vector."""
        spans = {}
        start = 0
        for name, shape in self.shapes.items():
            spans[name] = slice(start, start + math.prod(shape))
            start = spans[name].stop
        return spans

    def weight_count(self, net: str = "") -> int:
        """The number of weights of one network, or of all."""
        return sum(span.stop - span.start for name, span in self._spans.items() if name.startswith(net))

    def part(self, vector: np.ndarray, name: str) -> np.ndarray:
        """A view of one named array in a weight vector."""
        return vector[self._spans[name]].reshape(self.shapes[name])

    def last_layer(self, net: str) -> slice:
        """Where the weights and biases of a network's last layer lie in the vector."""
        k = len(self.sizes[net]) - 2
        return slice(self._spans[f"{net}.W{k}"].start, self._spans[f"{net}.b{k}"].stop)

    def layers(self, net: str, sparse: bool) -> np.ndarray:
        """A row for each layer: its units, its first row in a panel, and where its W starts in the weight vector."""
        sizes = self.panel_sizes(net, sparse)
        starts = [0] + [self._spans[f"{net}.W{k}"].start for k in range(len(sizes) - 1)]
        return np.array([(size, sum(sizes[:k]), starts[k]) for k, size in enumerate(sizes)], np.int64)

    def flatten(self, weights: Weights) -> np.ndarray:
        """The named arrays as one vector."""
        return np.concatenate([weights[name].ravel() for name in self.shapes], dtype=self.options.dtype)

    def unflatten(self, vector: np.ndarray) -> Weights:
        """A vector as named arrays, which are copies in the model's precision."""
        with np.errstate(over="ignore"):
            return {name: self.part(vector, name).astype(self.options.dtype) for name in self.shapes}

    def check(self, weights: Weights) -> None:
        """Refuse weights of other shapes than these."""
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
    for name, value in given.items():
        weights[name] = finite(name, as_numbers(name, value), options.dtype).copy()
    if missing := [name for name in template if name not in weights]:
        raise InputError(f"weights {', '.join(missing)} are missing; a new model needs all of them")
    last = len(options.output_hidden)
    for name, shape in template.items():
        found = weights[name].shape
        wanted = list(shape)
        if name.endswith(".W0"):  # the data decides the inputs of each network
            wanted[1] = found[1] if len(found) == 2 else -1
        if name in (f"output.W{last}", f"output.b{last}"):  # and the outputs of g
            wanted[0] = max(1, len(weights[f"output.W{last}"]))
        if found != tuple(wanted):
            needed = ", ".join("inputs" if size < 0 else str(size) for size in wanted)
            raise InputError(f"{name} has shape {found}, but the model's options need ({needed})")
    return {name: weights[name] for name in template}


class Degrees(NamedTuple):
    """What the initial weights need to know about the graph."""

    largest_in: int
    largest_out: float
    """Under mean aggregation, an arc counts as 1 / the in-degree of its target."""

    @classmethod
    def of(cls, graph: Graph, options: Options) -> "Degrees":
        """The largest degrees in a graph."""
        mean = options.aggregation == "mean"
        if isinstance(graph, Share):
            fan_out = graph.fan_out[:, 1 if mean else 0]
        else:
            fan_out = mean_fan_out(graph) if mean else graph.out_degree
        return cls(int(graph.in_degree.max(initial=0)), float(fan_out.max(initial=0)))


def initial_weights(architecture: Architecture, degrees: Degrees) -> Weights:
    """Weights from the model's seed, scaled so that ‖A‖₁ ≤ μ at every state on a graph of these degrees."""
    rng = np.random.default_rng(architecture.options.seed)
    weights = {}
    for name, shape in architecture.shapes.items():
        is_matrix = len(shape) == 2
        limit = 1 / math.sqrt(max(shape[1], 1)) if is_matrix else 0.1
        weights[name] = rng.uniform(-limit, limit, shape)
    if architecture.kind.penalised:
        _make_contractive(weights, architecture, degrees)
        _add_carriers(weights, architecture, degrees)
    return {name: array.astype(architecture.options.dtype) for name, array in weights.items()}


def _make_contractive(weights: Weights, architecture: Architecture, degrees: Degrees) -> None:
    options, kind = architecture.options, architecture.kind
    last = len(options.hidden)
    if kind is NONLINEAR and options.aggregation == "sum":  # a sum over many arcs must not saturate g
        for name in (f"transition.W{last}", f"transition.b{last}"):
            weights[name] /= math.sqrt(max(degrees.largest_in, 1))
    column_bounds = np.ones(options.state_dim)  # since 0 ≤ tanh′ ≤ 1, |A_a| ≤ |W_last| … |W_0|
    for k in range(last, -1, -1):
        column_bounds = column_bounds @ np.abs(weights[f"transition.W{k}"])
    state_columns = kind.state_inputs(architecture.widths)
    norm_bound = degrees.largest_out * column_bounds[state_columns].max()
    weights["transition.W0"][:, state_columns] *= min(1.0, 0.99 * options.mu / max(norm_bound, 1e-30))


def _add_carriers(weights: Weights, architecture: Architecture, degrees: Degrees) -> None:
    """Let some entries of the state pass through F as they are: on a chain, with all the gain that μ allows.

    Through random weights a label fades tenfold at each hop, and a far one gives no gradient to learn from. Carrier j
    is entry j of the state with unit j of each hidden layer, which reads nothing else. Labels enter by the other units.

    Where nodes have d arcs out, μ allows a gain of μ ÷ d, at which a label fades anyway and the loops are at their
    slowest. So the gain is μ ÷ d².
    """
    options = architecture.options
    s, last = options.state_dim, len(options.hidden)
    carriers = np.arange(min([(s + 1) // 2, *((units + 2) // 4 for units in options.hidden)]))
    columns = architecture.kind.state_inputs(architecture.widths).reshape(-1, s)[:, carriers]
    gains = np.full(last + 1, (0.99 * options.mu / max(degrees.largest_out, 1) ** 2) ** (1 / (last + 1)))
    gains[0] /= 2  # so that tanh stays near its linear range
    gains[last] *= 2
    for k, gain in enumerate(gains):
        W = weights[f"transition.W{k}"]
        inputs = carriers if k else columns
        W[:, inputs] = 0
        if k < last:
            W[carriers] = 0
        W[carriers, inputs] = gain
        weights[f"transition.b{k}"][carriers] = 0
