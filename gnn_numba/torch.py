"""The model as a PyTorch layer. It needs the torch extra."""

from dataclasses import replace
from typing import Any

import numpy as np

from gnn_numba._arrays import as_array
from gnn_numba.engine.architecture import Architecture, Degrees, initial_weights
from gnn_numba.errors import InputError, missing_extra, whole
from gnn_numba.graph import Graph
from gnn_numba.model import GNN, model_of
from gnn_numba.options import Options
from gnn_numba.training.passes import Pullback
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot

with missing_extra("gnn_numba.torch", "torch"):
    import torch
    from torch.autograd.function import once_differentiable

__all__ = ["FixedPointGNN"]
_USUAL_DEGREES = Degrees(8, 8.0)
_PRECISE = {"tol": 1e-12, "max_iter": 500}


def _like(array: np.ndarray, tensor: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(array).reshape(tensor.shape).to(tensor.device, tensor.dtype)


class _Outputs(torch.autograd.Function):
    """A FORWARD that has been solved. `inputs` are the weights, then x and edge_attr."""

    @staticmethod
    def forward(context: Any, pullback: Pullback, names: list[str], *inputs: torch.Tensor) -> torch.Tensor:
        context.pullback, context.names = pullback, names
        context.forms = [each if each is None else (each.shape, each.device, each.dtype) for each in inputs]
        return torch.from_numpy(pullback.outputs).to(inputs[0].device)

    @staticmethod
    @once_differentiable
    def backward(context: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # An overflow upstream must reach the optimiser or the gradient scaler, as it does through other layers.
        slopes = context.pullback(cotangent) if torch.isfinite(cotangent).all() else None
        found: list[torch.Tensor | None] = [None, None]
        for name, form, needed in zip(context.names, context.forms, context.needs_input_grad[2:], strict=True):
            if needed:
                slope = torch.full(form[0], torch.nan) if slopes is None else torch.from_numpy(slopes[name])
            found.append(slope.reshape(form[0]).to(*form[1:]) if needed else None)
        return tuple(found)


class FixedPointGNN(torch.nn.Module):
    """o = G(x, l) at the fixed point x = F(x, l), with implicit gradients for the weights and the labels.

    Args:
        in_channels, out_channels, edge_dim: the sizes of a node's label, of its output, and of an arc's label.
        **options: those of `GNN`. The precision follows the parameters, and in float64 `tol` and `max_iter` default
            to 1e-12 and 500. Without a `seed`, PyTorch's generator gives the initial weights. The positional model
            needs `max_neighbours`.
    """

    def __init__(self, in_channels: int, out_channels: int, edge_dim: int = 0, **options: Any) -> None:
        super().__init__()
        self.in_channels, self.edge_dim = whole("in_channels", in_channels, 0), whole("edge_dim", edge_dim or 0, 0)
        self.out_channels, self._given = whole("out_channels", out_channels), options
        if options.get("outputs") not in (None, out_channels):
            raise InputError(f"outputs={options['outputs']} contradicts out_channels={out_channels}")
        usual = "float64" if torch.get_default_dtype() == torch.float64 else "float32"
        checked = Options(dtype=usual).changed(options | {"outputs": out_channels})
        Snapshot(checked)  # which refuses options that do not go together
        if checked.kind == "positional" and checked.max_neighbours is None:
            raise InputError("the positional layer has its weights before it sees a graph, so it needs max_neighbours")
        self._sizes = Architecture(checked, self.in_channels, self.edge_dim, self.out_channels, 0)
        self._sizes = replace(self._sizes, slots=self._sizes.kind.slots(checked, 0))
        for name, shape in self._sizes.shapes.items():
            empty = torch.empty(shape, dtype=getattr(torch, checked.dtype))
            self.register_parameter(name.replace(".", "_"), torch.nn.Parameter(empty))
        self._latest: Pullback | None = None
        self.reset_parameters()

    def _weights(self) -> dict[str, torch.Tensor]:
        return {name: getattr(self, name.replace(".", "_")) for name in self._sizes.shapes}

    def reset_parameters(self) -> None:
        """Weights for which F contracts wherever no out-degree is above 8, and nearly always well beyond."""
        seed = self._given["seed"] if "seed" in self._given else int(torch.randint(2**31, ()))
        sizes = replace(self._sizes, options=replace(self._sizes.options, seed=seed))
        with torch.no_grad():
            for tensor, array in zip(
                self._weights().values(), initial_weights(sizes, _USUAL_DEGREES).values(), strict=True
            ):
                tensor.copy_(_like(array, tensor))

    def _options(self) -> Options:
        dtype = str(self.output_b0.dtype).removeprefix("torch.")
        precise = {name: value for name, value in _PRECISE.items() if dtype == "float64" and name not in self._given}
        return self._sizes.options.changed({"dtype": dtype, **precise})

    def _snapshot(self) -> Snapshot:
        options = self._options()
        return Snapshot(options, architecture=replace(self._sizes, options=options)).with_weights(self._weights())

    def to_model(self) -> GNN:
        """A `GNN` with these weights, to profile, diagnose or save."""
        return model_of(self._snapshot())

    def forward(
        self,
        x: torch.Tensor,
        edge_index: torch.Tensor,
        edge_attr: torch.Tensor | None = None,
        batch: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """A row for each node or, under a `readout`, for each graph of `batch`."""
        model = self._snapshot()
        x = torch.as_tensor(x)
        x = x if x.layout == torch.strided else x.to_dense()
        x = torch.nn.functional.dropout(x, model.options.dropout, self.training) if model.options.dropout else x
        index = as_array("batch", batch) if batch is not None and model.options.readout else None
        labels = torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in (x, edge_attr))
        self._latest = None  # before its successor takes memory
        self._latest = Pullback(Problem.unsupervised(model, Graph(edge_index, x, edge_attr, index)), labels)
        inputs = self._weights() | {"node_labels": x, "arc_labels": edge_attr if torch.is_tensor(edge_attr) else None}
        return _Outputs.apply(self._latest, list(inputs), *inputs.values())

    def penalty(self) -> torch.Tensor:
        """β·p at the states of the latest call, to add to the loss. As in the paper, its gradient holds them fixed."""
        if self._latest is None:
            raise InputError("penalty() belongs to a graph: call the layer first")
        value, slopes = self._latest.penalty()
        # Each term is zero, and has the slope that the kernels found.
        terms = (((w - w.detach()) * _like(slopes[name], w)).sum() for name, w in self._weights().items())
        return sum(terms) + value

    def extra_repr(self) -> str:
        given = "".join(f", {name}={value!r}" for name, value in self._given.items())
        return f"{self.in_channels}, {self.out_channels}, edge_dim={self.edge_dim}{given}"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_latest": None}
