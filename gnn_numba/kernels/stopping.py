"""The part of a loop's stopping test that runs beside its steps. `engine/stopping.py` has the last word."""

import math
from typing import NamedTuple

from gnn_numba.kernels.blocks import barrier, get, lanes, like, load_rows, put, tiled, together, view
from gnn_numba.kernels.jit import inline, routine
from gnn_numba.kernels.layout import Array, Block, Tile
from gnn_numba.kernels.panels import panel

GAIN, FLOOR, SIZE, RUNAWAY, TINY, ROUNDING = range(6)
"""The entries of a loop's `limits`, which `Stopping.limits` describes."""
FIGURES = 3
"""The number of figures in a `Residual`. The panels of a kernel that measures one need at least so many rows."""
_SLACK = 1.001  # for the rounding of the limits


class Gauge(NamedTuple):
    """Where a step on the GPU leaves the three figures of its `Residual`, and the two limits that those depend on."""

    peaks: Array  # a row for each chunk
    gain: float
    floor: float


@routine
def may_be_last(change: float, size: float, pending: float, limits: Array) -> bool:
    """Whether a loop should pause after a step with this `Residual`, so that `Stopping` can decide.

    This is true after every step that `Stopping` would accept as the last, and after few others.
    """
    if not (change <= limits[RUNAWAY] and math.isfinite(size)):
        return True
    gain = limits[GAIN]
    if not gain:
        return False
    slack = like(gain, _SLACK)
    small = change < limits[TINY] or gain * change <= slack * size
    return small and pending <= slack * gain * limits[ROUNDING] * size


@inline
def larger(a: float, b: float) -> float:
    """The larger of two numbers. NaN wins."""
    return a if a > b or a != a else b


@routine
def raise_peaks(tile: Tile, old: Array, new: Block, figures: Block, gauge: Gauge) -> None:
    """Raise this chunk's peaks to the `Residual` of a step from `old` to the panel `new`. `figures` is a free panel."""
    s = old.shape[1]
    zero = like(gauge.gain, 0)
    load_rows(tile, figures, view(old), s)
    for r in lanes(tile):
        change = size = zero
        for j in range(s):
            change = larger(change, abs(get(new, j, r) - get(figures, j, r)))
            size = larger(size, abs(get(new, j, r)))
        still_moves = gauge.gain * change > larger(gauge.floor, size)
        put(figures, 0, r, change)
        put(figures, 1, r, size)
        put(figures, 2, r, gauge.gain * change if still_moves else zero)
    barrier()
    for which in together(FIGURES):
        peak = zero
        for r in range(tile.size):
            peak = larger(peak, get(figures, which, r))
        put(view(gauge.peaks), tile.chunk, which, larger(peak, get(view(gauge.peaks), tile.chunk, which)))
    barrier()


@tiled(panels=2, by_entry=True)
def measure(tile: Tile, old: Array, new: Array, gauge: Gauge) -> None:
    """Raise this chunk's peaks to the `Residual` of the step from `old` to `new`."""
    load_rows(tile, panel(tile, 0), view(new), new.shape[1])
    raise_peaks(tile, old, panel(tile, 0), panel(tile, 1), gauge)
