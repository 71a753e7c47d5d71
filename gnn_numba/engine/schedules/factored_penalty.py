"""The factored schedule's part of the penalty: its column norms and its gradient, without a stored A."""

from typing import cast

import numpy as np

from gnn_numba.engine import equal_blocks
from gnn_numba.engine.buffers import BoundGraph
from gnn_numba.engine.fused_step import FusedStep
from gnn_numba.engine.kinds import mean_fan_out
from gnn_numba.engine.schedules.base import WorkDone
from gnn_numba.engine.schedules.factored_buffers import FactoredBuffers
from gnn_numba.kernels.cpu import norms, penalty
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.rows import Terms
from gnn_numba.kernels.cpu.tiling import MAX_CHUNKS
from gnn_numba.kernels.layout import Array

_MARGIN = 1e-4
"""By this share a bound on a column's norm must clear μ, so that rounding cannot decide."""


class FactoredPenalty:
    """Launches the kernels of `kernels/cpu/norms.py` and `kernels/cpu/penalty.py`. Both come after `jacobian`."""

    def __init__(self, bound: BoundGraph, own: FactoredBuffers, backward_step: FusedStep) -> None:
        self.bound = bound
        self.own = own
        self.cpu = cast(CpuDevice, bound.device)
        self._traversal = backward_step.traversal()
        self._leaving = self._arcs_leaving()
        ranking = np.arange(3 * bound.options.state_dim, dtype=np.int32).reshape(3, -1) % bound.options.state_dim
        self._columns = norms.Columns(own.factors, ranking, own.paths, np.zeros(2, bound.real))
        self._matrices = penalty.Matrices(own.W_x_transposed, own.W1, own.W1_transposed, own.zero_row)
        self._sums_of_powers = own.spare, own.V
        self._norm_work = np.zeros((MAX_CHUNKS, 8), np.int64)
        self._gradient_work = np.zeros((MAX_CHUNKS, 8), np.int64)

    def _arcs_leaving(self) -> norms.Leaving:
        bound, halo = self.bound, self.bound.halo
        mean = bound.options.aggregation == "mean"
        fan_out = (mean_fan_out(bound.graph) if mean else bound.graph.out_degree).astype(bound.real)
        if halo is not None:  # a bound on a part of a node's arcs rules nothing out
            fan_out[halo.border] = np.inf
            fan_out[halo.owned :] = np.inf
        adjacency = self._traversal.adjacency
        multiplicity = equal_blocks.multiplicity(bound)
        return norms.Leaving(adjacency, bound.by_source.segments, multiplicity, fan_out[adjacency.nodes])

    def measure_norms(self, outgoing: Terms, threshold: float) -> None:
        """Cheap bounds rule out most columns, and only the rest are computed exactly."""
        bound, own, columns = self.bound, self.own, self._columns
        self.cpu.call(norms.describe_columns, bound.parameters.weights, bound.networks.transition, columns)
        gain = self.cpu.call(norms.spectral_bound, own.W1, own.W1_transposed, own.powers, own.zero_row, columns)
        columns.limits[:] = threshold * (1 - _MARGIN), gain
        inputs = self._leaving, outgoing, self._sums_of_powers, columns
        bound.run(norms.column_norms, self._traversal.plan, *inputs, bound.buffers.norms, self._norm_work)

    def add_gradient(self, incoming: Terms, listed: Array, count: int, mu: float, slope: float) -> None:
        """`Schedule.add_penalty_gradient`. It overwrites the list."""
        bound, buffers = self.bound, self.bound.buffers
        multiplicity = self._leaving.multiplicity
        each_distinct_arc = self.cpu.plan(self.cpu.call(penalty.keep_distinct, listed, count, multiplicity))
        model = bound.g, bound.networks.transition, incoming, self._matrices
        data = buffers.x.value, buffers.norms, listed, multiplicity
        bound.run(penalty.gradient_by_columns, each_distinct_arc, *model, *data, mu, slope, self._gradient_work)

    def take_work_done(self) -> WorkDone:
        """The kernels' tallies since the last call."""
        tallies = {"column_norms": self._norm_work, "penalty_gradient": self._gradient_work}
        done = {name: tuple(tally.sum(0)[:3].tolist()) for name, tally in tallies.items()}
        for tally in tallies.values():
            tally.fill(0)
        return done
