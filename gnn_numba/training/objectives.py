"""Two kinds of `Loss`: a criterion with its targets, and a slope that the user gives."""

import numpy as np

from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.protocols import Device
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.layout import LOSS, Array
from gnn_numba.training.targets import Targets

_PIECE = 2**22  # outputs that are scored at a time


class Supervised:
    """A criterion over the supervised rows of one graph."""

    def __init__(self, targets: Targets, parameters: Parameters, scored: bool = False) -> None:
        device, self.parameters = parameters.device, parameters
        self.kernel, self.bounded, self.rows = targets.criterion.kernel, targets.criterion.bounded, len(targets.rows)
        self._plan = device.plan(self.rows)
        arrays = map(device.array, (targets.rows, targets.y, targets.codes, targets.weights))
        self._targets = (*arrays, device.dtype.type(targets.criterion.off), scored)

    def differentiate(self, outputs: Array, slope: Array) -> None:
        self.parameters.device.run(self.kernel, self._plan, self.parameters.work, outputs, *self._targets, slope)


class Cotangent:
    """e = Σ cotangent × outputs"""

    bounded = False

    def __init__(self, cotangent: np.ndarray, device: Device) -> None:
        self.cotangent, self.device = cotangent, device

    def differentiate(self, outputs: Array, slope: Array) -> None:
        self.device.upload(slope, self.cotangent)


def loss_of(outputs: np.ndarray, targets: Targets) -> float:
    """e for outputs on the host, by the criterion's own kernel in float64."""
    device, width, total = CpuDevice("float64"), outputs.shape[1], 0.0
    for start in range(0, len(targets.rows), step := max(1, _PIECE // width)):
        piece = slice(start, start + step)
        o = outputs[targets.rows[piece]].astype(float)
        work = device.work(device.zeros((0,)), width + 2, len(o))
        wanted = (
            targets.y[piece].astype(float),
            targets.codes[piece],
            targets.weights.astype(float),
            targets.criterion.off,
        )
        rows = np.arange(len(o), dtype=np.int32)
        device.run(targets.criterion.kernel, device.plan(len(o)), work, o, rows, *wanted, False, np.empty_like(o))
        total += work.partial[:, LOSS].sum()
    return float(total)
