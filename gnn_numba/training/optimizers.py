"""The optimisers' settings. Their arithmetic is in `kernels/update.py`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from gnn_numba.engine.parameters import Metered, Parameters, instruction
from gnn_numba.kernels import update as kernels

OPTIMIZERS = ("rprop", "adam", "sgd")
# Adam's usual constants
_BETA1 = 0.9
_BETA2 = 0.999
_EPSILON = 1e-8
# Those of Rprop in the authors' toolbox: the factors on a step, and its range
_GROW = 1.2
_SHRINK = 0.5
_SHORTEST = 1e-6
_LONGEST = 50.0


def default_rate(optimizer: str, supervised: float) -> float:
    """Rprop's first step, Adam's rate, or a rate for gradient descent on a loss that is a sum over rows."""
    return {"rprop": 1e-3, "adam": 1e-2, "sgd": 0.05 / supervised}[optimizer]


class Optimizer(Metered):
    """An optimiser's state, which belongs to the parameters and to no graph."""

    def __init__(self, name: str, rate: float, decay: float, parameters: Parameters) -> None:
        self.name = name
        self.rate = rate
        self.decay = decay
        self.parameters = parameters
        device = parameters.device
        self.state = device.array(self._first_state())
        """Two figures for each weight: Rprop's step and last gradient, or Adam's two moments."""
        self._each_weight = device.plan(len(parameters.weights))

    def _first_state(self) -> np.ndarray:
        state = np.zeros((2, len(self.parameters.weights)), self.parameters.device.dtype)
        if self.name == "rprop":
            state[0] = min(self.rate, _LONGEST)
        return state

    def forget(self) -> None:
        """Drop the direction of the last steps, which have led astray. Rprop's long steps shrink, and none grows."""
        device = self.parameters.device
        state, latest = self._first_state(), device.host(self.state)
        if self.name == "rprop":
            state[0] = np.minimum(state[0], latest[0])
        elif self.name == "adam":
            state[1] = latest[1]
        device.upload(self.state, state)

    @instruction
    def update(self, number: int, share: float = 1.0) -> None:
        """Take step `number`, counted from 1, along the collected gradient, with this share of the weight decay."""
        parameters, device = self.parameters, self.parameters.device
        with np.errstate(over="ignore"):
            constants = tuple(map(device.dtype.type, (self.decay * share, *self._constants(number))))
        kernel = getattr(kernels, self.name)
        with self._about_the_centres() if parameters.centres else nullcontext():
            arrays = parameters.weights, parameters.sums, self.state
            device.run(kernel, self._each_weight, parameters.work, *arrays, constants)

    @contextmanager
    def _about_the_centres(self) -> Iterator[None]:
        """Within the block, a first layer W l + b is held as W (l − centre) + b′, and so is its gradient."""
        parameters, device = self.parameters, self.parameters.device
        part = parameters.architecture.part

        def move_biases(sign: int) -> None:
            weights = device.host(parameters.weights)
            for net, centre in parameters.centres.items():
                part(weights, f"{net}.b0")[:] += sign * (part(weights, f"{net}.W0") @ centre)
            device.upload(parameters.weights, weights)

        gradient = device.host(parameters.sums)
        for net, centre in parameters.centres.items():
            part(gradient, f"{net}.W0")[:] -= np.outer(part(gradient, f"{net}.b0"), centre)
        device.upload(parameters.sums, gradient)
        move_biases(1)
        try:
            yield
        finally:
            move_biases(-1)

    def _constants(self, number: int) -> tuple[float, ...]:
        """What the optimiser's kernel takes after the weight decay."""
        if self.name == "rprop":
            return _GROW, _SHRINK, min(_SHORTEST, self.rate), _LONGEST
        if self.name == "adam":  # with its corrections for bias folded into the rate and epsilon
            root = math.sqrt(1 - _BETA2**number)
            return self.rate * root / (1 - _BETA1**number), _EPSILON * root, 1 - _BETA1, 1 - _BETA2
        return (self.rate,)
