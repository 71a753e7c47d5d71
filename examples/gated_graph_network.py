"""A gated graph network (Li, Tarlow, Brockschmidt and Zemel, 2016) in plain Numba, with its own table of bounds.

    python examples/gated_graph_network.py [DIR]      judges the bounds, and writes a report if DIR is given

It has n nodes, m arcs of several types, states of size d, and t steps. One bound is wrong on purpose.
"""

import sys

import numpy as np
from numba import njit

from gnn_numba.instrumentation import complexity

Array = np.ndarray
ARC_TYPES = 3
BOUNDS = {
    "messages": "t * m * d",  # wrong: each arc multiplies a state by a d × d matrix
    "gated_update": "t * n * d**2",
    "readout": "n * d",
    "total": "t * (n + m) * d**2",
}


@njit
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@njit
def messages(h: Array, arcs: Array, A: Array) -> Array:
    """At each node, the sum over its arcs of the source's state times the matrix of the arc's type."""
    a = np.zeros_like(h)
    for source, target, arc_type in arcs:
        a[target] += A[arc_type] @ h[source]
    return a


@njit
def gated_update(h: Array, a: Array, W: Array, U: Array) -> Array:
    """A gated recurrent unit at each node."""
    update = sigmoid(a @ W[0] + h @ U[0])
    reset = sigmoid(a @ W[1] + h @ U[1])
    candidate = np.tanh(a @ W[2] + (reset * h) @ U[2])
    return (1 - update) * h + update * candidate


@njit
def readout(h: Array, gate: Array, value: Array) -> float:
    """One number for the graph: a sum over the nodes, each weighted by its gate."""
    return np.tanh((sigmoid(h @ gate) * np.tanh(h @ value)).sum())


@njit
def network(h: Array, arcs: Array, steps: int, A: Array, W: Array, U: Array, gate: Array, value: Array) -> float:
    for _ in range(steps):
        h = gated_update(h, messages(h, arcs, A), W, U)
    return readout(h, gate, value)


def make_arguments(n: int, m: int, d: int, t: int) -> tuple:
    rng = np.random.default_rng(0)
    arcs = rng.integers([n, n, ARC_TYPES], size=(m, 3))
    A = rng.normal(size=(ARC_TYPES, d, d)) / d
    W, U = rng.normal(size=(2, 3, d, d)) / d
    gate, value = rng.normal(size=(2, d))
    return rng.normal(size=(n, d)), arcs, t, A, W, U, gate, value


if __name__ == "__main__":
    sizes = {"n": [16, 32, 64, 128], "m": [64, 128, 256, 512], "d": [8, 16, 32, 64], "t": [2, 4, 8]}
    print(complexity(network, make_arguments, sizes, BOUNDS, out=sys.argv[1] if sys.argv[1:] else None))
