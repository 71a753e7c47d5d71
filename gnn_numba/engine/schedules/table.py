"""The schedules of Table 5.2, with an explicit block Jacobian A. They run on both backends."""

import numpy as np

from gnn_numba.engine.instructions import instruction
from gnn_numba.engine.kinds import LINEAR, NONLINEAR, POSITIONAL
from gnn_numba.engine.schedules.base import BoundGraph, Buffers, Job
from gnn_numba.graph import Graph
from gnn_numba.kernels import labels, table
from gnn_numba.kernels.layout import Array, Plan


class _StoredJacobian(BoundGraph):
    @classmethod
    def buffers(cls, job: Job, tile: int) -> Buffers:
        s = job.architecture.options.state_dim
        shapes = super().buffers(job, tile) | {"per_arc": (job.arcs, s)}
        in_forward = not cls.kind.penalised  # A does not depend on the states, and is F's own matrix
        return shapes | ({"A": (-(-job.arcs // tile), s * s, tile)} if job.training or in_forward else {})

    @instruction
    def adjoint(self, z: Array, z_next: Array) -> None:
        self.run(table.adjoint, self.arcs, self.g, self.buffer["A"], z, self.buffer["per_arc"])
        self.add_up(self.by_source, self.buffer["per_arc"], z_next, self.buffer["b"])

    def measure_norms(self, above: float) -> None:
        self.run(table.column_norms, self.arcs, self.buffer["A"], self.buffer["per_arc"])
        self.add_up(self.by_source, self.buffer["per_arc"], self.buffer["norms"])

    def _add_arc_network_terms(self, column: int, of_nodes: Array, of_arcs: Array) -> None:
        """For a network that runs on each arc, and reads [l_n, l_u, l_a] from `column` on."""
        deltas, width = self.deltas["transition"], of_nodes.shape[1]
        sums = self.device.zeros((self.job.nodes, deltas.shape[1]))
        for k, end in enumerate((self.by_target, self.by_source)):
            self.add_up(end, deltas, sums)
            self.add_input_gradient("transition", column + k * width, sums, of_nodes)
        self.add_input_gradient("transition", column + 2 * width, deltas, of_arcs)


class _StateNetwork(_StoredJacobian):
    """A model whose transition network reads the states."""

    def _rows(self) -> Plan:
        return self.arcs

    @instruction
    def jacobian(self) -> None:
        self.run(table.jacobian, self._rows(), self.g, self.nets["transition"], self.x.value, self.buffer["A"])

    @instruction
    def transition_weight_gradient(self) -> None:
        args = self.g, self.nets["transition"], self.x.value, self.z.value, self.deltas["transition"]
        self.run(table.transition_weight_gradient, self._rows(), *args)


class NonlinearSchedule(_StateNetwork):
    """h runs on each arc."""

    kind = NONLINEAR

    @classmethod
    def delta_rows(cls, job: Job) -> dict[str, tuple[str, int]]:
        return super().delta_rows(job) | {"transition": ("transition", job.arcs)}

    @instruction
    def transition(self, x: Array, x_next: Array) -> None:
        self.run(table.transition, self.arcs, self.g, self.nets["transition"], x, self.buffer["per_arc"])
        self.add_up(self.by_target, self.buffer["per_arc"], x_next)

    def add_label_terms(self, of_nodes: Array, of_arcs: Array) -> None:
        self._add_arc_network_terms(self.options.state_dim, of_nodes, of_arcs)


class PositionalSchedule(_StateNetwork):
    """f runs on each node."""

    kind = POSITIONAL

    @classmethod
    def delta_rows(cls, job: Job) -> dict[str, tuple[str, int]]:
        return super().delta_rows(job) | {"transition": ("transition", job.nodes)}

    def _rows(self) -> Plan:
        return self.nodes

    @instruction
    def transition(self, x: Array, x_next: Array) -> None:
        self.run(table.transition, self.nodes, self.g, self.nets["transition"], x, x_next)

    def add_label_terms(self, of_nodes: Array, of_arcs: Array) -> None:
        deltas, s, width = self.deltas["transition"], self.options.state_dim, of_nodes.shape[1]
        self.add_input_gradient("transition", 0, deltas, of_nodes)
        of_sources = self.device.zeros((self.job.arcs, width))
        for offset, out in ((s, of_sources), (s + width, of_arcs)):
            self.run(labels.slot_gradient, self.arcs, self.g, self.nets["transition"], offset, deltas, out)
        self.add_up(self.by_source, of_sources, of_nodes, of_nodes)


class LinearSchedule(_StoredJacobian):
    """F = A x + ρ"""

    kind = LINEAR

    @classmethod
    def buffers(cls, job: Job, tile: int) -> Buffers:
        return super().buffers(job, tile) | {"rho": (job.nodes, job.architecture.options.state_dim)}

    @classmethod
    def delta_rows(cls, job: Job) -> dict[str, tuple[str, int]]:
        return super().delta_rows(job) | {"transition": ("transition", job.arcs), "forcing": ("forcing", job.nodes)}

    def _scale(self, graph: Graph) -> np.ndarray:
        return self.options.mu / (self.options.state_dim * np.maximum(graph.out_degree, 1.0))

    def setup(self) -> None:
        self.linear_setup()

    @instruction
    def linear_setup(self) -> None:
        """Build A and ρ."""
        self.run(table.linear_setup, self.arcs, self.g, self.nets["transition"], self.buffer["A"])
        self.run(table.forcing, self.nodes, self.g, self.nets["forcing"], self.buffer["rho"])

    @instruction
    def transition(self, x: Array, x_next: Array) -> None:
        self.run(table.linear_transition, self.arcs, self.g, self.buffer["A"], x, self.buffer["per_arc"])
        self.add_up(self.by_target, self.buffer["per_arc"], x_next, self.buffer["rho"])

    def jacobian(self) -> None:
        """`linear_setup` has built it."""

    @instruction
    def transition_weight_gradient(self) -> None:
        g, z, deltas = self.g, self.z.value, self.deltas
        args = g, self.nets["transition"], self.buffer["A"], self.x.value, z, deltas["transition"]
        self.run(table.linear_weight_gradient, self.arcs, *args)
        self.run(table.forcing_weight_gradient, self.nodes, g, self.nets["forcing"], z, deltas["forcing"])

    def add_label_terms(self, of_nodes: Array, of_arcs: Array) -> None:
        self._add_arc_network_terms(0, of_nodes, of_arcs)
        self.add_input_gradient("forcing", 0, self.deltas["forcing"], of_nodes)
