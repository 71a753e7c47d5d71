"""Train a network in PyTorch under the early stopping of `gnn-numba train`."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch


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
