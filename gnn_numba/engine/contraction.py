"""How fast a trained model's FORWARD converged on its training data. `estimate` predicts steps from that."""

from typing import NamedTuple

import numpy as np

from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.stopping import LoopResult, Status

_SMALL = 1e-5  # a change, as a share of the first, below which rounding would distort the rate


class Contraction(NamedTuple):
    """The rate of a cold start on some graph, and that graph's mean degree."""

    rate: float
    """The mean factor by which a step's change shrank."""
    degree: float


def contraction_of(model: BoundModel, loop: LoopResult) -> Contraction | None:
    """The rate of a FORWARD from zero. None if it did not converge, or never moved."""
    first, *later = loop.changes
    if not (loop.status == Status.CONVERGED and first > 0 and later):
        return None
    steps = next((k for k, change in enumerate(later, 1) if change < _SMALL * first), len(later))
    shrinkage = max(later[steps - 1] / first, _SMALL / 100)
    sizes = np.array(model.job.whole or (model.job.nodes, model.job.arcs), float)
    nodes, arcs = model.parameters.reducer.sum(sizes)
    return Contraction(shrinkage ** (1 / steps), float(arcs / nodes))
