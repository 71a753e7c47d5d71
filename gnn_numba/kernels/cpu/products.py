"""Small matrix products on padded rows. As in `rows.py`, the usual sizes have copies of their own."""

from gnn_numba.kernels.cpu.memory import get, stride_of, strided, view
from gnn_numba.kernels.cpu.simd import HALF, LINE, Width, fma, lane_count, like, load, store
from gnn_numba.kernels.jit import inline, routine
from gnn_numba.kernels.layout import Array, Block, Lanes


@inline
def _load_four(width: Width, table: Block, rows: Block, i: int, c: int) -> tuple:
    c0, c1 = load(width, table, get(rows, 0, i), c), load(width, table, get(rows, 0, i + 1), c)
    return c0, c1, load(width, table, get(rows, 0, i + 2), c), load(width, table, get(rows, 0, i + 3), c)


@inline
def _add_four(sums: tuple, x: Block, i: int, p: int, v: Lanes) -> tuple:
    """Four accumulators share a load of the weights."""
    c0, c1 = fma(like(v, get(x, i, p)), v, sums[0]), fma(like(v, get(x, i + 1, p)), v, sums[1])
    return c0, c1, fma(like(v, get(x, i + 2, p)), v, sums[2]), fma(like(v, get(x, i + 3, p)), v, sums[3])


@inline
def _store_four(table: Block, rows: Block, i: int, c: int, sums: tuple) -> None:
    store(table, get(rows, 0, i), c, sums[0])
    store(table, get(rows, 0, i + 1), c, sums[1])
    store(table, get(rows, 0, i + 2), c, sums[2])
    store(table, get(rows, 0, i + 3), c, sums[3])


@inline
def _in_eights(job: tuple, count: int, x_stride: int, padded: int) -> None:
    """Eight rows at a time, or four of a line each, are enough to keep the multipliers busy."""
    out, start, rows, x, w, inputs = job
    out, x, w, step = strided(out, padded), strided(x, x_stride), strided(w, padded), lane_count(LINE, out)
    wide = padded - padded % step
    for i in range(0, count if wide else 0, 4):
        for c in range(0, wide, step):
            sums = _load_four(LINE, start, rows, i, c)
            for p in range(inputs):
                sums = _add_four(sums, x, i, p, load(LINE, w, p, c))
            _store_four(out, rows, i, c, sums)
    for i in range(0, count if wide < padded else 0, 8):
        upper, lower = _load_four(HALF, start, rows, i, wide), _load_four(HALF, start, rows, i + 4, wide)
        for p in range(inputs):
            v = load(HALF, w, p, wide)
            upper, lower = _add_four(upper, x, i, p, v), _add_four(lower, x, i + 4, p, v)
        _store_four(out, rows, i, wide, upper)
        _store_four(out, rows, i + 4, wide, lower)


@routine
def multiply(out: Block, start: Block, rows: Block, x: Block, w: Array, count: int) -> None:
    """out[rows[i]] = start[rows[i]] + x[i] w for i < count. The rows of w are padded, and as long as those of `out`."""
    (inputs, padded), half, line, grouped = w.shape, lane_count(HALF, out), lane_count(LINE, out), count - count % 8
    job, sizes = (out, start, rows, x, view(w), inputs), (stride_of(x), padded)
    if sizes == (half, half):
        _in_eights(job, grouped, half, half)
    elif sizes == (line, half):
        _in_eights(job, grouped, line, half)
    elif sizes == (half, line):
        _in_eights(job, grouped, half, line)
    else:
        _in_eights(job, grouped, *sizes)
    for i in range(grouped, count):
        for c in range(0, padded, half):
            acc = load(HALF, start, get(rows, 0, i), c)
            for p in range(inputs):
                acc = fma(like(acc, get(x, i, p)), load(HALF, view(w), p, c), acc)
            store(out, get(rows, 0, i), c, acc)
