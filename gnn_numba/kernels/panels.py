"""Scratch panels, and the operations that act on each of their entries.

A panel is a block of shape (features, rows of the tile). An `@elementwise` operation is written for one entry, but is
called as `name(tile, out, a, b, features)` and sets out = name(out, a, b) in so many features of the panels. It takes
all three operands even if it uses fewer, and callers pass any panel for the others.
"""

from gnn_numba.kernels.blocks import at, elementwise, fma, get, lanes, like, put, sign, strided, tanh
from gnn_numba.kernels.jit import inline, routine
from gnn_numba.kernels.layout import Array, Block, Lanes, Tile


@inline
def panel(tile: Tile, k: int) -> Block:
    """The tile's scratch panel number k."""
    return at(tile.scratch, k * tile.panel_rows, 0)


@inline
def repeated(block: Block, i: int) -> Block:
    """A block in which every row is row i of this one."""
    return strided(at(block, i, 0), 0)


@routine
def fill(tile: Tile, out: Block, value: float, features: int) -> None:
    """Set the first `features` rows of a panel to `value`."""
    for i in range(features):
        for r in lanes(tile):
            put(out, i, r, value)


@routine
def scale_by(tile: Tile, out: Block, row: Block, factors: Block, features: int) -> None:
    """Set each row i of a panel to factors[i] times `row`."""
    for i in range(features):
        for r in lanes(tile):
            put(out, i, r, get(factors, i, 0) * get(row, 0, r))


@routine
def own_rows(tile: Tile) -> Block:
    """Write the numbers of the tile's rows into index row 0, and return that."""
    for r in lanes(tile):
        put(tile.indices, 0, r, tile.start + r)
    return tile.indices


@routine
def look_up(tile: Tile, k: int, table: Array, rows: Block) -> Block:
    """Write table[rows] into index row k, and return that."""
    for r in lanes(tile):
        put(tile.indices, k, r, table[get(rows, 0, r)])
    return at(tile.indices, k, 0)


@elementwise
def copy(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Set out to a."""
    return a


@elementwise
def activate(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Set out to tanh(a)."""
    return tanh(a)


@elementwise
def through_tanh(out: Lanes, a: Lanes, h: Lanes) -> Lanes:
    """Set out to a times the derivative of tanh, given the activation h."""
    return a * fma(-h, h, like(h, 1))


@elementwise
def product(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Set out to a × b."""
    return a * b


@elementwise
def quotient(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Set out to a / b."""
    return a / b


@elementwise
def add_product(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Add a × b to out."""
    return fma(a, b, out)


@elementwise
def add_magnitude(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Add |a| to out."""
    return out + abs(a)


@elementwise
def times_sign(out: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Set out to a × sign(b)."""
    return a * sign(b)


@elementwise
def add_curvature(out: Lanes, a: Lanes, h: Lanes) -> Lanes:
    """Add a × tanh″ / tanh′ to out, given the activation h."""
    return fma(like(h, -2) * h, a, out)
