"""MAIN: move the weights. A tile is a run of weights here.

Weight decay λ adds λ w to the gradient.
"""

import math

from gnn_numba.kernels.blocks import lanes, like, tiled
from gnn_numba.kernels.jit import inline
from gnn_numba.kernels.layout import Array, Tile


@tiled(panels=0)
def sgd(tile: Tile, w: Array, gradient: Array, state: Array, settings: tuple[float, ...]) -> None:
    """Move the weights by plain gradient descent, which has no state."""
    decay, rate = settings
    for r in lanes(tile):
        k = tile.start + r
        w[k] -= rate * (like(rate, gradient[k]) + decay * w[k])


@inline
def _by_sign(value: float, if_positive: float, if_negative: float, otherwise: float) -> float:
    if value > like(value, 0):
        return if_positive
    if value < like(value, 0):
        return if_negative
    return otherwise


@inline
def _clip(value: float, least: float, most: float) -> float:
    if value > most:
        return most
    if value < least:
        return least
    return value


@tiled(panels=0)
def rprop(tile: Tile, w: Array, gradient: Array, state: Array, settings: tuple[float, ...]) -> None:
    """Move the weights by Rprop without backtracking. `state` holds each weight's step and its last direction.

    A weight whose gradient changes sign shortens its step and rests once.
    """
    decay, grow, shrink, shortest, longest = settings
    zero, one = like(decay, 0), like(decay, 1)
    for r in lanes(tile):
        k = tile.start + r
        slope = like(decay, gradient[k]) + decay * w[k]
        direction = _by_sign(slope, one, -one, zero)
        agreement = direction * state[1, k]
        step = state[0, k] * _by_sign(agreement, grow, shrink, one)
        state[0, k] = _clip(step, shortest, longest)
        state[1, k] = zero if agreement < zero else direction
        w[k] -= state[1, k] * state[0, k]


@tiled(panels=0)
def adam(tile: Tile, w: Array, gradient: Array, state: Array, settings: tuple[float, ...]) -> None:
    """Move the weights by Adam. `state` holds the two moments; `rate` and `epsilon` include the bias correction."""
    decay, rate, epsilon, first_share, second_share = settings
    for r in lanes(tile):
        k = tile.start + r
        slope = like(decay, gradient[k]) + decay * w[k]
        state[0, k] += first_share * (slope - state[0, k])
        state[1, k] += second_share * (slope * slope - state[1, k])
        w[k] -= rate * state[0, k] / (math.sqrt(state[1, k]) + epsilon)
