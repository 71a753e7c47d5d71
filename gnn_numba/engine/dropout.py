"""Dropout on the node labels. One mask serves both loops of an epoch, so that F is one function there."""

import numpy as np

from gnn_numba.engine.buffers import BoundGraph
from gnn_numba.engine.instructions import Metered, instruction
from gnn_numba.kernels import dropout as kernels


class Dropout(Metered):
    """Gives a bound graph a copy of its node labels, and masks that copy anew in each epoch."""

    def __init__(self, bound: BoundGraph, positions: np.ndarray | None = None) -> None:
        """`positions` number the nodes within the whole data, so that a node's mask does not depend on its batch."""
        device, g = bound.device, bound.g
        self.bound = bound
        self.parameters = bound.parameters
        self._rows = g.node_labels
        self._entries = g.sparse.data
        self._positions = device.array(np.arange(bound.job.nodes) if positions is None else positions.astype(np.int64))
        masked_rows = device.array(device.host(self._rows))
        masked_entries = device.array(device.host(self._entries))
        bound.g = g._replace(node_labels=masked_rows, sparse=g.sparse._replace(data=masked_entries))

    @instruction
    def dropout(self, epoch: int) -> None:
        """l ← l ∘ mask / (1 − share), with a mask that follows from the seed and the epoch."""
        bound, share = self.bound, self.bound.options.dropout
        key = int(np.random.SeedSequence([bound.options.seed, epoch]).generate_state(1)[0])
        cut = int(share * kernels.DRAWS)
        gain = bound.real(1 / (1 - share))
        given = self._rows, self._entries, self._positions
        bound.run(kernels.drop, bound.each_node, *given, key, cut, gain, bound.g.node_labels, bound.g.sparse)
