"""The building blocks of a tile's arithmetic. `kernels/blocks.py` lists those that every backend has.

A panel is (features, rows), so inner loops run along the rows and vectorise whatever the state size
is. Remainders are scalar: no padded lane is computed.
"""

from gnn_numba.kernels.cpu.memory import at, get, put, stride_of
from gnn_numba.kernels.cpu.simd import (
    EIGHT,
    FOUR,
    LINE,
    ONE,
    Width,
    fma,
    halves,
    join,
    lane_count,
    like,
    load,
    store,
    total,
    transpose,
)
from gnn_numba.kernels.jit import Function, cached_routine, inline, named, routine
from gnn_numba.kernels.layout import ADD, BIAS, Block, Kernel, Lanes, Tile

_IN_CACHE = 32  # rows of a panel that are reused while they stay in the first-level cache


@inline
def lanes(tile: Tile) -> range:
    """The rows of the tile that this thread owns: on the CPU, all of them."""
    return range(tile.size)


@inline
def together(count: int) -> range:
    """This thread's share of `count` items that the tile's threads work on together: on the CPU, all of them."""
    return range(count)


@inline
def barrier() -> None:
    """Wait for the tile's other threads. The CPU has none."""


@inline
def divide(k: int, n: int) -> tuple[int, int]:
    """The quotient and the remainder of two numbers below 2³¹ that are not negative."""
    return k // n, k % n


@inline
def _in_whole_vectors(size: int, block: Block) -> int:
    """How many of `size` rows fill whole vectors. The others are the scalar remainder."""
    return size - size % lane_count(LINE, block)


def elementwise(function: Function) -> Kernel:
    """Make `apply(tile, out, a, b, features)`, which sets out = function(out, a, b) in so many rows of the panels."""
    rule = inline(function)

    @routine
    @named(f"{function.__name__}_block")
    def apply(tile: Tile, out: Block, a: Block, b: Block, features: int) -> None:
        whole = _in_whole_vectors(tile.size, out)
        for i in range(features):
            for r in range(0, whole, lane_count(LINE, out)):
                store(out, i, r, rule(load(LINE, out, i, r), load(LINE, a, i, r), load(LINE, b, i, r)))
            for r in range(whole, tile.size):
                store(out, i, r, rule(load(ONE, out, i, r), load(ONE, a, i, r), load(ONE, b, i, r)))

    apply.rule = rule
    return apply


@inline
def _initial(width: Width, start: Block, mode: int, i: int, r: int, model: Lanes) -> Lanes:
    """What `matmul` adds its product to, for output i and a vector of rows from r on."""
    if mode == ADD:
        return load(width, start, i, r)
    return like(model, get(start, 0, i)) if mode == BIAS else like(model, 0)


@inline
def _four_outputs(width: Width, operands: tuple, i: int, r: int) -> None:
    """Compute outputs i .. i + 3 of `matmul` for a vector of rows from r on.

    Four accumulators share each load of the inputs, which keeps the multipliers busy. W[i, p] is at i down + p across.
    """
    out, w, down, across, x, inputs, start, mode = operands
    v = load(width, x, 0, r)
    c0 = _initial(width, start, mode, i, r, v)
    c1 = _initial(width, start, mode, i + 1, r, v)
    c2 = _initial(width, start, mode, i + 2, r, v)
    c3 = _initial(width, start, mode, i + 3, r, v)
    for p in range(inputs):
        v = load(width, x, p, r)
        k = i * down + p * across
        c0 = fma(like(v, get(w, 0, k)), v, c0)
        c1 = fma(like(v, get(w, 0, k + down)), v, c1)
        c2 = fma(like(v, get(w, 0, k + 2 * down)), v, c2)
        c3 = fma(like(v, get(w, 0, k + 3 * down)), v, c3)
    store(out, i, r, c0)
    store(out, i + 1, r, c1)
    store(out, i + 2, r, c2)
    store(out, i + 3, r, c3)


@inline
def _one_output(width: Width, operands: tuple, i: int, r: int) -> None:
    """Compute output i of `matmul` for a vector of rows from r on."""
    out, w, down, across, x, inputs, start, mode = operands
    c = _initial(width, start, mode, i, r, load(width, x, 0, r))
    for p in range(inputs):
        c = fma(like(c, get(w, 0, i * down + p * across)), load(width, x, p, r), c)
    store(out, i, r, c)


@cached_routine
def matmul(
    tile: Tile, out: Block, w: Block, flip: bool, x: Block, shape: tuple[int, int], start: Block, mode: int
) -> None:
    """Set the panel `out` to W x plus nothing (ZERO), the vector `start` (BIAS) or the panel `start` (ADD).

    W is w, or its transpose under `flip`, and has `shape` (outputs, inputs).
    """
    outputs, inputs = shape
    down, across = (1, stride_of(w)) if flip else (stride_of(w), 1)
    whole = _in_whole_vectors(tile.size, out)
    step = lane_count(LINE, out)
    grouped = outputs - outputs % 4
    for p in range(0, max(inputs, 1), _IN_CACHE):  # a group of inputs at a time
        group_size = min(_IN_CACHE, inputs - p)
        operands = (out, at(w, 0, p * across), down, across, at(x, p, 0), group_size, start, mode)
        for i in range(0, grouped, 4):
            for r in range(0, whole, step):
                _four_outputs(LINE, operands, i, r)
        for i in range(grouped, outputs):
            for r in range(0, whole, step):
                _one_output(LINE, operands, i, r)
        for r in range(whole, tile.size):
            for i in range(outputs):
                _one_output(ONE, operands, i, r)
        start, mode = out, ADD  # the next group adds to this one


@inline
def _add(sums: Block, i: int, j: int, value: float) -> None:
    put(sums, i, j, get(sums, i, j) + value)


@cached_routine
def add_outer(tile: Tile, sums: Block, a: Block, b: Block, shape: tuple[int, int]) -> None:
    """sums[i, j] += Σ_r a[i, r] b[j, r]. The sums are float64."""
    for i in range(0, shape[0], _IN_CACHE):
        _add_outer(tile, at(sums, i, 0), at(a, i, 0), b, min(_IN_CACHE, shape[0] - i), shape[1])


@inline
def _add_outer(tile: Tile, sums: Block, a: Block, b: Block, height: int, width: int) -> None:
    """`add_outer` for as many rows of a as stay in the cache."""
    whole = _in_whole_vectors(tile.size, a)
    step = lane_count(LINE, a)
    grouped = height - height % 4
    vector_columns = width if whole else 0
    for j in range(vector_columns):
        for i in range(0, grouped, 4):
            v = load(LINE, b, j, 0)
            c0 = load(LINE, a, i, 0) * v
            c1 = load(LINE, a, i + 1, 0) * v
            c2 = load(LINE, a, i + 2, 0) * v
            c3 = load(LINE, a, i + 3, 0) * v
            for r in range(step, whole, step):
                v = load(LINE, b, j, r)
                c0 = fma(load(LINE, a, i, r), v, c0)
                c1 = fma(load(LINE, a, i + 1, r), v, c1)
                c2 = fma(load(LINE, a, i + 2, r), v, c2)
                c3 = fma(load(LINE, a, i + 3, r), v, c3)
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
    whole = _in_whole_vectors(tile.size, a)
    step = lane_count(LINE, a)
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
def _pair(table: Block, rows: Block | None, r: int) -> Lanes:
    """Four features of row r and four of row r + 4, in one vector. `rows` lists the table's rows, or is None."""
    if rows is None:
        return join(load(FOUR, table, r, 0), load(FOUR, table, r + 4, 0))
    return join(load(FOUR, table, get(rows, 0, r), 0), load(FOUR, table, get(rows, 0, r + 4), 0))


@inline
def _transpose_in(tile: Tile, out: Block, table: Block, width: int, rows: Block | None) -> None:
    """Copy rows of a table into the columns of a panel.

    They are transposed in registers, eight rows by four features at a time. The last four may overlap those before.
    """
    whole = tile.size - tile.size % 8 if width >= 4 else 0
    for group in range(0, width, 4):
        j = min(group, width - 4)
        part = at(table, 0, j)
        for r in range(0, whole, 8):
            c0, c1, c2, c3 = transpose(
                _pair(part, rows, r), _pair(part, rows, r + 1), _pair(part, rows, r + 2), _pair(part, rows, r + 3)
            )
            store(out, j, r, c0)
            store(out, j + 1, r, c1)
            store(out, j + 2, r, c2)
            store(out, j + 3, r, c3)
    for j in range(width):
        for r in range(whole, tile.size):
            put(out, j, r, get(table, r if rows is None else get(rows, 0, r), j))


@routine
def gather(tile: Tile, out: Block, table: Block, width: int, rows: Block) -> None:
    """Copy the listed rows of a table into a panel: out[j, r] = table[rows[r], j]."""
    _transpose_in(tile, out, table, width, rows)


@cached_routine
def load_rows(tile: Tile, out: Block, table: Block, width: int) -> None:
    """Copy the tile's rows of a table into a panel: out[j, r] = table[tile.start + r, j]."""
    _transpose_in(tile, out, at(table, tile.start, 0), width, None)


@inline
def _store_pair(table: Block, r: int, pair: Lanes) -> None:
    """The reverse of `_pair`."""
    low, high = halves(pair)
    store(table, r, 0, low)
    store(table, r + 4, 0, high)


@routine
def store_rows(tile: Tile, table: Block, a: Block, width: int) -> None:
    """Copy a panel into the tile's rows of a table: table[tile.start + r, j] = a[j, r]."""
    whole = tile.size - tile.size % 8 if width >= 4 else 0
    for r in range(0, whole, 8):
        for group in range(0, width, 4):
            j = min(group, width - 4)
            part = at(table, tile.start + r, j)
            b = at(a, j, r)
            r0, r1, r2, r3 = transpose(
                load(EIGHT, b, 0, 0), load(EIGHT, b, 1, 0), load(EIGHT, b, 2, 0), load(EIGHT, b, 3, 0)
            )
            _store_pair(part, 0, r0)
            _store_pair(part, 1, r1)
            _store_pair(part, 2, r2)
            _store_pair(part, 3, r3)
    for j in range(width):
        for r in range(whole, tile.size):
            put(table, tile.start + r, j, get(a, j, r))
