"""Run a model and measure each instruction: its seconds on the ordinary kernels, or its counts on counted copies."""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Generic, TypeVar

import numpy as np

from gnn_numba.engine import epoch
from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.engine.protocols import Communicator, Device
from gnn_numba.engine.schedules.base import WorkDone
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.kernels.jit import without_collections
from gnn_numba.training import prediction
from gnn_numba.training.loaders import FullBatch
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Settings, Trainer

from .counter import Cache, Count, CountingDevice
from .formulas.sizes import Facts

Reading = TypeVar("Reading")
"""The measurement of one call: its seconds, or its `Count`."""
Measure = Callable[[Callable[[Reading], object]], AbstractContextManager[object]]
"""Makes a block that hands its reading to a function at its end, as `Device.timing` does."""

TIMED_RUNS = 3


def _unmeasured(note: Callable[[Any], object]) -> AbstractContextManager[object]:
    """The `Measure` that only tells how often each instruction ran."""
    return nullcontext(note(None))


@dataclass
class EpochMeter(Generic[Reading]):
    """A `Meter` that keeps the readings of one epoch, and what the closed forms need to know of that epoch."""

    measure: Measure[Reading]
    readings: dict[str, list[Reading]] = field(default_factory=dict)
    """For each instruction, a reading for each execution."""
    t_r: int = 0
    offending_arcs: int = 0
    offending_nonzeros: int = 0
    work_done: WorkDone = field(default_factory=dict)

    def __call__(self, instruction: str) -> AbstractContextManager[object]:
        return self.measure(self.readings.setdefault(instruction, []).append)

    @property
    def executions(self) -> dict[str, int]:
        """How often each instruction ran."""
        return {name: len(readings) for name, readings in self.readings.items()}

    def readings_with_parts(self, name: str) -> list[Reading]:
        """The readings of an instruction, and of those that profiles report as parts of it."""
        found = []
        for each, readings in self.readings.items():
            if name in (each, INSTRUCTIONS[each].part_of):
                found += readings
        return found


def with_mean_work(facts: Facts, epochs: list[EpochMeter]) -> Facts:
    """The facts, with the work that depended on the data as its mean over these epochs."""
    work_done = {}
    for name in epochs[0].work_done:
        executions = sum(meter.executions.get(name, 0) for meter in epochs) or 1  # one unrolled step has no `adjoint`
        by_epoch = [meter.work_done[name] for meter in epochs]
        work_done[name] = tuple(Fraction(sum(counts), executions) for counts in zip(*by_epoch, strict=True))
    return replace(
        facts,
        offending_arcs=round(sum(meter.offending_arcs for meter in epochs) / len(epochs)),
        offending_nonzeros=round(sum(meter.offending_nonzeros for meter in epochs) / len(epochs)),
        work_done=work_done,
    )


class Replay:
    """Some epochs of training or, without `settings`, one prediction. It can be repeated exactly."""

    def __init__(self, problem: Problem, settings: Settings | None, device: Device | None = None) -> None:
        self.problem = problem = problem if settings is None else problem.in_training_units()
        self.settings = settings
        self.model = problem.bind(device)
        self._initial_weights = self.model.device.host(self.model.parameters.weights)
        if settings is not None:
            self._loader = FullBatch(problem, self.model)

    def epochs(self, measure: Measure[Any] = _unmeasured) -> list[EpochMeter[Any]]:
        """Run from the initial weights, and return each epoch's readings. A prediction counts as one epoch."""
        model = self.model
        model.device.upload(model.parameters.weights, self._initial_weights)
        model.restart()
        model.F.take_work_done()  # discard that of an earlier run
        if self.settings is None:
            meter = EpochMeter(measure)
            with model.parameters.metered_by(meter):
                loop = epoch.forward(model)
            meter.work_done = model.F.take_work_done()
            prediction.check_settled(self.problem.model, model, loop)
            return [meter]
        trainer = Trainer(self.settings, self._loader)
        epochs = []
        while not trainer.done:
            meter = EpochMeter(measure)
            with model.parameters.metered_by(meter):
                meter.t_r = int(trainer.step()["t_r"])
            meter.work_done = model.F.take_work_done()
            meter.offending_arcs = model.penalty.offending_arcs
            meter.offending_nonzeros = model.penalty.offending_nonzeros
            epochs.append(meter)
        trainer.report()
        return epochs


def timed(problem: Problem, settings: Settings | None) -> tuple[BoundModel, list[EpochMeter[float]]]:
    """The model that ran, and the seconds of each call.

    Those are the least of several identical runs, so a stall would have to hit the same call in all of them.
    """
    run = Replay(problem, settings)
    with without_collections():
        fastest = run.epochs(run.model.device.timing)
        if np.isnan(fastest[0].readings["output"][0]):  # the CUDA simulator gives no times
            return run.model, fastest
        for _ in range(TIMED_RUNS - 1):
            with warnings.catch_warnings(action="ignore"):  # the first run has given them
                repeated = run.epochs(run.model.device.timing)
            check_same_steps(fastest, repeated)
            for kept, again in zip(fastest, repeated, strict=True):
                for name, seconds in again.readings.items():
                    kept.readings[name] = np.minimum(kept.readings[name], seconds).tolist()
    return run.model, fastest


def check_same_steps(first: list[EpochMeter], second: list[EpochMeter]) -> None:
    """Refuse two runs whose readings do not belong together. Only a user's loss can make them differ."""
    if [meter.executions for meter in first] != [meter.executions for meter in second]:
        raise InputError(
            "a profile repeats the same training, and two runs took different steps: the loss must give the same "
            "result whenever it gets the same outputs"
        )


def counted(problem: Problem, settings: Settings | None, cache: Cache | None = None) -> list[EpochMeter[Count]]:
    """The counts of each call, with a simulated cache if one is given. Warnings are left to the timed run."""
    with warnings.catch_warnings(action="ignore"):
        device = CountingDevice(problem.options.dtype, cache)
        run = Replay(problem, settings, device)
        with device.simulation():
            return run.epochs(device.counting)


def cost_of_prediction(model: Snapshot, graph: Graph) -> tuple[int, Count]:
    """The steps of one prediction, and its counts. The CPU counts them, whatever the model's backend is."""
    problem = Problem.unsupervised(model.with_options({"backend": "cpu"}), graph, training=False)
    (meter,) = counted(problem, None)
    counts = [count for readings in meter.readings.values() for count in readings]
    return meter.executions["transition"], Count(*np.sum(counts, axis=0).tolist())


class Accountant:
    """The meter of `fit(costs=True)`, which adds up flops and bytes as columns of the history."""

    def __init__(self, dtype: str) -> None:
        self.device = CountingDevice(dtype)
        self.unbooked: Counter[str] = Counter()
        """What has been counted since the last `book`."""
        self._by_purpose: dict[str, Counter[str]] = {}

    def __call__(self, instruction: str) -> AbstractContextManager[object]:
        column = f"flops_{INSTRUCTIONS[instruction].part_of or instruction}"

        def add(count: Count) -> None:
            moved = count.bytes_read + count.bytes_written
            self.unbooked.update({"flops": count.flops, "bytes": moved, column: count.flops})

        return self.device.counting(add)

    def book(self, purpose: str, comm: Communicator) -> None:
        """Charge what all ranks have counted and sent to the epoch's "training", "validation" or "audit"."""
        for costs in comm.allgather(dict(self.unbooked) | comm.take_traffic()):
            self._by_purpose.setdefault(purpose, Counter()).update(costs)
        self.unbooked.clear()

    def take_epoch(self) -> dict[str, int]:
        """The epoch's columns. Those by instruction are of its training, and the totals are of all its work."""
        by_purpose, self._by_purpose = self._by_purpose, {}
        costs = by_purpose.pop("training")
        for purpose, more in by_purpose.items():
            costs.update({name: more[name] for name in ("flops", "bytes", "messages", "bytes_sent") if name in costs})
            costs[f"flops_{purpose}"] = more["flops"]
        return dict(costs)
