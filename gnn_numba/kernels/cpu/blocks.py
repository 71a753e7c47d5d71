"""The building blocks of a tile's arithmetic. `cuda/blocks.py` has a twin of each public one.

A panel is (features, rows), so inner loops run along the rows and vectorise whatever the state size
is. Remainders are scalar: no padded lane is computed.
"""

from typing import Any

from gnn_numba.kernels.cpu.memory import at, get, put, stride_of
from gnn_numba.kernels.cpu.simd import FOUR, LINE, ONE, Width, fma, lane_count, like, load, store, total, transpose
from gnn_numba.kernels.jit import Function, inline, named, routine
from gnn_numba.kernels.layout import ADD, BIAS, Block, Lanes, Tile


@inline
def lanes(tile: Tile) -> range:
    """The rows of the tile that this thread owns: on the CPU, all of them."""
    return range(tile.size)


@inline
def _whole(size: int, block: Block) -> int:
    return size - size % lane_count(LINE, block)


def elementwise(function: Function) -> Any:
    """Make `apply(tile, out, a, b, features)`, which sets out = function(out, a, b) everywhere."""
    rule = inline(function)

    @routine
    @named(f"{function.__name__}_block")
    def apply(tile: Tile, out: Block, a: Block, b: Block, features: int) -> None:
        whole = _whole(tile.size, out)
        for i in range(features):
            for r in range(0, whole, lane_count(LINE, out)):
                store(out, i, r, rule(load(LINE, out, i, r), load(LINE, a, i, r), load(LINE, b, i, r)))
            for r in range(whole, tile.size):
                store(out, i, r, rule(load(ONE, out, i, r), load(ONE, a, i, r), load(ONE, b, i, r)))

    apply.rule = rule
    return apply


@inline
def _initial(width: Width, start: Block, mode: int, i: int, r: int, model: Lanes) -> Lanes:
    if mode == ADD:
        return load(width, start, i, r)
    return like(model, get(start, 0, i)) if mode == BIAS else like(model, 0)


@inline
def _four_outputs(width: Width, job: Any, i: int, r: int) -> None:
    """Four accumulators share each load of the inputs, which keeps the multipliers busy."""
    out, w, down, across, x, inputs, start, mode = job
    v = load(width, x, 0, r)
    c0, c1 = _initial(width, start, mode, i, r, v), _initial(width, start, mode, i + 1, r, v)
    c2, c3 = _initial(width, start, mode, i + 2, r, v), _initial(width, start, mode, i + 3, r, v)
    for p in range(inputs):
        v, k = load(width, x, p, r), i * down + p * across
        c0 = fma(like(v, get(w, 0, k)), v, c0)
        c1 = fma(like(v, get(w, 0, k + down)), v, c1)
        c2 = fma(like(v, get(w, 0, k + 2 * down)), v, c2)
        c3 = fma(like(v, get(w, 0, k + 3 * down)), v, c3)
    store(out, i, r, c0)
    store(out, i + 1, r, c1)
    store(out, i + 2, r, c2)
    store(out, i + 3, r, c3)


@inline
def _one_output(width: Width, job: Any, i: int, r: int) -> None:
    out, w, down, across, x, inputs, start, mode = job
    c = _initial(width, start, mode, i, r, load(width, x, 0, r))
    for p in range(inputs):
        c = fma(like(c, get(w, 0, i * down + p * across)), load(width, x, p, r), c)
    store(out, i, r, c)


@routine
def matmul(tile: Tile, out: Block, w: Block, flip: bool, x: Block, shape: Any, start: Block, mode: int) -> None:
    """out = W x plus nothing (ZERO), the vector `start` (BIAS) or the panel `start` (ADD).

    W is w, or its transpose under `flip`, and has `shape` (outputs, inputs).
    """
    outputs, inputs = shape
    down, across = (1, stride_of(w)) if flip else (stride_of(w), 1)
    job = (out, w, down, across, x, inputs, start, mode)
    whole, step, grouped = _whole(tile.size, out), lane_count(LINE, out), outputs - outputs % 4
    for i in range(0, grouped, 4):
        for r in range(0, whole, step):
            _four_outputs(LINE, job, i, r)
    for i in range(grouped, outputs):
        for r in range(0, whole, step):
            _one_output(LINE, job, i, r)
    for r in range(whole, tile.size):
        for i in range(outputs):
            _one_output(ONE, job, i, r)


@inline
def _add(sums: Block, i: int, j: int, value: float) -> None:
    put(sums, i, j, get(sums, i, j) + value)


@routine
def add_outer(tile: Tile, sums: Block, a: Block, b: Block, shape: Any) -> None:
    """sums[i, j] += Σ_r a[i, r] b[j, r]. The sums are float64."""
    height, width = shape
    whole, step, grouped = _whole(tile.size, a), lane_count(LINE, a), height - height % 4
    for j in range(width if whole else 0):
        for i in range(0, grouped, 4):
            v = load(LINE, b, j, 0)
            c0, c1 = load(LINE, a, i, 0) * v, load(LINE, a, i + 1, 0) * v
            c2, c3 = load(LINE, a, i + 2, 0) * v, load(LINE, a, i + 3, 0) * v
            for r in range(step, whole, step):
                v = load(LINE, b, j, r)
                c0, c1 = fma(load(LINE, a, i, r), v, c0), fma(load(LINE, a, i + 1, r), v, c1)
                c2, c3 = fma(load(LINE, a, i + 2, r), v, c2), fma(load(LINE, a, i + 3, r), v, c3)
            _add(sums, i, j, total(c0))
            _add(sums, i + 1, j, total(c1))
            _add(sums, i + 2, j, total(c2))
            _add(sums, i + 3, j, total(c3))
        for i in range(grouped, height):
            c0 = load(LINE, a, i, 0) * load(LINE, b, j, 0)
            for r in range(step, whole, step):
                c0 = fma(load(LINE, a, i, r), load(LINE, b, j, r), c0)
            _add(sums, i, j, total(c0))
    for r in range(whole, tile.size):
        for i in range(height):
            for j in range(width):
                _add(sums, i, j, get(a, i, r) * get(b, j, r))


@routine
def add_sums(tile: Tile, sums: Block, a: Block, height: int) -> None:
    """sums[i, 0] += Σ_r a[i, r]. The sums are float64."""
    whole, step = _whole(tile.size, a), lane_count(LINE, a)
    for i in range(height):
        if whole:
            c = load(LINE, a, i, 0)
            for r in range(step, whole, step):
                c += load(LINE, a, i, r)
            _add(sums, i, 0, total(c))
        for r in range(whole, tile.size):
            _add(sums, i, 0, get(a, i, r))


@routine
def add_to_columns(tile: Tile, sums: Block, columns: Block, a: Block, height: int) -> None:
    """sums[i, columns[r]] += a[i, r]. The sums are float64."""
    for r in range(tile.size):
        for i in range(height):
            _add(sums, i, get(columns, 0, r), get(a, i, r))


@inline
def _turn(out: Block, r0: Block, r1: Block, r2: Block, r3: Block) -> None:
    """Write the first four entries of r0 .. r3 as the first four columns of `out`."""
    c0, c1, c2, c3 = transpose(load(FOUR, r0, 0, 0), load(FOUR, r1, 0, 0), load(FOUR, r2, 0, 0), load(FOUR, r3, 0, 0))
    store(out, 0, 0, c0)
    store(out, 1, 0, c1)
    store(out, 2, 0, c2)
    store(out, 3, 0, c3)


@routine
def gather(tile: Tile, out: Block, table: Block, width: int, rows: Block) -> None:
    """out[j, r] = table[rows[r], j], in squares of four. The last square may overlap its neighbour."""
    squared = tile.size - tile.size % 4 if width >= 4 else 0
    for r in range(0, squared, 4):
        r0, r1, r2, r3 = get(rows, 0, r), get(rows, 0, r + 1), get(rows, 0, r + 2), get(rows, 0, r + 3)
        for group in range(0, width, 4):
            j = min(group, width - 4)
            _turn(at(out, j, r), at(table, r0, j), at(table, r1, j), at(table, r2, j), at(table, r3, j))
    for j in range(width):
        for r in range(squared, tile.size):
            put(out, j, r, get(table, get(rows, 0, r), j))


@routine
def _transpose(out: Block, a: Block, height: int, width: int) -> None:
    if height >= 4 and width >= 4:
        for rows in range(0, height, 4):
            for columns in range(0, width, 4):
                i, j = min(rows, height - 4), min(columns, width - 4)
                _turn(at(out, j, i), at(a, i, j), at(a, i + 1, j), at(a, i + 2, j), at(a, i + 3, j))
    elif height < width:
        for i in range(height):
            for j in range(width):
                put(out, j, i, get(a, i, j))
    else:
        for j in range(width):
            for i in range(height):
                put(out, j, i, get(a, i, j))


@inline
def load_rows(tile: Tile, out: Block, table: Block, width: int) -> None:
    """out[j, r] = table[tile.start + r, j]"""
    _transpose(out, at(table, tile.start, 0), tile.size, width)


@inline
def store_rows(tile: Tile, table: Block, a: Block, width: int) -> None:
    """table[tile.start + r, j] = a[j, r]"""
    _transpose(at(table, tile.start, 0), a, width, tile.size)
