"""One epoch of the nonlinear model in PyTorch: per arc or factored, and the factored one under `torch.compile` too.

Label terms are computed once, neither loop records a graph, the adjoint reuses the slopes of the last step, and
the penalty is differentiated only on the arcs that leave offending nodes.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

Arrays = dict[str, Tensor]


def _summed(rows: Tensor, ends: Tensor, nodes: int) -> Tensor:
    """Sum each arc's row into the node at one of its ends."""
    return rows.new_zeros(nodes, rows.shape[1]).index_add_(0, ends, rows)


def _step_per_arc(x: Tensor, terms: Arrays, data: Arrays) -> tuple[Tensor, Tensor]:
    hidden = torch.addmm(terms["pairs"], x.index_select(0, data["source"]), terms["of_x"].T).tanh_()
    return _summed(linear(hidden, terms["last"], terms["bias"]), data["target"], len(x)), hidden


def _step_factored(x: Tensor, terms: Arrays, data: Arrays) -> tuple[Tensor, Tensor]:
    sent = torch.addmm(terms["sent"], x, terms["of_x"].T)
    hidden = (sent.index_select(0, data["source"]) + terms["own"].index_select(0, data["target"])).tanh_()
    sums = _summed(hidden, data["target"], len(x))
    return torch.addmm(data["in_degree"][:, None] * terms["bias"], sums, terms["last"].T), hidden


def _adjoint_per_arc(z: Tensor, b: Tensor, slopes: Tensor, terms: Arrays, data: Arrays) -> Tensor:
    deltas = (z.index_select(0, data["target"]) @ terms["last"]).mul_(slopes)
    return b + _summed(deltas @ terms["of_x"], data["source"], len(z))


def _adjoint_factored(z: Tensor, b: Tensor, slopes: Tensor, terms: Arrays, data: Arrays) -> Tensor:
    deltas = (z @ terms["last"]).index_select(0, data["target"]).mul_(slopes)
    return torch.addmm(b, _summed(deltas, data["source"], len(z)), terms["of_x"])


def _norms(hidden: Tensor, paths: Tensor, sources: Tensor, x: Tensor) -> Tensor:
    """c_uj, from the hidden layer of each arc. paths[h] is the block of A that hidden unit h gives at a slope of 1."""
    nodes, s = x.shape
    blocks = ((1 - hidden**2) @ paths).view(-1, s, s)
    return _summed(blocks.abs().sum(1), sources, nodes)


class _Form(NamedTuple):
    """One way to write the epoch. `step` gives the new states and the hidden layer of each arc."""

    factored: bool
    step: Callable[..., tuple[Tensor, Tensor]]
    adjoint: Callable[..., Tensor]
    norms: Callable[..., Tensor]


def _epoch(form: _Form, steps: int, w: Arrays, data: Arrays, mu: float) -> Arrays:
    """FORWARD, BACKWARD and the penalty. Returns the gradient."""
    labels = data["labels"]
    source = data["source"]
    target = data["target"]
    x = data["x"]
    of_x, of_target, of_source = w["transition.W0"].split([x.shape[1], labels.shape[1], labels.shape[1]], 1)
    terms = {"of_x": of_x, "last": w["transition.W1"], "bias": w["transition.b1"]}
    terms |= {"own": linear(labels, of_target, w["transition.b0"]), "sent": linear(labels, of_source)}
    if not form.factored:
        terms["pairs"] = terms["own"].index_select(0, target) + terms["sent"].index_select(0, source)
    fixed = {name: each.detach() for name, each in terms.items()}
    paths = (terms["last"].T[:, :, None] * of_x[:, None]).flatten(1)

    with torch.no_grad():
        for _ in range(steps):
            x, _ = form.step(x, fixed, data)

    states = x.clone().requires_grad_()
    inner = linear(torch.cat([states, labels], 1), w["output.W0"], w["output.b0"]).tanh()
    loss = ((linear(inner, w["output.W1"], w["output.b1"]) - data["y"]) ** 2).sum()
    (b,) = torch.autograd.grad(loss, states, retain_graph=True)

    recorded_step = _step_factored if form.factored else _step_per_arc  # never the compiled one
    new, hidden = recorded_step(x, terms, data)
    with torch.no_grad():
        slopes = 1 - hidden**2
        z = torch.zeros_like(b)
        for _ in range(steps):
            z = form.adjoint(z, b, slopes, fixed, data)
        offending = (form.norms(hidden.detach(), paths.detach(), source, x) > mu).any(1)[source]
    penalty = ((_norms(hidden[offending], paths, source[offending], x) - mu).relu() ** 2).sum()
    gradients = torch.autograd.grad(loss + (z * new).sum() + penalty, list(w.values()))
    return {name: gradient.cpu() for name, gradient in zip(w, gradients, strict=True)}


def prepare(
    kind: str, steps: int, weights: dict[str, np.ndarray], data: dict[str, np.ndarray], mu: float, backend: str
) -> dict[str, Callable[[], Arrays]]:
    """For each form of the model, a function that runs one epoch and returns the gradient when it is done."""
    if kind != "nonlinear":
        return {}
    w = {name: torch.tensor(array, device=backend, requires_grad=True) for name, array in weights.items()}
    tensors = {name: torch.tensor(array, device=backend) for name, array in data.items()}
    tensors |= {name: tensors[name].long() for name in ("source", "target")}
    parts = _step_factored, _adjoint_factored, _norms
    forms = {"per arc": _Form(False, _step_per_arc, _adjoint_per_arc, _norms), "factored": _Form(True, *parts)}
    compiled = _Form(True, *(torch.compile(part, dynamic=False) for part in parts))
    try:
        _epoch(compiled, 1, w, tensors, mu)
        forms["compiled"] = compiled
    except torch._dynamo.exc.TorchDynamoException as error:  # as without a C++ compiler
        warnings.warn(f"torch.compile is left out: {str(error).splitlines()[0]}", stacklevel=1)
    return {name: partial(_epoch, form, steps, w, tensors, mu) for name, form in forms.items()}
