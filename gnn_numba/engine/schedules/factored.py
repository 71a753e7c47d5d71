"""The factored schedule: the table's result for less arithmetic. See `kernels/cpu/factored.py`."""

import numpy as np

from gnn_numba.engine.architecture import mean_fan_out
from gnn_numba.engine.instructions import instruction
from gnn_numba.engine.kinds import NONLINEAR
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.schedules.base import BoundGraph, Buffers, Job
from gnn_numba.graph import Graph
from gnn_numba.kernels.cpu import factored
from gnn_numba.kernels.cpu.simd import HALF
from gnn_numba.kernels.layout import Array
from gnn_numba.options import Options


def padded_hidden(options: Options) -> int:
    """hi, rounded up to whole vectors."""
    lanes = HALF.single if options.dtype == "float32" else HALF.double
    return -(-options.hidden[0] // lanes) * lanes


class FactoredSchedule(BoundGraph):
    name = "factored"
    kind = NONLINEAR

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        if options.backend != "cpu":
            return f"backend={options.backend!r}"
        if len(options.hidden) != 1:
            return f"hidden={options.hidden} (it needs exactly one hidden layer)"
        return "state_activation='tanh'" if options.state_activation == "tanh" else None

    @classmethod
    def pays(cls, job: Job) -> bool:
        """It works on every node, so it loses where there are very few arcs."""
        return job.arcs * (24 + job.architecture.options.state_dim) >= 24 * job.nodes

    @classmethod
    def indices(cls, job: Job) -> int:
        return super().indices(job) + 2 * job.arcs * job.training  # both ends of the arcs, by source

    @classmethod
    def delta_rows(cls, job: Job) -> dict[str, tuple[str, int]]:
        rows = {"by_target": job.nodes, "by_source": job.nodes, "arcs": job.arcs * bool(job.architecture.arc_label_dim)}
        return super().delta_rows(job) | {name: ("transition", count) for name, count in rows.items()}

    @classmethod
    def buffers(cls, job: Job, tile: int) -> Buffers:
        options = job.architecture.options
        hi, row = options.hidden[0], padded_hidden(options)
        shapes = super().buffers(job, tile) | {"P": (job.nodes, row), "Q": (job.nodes, row)}
        shapes |= {
            "R": (job.arcs if job.architecture.arc_label_dim else 0, row),
            "U": (-(-job.nodes // tile), hi, tile),
        }
        backward = {"V": (job.nodes, row), "paths": (options.state_dim**2, hi), "factors": (options.state_dim, hi + 1)}
        return shapes | (backward if job.training else {})

    def __init__(self, job: Job, graph: Graph, parameters: Parameters) -> None:
        super().__init__(job, graph, parameters)
        g, P, Q, R = self.g, self.buffer["P"], self.buffer["Q"], self.buffer["R"]
        self.net, self.degree = self.nets["transition"], graph.in_degree.astype(self.real)
        self.incoming = factored.Side(g.first_in, g.target, g.source, g.source[:0], Q, P, R)
        if job.training:
            leaving = self.by_source.segments
            sources = np.repeat(np.arange(job.nodes, dtype=np.int32), graph.out_degree)
            self.outgoing = factored.Side(leaving.first, sources, g.target[leaving.member], leaving.member, P, Q, R)
            scale, fan_out = (
                (g.scale, mean_fan_out(graph)) if len(g.scale) else (np.ones(1, self.real), graph.out_degree)
            )
            self.scales = scale, fan_out.astype(self.real)

    def _project(self, x: Array) -> None:
        self.run(factored.project, self.nodes, self.net, x, self.buffer["U"], self.buffer["P"])

    def _pull(self, z: Array) -> Array:
        self.run(factored.pull, self.nodes, self.g, self.net, z, self.buffer["V"])
        return self.buffer["V"]

    def setup(self) -> None:
        self.label_setup()

    @instruction
    def label_setup(self) -> None:
        """The first layer's label terms, which stay the same for an epoch."""
        self.run(factored.label_setup, self.nodes, self.g, self.net, self.buffer["U"], self.buffer["Q"])
        if len(self.buffer["R"]):
            self.run(factored.arc_label_setup, self.arcs, self.g, self.net, self.buffer["R"])

    @instruction
    def transition(self, x: Array, x_next: Array) -> None:
        self._project(x)
        self.run(factored.transition, self.by_target.plan, self.g, self.net, self.incoming, self.degree, x_next)

    @instruction
    def jacobian(self) -> None:
        """A is never formed: P at the fixed point is all that it takes to apply it."""
        self._project(self.x.value)

    def measure_norms(self, above: float) -> None:
        paths, factors, norms = self.buffer["paths"], self.buffer["factors"], self.buffer["norms"]
        self.run(factored.bound_setup, self.device.plan(self.options.state_dim), self.net, paths, factors)
        args = self.outgoing, self.scales, factors, self.real(above), norms, self.flags
        self.run(factored.column_bounds, self.by_source.plan, *args)
        plan, self.doubtful_arcs = self.list_flagged_arcs()
        self.run(factored.exact_norms, plan, self.g, self.net, self.x.value, paths, self.listed, norms)

    @instruction
    def adjoint(self, z: Array, z_next: Array) -> None:
        self.run(
            factored.adjoint, self.by_source.plan, self.net, self.outgoing, self._pull(z), self.buffer["b"], z_next
        )

    @instruction
    def transition_weight_gradient(self) -> None:
        g, net, x, z, deltas = self.g, self.net, self.x.value, self.z.value, self.deltas
        V = self._pull(z)
        args = g, net, self.incoming, self.degree, z, V, deltas["by_target"]
        self.run(factored.target_gradient, self.by_target.plan, *args)
        self.run(factored.source_gradient, self.by_source.plan, g, net, self.outgoing, x, V, deltas["by_source"])
        if len(self.buffer["R"]):
            self.run(factored.arc_gradient, self.arcs, g, net, self.incoming, V, deltas["arcs"])

    def add_label_terms(self, of_nodes: Array, of_arcs: Array) -> None:
        s, width = self.options.state_dim, of_nodes.shape[1]
        for k, (name, out) in enumerate((("by_target", of_nodes), ("by_source", of_nodes), ("arcs", of_arcs))):
            self.add_input_gradient("transition", s + k * width, self.deltas[name], out)
