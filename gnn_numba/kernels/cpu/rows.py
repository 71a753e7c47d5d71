"""Sums over each node's arcs, on rows that are padded to whole vectors.

Panels (see `blocks.py`) run across nodes, and cost a transposition on the way in and out. A step of the factored
schedule does too little with each node to pay for that, so it keeps a node's values side by side.

On short rows, computing addresses and testing flags would take longer than the arithmetic. So a routine inlines its
one body several times, with constants in place of the usual sizes and flags, and picks among those copies as it runs.
They do the same arithmetic, and no change of size compiles anything.
"""

from typing import NamedTuple

from gnn_numba.kernels.cpu.memory import get, prefetch, strided, view
from gnn_numba.kernels.cpu.simd import HALF, LINE, Width, exp2x, fma, lane_count, like, load, store, tanh
from gnn_numba.kernels.jit import Function, inline, named, routine
from gnn_numba.kernels.layout import Arcs, Array, Block, Kernel, Lanes

RUN = 256  # a hub's arcs are summed in runs of this length, so that it keeps its precision
AHEAD = 32  # how many arcs ahead a row is prefetched
Sums = tuple[Lanes, Lanes]


class Adjacency(NamedTuple):
    """The graph in CSR form: the nodes in the order in which they are visited, each with its arcs in one direction.

    A node's position k in that order is called its place.
    """

    nodes: Array
    indptr: Array  # the arcs of nodes[k] are indptr[k] .. indptr[k + 1] - 1
    neighbour: Array  # followed by AHEAD spare entries
    arc: Array  # each arc's number; empty where nothing is stored by arc
    hubs: bool  # whether any node has more than RUN arcs


class Terms(NamedTuple):
    """The tables from which T_a = tanh(own[node] + other[neighbour] + R[arc]) is computed, and what is summed with it.

    Under `exponential` the three tables hold exp(2 term), and T_a = 1 − 2 / (1 + their product). An arc then costs a
    division, and the transcendental work is done once a node.
    """

    own: Array
    other: Array
    R: Array
    slopes: Array  # 1 − T_a² in the order of the adjacency; empty if it is not kept
    extra: Array  # for each neighbour: its V in the sums of deltas, and its aggregation's weight in `sum_squares`
    exponential: bool


class _Operands(NamedTuple):
    """What a sum over arcs reads. The last three fields repeat facts of the first two, to be made constants."""

    adjacency: Adjacency
    terms: Terms
    padded: int  # the length of a row
    labelled: bool  # whether there is a term R
    exponential: bool


@inline
def arcs_at(adjacency: Adjacency, place: int) -> tuple[int, int]:
    """The first arc of the node at this place, and the end of its arcs. Adding 0 widens them to 64 bits."""
    indptr = view(adjacency.indptr)
    return get(indptr, 0, place) + 0, get(indptr, 0, place + 1) + 0


@inline
def activation_of(own: Lanes, other: Lanes, of_arc: Lanes, labelled: bool, exponential: bool) -> Lanes:
    """T_a from the rows of its terms. The arc's own counts only if it is `labelled`."""
    if exponential:
        factor = own * of_arc if labelled else own
        return like(own, 1) - like(own, 2) / fma(factor, other, like(own, 1))
    return tanh(own + other + of_arc if labelled else own + other)


@inline
def activation_on_arc(g: Arcs, incoming: Terms, a: int, c: int) -> Lanes:
    """Half a line of T_a from column c on, by the arc's number."""
    own = load(HALF, view(incoming.own), g.target[a], c)
    other = load(HALF, view(incoming.other), g.source[a], c)
    labelled = len(incoming.R) > 0
    of_arc = load(HALF, view(incoming.R), a, c) if labelled else own
    return activation_of(own, other, of_arc, labelled, incoming.exponential)


@inline
def _rows(operands: _Operands, table: Array) -> Block:
    """A table of padded rows as a block, whose stride is a constant where `operands.padded` is."""
    return strided(view(table), operands.padded)


@inline
def _of_neighbour(width: Width, operands: _Operands, table: Array, a: int, c: int) -> Lanes:
    """A vector, from column c on, of the table's row for the neighbour on arc a."""
    prefetch(_rows(operands, table), get(view(operands.adjacency.neighbour), 0, a + AHEAD), c)
    return load(width, _rows(operands, table), get(view(operands.adjacency.neighbour), 0, a), c)


@inline
def _activation(width: Width, operands: _Operands, own: Lanes, a: int, c: int) -> Lanes:
    """A vector of T_a from column c on, given that vector of the node's own term."""
    of_arc = own  # a stand-in, which is not used
    if operands.labelled:
        arc = get(view(operands.adjacency.arc), 0, a)
        of_arc = load(width, _rows(operands, operands.terms.R), arc, c)
    other = _of_neighbour(width, operands, operands.terms.other, a, c)
    return activation_of(own, other, of_arc, operands.labelled, operands.exponential)


@inline
def _slope(t: Lanes) -> Lanes:
    """1 − t², rounded as `sum_squares` stores it, so that results do not depend on whether slopes are kept."""
    return like(t, 1) - t * t


@inline
def slope_of(adjacency: Adjacency, terms: Terms, node: int, a: int, c: int) -> Lanes:
    """Half a line of 1 − T_a², from column c on, for the adjacency's arc a, which is one of that node's."""
    if len(terms.slopes):
        return load(HALF, view(terms.slopes), a, c)
    operands = _Operands(adjacency, terms, terms.own.shape[1], len(adjacency.arc) > 0, terms.exponential)
    return _slope(_activation(HALF, operands, load(HALF, view(terms.own), node, c), a, c))


def _over_arcs(pair: bool = False, times: bool = False, activates: bool = True) -> Function:
    """Turn a rule that adds one arc's term to two sums into a function that sums over the arcs of many nodes.

    That function is `add_up(out, second_out, rows, adjacency, terms, places, count)`. For i < count, it sets
    out[rows[i]] to the first sum over the arcs of the node at places[i]. The rows are as long as the terms'.

    Args:
        pair: Also set second_out[rows[i]] to the second sum.
        times: Multiply second_out[rows[i]] by that sum instead.
        activates: Whether the rule computes T_a, and so depends on the form of the terms.
    """

    def decorate(term: Function) -> Kernel:
        rule = inline(term)

        @inline
        @named(f"{term.__name__}_run")
        def add_run(width: Width, operands: _Operands, own: Lanes, start: int, end: int, c: int) -> Sums:
            """Both sums over the arcs start .. end - 1, for a vector of columns."""
            first = second = like(own, 0)
            while start < end:
                first, second = rule(width, operands, own, start, c, first, second)
                start += 1
            return first, second

        @inline
        @named(f"{term.__name__}_nodes")
        def add_nodes(width: Width, outputs: tuple, operands: _Operands, listed: tuple, low: int, high: int) -> None:
            """The sums of all listed nodes, in the columns low .. high - 1."""
            out = strided(outputs[0], operands.padded)
            second_out = strided(outputs[1], operands.padded)
            places, count = listed
            for i in range(count):
                place = get(places, 0, i)
                row = get(outputs[2], 0, i)
                first_arc, end = arcs_at(operands.adjacency, place)
                c = low
                while c < high:
                    node = get(view(operands.adjacency.nodes), 0, place)
                    own = load(width, _rows(operands, operands.terms.own), node, c)
                    start = first_arc
                    first, second = add_run(width, operands, own, start, min(start + RUN, end), c)
                    while start + RUN < end:  # only at a hub
                        start += RUN
                        more = add_run(width, operands, own, start, min(start + RUN, end), c)
                        first = first + more[0]
                        if pair:
                            second = second + more[1]
                    store(out, row, c, first)
                    if pair:
                        store(second_out, row, c, load(width, second_out, row, c) * second if times else second)
                    c += lane_count(width, out)

        @routine
        @named(f"{term.__name__}_lanes")
        def add_lanes(
            width: Width, outputs: tuple, adjacency: Adjacency, terms: Terms, listed: tuple, columns: tuple
        ) -> None:
            """Choose among three copies of `add_nodes`. In the last two, the form of the terms is a constant."""
            padded = terms.own.shape[1]
            step = lane_count(width, outputs[0])
            labelled = len(adjacency.arc) > 0
            if activates and (labelled or not terms.exponential):
                operands = _Operands(adjacency, terms, padded, labelled, terms.exponential)
                add_nodes(width, outputs, operands, listed, *columns)
            elif padded == step:
                add_nodes(width, outputs, _Operands(adjacency, terms, step, False, True), listed, 0, step)
            else:
                add_nodes(width, outputs, _Operands(adjacency, terms, padded, False, True), listed, *columns)

        @inline
        @named(term.__name__)
        def add_up(
            out: Block, second_out: Block, rows: Block, adjacency: Adjacency, terms: Terms, places: Block, count: int
        ) -> None:
            """Take whole cache lines of columns first, and then the half line that may remain."""
            padded = terms.own.shape[1]
            wide = padded - padded % lane_count(LINE, out)
            zero = wide - wide  # not a literal, so that both calls share one version
            if wide:
                add_lanes(LINE, (out, second_out, rows), adjacency, terms, (places, count), (zero, wide))
            if wide < padded:
                add_lanes(HALF, (out, second_out, rows), adjacency, terms, (places, count), (wide, padded))

        return add_up

    return decorate


@_over_arcs()
def sum_activations(width: Width, operands: _Operands, own: Lanes, a: int, c: int, first: Lanes, second: Lanes) -> Sums:
    """Sum T_a."""
    return first + _activation(width, operands, own, a, c), second


@_over_arcs(pair=True, times=True)
def sum_activations_and_slopes(
    width: Width, operands: _Operands, own: Lanes, a: int, c: int, first: Lanes, second: Lanes
) -> Sums:
    """Sum T_a, and 1 − T_a²."""
    t = _activation(width, operands, own, a, c)
    return first + t, second + fma(-t, t, like(t, 1))


@_over_arcs(pair=True)
def sum_squares(width: Width, operands: _Operands, own: Lanes, a: int, c: int, first: Lanes, second: Lanes) -> Sums:
    """Sum T_a², and T_a⁴, each times the neighbour's factor if there is one. This also stores the slopes."""
    terms = operands.terms
    t = _activation(width, operands, own, a, c)
    square = t * t
    if len(terms.slopes):
        store(_rows(operands, terms.slopes), a, c, like(t, 1) - square)
    term = square
    if len(terms.extra):
        neighbour = get(view(operands.adjacency.neighbour), 0, a)
        term = square * like(t, get(view(terms.extra), neighbour, 0))
    return first + term, fma(term, square, second)


@_over_arcs()
def _sum_fresh_deltas(
    width: Width, operands: _Operands, own: Lanes, a: int, c: int, first: Lanes, second: Lanes
) -> Sums:
    """Sum (1 − T_a²) extra[neighbour], and compute T_a for it."""
    slope = _slope(_activation(width, operands, own, a, c))
    return fma(slope, _of_neighbour(width, operands, operands.terms.extra, a, c), first), second


@_over_arcs(activates=False)
def _sum_kept_deltas(
    width: Width, operands: _Operands, own: Lanes, a: int, c: int, first: Lanes, second: Lanes
) -> Sums:
    """Sum (1 − T_a²) extra[neighbour], with the slopes that `sum_squares` stored."""
    prefetch(_rows(operands, operands.terms.slopes), a + AHEAD, c)
    slope = load(width, _rows(operands, operands.terms.slopes), a, c)
    return fma(slope, _of_neighbour(width, operands, operands.terms.extra, a, c), first), second


@inline
def sum_deltas(out: Block, rows: Block, adjacency: Adjacency, terms: Terms, places: Block, count: int) -> None:
    """Sum (1 − T_a²) extra[neighbour] over the arcs of the node at places[i], into out[rows[i]], for i < count."""
    if len(terms.slopes):
        _sum_kept_deltas(out, out, rows, adjacency, terms, places, count)
    else:
        _sum_fresh_deltas(out, out, rows, adjacency, terms, places, count)


@routine
def exponentiate_rows(table: Block, rows: Block, count: int, padded: int) -> None:
    """Bring the rows rows[i], for i < count, into the exponential form: replace each entry t with exp(2t)."""
    step = lane_count(LINE, table)
    wide = padded - padded % step
    for c in range(0, wide, step):
        for i in range(count):
            store(table, get(rows, 0, i), c, exp2x(load(LINE, table, get(rows, 0, i), c)))
    if wide < padded:
        for i in range(count):
            store(table, get(rows, 0, i), wide, exp2x(load(HALF, table, get(rows, 0, i), wide)))
