"""The affine schedule: the nonlinear model without a hidden layer or a tanh, whose A_a is W_x on every arc.

    x_n = w_n (C_n + Σ_{u→n} P_u)     P_u = W_x x_u + W_u l_u,  C_n = indegree(n) (W_n l_n + b0) + Σ_{a→n} W_a l_a
    z_u = b_u + Σ_{u→n} V_n           V_n = w_n W_xᵀ z_n

w_n is 1, or 1 / indegree(n) under mean aggregation. The label terms, P, V and the gradient by source are those
of `kernels/factored.py`, and the sums over arcs are segment sums.
"""

from gnn_numba.kernels.cpu.blocks import add_outer, gather, lanes, load_rows
from gnn_numba.kernels.cpu.launches import tiled
from gnn_numba.kernels.cpu.memory import at, get, put, view
from gnn_numba.kernels.cpu.simd import like
from gnn_numba.kernels.factored import add_target_terms
from gnn_numba.kernels.layout import Arcs, Array, Net, Tile
from gnn_numba.kernels.network import arc_label_matrix, keep_deltas, matrix
from gnn_numba.kernels.panels import panel


@tiled(panels=0)
def scale_rows(tile: Tile, out: Array, rows: Array, factor: Array) -> None:
    """Set each row of `out` to that of `rows` times its `factor`."""
    for r in lanes(tile):
        for j in range(out.shape[1]):
            put(view(out), tile.start + r, j, factor[tile.start + r] * get(view(rows), tile.start + r, j))


@tiled(panels=0)
def column_norms(tile: Tile, net: Net, fan_out: Array, norms: Array) -> None:
    """Compute c_uj: the norm of column j of W_x, times the sum `fan_out` of w_n over the arcs that leave u."""
    w = matrix(tile.weights, net, 1)
    s = norms.shape[1]
    for j in range(s):
        norm = like(get(w, 0, j), 0)
        for i in range(s):
            norm += abs(get(w, i, j))
        for r in lanes(tile):
            put(view(norms), tile.start + r, j, fan_out[tile.start + r] * norm)


@tiled(panels=2)
def target_gradient(tile: Tile, g: Arcs, net: Net, sums: Array, deltas: Array) -> None:
    """Add the gradient of W_n, the weights of the target's label, and of the bias b0.

    `sums` is z_n times the aggregation's weight w_n, summed over the arcs into each node.
    """
    add_target_terms(tile, g, net, sums, deltas)


@tiled(panels=2)
def arc_gradient(tile: Tile, g: Arcs, net: Net, z: Array, deltas: Array) -> None:
    """Add the gradient of W_a. The argument z holds w_n z_n."""
    delta = panel(tile, 0)
    labels = panel(tile, 1)
    s = z.shape[1]
    width = g.arc_labels.shape[1]
    gather(tile, delta, view(z), s, at(view(g.target), 0, tile.start))
    load_rows(tile, labels, view(g.arc_labels), width)
    sums = arc_label_matrix(tile.gradient, net, width)
    add_outer(tile, sums, delta, labels, (s, width))
    keep_deltas(tile, deltas, delta)
