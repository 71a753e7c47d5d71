"""The instructions of the contraction penalty p = Σ max(0, c_uj − μ)², where c_uj is the norm of a column of A."""

from typing import SupportsInt

import numpy as np

from gnn_numba.engine.instructions import Metered, instruction
from gnn_numba.engine.schedules import Schedule
from gnn_numba.kernels import penalty as kernels
from gnn_numba.kernels.layout import Array


class Penalty(Metered):
    """Finds the offending nodes, which have a column above μ, and differentiates the penalty on their arcs."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.bound = bound = schedule.bound
        self.parameters = bound.parameters
        self.is_offending = bound.device.zeros((bound.job.nodes,), np.bool_)
        self._arc_list = bound.device.zeros((bound.job.arcs,), np.int32)
        self._mu = bound.real(bound.options.mu)
        self._slope = bound.real(2 * bound.options.penalty_weight)
        self._listed: SupportsInt = 0
        self.offending_nonzeros = 0
        """The set entries of the sparse labels at the ends of those arcs. It is counted only under a meter."""

    @property
    def offending_arcs(self) -> int:
        """The number of arcs that leave an offending node, in the latest epoch. The closed forms need it."""
        return int(self._listed)

    def norms_above(self, threshold: float) -> Array:
        """c_uj for each node u and column j. One that is at most `threshold` may be given as 0, as is a ghost's."""
        norms, halo = self.bound.buffers.norms, self.bound.halo
        self.schedule.measure_norms(threshold)
        if halo is not None:
            halo.gather(norms, norms, "column_norms")
        return norms

    @instruction
    def column_norms(self) -> None:
        """c_uj, and from it p and t_R"""
        bound, halo = self.bound, self.bound.halo
        norms = self.norms_above(bound.options.mu)
        bound.run(kernels.penalty, bound.each_node, norms, self._mu, self.is_offending)
        if halo is not None:  # the owners have counted the ghosts, but their arcs here take part in the gradient
            halo.spread(norms, "column_norms")
            self.is_offending[halo.owned :] = (norms[halo.owned :] > self._mu).any(1)

    @instruction
    def penalty_gradient(self) -> None:
        """β ∂p/∂w"""
        bound = self.bound
        self._listed = bound.device.list_arcs(self.is_offending, bound.by_source.segments, self._arc_list)
        if self.parameters.meter is not None and bound.job.nonzeros:
            self.offending_nonzeros = self._count_nonzeros()
        if self._listed != 0:
            self.schedule.add_penalty_gradient(self._arc_list, self._listed, self._mu, self._slope)

    def _count_nonzeros(self) -> int:
        g, arcs = self.bound.g, self._arc_list[: self.offending_arcs]
        counts = np.diff(g.sparse.indptr)
        return int(counts[g.source[arcs]].sum() + counts[g.target[arcs]].sum())
