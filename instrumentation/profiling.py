"""Train with every instruction wrapped: once for the seconds, and once more on the counted twins."""

import gc
import math
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba import GNN, Dataset, Graph
from gnn_numba.engine.instructions import INSTRUCTIONS, Instruction, T
from gnn_numba.engine.schedules import BoundGraph
from gnn_numba.errors import whole
from gnn_numba.model import snapshot_of
from gnn_numba.training.problem import Bound, Problem
from gnn_numba.training.trainer import Settings, Trainer
from instrumentation import counter
from instrumentation.bounds import bounds
from instrumentation.formulas import Facts, costs

Reading = TypeVar("Reading")


@dataclass
class Epoch(Generic[Reading]):
    """A `Meter` that keeps the readings of one epoch, by instruction."""

    read: Callable[[Callable[[], object]], Reading]
    readings: dict[str, list[Reading]] = field(default_factory=dict)
    t_r: int = 0
    offending_arcs: int = 0
    doubtful_arcs: int = 0

    def __call__(self, record: Instruction, call: Callable[[], T]) -> T:
        result: list[T] = []
        self.readings.setdefault(record.name, []).append(self.read(lambda: result.append(call())))
        return result[0]


def _train(part: Bound, settings: Settings, read: Callable[[Callable[[], object]], Reading]) -> list[Epoch[Reading]]:
    trainer, ops, epochs = Trainer(settings, part), part.ops, []
    while not trainer.done:
        ops.parameters.meter = meter = Epoch(read)
        t_r = trainer.step().t_r
        epochs.append(replace(meter, t_r=t_r, offending_arcs=ops.offending_arcs, doubtful_arcs=ops.doubtful_arcs))
    trainer.report()
    return epochs


def timed_epochs(problem: Problem, settings: Settings) -> tuple[BoundGraph, list[Epoch[float]]]:
    """Seconds from the kernels that `fit` runs. An epoch that is thrown away first warms the caches."""
    (part,) = problem.bind_supervised()
    ops = part.ops
    weights = ops.device.host(ops.parameters.weights)
    with warnings.catch_warnings(action="ignore"):
        Trainer(settings, part).step()
    ops.device.upload(ops.parameters.weights, weights)
    ops.x.restart()
    collecting = gc.isenabled()
    gc.disable()  # a collection takes as long as thousands of small kernels, and would be charged to one
    try:
        return ops, _train(part, settings, ops.device.timed)
    finally:
        if collecting:
            gc.enable()


def _counted_epochs(problem: Problem, settings: Settings) -> list[Epoch]:
    (part,) = problem.bind_supervised(counter.CountingDevice(problem.options.dtype))
    with warnings.catch_warnings(action="ignore"):
        return _train(part, settings, lambda call: counter.measure(call)[1])


def facts_of(problem: Problem, optimizer: str = "rprop") -> Facts:
    return Facts(len(problem.targets[0].rows), problem.head.loss, optimizer)


def problem_of(model: GNN, graph: Graph | Dataset, y: ArrayLike, train: ArrayLike | None = None) -> Problem:
    return Problem.supervised(snapshot_of(model), graph, y, train)


def profile(
    model: GNN,
    graph: Graph,
    y: ArrayLike,
    epochs: int = 3,
    *,
    train: ArrayLike | None = None,
    optimizer: str = "rprop",
    learning_rate: float | None = None,
) -> pd.DataFrame:
    """Train a copy of the model, and return a row for each epoch and instruction.

    The figures are totals over the executions. `flops` and `activations` are counted while the kernels
    run, `predicted_flops` and `predicted_activations` are the closed form, and `bound` is Table 5.2's cell.
    On CUDA nothing is counted: `flops` is then the closed form, and `flops_source` says so. The
    simulator's `seconds` are NaN.
    """
    settings = Settings(whole("epochs", epochs), optimizer, learning_rate)
    problem = problem_of(model, graph, y, train)
    ops, timed = timed_epochs(problem, settings)
    job, schedule, facts, on_cpu = ops.job, ops.name, facts_of(problem, optimizer), model.options.backend == "cpu"
    del ops  # the counted run needs the memory
    rows = []
    counted: list[Epoch] = _counted_epochs(problem, settings) if on_cpu else list(timed)
    for number, (clock, run) in enumerate(zip(timed, counted, strict=True), 1):
        executions = Counter({name: len(readings) for name, readings in run.readings.items()})
        if executions != Counter({name: len(readings) for name, readings in clock.readings.items()}):
            raise RuntimeError(f"the counted and the timed run took different steps in epoch {number}")
        formulas = costs(job, replace(facts, offending_arcs=run.offending_arcs, doubtful_arcs=run.doubtful_arcs))
        cells = bounds(job, run.t_r)
        if unknown := executions.keys() - formulas.keys():
            raise LookupError(f"{min(unknown)} ran, but has no closed form in instrumentation/formulas.py")
        for name in (name for name in INSTRUCTIONS if name in formulas and name != "collect"):
            methods = ("collect", name) if name == "update" else (name,)
            predicted = sum(executions[method] * formulas[method] for method in methods).tolist()  # type: ignore[union-attr]
            counts = [count for method in methods for count in run.readings.get(method, ())] if on_cpu else [predicted]
            rows.append(
                {
                    "epoch": number,
                    "schedule": schedule,
                    "instruction": name,
                    "executions": executions[name],
                    "flops": sum(count[0] for count in counts),
                    "activations": sum(count[1] for count in counts),
                    "predicted_flops": predicted[0],
                    "predicted_activations": predicted[1],
                    "bound": float(executions[name] * cells[name]) if name in cells else math.nan,
                    "seconds": float(sum(seconds for method in methods for seconds in clock.readings.get(method, ()))),
                    "flops_source": "counted" if on_cpu else "closed form",
                    "t_r": run.t_r,
                    "offending_arcs": run.offending_arcs,
                }
            )
    return pd.DataFrame(rows)
