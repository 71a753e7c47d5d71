"""FORWARD of the factored schedule on one small graph, from its arrays as given, in a single call.

It runs the same tiles as the ordinary path, so the results are the same to the bit. Launching them one by one from
Python would take several times as long as their arithmetic.
"""

from gnn_numba.kernels import factored, objective
from gnn_numba.kernels.cpu import loops, steps
from gnn_numba.kernels.cpu.components import join
from gnn_numba.kernels.cpu.loops import log_peaks
from gnn_numba.kernels.cpu.memory import pack
from gnn_numba.kernels.cpu.rows import RUN, Walk
from gnn_numba.kernels.jit import kernel, routine
from gnn_numba.kernels.layout import Arcs, Array

_label_setup, _arc_label_setup = factored.label_setup.chunk, factored.arc_label_setup.chunk
_project, _step, _copy, _output = (
    each.chunk for each in (steps.project, steps.factored_step, loops.copy_rows, objective.output)
)


@routine
def _take_in(given: tuple, nodes: int, arcs: int, g: Arcs, walk: Walk, degree: Array) -> bool:
    """Sort the arcs by target. Returns whether there are hubs."""
    (ends, labels), first, hubs = given, walk.first, False
    for n in range(nodes + 1):
        first[n] = 0
    for a in range(arcs):
        first[ends[1, a]] += 1
    for n in range(nodes):
        degree[n], hubs = first[n], hubs or first[n] > RUN
        if len(g.scale):
            g.scale[n] = 1 / max(first[n], 1)
        first[n] += first[n - 1] if n else 0
    first[nodes] = arcs
    for a in range(arcs - 1, -1, -1):
        first[ends[1, a]] -= 1
        k = first[ends[1, a]]
        g.source[k], g.target[k], walk.neighbour[k] = ends[0, a], ends[1, a], ends[0, a]
        for j in range(labels.shape[1]):
            g.arc_labels[k, j] = labels[a, j]
    return hubs


@kernel
def forward(nodes: int, arcs: int, given: tuple, bound: tuple, loop: tuple, buffers: tuple, rule: tuple) -> bool:
    """Refill a bound graph that has room for this one, and find its outputs from a cold start.

    Returns whether the loop ended by the plain part of the stopping rule. If not, the ordinary path must judge it.
    """
    (plan, work, g, transition, output), (walk, model, how, ledger) = bound, loop
    (x, values, table, spare, o), (tol, max_iter, gain, floor), (terms, layers) = buffers, rule, model
    walk = Walk(walk.nodes, walk.first, walk.neighbour, walk.arc, _take_in(given, nodes, arcs, g, walk, how.factor))
    for n in range(nodes):
        for j in range(values.shape[1]):
            values[n, j] = 0
        if len(ledger.awake_until):
            ledger.awake_until[n] = 0
    if len(ledger.awake_until):
        join(g.source, g.target, nodes, arcs, ledger.component)
    plan[1] = arcs if len(terms.R) else 0
    _arc_label_setup(0, pack((plan, work, (g, transition, terms.R))))
    plan[1] = nodes
    _label_setup(0, pack((plan, work, (g, transition, layers.offset, terms.own))))
    _project(0, pack((plan, work, (model, how, values, table))))
    size, settled = min(floor, values[0, 0]), False
    for number in range(max_iter):
        now = (values, values, table, spare), number, (gain, floor, min(floor, size))
        _step(0, pack((plan, work, (walk, model, how, ledger, now))))
        log_peaks(ledger, 0)
        size, table, spare = ledger.log[0, 1], spare, table
        settled = ledger.log[0, 0] <= tol * size and not ledger.log[0, 2]
        if (settled and tol) or size - size:  # which is NaN unless the size is finite
            break
    if x.shape[1] < values.shape[1]:
        _copy(0, pack((plan, work, (x, values))))
    _output(0, pack((plan, work, (g, output, x, o))))
    return (settled or not tol) and not size - size
