"""The built-in losses, each written once as the arithmetic of one row, and the `Loss` that runs one on its targets.

To add one, write its row and its `Criterion`, and name it in `CRITERIA` here and in `LOSSES` of `gnn_numba/options.py`.
It then trains, validates and scores on both backends, and profiles count it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.protocols import Device
from gnn_numba.kernels.blocks import get, like, put
from gnn_numba.kernels.layout import Array, Block, Kernel
from gnn_numba.kernels.objective import row_loss

if TYPE_CHECKING:
    from gnn_numba.training.targets import Targets


@dataclass(frozen=True)
class Criterion:
    """A built-in loss."""

    kernel: Kernel
    """The loss of one row and its gradient, as `kernels.objective.row_loss` makes a kernel of them."""
    row_cost: Callable[[int], tuple[int, int]]
    """The closed form of one row's flops and activations, given the number of outputs."""
    takes_values: bool = True
    """Whether it can do regression."""
    probabilities: Callable[[np.ndarray], np.ndarray] | None = None
    """From outputs to a column for each class. None for a loss that cannot classify."""
    off: float = 0.0
    """The target of the outputs of the wrong classes. That of the right class is 1."""
    bounded: bool = False
    """Whether ∂e/∂o is at most about 1 on any data."""


@row_loss
def cross_entropy(o: Block, y: Block, slope: Block, width: int) -> float:
    """log Σ exp(o) − y · o, with the largest logit taken out so that exp cannot overflow.

    A single output is the logit of class 1, against a fixed 0.
    """
    top = like(get(o, 0, 0), 0) if width == 1 else get(o, 0, 0)
    for k in range(width):
        if get(o, k, 0) > top:
            top = get(o, k, 0)
    mass = like(top, math.exp(-top)) if width == 1 else like(top, 0)
    loss = top
    for k in range(width):
        put(slope, k, 0, math.exp(get(o, k, 0) - top))
        mass += get(slope, k, 0)
        loss -= get(y, k, 0) * get(o, k, 0)
    for k in range(width):
        put(slope, k, 0, get(slope, k, 0) / mass - get(y, k, 0))
    return loss + math.log(mass)


def _cost_of_cross_entropy(width: int) -> tuple[int, int]:
    logits = max(width, 2)
    return 6 * width + 1, logits + 1


def _softmax(outputs: np.ndarray) -> np.ndarray:
    logits = np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs
    mass = np.exp(logits - logits.max(1, keepdims=True))
    return mass / mass.sum(1, keepdims=True)


CROSS_ENTROPY = Criterion(
    cross_entropy, _cost_of_cross_entropy, takes_values=False, probabilities=_softmax, bounded=True
)


@row_loss
def squared(o: Block, y: Block, slope: Block, width: int) -> float:
    """The paper's loss, Σ (o − y)², over one row. Classes are ±1."""
    loss = like(get(o, 0, 0), 0)
    for k in range(width):
        error = get(o, k, 0) - get(y, k, 0)
        loss += error * error
        put(slope, k, 0, error + error)
    return loss


def _clipped_probabilities(outputs: np.ndarray) -> np.ndarray:
    """(o + 1) / 2, clipped and normalised."""
    by_class = np.hstack([-outputs, outputs]) if outputs.shape[1] == 1 else outputs
    mass = np.clip(by_class + 1, 1e-6, 2)
    return mass / mass.sum(1, keepdims=True)


SQUARED = Criterion(squared, lambda width: (4 * width, 0), probabilities=_clipped_probabilities, off=-1.0)

CRITERIA = {"cross_entropy": CROSS_ENTROPY, "squared": SQUARED}
"""The losses that the option `loss` names."""


class Supervised:
    """A built-in loss, such as the squared error, over the supervised rows of one graph."""

    def __init__(self, targets: "Targets", parameters: Parameters, scored: bool = False) -> None:
        """If it is `scored`, the kernel also adds up the right classes or the squared errors."""
        device = parameters.device
        self.parameters = parameters
        self.bounded = targets.criterion.bounded
        self._kernel = targets.criterion.kernel
        self._each_row = device.plan(len(targets.rows))
        arrays = map(device.array, (targets.rows, targets.y, targets.codes, targets.weights))
        self._targets = (*arrays, device.dtype.type(targets.criterion.off), scored)
        self._standardised = None if targets.scale is None else targets
        if self._standardised:  # the kernel's own totals are then in the wrong units, and go where nobody reads them
            self._work = device.work(device.zeros((0,)), targets.y.shape[1] + 2, len(targets.rows))

    def differentiate(self, outputs: Array, slope: Array) -> None:
        parameters, targets = self.parameters, self._standardised
        work = parameters.work if targets is None else self._work
        parameters.device.run(self._kernel, self._each_row, work, outputs, *self._targets, slope)
        if targets is not None:
            errors = (parameters.device.release(outputs)[targets.rows] - targets.y) * targets.scale
            with np.errstate(over="ignore"):
                squares = float(np.square(errors[~np.isnan(targets.y)]).sum())
            parameters.add_loss(squares, score=squares)


class Cotangent:
    """e = Σ cotangent × outputs, whose gradient is the cotangent itself."""

    bounded = False

    def __init__(self, cotangent: np.ndarray, device: Device) -> None:
        self.cotangent = cotangent
        self.device = device

    def differentiate(self, outputs: Array, slope: Array) -> None:
        self.device.upload(slope, self.cotangent)
