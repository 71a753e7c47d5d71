"""The positional model's faster schedule. See `kernels/cpu/packed.py`."""

from typing import NamedTuple

import numpy as np

from gnn_numba.engine.architecture import POSITIONAL
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, Job
from gnn_numba.engine.ordering import sorted_arcs
from gnn_numba.engine.parameters import instruction
from gnn_numba.engine.schedules.base import Schedule
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.engine.stepwise import Stage
from gnn_numba.errors import option
from gnn_numba.graph import Graph
from gnn_numba.kernels import table
from gnn_numba.kernels.cpu import packed
from gnn_numba.kernels.cpu.launches import TILE
from gnn_numba.kernels.layout import Array
from gnn_numba.options import Options


class Packing(NamedTuple):
    """The nodes in order of in-degree, so that those of one tile fill about the same slots."""

    nodes: np.ndarray
    starts: np.ndarray
    """Each tile's first row among the results by slot. The last entry is the number of slots that a pass reads."""


def packing(graph: Graph) -> Packing:
    """The packing of a graph. A tile reads as many slots as its last node fills."""
    nodes = np.argsort(graph.in_degree, kind="stable").astype(np.int32)
    tile_starts = np.arange(0, graph.num_nodes, TILE)
    tile_sizes = np.minimum(graph.num_nodes - tile_starts, TILE)
    slots = graph.in_degree[nodes[tile_starts + tile_sizes - 1]]
    return Packing(nodes, np.append(0, np.cumsum(tile_sizes * slots)))


def _result_rows_by_source(graph: Graph) -> np.ndarray:
    """For the arcs in order of source, the row in which the packed kernels put each one's result."""
    nodes, starts = graph.derived(packing)
    arcs = sorted_arcs(graph)
    place = np.empty(graph.num_nodes, np.int32)
    place[nodes] = np.arange(graph.num_nodes)
    target = arcs.target[arcs.leaving]
    tile, place_in_tile = np.divmod(place[target], TILE)
    tile_size = np.minimum(graph.num_nodes - tile * TILE, TILE)
    slot = arcs.leaving - arcs.first_in[target]
    return (starts[tile] + slot * tile_size + place_in_tile).astype(np.int32)


class PackedBuffers:
    """What BACKWARD keeps in place of A: f's activations at the fixed point, and a row for each slot that is read."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        if not job.training:
            return
        architecture = job.architecture
        layers = architecture.sizes["transition"][1:]
        tanh_layers = layers if architecture.tanh_last("transition") else layers[:-1]
        tiles = -(-job.nodes // TILE)
        most_slots = job.arcs + min(job.nodes, TILE) * architecture.slots
        self.activations = zeros((tiles, sum(tanh_layers), TILE))
        self.per_slot = zeros((most_slots, job.options.state_dim))


class PackedSchedule(Schedule):
    """No arithmetic on the slots that a whole tile leaves empty, and no stored A."""

    name = "packed"
    kind = POSITIONAL
    backends = ("cpu",)
    buffers = PackedBuffers

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        return option("solver", options.solver) if goes_by_colour(options) else None

    @classmethod
    def index_count(cls, job: Job) -> int:
        return job.nodes + (job.arcs if job.training else 0)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self._nodes, self._starts = bound.graph.derived(packing)
        if bound.job.training:
            rows = bound.graph.derived(_result_rows_by_source)
            self._slots_by_source = bound.segment_sum(bound.sorted_arcs.first_out, rows)

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = F(x, l)"""
        bound = self.bound
        bound.run(packed.transition, bound.each_node, bound.g, self.net, x, self._nodes, x_next)

    @instruction
    def jacobian(self) -> None:
        bound, x = self.bound, self.bound.buffers.x.value
        bound.run(packed.keep_activations, bound.each_node, bound.g, self.net, x, self._nodes, self.own.activations)

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b, by one BP through f for each node."""
        bound, own = self.bound, self.own
        at_fixed_point = bound.g, self.net, self._nodes, own.activations
        bound.run(packed.adjoint, bound.each_node, *at_fixed_point, z, self._starts, own.per_slot)
        bound.add_up(self._slots_by_source, own.per_slot, z_next, bound.buffers.b)

    def measure_norms(self, threshold: float) -> None:
        bound, own = self.bound, self.own
        at_fixed_point = bound.g, self.net, self._nodes, own.activations
        bound.run(packed.column_norms, bound.each_node, *at_fixed_point, self._starts, own.per_slot)
        bound.add_up(self._slots_by_source, own.per_slot, bound.buffers.norms)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound, deltas = self.bound, self.bound.deltas.transition
        x, z = bound.buffers.x.value, bound.buffers.z.value
        bound.run(packed.transition_weight_gradient, bound.each_node, bound.g, self.net, x, self._nodes, z, deltas)
        if len(deltas):  # back from the packed order to the nodes' own
            bound.run(table.move_rows, bound.each_node, deltas.copy(), deltas, self._nodes, True)
