"""The factored schedule: the nonlinear model with one hidden layer and a linear last layer.

The first layer splits by where its inputs live, and the last layer commutes with the sum:

    T_a = tanh(P_u + Q_n + R_a)      P_u = W_x x_u + W_u l_u,  Q_n = W_n l_n + b0,  R_a = W_a l_a
    x_n = W1 Σ_{a→n} T_a + indegree(n) b1

So an arc costs hi, and the matrices are applied once a node. Nothing of size E s² or E hi is stored
(except R, given arc labels): T_a is computed again wherever it is needed, which costs little more than
reading it from memory would. Rows of P, Q, R and V are padded with zeros to whole vectors.
"""

from typing import NamedTuple

from gnn_numba.kernels.cpu.blocks import add_outer, add_sums, load_rows, matmul, store_rows
from gnn_numba.kernels.cpu.memory import at, get, prefetch, put, strided, view
from gnn_numba.kernels.cpu.simd import HALF, LINE, Width, fma, lane_count, like, load, store, tanh
from gnn_numba.kernels.cpu.tiling import TILE, tiled
from gnn_numba.kernels.inputs import node_inputs, scale_of, transition_inputs
from gnn_numba.kernels.jit import Function, inline, named, routine
from gnn_numba.kernels.layout import ADD, BIAS, ZERO, Arcs, Array, Block, Kernel, Lanes, Net, Tile
from gnn_numba.kernels.network import bias, forward_pass, keep_deltas, matrix, units
from gnn_numba.kernels.panels import add_magnitude, fill, panel, product, through_tanh

RUN = 256  # arcs are summed in runs of this length, so that a hub keeps its precision
_AHEAD = 32  # how many arcs ahead a row is prefetched


class Side(NamedTuple):
    """The arcs as seen from one end: by target (own is Q, other is P) or by source (the reverse)."""

    first: Array
    owner: Array
    neighbour: Array
    arc: Array  # each arc's row in R; empty if the arcs are in R's order
    own: Array
    other: Array
    R: Array  # empty without arc labels


def _summed(term: Function) -> Kernel:
    """Make `add_up(tile, out, side, extra)`: out[:, r] = Σ term(T_a, extra, neighbour) over each node's arcs."""
    rule = inline(term)

    @inline
    @named(f"{term.__name__}_run")
    def add_run(width: Width, sums: Block, side: Side, extra: Block, start: int, stop: int, k: int) -> None:
        """One flat loop over the arcs: a loop for each node would be mispredicted once a node."""
        owner, neighbour, last = view(side.owner), view(side.neighbour), len(side.neighbour) - 1
        own, other, sums = at(view(side.own), 0, k), at(view(side.other), 0, k), at(sums, 0, k)
        first = get(owner, 0, start)
        carry = load(width, sums, first, 0)
        if start % RUN == 0:
            store(sums, first, 0, like(carry, 0))
        for a in range(start, stop):
            n, v, soon = get(owner, 0, a), get(neighbour, 0, a), get(neighbour, 0, min(a + _AHEAD, last))
            prefetch(other, soon, 0)
            pre = load(width, own, n, 0) + load(width, other, v, 0)
            if len(side.R):
                pre += load(width, view(side.R), get(view(side.arc), 0, a) if len(side.arc) else a, k)
            store(sums, n, 0, rule(width, load(width, sums, n, 0), tanh(pre), at(extra, v, 0), at(extra, soon, 0), k))
        if start % RUN == 0:
            store(sums, first, 0, carry + load(width, sums, first, 0))

    @routine
    @named(f"{term.__name__}_tile")
    def add_up(tile: Tile, out: Block, side: Side, extra: Block, hi: int) -> None:
        padded, rows = side.own.shape[1], panel(tile, 4)
        for k in range(tile.size * padded):
            put(rows, 0, k, 0.0)
        sums, wide = at(strided(rows, padded), -tile.start, 0), padded - padded % lane_count(LINE, out)
        start, end = side.first[tile.start], side.first[tile.start + tile.size]
        for run in range(start - start % RUN, end if start < end else 0, RUN):
            for k in range(0, wide, lane_count(LINE, out)):
                add_run(LINE, sums, side, extra, max(run, start), min(run + RUN, end), k)
            if wide < padded:
                add_run(HALF, sums, side, extra, max(run, start), min(run + RUN, end), wide)
        load_rows(tile, out, sums, hi)

    return add_up


@_summed
def _sum_activations(width: Width, acc: Lanes, t: Lanes, row: Block, soon: Block, k: int) -> Lanes:
    return acc + t


@_summed
def _sum_slopes(width: Width, acc: Lanes, t: Lanes, row: Block, soon: Block, k: int) -> Lanes:
    return acc + fma(-t, t, like(t, 1))


@_summed
def _sum_deltas(width: Width, acc: Lanes, t: Lanes, v: Block, soon: Block, k: int) -> Lanes:
    prefetch(soon, 0, k)
    return fma(fma(-t, t, like(t, 1)), load(width, v, 0, k), acc)


@_summed
def _sum_squares(width: Width, acc: Lanes, t: Lanes, scale: Block, soon: Block, k: int) -> Lanes:
    return fma(t * like(t, get(scale, 0, 0)), t, acc)


@inline
def _node_tile(U: Array, tile: Tile) -> Block:
    return at(view(U), tile.start // TILE * U.shape[1], 0)


@inline
def _as_row(values: Array, tile: Tile) -> Block:
    """A value for each node of the tile, as a repeated row."""
    return at(view(values), 0, tile.start)


@routine
def _scaled_adjoint(tile: Tile, out: Block, g: Arcs, z: Array) -> None:
    load_rows(tile, out, view(z), z.shape[1])
    if len(g.scale):
        product(tile, out, out, _as_row(g.scale, tile), z.shape[1])


@tiled(panels=2)
def label_setup(tile: Tile, g: Arcs, net: Net, U: Array, Q: Array) -> None:
    """U_u = W_u l_u, kept by tiles, and Q_n = W_n l_n + b0."""
    labels, out, hi, width = panel(tile, 0), panel(tile, 1), units(net, 1), g.node_labels.shape[1]
    w_n = at(matrix(tile.weights, net, 1), 0, units(net, 2))
    load_rows(tile, labels, view(g.node_labels), width)
    matmul(tile, _node_tile(U, tile), at(w_n, 0, width), False, labels, (hi, width), out, ZERO)
    matmul(tile, out, w_n, False, labels, (hi, width), bias(tile.weights, net, 1), BIAS)
    store_rows(tile, view(Q), out, hi)


@tiled(panels=2)
def arc_label_setup(tile: Tile, g: Arcs, net: Net, R: Array) -> None:
    """R_a = W_a l_a"""
    labels, out, hi, width = panel(tile, 0), panel(tile, 1), units(net, 1), g.arc_labels.shape[1]
    load_rows(tile, labels, view(g.arc_labels), width)
    matmul(tile, out, at(matrix(tile.weights, net, 1), 0, units(net, 0) - width), False, labels, (hi, width), out, ZERO)
    store_rows(tile, view(R), out, hi)


@tiled(panels=2)
def project(tile: Tile, net: Net, x: Array, U: Array, P: Array) -> None:
    """P_u = W_x x_u + U_u"""
    states, out, hi, s = panel(tile, 0), panel(tile, 1), units(net, 1), x.shape[1]
    load_rows(tile, states, view(x), s)
    matmul(tile, out, matrix(tile.weights, net, 1), False, states, (hi, s), _node_tile(U, tile), ADD)
    store_rows(tile, view(P), out, hi)


@tiled(panels=5)
def transition(tile: Tile, g: Arcs, net: Net, incoming: Side, degree: Array, x: Array) -> None:
    """x_n = W1 Σ_{a→n} T_a + indegree(n) b1"""
    hidden, out, hi, s = panel(tile, 0), panel(tile, 1), units(net, 1), x.shape[1]
    _sum_activations(tile, hidden, incoming, hidden, hi)
    matmul(tile, out, bias(tile.weights, net, 2), False, _as_row(degree, tile), (s, 1), out, ZERO)
    matmul(tile, out, matrix(tile.weights, net, 2), False, hidden, (s, hi), out, ADD)
    if len(g.scale):
        product(tile, out, out, _as_row(g.scale, tile), s)
    store_rows(tile, view(x), out, s)


@tiled(panels=2)
def pull(tile: Tile, g: Arcs, net: Net, z: Array, V: Array) -> None:
    """V_n = W1ᵀ z_n"""
    z_n, out, hi = panel(tile, 0), panel(tile, 1), units(net, 1)
    _scaled_adjoint(tile, z_n, g, z)
    matmul(tile, out, matrix(tile.weights, net, 2), True, z_n, (hi, z.shape[1]), out, ZERO)
    store_rows(tile, view(V), out, hi)


@tiled(panels=5)
def adjoint(tile: Tile, net: Net, outgoing: Side, V: Array, b: Array, z: Array) -> None:
    """z_u = b_u + W_xᵀ Σ_{a leaving u} (1 − T_a²) V_n"""
    hidden, out, hi, s = panel(tile, 0), panel(tile, 1), units(net, 1), z.shape[1]
    _sum_deltas(tile, hidden, outgoing, view(V), hi)
    load_rows(tile, out, view(b), s)
    matmul(tile, out, matrix(tile.weights, net, 1), True, hidden, (s, hi), out, ADD)
    store_rows(tile, view(z), out, s)


@tiled(panels=5)
def target_gradient(
    tile: Tile, g: Arcs, net: Net, incoming: Side, degree: Array, z: Array, V: Array, deltas: Array
) -> None:
    """The parts of d that sum by target: W1, b1, W_n and b0."""
    hidden, other, hi, s, width = panel(tile, 0), panel(tile, 1), units(net, 1), z.shape[1], g.node_labels.shape[1]
    _sum_activations(tile, hidden, incoming, hidden, hi)
    _scaled_adjoint(tile, other, g, z)
    add_outer(tile, matrix(tile.gradient, net, 2), other, hidden, (s, hi))
    add_outer(tile, bias(tile.gradient, net, 2), other, _as_row(degree, tile), (s, 1))
    _sum_slopes(tile, hidden, incoming, hidden, hi)
    load_rows(tile, other, view(V), hi)
    product(tile, hidden, hidden, other, hi)
    load_rows(tile, other, view(g.node_labels), width)
    add_outer(tile, at(matrix(tile.gradient, net, 1), 0, s), hidden, other, (hi, width))
    add_sums(tile, bias(tile.gradient, net, 1), hidden, hi)
    keep_deltas(tile, deltas, hidden)


@tiled(panels=5)
def source_gradient(tile: Tile, g: Arcs, net: Net, outgoing: Side, x: Array, V: Array, deltas: Array) -> None:
    """The parts of d that sum by source: W_x and W_u."""
    hidden, inputs, hi, s, width = panel(tile, 0), panel(tile, 1), units(net, 1), x.shape[1], g.node_labels.shape[1]
    _sum_deltas(tile, hidden, outgoing, view(V), hi)
    node_inputs(tile, inputs, g, x)
    add_outer(tile, matrix(tile.gradient, net, 1), hidden, inputs, (hi, s))
    add_outer(tile, at(matrix(tile.gradient, net, 1), 0, s + width), hidden, at(inputs, s, 0), (hi, width))
    keep_deltas(tile, deltas, hidden)


@tiled(panels=5)
def arc_gradient(tile: Tile, g: Arcs, net: Net, incoming: Side, V: Array, deltas: Array) -> None:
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
    add_outer(tile, at(matrix(tile.gradient, net, 1), 0, units(net, 0) - width), hidden, labels, (hi, width))
    keep_deltas(tile, deltas, hidden)


@tiled(panels=0)
def bound_setup(tile: Tile, net: Net, paths: Array, factors: Array) -> None:
    """paths[i s + j, k] = W1[i, k] W_x[k, j], so that A_a = paths (1 − T_a²); and the factors of `column_bounds`.

    factors[j] = [Σ_i |paths[i s + j, k]| for each k, Σ_i |W1 W_x|[i, j]]
    """
    w0, w1, hi, s = matrix(tile.weights, net, 1), matrix(tile.weights, net, 2), units(net, 1), units(net, 2)
    for j in range(tile.start, tile.start + tile.size):
        for k in range(hi + 1):
            factors[j, k] = 0
        for i in range(s):
            entry = like(get(w0, 0, 0), 0)
            for k in range(hi):
                path = paths[i * s + j, k] = get(w1, i, k) * get(w0, k, j)
                factors[j, k] += abs(path)
                entry += path
            factors[j, hi] += abs(entry)


@tiled(panels=5)
def column_bounds(
    tile: Tile, outgoing: Side, scales: tuple[Array, Array], factors: Array, mu: float, norms: Array, doubtful: Array
) -> None:
    """Bound c_uj through |A_a| ≤ |W1 W_x| + |W1| T_a² |W_x|. Nodes that may exceed μ are flagged and zeroed.

    `scales` holds each node's aggregation factor, and the sum of those factors over the arcs that leave it.
    """
    hidden, out, (s, columns), (scale, fan_out) = panel(tile, 0), panel(tile, 1), factors.shape, scales
    _sum_squares(tile, hidden, outgoing, strided(view(scale), 1 if len(scale) > 1 else 0), columns - 1)
    for r in range(tile.size):
        put(hidden, columns - 1, r, fan_out[tile.start + r])
    matmul(tile, out, view(factors), False, hidden, (s, columns), out, ZERO)
    for r in range(tile.size):
        safe = True
        for j in range(s):
            safe &= get(out, j, r) <= mu
        doubtful[tile.start + r] = not safe
        if not safe:
            for j in range(s):
                put(out, j, r, 0.0)
    store_rows(tile, view(norms), out, s)


@tiled(panels=3)
def exact_norms(tile: Tile, g: Arcs, net: Net, x: Array, paths: Array, listed: Array, norms: Array) -> None:
    """Add the listed arcs' column norms to their sources. No source's arcs span two chunks."""
    act, row_of_a, sums, hi, s = panel(tile, 0), panel(tile, 1), panel(tile, 2), units(net, 1), x.shape[1]
    arcs = at(view(listed), 0, tile.start)
    transition_inputs(tile, act, g, x, arcs)
    slopes = forward_pass(tile, net, act, 1)
    through_tanh(tile, slopes, scale_of(tile, g, g.target, arcs), slopes, hi)
    fill(tile, sums, 0.0, s)
    for i in range(s):
        matmul(tile, row_of_a, at(view(paths), i * s, 0), False, slopes, (s, hi), row_of_a, ZERO)
        add_magnitude(tile, sums, row_of_a, sums, s)
    for r in range(tile.size):
        row = at(view(norms), g.source[get(arcs, 0, r)], 0)
        for j in range(s):
            put(row, 0, j, get(row, 0, j) + get(sums, j, r))
