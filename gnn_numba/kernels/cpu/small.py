"""FORWARD of the factored schedule on one small graph, from its arrays as given, in a single call.

It runs the same tiles as the ordinary path, so the results are the same to the bit. Launching them one by one from
Python would take several times as long as their arithmetic.
"""

import math
from typing import NamedTuple

from gnn_numba.kernels import factored, objective
from gnn_numba.kernels.cpu import loops, steps
from gnn_numba.kernels.cpu.components import label_components
from gnn_numba.kernels.cpu.frames import pack
from gnn_numba.kernels.cpu.launches import NEVER
from gnn_numba.kernels.cpu.rows import RUN, Adjacency
from gnn_numba.kernels.jit import kernel, routine
from gnn_numba.kernels.layout import Arcs, Array, Net, Work

_label_setup = factored.label_setup.chunk
_arc_label_setup = factored.arc_label_setup.chunk
_project = steps.project.chunk
_loop = steps.factored_loop
_copy = loops.copy_rows.chunk
_output = objective.output.chunk


class Room(NamedTuple):
    """A bound graph that is large enough for any small one, and the memory that FORWARD works in."""

    edge_index: Array
    """The arcs as given. They are sorted into `g` and `adjacency`, as are their `arc_labels`."""
    arc_labels: Array
    g: Arcs
    adjacency: Adjacency
    plan: Array
    """The bounds of the one chunk."""
    stages: Array
    work: Work
    record: loops.LoopRecord
    x: Array
    values: Array
    """x, or its copy with rows of whole vectors."""
    table: Array
    spare_table: Array
    o: Array


class StoppingRule(NamedTuple):
    """When the loop ends."""

    tol: float
    most_steps: int
    limits: Array
    """What the compiled loop takes to make its own tests."""


@routine
def _sort_arcs(room: Room, nodes: int, arcs: int, degree: Array) -> bool:
    """Fill the room's `g` and `adjacency`, and `degree`, by a counting sort on the targets.

    Returns whether there are hubs.
    """
    ends, labels, g, adjacency = room.edge_index, room.arc_labels, room.g, room.adjacency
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
def forward(
    nodes: int,
    arcs: int,
    room: Room,
    transition: Net,
    output: Net,
    model: tuple,
    update: loops.NodeUpdate,
    rule: StoppingRule,
) -> bool:
    """Refill a bound graph that has room for this one, and find its outputs from a cold start.

    `model` and `update` are those of the factored step. Returns whether the loop plainly converged, or under tol = 0
    took its steps. If not, `Stopping` must judge it.
    """
    _, _, g, adjacency, plan, stages, work, record, x, values, table, spare, o = room
    tol, most_steps, limits = rule
    terms, layers = model
    hubs = _sort_arcs(room, nodes, arcs, update.factor)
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
