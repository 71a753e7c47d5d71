"""Random weights for which F starts as a contraction."""

import math
from typing import NamedTuple

import numpy as np

from gnn_numba.engine.architecture import Architecture, Weights
from gnn_numba.engine.hooks import Share
from gnn_numba.engine.kinds import mean_fan_out
from gnn_numba.graph import Graph
from gnn_numba.options import Options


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
    return {name: array.astype(architecture.options.dtype) for name, array in weights.items()}


def _make_contractive(weights: Weights, architecture: Architecture, degrees: Degrees) -> None:
    options, kind = architecture.options, architecture.kind
    last = len(options.hidden)
    if kind.sums_messages and options.aggregation == "sum":  # a sum over many arcs must not saturate g
        for name in (f"transition.W{last}", f"transition.b{last}"):
            weights[name] /= math.sqrt(max(degrees.largest_in, 1))
    column_bounds = np.ones(options.state_dim)  # since 0 ≤ tanh′ ≤ 1, |A_a| ≤ |W_last| … |W_0|
    for k in range(last, -1, -1):
        column_bounds = column_bounds @ np.abs(weights[f"transition.W{k}"])
    state_columns = kind.state_inputs(architecture.widths)
    norm_bound = degrees.largest_out * column_bounds[state_columns].max()
    weights["transition.W0"][:, state_columns] *= min(1.0, 0.99 * options.mu / max(norm_bound, 1e-30))
