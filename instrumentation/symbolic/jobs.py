"""The values of a model's symbols: those that the model fixes, and those of a real job."""

from typing import Any

import sympy
from numpy.typing import ArrayLike
from sympy import Expr, Symbol

from gnn_numba import Dataset, DataWarning, Graph, InputError
from gnn_numba.engine.schedules import schedule_for
from gnn_numba.errors import option, warn
from gnn_numba.training.problem import Problem
from gnn_numba.training.trainer import Settings

from ..formulas.sizes import sizes_of
from ..metering import Replay, with_mean_work
from ..profiling import facts_of
from .derivation import Derivation
from .symbols import values_of


def sizes_of_model(derived: Derivation) -> dict[Symbol, Expr]:
    """The values that the options, and any weights, give to symbols."""
    model, v = derived.model, derived.sizes
    options = model.options
    pairs: list[tuple[Any, int | None]] = [(v.s, options.state_dim)]
    pairs += zip(v.units["transition"][1:-1], options.hidden, strict=True)
    pairs += zip(v.units["output"][1:-1], options.output_hidden, strict=True)
    pairs += [(v.k, model.outputs), (v.M, options.max_neighbours)]
    pairs += [(derived.steps["adjoint"], options.backward_steps)]
    if architecture := model.architecture:
        pairs += [(v.L, architecture.node_label_dim), (v.La, architecture.arc_label_dim), (v.M, architecture.slots)]
    return {symbol: sympy.Integer(size) for symbol, size in pairs if symbol in derived.meanings and size is not None}


def sizes_of_job(
    derived: Derivation, graph: Graph | Dataset, y: ArrayLike | None, train: ArrayLike | None
) -> dict[Symbol, Expr]:
    """The value of each symbol in the model's next epoch on this data or, without `y`, in a prediction."""
    if y is None:
        if train is not None:
            raise InputError("train selects rows of y, and there is no y")
        problem = Problem.unsupervised(derived.model, graph, training=False)
        settings = None
    else:
        problem = Problem.supervised(derived.model, graph, y, train)
        settings = Settings(1)
    _check_is_covered(derived, problem)

    run = Replay(problem, settings)
    (meter,) = run.epochs()
    real = sizes_of(run.model.job, with_mean_work(facts_of(problem), [meter]))
    values = values_of(derived.sizes, real)
    for name, symbol in derived.steps.items():
        values[symbol] = sympy.Integer(meter.executions.get(name, 0))
    _check_assumptions(derived, derived.assumed["prediction" if y is None else "epoch"], values)
    return {symbol: values[symbol] for symbol in derived.meanings}


def _check_is_covered(derived: Derivation, problem: Problem) -> None:
    """Refuse a job that would run other instructions than the formulas describe."""
    (job,) = problem.jobs()
    schedule = schedule_for(job)
    if schedule is not derived.schedule:
        raise InputError(
            f"the formulas are those of the {derived.schedule.name} schedule, but this graph has so few arcs that the "
            f"{schedule.name} schedule runs: give the model {option('schedule', schedule.name)}"
        )
    if problem.targets and problem.head.loss != derived.loss:
        raise InputError(
            f"the formulas are those of the loss {derived.loss!r}, but y takes {problem.head.loss!r}: give the model "
            f"{option('task', problem.head.task)}"
        )


def _check_assumptions(derived: Derivation, assumed: set[Symbol], values: dict[Symbol, Expr]) -> None:
    """Warn of each assumption that the job breaks."""
    broken = []
    for symbol, quantity in derived.glossary.items():
        if symbol in assumed and sympy.sympify(quantity.equals).xreplace(values) != values[symbol]:
            broken.append(quantity.assuming)
    for assumption in dict.fromkeys(broken):
        warn(
            f"this job breaks an assumption of the formulas, which {option('detailed', True)} does without: "
            f"{assumption}",
            DataWarning,
        )
