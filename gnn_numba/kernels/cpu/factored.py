"""The factored schedule: the nonlinear model with one hidden layer and a linear last layer.

The first layer splits by where its inputs live, and the last layer commutes with the sum:

    T_a = tanh(P_u + Q_n + R_a)      P_u = W_x x_u + W_u l_u,  Q_n = W_n l_n + b0,  R_a = W_a l_a
    x_n = W1 Σ_{a→n} T_a + indegree(n) b1

So an arc costs hi, and the matrices are applied once a node. Nothing of size E s² is stored. Rows of P, Q, R, U and
V are padded with zeros to whole vectors. The two loops are in `steps.py`, and the rest of an epoch is here.
"""

from gnn_numba.kernels.cpu.blocks import add_outer, add_sums, load_rows, matmul, store_rows
from gnn_numba.kernels.cpu.memory import at, strided, view
from gnn_numba.kernels.cpu.rows import Terms, Walk, sum_activations_and_slopes, sum_deltas, sum_squares
from gnn_numba.kernels.cpu.simd import HALF, fma, lane_count, like, load, store, tanh
from gnn_numba.kernels.cpu.tiling import tiled
from gnn_numba.kernels.inputs import node_inputs
from gnn_numba.kernels.jit import inline
from gnn_numba.kernels.layout import BIAS, ZERO, Arcs, Array, Block, Net, Tile
from gnn_numba.kernels.network import bias, depth, keep_deltas, matrix, units
from gnn_numba.kernels.panels import own_rows, panel, product
from gnn_numba.kernels.sparse import add_sparse_outer, add_sparse_product


@inline
def _as_row(values: Array, tile: Tile) -> Block:
    """A value for each node of the tile, as a repeated row."""
    return at(view(values), 0, tile.start)


@tiled(panels=2)
def label_setup(tile: Tile, g: Arcs, net: Net, U: Array, Q: Array) -> None:
    """U_u = W_u l_u and Q_n = W_n l_n + b0."""
    labels, out, hi, width = panel(tile, 0), panel(tile, 1), units(net, 1), g.node_labels.shape[1]
    w_n = at(matrix(tile.weights, net, 1), 0, units(net, depth(net)))
    load_rows(tile, labels, view(g.node_labels), width)
    matmul(tile, out, at(w_n, 0, width), False, labels, (hi, width), out, ZERO)
    if net.copies:
        add_sparse_product(tile, out, at(w_n, 0, net.width), g.sparse, own_rows(tile), hi)
    store_rows(tile, view(U), out, hi)
    matmul(tile, out, w_n, False, labels, (hi, width), bias(tile.weights, net, 1), BIAS)
    if net.copies:
        add_sparse_product(tile, out, w_n, g.sparse, own_rows(tile), hi)
    store_rows(tile, view(Q), out, hi)


@tiled(panels=2)
def arc_label_setup(tile: Tile, g: Arcs, net: Net, R: Array) -> None:
    """R_a = W_a l_a"""
    labels, out, hi, width = panel(tile, 0), panel(tile, 1), units(net, 1), g.arc_labels.shape[1]
    load_rows(tile, labels, view(g.arc_labels), width)
    matmul(
        tile,
        out,
        at(matrix(tile.weights, net, 1), 0, units(net, 0) + 2 * net.width - width),
        False,
        labels,
        (hi, width),
        out,
        ZERO,
    )
    store_rows(tile, view(R), out, hi)


@tiled(panels=0)
def squares(tile: Tile, outgoing: Walk, terms: Terms, second: Array, fourth: Array) -> None:
    """Σ T_a² and Σ T_a⁴ over the arcs that leave each node, for `column_bounds`; and the slopes, if they are kept."""
    sum_squares(view(second), view(fourth), _as_row(outgoing.nodes, tile), outgoing, terms, own_rows(tile), tile.size)


@tiled(panels=0)
def source_sums(tile: Tile, outgoing: Walk, terms: Terms, out: Array) -> None:
    """out_u = Σ_{a leaving u} (1 − T_a²) V_n"""
    sum_deltas(view(out), _as_row(outgoing.nodes, tile), outgoing, terms, own_rows(tile), tile.size)


@tiled(panels=0)
def target_sums(tile: Tile, incoming: Walk, terms: Terms, out: Array, V: Array) -> None:
    """out_n = Σ_{a→n} T_a, and V_n ← V_n Σ_{a→n} (1 − T_a²)"""
    nodes = _as_row(incoming.nodes, tile)
    sum_activations_and_slopes(view(out), view(V), nodes, incoming, terms, own_rows(tile), tile.size)


@tiled(panels=2)
def target_gradient(
    tile: Tile, g: Arcs, net: Net, degree: Array, z: Array, sums: Array, V: Array, deltas: Array
) -> None:
    """The parts of d that sum by target, after `target_sums`: W1, b1, W_n and b0."""
    hidden, other, hi, s, width = panel(tile, 0), panel(tile, 1), units(net, 1), z.shape[1], g.node_labels.shape[1]
    load_rows(tile, hidden, view(sums), hi)
    load_rows(tile, other, view(z), s)
    if len(g.scale):
        product(tile, other, other, _as_row(g.scale, tile), s)
    add_outer(tile, matrix(tile.gradient, net, 2), other, hidden, (s, hi))
    add_outer(tile, bias(tile.gradient, net, 2), other, _as_row(degree, tile), (s, 1))
    load_rows(tile, hidden, view(V), hi)
    load_rows(tile, other, view(g.node_labels), width)
    add_outer(tile, at(matrix(tile.gradient, net, 1), 0, s), hidden, other, (hi, width))
    if net.copies:
        add_sparse_outer(tile, at(matrix(tile.gradient, net, 1), 0, s), hidden, g.sparse, own_rows(tile), hi)
    add_sums(tile, bias(tile.gradient, net, 1), hidden, hi)
    keep_deltas(tile, deltas, hidden)


@tiled(panels=2)
def source_gradient(tile: Tile, g: Arcs, net: Net, x: Array, sums: Array, deltas: Array) -> None:
    """The parts of d that sum by source, after `source_sums`: W_x and W_u."""
    hidden, inputs, hi, s, width = panel(tile, 0), panel(tile, 1), units(net, 1), x.shape[1], g.node_labels.shape[1]
    load_rows(tile, hidden, view(sums), hi)
    node_inputs(tile, inputs, g, x)
    add_outer(tile, matrix(tile.gradient, net, 1), hidden, inputs, (hi, s))
    add_outer(tile, at(matrix(tile.gradient, net, 1), 0, s + width), hidden, at(inputs, s, 0), (hi, width))
    if net.copies:
        add_sparse_outer(
            tile, at(matrix(tile.gradient, net, 1), 0, s + net.width), hidden, g.sparse, own_rows(tile), hi
        )
    keep_deltas(tile, deltas, hidden)


@tiled(panels=5)
def arc_gradient(tile: Tile, g: Arcs, net: Net, incoming: Terms, V: Array, deltas: Array) -> None:
    """The part of d that stays with each arc: W_a."""
    hidden, labels, hi, width = panel(tile, 0), panel(tile, 1), units(net, 1), g.arc_labels.shape[1]
    P, Q, R, rows = view(incoming.other), view(incoming.own), view(incoming.R), strided(panel(tile, 4), V.shape[1])
    for a in range(tile.start, tile.start + tile.size):
        u, n = g.source[a], g.target[a]
        for k in range(0, V.shape[1], lane_count(HALF, rows)):
            t = tanh(load(HALF, Q, n, k) + load(HALF, P, u, k) + load(HALF, R, a, k))
            store(rows, a - tile.start, k, fma(-t, t, like(t, 1)) * load(HALF, view(V), n, k))
    load_rows(tile, hidden, at(rows, -tile.start, 0), hi)
    load_rows(tile, labels, view(g.arc_labels), width)
    add_outer(
        tile, at(matrix(tile.gradient, net, 1), 0, units(net, 0) + 2 * net.width - width), hidden, labels, (hi, width)
    )
    keep_deltas(tile, deltas, hidden)
