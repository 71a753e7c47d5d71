"""Sums, maxima and lists across rows. These are shaped differently on each backend."""

import math

from gnn_numba.kernels.cpu.launches import tiled
from gnn_numba.kernels.cpu.memory import at, get, prefetch, put, view
from gnn_numba.kernels.cpu.simd import (
    FOUR,
    HALF,
    LINE,
    ONE,
    Width,
    convert,
    lane_count,
    larger,
    largest,
    like,
    load,
    store,
)
from gnn_numba.kernels.jit import inline, kernel
from gnn_numba.kernels.layout import Array, Block, Segments, Tile

_AHEAD = 24  # how many members ahead a row is prefetched


@inline
def _sum_lanes(width: Width, operands: tuple, n: int, j: int) -> None:
    """Compute a vector of `segment_sum`'s row n, from column j on."""
    segments, table, start, out = operands
    members = view(segments.indices)
    rows = view(table)
    last = len(segments.indices) - 1
    old = load(width, view(out), n, j)
    initial = load(width, view(start), n, j) if len(start) else like(old, 0)
    acc = convert(initial, 0.0)  # to float64
    for k in range(get(view(segments.indptr), 0, n), get(view(segments.indptr), 0, n + 1)):
        if last >= 0:
            prefetch(rows, get(members, 0, min(k + _AHEAD, last)), j)
        member = get(members, 0, k) if last >= 0 else k
        acc += convert(load(width, rows, member, j), 0.0)
    if len(segments.scale):
        acc = acc * like(acc, segments.scale[n])
    store(view(out), n, j, convert(acc, get(view(out), n, j)))


@tiled(panels=0)
def segment_sum(tile: Tile, segments: Segments, table: Array, start: Array, out: Array) -> None:
    """Set out[n] = scale[n] (start[n] + Σ table[members of n]), in float64. An empty `start` is zero."""
    operands = (segments, table, start, out)
    width = out.shape[1]
    step = lane_count(HALF, view(out))
    wide = width - width % step
    grouped = width - width % 4
    for n in range(tile.start, tile.start + tile.size):
        for j in range(0, wide, step):
            _sum_lanes(HALF, operands, n, j)
        if wide < grouped:
            _sum_lanes(FOUR, operands, n, wide)
        for j in range(grouped, width):
            _sum_lanes(ONE, operands, n, j)


@tiled(panels=0)
def collect(tile: Tile, partial: Array, sums: Array) -> None:
    """Set `sums` to the rows of `partial`, added in order, and clear those for the next epoch."""
    out = at(view(sums), 0, tile.start)
    rows = at(view(partial), 0, tile.start)
    for r in range(tile.size):
        put(out, 0, r, 0.0)
    for chunk in range(len(partial)):
        for r in range(tile.size):
            put(out, 0, r, get(out, 0, r) + get(rows, chunk, r))
            put(rows, chunk, r, 0.0)


@inline
def _raise_peaks(width: Width, old: Block, new: Block, span: range, gain: float, peaks: Block, scaled: Block) -> float:
    """Raise the peaks over a span of entries, and keep each change times `gain`. Returns the largest of those."""
    change = load(width, peaks, 0, 0)
    size = load(width, peaks, 1, 0)
    most = like(change, 0)
    for k in span:
        value = load(width, new, 0, k)
        step = abs(value - load(width, old, 0, k))
        change = larger(change, step)
        size = larger(size, abs(value))
        if gain:
            store(scaled, 0, k, step * like(step, gain))
            most = larger(most, load(width, scaled, 0, k))
    store(peaks, 0, 0, change)
    store(peaks, 1, 0, size)
    return largest(most)


@tiled(panels=1)
def residual(tile: Tile, old: Array, new: Array, gain: float, floor: float, peaks: Array) -> None:
    """Raise this chunk's lanes of `peaks` (chunks, 3, lanes) to the three figures of a `Residual`."""
    a = at(view(old), tile.start, 0)
    b = at(view(new), tile.start, 0)
    s = new.shape[1]
    count = tile.size * s
    step = lane_count(LINE, b)
    chunk_peaks = at(view(peaks), 3 * tile.chunk, 0)
    most = max(
        _raise_peaks(LINE, a, b, range(0, count - count % step, step), gain, chunk_peaks, tile.scratch),
        _raise_peaks(ONE, a, b, range(count - count % step, count, 1), gain, chunk_peaks, tile.scratch),
    )
    threshold = max(floor, get(chunk_peaks, 2, 0))
    if most > threshold:  # few tiles can raise the chunk's peak
        for n in range(tile.size):
            change = size = like(most, 0)
            for k in range(n * s, n * s + s):
                change = max(change, get(tile.scratch, 0, k))
                size = max(size, abs(get(b, 0, k)))
            if change > max(threshold, size):
                threshold = change
                peaks[tile.chunk, 2, 0] = change


@kernel
def take_peaks(peaks: Array, chunks: int, result: Array) -> None:
    """Set `result` to the largest lane of each of `residual`'s three rows, over all chunks, and clear the lanes."""
    rows = view(peaks)
    for which in range(3):
        peak = like(load(ONE, rows, 0, 0), 0)
        for row in range(which, 3 * chunks, 3):
            for lane in range(peaks.shape[2]):
                peak = larger(peak, load(ONE, rows, row, lane))
                store(rows, row, lane, like(peak, 0))
        store(view(result), 0, which, peak)


@kernel
def extremes(values: Array, result: Array) -> None:
    """Set `result` to the size of the smallest row that is not zero (0 if all are), and that of the largest."""
    rows = view(values)
    width = values.shape[1]
    step = lane_count(HALF, view(values))
    zero = most = like(result[0], 0)
    least = like(zero, math.inf)
    whole = width - width % step
    for n in range(len(values)):
        size = zero
        for j in range(0, whole, step):
            size = max(size, largest(abs(load(HALF, rows, n, j))))
        for j in range(whole, width):
            size = max(size, abs(get(rows, n, j)))
        most = max(most, size)
        least = min(least, size if size > zero else like(zero, math.inf))
    result[0] = min(least, most)
    result[1] = most


@kernel
def magnitude(padded: Array) -> float:
    """The largest magnitude in padded rows. NaN wins."""
    entries = view(padded)
    most = like(load(HALF, entries, 0, 0), 0)
    for k in range(0, padded.size, lane_count(HALF, entries)):
        most = larger(most, abs(load(HALF, entries, 0, k)))
    return largest(most)


@kernel
def list_arcs(flags: Array, leaving: Segments, listed: Array) -> int:
    """List the arcs that leave the flagged nodes, and return their number."""
    count = 0
    for u in range(len(flags)):
        if flags[u]:
            for k in range(leaving.indptr[u], leaving.indptr[u + 1]):
                listed[count] = leaving.indices[k]
                count += 1
    return count
