"""One epoch of the nonlinear model in PyTorch.

Label terms are computed once, the forward loop records no graph, the adjoint reuses one recorded step,
and the penalty is differentiated only on the arcs that leave offending nodes.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import linear

Arrays = dict[str, torch.Tensor]


def _epoch(steps: int, w: Arrays, data: Arrays, mu: float) -> Arrays:
    labels, source, target, x = data["labels"], data["source"], data["target"], data["x"]
    first, last, s = w["transition.W0"], w["transition.W1"], x.shape[1]
    fixed = linear(torch.cat([labels[target], labels[source]], 1), first[:, s:], w["transition.b0"])

    def step(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = torch.addmm(fixed, x.index_select(0, source), first[:, :s].T).tanh_()
        return torch.zeros_like(x).index_add_(0, target, linear(hidden, last, w["transition.b1"])), hidden

    def penalty(hidden: torch.Tensor, sources: torch.Tensor) -> torch.Tensor:
        paths = (last.T[:, :, None] * first[:, None, :s]).flatten(1)
        blocks = ((1 - hidden**2) @ paths).view(-1, s, s)
        return (torch.zeros_like(x).index_add_(0, sources, blocks.abs().sum(1)) - mu).relu() ** 2

    with torch.no_grad():
        for _ in range(steps):
            x, _ = step(x)
    x.requires_grad_()
    outputs = linear(
        linear(torch.cat([x, labels], 1), w["output.W0"], w["output.b0"]).tanh(), w["output.W1"], w["output.b1"]
    )
    loss = ((outputs - data["y"]) ** 2).sum()
    (b,) = torch.autograd.grad(loss, x, retain_graph=True)
    (new, hidden), z = step(x), torch.zeros_like(b)
    for _ in range(steps):
        z = torch.autograd.grad(new, x, z, retain_graph=True)[0] + b
    with torch.no_grad():
        offending = penalty(hidden, source).any(1)[source]
    total = loss + (z * new).sum() + penalty(hidden[offending], source[offending]).sum()
    return {
        name: gradient.cpu() for name, gradient in zip(w, torch.autograd.grad(total, list(w.values())), strict=True)
    }


def prepare(
    kind: str, steps: int, weights: dict[str, np.ndarray], data: dict[str, np.ndarray], mu: float, backend: str
) -> Callable[[], Arrays]:
    """A function that runs one epoch, and returns the gradient when it is done."""
    w = {name: torch.tensor(array, device=backend, requires_grad=True) for name, array in weights.items()}
    tensors = {name: torch.tensor(array, device=backend) for name, array in data.items()}
    tensors |= {name: tensors[name].long() for name in ("source", "target")}
    return lambda: _epoch(steps, w, tensors, mu)
