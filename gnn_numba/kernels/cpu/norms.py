"""The column norms of the factored schedule. Three bounds rule nodes out, and the rest are computed exactly.

With A_a = W1 diag(1 − T_a²) W_x, m_kj = |W_x[k, j]| ‖(W1)_k‖₁ and any number c, column j of A_a has a norm of at most

    (1)  Σ_k (1 − T_ak²) m_kj
    (2)  ‖(W1 W_x)_j‖₁ + Σ_k T_ak² m_kj
    (3)  |1 − c| ‖(W1 W_x)_j‖₁ + √s ‖W1‖₂ ‖(T_a² − c) ∘ (W_x)_j‖₂

The first suits saturated units, and the second nearly linear ones. The third, with c the node's mean T², lets the signs
of many units cancel. Over a node's arcs, they need only Σ T_a² and Σ T_a⁴ (the third by Cauchy and Schwarz).

The columns are ranked by ‖(W1 W_x)_j‖₁ and cut into groups of a vector each. A node needs only its leading groups.
Of the arcs that have the same block, only one is computed: see `engine/schedules/factored.py`.
"""

import math
from typing import NamedTuple

from gnn_numba.kernels.cpu.blocks import elementwise, load_rows, matmul
from gnn_numba.kernels.cpu.launches import TILE, tiled
from gnn_numba.kernels.cpu.memory import at, get, put, strided, view
from gnn_numba.kernels.cpu.products import multiply
from gnn_numba.kernels.cpu.rows import Adjacency, Terms, arcs_at, slope_of
from gnn_numba.kernels.cpu.simd import HALF, LINE, fma, halves, lane_count, like, load, store
from gnn_numba.kernels.jit import inline, kernel, routine
from gnn_numba.kernels.layout import ZERO, Array, Block, Lanes, Net, Segments, Tile
from gnn_numba.kernels.network import matrix, units
from gnn_numba.kernels.panels import add_magnitude, add_product, fill, panel, repeated

_SLACK = 1 + 1e-5  # for the rounding in a difference that nearly cancels
_LEAST = 1e-30  # far above underflow


class Columns(NamedTuple):
    """What the weights say about each column j of A_a = Σ_k (1 − T_ak²) W1[:, k] W_x[k, :]."""

    factors: Array
    """[0, j]: m_kj for each k, then ‖(W1 W_x)_j‖₁.  [1, j]: W_x[k, j]² for each k, then the sum of row [0, j]."""
    ranking: Array  # [0]: the columns in order; [1]: how many groups it takes to include each; [2]: 0 .. s - 1
    paths: Array  # [group, i // 2, k]: W1[i, k] W_x[k, j] for the group's j, and the same for i + 1
    limits: Array  # μ, and the `spectral_bound`


class Leaving(NamedTuple):
    """The arcs that leave each node."""

    adjacency: Adjacency
    arcs: Segments  # their numbers, in the same order
    multiplicity: Array  # by those numbers
    fan_out: Array  # the sum of their aggregation factors, for each place of the adjacency. Infinite if no bound holds.


@kernel
def spectral_bound(last: Array, transposed: Array, powers: tuple, zeros: Array, columns: Columns) -> float:
    """The factor of bound (3), squared: s ‖(W1 W1ᵀ)⁴‖₁^¼, which is a little above s ‖W1‖₂².

    `last` is W1, and `powers` are two s × s matrices of scratch. All rows are padded.
    """
    a, b = powers
    rows = at(view(columns.ranking), 2, 0)
    start = strided(view(zeros), 0)
    s = len(a)
    multiply(view(a), start, rows, view(last), transposed, s)
    multiply(view(b), start, rows, view(a), a, s)
    multiply(view(a), start, rows, view(b), b, s)
    most = like(a[0, 0], _LEAST)
    for i in range(s):
        norm = like(most, 0)
        for j in range(s):
            norm += abs(a[i, j])
        most = max(most, norm) if norm == norm else like(most, math.inf)
    return like(most, s) * math.sqrt(math.sqrt(most))


@kernel
def describe_columns(weights: Array, net: Net, columns: Columns) -> None:
    """Fill `columns` from the weights. This is done once an epoch."""
    w0 = matrix(view(weights), net, 1)
    w1 = matrix(view(weights), net, 2)
    hi = units(net, 1)
    s = units(net, 2)
    factors, ranking, paths, _ = columns
    lanes = lane_count(HALF, w0)
    zero = like(get(w0, 0, 0), 0)
    for k in range(hi):
        fan = zero
        for i in range(s):
            fan += abs(get(w1, i, k))
        for j in range(s):
            factors[0, j, k] = fan * abs(get(w0, k, j))
            factors[1, j, k] = get(w0, k, j) * get(w0, k, j)
    for j in range(s):
        linear = zero
        for i in range(s):
            entry = zero
            for k in range(hi):
                entry += get(w1, i, k) * get(w0, k, j)
            linear += abs(entry)
        factors[0, j, hi] = factors[1, j, hi] = linear
        for k in range(hi):
            factors[1, j, hi] += factors[0, j, k]
        rank = j  # an insertion sort, by falling norm
        while rank and factors[0, ranking[0, rank - 1], hi] < linear:
            ranking[0, rank] = ranking[0, rank - 1]
            rank -= 1
        ranking[0, rank] = j
    for rank in range(s):
        j = ranking[0, rank]
        ranking[1, j] = rank // lanes + 1
        for i in range(s):
            row = (rank // lanes * paths.shape[1] + i // 2) * hi
            strip = at(view(paths), row, i % 2 * lanes + rank % lanes)
            for k in range(hi):
                put(strip, k, 0, get(w1, i, k) * get(w0, k, j))


@elementwise
def _with_slack(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Set out to _SLACK × out + a."""
    return fma(like(out, _SLACK), out, a)


@routine
def _rule_out(tile: Tile, sums: tuple, weight: Block, columns: Columns, needed: Block) -> None:
    """Note in `needed` how many groups of columns may exceed μ at each node, by the three bounds above.

    `sums` are Σ T_a² and Σ T_a⁴, and `weight` is each node's sum of aggregation factors.
    """
    second = panel(tile, 0)
    fourth = panel(tile, 1)
    direct = panel(tile, 2)
    spread = panel(tile, 3)
    rows = panel(tile, 4)
    mu = columns.limits[0]
    gain = columns.limits[1]
    factors = columns.factors
    s = factors.shape[1]
    hi = factors.shape[2] - 1
    one = like(mu, 1)
    load_rows(tile, second, view(sums[0]), hi)
    load_rows(tile, fourth, view(sums[1]), hi)
    fill(tile, rows, 0.0, 1)
    add_magnitude(tile, repeated(rows, 0), second, second, hi)
    for r in range(tile.size):
        c = get(rows, 0, r) / max(get(weight, 0, r) * like(mu, hi), like(mu, _LEAST))
        put(second, hi, r, get(weight, 0, r))
        put(rows, 0, r, -(c + c))  # rows 0 and 1 turn Σ T⁴ into Σ (T² − c)²
        put(rows, 1, r, c * c * get(weight, 0, r))
        put(rows, 2, r, abs(one - c) * get(weight, 0, r))  # rows 2 and 3 are the factors of bound (3)
        put(rows, 3, r, gain * get(weight, 0, r))
        put(rows, 4, r, like(mu, _SLACK) * get(weight, 0, r))  # and this is the factor of bound (1)
        put(needed, 0, r, 0)
    _with_slack(tile, fourth, repeated(rows, 1), fourth, hi)
    add_product(tile, fourth, second, repeated(rows, 0), hi)  # Σ (T² − c)²
    matmul(tile, direct, view(factors), False, second, (s, hi + 1), spread, ZERO)
    matmul(tile, spread, at(view(factors), s, 0), False, fourth, (s, hi), spread, ZERO)
    for j in range(s):
        linear = factors[0, j, hi]
        both = factors[1, j, hi]  # the sum of bounds (1) and (2), in which T cancels
        group = columns.ranking[1, j]
        for r in range(tile.size):
            room = mu - get(rows, 2, r) * linear
            # `&` and `|` do not branch, so this loop can be vectorised.
            by_third = (room > like(mu, 0)) & (get(rows, 3, r) * get(spread, j, r) <= room * room)
            by_second = get(direct, j, r) <= mu
            by_first = get(rows, 4, r) * both - get(direct, j, r) <= mu
            groups = 0 if by_third | (by_second | by_first) else group
            put(needed, 0, r, max(get(needed, 0, r), groups))


@inline
def _both_rows(pair: Lanes) -> Lanes:
    """The sum of the magnitudes of the two rows of A that a vector holds side by side."""
    upper, lower = halves(abs(pair))
    return upper + lower


@inline
def _four_arcs(out: Block, slopes: Block, paths: Array, group: int) -> None:
    """out[r] = Σ_i |A_r[i, j]| for four arcs, and the columns j of one group."""
    pairs = paths.shape[1]
    hi = paths.shape[2]
    zero = like(load(HALF, out, 0, 0), 0)
    s0 = zero
    s1 = zero
    s2 = zero
    s3 = zero
    for pair in range(pairs):
        strip = at(view(paths), (group * pairs + pair) * hi, 0)
        zero_line = like(load(LINE, strip, 0, 0), 0)
        c0 = zero_line
        c1 = zero_line
        c2 = zero_line
        c3 = zero_line
        for k in range(hi):
            v = load(LINE, strip, k, 0)
            c0 = fma(like(v, get(slopes, 0, k)), v, c0)
            c1 = fma(like(v, get(slopes, 1, k)), v, c1)
            c2 = fma(like(v, get(slopes, 2, k)), v, c2)
            c3 = fma(like(v, get(slopes, 3, k)), v, c3)
        s0 = s0 + _both_rows(c0)
        s1 = s1 + _both_rows(c1)
        s2 = s2 + _both_rows(c2)
        s3 = s3 + _both_rows(c3)
    store(out, 0, 0, s0)
    store(out, 1, 0, s1)
    store(out, 2, 0, s2)
    store(out, 3, 0, s3)


@routine
def _add_exact(tile: Tile, slopes: Block, count: int, padded: int, paths: Array, ranked: Block, tally: Array) -> None:
    """Add the column norms of some arcs to their sources' rows. Index rows 1 and 2 hold each one's source and groups.

    Arcs go in fours, and `tally` counts the groups of columns that the fours and the single arcs have needed.
    """
    sources = at(tile.indices, 1, 0)
    depths = at(tile.indices, 2, 0)
    lanes = lane_count(HALF, slopes)
    norms = strided(panel(tile, 4), lanes)
    fours = 0
    singles = 0
    for r in range(count, count + -count % 4):  # the last four is filled up with zeros
        put(depths, 0, r, 0)
        for k in range(0, padded, lanes):
            store(slopes, r, k, like(load(HALF, slopes, 0, 0), 0))
    for group in range(len(paths)):
        for r in range(0, count, 4):
            if max(get(depths, 0, r), get(depths, 0, r + 1), get(depths, 0, r + 2), get(depths, 0, r + 3)) > group:
                _four_arcs(norms, at(slopes, r, 0), paths, group)
                fours += 1
                for k in range(4):
                    if get(depths, 0, r + k) > group:
                        row = at(ranked, get(sources, 0, r + k), group * lanes)
                        store(row, 0, 0, load(HALF, row, 0, 0) + load(HALF, norms, k, 0))
                        singles += 1
    tally[tile.chunk, 0] += fours
    tally[tile.chunk, 1] += singles
    tally[tile.chunk, 2] += count


@routine
def _fetch_slopes(tile: Tile, slopes: Block, count: int, outgoing: Adjacency, terms: Terms) -> None:
    """Fill a row with 1 − T_a² for each listed arc, times its multiplicity and its aggregation factor.

    Index row 1 holds each one's source in the tile, row 3 its position in the adjacency, and row 4 its multiplicity.
    """
    for i in range(count):
        node = get(view(outgoing.nodes), 0, tile.start + get(tile.indices, 1, i))
        a = get(tile.indices, 3, i)
        factor = like(get(slopes, 0, 0), get(tile.indices, 4, i))
        if len(terms.extra):
            factor *= get(view(terms.extra), get(view(outgoing.neighbour), 0, a), 0)
        for c in range(0, terms.own.shape[1], lane_count(HALF, slopes)):
            slope = slope_of(outgoing, terms, node, a, c)
            store(slopes, i, c, slope * like(slope, factor))


@tiled(panels=5)
def column_norms(
    tile: Tile, leaving: Leaving, terms: Terms, sums: tuple, columns: Columns, norms: Array, tally: Array
) -> None:
    """Set `norms` to c_uj, or to 0 where a bound shows it to be at most μ.

    `sums` are those of `squares`, in the order of the adjacency. `terms.extra` has the aggregation factors, if any.
    """
    outgoing = leaving.adjacency
    needed = tile.indices
    nodes = at(view(outgoing.nodes), 0, tile.start)
    _rule_out(tile, sums, at(view(leaving.fan_out), 0, tile.start), columns, needed)
    padded = terms.own.shape[1]
    width = len(columns.paths) * lane_count(HALF, tile.scratch)
    slopes = strided(tile.scratch, padded)
    ranked = strided(panel(tile, 2), width)
    for k in range(tile.size * width):
        put(ranked, 0, k, 0)
    count = 0
    for r in range(tile.size):
        if not get(needed, 0, r):
            continue
        first, end = arcs_at(outgoing, tile.start + r)
        numbers = at(view(leaving.arcs.indices), 0, get(view(leaving.arcs.indptr), 0, get(nodes, 0, r)) - first)
        for a in range(first, end):  # each arc is written down, and overwritten unless it is counted
            multiplicity = get(view(leaving.multiplicity), 0, get(numbers, 0, a))
            put(tile.indices, 1, count, r)
            put(tile.indices, 2, count, get(needed, 0, r))
            put(tile.indices, 3, count, a)
            put(tile.indices, 4, count, multiplicity)
            count += multiplicity > 0
            if count == TILE:
                _fetch_slopes(tile, slopes, count, outgoing, terms)
                _add_exact(tile, slopes, count, padded, columns.paths, ranked, tally)
                count = 0
    _fetch_slopes(tile, slopes, count, outgoing, terms)
    _add_exact(tile, slopes, count, padded, columns.paths, ranked, tally)
    for rank in range(norms.shape[1]):
        column = at(view(norms), 0, columns.ranking[0, rank])
        for r in range(tile.size):
            put(column, get(nodes, 0, r), 0, get(ranked, r, rank))
