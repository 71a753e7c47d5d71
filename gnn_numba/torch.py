"""The model as a PyTorch layer. It needs the torch extra."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, NoReturn

import numpy as np

from gnn_numba import migrations
from gnn_numba._arrays import as_array
from gnn_numba.engine.architecture import Architecture, Degrees, initial_weights
from gnn_numba.errors import InputError, missing_extra, whole
from gnn_numba.graph import Graph
from gnn_numba.model import GNN, model_of
from gnn_numba.options import Options
from gnn_numba.training.gradients import Pullback
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot

with missing_extra("gnn_numba.torch", "torch"):
    import torch
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

__all__ = ["FixedPointGNN"]
_USUAL_DEGREES = Degrees(8, 8.0)
_PRECISE_TOL = 1e-12


def _like(array: np.ndarray, tensor: torch.Tensor) -> torch.Tensor:
    """An array as a tensor of the shape, device and type of another."""
    return torch.from_numpy(array).reshape(tensor.shape).to(tensor.device, tensor.dtype)


Slopes = Callable[[torch.Tensor], Mapping[str, np.ndarray]]
"""From the gradient at a result to those at the inputs, by name."""


def _refuse_tracing() -> None:
    """A tracer cannot see into the kernels, and would record their results as constants."""
    if torch.jit.is_tracing() or get_proxy_mode() is not None:
        raise RuntimeError(
            "FixedPointGNN cannot be traced or exported, as its outputs would no longer follow its inputs. Call it "
            "eagerly or under torch.compile, and save it with torch.save"
        )


class _FromKernels(torch.autograd.Function):
    """A result that the kernels have computed from `inputs`, and can differentiate once."""

    @staticmethod
    def forward(context: Any, result: torch.Tensor, slopes: Slopes, names: list[str], *inputs: Any) -> torch.Tensor:
        context.solve = slopes, dict(zip(names, inputs, strict=True))
        return result.clone()

    @staticmethod
    @torch.compiler.disable
    def backward(context: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        _refuse_tracing()
        if context.solve is None:
            raise RuntimeError(
                "Trying to backward through FixedPointGNN a second time, but its buffers have been freed. Pass "
                "retain_graph=True the first time"
            )
        slopes, inputs = context.solve
        if not torch._C._autograd._get_current_graph_task_keep_graph():  # as PyTorch frees its saved tensors
            context.solve = None
        # An overflow upstream must reach the optimiser or the gradient scaler, as it does through other layers.
        arrays = slopes(cotangent) if torch.isfinite(cotangent).all() else None
        found: list[torch.Tensor | None] = [None, None, None]
        for (name, tensor), needed in zip(inputs.items(), context.needs_input_grad[3:], strict=True):
            if not needed:
                found.append(None)
                continue
            slope = torch.full_like(tensor, torch.nan) if arrays is None else _like(arrays[name], tensor)
            found.append(_FirstDerivative.apply(slope, cotangent, *inputs.values()))
        return tuple(found)


class _FirstDerivative(torch.autograd.Function):
    """Ties a gradient to all that it depends on, so that differentiating it again is an error and not a zero."""

    @staticmethod
    def forward(context: Any, slope: torch.Tensor, *causes: Any) -> torch.Tensor:
        return slope.clone()

    @staticmethod
    def backward(context: Any, cotangent: torch.Tensor) -> NoReturn:
        raise RuntimeError(
            "FixedPointGNN has first derivatives only. A loss on its gradient (forces, a gradient penalty), a Hessian "
            "and functional.jvp all differentiate it twice"
        )


class FixedPointGNN(torch.nn.Module):
    """o = G(x, l) at the fixed point x = F(x, l), with implicit gradients for the weights and the labels.

    Args:
        in_channels: the size of a node's label.
        out_channels: the size of its output.
        edge_dim: the size of an arc's label.
        **options: those of `GNN`. The precision follows the parameters, and in float64 `tol` defaults to 1e-12.
            Without a `seed`, PyTorch's generator gives the initial weights. The positional model needs
            `max_neighbours`.

    Examples:
        >>> layer = FixedPointGNN(in_channels=2, out_channels=1, state_dim=4)
        >>> outputs = layer(torch.ones(3, 2), torch.tensor([[0, 1, 2], [1, 2, 0]]))
        >>> (outputs.square().sum() + layer.penalty()).backward()
        >>> outputs.shape, layer.transition_W0.grad.shape
        (torch.Size([3, 1]), torch.Size([16, 8]))
    """

    def __init__(self, in_channels: int, out_channels: int, edge_dim: int = 0, **options: Any) -> None:
        super().__init__()
        self.in_channels = whole("in_channels", in_channels, 0)
        self.out_channels = whole("out_channels", out_channels)
        self.edge_dim = whole("edge_dim", edge_dim or 0, 0)
        self._given = options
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
        """Draw weights for which F contracts wherever no out-degree is above 8, and nearly always well beyond."""
        seed = self._given["seed"] if "seed" in self._given else int(torch.randint(2**31, ()))
        sizes = replace(self._sizes, options=replace(self._sizes.options, seed=seed))
        arrays = initial_weights(sizes, _USUAL_DEGREES)
        with torch.no_grad():
            for name, tensor in self._weights().items():
                tensor.copy_(_like(arrays[name], tensor))

    def _options(self) -> Options:
        """The options in the precision that the parameters have now."""
        dtype = str(self.output_b0.dtype).removeprefix("torch.")
        precise = {"tol": _PRECISE_TOL} if dtype == "float64" and "tol" not in self._given else {}
        return self._sizes.options.changed({"dtype": dtype, **precise})

    def _snapshot(self) -> Snapshot:
        options = self._options()
        return Snapshot(options, architecture=replace(self._sizes, options=options)).with_weights(self._weights())

    def to_model(self) -> GNN:
        """A `GNN` with these weights, to profile, diagnose or save."""
        return model_of(self._snapshot())

    @torch.compiler.disable
    def forward(
        self,
        x: torch.Tensor,
        edge_index: torch.Tensor,
        edge_attr: torch.Tensor | None = None,
        batch: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Solve for the fixed point, and compute the outputs.

        Args:
            x: the node labels, of shape (N, in_channels).
            edge_index: shape (2, E), with the sources in row 0.
            edge_attr: the arc labels, of shape (E, edge_dim).
            batch: the graph that each node belongs to, of shape (N,). Only a readout uses it.

        Returns:
            The outputs, of shape (N, out_channels) or, under a `readout`, (graphs, out_channels).
        """
        _refuse_tracing()
        model = self._snapshot()
        x = torch.as_tensor(x)
        if x.layout != torch.strided:
            x = x.to_dense()
        if model.options.dropout:
            x = torch.nn.functional.dropout(x, model.options.dropout, self.training)
        index = as_array("batch", batch) if batch is not None and model.options.readout else None
        labels_need_gradient = any(getattr(each, "requires_grad", False) for each in (x, edge_attr))
        self._latest = None  # before its successor takes memory
        problem = Problem.unsupervised(model, Graph(edge_index, x, edge_attr, index))
        self._latest = Pullback(problem, labels=torch.is_grad_enabled() and labels_need_gradient)
        inputs = self._weights() | {"node_labels": x, "arc_labels": edge_attr if torch.is_tensor(edge_attr) else None}
        outputs = torch.from_numpy(self._latest.outputs).to(self.output_b0.device)
        return _FromKernels.apply(outputs, self._latest, list(inputs), *inputs.values())

    @torch.compiler.disable
    def penalty(self) -> torch.Tensor:
        """β·p at the states of the latest call, to add to the loss. As in the paper, its gradient holds them fixed."""
        _refuse_tracing()
        if self._latest is None:
            raise InputError("penalty() belongs to a graph: call the layer first")
        value, slopes = self._latest.penalty()
        weights = self._weights()

        def scaled_slopes(cotangent: torch.Tensor) -> dict[str, np.ndarray]:
            return {name: float(cotangent.detach()) * slope for name, slope in slopes.items()}

        return _FromKernels.apply(self.output_b0.new_tensor(value), scaled_slopes, list(weights), *weights.values())

    def extra_repr(self) -> str:
        given = "".join(f", {name}={value!r}" for name, value in self._given.items())
        return f"{self.in_channels}, {self.out_channels}, edge_dim={self.edge_dim}{given}"

    def __getstate__(self) -> dict[str, Any]:
        return migrations.stamped(super().__getstate__() | {"_sizes": asdict(self._sizes), "_latest": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrations.restored(state, "FixedPointGNN")
        sizes = state["_sizes"] | {"options": Options(**state["_sizes"]["options"])}
        super().__setstate__(state | {"_sizes": Architecture(**sizes)})
