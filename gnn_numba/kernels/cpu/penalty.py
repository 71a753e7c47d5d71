"""The penalty's gradient in the factored schedule, from only the columns that exceed μ.

Column j of A_a is W1 t, where t = (1 − T_a²) ∘ (W_x)_j. With σ = κ_j sign(W1 t) and κ_j = 2β max(0, c_uj − μ), it adds

    σ tᵀ                      to the gradient of W1,
    (W1ᵀ σ) ∘ (1 − T_a²)      to that of (W_x)_j,
    −2 T_a ∘ (W1ᵀ σ) ∘ t      to that at the first layer, whose BP all columns share.

The scratch holds padded rows, as in `rows.py`: one for each arc of the tile, or for each that a column lists.
"""

from typing import NamedTuple

from gnn_numba.kernels.cpu.blocks import load_rows
from gnn_numba.kernels.cpu.launches import tiled
from gnn_numba.kernels.cpu.memory import at, get, prefetch, put, strided, view
from gnn_numba.kernels.cpu.products import count_up, multiply
from gnn_numba.kernels.cpu.rows import Terms, activation_on_arc
from gnn_numba.kernels.cpu.simd import HALF, fma, lane_count, like, load, sign, store
from gnn_numba.kernels.inputs import transition_inputs
from gnn_numba.kernels.jit import inline, kernel, routine
from gnn_numba.kernels.layout import Arcs, Array, Block, Net, Tile
from gnn_numba.kernels.network import add_weight_gradient, layer, matrix, units
from gnn_numba.kernels.panels import look_up, panel


class Matrices(NamedTuple):
    """h's weights, in padded rows."""

    W_x_transposed: Array
    W1: Array
    W1_transposed: Array
    zeros: Array  # one row


@kernel
def keep_distinct(listed: Array, count: int, multiplicity: Array) -> int:
    """Drop from a list of so many arcs those for which another stands in. Returns how many are left."""
    left = 0
    for k in range(count):
        listed[left] = listed[k]
        left += multiplicity[listed[k]] > 0
    return left


@inline
def _add_row(sums: Block, row: Block, count: int) -> None:
    """Add the first entries of a row to a column of the float64 gradient."""
    for k in range(count):
        put(sums, k, 0, get(sums, k, 0) + get(row, 0, k))


@routine
def _add_outer_of_rows(sums: Block, a: Block, b: Block, count: int, shape: tuple[int, int], spare: Block) -> None:
    """sums[i, k] += Σ_c a[c, i] b[c, k] over so many rows c. It goes four i at a time, through four `spare` rows."""
    for i in range(0, shape[0], 4):
        for k in range(0, shape[1], lane_count(HALF, b)):
            c0 = c1 = c2 = c3 = like(load(HALF, b, 0, 0), 0)
            for c in range(count):
                v = load(HALF, b, c, k)
                c0 = fma(like(v, get(a, c, i)), v, c0)
                c1 = fma(like(v, get(a, c, i + 1)), v, c1)
                c2 = fma(like(v, get(a, c, i + 2)), v, c2)
                c3 = fma(like(v, get(a, c, i + 3)), v, c3)
            store(spare, 0, k, c0)
            store(spare, 1, k, c1)
            store(spare, 2, k, c2)
            store(spare, 3, k, c3)
        for row in range(min(4, shape[0] - i)):
            _add_row(strided(at(sums, i + row, 0), 1), at(spare, row, 0), shape[1])


@routine
def _add_column(tile: Tile, net: Net, w: Matrices, j: int, count: int, kappa: Block) -> None:
    """Add column j's terms for the `count` arcs in index row 0. Panel 0 holds T, and panel 1 gains (W1ᵀ σ) ∘ t."""
    hi = units(net, 1)
    s = units(net, 2)
    hidden_row = w.W1.shape[1]
    state_row = w.W1_transposed.shape[1]
    lanes = lane_count(HALF, tile.scratch)
    T = strided(panel(tile, 0), hidden_row)
    curvature = strided(panel(tile, 1), hidden_row)
    tangent = strided(panel(tile, 2), hidden_row)
    sigma = strided(panel(tile, 3), state_row)
    pulled = strided(panel(tile, 4), hidden_row)
    in_order = at(tile.indices, 2, 0)
    zeros = strided(view(w.zeros), 0)

    for k in range(0, hidden_row, lanes):
        column = load(HALF, view(w.W_x_transposed), j, k)
        for c in range(count):
            t = load(HALF, T, get(tile.indices, 0, c), k)
            store(tangent, c, k, fma(-t, t, like(t, 1)) * column)
    multiply(sigma, zeros, in_order, tangent, w.W1_transposed, count)
    for i in range(0, state_row, lanes):
        for c in range(count):
            signs = sign(load(HALF, sigma, c, i))
            store(sigma, c, i, signs * like(signs, get(kappa, 0, c)))
    _add_outer_of_rows(matrix(tile.gradient, net, 2), sigma, tangent, count, (s, hi), pulled)

    multiply(pulled, zeros, in_order, sigma, w.W1, count)
    for k in range(0, hidden_row, lanes):
        of_column = like(load(HALF, pulled, 0, 0), 0)
        for c in range(count):
            r = get(tile.indices, 0, c)
            t = load(HALF, T, r, k)
            pull = load(HALF, pulled, c, k)
            of_column = fma(pull, fma(-t, t, like(t, 1)), of_column)
            store(curvature, r, k, fma(pull, load(HALF, tangent, c, k), load(HALF, curvature, r, k)))
        store(sigma, 0, k, of_column)
    _add_row(at(matrix(tile.gradient, net, 1), 0, j), sigma, hi)


@tiled(panels=5)
def gradient_by_columns(
    tile: Tile,
    g: Arcs,
    net: Net,
    incoming: Terms,
    w: Matrices,
    x: Array,
    norms: Array,
    listed: Array,
    multiplicity: Array,
    mu: float,
    slope: float,
    tally: Array,
) -> None:
    """Add β ∂p/∂w over the listed arcs, each for as many as it stands for. `slope` is 2β.

    `tally` counts the arcs, the columns above μ summed over them, and the calls of `_add_column`.
    """
    arcs = at(view(listed), 0, tile.start)
    sources = look_up(tile, 1, g.source, arcs)
    count_up(tile)
    hidden_row = w.W1.shape[1]
    lanes = lane_count(HALF, tile.scratch)
    T = strided(panel(tile, 0), hidden_row)
    curvature = strided(panel(tile, 1), hidden_row)
    kappa = at(panel(tile, 0), tile.panel_rows - 1, 0)
    for r in range(tile.size):  # the listed arcs are scattered, so their rows would each wait for memory in turn
        prefetch(view(incoming.own), g.target[get(arcs, 0, r)], 0)
        prefetch(view(incoming.other), get(sources, 0, r), 0)
        prefetch(view(norms), get(sources, 0, r), 0)
        prefetch(view(x), get(sources, 0, r), 0)
    for k in range(0, hidden_row, lanes):
        for r in range(tile.size):
            t = activation_on_arc(g, incoming, get(arcs, 0, r), k)
            store(T, r, k, t)
            store(curvature, r, k, like(t, 0))

    for j in range(x.shape[1]):
        count = 0
        for r in range(tile.size):  # each arc is written down, and overwritten unless it is counted
            put(tile.indices, 0, count, r)
            count += get(view(norms), get(sources, 0, r), j) > mu
        for c in range(count):
            a = get(arcs, 0, get(tile.indices, 0, c))
            factor = slope * like(mu, multiplicity[a]) * (get(view(norms), g.source[a], j) - mu)
            put(kappa, 0, c, factor * g.scale[g.target[a]] if len(g.scale) else factor)
        if count:
            _add_column(tile, net, w, j, count, kappa)
            tally[tile.chunk, 1] += count
            tally[tile.chunk, 2] += 1
    tally[tile.chunk, 0] += tile.size

    for r in range(tile.size):
        for k in range(0, hidden_row, lanes):
            t = load(HALF, T, r, k)
            store(curvature, r, k, like(t, -2) * t * load(HALF, curvature, r, k))
    act = panel(tile, 0)
    delta = panel(tile, 2)
    load_rows(tile, layer(delta, net, 1), at(curvature, -tile.start, 0), units(net, 1))
    transition_inputs(tile, act, g, x, arcs)
    add_weight_gradient(tile, g, net, act, delta, 1)
