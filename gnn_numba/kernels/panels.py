"""Scratch panels, and the operations that act on each of their entries.

An operation is called as `name(tile, out, a, b, features)` and sets out = name(out, a, b).
"""

from gnn_numba.kernels.blocks import at, elementwise, fma, get, lanes, like, put, sign, strided, tanh
from gnn_numba.kernels.jit import inline, routine
from gnn_numba.kernels.layout import Array, Block, Lanes, Tile


@inline
def panel(tile: Tile, k: int) -> Block:
    return at(tile.scratch, k * tile.panel_rows, 0)


@inline
def repeated(block: Block, i: int) -> Block:
    """Row i of the block, in every row."""
    return strided(at(block, i, 0), 0)


@routine
def fill(tile: Tile, out: Block, value: float, features: int) -> None:
    for i in range(features):
        for r in lanes(tile):
            put(out, i, r, value)


@routine
def scale_by(tile: Tile, out: Block, row: Block, factors: Block, features: int) -> None:
    """out[i] = factors[i] × the one row."""
    for i in range(features):
        for r in lanes(tile):
            put(out, i, r, get(factors, i, 0) * get(row, 0, r))


@routine
def own_rows(tile: Tile) -> Block:
    """The tile's row numbers, kept in index row 0."""
    for r in lanes(tile):
        put(tile.indices, 0, r, tile.start + r)
    return tile.indices


@routine
def look_up(tile: Tile, k: int, table: Array, rows: Block) -> Block:
    """table[rows], kept in index row k."""
    for r in lanes(tile):
        put(tile.indices, k, r, table[get(rows, 0, r)])
    return at(tile.indices, k, 0)


@elementwise
def activate(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return tanh(a)


@elementwise
def through_tanh(out: Lanes, a: Lanes, h: Lanes) -> Lanes:
    """a tanh′, given the activation h."""
    return a * fma(-h, h, like(h, 1))


@elementwise
def plus(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return a + b


@elementwise
def product(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return a * b


@elementwise
def quotient(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return a / b


@elementwise
def add_product(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return fma(a, b, out)


@elementwise
def add_magnitude(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return out + abs(a)


@elementwise
def times_sign(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return a * sign(b)


@elementwise
def add_curvature(out: Lanes, a: Lanes, h: Lanes) -> Lanes:
    """out + a tanh″ / tanh′, given the activation h."""
    return fma(like(h, -2) * h, a, out)
