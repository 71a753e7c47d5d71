"""The instructions of Table 5.2 that involve the transition function F, with the table's arithmetic.

Work on arcs ends in one row per arc, which a segment sum then adds up by target or by source. That
keeps tiles full and threads balanced whatever the degrees are.

A is stored by tiles, as (tiles, s², arcs in a tile); row i s + j of a tile holds A_a[i, j]. For the streamed schedule,
those tiles have one arc each.
"""

from gnn_numba.kernels.blocks import at, divide, gather, get, lanes, load_rows, put, store_rows, strided, tiled, view
from gnn_numba.kernels.inputs import arc_label_inputs, average, label_inputs, scale_of, slot_column, transition_inputs
from gnn_numba.kernels.jit import inline, routine
from gnn_numba.kernels.layout import Arcs, Array, Block, Net, Tile
from gnn_numba.kernels.network import (
    add_weight_gradient,
    backward_pass,
    depth,
    differentiate,
    forward_pass,
    input_gradient,
    keep_deltas,
    last_tanh,
    layer,
)
from gnn_numba.kernels.panels import (
    add_magnitude,
    add_product,
    fill,
    look_up,
    own_rows,
    panel,
    product,
    quotient,
    repeated,
)


@inline
def _blocks(A: Array, arc: int) -> Block:
    """The entries of A from this arc to the end of its tile."""
    tile, place = divide(arc, A.shape[2])
    return at(view(A), tile * A.shape[1], place)


@inline
def _as_panel(tile: Tile, A: Array, room: Block) -> Block:
    """The blocks of the tile's arcs in `room`, for an A whose tiles have one arc each."""
    load_rows(tile, room, strided(view(A), A.shape[1]), A.shape[1])
    return room


@routine
def _listed_rows(tile: Tile, listed: Array) -> Block:
    """The tile's part of a list of rows, in index row 0. An empty list stands for all rows."""
    for r in lanes(tile):
        put(tile.indices, 0, r, listed[tile.start + r] if len(listed) else tile.start + r)
    return tile.indices


@routine
def _block_row(tile: Tile, A: Array, listed: Array, i: int, s: int) -> None:
    """Bring row i of the listed arcs' blocks into panel 1."""
    for r in lanes(tile):
        row = at(_blocks(A, listed[tile.start + r]), i * s, 0)
        for j in range(s):
            put(panel(tile, 1), j, r, get(row, j, 0))


@tiled(panels=0)
def move_rows(tile: Tile, rows: Array, table: Array, nodes: Array, outwards: bool) -> None:
    """Copy `rows` into table[nodes] if `outwards`, and else the other way."""
    for r in lanes(tile):
        k = tile.start + r
        for j in range(rows.shape[1]):
            if outwards:
                table[nodes[k], j] = rows[k, j]
            else:
                rows[k, j] = table[nodes[k], j]


@tiled(panels=1)
def transition(tile: Tile, g: Arcs, net: Net, x: Array, listed: Array, out: Array) -> None:
    """The instruction x(t+1) = F(x(t), l): one FP for each row, whose result goes to that row of `out`.

    In the nonlinear model a row is an arc and its result h([x_u, l_n, l_u, l_a]), which the caller sums by target.
    In the positional model a row is a node and its result f([l_n, slots]). `listed` picks rows; empty stands for all.
    """
    act = panel(tile, 0)
    rows = _listed_rows(tile, listed)
    transition_inputs(tile, act, g, x, rows)
    result = forward_pass(tile, g, net, act, depth(net))
    average(tile, result, g, rows, x.shape[1])
    store_rows(tile, view(out), result, x.shape[1])


@tiled(panels=2)
def jacobian(tile: Tile, g: Arcs, net: Net, x: Array, A: Array) -> None:
    """Compute A = ∂F/∂x, by one FP and s BPs for each arc (nonlinear) or node (positional)."""
    act = panel(tile, 0)
    delta = panel(tile, 1)
    rows = own_rows(tile)
    s = x.shape[1]
    transition_inputs(tile, act, g, x, rows)
    forward_pass(tile, g, net, act, last_tanh(net))
    seed = layer(delta, net, depth(net))
    factor = scale_of(tile, g, g.target, rows)
    for i in range(s):
        for r in lanes(tile):
            put(seed, i, r, get(factor, 0, r))
        backward_pass(tile, net, act, delta, i, 1)
        if not g.slots:
            input_gradient(tile, net, at(_blocks(A, tile.start), i * s, 0), delta, (i, 1), 0, s)
        for slot in range(g.slots):
            input_gradient(tile, net, at(delta, slot * s, 0), delta, (i, 1), slot_column(g, s, slot), s)
        if g.slots:
            _keep_occupied_slots(tile, g, A, delta, rows, i, s)


@routine
def _keep_occupied_slots(tile: Tile, g: Arcs, A: Array, slots: Block, nodes: Block, i: int, s: int) -> None:
    """Copy row i of each node's Jacobian, slot by slot, into the blocks of the arcs that fill those slots."""
    for r in lanes(tile):
        first = g.first_in[get(nodes, 0, r)]
        for a in range(first, g.first_in[get(nodes, 0, r) + 1]):
            row = at(_blocks(A, a), i * s, 0)
            for j in range(s):
                put(row, j, 0, get(slots, (a - first) * s + j, r))


@tiled(panels=2)
def adjoint(tile: Tile, g: Arcs, A: Array, z: Array, listed: Array, out: Array) -> None:
    """The instruction z(t+1) = z(t) A + b: compute z_n A_a for each arc, which the caller sums by source."""
    z_n = panel(tile, 0)
    blocks = _blocks(A, tile.start)
    s = z.shape[1]
    result = at(z_n, s, 0)
    gather(tile, z_n, view(z), s, look_up(tile, 1, g.target, _listed_rows(tile, listed)))
    fill(tile, result, 0.0, s)
    for i in range(s):
        if len(listed):
            _block_row(tile, A, listed, i, s)
            add_product(tile, result, panel(tile, 1), repeated(z_n, i), s)
        else:
            add_product(tile, result, at(blocks, i * s, 0), repeated(z_n, i), s)
    store_rows(tile, view(out), result, s)


@routine
def _store_norms(tile: Tile, blocks: Block, out: Array) -> None:
    """Store the column norms of the tile's blocks, which are given as a panel."""
    result = panel(tile, 0)
    s = out.shape[1]
    fill(tile, result, 0.0, s)
    for i in range(s):
        add_magnitude(tile, result, at(blocks, i * s, 0), result, s)
    store_rows(tile, view(out), result, s)


@tiled(panels=2)
def column_norms(tile: Tile, A: Array, out: Array) -> None:
    """Compute Σ_i |A_a[i, j]| for each arc a and column j."""
    if A.shape[2] > 1:
        _store_norms(tile, _blocks(A, tile.start), out)
    else:
        _store_norms(tile, _as_panel(tile, A, panel(tile, 1)), out)


@tiled(panels=2)
def transition_weight_gradient(tile: Tile, g: Arcs, net: Net, x: Array, z: Array, deltas: Array) -> None:
    """Add d = z ∂F/∂w to the gradient, by one BP for each arc (nonlinear) or node (positional)."""
    act = panel(tile, 0)
    delta = panel(tile, 1)
    rows = own_rows(tile)
    s = x.shape[1]
    transition_inputs(tile, act, g, x, rows)
    seed = layer(delta, net, depth(net))
    gather(tile, seed, view(z), s, rows if g.slots else look_up(tile, 1, g.target, rows))
    average(tile, seed, g, rows, s)
    differentiate(tile, g, net, act, delta, deltas)


@tiled(panels=1)
def linear_setup(tile: Tile, g: Arcs, phi: Net, A: Array) -> None:
    """Compute the linear model's blocks A_a = μ / (s outdegree(u)) φ([l_n, l_u, l_a])."""
    act = panel(tile, 0)
    arcs = own_rows(tile)
    arc_label_inputs(tile, act, g, arcs)
    xi = forward_pass(tile, g, phi, act, depth(phi))
    scale = scale_of(tile, g, g.source, arcs)
    if A.shape[2] > 1:
        product(tile, _blocks(A, tile.start), xi, scale, A.shape[1])
    else:
        product(tile, xi, xi, scale, A.shape[1])
        store_rows(tile, strided(view(A), A.shape[1]), xi, A.shape[1])


@tiled(panels=1)
def forcing(tile: Tile, g: Arcs, rho: Net, out: Array) -> None:
    """Compute the linear model's constant term ρ(l_n) for each node."""
    act = panel(tile, 0)
    label_inputs(tile, act, g)
    store_rows(tile, view(out), forward_pass(tile, g, rho, act, depth(rho)), out.shape[1])


@tiled(panels=2)
def linear_transition(tile: Tile, g: Arcs, A: Array, x: Array, listed: Array, out: Array) -> None:
    """The linear model's step: compute A_a x_u for each arc, which the caller sums by target."""
    x_u = panel(tile, 0)
    blocks = _blocks(A, tile.start)
    s = x.shape[1]
    result = at(x_u, s, 0)
    gather(tile, x_u, view(x), s, look_up(tile, 1, g.source, _listed_rows(tile, listed)))
    fill(tile, result, 0.0, s)
    for i in range(s):
        if len(listed):
            _block_row(tile, A, listed, i, s)
            add_product(tile, repeated(result, i), panel(tile, 1), x_u, s)
        else:
            add_product(tile, repeated(result, i), at(blocks, i * s, 0), x_u, s)
    store_rows(tile, view(out), result, s)


@tiled(panels=2)
def linear_weight_gradient(tile: Tile, g: Arcs, phi: Net, A: Array, x: Array, z: Array, deltas: Array) -> None:
    """Add the part of d that belongs to φ: a BP from ∂(z_n A_a x_u)/∂Ξ = scale z_n x_uᵀ for each arc."""
    act = panel(tile, 0)
    delta = panel(tile, 1)
    arcs = own_rows(tile)
    s = x.shape[1]
    z_n = act
    x_u = at(act, s, 0)
    gather(tile, z_n, view(z), s, at(view(g.target), 0, tile.start))
    gather(tile, x_u, view(x), s, at(view(g.source), 0, tile.start))
    scale = scale_of(tile, g, g.source, arcs)
    product(tile, x_u, x_u, scale, s)
    for i in range(s):
        product(tile, at(layer(delta, phi, depth(phi)), i * s, 0), x_u, repeated(z_n, i), s)
    arc_label_inputs(tile, act, g, arcs)
    forward_pass(tile, g, phi, act, depth(phi) - 1)
    xi = layer(act, phi, depth(phi))  # from A, which spares φ's largest layer
    if A.shape[2] > 1:
        quotient(tile, xi, _blocks(A, tile.start), scale, s * s)
    else:
        quotient(tile, xi, _as_panel(tile, A, xi), scale, s * s)
    backward_pass(tile, phi, act, delta, 0, s * s)
    add_weight_gradient(tile, g, phi, act, delta, depth(phi))
    keep_deltas(tile, deltas, layer(delta, phi, 1))


@tiled(panels=2)
def forcing_weight_gradient(tile: Tile, g: Arcs, rho: Net, z: Array, deltas: Array) -> None:
    """Add the part of d that belongs to ρ: a BP from z_n for each node."""
    act, delta = panel(tile, 0), panel(tile, 1)
    label_inputs(tile, act, g)
    load_rows(tile, layer(delta, rho, depth(rho)), view(z), z.shape[1])
    differentiate(tile, g, rho, act, delta, deltas)
