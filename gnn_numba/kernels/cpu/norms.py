"""The column norms of the factored schedule. Two bounds rule most nodes out, and the rest are computed exactly.

With A_a = W1 diag(1 − T_a²) W_x and any number c, column j of A_a has a norm of at most

    (1)          ‖(W1 W_x)_j‖₁ + Σ_k T_ak² |W_x[k, j]| ‖(W1)_k‖₁
    (2)  |1 − c| ‖(W1 W_x)_j‖₁ + √s ‖W1‖₂ ‖(T_a² − c) ∘ (W_x)_j‖₂

The first is the tighter for few hidden units. The second, with c the node's mean T², lets their signs cancel. Over
a node's arcs, both need only Σ T_a² and Σ T_a⁴ (the second by Cauchy and Schwarz).

The columns are ranked by ‖(W1 W_x)_j‖₁ and cut into groups of a vector each. A node needs only its leading groups.
"""

from typing import NamedTuple

from gnn_numba.kernels.cpu.blocks import elementwise, load_rows, matmul
from gnn_numba.kernels.cpu.memory import at, get, prefetch, put, strided, view
from gnn_numba.kernels.cpu.rows import Terms
from gnn_numba.kernels.cpu.simd import HALF, LINE, fma, halves, lane_count, like, load, store, tanh
from gnn_numba.kernels.cpu.tiling import tiled
from gnn_numba.kernels.jit import inline, kernel, routine
from gnn_numba.kernels.layout import ZERO, Arcs, Array, Block, Lanes, Net, Tile
from gnn_numba.kernels.network import matrix, units
from gnn_numba.kernels.panels import add_magnitude, add_product, fill, panel, repeated

_SLACK = 1 + 1e-5  # on Σ T⁴, for the rounding in a variance that nearly cancels
_AHEAD = 16


class Columns(NamedTuple):
    """What the weights say about each column j of A_a = Σ_k (1 − T_ak²) W1[:, k] W_x[k, :]."""

    factors: Array
    """[0, j]: Σ_i |W1[i, k] W_x[k, j]| for each k, then ‖(W1 W_x)_j‖₁.
    [1, j]: W_x[k, j]² for each k, then s ‖(W1 W1ᵀ)_j‖₁, of which the largest bounds s ‖W1‖₂²."""
    ranking: Array  # [0]: the columns in order; [1]: how many groups it takes to include each
    paths: Array  # [group, i // 2, k]: W1[i, k] W_x[k, j] for the group's j, and the same for i + 1


@kernel
def describe_columns(weights: Array, net: Net, columns: Columns) -> None:
    w0, w1, hi, s = matrix(view(weights), net, 1), matrix(view(weights), net, 2), units(net, 1), units(net, 2)
    (factors, ranking, paths), lanes = columns, lane_count(HALF, w0)
    for j in range(s):
        for k in range(hi):
            factors[0, j, k], factors[1, j, k] = 0, get(w0, k, j) * get(w0, k, j)
        factors[0, j, hi] = factors[1, j, hi] = 0
        for i in range(s):
            entry = overlap = like(get(w0, 0, 0), 0)
            for k in range(hi):
                path = get(w1, i, k) * get(w0, k, j)
                put(view(factors), j, k, get(view(factors), j, k) + abs(path))
                entry += path
                overlap += get(w1, i, k) * get(w1, j, k)
            factors[0, j, hi] += abs(entry)
            factors[1, j, hi] += abs(overlap)
        factors[1, j, hi] *= like(get(w0, 0, 0), s)
        rank = j
        while rank and factors[0, ranking[0, rank - 1], hi] < factors[0, j, hi]:
            ranking[0, rank] = ranking[0, rank - 1]
            rank -= 1
        ranking[0, rank] = j
    for rank in range(s):
        j = ranking[0, rank]
        ranking[1, j] = rank // lanes + 1
        for i in range(s):
            strip = at(view(paths), (rank // lanes * paths.shape[1] + i // 2) * hi, i % 2 * lanes + rank % lanes)
            for k in range(hi):
                put(strip, k, 0, get(w1, i, k) * get(w0, k, j))


@elementwise
def _with_slack(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """slack out + a"""
    return fma(like(out, _SLACK), out, a)


@tiled(panels=5)
def column_bounds(
    tile: Tile, sums: tuple, fan_out: Array, columns: Columns, mu: float, groups: Array, doubtful: Array
) -> None:
    """Flag the nodes that may exceed μ, and note how many groups of columns each needs.

    `sums` are those of `squares`, and `fan_out` the sum of the aggregation factors over the arcs that leave a node.
    """
    second, fourth, rows = panel(tile, 0), panel(tile, 1), panel(tile, 4)
    first_bound, spread, factors, weight = (
        panel(tile, 2),
        panel(tile, 3),
        columns.factors,
        at(view(fan_out), 0, tile.start),
    )
    s, hi, one, needed = factors.shape[1], factors.shape[2] - 1, like(mu, 1), at(view(groups), 0, tile.start)
    load_rows(tile, second, view(sums[0]), hi)
    load_rows(tile, fourth, view(sums[1]), hi)
    fill(tile, rows, 0.0, 1)
    add_magnitude(tile, repeated(rows, 0), second, second, hi)
    gain = like(mu, 0)
    for j in range(s):
        gain = max(gain, factors[1, j, hi])
    for r in range(tile.size):
        c = get(rows, 0, r) / max(get(weight, 0, r) * like(mu, hi), like(mu, 1e-30))
        put(second, hi, r, get(weight, 0, r))
        put(rows, 0, r, -(c + c))
        put(rows, 1, r, c * c * get(weight, 0, r))
        put(rows, 2, r, abs(one - c) * get(weight, 0, r))
        put(rows, 3, r, gain * get(weight, 0, r))
        put(needed, 0, r, 0)
    _with_slack(tile, fourth, repeated(rows, 1), fourth, hi)
    add_product(tile, fourth, second, repeated(rows, 0), hi)  # Σ (T² − c)²
    matmul(tile, first_bound, view(factors), False, second, (s, hi + 1), spread, ZERO)
    matmul(tile, spread, at(view(factors), s, 0), False, fourth, (s, hi), spread, ZERO)
    for j in range(s):
        linear, group = factors[0, j, hi], columns.ranking[1, j]
        for r in range(tile.size):
            room = mu - get(rows, 2, r) * linear
            within = (room > like(mu, 0)) & (get(rows, 3, r) * get(spread, j, r) <= room * room)
            safe = (get(first_bound, j, r) <= mu) | within
            put(needed, 0, r, max(get(needed, 0, r), group * (not safe)))
    for r in range(tile.size):
        doubtful[tile.start + r] = get(needed, 0, r) > 0


@routine
def _slopes(tile: Tile, out: Block, g: Arcs, terms: Terms, listed: Array) -> None:
    """scale (1 − T_a²) for the tile's listed arcs."""
    source, target, arcs = view(g.source), view(g.target), view(listed)
    for k in range(0, terms.own.shape[1], lane_count(HALF, out)):
        for r in range(tile.size):
            ahead, a = get(arcs, 0, tile.start + min(r + _AHEAD, tile.size - 1)), get(arcs, 0, tile.start + r)
            prefetch(view(terms.own), get(target, 0, ahead), k)
            pre = load(HALF, view(terms.own), get(target, 0, a), k) + load(
                HALF, view(terms.other), get(source, 0, a), k
            )
            t = tanh(pre + load(HALF, view(terms.R), a, k) if len(terms.R) else pre)
            slope = fma(-t, t, like(t, 1))
            store(out, r, k, slope * like(t, get(view(g.scale), 0, get(target, 0, a))) if len(g.scale) else slope)


@inline
def _both_rows(pair: Lanes) -> Lanes:
    upper, lower = halves(abs(pair))
    return upper + lower


@inline
def _four_arcs(out: Block, slopes: Block, paths: Array, group: int) -> None:
    """out[r] = Σ_i |A_r[i, j]| for four arcs, and the columns j of one group."""
    pairs, hi = paths.shape[1], paths.shape[2]
    s0 = s1 = s2 = s3 = like(load(HALF, out, 0, 0), 0)
    for pair in range(pairs):
        strip = at(view(paths), (group * pairs + pair) * hi, 0)
        c0 = c1 = c2 = c3 = like(load(LINE, strip, 0, 0), 0)
        for k in range(hi):
            v = load(LINE, strip, k, 0)
            c0, c1 = fma(like(v, get(slopes, 0, k)), v, c0), fma(like(v, get(slopes, 1, k)), v, c1)
            c2, c3 = fma(like(v, get(slopes, 2, k)), v, c2), fma(like(v, get(slopes, 3, k)), v, c3)
        s0, s1, s2, s3 = s0 + _both_rows(c0), s1 + _both_rows(c1), s2 + _both_rows(c2), s3 + _both_rows(c3)
    store(out, 0, 0, s0)
    store(out, 1, 0, s1)
    store(out, 2, 0, s2)
    store(out, 3, 0, s3)


@tiled(panels=5)
def exact_norms(
    tile: Tile, g: Arcs, terms: Terms, columns: Columns, groups: Array, listed: Array, ranked: Array, tally: Array
) -> None:
    """Add the listed arcs' column norms to their sources, in ranked order. No source's arcs span two chunks.

    Arcs go in fours, and `tally` counts the groups of columns that the fours and the single arcs have needed.
    """
    slopes, lanes = strided(tile.scratch, terms.own.shape[1]), lane_count(HALF, tile.scratch)
    norms, sources, depths = strided(panel(tile, 4), lanes), tile.indices, at(tile.indices, 1, 0)
    _slopes(tile, slopes, g, terms, listed)
    for r in range(tile.size + -tile.size % 4):  # the last four is filled up with zeros
        u = get(view(g.source), 0, get(view(listed), 0, tile.start + min(r, tile.size - 1)))
        put(sources, 0, r, u)
        put(depths, 0, r, get(view(groups), 0, u) if r < tile.size else 0)
        for k in range(0 if r < tile.size else terms.own.shape[1]):
            put(slopes, r, k, 0)
    fours = singles = 0
    for group in range(len(columns.paths)):
        for r in range(0, tile.size, 4):
            if max(get(depths, 0, r), get(depths, 0, r + 1), get(depths, 0, r + 2), get(depths, 0, r + 3)) > group:
                _four_arcs(norms, at(slopes, r, 0), columns.paths, group)
                fours += 1
                for k in range(4):
                    if get(depths, 0, r + k) > group:
                        row = at(view(ranked), get(sources, 0, r + k), group * lanes)
                        store(row, 0, 0, load(HALF, row, 0, 0) + load(HALF, norms, k, 0))
                        singles += 1
    tally[tile.chunk, 0] += fours
    tally[tile.chunk, 1] += singles


@tiled(panels=0)
def unrank(tile: Tile, columns: Columns, groups: Array, ranked: Array, norms: Array) -> None:
    """Move the norms to their own columns, which leaves `ranked` clear. Those that a bound ruled out become 0."""
    rows, s = at(view(norms), tile.start, 0), norms.shape[1]
    for k in range(tile.size * s):
        put(rows, 0, k, 0)
    for r in range(tile.size):
        for rank in range(s if get(view(groups), 0, tile.start + r) else 0):
            put(rows, r, get(view(columns.ranking), 0, rank), get(view(ranked), tile.start + r, rank))
            put(view(ranked), tile.start + r, rank, 0)
