"""The schedule of Table 5.2, with an explicit block Jacobian A. It runs on both backends."""

import numpy as np

from gnn_numba.graph import Graph
from gnn_numba.kernels import table
from gnn_numba.kernels.layout import Array
from gnn_numba.schedules.base import Buffers, Job, Schedule


class _StoredJacobian(Schedule):
    @classmethod
    def buffers(cls, job: Job, tile: int) -> Buffers:
        options = job.architecture.options
        shapes = super().buffers(job, tile) | {"per_arc": (job.arcs, options.state_dim)}
        if job.training or options.kind == "linear":
            shapes["A"] = (-(-job.arcs // tile), options.state_dim**2, tile)
        return shapes

    def adjoint(self, z: Array, z_next: Array) -> None:
        self.run(table.adjoint, self.arcs, self.g, self.buffer["A"], z, self.buffer["per_arc"])
        self.add_up(self.by_source, self.buffer["per_arc"], z_next, self.buffer["b"])

    def measure_norms(self, above: float) -> None:
        self.run(table.column_norms, self.arcs, self.buffer["A"], self.buffer["per_arc"])
        self.add_up(self.by_source, self.buffer["per_arc"], self.buffer["norms"])


class TableSchedule(_StoredJacobian):
    """The nonlinear model, whose network runs on each arc, and the positional, whose runs on each node."""

    def _apply(self, kernel: object, x: Array, other: Array) -> None:
        self.run(kernel, self.nodes if self.g.slots else self.arcs, self.g, self.nets["transition"], x, other)

    def transition(self, x: Array, x_next: Array) -> None:
        if self.g.slots:
            self._apply(table.transition, x, x_next)
        else:
            self._apply(table.transition, x, self.buffer["per_arc"])
            self.add_up(self.by_target, self.buffer["per_arc"], x_next)

    def jacobian(self) -> None:
        """A = ∂F/∂x"""
        self._apply(table.jacobian, self.x.value, self.buffer["A"])

    def transition_weight_gradient(self) -> None:
        self._apply(table.transition_weight_gradient, self.x.value, self.z.value)


class LinearSchedule(_StoredJacobian):
    """The linear model, F = A x + ρ."""

    @classmethod
    def buffers(cls, job: Job, tile: int) -> Buffers:
        return super().buffers(job, tile) | {"rho": (job.nodes, job.architecture.options.state_dim)}

    def _scale(self, graph: Graph) -> np.ndarray:
        return self.options.mu / (self.options.state_dim * np.maximum(graph.out_degree, 1.0))

    def linear_setup(self) -> None:
        """Build A and ρ."""
        self.run(table.linear_setup, self.arcs, self.g, self.nets["transition"], self.buffer["A"])
        self.run(table.forcing, self.nodes, self.g, self.nets["forcing"], self.buffer["rho"])

    def transition(self, x: Array, x_next: Array) -> None:
        self.run(table.linear_transition, self.arcs, self.g, self.buffer["A"], x, self.buffer["per_arc"])
        self.add_up(self.by_target, self.buffer["per_arc"], x_next, self.buffer["rho"])

    def transition_weight_gradient(self) -> None:
        args = self.g, self.nets["transition"], self.buffer["A"], self.x.value, self.z.value
        self.run(table.linear_weight_gradient, self.arcs, *args)
        self.run(table.forcing_weight_gradient, self.nodes, self.g, self.nets["forcing"], self.z.value)
