"""The forward passes of `fixed_depth.py` in Numba, so that the counter which measures our model measures them too.

They take the savings that our kernels take: zeros in the inputs are skipped, a matrix is applied once a node, and a
sum over arcs runs on the narrower side of a matrix. A ReLU is a comparison, and so costs nothing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from gnn_numba import Graph
from gnn_numba.instrumentation import Cost, counting

Weights = Mapping[str, np.ndarray]


@njit
def add_product(out: np.ndarray, h: np.ndarray, W: np.ndarray, skips_zeros: bool) -> np.ndarray:
    """out += h Wᵀ"""
    for n in range(len(h)):
        for j in range(h.shape[1]):
            if h[n, j] != 0 or not skips_zeros:
                for i in range(len(W)):
                    out[n, i] += W[i, j] * h[n, j]
    return out


@njit
def add_neighbours(out: np.ndarray, h: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """out[n] += Σ_{u→n} h[u]"""
    for a in range(arcs.shape[1]):
        for i in range(h.shape[1]):
            out[arcs[1, a], i] += h[arcs[0, a], i]
    return out


@njit
def sum_of_messages(P: np.ndarray, Q: np.ndarray, R: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """Σ_{u→n} ReLU(P[u] + Q[n] + R[a]), where an empty R is left out."""
    out = np.zeros_like(P)
    for a in range(arcs.shape[1]):
        u, n = arcs[0, a], arcs[1, a]
        for i in range(P.shape[1]):
            value = P[u, i] + Q[n, i]
            if len(R):
                value += R[a, i]
            if value > 0:
                out[n, i] += value
    return out


@njit
def scaled(h: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each row times its factor."""
    out = np.empty_like(h)
    for n in range(len(h)):
        for i in range(h.shape[1]):
            out[n, i] = factors[n] * h[n, i]
    return out


@njit
def add(out: np.ndarray, h: np.ndarray) -> np.ndarray:
    """out += h"""
    for n in range(len(h)):
        for i in range(h.shape[1]):
            out[n, i] += h[n, i]
    return out


class _Layer:
    """One layer's weights and inputs. All its arithmetic on them is in the kernels above."""

    def __init__(self, weights: Weights, prefix: str, h: np.ndarray, graph: Graph, is_first: bool) -> None:
        self.weights = {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}
        self.h = h
        self.graph = graph
        self.arcs = np.array(graph.edge_index)
        self.is_first = is_first
        self.shares = (1 / np.maximum(graph.in_degree, 1)).astype(np.float32)

    def linear(self, name: str, h: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """h Wᵀ, added to `out` or else to any biases."""
        W = self.weights[f"{name}weight"]
        if out is None:
            out = np.tile(self.weights.get(f"{name}bias", np.zeros(len(W), np.float32)), (len(h), 1))
        return add_product(out, h, W, self.is_first)

    def gcn(self) -> np.ndarray:
        """D^-½ (A + I) D^-½ h Wᵀ + b"""
        factors = ((self.graph.in_degree + 1) ** -0.5).astype(np.float32)

        def spread(h: np.ndarray) -> np.ndarray:
            sent = scaled(h, factors)
            return scaled(add_neighbours(sent.copy(), sent, self.arcs), factors)

        biases = np.tile(self.weights["bias"], (len(self.h), 1))
        if self.h.shape[1] <= biases.shape[1]:
            return self.linear("lin.", spread(self.h), biases)
        return add(biases, spread(self.linear("lin.", self.h)))

    def sage(self) -> np.ndarray:
        """mean(h_u) W_lᵀ + h_n W_rᵀ + b"""

        def mean(h: np.ndarray) -> np.ndarray:
            return scaled(add_neighbours(np.zeros_like(h), h, self.arcs), self.shares)

        out = self.linear("lin_r.", self.h, np.tile(self.weights["lin_l.bias"], (len(self.h), 1)))
        if self.h.shape[1] <= out.shape[1]:
            return self.linear("lin_l.", mean(self.h), out)
        return add(out, mean(self.linear("lin_l.", self.h, np.zeros_like(out))))

    def message_passing(self, aggregation: str) -> np.ndarray:
        """`fixed_depth.MessageLayer`"""
        R = np.zeros((0, 0), np.float32)
        if self.graph.arc_label_dim:
            R = self.linear("arc.", np.array(self.graph.arc_labels, np.float32))
        sums = sum_of_messages(self.linear("source.", self.h), self.linear("target.", self.h), R, self.arcs)
        if aggregation == "mean":
            sums = scaled(sums, self.shares)
        return self.linear("sum.", sums, self.linear("own.", self.h))


def forward(
    model: str, weights: Weights, choices: Mapping[str, Any], features: np.ndarray, graph: Graph
) -> tuple[np.ndarray, Cost]:
    """The outputs of a `fixed_depth.FixedDepthNetwork` with these weights, and their cost."""
    h = features
    with counting() as cost:
        for k in range(choices["depth"]):
            layer = _Layer(weights, f"layers.{k}.", h, graph, is_first=k == 0)
            if model == "MPNN":
                result = layer.message_passing(choices["aggregation"])
            else:
                result = layer.gcn() if model == "GCN" else layer.sage()
            result = np.maximum(result, 0)
            h = add(result, h) if k else result
        outputs = _Layer(weights, "head.", h, graph, is_first=False).linear("", h)
    return outputs, cost
