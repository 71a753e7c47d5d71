"""The arguments of `GNN.fit`, in three groups, and the checks that need no data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba.data.dataset import Dataset
from gnn_numba.engine.instructions import Meter
from gnn_numba.engine.protocols import Device
from gnn_numba.errors import InputError, choice, non_negative, whole
from gnn_numba.graph import Graph
from gnn_numba.spelling import option
from gnn_numba.storage import PathLike
from gnn_numba.training.optimizers import OPTIMIZERS
from gnn_numba.training.own_loss import LossFunction
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import ClassWeight


@dataclass(frozen=True)
class Data:
    """What to learn from."""

    graph: Graph | Dataset | None
    y: ArrayLike | None
    train: ArrayLike | None = None
    validation: ArrayLike | None = None
    validation_data: tuple[Graph | Dataset | None, ArrayLike | None] | None = None
    loss: LossFunction | None = None


@dataclass(frozen=True)
class Settings:
    """How to learn."""

    epochs: int = 500
    optimizer: str | None = None
    """By default Rprop, or Adam where dropout or batches make the gradient noisy."""
    learning_rate: float | None = None
    weight_decay: float = 0.0
    patience: int | None = None
    validate_every: int = 1
    batch_size: int | None = None
    class_weight: ClassWeight = None
    min_improvement: float = 0.0

    def __post_init__(self) -> None:
        clean = vars(self)  # the way to normalise the fields of a frozen dataclass
        if self.optimizer is not None:
            choice("optimizer", self.optimizer, OPTIMIZERS)
        clean["epochs"] = whole("epochs", self.epochs, 0)
        clean["validate_every"] = whole("validate_every", self.validate_every)
        clean["weight_decay"] = non_negative("weight_decay", self.weight_decay)
        clean["min_improvement"] = non_negative("min_improvement", self.min_improvement)
        if self.min_improvement >= 1:
            raise InputError(
                f"{option('min_improvement')} is a share of the loss, and must be below 1; got {self.min_improvement!r}"
            )
        if self.learning_rate is not None:
            clean["learning_rate"] = non_negative("learning_rate", self.learning_rate)
        for name in ("patience", "batch_size"):
            clean[name] = None if clean[name] is None else whole(name, clean[name])


class Accountant(Meter, Protocol):
    """What `fit(costs=True)` needs of the instrumentation: a meter that counts, and the device whose kernels do."""

    @property
    def device(self) -> Device: ...

    def take(self) -> tuple[dict[str, int], int]:
        """The flops of each instruction, and the bytes of all, since the last call."""


@dataclass(frozen=True)
class Monitoring:
    """How a run is watched and kept. None of this changes the weights of an epoch."""

    checkpoint: PathLike | None = None
    resume: bool = False
    progress: bool | None = None
    accountant: Accountant | None = None
    callback: Callable[[pd.Series], object] | None = None


class Request(NamedTuple):
    """One call of `GNN.fit`."""

    model: Snapshot
    data: Data
    settings: Settings
    monitoring: Monitoring

    def check(self) -> None:
        """Refuse arguments that do not go together."""
        _, data, settings, monitoring = self
        if monitoring.resume and monitoring.checkpoint is None:
            raise InputError("resume=True needs checkpoint=, the file to go on from")
        if settings.patience is not None and data.validation is None and data.validation_data is None:
            raise InputError(f"{option('patience')} needs validation rows or validation_data to watch")
        if settings.min_improvement and settings.patience is None:
            raise InputError(f"{option('min_improvement')} needs {option('patience')}, the epochs that it may take")
        if settings.class_weight is not None and data.loss is not None:
            raise InputError(f"{option('class_weight')} applies to the built-in losses: weigh the rows in your own")
        if monitoring.callback is not None and not callable(monitoring.callback):
            raise InputError(f"callback must be a function of a row of the history; got {monitoring.callback!r}")
