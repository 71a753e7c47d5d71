"""The GPU's steps for the equations of `factored.py`. Each is one launch, with a thread for each hidden unit."""

import math
from typing import NamedTuple

from gnn_numba.kernels import factored, stopping
from gnn_numba.kernels.blocks import (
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
from gnn_numba.kernels.network import bias, matrix
from gnn_numba.kernels.panels import panel, product, scale_by
from gnn_numba.kernels.segments import Runs, summing
from gnn_numba.kernels.stopping import Gauge

PANEL_ROWS_AT_LEAST = 3
"""For `stopping.measure`. Otherwise the panels of a step hold only a state, or the hidden units."""
_project = factored.project.body
_project_back = factored.project_back.body
_measure = stopping.measure.body


class ArcTerms(NamedTuple):
    """What a step adds up at each node: over the arcs into it or, in BACKWARD, over those that leave it."""

    arcs: Segments
    far_end: Array  # of each arc
    table: Array  # P, or V
    fixed: Array  # Q, or T
    R: Array


class Next(NamedTuple):
    """What a step leaves for the stopping test and for the next step. One that stands alone has an empty table."""

    table: Array
    gauge: Gauge


@inline
def activations(terms: ArcTerms, a: int, n: int, j: int) -> float:
    """T_a = tanh(P_u + Q_n + R_a)"""
    total = get(view(terms.table), get(view(terms.far_end), 0, a), j) + get(view(terms.fixed), n, j)
    return math.tanh(total + get(view(terms.R), a, j) if len(terms.R) else total)


@inline
def deltas(terms: ArcTerms, k: int, u: int, j: int) -> float:
    """(1 − T_a²) V_n"""
    a = get(view(terms.arcs.indices), 0, k)
    t = get(view(terms.fixed), a, j)
    return get(view(terms.table), get(view(terms.far_end), 0, a), j) * fma(-t, t, like(t, 1))


def _over_arcs(term: Kernel) -> tuple[Kernel, Kernel]:
    """The kernel that adds up the runs of a term, and the routine that then puts each node's sum into a panel."""
    sum_runs, total = summing(term)

    @routine
    @named(f"sum_{term.__name__}")
    def sum_into(tile: Tile, out: Block, terms: ArcTerms, runs: Runs) -> None:
        hi = terms.table.shape[1]
        barrier()
        for entry in together(tile.size * hi):
            r, j = divide(entry, hi)
            zero = like(get(out, j, r), 0)
            put(out, j, r, total(zero, terms, terms.arcs.indptr, runs, tile.start + r, j))
        barrier()

    return sum_runs, sum_into


runs_of_activations, _sum_activations = _over_arcs(activations)
runs_of_deltas, _sum_deltas = _over_arcs(deltas)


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
        _measure(tile, x, x_next, then.gauge)
        _project(tile, net, x_next, U, then.table)


@tiled(panels=2, by_entry=True)
def adjoint_step(
    tile: Tile, g: Arcs, net: Net, terms: ArcTerms, runs: Runs, z: Array, z_next: Array, then: Next, b: Array
) -> None:
    """Compute z_next = W_xᵀ Σ (1 − T_a²) V_n + b."""
    hidden = panel(tile, 0)
    out = panel(tile, 1)
    hi = terms.table.shape[1]
    s = z.shape[1]
    _sum_deltas(tile, hidden, terms, runs)
    load_rows(tile, out, view(b), s)
    matmul(tile, out, matrix(tile.weights, net, 1), True, hidden, (s, hi), out, ADD)
    store_rows(tile, view(z_next), out, s)
    if len(then.table):
        _measure(tile, z, z_next, then.gauge)
        _project_back(tile, g, net, z_next, then.table)
