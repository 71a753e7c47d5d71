"""How fast a trained model's FORWARD converged on its training data. `estimate` predicts steps from that."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.stopping import Stopping

_STEPS = 24
_SMALL = 1e-5  # a change, as a share of the first, below which rounding would distort the rate


class Contraction(NamedTuple):
    """The rate of a cold start on some graph, and that graph's mean degree."""

    rate: float
    """The mean factor by which a step's change shrank."""
    degree: float


def contraction_of(model: BoundModel) -> Contraction | None:
    """Take some steps from zero, and see how fast they shrink. None if they are not finite, or never move."""
    reducer = model.parameters.reducer
    stopping = Stopping(replace(model.options, tol=0.0, max_iter=_STEPS), 0.0, reducer)
    model.x.restart()
    model.F.setup()
    model.solver(model.x).solve(stopping)
    first, *later = stopping.result.changes
    if not (first > 0 and later and math.isfinite(later[-1])):
        return None
    steps = next((k for k, change in enumerate(later, 1) if change < _SMALL * first), len(later))
    shrinkage = max(later[steps - 1] / first, _SMALL / 100)
    nodes, arcs = reducer.sum(np.array(model.job.whole or (model.job.nodes, model.job.arcs), float))
    return Contraction(shrinkage ** (1 / steps), float(arcs / nodes))
