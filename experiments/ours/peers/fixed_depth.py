"""Networks of a fixed depth in PyTorch Geometric. `counted.py` has the same forward passes for our counter.

Each is a stack of layers with a ReLU after each, and a linear head. Every layer but the first adds to its input.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch_geometric.nn import GCNConv, MessagePassing, SAGEConv
from torch_geometric.utils import add_self_loops

from gnn_numba import Graph
from gnn_numba.experiments.ours.peers import counted
from gnn_numba.experiments.ours.peers.in_pyg import train_until_stalled
from gnn_numba.experiments.ours.tasks import Task
from gnn_numba.training import recipes

_DEEP = 8
"""With more layers, a distant label does not survive PyTorch's usual initial weights."""
# Their self-loops and means come with the arcs, so that a graph's own loops and parallel arcs each count.
_CONVOLUTIONS = {"GCN": partial(GCNConv, add_self_loops=False), "GraphSAGE": partial(SAGEConv, aggr="sum")}


class MessageLayer(MessagePassing):
    """h_n ← W_own h_n + W_sum Σ_{u→n} ReLU(W_source h_u + W_target h_n + W_arc l_a), or with a mean over u."""

    def __init__(self, inputs: int, width: int, arc_label_dim: int, aggregation: str) -> None:
        super().__init__(aggregation)
        self.source = torch.nn.Linear(inputs, width, bias=False)
        self.target = torch.nn.Linear(inputs, width)
        self.arc = torch.nn.Linear(arc_label_dim, width, bias=False) if arc_label_dim else None
        self.own = torch.nn.Linear(inputs, width)
        self.sum = torch.nn.Linear(width, width, bias=False)

    def forward(self, h: torch.Tensor, arcs: torch.Tensor, arc_labels: torch.Tensor) -> torch.Tensor:
        messages = self.propagate(arcs, P=self.source(h), Q=self.target(h), arc_labels=arc_labels)
        return self.own(h) + self.sum(messages)

    def message(self, P_j: torch.Tensor, Q_i: torch.Tensor, arc_labels: torch.Tensor) -> torch.Tensor:
        return (P_j + Q_i if self.arc is None else P_j + Q_i + self.arc(arc_labels)).relu()


class FixedDepthNetwork(torch.nn.Module):
    """A GCN, a GraphSAGE or an MPNN."""

    def __init__(self, model: str, graph: Graph, outputs: int, choices: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        self.choices = choices
        self._inputs: dict[Graph, tuple[torch.Tensor, ...]] = {}
        width = choices["width"]
        sizes = [self.features(graph).shape[1]] + [width] * (choices["depth"] - 1)
        if model == "MPNN":
            layers = [MessageLayer(size, width, graph.arc_label_dim, choices["aggregation"]) for size in sizes]
        else:
            layers = [_CONVOLUTIONS[model](size, width) for size in sizes]
        self.layers = torch.nn.ModuleList(layers)
        self.head = torch.nn.Linear(width, outputs)
        if choices["depth"] > _DEEP:
            self._start_as_a_relay()
        if choices["depth"] >= _DEEP and model == "MPNN" and choices["aggregation"] == "sum":
            for layer in self.layers:  # or the sums grow with each layer, until the outputs saturate
                layer.sum.weight.data /= max(1, graph.num_arcs / graph.num_nodes)

    @torch.no_grad()
    def _start_as_a_relay(self) -> None:
        """Start without biases, and with each later layer passing on what the neighbours hold, as our carriers do."""
        for name, weights in self.named_parameters():
            if name.endswith("bias"):
                weights.zero_()
            elif name.startswith("layers.") and not name.startswith("layers.0."):
                weights.mul_(0.1)
                if name.split(".")[2] in ("source", "sum", "lin", "lin_l"):
                    weights.add_(torch.eye(len(weights)))

    def features(self, graph: Graph) -> np.ndarray:
        """The node labels. A model that cannot read arc labels also gets their mean and maximum over a node's arcs."""
        if self.model == "MPNN" or not graph.arc_label_dim:
            return np.array(graph.node_labels, np.float32)
        sums = np.zeros((graph.num_nodes, graph.arc_label_dim))
        largest = np.full_like(sums, graph.arc_labels.min())
        np.add.at(sums, graph.edge_index[1], graph.arc_labels)
        np.maximum.at(largest, graph.edge_index[1], graph.arc_labels)
        return np.hstack([graph.node_labels, sums / np.maximum(graph.in_degree, 1)[:, None], largest], dtype=np.float32)

    def _tensors(self, graph: Graph) -> tuple[torch.Tensor, ...]:
        """The features, and what a layer takes after them."""
        features = torch.tensor(self.features(graph))
        arcs = torch.tensor(graph.edge_index).long()
        if self.model == "MPNN":
            return features, arcs, torch.tensor(graph.arc_labels).float()
        if self.model == "GCN":
            return features, add_self_loops(arcs, num_nodes=graph.num_nodes)[0]
        shape = graph.num_nodes, graph.num_nodes  # as a matrix, wide features need no copy for each arc
        shares = torch.tensor(1 / graph.in_degree[graph.edge_index[1]]).float()
        matrix = torch.sparse_coo_tensor(arcs.flip(0), shares, shape, check_invariants=True)
        return features, matrix.to_sparse_csr()

    def forward(self, graph: Graph) -> torch.Tensor:
        if graph not in self._inputs:
            self._inputs[graph] = self._tensors(graph)
        h, *structure = self._inputs[graph]
        for k, layer in enumerate(self.layers):
            result = layer(h, *structure).relu()
            result = torch.nn.functional.dropout(result, self.choices["dropout"], self.training)
            h = h + result if k else result
        return self.head(h)

    def predict(self, graph: Graph) -> np.ndarray:
        """The raw outputs, without dropout."""
        self.eval()
        with torch.no_grad():
            return self(graph).numpy()

    def cost(self, graph: Graph) -> tuple[int, int]:
        """The flops and activations of a prediction, counted on a copy that must give the same outputs."""
        weights = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        outputs, cost = counted.forward(self.model, weights, self.choices, self.features(graph), graph)
        expected = self.predict(graph)
        if not np.abs(outputs - expected).max() <= 1e-3 * np.abs(expected).max():
            raise AssertionError(f"the counted forward pass of {self.model} differs from PyTorch's")
        return cost.flops, cost.activations


def train(
    model: str, task: Task, choices: dict[str, Any], seed: int, most_epochs: int | None = None
) -> FixedDepthNetwork:
    """The network, trained for as long as our model would be on this task."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    network = FixedDepthNetwork(model, task.train.graph, task.outputs, choices)

    def backward() -> None:
        outputs = network(task.train.graph)
        _, gradient = task.loss(outputs.detach().numpy(), task.train)
        outputs.backward(torch.tensor(gradient / len(task.train.rows)).float())

    def validation_loss() -> float:
        return task.loss(network.predict(task.validation.graph), task.validation)[0]

    rule = recipes.suited(task.shape, {"epochs": most_epochs} if most_epochs else {})
    train_until_stalled(network, choices, backward, validation_loss, rule)
    return network
