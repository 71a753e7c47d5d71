"""PyTorch Geometric's stock models, as a user would first train them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric import nn

EPOCHS, VALIDATE_EVERY = 200, 5


def candidates(per_graph: bool, wide: bool) -> list[dict[str, Any]]:
    """The two stock settings, and then others for a search."""
    usual = {"width": 32 if per_graph else 64, "layers": 2 if wide else 4, "dropout": 0.5 * wide, "decay": 5e-4 * wide}
    changes: list[dict[str, Any]] = [{}, {"layers": 3 if wide else 2}]
    changes += [{"decay": 5e-3}, {"dropout": 0.8, "width": 16}] if wide else [{"dropout": 0.2}, {"layers": 6}]
    models = "GCN", "GIN" if per_graph else "GraphSAGE"
    return [usual | change | {"model": model} for change in changes for model in models]


def train(
    data: Mapping[str, np.ndarray], choices: Mapping[str, Any], seed: int, epochs: int = EPOCHS
) -> tuple[float, float]:
    """The validation and test accuracy of the epoch with the best validation accuracy."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    x, y, arcs = (
        torch.tensor(data["x"]).float(),
        torch.tensor(data["y"]).long(),
        torch.tensor(data["edge_index"]).long(),
    )
    training, validation, test = (torch.tensor(data[f"{part}_mask"]) for part in ("train", "val", "test"))
    batch = torch.tensor(data["batch"]).long() if "batch" in data else None
    sizes = x.shape[1], choices["width"], choices["layers"], int(y.max()) + 1
    net = getattr(nn, choices["model"])(*sizes, dropout=choices["dropout"])
    optimizer, best = torch.optim.Adam(net.parameters(), 0.01, weight_decay=choices["decay"]), (-1.0, 0.0)

    def outputs() -> torch.Tensor:
        return net(x, arcs) if batch is None else nn.global_mean_pool(net(x, arcs), batch)

    for epoch in range(1, epochs + 1):
        net.train()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(outputs()[training], y[training]).backward()
        optimizer.step()
        if epoch % VALIDATE_EVERY == 0:
            net.eval()
            with torch.no_grad():
                right = (outputs().argmax(1) == y).double()
            best = max(best, (right[validation].mean().item(), right[test].mean().item()), key=lambda pair: pair[0])
    return best
