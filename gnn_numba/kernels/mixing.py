"""Anderson mixing. A tile is a run of the iterate's entries here, so each row of the history is a panel as it lies.

With m slots, the history holds m differences of residuals, m differences of steps' results, the last residual and
the last result.
"""

from gnn_numba.kernels.blocks import add_outer, at, elementwise, matmul, strided, tiled, view
from gnn_numba.kernels.jit import inline
from gnn_numba.kernels.layout import ADD, Array, Block, Lanes, Tile
from gnn_numba.kernels.panels import copy


@elementwise
def _difference(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return a - b


@inline
def _row(tile: Tile, array: Array, k: int) -> Block:
    """The tile's part of row k of an array."""
    return at(view(array), k, tile.start)


@tiled(panels=1)
def remember(tile: Tile, old: Array, new: Array, history: Array, slot: int) -> None:
    """Store a step from `old` to `new` in a slot of the history.

    The tile's gradient receives the products of every slot's residual difference with this slot's, and with the
    residual. Those are the normal equations for the mixing coefficients.
    """
    m = (len(history) - 2) // 2
    result = _row(tile, new, 0)
    change = tile.scratch
    last_residual = _row(tile, history, 2 * m)
    last_result = _row(tile, history, 2 * m + 1)
    residual = at(change, 1, 0)
    _difference(tile, residual, result, _row(tile, old, 0), 1)
    _difference(tile, change, residual, last_residual, 1)
    copy(tile, _row(tile, history, slot), change, change, 1)
    copy(tile, last_residual, residual, residual, 1)
    _difference(tile, _row(tile, history, m + slot), result, last_result, 1)
    copy(tile, last_result, result, result, 1)
    add_outer(tile, strided(tile.gradient, 2), _row(tile, history, 0), change, (m, 2))


@tiled(panels=1)
def blend(tile: Tile, history: Array, new: Array) -> None:
    """Add to `new` the history's differences of results, times the mixing coefficients in the tile's weights."""
    m = (len(history) - 2) // 2
    result = _row(tile, new, 0)
    matmul(tile, result, strided(tile.weights, m), False, _row(tile, history, m), (1, m), result, ADD)
