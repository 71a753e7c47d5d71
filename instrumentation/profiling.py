"""Table 5.2, filled in with what a model really executes."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba import GNN, Dataset, Graph, InputError
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.engine.schedules.packed import packing
from gnn_numba.errors import option, whole
from gnn_numba.kernels.cpu.rows import RUN
from gnn_numba.model import snapshot_of
from gnn_numba.training import fitting
from gnn_numba.training.own_loss import LossFunction
from gnn_numba.training.problem import Problem
from gnn_numba.training.trainer import Settings

from . import metering
from .counter import Cache, Count
from .counter.cache import checked_cache
from .formulas import Costs, costs
from .formulas.bounds import bounds
from .formulas.sizes import ClosedForm, Facts
from .metering import EpochMeter, with_mean_work


def profile(
    model: GNN,
    graph: Graph | Dataset,
    y: ArrayLike | None = None,
    epochs: int = 3,
    *,
    train: ArrayLike | None = None,
    optimizer: str = "rprop",
    learning_rate: float | None = None,
    inference: bool = False,
    cache: Cache | None = None,
    loss: str | LossFunction | None = None,
) -> pd.DataFrame:
    """Train a copy of the model from its current weights, and measure each instruction of each epoch.

    Args:
        model: new or trained. It is left as it is.
        graph: the graph, or the set of graphs, to run on.
        y: the targets, of shape (rows,) or (rows, outputs). A row is a node or, under a readout, a graph.
        epochs: how many to train for.
        train: the supervised rows, as numbers or as a mask. By default, all that have a target.
        optimizer: as in `GNN.fit`.
        learning_rate: as in `GNN.fit`.
        inference: measure what one `predict` executes, as a single "epoch". No `y` is needed.
        cache: a hierarchy of caches to simulate, such as `Cache()`. It is empty when the first epoch starts.
        loss: as in `GNN.fit`. With a function, `y` is optional. Its seconds are in `loss_gradient`, but its flops are
            not counted.

    Returns:
        A row for each `epoch` and `instruction`. Its figures are totals over the instruction's `executions`:

        - `flops`, `activations`, `bytes_read` and `bytes_written` are counted while the kernels run.
        - `predicted_flops` and `predicted_activations` are the closed form.
        - `bound` is Table 5.2's cell, or NaN for work that the table leaves out.
        - `seconds` take each call at its fastest of three identical runs.
        - `memory_bytes`, with a `cache`, are the lines that its last level fetched, in bytes.

        `schedule`, `t_r` and `offending_arcs` describe the epoch. On CUDA nothing is counted: `flops` is then the
        closed form, `flops_source` says so, and the bytes are NaN. So are the simulator's `seconds`.

    Examples:
        Five steps of z ← z·A + b on 3 arcs with s = 4. The paper's bound for a step is s²E = 48.

        >>> from gnn_numba import GNN, Graph
        >>> cycle = Graph([[0, 1, 2], [1, 2, 0]], node_labels=[[1.0], [2.0], [3.0]])
        >>> model = GNN(state_dim=4, schedule="table", tol=0, max_iter=5)
        >>> table = profile(model, cycle, y=[1.0, 0.0, -1.0], epochs=1).set_index("instruction")
        >>> table.loc[["adjoint"], ["executions", "flops", "predicted_flops", "bound"]]
                     executions  flops  predicted_flops  bound
        instruction
        adjoint               5    540              540  240.0
    """
    cache = checked_cache(cache)
    if inference:
        problem = Problem.unsupervised(snapshot_of(model), graph, training=False)
        settings = None
    elif y is None and not callable(loss):
        raise InputError(f"profile needs y to train on; for the cost of predict, pass {option('inference', True)}")
    else:
        problem = problem_of(model, graph, y, train, loss)
        settings = Settings(whole("epochs", epochs), optimizer, learning_rate)

    bound_model, timed = metering.timed(problem, settings)
    job = bound_model.job
    schedule = bound_model.F.name
    del bound_model  # the counted run needs the memory
    facts = facts_of(problem, optimizer)
    if problem.own_loss is not None:
        facts = replace(facts, supervised=0)  # no row goes through the kernel of a built-in loss
    counted = None
    if model.options.backend == "cpu":
        counted = metering.counted(problem, settings, cache)
        metering.check_same_steps(timed, counted)

    rows = []
    for k, times in enumerate(timed):
        counts = counted[k] if counted else None
        rows += [{"epoch": k + 1, "schedule": schedule} | row for row in _rows_of_epoch(job, facts, times, counts)]
    table = pd.DataFrame(rows)
    return table.drop(columns="memory_bytes") if cache is None else table


def problem_of(
    model: GNN,
    graph: Graph | Dataset,
    y: ArrayLike | None,
    train: ArrayLike | None = None,
    loss: str | LossFunction | None = None,
) -> Problem:
    """The problem that `model.fit` would set up for these arguments."""
    return fitting.set_up(fitting.Request(snapshot_of(model), graph, y, train).with_loss(loss))


def facts_of(problem: Problem, optimizer: str = "rprop") -> Facts:
    """The facts that are known before a run."""
    graph = problem.parts[0].graph
    return Facts(
        supervised=len(problem.targets[0].rows) if problem.targets else 0,
        loss=problem.head.loss,
        optimizer=optimizer,
        hub_runs_in=_hub_runs(graph.in_degree),
        hub_runs_out=_hub_runs(graph.out_degree),
        slots_read=int(graph.derived(packing).starts[-1]) if problem.architecture.slots else None,
    )


def _hub_runs(degrees: np.ndarray) -> int:
    """The runs of `RUN` arcs that follow each node's first run."""
    return int(((degrees - 1).clip(0) // RUN).sum())


def _predicted_totals(job: Job, facts: Facts, meter: EpochMeter) -> Costs:
    """The closed form of all the executions in an epoch, for each instruction that profiles report."""
    executions = meter.executions
    formulas = costs(job, with_mean_work(facts, [meter]))
    unknown = executions.keys() - formulas.keys()
    if unknown:
        raise LookupError(f"{min(unknown)} ran, but has no closed form in instrumentation/formulas/")
    totals: Costs = {}
    for name, cost in formulas.items():
        reported = INSTRUCTIONS[name].part_of or name
        totals[reported] = totals.get(reported, ClosedForm()) + executions.get(name, 0) * cost
    return {name: totals[name] for name in INSTRUCTIONS if name in totals}


def _rows_of_epoch(
    job: Job, facts: Facts, times: EpochMeter[float], counts: EpochMeter[Count] | None
) -> list[dict[str, object]]:
    """A row for each instruction. Without `counts`, the closed forms stand in for them."""
    cells = bounds(job, times.t_r)
    rows = []
    for name, predicted in _predicted_totals(job, facts, times).items():
        executions = times.executions.get(name, 0)
        if name == "residual":
            executions += times.executions.get("fused_residual", 0)
        if counts is None:
            count = [int(predicted.flops), int(predicted.activations), math.nan, math.nan, math.nan]
        else:
            count = np.sum([Count(), *counts.readings_with_parts(name)], axis=0).tolist()
        flops, activations, bytes_read, bytes_written, memory_bytes = count
        rows.append(
            {
                "instruction": name,
                "executions": executions,
                "flops": flops,
                "activations": activations,
                "predicted_flops": int(predicted.flops),
                "predicted_activations": int(predicted.activations),
                "bound": float(executions * cells[name]) if name in cells else math.nan,
                "seconds": float(sum(times.readings_with_parts(name))),
                "flops_source": "closed form" if counts is None else "counted",
                "t_r": times.t_r,
                "offending_arcs": times.offending_arcs,
                "bytes_read": bytes_read,
                "bytes_written": bytes_written,
                "memory_bytes": memory_bytes,
            }
        )
    return rows
