"""Small matrix products on padded rows. As in `rows.py`, the usual sizes have copies of their own."""

from gnn_numba.kernels.cpu.memory import at, get, put, stride_of, strided, view
from gnn_numba.kernels.cpu.simd import HALF, LINE, Width, fma, lane_count, like, load, store
from gnn_numba.kernels.jit import cached_routine, inline, routine
from gnn_numba.kernels.layout import Array, Block, Lanes, Tile


@routine
def count_up(tile: Tile) -> Block:
    """Write 0, 1, 2, … into index row 2, and return that. As a list of rows, it leaves them in order."""
    for i in range(tile.size):
        put(tile.indices, 2, i, i)
    return at(tile.indices, 2, 0)


@inline
def _load_four(width: Width, table: Block, rows: Block, i: int, c: int) -> tuple:
    """A vector from column c on, of each of the rows rows[i] .. rows[i + 3]."""
    c0 = load(width, table, get(rows, 0, i), c)
    c1 = load(width, table, get(rows, 0, i + 1), c)
    return c0, c1, load(width, table, get(rows, 0, i + 2), c), load(width, table, get(rows, 0, i + 3), c)


@inline
def _add_four(sums: tuple, x: Block, i: int, p: int, v: Lanes) -> tuple:
    """Add x[i + k, p] times the weights v to sum k of four. They share that load of the weights."""
    c0 = fma(like(v, get(x, i, p)), v, sums[0])
    c1 = fma(like(v, get(x, i + 1, p)), v, sums[1])
    return c0, c1, fma(like(v, get(x, i + 2, p)), v, sums[2]), fma(like(v, get(x, i + 3, p)), v, sums[3])


@inline
def _store_four(table: Block, rows: Block, i: int, c: int, sums: tuple) -> None:
    """The reverse of `_load_four`."""
    store(table, get(rows, 0, i), c, sums[0])
    store(table, get(rows, 0, i + 1), c, sums[1])
    store(table, get(rows, 0, i + 2), c, sums[2])
    store(table, get(rows, 0, i + 3), c, sums[3])


@inline
def _multiply_in_eights(operands: tuple, count: int, x_stride: int, padded: int) -> None:
    """`multiply` for a `count` that is a multiple of eight.

    Eight rows at a time, or four of a line each, are enough to keep the multipliers busy.
    """
    out, start, rows, x, w, inputs = operands
    out, x, w, step = strided(out, padded), strided(x, x_stride), strided(w, padded), lane_count(LINE, out)
    wide = padded - padded % step
    if wide:  # the whole lines of each row
        for i in range(0, count, 4):
            for c in range(0, wide, step):
                sums = _load_four(LINE, start, rows, i, c)
                for p in range(inputs):
                    sums = _add_four(sums, x, i, p, load(LINE, w, p, c))
                _store_four(out, rows, i, c, sums)
    if wide < padded:  # the half line that is left
        for i in range(0, count, 8):
            upper = _load_four(HALF, start, rows, i, wide)
            lower = _load_four(HALF, start, rows, i + 4, wide)
            for p in range(inputs):
                v = load(HALF, w, p, wide)
                upper = _add_four(upper, x, i, p, v)
                lower = _add_four(lower, x, i + 4, p, v)
            _store_four(out, rows, i, wide, upper)
            _store_four(out, rows, i + 4, wide, lower)


@cached_routine
def multiply(out: Block, start: Block, rows: Block, x: Block, w: Array, count: int) -> None:
    """Set out[rows[i]] = start[rows[i]] + x[i] w for i < count.

    The rows of the matrix w are padded, and as long as those of `out`.
    """
    inputs, padded = w.shape
    half = lane_count(HALF, out)
    line = lane_count(LINE, out)
    grouped = count - count % 8
    operands = (out, start, rows, x, view(w), inputs)
    sizes = (stride_of(x), padded)
    if sizes == (half, half):
        _multiply_in_eights(operands, grouped, half, half)
    elif sizes == (line, half):
        _multiply_in_eights(operands, grouped, line, half)
    elif sizes == (half, line):
        _multiply_in_eights(operands, grouped, half, line)
    else:
        _multiply_in_eights(operands, grouped, *sizes)
    for i in range(grouped, count):
        for c in range(0, padded, half):
            acc = load(HALF, start, get(rows, 0, i), c)
            for p in range(inputs):
                acc = fma(like(acc, get(x, i, p)), load(HALF, view(w), p, c), acc)
            store(out, get(rows, 0, i), c, acc)
