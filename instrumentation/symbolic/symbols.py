"""A model's sizes as symbols: what each means, and what it is in terms of the others.

This is `JobSizes` without a graph. The tests require the two to agree wherever the assumptions here hold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import sympy
from sympy import Expr, Max, Min, Symbol, ceiling

from gnn_numba.engine.architecture import KINDS, Architecture, Widths
from gnn_numba.engine.bound_graph import FILLED, WIDE, Job, lanes
from gnn_numba.engine.schedules import Schedule, factored
from gnn_numba.engine.schedules.packed import PackedSchedule
from gnn_numba.engine.solvers import GaussSeidel, Settling
from gnn_numba.kernels.cpu.launches import MAX_CHUNKS, TILE
from gnn_numba.kernels.cpu.rows import RUN
from gnn_numba.kernels.cuda import grid
from gnn_numba.options import Options
from gnn_numba.training.losses import CRITERIA
from gnn_numba.training.snapshot import Snapshot

from ..formulas.sizes import ExactNorms, JobSizes, OffendingColumns, Visits

_DENSE = f"The node labels are read as dense: they have under {WIDE} entries, or over {FILLED:.0%} of them are set."
_GRADIENTS_FIT = f"The gradients and scratch of all thread blocks fit in {grid.WORK_BYTES >> 20} MiB."
_NO_HUBS = f"No node has more than {RUN} arcs in, or out."
_NOTHING_SETTLES = "No connected component settles before the others. Where one does, a step costs less."
_MODERATE_TERMS = "Where q = 1, the label terms of the first layer are in the range that the exponential form needs."
_TRANSITION_NETWORK = {"nonlinear": "h", "positional": "f", "linear": "φ"}


@dataclass(frozen=True)
class Quantity:
    """What a symbol stands for."""

    meaning: str
    equals: Expr | None = None
    """Its value in terms of other symbols, if it has one."""
    assuming: str | None = None
    """What a job must be like for that value to be right, if not every job is."""


class Glossary(dict[Symbol, Quantity]):
    """The symbols that have been made, in order. A symbol's value is in terms of earlier ones."""

    def add(self, name: str, meaning: str, equals: object = None, assuming: str | None = None) -> Symbol:
        """Make a symbol."""
        symbol = Symbol(name)
        self[symbol] = Quantity(meaning, None if equals is None else sympy.sympify(equals), assuming)
        return symbol

    def values_of_symbols(self, with_assumptions: bool) -> dict[Symbol, Expr]:
        """Each symbol that has a value in terms of others, with that value."""
        return {
            symbol: quantity.equals
            for symbol, quantity in self.items()
            if quantity.equals is not None and (with_assumptions or not quantity.assuming)
        }


class SymbolicSizes(JobSizes):
    """The sizes of any job of a model, as symbols that are added to the glossary `known`."""

    def __init__(self, model: Snapshot, schedule: type[Schedule], loss: str, optimizer: str, known: Glossary) -> None:
        self.options = options = model.options
        self.optimizer = optimizer
        kind = KINDS[options.kind]
        h = _TRANSITION_NETWORK[options.kind]
        lacks_arc_labels = model.architecture is not None and not model.architecture.arc_label_dim

        self.N = N = known.add("N", "nodes")
        self.E = E = known.add("E", "arcs")
        self.graphs = known.add("N_G", "graphs")
        self.K = known.add("K", "supervised rows")
        self.s = s = known.add("s", "the size of a state")
        self.L = known.add("L", "the size of a node's label")
        self.La = 0 if lacks_arc_labels else known.add("La", "the size of an arc's label")
        self.M = known.add("M", "the slots of a node") if kind.slot else 0
        hidden = _layers(known, "hi", len(options.hidden), "φ and of ρ" if options.kind == "linear" else h)
        output_hidden = _layers(known, "hg", len(options.output_hidden), "g")
        self.k = known.add("k", "the outputs of g")
        self.E_R = known.add("E_R", "the arcs that leave the t_R offending nodes")
        self.loss_of_a_row = _loss_of_a_row(loss, self.k)

        networks = kind.networks(Widths(s, self.L, self.La, self.M))
        if schedule is not PackedSchedule:  # its costs subtract the slots from the inputs, which must be written out
            inputs, outputs = networks["transition"]
            networks["transition"] = known.add("I", f"the inputs of {h}", inputs), outputs
        self.units = {name: (inputs, *hidden, outputs) for name, (inputs, outputs) in networks.items()}
        self.units["output"] = (known.add("J", "the inputs of g", s + self.L), *output_hidden, self.k)
        weights = sum((inputs + 1) * outputs for layers in self.units.values() for inputs, outputs in pairwise(layers))
        self.W = known.add("W", "the weights and biases of all networks", weights)

        self.lanes = width = lanes(options)
        self.padded_s = known.add("s_p", f"s, padded to whole vectors of {width}", _rounded_up(s, width))
        self.padded_hi = 0
        if len(hidden) == 1:
            self.padded_hi = known.add("hi_p", f"hi, padded to whole vectors of {width}", _rounded_up(hidden[0], width))

        runs = f"the runs of {RUN} arcs"
        self.hub_runs_in = known.add("H_in", f"{runs} into a node, after each node's first", 0, _NO_HUBS)
        self.hub_runs_out = known.add("H_out", f"{runs} out of a node, after each node's first", 0, _NO_HUBS)
        self.forward_visits = Visits(N, E, self.hub_runs_in)
        self.backward_visits = Visits(N, E, self.hub_runs_out)
        if options.tol and schedule.solver_for(options) in (Settling, GaussSeidel):  # which skip what has settled
            self.forward_visits = _visits(known, "f", "FORWARD", self.forward_visits)
            self.backward_visits = _visits(known, "b", "BACKWARD", self.backward_visits)

        self.has_arc_labels = known.add("a", "1 if the arcs have labels, and 0 if not", Min(self.La, 1))
        self.exponential_share, self.keeps_slopes = _factored_choices(known, options, N, E, self.La, self.padded_hi)

        dense = _DENSE if options.backend == "cpu" and not kind.slot else None
        skipped = "the zeros that are skipped"
        self.zeros_per_node = known.add("Z_N", f"{skipped} in a node's label, on average", 0, dense)
        self.zeros_per_arc = known.add("Z_E", f"{skipped} at both ends of an arc, on average", 0, dense)
        self.zeros_per_offending_arc = known.add("Z_R", f"{skipped} at both ends of an arc of E_R", 0, dense)

        self.s_in_fours = known.add("s_4", "s, padded to a multiple of 4", _rounded_up(s, 4))
        self.state_pairs = known.add("s_2", "the pairs of a state's entries", ceiling(s / 2))
        self.node_tiles = known.add("n_t", "the tiles of nodes", ceiling(N / TILE))
        chunks = _chunks(options, Max(N, E)), _GRADIENTS_FIT if options.backend == "cuda" else dense
        self.gradient_chunks = known.add("n_c", "the chunks, each with a copy of the gradient", *chunks)
        self.state_chunks = known.add("n_x", "the chunks of an iterate", _chunks(options, N * s), dense)
        self.exact_norms = _exact_norms(known, width)
        self.offending_columns = _offending_columns(known)
        meaning = "the slots that a pass reads, from E to N·M: in each tile, as many as its fullest node"
        self.slots_read = known.add("S", meaning)


def values_of(symbolic: JobSizes, real: JobSizes) -> dict[Symbol, Expr]:
    """The value that a real job's sizes have in the place of each symbol."""
    pairs = [(1 - symbolic.keeps_slopes, 1 - real.keeps_slopes)]  # r is a symbol for the opposite
    pairs += _pairs(vars(symbolic), vars(real))
    return {symbol: sympy.sympify(size) for symbol, size in pairs if isinstance(symbol, Symbol)}


def _pairs(left: Any, right: Any) -> Iterator[tuple[Any, Any]]:
    """The entries that stand in the same places of two numbers, tuples or dicts of tuples."""
    if isinstance(left, dict):
        for name in left:
            yield from _pairs(left[name], right[name])
    elif isinstance(left, tuple):
        yield from zip(left, right, strict=True)
    else:
        yield left, right


def _layers(known: Glossary, name: str, layers: int, network: str) -> tuple[Symbol, ...]:
    """The units of each hidden layer of a network."""
    if layers == 1:
        return (known.add(name, f"the hidden units of {network}"),)
    return tuple(known.add(f"{name}_{k}", f"the units in hidden layer {k} of {network}") for k in range(1, layers + 1))


def _rounded_up(size: Expr, multiple: int) -> Expr:
    return multiple * ceiling(size / multiple)


def _chunks(options: Options, rows: Expr) -> Expr:
    most, tile = (grid.MAX_BLOCKS, grid.THREADS) if options.backend == "cuda" else (MAX_CHUNKS, TILE)
    return Min(most, ceiling(rows / tile))


def _one_if(condition: Any) -> Expr:
    return sympy.Piecewise((1, condition), (0, True))


def _visits(known: Glossary, subscript: str, loop: str, everything: Visits) -> Visits:
    """What a step works on, under a solver that leaves out the components that have settled."""
    nouns = {"N": "nodes", "E": "arcs", "H": "further runs of hubs"}
    symbols = []
    for (letter, noun), whole in zip(nouns.items(), everything, strict=True):
        meaning = f"the {noun} that a step of {loop} visits, on average"
        symbols.append(known.add(f"{letter}_{subscript}", meaning, whole, _NOTHING_SETTLES))
    return Visits(*symbols)


def _exact_norms(known: Glossary, width: int) -> ExactNorms:
    arcs = known.add("E_X", "the distinct arcs that leave nodes whose column norms the bounds leave in doubt")
    singles = known.add("X_1", f"the groups of {width} columns in doubt, summed over those arcs")
    fours = known.add("X_4", f"the groups of {width} columns in doubt, summed over those arcs taken four at a time")
    return ExactNorms(fours, singles, arcs)


def _offending_columns(known: Glossary) -> OffendingColumns:
    arcs = known.add("E_D", "the distinct arcs that leave offending nodes: those with the same block count once")
    of_arcs = known.add("X_D", "the columns above μ, summed over those arcs")
    of_tiles = known.add("n_D", f"the columns above μ, summed over those arcs taken {TILE} at a time")
    return OffendingColumns(arcs, of_arcs, of_tiles)


def _factored_choices(
    known: Glossary, options: Options, N: Expr, E: Expr, La: Expr, padded_hi: Expr
) -> tuple[Expr, Expr]:
    """Whether the factored schedule uses the exponential form of tanh, and whether it keeps tanh′."""
    large_job = Job(Architecture(options, 0, 0, 1, 0), nodes=1, arcs=factored.EXPONENTIALS_FROM, graphs=1)
    tol_allows_it = factored.may_use_exponentials(large_job)
    enough_arcs = Max(factored.EXPONENTIALS_FROM, 2 * N)
    may_use = sympy.Ge(E, enough_arcs) if tol_allows_it else sympy.false
    meaning = "1 if tanh takes its exponential form, and 0 if not"
    exponential = known.add("q", meaning, _one_if(may_use), _MODERATE_TERMS if tol_allows_it else None)

    slopes = E * padded_hi
    exceed_memory = sympy.Gt(slopes, factored.KEPT_SLOPES // large_job.itemsize)
    exceed_caches = sympy.Gt(slopes, factored.CACHED_SLOPES // large_job.itemsize)
    meaning = "1 if the slopes of tanh are computed again for each use, and 0 if they are kept"
    recomputed = known.add("r", meaning, _one_if(exceed_memory | (may_use & sympy.Eq(La, 0) & exceed_caches)))
    return exponential, 1 - recomputed


def _loss_of_a_row(loss: str, k: Symbol) -> tuple[Expr, Expr]:
    """A criterion's flops and activations for k outputs. It may compare k with 2, to treat a single output apart."""
    row_cost = CRITERIA[loss].row_cost
    beyond_two = sympy.Dummy(nonnegative=True, integer=True)
    costs = []
    for of_one, of_several in zip(row_cost(1), row_cost(2 + beyond_two), strict=True):
        general = sympy.sympify(of_several).subs(beyond_two, k - 2)
        costs.append(general + (of_one - general.subs(k, 1)) * _one_if(sympy.Eq(k, 1)))
    flops, activations = costs
    return flops, activations
