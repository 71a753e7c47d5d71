"""MAIN: add up the chunks' gradients and move the weights. A tile is a run of weights here.

Weight decay λ adds λ w to the gradient.
"""

import math

from gnn_numba.kernels.blocks import at, get, lanes, like, put, tiled, view
from gnn_numba.kernels.layout import Array, Tile


@tiled(panels=0)
def collect(tile: Tile, partial: Array, sums: Array) -> None:
    """Add the rows of `partial` in order, and clear them for the next epoch."""
    out, rows = at(view(sums), 0, tile.start), at(view(partial), 0, tile.start)
    for r in lanes(tile):
        put(out, 0, r, 0.0)
    for chunk in range(len(partial)):
        for r in lanes(tile):
            put(out, 0, r, get(out, 0, r) + get(rows, chunk, r))
            put(rows, chunk, r, 0.0)


@tiled(panels=0)
def sgd(tile: Tile, w: Array, gradient: Array, state: Array, settings: tuple[float, ...]) -> None:
    """Plain gradient descent."""
    decay, rate = settings
    for r in lanes(tile):
        k = tile.start + r
        w[k] -= rate * (like(rate, gradient[k]) + decay * w[k])


@tiled(panels=0)
def rprop(tile: Tile, w: Array, gradient: Array, state: Array, settings: tuple[float, ...]) -> None:
    """Rprop without backtracking: a weight whose gradient changes sign shortens its step and rests once."""
    decay, grow, shrink, shortest, longest = settings
    zero, one = like(decay, 0), like(decay, 1)
    for r in lanes(tile):
        k = tile.start + r
        slope = like(decay, gradient[k]) + decay * w[k]
        direction = one if slope > zero else -one if slope < zero else zero
        agreement = direction * state[1, k]
        step = state[0, k] * (grow if agreement > zero else shrink if agreement < zero else one)
        state[0, k] = longest if step > longest else shortest if step < shortest else step
        state[1, k] = zero if agreement < zero else direction
        w[k] -= state[1, k] * state[0, k]


@tiled(panels=0)
def adam(tile: Tile, w: Array, gradient: Array, state: Array, settings: tuple[float, ...]) -> None:
    """Adam. `rate` and `epsilon` arrive with this step's bias correction in them."""
    decay, rate, epsilon, first_share, second_share = settings
    for r in lanes(tile):
        k = tile.start + r
        slope = like(decay, gradient[k]) + decay * w[k]
        state[0, k] += first_share * (slope - state[0, k])
        state[1, k] += second_share * (slope * slope - state[1, k])
        w[k] -= rate * state[0, k] / (math.sqrt(state[1, k]) + epsilon)
