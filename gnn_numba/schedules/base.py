"""What all schedules share: the graph on the device, the output network, the loss and the penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gnn_numba.architecture import Architecture
from gnn_numba.graph import Graph, offsets
from gnn_numba.kernels import objective, penalty, update
from gnn_numba.kernels.layout import TOTALS, Arcs, Array, Net, Segments
from gnn_numba.ordering import grouped, ordering
from gnn_numba.targets import Targets

Buffers = dict[str, tuple[int, ...]]
_NO_INDICES = np.zeros(0, np.int32)


@dataclass(frozen=True)
class Job:
    """The sizes that decide what a run costs."""

    architecture: Architecture
    nodes: int
    arcs: int
    graphs: int
    training: bool = True  # else FORWARD only

    @classmethod
    def of(cls, architecture: Architecture, graph: Graph, training: bool = True) -> "Job":
        return cls(architecture, graph.num_nodes, graph.num_arcs, graph.num_graphs, training)

    @property
    def factored(self) -> bool:
        """Whether the factored schedule runs. It works on every node, so "auto" leaves it for very few arcs."""
        options = self.architecture.options
        pays = self.arcs * (24 + options.state_dim) >= 24 * self.nodes
        return options.schedule == "factored" or (
            options.schedule == "auto" and pays and not options.obstacle_to_factoring
        )

    @property
    def panel_rows(self) -> int:
        """Every layer of the largest network, with room for a row of scales and a padded hidden layer."""
        return max(max(map(sum, self.architecture.sizes.values())), 2 * self.architecture.options.state_dim) + 8


class Iterate:
    """The current value of a fixed-point iteration, and the buffer for the next."""

    def __init__(self, value: Array, spare: Array) -> None:
        self.value, self.spare = value, spare

    def advance(self) -> None:
        self.value, self.spare = self.spare, self.value


class _Sum(NamedTuple):
    plan: Any
    segments: Segments


class Schedule(ABC):
    """Each public instruction is named as in docs/instructions.md, and leaves its result in a buffer."""

    name = "table"

    @classmethod
    def buffers(cls, job: Job, tile: int) -> Buffers:
        """The shape of every buffer of floats. The memory estimate reads this too."""
        options, outputs = job.architecture.options, job.architecture.outputs
        states, pooled = (job.nodes, options.state_dim), (job.graphs if options.readout else 0, outputs)
        shapes: Buffers = {"x": states, "x_next": states, "o": (job.nodes, outputs), "de_do": (job.nodes, outputs)}
        shapes |= {"pooled": pooled, "de_dpooled": pooled}
        return shapes | (dict.fromkeys(("z", "z_next", "b", "norms"), states) if job.training else {})

    def __init__(self, job: Job, graph: Graph, device: Any, weights: Array, targets: Targets | None) -> None:
        architecture, put = job.architecture, device.array
        self.job, self.graph, self.device, self.options = job, graph, device, architecture.options
        self.real = np.dtype(self.options.dtype).type
        node_labels = graph.node_labels.astype(self.real, copy=False)
        self.order = order = ordering(graph)
        self.g = Arcs(
            put(order.source),
            put(order.target),
            put(order.first_in),
            put(node_labels),
            put(order.arc_labels.astype(self.real, copy=False)),
            put(self._scale(graph).astype(self.real)),
            architecture.slots,
        )
        self.nets = {net: Net(put(architecture.layers(net)), architecture.tanh_last(net)) for net in architecture.sizes}
        self.work = device.work(weights, job.panel_rows, max(job.nodes, job.arcs))
        self.nodes, self.arcs = device.plan(job.nodes), device.plan(job.arcs)
        self.sums, self._all_sums = (
            device.zeros((len(weights) + TOTALS,), np.float64),
            device.plan(len(weights) + TOTALS),
        )
        self.buffer = {name: device.zeros(shape) for name, shape in self.buffers(job, device.tile).items()}
        self.nothing = device.zeros((0, 1))
        self.x = Iterate(self.buffer["x"], self.buffer["x_next"])
        self.by_target = self._sum(order.first_in)
        if self.options.readout:
            self._pool, self._spread = self._readout(graph)
        if targets is not None:
            self.supervised = len(targets.rows)
            self._targets = put(targets.rows), put(targets.y), targets.softmax
            self._supervised_rows = device.plan(self.supervised)
        if job.training:
            self.z = Iterate(self.buffer["z"], self.buffer["z_next"])
            self.by_source = self._sum(order.first_out, order.leaving)
            self.flags, self.listed = device.zeros((job.nodes,), np.bool_), device.zeros((job.arcs,), np.int32)
        self.offending_arcs = self.doubtful_arcs = 0  # of the latest epoch, for the closed forms

    def _scale(self, graph: Graph) -> np.ndarray:
        return 1 / np.maximum(graph.in_degree, 1) if self.options.aggregation == "mean" else np.zeros(0)

    def _sum(self, first: np.ndarray, member: np.ndarray = _NO_INDICES, scale: Any = ()) -> _Sum:
        arrays = (first, member, np.asarray(scale, self.real))
        return _Sum(self.device.balanced_plan(first), Segments(*map(self.device.array, arrays)))

    def _readout(self, graph: Graph) -> tuple[_Sum, _Sum]:
        """The sum from nodes to graphs, and its transpose."""
        index, sizes = graph.graph_index, np.bincount(graph.graph_index)
        members, counted = grouped(index, offsets(sizes)), np.ones(len(index), bool)
        if self.options.readout == "first":
            members, sizes = members[offsets(sizes)[:-1]], np.ones_like(sizes)
            counted = np.isin(np.arange(len(index)), members)
        mean = self.options.readout == "mean"
        pool = self._sum(offsets(sizes), members, 1 / sizes if mean else ())
        return pool, self._sum(offsets(counted), index[counted], 1 / sizes[index] if mean else ())

    def run(self, kernel: Any, plan: Any, *args: Any) -> None:
        self.device.run(kernel, plan, self.work, *args)

    def add_up(self, which: _Sum, table: Array, out: Array, start: Array = None) -> None:
        start = self.nothing if start is None else start
        self.device.segment_sum(which.plan, self.work, which.segments, table, start, out)

    def list_flagged_arcs(self) -> tuple[Any, int]:
        return self.device.list_arcs(self.work, self.flags, self.by_source.segments, self.listed)

    @property
    def outputs(self) -> Array:
        return self.buffer["pooled" if self.options.readout else "o"]

    @abstractmethod
    def transition(self, x: Array, x_next: Array) -> None:
        """x(t+1) = F(x(t), l)"""

    @abstractmethod
    def adjoint(self, z: Array, z_next: Array) -> None:
        """z(t+1) = z(t) A + b"""

    @abstractmethod
    def transition_weight_gradient(self) -> None:
        """d = z ∂F/∂w"""

    @abstractmethod
    def measure_norms(self, above: float) -> None:
        """Put c_uj in `norms`. Where a node's are all at most `above`, upper bounds will do."""

    def residual(self, iterate: Iterate) -> tuple[float, float]:
        """max|Δ| and max|new iterate|"""
        return self.device.residual(self.nodes, self.work, iterate.spare, iterate.value)

    def output(self) -> None:
        """o = G(x, l)"""
        self.run(objective.output, self.nodes, self.g, self.nets["output"], self.x.value, self.buffer["o"])
        if self.options.readout:
            self.add_up(self._pool, self.buffer["o"], self.outputs)

    def loss_gradient(self) -> None:
        """∂e/∂o, and e itself"""
        slope = self.buffer["de_dpooled" if self.options.readout else "de_do"]
        self.run(objective.loss_gradient, self._supervised_rows, self.outputs, *self._targets, slope)
        if self.options.readout:
            self.add_up(self._spread, slope, self.buffer["de_do"])

    def output_state_gradient(self) -> None:
        """b = ∂e/∂o ∂G/∂x"""
        args = self.g, self.nets["output"], self.x.value, self.buffer["de_do"], self.buffer["b"]
        self.run(objective.output_state_gradient, self.nodes, *args)

    def output_weight_gradient(self) -> None:
        """c = ∂e/∂o ∂G/∂w"""
        args = self.g, self.nets["output"], self.x.value, self.buffer["de_do"]
        self.run(objective.output_weight_gradient, self.nodes, *args)

    def column_norms(self) -> None:
        """c_uj, and from it p and t_R"""
        self.measure_norms(self.options.mu)
        self.run(penalty.penalty, self.nodes, self.buffer["norms"], self.real(self.options.mu), self.flags)

    def penalty_gradient(self) -> None:
        """β ∂p/∂w"""
        plan, self.offending_arcs = self.list_flagged_arcs()
        args = self.g, self.nets["transition"], self.x.value, self.buffer["norms"], self.listed
        self.run(
            penalty.penalty_gradient,
            plan,
            *args,
            self.real(self.options.mu),
            self.real(2 * self.options.penalty_weight),
        )

    def collect(self) -> np.ndarray:
        """The sum of all the gradients so far, followed by the totals of `kernels.layout`."""
        self.run(update.collect, self._all_sums, self.work.partial, self.sums)
        return self.device.host(self.sums)

    def update(self, kernel: Any, state: Array, settings: tuple[float, ...]) -> None:
        """Move the weights along `sums` with an optimiser's kernel."""
        weights = self.work.weights
        with np.errstate(over="ignore"):
            self.run(kernel, self.device.plan(len(weights)), weights, self.sums, state, tuple(map(self.real, settings)))
