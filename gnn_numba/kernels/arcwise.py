"""The GPU's work on arcs, for the equations of `factored.py`. A step is one launch.

A thread takes one hidden unit of a node, over all of that node's arcs. T_a is computed again wherever it is needed,
which takes less time than to fetch it.
"""

import math
from typing import NamedTuple

from gnn_numba.kernels import factored
from gnn_numba.kernels.blocks import (
    add_outer,
    at,
    barrier,
    divide,
    fma,
    get,
    like,
    load_rows,
    matmul,
    put,
    store_rows,
    tiled,
    together,
    view,
)
from gnn_numba.kernels.factored import as_row
from gnn_numba.kernels.jit import inline, named, routine
from gnn_numba.kernels.layout import ADD, Arcs, Array, Block, Kernel, Net, Segments, Tile
from gnn_numba.kernels.network import arc_label_matrix, bias, keep_deltas, matrix, units
from gnn_numba.kernels.panels import panel, product, scale_by
from gnn_numba.kernels.segments import Runs, rows, summing
from gnn_numba.kernels.stopping import Gauge, raise_peaks

_project = factored.project.body
_project_back = factored.project_back.body


class ArcTerms(NamedTuple):
    """What is added up at each node n: over the arcs into it or, in BACKWARD, over those that leave it."""

    arcs: Segments
    far_end: Array  # of each arc, in the order of `arcs`
    target: Array  # likewise
    near: Array  # the term of n itself: Q or, over the arcs that leave, P
    far: Array  # the other of those two
    R: Array
    V: Array


class Next(NamedTuple):
    """What a step leaves for the stopping test and for the next step. One that stands alone has an empty table."""

    table: Array
    gauge: Gauge


@inline
def activations(terms: ArcTerms, k: int, n: int, j: int) -> float:
    """T_a = tanh(P_u + Q_n + R_a), for the arc at place k."""
    total = get(view(terms.near), n, j) + get(view(terms.far), get(view(terms.far_end), 0, k), j)
    if len(terms.R):
        total += rows((terms.arcs.indices, terms.R), k, n, j)
    return math.tanh(total)


@inline
def slopes(terms: ArcTerms, k: int, n: int, j: int) -> float:
    """1 − T_a²"""
    t = activations(terms, k, n, j)
    return fma(-t, t, like(t, 1))


@inline
def deltas(terms: ArcTerms, k: int, n: int, j: int) -> float:
    """(1 − T_a²) V_n, the gradient at the arc's first layer."""
    return slopes(terms, k, n, j) * get(view(terms.V), get(view(terms.target), 0, k), j)


def _over_arcs(term: Kernel) -> tuple[Kernel, Kernel, Kernel]:
    """Make the kernel that adds up the runs of a term, and what then gives each node's sum: in a panel, or a table."""
    sum_runs, total = summing(term)

    @routine
    @named(f"sum_{term.__name__}")
    def sum_into(tile: Tile, out: Block, terms: ArcTerms, runs: Runs) -> None:
        hi = terms.near.shape[1]
        barrier()
        for entry in together(tile.size * hi):
            r, j = divide(entry, hi)
            zero = like(get(out, j, r), 0)
            put(out, j, r, total(zero, terms, terms.arcs.indptr, runs, tile.start + r, j))
        barrier()

    @tiled(panels=1, by_entry=True)
    @named(f"sums_of_{term.__name__}")
    def sums(tile: Tile, terms: ArcTerms, runs: Runs, out: Array) -> None:
        """Set each node's row of `out` to its sum."""
        sum_into(tile, panel(tile, 0), terms, runs)
        store_rows(tile, view(out), panel(tile, 0), out.shape[1])

    return sum_runs, sum_into, sums


runs_of_activations, _sum_activations, sums_of_activations = _over_arcs(activations)
runs_of_deltas, _sum_deltas, sums_of_deltas = _over_arcs(deltas)


@tiled(panels=2, by_entry=True)
def transition_step(
    tile: Tile, g: Arcs, net: Net, terms: ArcTerms, runs: Runs, x: Array, x_next: Array, then: Next, given: tuple
) -> None:
    """Compute x_next = w_n (W1 Σ T_a + indegree(n) b1). `given` are the in-degrees and U."""
    degree, U = given
    hidden = panel(tile, 0)
    out = panel(tile, 1)
    hi = U.shape[1]
    s = x.shape[1]
    _sum_activations(tile, hidden, terms, runs)
    scale_by(tile, out, as_row(degree, tile), bias(tile.weights, net, 2), s)
    matmul(tile, out, matrix(tile.weights, net, 2), False, hidden, (s, hi), out, ADD)
    if len(g.scale):
        product(tile, out, out, as_row(g.scale, tile), s)
    store_rows(tile, view(x_next), out, s)
    if len(then.table):
        raise_peaks(tile, x, out, hidden, then.gauge)
        _project(tile, net, x_next, U, then.table)


@tiled(panels=2, by_entry=True)
def adjoint_step(
    tile: Tile, g: Arcs, net: Net, terms: ArcTerms, runs: Runs, z: Array, z_next: Array, then: Next, b: Array
) -> None:
    """Compute z_next = W_xᵀ Σ (1 − T_a²) V_n + b."""
    hidden = panel(tile, 0)
    out = panel(tile, 1)
    hi = terms.V.shape[1]
    s = z.shape[1]
    _sum_deltas(tile, hidden, terms, runs)
    load_rows(tile, out, view(b), s)
    matmul(tile, out, matrix(tile.weights, net, 1), True, hidden, (s, hi), out, ADD)
    store_rows(tile, view(z_next), out, s)
    if len(then.table):
        raise_peaks(tile, z, out, hidden, then.gauge)
        _project_back(tile, g, net, z_next, then.table)


@tiled(panels=2)
def arc_label_gradient(tile: Tile, g: Arcs, net: Net, incoming: ArcTerms, kept: Array) -> None:
    """Add the gradient of W_a."""
    delta = panel(tile, 0)
    labels = panel(tile, 1)
    hi = units(net, 1)
    width = g.arc_labels.shape[1]
    for entry in together(tile.size * hi):
        r, j = divide(entry, hi)
        put(delta, j, r, deltas(incoming, tile.start + r, g.target[tile.start + r], j))
    load_rows(tile, labels, view(g.arc_labels), width)
    add_outer(tile, arc_label_matrix(tile.gradient, net, width), delta, labels, (hi, width))
    keep_deltas(tile, kept, delta)


Four = tuple[float, float, float, float]
"""An entry of each of four neighbouring columns, which a thread keeps in its registers."""


@inline
def _times(row: Block, factor: float) -> Four:
    return get(row, 0, 0) * factor, get(row, 0, 1) * factor, get(row, 0, 2) * factor, get(row, 0, 3) * factor


@inline
def _plus_times(c: Four, a: Four, b: float) -> Four:
    return fma(a[0], b, c[0]), fma(a[1], b, c[1]), fma(a[2], b, c[2]), fma(a[3], b, c[3])


@inline
def _plus_magnitudes(c: Four, a: Four) -> Four:
    return c[0] + abs(a[0]), c[1] + abs(a[1]), c[2] + abs(a[2]), c[3] + abs(a[3])


@routine
def _four_norms(W1: Block, slope: Block, W_x: Block, s: int, hi: int) -> Four:
    """The norms of the first four columns of W1 diag(slope) W_x, whose rows are formed four at a time."""
    zero = like(get(slope, 0, 0), 0)
    norms = zeros = zero, zero, zero, zero
    for i in range(0, s, 4):
        first = second = third = fourth = zeros
        for k in range(hi):
            tangent = _times(at(W_x, k, 0), get(slope, k, 0))
            first = _plus_times(first, tangent, get(W1, i, k))
            second = _plus_times(second, tangent, get(W1, min(i + 1, s - 1), k))
            third = _plus_times(third, tangent, get(W1, min(i + 2, s - 1), k))
            fourth = _plus_times(fourth, tangent, get(W1, min(i + 3, s - 1), k))
        norms = _plus_magnitudes(norms, first)
        norms = _plus_magnitudes(norms, second if i + 1 < s else zeros)
        norms = _plus_magnitudes(norms, third if i + 2 < s else zeros)
        norms = _plus_magnitudes(norms, fourth if i + 3 < s else zeros)
    return norms


@tiled(panels=1)
def arc_norms(tile: Tile, g: Arcs, net: Net, incoming: ArcTerms, out: Array) -> None:
    """Compute the norm of each column of A_a = w_n W1 diag(1 − T_a²) W_x. A thread takes four columns of an arc.

    Any columns beyond the last come from the weights that follow W_x, and are not stored.
    """
    slope = panel(tile, 0)
    hi, s = units(net, 1), out.shape[1]
    W_x, W1 = matrix(tile.weights, net, 1), matrix(tile.weights, net, 2)
    targets = as_row(g.target, tile)
    for entry in together(tile.size * hi):
        r, j = divide(entry, hi)
        put(slope, j, r, slopes(incoming, tile.start + r, get(targets, 0, r), j))
    barrier()
    for entry in together(tile.size * ((s + 3) // 4)):
        group, r = divide(entry, tile.size)
        j = 4 * group
        for norm in _four_norms(W1, at(slope, 0, r), at(W_x, 0, j), s, hi):
            if j < s:
                put(view(out), tile.start + r, j, norm * g.scale[get(targets, 0, r)] if len(g.scale) else norm)
            j += 1
