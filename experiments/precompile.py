"""Fill the disk cache of kernels ahead of their use, by running small jobs."""

from collections.abc import Iterable

import numpy as np
from gnn_numba.instrumentation.steps import Rows
from gnn_numba.instrumentation.workloads import family_graph

from gnn_numba import GNN
from gnn_numba.engine.schedules.factored import EXPONENTIALS_FROM
from gnn_numba.training.recipes import Choices

_NODES = 500


def compile_for(models: Iterable[Choices], counted: bool = False) -> Rows:
    """Train a model with each of these options for an epoch, on values and on classes, with or without counting.

    It returns no rows, so that it can be a `Step`.
    """
    graph = family_graph("regular", _NODES, EXPONENTIALS_FROM, node_label_dim=2, arc_label_dim=1)
    classes = np.arange(_NODES) % 2
    for options in models:
        for y, optimizer in ((1.0 * classes, "rprop"), (classes, "adam"), (classes, "sgd")):
            model = GNN(**options)
            model.fit(graph, y, epochs=1, optimizer=optimizer, costs=counted, progress=False)
    return []
