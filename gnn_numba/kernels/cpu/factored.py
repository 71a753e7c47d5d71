"""The factored schedule's sums over arcs on the CPU, outside its loops. `kernels/factored.py` has the equations.

Rows of P, Q, R, U and V are padded with zeros to whole vectors. Nothing of size E s² is stored.
"""

from gnn_numba.kernels.cpu.blocks import add_outer, load_rows
from gnn_numba.kernels.cpu.launches import tiled
from gnn_numba.kernels.cpu.memory import at, put, strided, view
from gnn_numba.kernels.cpu.rows import (
    Adjacency,
    Terms,
    activation_on_arc,
    exponentiate_rows,
    sum_activations_and_slopes,
    sum_deltas,
    sum_squares,
)
from gnn_numba.kernels.cpu.simd import HALF, fma, lane_count, like, load, store
from gnn_numba.kernels.factored import as_row
from gnn_numba.kernels.layout import Arcs, Array, Net, Tile
from gnn_numba.kernels.network import arc_label_matrix, keep_deltas, units
from gnn_numba.kernels.panels import own_rows, panel


@tiled(panels=0)
def exponentiate(tile: Tile, table: Array, hi: int) -> None:
    """Bring a table into the exponential form of `rows.Terms`: replace each entry t with exp(2t).

    The padding goes back to zero, as the next epoch writes only the first hi entries of a row.
    """
    exponentiate_rows(view(table), own_rows(tile), tile.size, table.shape[1])
    for k in range(hi, table.shape[1]):
        for r in range(tile.size):
            put(view(table), tile.start + r, k, 0)


@tiled(panels=0)
def squares(tile: Tile, outgoing: Adjacency, terms: Terms, second: Array, fourth: Array) -> None:
    """Compute Σ T_a² and Σ T_a⁴ over the arcs that leave each node, and any kept slopes, in `outgoing`'s order."""
    places = own_rows(tile)
    sum_squares(view(second), view(fourth), places, outgoing, terms, places, tile.size)


@tiled(panels=0)
def source_sums(tile: Tile, outgoing: Adjacency, terms: Terms, out: Array) -> None:
    """Compute out_u = Σ (1 − T_a²) V_n over the arcs that leave each node u."""
    sum_deltas(view(out), as_row(outgoing.nodes, tile), outgoing, terms, own_rows(tile), tile.size)


@tiled(panels=0)
def target_sums(tile: Tile, incoming: Adjacency, terms: Terms, out: Array, V: Array) -> None:
    """Compute out_n = Σ T_a over the arcs into each node n, and multiply V_n by their Σ (1 − T_a²)."""
    nodes = as_row(incoming.nodes, tile)
    sum_activations_and_slopes(view(out), view(V), nodes, incoming, terms, own_rows(tile), tile.size)


@tiled(panels=5)
def arc_gradient(tile: Tile, g: Arcs, net: Net, incoming: Terms, V: Array, deltas: Array) -> None:
    """Add the part of d that does not sum by node: the gradient of W_a."""
    hidden = panel(tile, 0)
    labels = panel(tile, 1)
    hi = units(net, 1)
    width = g.arc_labels.shape[1]
    rows = strided(panel(tile, 4), V.shape[1])
    for a in range(tile.start, tile.start + tile.size):
        for k in range(0, V.shape[1], lane_count(HALF, rows)):
            t = activation_on_arc(g, incoming, a, k)
            store(rows, a - tile.start, k, fma(-t, t, like(t, 1)) * load(HALF, view(V), g.target[a], k))
    load_rows(tile, hidden, at(rows, -tile.start, 0), hi)
    load_rows(tile, labels, view(g.arc_labels), width)
    add_outer(tile, arc_label_matrix(tile.gradient, net, width), hidden, labels, (hi, width))
    keep_deltas(tile, deltas, hidden)
