"""Work on the labels: dropout, and the gradient at the labels.

An entry's fate under dropout is a hash of a key, its node and its column, so it does not depend on threads or batches.
The gradient follows from the `deltas`, which are the gradients at a first layer that the weight gradients keep.
"""

from gnn_numba.kernels.blocks import at, get, lanes, like, load_rows, matmul, put, store_rows, tiled, view
from gnn_numba.kernels.inputs import slot_column
from gnn_numba.kernels.jit import inline
from gnn_numba.kernels.layout import ADD, Arcs, Array, Net, SparseLabels, Tile
from gnn_numba.kernels.network import matrix, units
from gnn_numba.kernels.panels import panel

DRAWS = 2**32
"""Each entry draws a whole number below this."""


@inline
def _hash(bits: int) -> int:
    """A 32-bit hash with the multiplier 0x45D9F3B, whose products stay within 63 bits."""
    bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & (DRAWS - 1)
    bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & (DRAWS - 1)
    return bits ^ (bits >> 16)


@tiled(panels=0)
def drop(
    tile: Tile,
    rows: Array,
    values: Array,
    ids: Array,
    key: int,
    cut: int,
    gain: float,
    out: Array,
    sparse: SparseLabels,
) -> None:
    """out = gain × rows, or sparse.data = gain × values, but 0 where an entry draws less than `cut`."""
    for r in lanes(tile):
        n = tile.start + r
        node = _hash(_hash(int(ids[n])) ^ key)
        for j in range(rows.shape[1]):
            kept = _hash(node ^ j) >= cut
            out[n, j] = rows[n, j] * (gain if kept else like(gain, 0))
        if len(sparse.indptr):
            for k in range(sparse.indptr[n], sparse.indptr[n + 1]):
                kept = _hash(node ^ int(sparse.indices[k])) >= cut
                sparse.data[k] = values[k] * (gain if kept else like(gain, 0))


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
