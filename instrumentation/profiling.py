"""Train with every instruction wrapped: once for the seconds, and once more on the counted twins."""

import gc
import math
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from gnn_numba import GNN, Graph
from gnn_numba.errors import whole
from gnn_numba.problem import Part, Problem
from gnn_numba.schedules import Schedule
from gnn_numba.training import Settings, Trainer
from instrumentation import counter
from instrumentation.bounds import INSTRUCTIONS, bounds
from instrumentation.formulas import Facts, costs

Meter = Callable[[Callable[[], Any]], tuple[Any, Any]]
"""Makes a call, and returns its result and a reading."""


@dataclass
class Epoch:
    """The readings of one epoch, by the name of the schedule's method."""

    readings: dict[str, list[Any]] = field(default_factory=dict)
    t_r: int = 0
    offending_arcs: int = 0
    doubtful_arcs: int = 0


class Metered:
    """A schedule whose instructions are measured. The kernels know nothing of it."""

    def __init__(self, ops: Schedule, meter: Meter) -> None:
        self.ops, self.meter, self.epoch = ops, meter, Epoch()

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.ops, name)
        return partial(self._call, name, member) if name in INSTRUCTIONS or name == "collect" else member

    def _call(self, name: str, method: Any, *args: Any) -> Any:
        result, reading = self.meter(partial(method, *args))
        self.epoch.readings.setdefault(name, []).append(reading)
        return result


def _train(ops: Schedule, settings: Settings, meter: Meter) -> list[Epoch]:
    metered, epochs = Metered(ops, meter), []
    trainer = Trainer(metered, settings)
    while not trainer.done:
        metered.epoch = Epoch()
        trainer.step()
        t_r = int(trainer.history[-1][list(trainer.columns).index("t_r")])
        epochs.append(
            replace(metered.epoch, t_r=t_r, offending_arcs=ops.offending_arcs, doubtful_arcs=ops.doubtful_arcs)
        )
    trainer.report()
    return epochs


def timed_epochs(problem: Problem, settings: Settings) -> tuple[Schedule, list[Epoch]]:
    """Seconds from the kernels that `fit` runs. An epoch that is thrown away first takes the compilation."""
    (ops,) = problem.bind()
    weights = ops.device.host(ops.work.weights)
    with warnings.catch_warnings(action="ignore"):
        Trainer(ops, settings).step()
    ops.device.upload(ops.work.weights, weights)
    ops.device.clear(ops.x.value)
    collecting = gc.isenabled()
    gc.disable()  # a collection takes as long as thousands of small kernels, and would be charged to one
    try:
        return ops, _train(ops, settings, ops.device.timed)
    finally:
        if collecting:
            gc.enable()


def _counted_epochs(problem: Problem, settings: Settings) -> list[Epoch]:
    (ops,) = problem.bind(counter.CountingDevice(problem.options.dtype))
    with warnings.catch_warnings(action="ignore"):
        return _train(ops, settings, counter.measure)


def facts_of(problem: Problem, optimizer: str = "rprop") -> Facts:
    targets = problem.targets[0]
    assert targets is not None
    return Facts(len(targets.rows), targets.softmax, optimizer)


def problem_of(model: GNN, graph: Graph, y: Any, train: Any = None) -> Problem:
    return Problem(model.options, model._learned, [Part.of(model.options, graph, y, train, "train")])


def profile(
    model: GNN,
    graph: Graph,
    y: Any,
    epochs: int = 3,
    *,
    train: Any = None,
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
    for number, (clock, run) in enumerate(
        zip(timed, _counted_epochs(problem, settings) if on_cpu else timed, strict=True), 1
    ):
        executions = Counter({name: len(readings) for name, readings in run.readings.items()})
        if executions != Counter({name: len(readings) for name, readings in clock.readings.items()}):
            raise RuntimeError(f"the counted and the timed run took different steps in epoch {number}")
        formulas = costs(job, replace(facts, offending_arcs=run.offending_arcs, doubtful_arcs=run.doubtful_arcs))
        cells = bounds(job, run.t_r)
        for name in (name for name in INSTRUCTIONS if name in formulas):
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
