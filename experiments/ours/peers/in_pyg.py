"""PyTorch Geometric's stock models, as a user would first train them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric import nn

EPOCHS = 200
VALIDATE_EVERY = 5


def candidates(per_graph: bool, wide: bool) -> list[dict[str, Any]]:
    """The two stock settings, and then others for a search. `wide` data has many features, and is regularised."""
    usual: dict[str, Any] = {"width": 32 if per_graph else 64}
    changes: list[dict[str, Any]]
    if wide:
        usual |= {"layers": 2, "dropout": 0.5, "decay": 5e-4}
        changes = [{}, {"layers": 3}, {"decay": 5e-3}, {"dropout": 0.8, "width": 16}]
    else:
        usual |= {"layers": 4, "dropout": 0.0, "decay": 0.0}
        changes = [{}, {"layers": 2}, {"dropout": 0.2}, {"layers": 6}]
    models = ("GCN", "GIN") if per_graph else ("GCN", "GraphSAGE")
    return [usual | change | {"model": model} for change in changes for model in models]


def train(
    data: Mapping[str, np.ndarray], choices: Mapping[str, Any], seed: int, epochs: int = EPOCHS
) -> tuple[float, np.ndarray]:
    """The best validation accuracy of any epoch, and whether each test row was right in that epoch."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    x = torch.tensor(data["x"]).float()
    y = torch.tensor(data["y"]).long()
    arcs = torch.tensor(data["edge_index"]).long()
    training, validation, test = (torch.tensor(data[f"{part}_mask"]) for part in ("train", "val", "test"))
    batch = torch.tensor(data["batch"]).long() if "batch" in data else None
    classes = int(y.max()) + 1
    model_class = getattr(nn, choices["model"])
    net = model_class(x.shape[1], choices["width"], choices["layers"], classes, dropout=choices["dropout"])
    optimizer = torch.optim.Adam(net.parameters(), 0.01, weight_decay=choices["decay"])

    def outputs() -> torch.Tensor:
        return net(x, arcs) if batch is None else nn.global_mean_pool(net(x, arcs), batch)

    best_validation = -1.0
    its_test = np.zeros(int(test.sum()))
    for epoch in range(1, epochs + 1):
        net.train()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(outputs()[training], y[training]).backward()
        optimizer.step()
        if epoch % VALIDATE_EVERY == 0:
            net.eval()
            with torch.no_grad():
                right = (outputs().argmax(1) == y).double()
            accuracy = right[validation].mean().item()
            if accuracy > best_validation:
                best_validation = accuracy
                its_test = right[test].numpy()
    return best_validation, its_test
