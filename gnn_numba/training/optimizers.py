"""The optimisers' settings. Their arithmetic is in `kernels/update.py`."""

import math

import numpy as np

from gnn_numba.engine.instructions import Meter, instruction
from gnn_numba.engine.parameters import Parameters
from gnn_numba.kernels import update as kernels

OPTIMIZERS = ("rprop", "adam", "sgd")
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_GROW, _SHRINK, _SHORTEST, _LONGEST = 1.2, 0.5, 1e-6, 50.0


def default_rate(optimizer: str, supervised: float) -> float:
    """Rprop's first step, Adam's rate, or a rate for gradient descent on a loss that is a sum over rows."""
    return {"rprop": 1e-3, "adam": 1e-2, "sgd": 0.05 / supervised}[optimizer]


class Optimizer:
    """An optimiser's state, which belongs to the parameters and to no graph."""

    def __init__(self, name: str, rate: float, decay: float, parameters: Parameters) -> None:
        self.name, self.rate, self.decay, self.parameters = name, rate, decay, parameters
        device, count = parameters.device, len(parameters.weights)
        state = np.zeros((2, count), device.dtype)
        if name == "rprop":
            state[0] = min(rate, _LONGEST)
        self.state, self._plan = device.array(state), device.plan(count)

    @property
    def meter(self) -> Meter | None:
        return self.parameters.meter

    @instruction
    def update(self, number: int, share: float = 1.0) -> None:
        """Take step `number`, counted from 1, along the collected gradient of this share of the data."""
        settings: tuple[float, ...] = (self.rate,)
        if self.name == "rprop":
            settings = (_GROW, _SHRINK, min(_SHORTEST, self.rate), _LONGEST)
        elif self.name == "adam":
            root = math.sqrt(1 - _BETA2**number)
            settings = (self.rate * root / (1 - _BETA1**number), _EPSILON * root, 1 - _BETA1, 1 - _BETA2)
        parameters, device = self.parameters, self.parameters.device
        with np.errstate(over="ignore"):
            args = (
                parameters.weights,
                parameters.sums,
                self.state,
                tuple(map(device.dtype.type, (self.decay * share, *settings))),
            )
        device.run(getattr(kernels, self.name), self._plan, parameters.work, *args)
