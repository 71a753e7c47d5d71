"""What all instructions of a model share: its weights on a device, the gradient so far, and any meter."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from gnn_numba.engine.architecture import Architecture, Weights
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.engine.protocols import ONE_PROCESS, Communicator, Device
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cuda import open_cuda
from gnn_numba.kernels.layout import LOSS, OFFENDERS, PENALTY, SCORE, TOTALS, Net
from gnn_numba.options import Options

Meter = Callable[[str], AbstractContextManager[object]]
"""Given an instruction's name, the block that measures one execution of it: its seconds, or its counts."""
_UNMETERED = nullcontext()
T = TypeVar("T")
P = ParamSpec("P")


class Metered:
    """An object that has instructions. The `meter` of its parameters, if they have one, sees each."""

    parameters: "Parameters"

    def executing(self, name: str) -> AbstractContextManager[object]:
        """The block in which the instruction of this name runs."""
        meter = self.parameters.meter
        return _UNMETERED if meter is None else meter(name)


Owner = TypeVar("Owner", bound=Metered)


def instruction(method: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Mark a method as the instruction of its name."""
    name = method.__name__
    if name not in INSTRUCTIONS:
        raise LookupError(
            f"{method.__qualname__} is not a registered instruction: add its record to engine/instructions.py"
        )

    @functools.wraps(method)
    def run(owner: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        meter = owner.parameters.meter
        if meter is None:
            return method(owner, *args, **kwargs)
        with meter(name):
            return method(owner, *args, **kwargs)

    return run


def open_device(options: Options) -> Device:
    """The CPU or the GPU, in the model's precision."""
    return open_cuda(options.dtype) if options.backend == "cuda" else CpuDevice(options.dtype)


class Networks(NamedTuple):
    """Where each of a model's networks lies among the weights."""

    transition: Net
    """h, φ or f."""
    output: Net
    """g."""
    forcing: Net | None = None
    """ρ, in the linear model."""


class Totals(NamedTuple):
    """What the kernels have added up since the last `collect`, over all graphs."""

    gradient: np.ndarray
    loss: float
    score: float
    """The number of rows whose class is right or, in a regression, the sum of the squared errors."""
    penalty: float
    t_r: int
    finite: bool


class Parameters(Metered):
    """The weights as one vector. Any number of bound graphs read them, and add to the one gradient."""

    def __init__(
        self, architecture: Architecture, weights: Weights, device: Device, comm: Communicator = ONE_PROCESS
    ) -> None:
        self.architecture = architecture
        self.device = device
        self.comm = comm
        self.meter: Meter | None = None
        """If set, it sees every instruction that runs on these parameters."""
        self.centres: dict[str, np.ndarray] = {}
        """The mean input of each network whose inputs are far from zero, for the optimiser."""
        self.weights = device.array(architecture.flatten(weights))
        self.sums = device.zeros((len(self.weights) + TOTALS,), np.float64)
        """The latest collected gradient, followed by the totals of `kernels.layout`."""
        self.work = device.work(self.weights, 0, 1)
        """The kernels' scratch, and each chunk's part of the gradient."""
        self._each_sum = device.plan(len(self.sums))
        self._reserved = (1, 0)
        self._networks: dict[bool, Networks] = {}
        self._from_host = np.zeros(TOTALS)

    @property
    def parameters(self) -> "Parameters":  # type: ignore[override]
        return self

    @contextmanager
    def metered_by(self, meter: Meter | None) -> Iterator[None]:
        """Within the block, this meter sees the instructions. None is for work that is no part of an epoch."""
        before, self.meter = self.meter, meter
        try:
            yield
        finally:
            self.meter = before

    def networks(self, sparse: bool) -> Networks:
        """The networks' layout for graphs with sparse labels, or for those with dense ones."""
        if sparse not in self._networks:
            self._networks[sparse] = Networks(**{name: self._layout(name, sparse) for name in self.architecture.sizes})
        return self._networks[sparse]

    def _layout(self, name: str, sparse: bool) -> Net:
        architecture = self.architecture
        layers = self.device.array(architecture.layers(name, sparse))
        if not (sparse and architecture.label_runs):
            return Net(layers, architecture.tanh_last(name))
        inputs_before, copies = architecture.label_runs[name]
        return Net(layers, architecture.tanh_last(name), inputs_before, copies, architecture.node_label_dim)

    def reserve(self, rows: int, panel_rows: int) -> None:
        """Make room for kernels over this many rows. The gradient so far is kept."""
        rows = max(rows, self._reserved[0])
        panel_rows = max(panel_rows, self._reserved[1])
        if (rows, panel_rows) == self._reserved:
            return
        gradient_so_far = self.device.release(self.work.partial)
        del self.work  # before its successor takes memory
        self.work = self.device.work(self.weights, panel_rows, rows)
        self._reserved = rows, panel_rows
        if gradient_so_far.any():
            self.device.upload(self.work.partial[: len(gradient_so_far)], gradient_so_far)

    def state_unit(self) -> float:
        """The size of a state as the weights alone suggest it: the largest entry of the layer that gives states."""
        architecture = self.architecture
        network = "forcing" if "forcing" in architecture.sizes else "transition"
        unit = float(np.abs(self.device.release(self.weights)[architecture.last_layer(network)]).max())
        return min(unit, 1.0) if architecture.tanh_last(network) else unit

    def add_loss(self, value: float, score: float = 0.0) -> None:
        """Add a loss that was computed outside the kernels, and its score, to the next totals."""
        self._from_host[LOSS] += value
        self._from_host[SCORE] += score

    def add_to_gradient(self, more: np.ndarray) -> None:
        """Add a gradient that was collected earlier to the latest, shortened so that it cannot outweigh that."""
        sums = self.device.host(self.sums)
        gradient = sums[:-TOTALS]
        length, most = np.linalg.norm(more), np.linalg.norm(gradient)
        gradient += more if length <= most else more * (most / length)
        self.device.upload(self.sums, sums)

    @instruction
    def collect(self) -> Totals:
        """Add up the chunks' gradients into `sums`, and start the next gradient from zero."""
        self.device.collect(self._each_sum, self.work, self.sums)
        sums = self.device.host(self.sums)
        sums[-TOTALS:] += self._from_host
        self._from_host.fill(0)
        if self.comm.size > 1:
            sums = self.comm.sum(sums)
            self.device.upload(self.sums, sums)
        totals = sums[-TOTALS:].tolist()
        finite = bool(np.isfinite(sums).all())
        return Totals(sums[:-TOTALS], totals[LOSS], totals[SCORE], totals[PENALTY], int(totals[OFFENDERS]), finite)
