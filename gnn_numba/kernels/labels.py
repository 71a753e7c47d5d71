"""The gradient at the labels, from the `deltas` (the gradient at a first layer) that the weight gradients keep."""

from gnn_numba.kernels.blocks import at, get, lanes, load_rows, matmul, put, store_rows, tiled, view
from gnn_numba.kernels.inputs import slot_column
from gnn_numba.kernels.layout import ADD, Arcs, Array, Net, Tile
from gnn_numba.kernels.network import matrix, units
from gnn_numba.kernels.panels import panel


@tiled(panels=2)
def add_input_gradient(tile: Tile, net: Net, column: int, deltas: Array, out: Array) -> None:
    """out[row] += Wᵀ deltas[row], over the inputs of the first layer from `column` on."""
    delta = panel(tile, 0)
    sums = panel(tile, 1)
    hi = units(net, 1)
    width = out.shape[1]
    load_rows(tile, delta, view(deltas), hi)
    load_rows(tile, sums, view(out), width)
    matmul(tile, sums, at(matrix(tile.weights, net, 1), 0, column), True, delta, (width, hi), sums, ADD)
    store_rows(tile, view(out), sums, width)


@tiled(panels=1)
def slot_gradient(tile: Tile, g: Arcs, net: Net, offset: int, deltas: Array, out: Array) -> None:
    """out[a] += Wᵀ deltas[target of a], over the inputs of the arc's slot from `offset` on."""
    s = units(net, len(net.layers) - 1)
    for r in lanes(tile):
        a = tile.start + r
        n = g.target[a]
        w = at(matrix(tile.weights, net, 1), 0, slot_column(g, s, a - g.first_in[n]) + offset)
        for j in range(out.shape[1]):
            value = get(view(out), a, j)
            for k in range(units(net, 1)):
                value += get(w, k, j) * get(view(deltas), n, k)
            put(view(out), a, j, value)
