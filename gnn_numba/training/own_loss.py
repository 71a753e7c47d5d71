"""A loss that the user writes in Python."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gnn_numba._arrays import as_numbers
from gnn_numba.engine.parameters import Parameters
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.kernels.layout import Array
from gnn_numba.training.targets import Targets

LossFunction = Callable[..., tuple[Any, Any]]
_OFFERED = ("y", "rows", "graph")


def wants(function: LossFunction) -> dict[str, inspect.Parameter]:
    """The parameters without a default, after the outputs, by what they receive. Under another name, one gets y."""
    try:
        given = list(inspect.signature(function).parameters.values())
    except ValueError:  # written in C
        return {}
    rest = [
        each
        for each in given[1:]
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    found = {each.name if each.name in _OFFERED else "y": each for each in rest}
    if not given or len(found) < len(rest):
        raise InputError(
            f"loss takes ({', '.join(each.name for each in given)}), but must take the outputs, and may take y, rows "
            "and graph"
        )
    return found


class OwnLoss:
    """A function of the outputs alone sees all their rows. One that asks for more sees the supervised rows."""

    bounded = False

    def __init__(
        self, function: LossFunction, graph: Graph, targets: Targets, names: np.ndarray, parameters: Parameters
    ) -> None:
        """`graph` is the user's, and `names` number the rows of outputs within it."""
        self.function, self.parameters, self.rows = function, parameters, targets.rows
        offered = {"y": targets.codes if len(targets.codes) else targets.y, "rows": names[targets.rows]}
        values: dict[str, object] = {name: _read_only(array) for name, array in offered.items()} | {"graph": graph}
        asked = {each: values[name] for name, each in wants(function).items()}
        self._args = [value for each, value in asked.items() if each.kind != each.KEYWORD_ONLY]
        self._keywords = {each.name: value for each, value in asked.items() if each.kind == each.KEYWORD_ONLY}
        self._all_rows = not asked

    def differentiate(self, outputs: Array, slope: Array) -> None:
        device = self.parameters.device
        found = device.host(outputs)
        result = np.zeros_like(found)
        if len(self.rows):
            seen = found if self._all_rows else found[self.rows]
            value, gradient = _checked(self.function(seen, *self._args, **self._keywords), seen.shape)
            with np.errstate(over="ignore"):
                result[self.rows] = gradient[self.rows] if self._all_rows else gradient
            self.parameters.add_loss(value)
        device.upload(slope, result)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _checked(result: object, shape: tuple[int, ...]) -> tuple[float, np.ndarray]:
    if not isinstance(result, tuple | list) or len(result) != 2 or any(each is None for each in result):
        raise InputError(f"the loss function must return a pair (value, gradient); got {type(result).__name__}")
    value, gradient = as_numbers("the loss function's value", result[0]), as_numbers("its gradient", result[1])
    if value.size != 1:
        raise InputError(f"the loss function's value must be one number, summed over the rows; got shape {value.shape}")
    if gradient.shape != shape and (*gradient.shape, 1) != shape:
        raise InputError(
            f"the loss function's gradient must have the shape of its outputs, {shape}; got {gradient.shape}. A "
            "function that has an argument `rows` is told which rows it sees"
        )
    return float(value.item()), gradient.reshape(shape)
