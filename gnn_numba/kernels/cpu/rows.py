"""Arithmetic on rows that are padded to whole vectors: sums over each node's arcs, and small matrix products.

Panels (see `blocks.py`) run across nodes, and cost a transposition on the way in and out. A step of the factored
schedule does too little with each node to pay for that, so it keeps a node's values side by side.
"""

from typing import NamedTuple

from gnn_numba.kernels.cpu.memory import get, prefetch, view
from gnn_numba.kernels.cpu.simd import HALF, LINE, Width, fma, lane_count, like, load, store, tanh
from gnn_numba.kernels.jit import Function, inline, named, routine
from gnn_numba.kernels.layout import Array, Block, Kernel, Lanes

RUN = 256  # a hub's arcs are summed in runs of this length, so that it keeps its precision
_AHEAD = 32  # how many arcs ahead a row is prefetched
Sums = tuple[Lanes, Lanes]


class Walk(NamedTuple):
    """The nodes in the order in which they are visited, each with its arcs in one direction."""

    nodes: Array
    first: Array  # the arcs of nodes[k] are first[k] .. first[k + 1] - 1
    neighbour: Array
    arc: Array  # each arc's number; empty where nothing is stored by arc
    hubs: bool  # whether any node has more than RUN arcs


class Terms(NamedTuple):
    """T_a = tanh(own[node] + other[neighbour] + R[arc]), and what is summed with it."""

    own: Array
    other: Array
    R: Array
    slopes: Array  # 1 − T_a² in the order of the walk; empty if it is not kept
    extra: Array  # a row, or a factor, for each neighbour


@inline
def _activation(width: Width, job: tuple, own: Lanes, a: int, c: int) -> Lanes:
    walk, terms, last = job
    neighbour, other = view(walk.neighbour), view(terms.other)
    prefetch(other, get(neighbour, 0, min(a + _AHEAD, last)), c)
    pre = own + load(width, other, get(neighbour, 0, a), c)
    if len(walk.arc):
        pre += load(width, view(terms.R), get(view(walk.arc), 0, a), c)
    return tanh(pre)


@inline
def _extra(width: Width, job: tuple, a: int, c: int) -> Lanes:
    walk, terms, last = job
    prefetch(view(terms.extra), get(view(walk.neighbour), 0, min(a + _AHEAD, last)), c)
    return load(width, view(terms.extra), get(view(walk.neighbour), 0, a), c)


def _over_arcs(pair: bool = False, times: bool = False) -> Function:
    """Make `add_up(out, second, rows, walk, terms, places, count)` of a rule that adds one arc's term to two sums.

    It sets out[rows[i]] to the first sum over the arcs of the node at places[i], for i < count. With `pair`, it also
    sets second[rows[i]] to the second sum or, if `times`, multiplies it by that.
    """

    def decorate(term: Function) -> Kernel:
        rule = inline(term)

        @inline
        @named(f"{term.__name__}_run")
        def add_run(width: Width, job: tuple, own: Lanes, start: int, end: int, c: int) -> Sums:
            acc = other = like(own, 0)
            while start < end:
                acc, other = rule(width, job, own, start, c, acc, other)
                start += 1
            return acc, other

        @routine
        @named(f"{term.__name__}_lanes")
        def add_lanes(width: Width, sums: tuple, walk: Walk, terms: Terms, places: tuple, span: tuple) -> None:
            (out, second, rows), job, step = sums, (walk, terms, len(walk.neighbour) - 1), lane_count(width, sums[0])
            for i in range(places[1]):
                k, row, c = get(places[0], 0, i), get(rows, 0, i), span[0]
                first, end = get(view(walk.first), 0, k) + 0, get(view(walk.first), 0, k + 1) + 0
                while c < span[1]:
                    own, start = load(width, view(terms.own), get(view(walk.nodes), 0, k), c), first
                    total, other = add_run(width, job, own, start, min(start + RUN, end), c)
                    while start + RUN < end:
                        start += RUN
                        more = add_run(width, job, own, start, min(start + RUN, end), c)
                        total, other = total + more[0], other + more[1] if pair else other
                    store(out, row, c, total)
                    if pair:
                        store(second, row, c, load(width, second, row, c) * other if times else other)
                    c += step

        @inline
        @named(term.__name__)
        def add_up(out: Block, second: Block, rows: Block, walk: Walk, terms: Terms, places: Block, count: int) -> None:
            padded = terms.own.shape[1]
            wide = padded - padded % lane_count(LINE, out)
            if wide:
                add_lanes(LINE, (out, second, rows), walk, terms, (places, count), (wide - wide, wide))
            if wide < padded:
                add_lanes(HALF, (out, second, rows), walk, terms, (places, count), (wide, padded))

        return add_up

    return decorate


@_over_arcs()
def sum_activations(width: Width, job: tuple, own: Lanes, a: int, c: int, acc: Lanes, other: Lanes) -> Sums:
    """Σ T_a"""
    return acc + _activation(width, job, own, a, c), other


@_over_arcs(pair=True, times=True)
def sum_activations_and_slopes(width: Width, job: tuple, own: Lanes, a: int, c: int, acc: Lanes, other: Lanes) -> Sums:
    """Σ T_a and Σ (1 − T_a²)"""
    t = _activation(width, job, own, a, c)
    return acc + t, other + fma(-t, t, like(t, 1))


@_over_arcs(pair=True)
def sum_squares(width: Width, job: tuple, own: Lanes, a: int, c: int, acc: Lanes, other: Lanes) -> Sums:
    """Σ T_a² and Σ T_a⁴, with the neighbours' factors if there are any. This also keeps the slopes."""
    walk, terms, _ = job
    t = _activation(width, job, own, a, c)
    square = t * t
    if len(terms.slopes):
        store(view(terms.slopes), a, c, like(t, 1) - square)
    term = square * like(t, get(view(terms.extra), get(view(walk.neighbour), 0, a), 0)) if len(terms.extra) else square
    return acc + term, fma(term, square, other)


@_over_arcs()
def _sum_fresh_deltas(width: Width, job: tuple, own: Lanes, a: int, c: int, acc: Lanes, other: Lanes) -> Sums:
    t = _activation(width, job, own, a, c)
    return fma(fma(-t, t, like(t, 1)), _extra(width, job, a, c), acc), other


@_over_arcs()
def _sum_kept_deltas(width: Width, job: tuple, own: Lanes, a: int, c: int, acc: Lanes, other: Lanes) -> Sums:
    prefetch(view(job[1].slopes), a + _AHEAD, c)
    return fma(load(width, view(job[1].slopes), a, c), _extra(width, job, a, c), acc), other


@inline
def sum_deltas(out: Block, rows: Block, walk: Walk, terms: Terms, places: Block, count: int) -> None:
    """Σ (1 − T_a²) extra[neighbour]"""
    if len(terms.slopes):
        _sum_kept_deltas(out, out, rows, walk, terms, places, count)
    else:
        _sum_fresh_deltas(out, out, rows, walk, terms, places, count)


@inline
def _four_rows(width: Width, job: tuple, i: int, c: int) -> None:
    """Four accumulators share each load of the weights."""
    out, start, rows, x, w, inputs = job
    r0, r1, r2, r3 = get(rows, 0, i), get(rows, 0, i + 1), get(rows, 0, i + 2), get(rows, 0, i + 3)
    c0, c1 = load(width, start, r0, c), load(width, start, r1, c)
    c2, c3 = load(width, start, r2, c), load(width, start, r3, c)
    for p in range(inputs):
        v = load(width, w, p, c)
        c0, c1 = fma(like(v, get(x, i, p)), v, c0), fma(like(v, get(x, i + 1, p)), v, c1)
        c2, c3 = fma(like(v, get(x, i + 2, p)), v, c2), fma(like(v, get(x, i + 3, p)), v, c3)
    store(out, r0, c, c0)
    store(out, r1, c, c1)
    store(out, r2, c, c2)
    store(out, r3, c, c3)


@inline
def _one_row(width: Width, job: tuple, i: int, c: int) -> None:
    out, start, rows, x, w, inputs = job
    acc = load(width, start, get(rows, 0, i), c)
    for p in range(inputs):
        acc = fma(like(acc, get(x, i, p)), load(width, w, p, c), acc)
    store(out, get(rows, 0, i), c, acc)


@routine
def multiply(out: Block, start: Block, rows: Block, x: Block, w: Array, count: int) -> None:
    """out[rows[i]] = start[rows[i]] + x[i] w for i < count, where the rows of w are padded."""
    (inputs, padded), step, grouped = w.shape, lane_count(LINE, out), count - count % 4
    job, wide = (out, start, rows, x, view(w), inputs), padded - padded % step
    for i in range(0, grouped, 4):
        for c in range(0, wide, step):
            _four_rows(LINE, job, i, c)
        if wide < padded:
            _four_rows(HALF, job, i, wide)
    for i in range(grouped, count):
        for c in range(0, padded, lane_count(HALF, out)):
            _one_row(HALF, job, i, c)
