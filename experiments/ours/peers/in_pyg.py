"""PyTorch Geometric's stock models, with their usual aids to training, and the early stopping of `gnn-numba train`."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric import nn
from torch_geometric.utils import to_torch_csr_tensor

from gnn_numba._arrays import dense
from gnn_numba.training.evaluation import Experiment


def candidates(per_graph: bool, wide: bool) -> list[dict[str, Any]]:
    """The two stock settings, and then others for a search. `wide` data has many features, and is regularised.

    Without batch normalisation and a head that reads every layer, four layers often learn only the largest class.
    """
    usual: dict[str, Any] = {"width": 32 if per_graph else 64, "rate": 0.01}
    changes: list[dict[str, Any]]
    if wide:
        usual |= {"layers": 2, "dropout": 0.5, "decay": 5e-4}
        changes = [{}, {"layers": 3}, {"decay": 5e-3}, {"dropout": 0.8, "width": 16}]
    else:
        usual |= {"layers": 4, "dropout": 0.0, "decay": 0.0, "aids": {"norm": "batch_norm", "jk": "cat"}}
        changes = [{}, {"layers": 2}, {"dropout": 0.2}, {"layers": 6}]
    models = ("GCN", "GIN") if per_graph else ("GCN", "GraphSAGE")
    return [usual | change | {"model": model} for change in changes for model in models]


def train(experiment: Experiment, choices: Mapping[str, Any], seed: int, rule: Mapping[str, Any]) -> np.ndarray:
    """The logits of every row, from a model that has our model's inputs, its split and its `rule` for stopping."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    graph, split = experiment.graph, experiment.split
    x = torch.tensor(dense("node_labels", graph.node_labels)).float()
    y = torch.tensor(np.unique(experiment.y, return_inverse=True)[1])
    arcs = to_torch_csr_tensor(torch.tensor(graph.edge_index).long().flip(0), size=len(x))
    batch = torch.tensor(graph.graph_index).long()
    more = choices.get("aids", {}) | ({"cached": True} if choices["model"] == "GCN" else {})
    sizes = x.shape[1], choices["width"], choices["layers"], int(y.max()) + 1
    net = getattr(nn, choices["model"])(*sizes, dropout=choices["dropout"], **more)

    def outputs() -> torch.Tensor:
        return nn.global_mean_pool(net(x, arcs), batch) if experiment.per_graph else net(x, arcs)

    def loss(rows: np.ndarray) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(outputs()[rows], y[rows])

    train_until_stalled(net, choices, lambda: loss(split.train).backward(), lambda: loss(split.validation).item(), rule)
    with torch.no_grad():
        return outputs().numpy()


def train_until_stalled(
    network: torch.nn.Module,
    choices: Mapping[str, Any],
    backward: Callable[[], None],
    validation_loss: Callable[[], float],
    rule: Mapping[str, Any],
) -> None:
    """Train by Adam, and leave the network in evaluation mode with the weights of the lowest validation loss.

    `choices` has the `rate` and the `decay`. `backward` computes the gradient of the mean training loss. `rule` has our
    own `epochs`, `validate_every`, `patience` and `min_improvement` for this data.
    """
    optimizer = torch.optim.Adam(network.parameters(), choices["rate"], weight_decay=choices["decay"])
    lowest = {0: math.inf}  # the lowest validation loss up to each epoch that has one
    best_weights = copy.deepcopy(network.state_dict())
    for epoch in range(1, rule["epochs"] + 1):
        network.train()
        optimizer.zero_grad()
        backward()
        optimizer.step()
        if epoch % rule["validate_every"]:
            continue
        network.eval()
        with torch.no_grad():
            loss, before = validation_loss(), min(lowest.values())
        if loss < before:
            best_weights = copy.deepcopy(network.state_dict())
        lowest[epoch] = min(before, loss)
        then = lowest.get(epoch - rule["patience"], math.inf)
        if then - lowest[epoch] <= rule["min_improvement"] * abs(then) < math.inf:
            break
    network.load_state_dict(best_weights)
    network.eval()
