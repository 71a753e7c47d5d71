"""The factored schedule: the nonlinear model with one hidden layer and a linear last layer.

The first layer splits by where its inputs live, and the last layer commutes with the sum:

    T_a = tanh(P_u + Q_n + R_a)      P_u = W_x x_u + W_u l_u,  Q_n = W_n l_n + b0,  R_a = W_a l_a
    x_n = w_n (W1 Σ_{a→n} T_a + indegree(n) b1)
    z_u = W_xᵀ Σ_{a leaving u} (1 − T_a²) V_n + b_u              V_n = w_n W1ᵀ z_n

So an arc costs hi, and the matrices are applied once a node. w_n is 1, or 1 / indegree(n) under mean aggregation.
Both backends share the label terms and the weight gradients. The GPU's work on arcs is in `arcwise.py`, and the
CPU's in `cpu/factored.py` and `cpu/steps.py`.
"""

from gnn_numba.kernels.blocks import add_outer, add_sums, at, load_rows, matmul, store_rows, tiled, view
from gnn_numba.kernels.inputs import node_inputs
from gnn_numba.kernels.jit import inline, routine
from gnn_numba.kernels.layout import ADD, BIAS, ZERO, Arcs, Array, Block, Net, Tile
from gnn_numba.kernels.network import arc_label_matrix, bias, depth, keep_deltas, matrix, units
from gnn_numba.kernels.panels import own_rows, panel, product
from gnn_numba.kernels.sparse import add_sparse_outer, add_sparse_product


@inline
def as_row(values: Array, tile: Tile) -> Block:
    """The tile's part of a vector, as a block in which every row repeats it."""
    return at(view(values), 0, tile.start)


@tiled(panels=2)
def label_setup(tile: Tile, g: Arcs, net: Net, U: Array, Q: Array) -> None:
    """Compute the terms that depend on a node's label alone: U_u = W_u l_u and Q_n = W_n l_n + b0."""
    labels = panel(tile, 0)
    out = panel(tile, 1)
    hi = units(net, 1)
    width = g.node_labels.shape[1]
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
    """Compute the term that depends on an arc's label alone: R_a = W_a l_a."""
    labels = panel(tile, 0)
    out = panel(tile, 1)
    hi = units(net, 1)
    width = g.arc_labels.shape[1]
    load_rows(tile, labels, view(g.arc_labels), width)
    matmul(tile, out, arc_label_matrix(tile.weights, net, width), False, labels, (hi, width), out, ZERO)
    store_rows(tile, view(R), out, hi)


@routine
def add_target_terms(tile: Tile, g: Arcs, net: Net, sums: Array, deltas: Array) -> None:
    """Add the gradient of W_n and b0. It takes two panels.

    `sums` is the gradient at the first layer, summed over the arcs into each node.
    """
    delta = panel(tile, 0)
    labels = panel(tile, 1)
    hi = units(net, 1)
    width = g.node_labels.shape[1]
    of_target = at(matrix(tile.gradient, net, 1), 0, units(net, depth(net)))
    load_rows(tile, delta, view(sums), hi)
    load_rows(tile, labels, view(g.node_labels), width)
    add_outer(tile, of_target, delta, labels, (hi, width))
    if net.copies:
        add_sparse_outer(tile, of_target, delta, g.sparse, own_rows(tile), hi)
    add_sums(tile, bias(tile.gradient, net, 1), delta, hi)
    keep_deltas(tile, deltas, delta)


@tiled(panels=2)
def target_gradient(
    tile: Tile, g: Arcs, net: Net, degree: Array, z: Array, sums: Array, V: Array, deltas: Array
) -> None:
    """Add the parts of d that sum by target: W1, b1, W_n and b0. `sums` is Σ T_a, and V is Σ (1 − T_a²) V_n."""
    hidden = panel(tile, 0)
    other = panel(tile, 1)
    hi = units(net, 1)
    s = z.shape[1]
    load_rows(tile, hidden, view(sums), hi)
    load_rows(tile, other, view(z), s)
    if len(g.scale):
        product(tile, other, other, as_row(g.scale, tile), s)
    add_outer(tile, matrix(tile.gradient, net, 2), other, hidden, (s, hi))
    add_outer(tile, bias(tile.gradient, net, 2), other, as_row(degree, tile), (s, 1))
    add_target_terms(tile, g, net, V, deltas)


@tiled(panels=2)
def source_gradient(tile: Tile, g: Arcs, net: Net, x: Array, sums: Array, deltas: Array) -> None:
    """Add the parts of d that sum by source: W_x and W_u. `sums` is Σ (1 − T_a²) V_n over the arcs that leave."""
    hidden = panel(tile, 0)
    inputs = panel(tile, 1)
    hi = units(net, 1)
    s = x.shape[1]
    width = g.node_labels.shape[1]
    load_rows(tile, hidden, view(sums), hi)
    node_inputs(tile, inputs, g, x)
    add_outer(tile, matrix(tile.gradient, net, 1), hidden, inputs, (hi, s))
    add_outer(tile, at(matrix(tile.gradient, net, 1), 0, s + width), hidden, at(inputs, s, 0), (hi, width))
    if net.copies:
        of_source = at(matrix(tile.gradient, net, 1), 0, s + net.width)
        add_sparse_outer(tile, of_source, hidden, g.sparse, own_rows(tile), hi)
    keep_deltas(tile, deltas, hidden)


@tiled(panels=2)
def project(tile: Tile, net: Net, x: Array, U: Array, P: Array) -> None:
    """Compute what each node sends along its arcs in FORWARD: P = W_x x + U."""
    states = panel(tile, 0)
    out = panel(tile, 1)
    hi = units(net, 1)
    s = x.shape[1]
    load_rows(tile, states, view(x), s)
    load_rows(tile, out, view(U), hi)
    matmul(tile, out, matrix(tile.weights, net, 1), False, states, (hi, s), out, ADD)
    store_rows(tile, view(P), out, hi)


@tiled(panels=2)
def project_back(tile: Tile, g: Arcs, net: Net, z: Array, V: Array) -> None:
    """Compute what each node sends back in BACKWARD: V = w Wᵀ z, where W is the last layer."""
    adjoint = panel(tile, 0)
    out = panel(tile, 1)
    width = V.shape[1]
    s = z.shape[1]
    load_rows(tile, adjoint, view(z), s)
    matmul(tile, out, matrix(tile.weights, net, depth(net)), True, adjoint, (width, s), out, ZERO)
    if len(g.scale):
        product(tile, out, out, as_row(g.scale, tile), width)
    store_rows(tile, view(V), out, width)
