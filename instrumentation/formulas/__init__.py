"""Exact closed forms for one execution of each instruction. docs/instructions.md sets them beside Table 5.2.

Nothing here is derived from the counter: the tests require the two to agree. Each schedule has a function of `v`, the
`JobSizes`, which adds and multiplies them but never rounds or compares them. `sizes.py` also has the networks' costs.
Start with `_table` and `_linear`, which do the paper's arithmetic.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from gnn_numba.engine.architecture import KINDS
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.engine.schedules import Schedule, schedule_for
from gnn_numba.engine.schedules.affine import AffineSchedule
from gnn_numba.engine.schedules.arcwise import ArcwiseSchedule
from gnn_numba.engine.schedules.factored import FactoredSchedule
from gnn_numba.engine.schedules.packed import PackedSchedule
from gnn_numba.engine.schedules.streamed import StreamedSchedule
from gnn_numba.engine.schedules.table import LinearSchedule, NonlinearSchedule, PositionalSchedule
from gnn_numba.engine.solvers import DEPTH, steps_singly
from gnn_numba.kernels.cuda import grid
from gnn_numba.kernels.layout import TOTALS
from gnn_numba.options import Options

from .sizes import ClosedForm, Facts, JobSizes, Number, Passes, Visits

Costs = dict[str, ClosedForm]
"""The cost of one execution, by the name of the instruction."""

_UPDATE_OF_A_WEIGHT = {"sgd": ClosedForm(4), "rprop": ClosedForm(6), "adam": ClosedForm(13, 1)}
_FREE_WHEN_FUSED = dict.fromkeys(
    ("fused_residual", "state_copy", "adjoint_copy", "state_projection", "adjoint_projection"), ClosedForm()
)


def costs(job: Job, facts: Facts) -> Costs:
    """The cost of one execution of each instruction of this job: of an epoch, or else of a prediction."""
    found = closed_forms(schedule_for(job), JobSizes(job, facts))
    if job.training:
        return found
    return {name: cost for name, cost in found.items() if INSTRUCTIONS[name].phase in ("FORWARD", "both")}


def closed_forms(schedule: type[Schedule], v: JobSizes) -> Costs:
    """The cost of one execution of each instruction of an epoch, in this schedule and at these sizes."""
    return _BY_SCHEDULE[schedule](v) | _dropout(v) | _output(v) | _solver(v) | _update(v)


# Terms that several schedules share


def _transition_network(v: JobSizes, zeros: Number) -> Passes:
    """h, f or φ."""
    ends_in_tanh = KINDS[v.options.kind].ends_in_tanh(v.options)
    return Passes(v.units["transition"], zeros, ends_in_tanh)


def _averaging(v: JobSizes, entries: int) -> ClosedForm:
    """Dividing so many entries by an in-degree, which only mean aggregation does."""
    return ClosedForm(entries if v.options.aggregation == "mean" else 0)


def _sum_of_chunks(v: JobSizes, chunks: int) -> ClosedForm:
    """Adding up one number of each chunk. On a GPU several threads share the chunks, and then add up their sums."""
    threads = grid.TEAM // grid.COLUMNS if v.options.backend == "cuda" else 1
    return ClosedForm(chunks + threads - 1)


def _product_with_A(v: JobSizes) -> ClosedForm:
    """z·A or A·x: on each arc, an s×s block times a vector, and the sum into a node."""
    return v.E * ClosedForm(2 * v.s**2 + v.s)


def _penalty(v: JobSizes) -> ClosedForm:
    """p and t_R from the norms: each column's excess over μ is squared and added, and each node adds to two totals."""
    return v.N * ClosedForm(3 * v.s + 2)


def _penalty_gradient(v: JobSizes) -> ClosedForm:
    """∂p/∂w, on the arcs that leave the t_R nodes."""
    h = _transition_network(v, v.zeros_per_offending_arc)
    return v.E_R * (h.penalty_gradient() + _averaging(v, v.s))


# The instructions that are the same in every schedule


def _output(v: JobSizes) -> Costs:
    """The output network g, the readout and the loss."""
    N, s, k = v.N, v.s, v.k
    g = Passes(v.units["output"], v.zeros_per_node)
    readout = v.options.readout

    pooled_rows = {None: 0, "first": v.graphs, "sum": N, "mean": N}[readout]
    pooling = pooling_gradient = ClosedForm(k * pooled_rows)
    if readout == "mean":
        pooling += ClosedForm(k * v.graphs)
        pooling_gradient += ClosedForm(k * N)

    activation = activation_gradient = ClosedForm()
    if v.options.output_activation != "linear":
        outputs = k * (v.graphs if readout else N)
        activation = outputs * ClosedForm(2 if v.options.output_activation == "sigmoid" else 0, 1)
        activation_gradient = outputs * ClosedForm(3)

    loss = ClosedForm(*v.loss_of_a_row)
    totals = ClosedForm(2)
    return {
        "output": N * g.forward() + pooling + activation,
        "loss_gradient": v.K * (loss + totals) + activation_gradient + pooling_gradient,
        "output_state_gradient": N * (g.forward_to_last_tanh() + g.backward(k) + g.input_gradient(k, s)),
        "output_weight_gradient": N * g.weight_gradient(),
    }


def _dropout(v: JobSizes) -> Costs:
    return {"dropout": ClosedForm(v.label_entries)} if v.options.dropout else {}


def _solver(v: JobSizes) -> Costs:
    """The stopping test of a step, and Anderson mixing."""
    entries = v.N * v.s
    scaled_changes = entries if v.options.tol else 0
    if v.options.backend == "cuda":
        scaled_changes = v.N  # the largest of each node, whatever tol is
    found = {"residual": ClosedForm(entries + scaled_changes)}
    if v.options.solver == "anderson":
        differences = entries * ClosedForm(3)
        inner_products = entries * ClosedForm(4 * DEPTH)
        sum_of_chunks = (2 * DEPTH + TOTALS) * _sum_of_chunks(v, v.state_chunks)
        found["anderson"] = differences + inner_products + sum_of_chunks
        found["anderson_blend"] = entries * ClosedForm(2 * DEPTH)
    return found


def _update(v: JobSizes) -> Costs:
    """MAIN: the sum of the chunks' gradients and totals, and the optimiser's step."""
    return {
        "collect": (v.W + TOTALS) * _sum_of_chunks(v, v.gradient_chunks),
        "update": v.W * _UPDATE_OF_A_WEIGHT[v.optimizer],
    }


# The table schedules: the three columns of Table 5.2


def _table(v: JobSizes) -> Costs:
    """The nonlinear model runs h on each arc, and the positional model runs f on each node."""
    E, s = v.E, v.s
    net = _transition_network(v, v.zeros_per_arc)
    if v.options.kind == "positional":
        rows = v.N
        blocks_per_row = v.M
        sum_into_node = ClosedForm()
    else:
        rows = E
        blocks_per_row = 1
        sum_into_node = ClosedForm(s)

    row_of_A = net.backward(1) + blocks_per_row * net.input_gradient(1, s)  # one BP, from one output
    norms_of_a_block = ClosedForm(s**2)
    sum_by_source = ClosedForm(s)
    return {
        "transition": rows * (net.forward() + _averaging(v, s) + sum_into_node),
        "jacobian": rows * (net.forward_to_last_tanh() + s * row_of_A),
        "column_norms": E * (norms_of_a_block + sum_by_source) + _penalty(v),
        "penalty_gradient": _penalty_gradient(v),
        "adjoint": _product_with_A(v),
        "transition_weight_gradient": rows * (net.weight_gradient() + _averaging(v, s)),
    }


def _linear(v: JobSizes) -> Costs:
    """The linear model builds A from φ on each arc, and b from ρ on each node."""
    N, E, s = v.N, v.E, v.s
    phi = _transition_network(v, v.zeros_per_arc)
    rho = Passes(v.units["forcing"], v.zeros_per_node)

    scale_block = ClosedForm(s**2)  # between Ξ and A_a = μ / (s · outdegree) · Ξ
    last_layer = ClosedForm(2 * phi.weights[-1], s**2)  # d does not run it, but reads Ξ back from A
    gradient_of_block = ClosedForm(s**2 + s)  # z_n x_uᵀ, scaled as A_a is
    d_of_an_arc = gradient_of_block + phi.weight_gradient() - last_layer + scale_block
    return {
        "linear_setup": E * (phi.forward() + scale_block) + N * rho.forward(),
        "transition": _product_with_A(v),
        "adjoint": _product_with_A(v),
        "transition_weight_gradient": E * d_of_an_arc + N * rho.weight_gradient(),
    }


# The faster schedules. docs/schedules.md says what each changes.


def _packed(v: JobSizes) -> Costs:
    """The positional model without the slots that a tile leaves empty, and without a stored A."""
    N, E, s = v.N, v.E, v.s
    f = _transition_network(v, v.zeros_per_arc)

    slot_in_first_layer = ClosedForm(2 * (s + v.L + v.La) * f.units[1])
    unread_slots = (N * v.M - v.slots_read) * slot_in_first_layer  # saved by each pass through the first layer
    unread_before_bp = unread_slots if f.tanh_layers else ClosedForm()  # without a tanh, BP needs no FP

    row_of_A = N * f.backward(1) + v.slots_read * f.input_gradient(1, s)
    magnitudes = v.slots_read * ClosedForm(s)
    sum_by_source = E * ClosedForm(s)
    return {
        "transition": N * f.forward() - unread_slots,
        "jacobian": N * f.forward_to_last_tanh() - unread_before_bp,
        "column_norms": s * (row_of_A + magnitudes) + sum_by_source + _penalty(v),
        "penalty_gradient": _penalty_gradient(v),
        "adjoint": N * f.backward(s) + v.slots_read * f.input_gradient(s, s) + sum_by_source,
        "transition_weight_gradient": N * f.weight_gradient() - unread_before_bp - unread_slots,
    }


def _fused_step(v: JobSizes, visits: Visits, *, node: ClosedForm, arc: ClosedForm, hub_run: ClosedForm) -> ClosedForm:
    """A step with its stopping test, given the schedule's own cost for a node, an arc and a further run of a hub."""
    constant_term = ClosedForm(v.padded_s)
    change = ClosedForm(v.padded_s)
    comparison = ClosedForm(1 if v.options.tol else 0)
    finish = constant_term + _averaging(v, v.padded_s) + change + comparison
    return visits.nodes * (node + finish) + visits.arcs * arc + visits.hub_runs * hub_run


def _streamed(v: JobSizes) -> Costs:
    """The linear model with fused steps. A block's rows go in fours, and each is padded to whole vectors."""
    block = v.s_in_fours * v.padded_s
    product = ClosedForm(2 * block)
    sum_of_lanes = ClosedForm(block)  # FORWARD ends with a vector for each row of the block
    sum_of_four_vectors = ClosedForm(4 * v.padded_s)  # and BACKWARD with four partial sums
    steps = {
        "transition": _fused_step(v, v.forward_visits, node=sum_of_lanes, arc=product, hub_run=sum_of_lanes),
        "adjoint": _fused_step(
            v, v.backward_visits, node=sum_of_four_vectors, arc=product, hub_run=sum_of_four_vectors
        ),
    }
    return _linear(v) | _FREE_WHEN_FUSED | steps


def _label_terms(v: JobSizes, units: int) -> ClosedForm:
    """The products of a first layer of so many units with l_u and l_n, once a node, and with l_a. Or their gradient."""
    return ClosedForm(2 * units * (2 * v.label_entries + v.E * v.La))


def _factored(v: JobSizes) -> Costs:
    """The nonlinear model with h's layers applied once a node. `engine/schedules/factored.py` has the symbols."""
    N, E, s = v.N, v.E, v.s
    row = v.padded_hi  # the lanes of a row of P, Q, R, T or V
    T = _factored_tanh(v)
    add = ClosedForm(1)

    exponentiate = v.exponential_share * ClosedForm(0, row)
    exponentiated_rows = N + v.has_arc_labels * E  # of Q and R
    project_x = ClosedForm(2 * s * row) + exponentiate  # P = W_x x + U
    project_z = ClosedForm(2 * s * row)  # V = W1ᵀ z
    from_hidden = ClosedForm(2 * v.hi * v.padded_s)  # W1 or W_xᵀ, on a node's sum
    bias = ClosedForm(v.padded_s)  # indegree(n) b1
    delta = _factored_slope(v) + ClosedForm(2)  # (1 − T²) V, added to its sum

    forward_node = from_hidden + bias + project_x
    backward_node = from_hidden + project_z
    powers = ClosedForm(4) + _averaging(v, 1)  # T² and T⁴, added to their sums
    kept_slope = ClosedForm(v.keeps_slopes)
    sums_of_powers = row * (E * (T + powers + kept_slope) + 2 * v.hub_runs_out * add)
    return _FREE_WHEN_FUSED | {
        "label_setup": _label_terms(v, v.hi) + exponentiated_rows * exponentiate,
        "state_projection": N * project_x,
        "transition": _fused_step(v, v.forward_visits, node=forward_node, arc=row * (T + add), hub_run=row * add),
        "jacobian": N * project_x + sums_of_powers,
        "column_norms": _factored_norm_bounds(v) + _factored_exact_norms(v) + _penalty(v),
        "penalty_gradient": _factored_penalty_gradient(v),
        "adjoint_projection": N * (project_z + _averaging(v, s)),
        "adjoint": _fused_step(v, v.backward_visits, node=backward_node, arc=row * delta, hub_run=row * add),
        "transition_weight_gradient": _factored_weight_gradient(v),
    }


def _factored_tanh(v: JobSizes) -> ClosedForm:
    """One lane of T_a = tanh(P_u + Q_n + R_a)."""
    by_exponentials = ClosedForm(4)  # 1 − 2 / (1 + exp(2P) exp(2Q))
    by_tanh = ClosedForm(1, 1)
    arc_term = ClosedForm(v.has_arc_labels)
    return v.exponential_share * by_exponentials + (1 - v.exponential_share) * by_tanh + arc_term


def _factored_slope(v: JobSizes) -> ClosedForm:
    """One lane of 1 − T_a², which is free where `jacobian` has kept it."""
    return (1 - v.keeps_slopes) * (_factored_tanh(v) + ClosedForm(2))


def _factored_norm_bounds(v: JobSizes) -> ClosedForm:
    """The three bounds of `kernels/cpu/norms.py`."""
    s, hi = v.s, v.hi
    describe_columns = ClosedForm(4 * s * hi + s**2 * (3 * hi + 1))
    matrix_powers = ClosedForm(2 * s * v.padded_s * (hi + 2 * s))  # W1 W1ᵀ, squared twice
    spectral_bound = matrix_powers + ClosedForm(s**2 + 1, 2)  # the fourth root of its norm

    spread = ClosedForm(5 * hi + 9)  # a node's mean T², Σ (T² − c)² and the bounds' factors
    products = ClosedForm(2 * s * (hi + 1) + 2 * s * hi)  # of Σ T² and that spread with each column's weights
    comparisons = ClosedForm(6 * s)
    return describe_columns + spectral_bound + v.N * (spread + products + comparisons)


def _factored_exact_norms(v: JobSizes) -> ClosedForm:
    """The norms that those bounds leave in doubt."""
    work = v.exact_norms
    slopes = v.padded_hi * (_factored_slope(v) + ClosedForm(1)) + _averaging(v, 1)  # times the arc's multiplicity
    entry_of_A = ClosedForm(2 * v.hi + 1)  # and its magnitude, added to the norm
    group_of_four_arcs = 4 * (2 * v.state_pairs) * v.lanes * entry_of_A
    sum_by_source = ClosedForm(v.lanes)
    return (
        work.arcs * slopes + work.groups_of_four_arcs * group_of_four_arcs + work.groups_of_single_arcs * sum_by_source
    )


def _factored_penalty_gradient(v: JobSizes) -> ClosedForm:
    """The terms of `kernels/cpu/penalty.py`, for the columns above μ."""
    s, hi, row = v.s, v.hi, v.padded_hi
    work = v.offending_columns
    first_layer = ClosedForm(2 * hi * (v.units["transition"][0] - v.zeros_per_offending_arc) + hi)
    arc = row * (_factored_tanh(v) + ClosedForm(2)) + first_layer  # T, −2 T, and the BP that its columns share

    kappa = ClosedForm(3) + _averaging(v, 1)
    tangent = ClosedForm(3 * row)
    sigma = ClosedForm(2 * hi * v.padded_s + v.padded_s)
    last_layer = ClosedForm(2 * v.s_in_fours * row)  # σ tᵀ
    pull_back = ClosedForm(2 * s * row + 6 * row)  # W1ᵀ σ, times 1 − T² and times t
    column = kappa + tangent + sigma + last_layer + pull_back

    into_the_gradient = ClosedForm(s * hi + hi)
    return work.arcs * arc + work.of_arcs * column + work.of_tiles * into_the_gradient


def _factored_weight_gradient(v: JobSizes) -> ClosedForm:
    N, E, s, hi = v.N, v.E, v.s, v.hi
    row = v.padded_hi
    T = _factored_tanh(v)

    project_z = N * (ClosedForm(2 * s * row) + _averaging(v, s))
    source_sums = row * (E * (_factored_slope(v) + ClosedForm(2)) + ClosedForm(v.hub_runs_out))  # Σ (1 − T²) V
    target_sums = row * (E * (T + ClosedForm(4)) + ClosedForm(2 * v.hub_runs_in + N))  # Σ T, and V Σ (1 − T²)
    arc_deltas = v.has_arc_labels * E * row * (T + ClosedForm(3))  # (1 − T²) V, for W_a
    return project_z + source_sums + target_sums + arc_deltas + _gradients_from_sums(v) + _label_terms(v, hi)


def _gradients_from_sums(v: JobSizes) -> ClosedForm:
    """The gradients of W_x, b0, W1 and b1, from each node's sums over its arcs."""
    s, hi = v.s, v.hi
    first_layer = ClosedForm(2 * s * hi + hi)
    last_layer = ClosedForm(2 * s * hi + 2 * s) + _averaging(v, s)
    return v.N * (first_layer + last_layer)


def _arcwise(v: JobSizes) -> Costs:
    """The factored equations on a GPU, which computes T again wherever it is needed."""
    N, E, s, hi = v.N, v.E, v.s, v.hi
    layer = N * ClosedForm(2 * s * hi)  # W_x or W1, or its transpose, on each node
    states = layer + N * (ClosedForm(s) + _averaging(v, s))  # W1 Σ T + indegree(n) b1
    project_z = layer + N * _averaging(v, hi)

    T = ClosedForm(1 + v.has_arc_labels, 1)  # tanh(P + Q + R)
    slope = T + ClosedForm(2)
    delta = slope + ClosedForm(1)  # (1 − T²) V
    sum_of_T = E * hi * (T + ClosedForm(1))
    sum_of_deltas = E * hi * (delta + ClosedForm(1))
    sums = 2 * sum_of_deltas + sum_of_T + v.has_arc_labels * E * hi * delta  # by source, by target, and for W_a

    square = ClosedForm(hi * (4 + 2 * 16) + 16)  # 4×4 entries of A_a from four tangents, and their magnitudes
    entries = Fraction(1, 16) * v.s_in_fours**2 * square
    norms = hi * slope + entries + _averaging(v, s)
    return {
        "label_setup": _label_terms(v, hi),
        "transition": layer + sum_of_T + states,
        "jacobian": layer,
        "column_norms": E * (norms + ClosedForm(s)) + _penalty(v),
        "penalty_gradient": _penalty_gradient(v),
        "adjoint": project_z + sum_of_deltas + layer,
        "transition_weight_gradient": project_z + sums + _gradients_from_sums(v) + _label_terms(v, hi),
    }


def _affine(v: JobSizes) -> Costs:
    """The nonlinear model without a hidden layer, in which every arc has the same block W_x."""
    N, E, s = v.N, v.E, v.s
    block = N * ClosedForm(2 * s**2)  # a product with W_x on each node, or its gradient
    sum_over_arcs = E * ClosedForm(s)
    averaging = N * _averaging(v, s)
    times_degree = N * ClosedForm(s)
    sum_of_arc_terms = v.has_arc_labels * sum_over_arcs
    norms_of_block = v.node_tiles * ClosedForm(s**2)
    bias_gradient = N * ClosedForm(s)

    step = block + sum_over_arcs + averaging
    sums_of_z = averaging + sum_over_arcs + times_degree  # by source, and by target
    return {
        "label_setup": _label_terms(v, s) + times_degree + sum_of_arc_terms,
        "transition": step,
        "jacobian": ClosedForm(),
        "column_norms": norms_of_block + times_degree + _penalty(v),
        "penalty_gradient": _penalty_gradient(v),
        "adjoint": step,
        "transition_weight_gradient": sums_of_z + block + bias_gradient + _label_terms(v, s),
    }


_BY_SCHEDULE: dict[type[Schedule], Callable[[JobSizes], Costs]] = {
    NonlinearSchedule: _table,
    PositionalSchedule: _table,
    LinearSchedule: _linear,
    PackedSchedule: _packed,
    StreamedSchedule: _streamed,
    FactoredSchedule: _factored,
    ArcwiseSchedule: _arcwise,
    AffineSchedule: _affine,
}


def executions(options: Options, is_fused: bool, itf: Any, itb: Any, training: bool) -> dict[str, Any]:
    """The instructions that an epoch, or else a prediction, does not run once.

    A schedule `is_fused` if its steps make their own stopping tests. `anderson_blend` is given at its most.
    """
    is_unrolled = training and options.is_unrolled
    loops = {"transition": itf}
    if training and not is_unrolled:
        loops["adjoint"] = itb
    counts = {"adjoint": 0} | loops

    unfused = []  # the loops that are taken in single steps, each with a projection before it and a test after it
    if steps_singly(options):
        unfused.append(itf)
        counts["state_projection"] = itf
        if training and options.solves_for_z:
            unfused.append(itb)
            counts["adjoint_projection"] = itb
    if options.solver == "anderson":
        counts["anderson"] = sum(unfused) - len(unfused)
        counts["anderson_blend"] = sum(unfused) - 2 * len(unfused)

    tests = sum(loops.values())
    counts["residual"] = sum(unfused) if is_fused else tests
    counts["fused_residual"] = tests - counts["residual"]

    if is_unrolled:
        counts["jacobian"] = itf + 1  # the one more is the penalty's, at the last states
        counts["transition_weight_gradient"] = itf
        counts["adjoint"] = counts["adjoint_projection"] = itf - 1
    return counts
