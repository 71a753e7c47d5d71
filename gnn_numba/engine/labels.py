"""The instructions on the labels: dropout in training, and the gradient that `GNN.vjp` returns."""

import numpy as np

from gnn_numba.engine.bound_graph import BoundGraph, Deltas
from gnn_numba.engine.parameters import Metered, instruction
from gnn_numba.kernels import labels as kernels
from gnn_numba.kernels.layout import Array, Net


class Dropout(Metered):
    """Gives a bound graph a copy of its node labels, and masks that copy anew in each epoch.

    One mask serves both loops, so that F is one function there.
    """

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


class LabelGradient:
    """∂e/∂l for the nodes and for the arcs, as it is being added up. It has the bound graph keep its `Deltas`."""

    def __init__(self, bound: BoundGraph, by_ends: bool) -> None:
        self.bound = bound
        self._by_ends = by_ends
        bound.deltas = Deltas(bound.job, by_ends, bound.device.zeros)
        self.of_nodes: Array = bound.device.zeros(bound.g.node_labels.shape)
        self.of_arcs: Array = bound.device.zeros(bound.g.arc_labels.shape)

    def add(self, net: Net, column: int, deltas: Array, out: Array) -> None:
        """out += the gradient at a network's inputs from `column` on, given `deltas` at its first layer."""
        if out.size:
            self.bound.run(kernels.add_input_gradient, self.bound.device.plan(len(out)), net, column, deltas, out)

    def add_terms_of_F(self) -> None:
        """Add z ∂F/∂l, from the deltas that the latest `transition_weight_gradient` has left."""
        bound = self.bound
        if self._by_ends:
            self._add_from_ends()
        elif bound.g.slots:
            self._add_from_slots()
        elif bound.networks.forcing is None:
            self._add_from_arcs(column=bound.options.state_dim)
        else:  # the linear model, whose φ reads no state
            self._add_from_arcs(column=0)
            self.add(bound.networks.forcing, 0, bound.deltas.forcing, self.of_nodes)

    def _add_from_slots(self) -> None:
        """Add the terms of the positional f: for a node's own label, and for the labels in each of its slots."""
        bound = self.bound
        net, deltas = bound.networks.transition, bound.deltas.transition
        s = bound.options.state_dim
        width = self.of_nodes.shape[1]
        self.add(net, 0, deltas, self.of_nodes)
        of_sources = bound.device.zeros((bound.job.arcs, width))
        bound.run(kernels.slot_gradient, bound.each_arc, bound.g, net, s, deltas, of_sources)
        bound.run(kernels.slot_gradient, bound.each_arc, bound.g, net, s + width, deltas, self.of_arcs)
        bound.add_up(bound.by_source, of_sources, self.of_nodes, self.of_nodes)

    def _add_from_arcs(self, column: int) -> None:
        """Add the terms of a transition network that ran on each arc, and read [l_n, l_u, l_a] from `column` on."""
        bound, net = self.bound, self.bound.networks.transition
        deltas = bound.deltas.transition
        width = self.of_nodes.shape[1]
        sums = bound.device.zeros((bound.job.nodes, deltas.shape[1]))
        bound.add_up(bound.by_target, deltas, sums)
        self.add(net, column, sums, self.of_nodes)
        bound.add_up(bound.by_source, deltas, sums)
        self.add(net, column + width, sums, self.of_nodes)
        self.add(net, column + 2 * width, deltas, self.of_arcs)

    def _add_from_ends(self) -> None:
        """Add the terms of an h whose first layer was applied to each end of the arcs apart."""
        net, deltas = self.bound.networks.transition, self.bound.deltas
        s = self.bound.options.state_dim
        width = self.of_nodes.shape[1]
        self.add(net, s, deltas.by_target, self.of_nodes)
        self.add(net, s + width, deltas.by_source, self.of_nodes)
        self.add(net, s + 2 * width, deltas.by_arc, self.of_arcs)
