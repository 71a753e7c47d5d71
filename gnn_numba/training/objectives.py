"""Two kinds of `Loss`: a built-in one with its targets, and a slope that the user gives."""

import numpy as np

from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.protocols import Device
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.layout import LOSS, Array
from gnn_numba.training.targets import Targets

_OUTPUTS_AT_ONCE = 2**22


class Supervised:
    """A built-in loss, such as the squared error, over the supervised rows of one graph."""

    def __init__(self, targets: Targets, parameters: Parameters, scored: bool = False) -> None:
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


def loss_of(outputs: np.ndarray, targets: Targets) -> float:
    """e for outputs on the host, by the criterion's own kernel in float64."""
    device = CpuDevice("float64")
    criterion = targets.criterion
    width = outputs.shape[1]
    rows_at_once = max(1, _OUTPUTS_AT_ONCE // width)
    total = 0.0
    for start in range(0, len(targets.rows), rows_at_once):
        some = slice(start, start + rows_at_once)
        o = outputs[targets.rows[some]].astype(float)
        rows = np.arange(len(o), dtype=np.int32)
        wanted = rows, targets.y[some].astype(float), targets.codes[some], targets.weights.astype(float), criterion.off
        work = device.work(device.zeros((0,)), width + 2, len(o))
        device.run(criterion.kernel, device.plan(len(o)), work, o, *wanted, False, np.empty_like(o))
        total += work.partial[:, LOSS].sum()
    return float(total)
