"""The instructions of the output network G, which are the same for every kind of model and every schedule."""

from functools import cached_property

import numpy as np

from gnn_numba.engine.buffers import BoundGraph, SegmentSum
from gnn_numba.engine.instructions import Metered, instruction
from gnn_numba.engine.ordering import counting_argsort
from gnn_numba.engine.protocols import Loss
from gnn_numba.graph import offsets
from gnn_numba.kernels import objective
from gnn_numba.kernels.layout import Array, Kernel


class OutputNetwork(Metered):
    """o_n = g([x_n, l_n]), then any readout over each graph's nodes, then any output activation."""

    def __init__(self, bound: BoundGraph) -> None:
        self.bound = bound
        self.parameters = bound.parameters
        self.net = bound.networks.output
        self.readout = bound.options.readout
        self.outputs: Array = bound.buffers.pooled if self.readout else bound.buffers.o
        """The model's outputs: a row for each node or, under a readout, for each graph."""
        if self.readout:
            self._members, self._sizes = _read_nodes(bound)
            scale = 1 / self._sizes if self.readout == "mean" else ()
            self._pool = bound.segment_sum(offsets(self._sizes), self._members, scale)

    @cached_property
    def _unpool(self) -> SegmentSum:
        """The transpose of the sum from nodes to graphs, which carries a gradient back."""
        graph_index = self.bound.graph.graph_index
        is_read = np.zeros(len(graph_index), bool)
        is_read[self._members] = True
        scale = 1 / self._sizes[graph_index] if self.readout == "mean" else ()
        return self.bound.segment_sum(offsets(is_read), graph_index[is_read], scale)

    @instruction
    def output(self) -> None:
        """o = G(x, l)"""
        bound, buffers = self.bound, self.bound.buffers
        bound.run(objective.output, bound.each_node, bound.g, self.net, buffers.x.value, buffers.o)
        if self.readout:
            bound.add_up(self._pool, buffers.o, self.outputs)
        self._run_on_activation(objective.activate)

    @instruction
    def loss_gradient(self, loss: Loss) -> None:
        """∂e/∂o, and e itself"""
        buffers = self.bound.buffers
        slope = buffers.de_dpooled if self.readout else buffers.de_do
        loss.differentiate(self.outputs, slope)
        self._run_on_activation(objective.through_activation, slope)
        if self.readout:
            self.bound.add_up(self._unpool, slope, buffers.de_do)

    @instruction
    def output_state_gradient(self) -> None:
        """b = ∂e/∂o ∂G/∂x"""
        bound, buffers = self.bound, self.bound.buffers
        inputs = bound.g, self.net, buffers.x.value, buffers.de_do
        bound.run(objective.output_state_gradient, bound.each_node, *inputs, buffers.b)

    @instruction
    def output_weight_gradient(self) -> None:
        """c = ∂e/∂o ∂G/∂w"""
        bound, buffers = self.bound, self.bound.buffers
        inputs = bound.g, self.net, buffers.x.value, buffers.de_do
        bound.run(objective.output_weight_gradient, bound.each_node, *inputs, bound.deltas.output)

    def _run_on_activation(self, kernel: Kernel, *more: Array) -> None:
        """Launch a kernel of the output activation, if there is one. It follows the readout, to bound a sum too."""
        activation = self.bound.options.output_activation
        if activation != "linear":
            each_output = self.bound.device.plan(len(self.outputs))
            self.bound.run(kernel, each_output, activation == "sigmoid", self.outputs, *more)


def _read_nodes(bound: BoundGraph) -> tuple[np.ndarray, np.ndarray]:
    """The nodes whose outputs the readout takes, graph by graph, and how many each graph has."""
    graph_index = bound.graph.graph_index
    sizes = np.bincount(graph_index)
    members = counting_argsort(graph_index, offsets(sizes))
    if bound.options.readout == "first":
        return members[offsets(sizes)[:-1]], np.ones_like(sizes)
    return members, sizes
