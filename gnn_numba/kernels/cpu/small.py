"""FORWARD of the factored schedule on one small graph, from its arrays as given, in a single call.

It runs the same tiles as the ordinary path, so the results are the same to the bit. Launching them one by one from
Python would take several times as long as their arithmetic.
"""

import math

from gnn_numba.kernels import factored, objective
from gnn_numba.kernels.cpu import loops, steps
from gnn_numba.kernels.cpu.components import label_components
from gnn_numba.kernels.cpu.frames import pack
from gnn_numba.kernels.cpu.launches import NEVER
from gnn_numba.kernels.cpu.rows import RUN, Adjacency
from gnn_numba.kernels.jit import kernel, routine
from gnn_numba.kernels.layout import Arcs, Array

_label_setup = factored.label_setup.chunk
_arc_label_setup = factored.arc_label_setup.chunk
_project = steps.project.chunk
_loop = steps.factored_loop
_copy = loops.copy_rows.chunk
_output = objective.output.chunk


@routine
def _sort_arcs(given: tuple, nodes: int, arcs: int, g: Arcs, adjacency: Adjacency, degree: Array) -> bool:
    """Fill `g`, `adjacency` and `degree` from the given arcs and their labels, by a counting sort on the targets.

    Returns whether there are hubs.
    """
    ends, labels = given
    first = adjacency.indptr
    hubs = False
    for n in range(nodes + 1):
        first[n] = 0
    for a in range(arcs):
        first[ends[1, a]] += 1
    for n in range(nodes):
        degree[n] = first[n]
        hubs = hubs or first[n] > RUN
        if len(g.scale):
            g.scale[n] = 1 / max(first[n], 1)
        first[n] += first[n - 1] if n else 0
    first[nodes] = arcs
    for a in range(arcs - 1, -1, -1):
        first[ends[1, a]] -= 1
        k = first[ends[1, a]]
        g.source[k] = ends[0, a]
        g.target[k] = ends[1, a]
        adjacency.neighbour[k] = ends[0, a]
        for j in range(labels.shape[1]):
            g.arc_labels[k, j] = labels[a, j]
    return hubs


@kernel
def forward(nodes: int, arcs: int, given: tuple, bound: tuple, loop: tuple, buffers: tuple, rule: tuple) -> bool:
    """Refill a bound graph that has room for this one, and find its outputs from a cold start.

    Returns whether the loop plainly converged, or under tol = 0 took its steps. If not, `Stopping` must judge it.
    """
    plan, work, g, transition, output = bound
    stages, adjacency, model, update, record = loop
    x, values, table, spare, o = buffers
    tol, most_steps, limits = rule
    terms, layers = model
    hubs = _sort_arcs(given, nodes, arcs, g, adjacency, update.factor)
    adjacency = Adjacency(adjacency.nodes, adjacency.indptr, adjacency.neighbour, adjacency.arc, hubs)
    for n in range(nodes):
        for j in range(values.shape[1]):
            values[n, j] = 0
        if len(record.awake_until):
            record.awake_until[n] = 0
    if len(record.awake_until):
        label_components(g.source, g.target, nodes, arcs, record.component)
    plan[1] = arcs if len(terms.R) else 0
    _arc_label_setup(0, pack((plan, work, (g, transition, terms.R))))
    plan[1] = nodes
    _label_setup(0, pack((plan, work, (g, transition, layers.offset, terms.own))))
    _project(0, pack((plan, work, (model, update, values, table))))
    arrays = values, values, table, spare
    taken = _loop(NEVER, plan, stages, work, adjacency, model, update, record, arrays, 0, most_steps, limits)
    if x.shape[1] < values.shape[1]:
        _copy(0, pack((plan, work, (x, values))))
    _output(0, pack((plan, work, (g, output, x, o))))
    change = record.log[taken - 1, 0]
    size = record.log[taken - 1, 1]
    pending = record.log[taken - 1, 2]
    return math.isfinite(size) and (tol == 0 or (change <= tol * size and pending == 0))
