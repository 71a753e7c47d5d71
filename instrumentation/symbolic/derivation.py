"""A model's costs in SymPy: the closed forms of `formulas/` at the sizes of `symbols.py`, and those symbols' values."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, cast

import sympy
from numpy.typing import ArrayLike
from sympy import Expr, Symbol

from gnn_numba import Dataset, DataWarning, Graph, InputError
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.engine.schedules import Schedule, candidates, schedule_for
from gnn_numba.engine.schedules.streamed import StreamedSchedule
from gnn_numba.engine.solvers import steps_singly
from gnn_numba.errors import option, warn
from gnn_numba.kernels.cpu.steps import WIDEST
from gnn_numba.options import Options
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import loss_for
from gnn_numba.training.trainer import Settings

from ..formulas import closed_forms
from ..formulas import executions as executions_of
from ..formulas.sizes import JobSizes
from ..metering import Replay, with_mean_work
from ..profiling import facts_of
from .notation import TEXT, grouped
from .symbols import Glossary, SymbolicSizes, values_of

Expressions = dict[str, Expr]
"""By the name of the instruction."""


class Derivation:
    """The costs of a model, and all that it takes to read them."""

    def __init__(self, model: Snapshot, measure: str, optimizer: str, detailed: bool) -> None:
        """Under `detailed`, what would need an assumption about the job stays a symbol."""
        options = model.options
        self.model = model
        self.measure = measure
        self.schedule = schedule = candidates(options)[0]
        self.loss = options.loss or loss_for(options, model.head.task if model.head else options.task or "regression")
        self.glossary = glossary = Glossary()
        """Every symbol that was made, whether the costs have it or not."""
        self.sizes = SymbolicSizes(model, schedule, self.loss, optimizer, glossary)
        self.steps = {
            "transition": glossary.add("it_f", "the steps of FORWARD"),
            "adjoint": glossary.add("it_b", "the steps of BACKWARD"),
            "anderson_blend": glossary.add("it_a", "the steps that end in a blend: all but at least two of each loop"),
        }

        costs = _costs_of_instructions(schedule, self.sizes, measure)
        is_fused = "fused_residual" in closed_forms(schedule, self.sizes)
        self.executions = _executions(costs, options, is_fused, self.steps, training=True)
        in_prediction = _executions(costs, options, is_fused, self.steps, training=False)
        costs["epoch"] = sum(times * costs[name] for name, times in self.executions.items())
        costs["prediction"] = sum(times * costs[name] for name, times in in_prediction.items())

        values = glossary.values_of_symbols(with_assumptions=not detailed)
        assuming = {symbol for symbol in values if glossary[symbol].assuming}
        self.assumed = {name: _needed([costs[name]], values) & assuming for name in ("epoch", "prediction")}
        """The symbols that an assumption has given a value."""
        of_the_graph = [quantity.assuming for symbol, quantity in glossary.items() if symbol in self.assumed["epoch"]]
        self.assumptions = [*_about_the_run(schedule, self.sizes), *dict.fromkeys(filter(None, of_the_graph))]

        not_worth_a_symbol = {symbol: value for symbol, value in values.items() if value.is_Atom}
        self.costs = {name: grouped(_replaced(cost, not_worth_a_symbol)) for name, cost in costs.items()}
        """Of one execution of each instruction, of the "epoch" and of a "prediction", with abbreviations such as I."""
        needed = _needed([*self.costs.values(), *self.executions.values()], values)
        self.meanings = {symbol: quantity.meaning for symbol, quantity in glossary.items() if symbol in needed}
        self.definitions = {symbol: value for symbol, value in values.items() if symbol in needed}
        """Of the abbreviations."""

    def written_out(self, expression: Expr) -> Expr:
        """An expression without abbreviations."""
        return _replaced(expression, self.definitions)

    def sizes_of_model(self) -> dict[Symbol, Expr]:
        """The values that the options, and any weights, give to symbols."""
        model, v = self.model, self.sizes
        options = model.options
        pairs: list[tuple[Any, int | None]] = [(v.s, options.state_dim)]
        pairs += zip(v.units["transition"][1:-1], options.hidden, strict=True)
        pairs += zip(v.units["output"][1:-1], options.output_hidden, strict=True)
        pairs += [(v.k, model.outputs), (v.M, options.max_neighbours)]
        pairs += [(self.steps["adjoint"], options.backward_steps)]
        if architecture := model.architecture:
            pairs += [(v.L, architecture.node_label_dim), (v.La, architecture.arc_label_dim), (v.M, architecture.slots)]
        return {symbol: sympy.Integer(size) for symbol, size in pairs if symbol in self.meanings and size is not None}

    def sizes_of_job(self, graph: Graph | Dataset, y: ArrayLike | None, train: ArrayLike | None) -> dict[Symbol, Expr]:
        """The value of each symbol in the model's next epoch on this data or, without `y`, in a prediction."""
        if y is None:
            if train is not None:
                raise InputError("train selects rows of y, and there is no y")
            problem = Problem.unsupervised(self.model, graph, training=False)
            settings = None
        else:
            problem = Problem.supervised(self.model, graph, y, train)
            settings = Settings(1)
        self._check_is_covered(problem)

        run = Replay(problem, settings)
        (meter,) = run.epochs()
        real = JobSizes(run.model.job, with_mean_work(facts_of(problem), [meter]))
        values = values_of(self.sizes, real)
        for name, symbol in self.steps.items():
            values[symbol] = sympy.Integer(meter.executions.get(name, 0))
        self._check_assumptions(self.assumed["prediction" if y is None else "epoch"], values)
        return {symbol: values[symbol] for symbol in self.meanings}

    def _check_is_covered(self, problem: Problem) -> None:
        """Refuse a job that would run other instructions than the formulas describe."""
        (job,) = problem.jobs()
        schedule = schedule_for(job)
        if schedule is not self.schedule:
            raise InputError(
                f"the formulas are those of the {self.schedule.name} schedule, but this graph has so few arcs that the "
                f"{schedule.name} schedule runs: give the model {option('schedule', schedule.name)}"
            )
        if problem.targets and problem.head.loss != self.loss:
            raise InputError(
                f"the formulas are those of the loss {self.loss!r}, but y takes {problem.head.loss!r}: give the model "
                f"{option('task', problem.head.task)}"
            )

    def _check_assumptions(self, assumed: set[Symbol], values: dict[Symbol, Expr]) -> None:
        """Warn of each assumption that the job breaks."""
        broken = []
        for symbol, quantity in self.glossary.items():
            if symbol in assumed and sympy.sympify(quantity.equals).xreplace(values) != values[symbol]:
                broken.append(quantity.assuming)
        for assumption in dict.fromkeys(broken):
            warn(
                f"this job breaks an assumption of the formulas, which {option('detailed', True)} does without: "
                f"{assumption}",
                DataWarning,
            )


def _costs_of_instructions(schedule: type[Schedule], sizes: JobSizes, measure: str) -> Expressions:
    """The instructions that run, in the order of a profile, and without the parts that need no entry of their own."""
    options = sizes.options
    one_or_zero = sizes.has_arc_labels
    costs = {}
    for name, cost in closed_forms(schedule, sizes).items():
        costs[name] = sympy.expand(getattr(cost, measure)).xreplace({one_or_zero**2: one_or_zero})
    costs["update"] += costs.pop("collect")
    if "fused_residual" in costs and not steps_singly(options):
        costs["residual"] = costs["fused_residual"]
    if not options.penalty_weight:
        costs.pop("penalty_gradient", None)
    reported = {}
    for name, record in INSTRUCTIONS.items():
        if name in costs and not (record.part_of and costs[name] == 0):
            reported[name] = costs[name]
    return reported


def _executions(
    names: Iterable[str], options: Options, is_fused: bool, steps: dict[str, Symbol], training: bool
) -> Expressions:
    """How often each of these instructions runs in an epoch, or else in a prediction."""
    # A fused step's test is listed as a `residual` that costs nothing, unless the solver makes its own.
    tests_are_apart = is_fused and steps_singly(options)
    repeated = executions_of(options, tests_are_apart, steps["transition"], steps["adjoint"], training)
    repeated["anderson_blend"] = steps["anderson_blend"]
    running = [name for name in names if training or INSTRUCTIONS[name].phase in ("FORWARD", "both")]
    return {name: sympy.sympify(repeated.get(name, 1)) for name in running}


def _replaced(expression: Expr, values: dict[Symbol, Expr]) -> Expr:
    """The expression with these values put in, also where they hold each other's symbols."""
    while expression.free_symbols & values.keys():
        expression = expression.xreplace(values)
    return expression


def _needed(expressions: Iterable[Expr], values: dict[Symbol, Expr]) -> set[Symbol]:
    """The symbols of these expressions, and those of their values in turn."""
    found = {symbol for expression in expressions for symbol in expression.free_symbols}
    within = [values[symbol] for symbol in found if symbol in values]
    return found | _needed(within, values) if within else found


def _about_the_run(schedule: type[Schedule], sizes: JobSizes) -> list[str]:
    """The assumptions that no symbol can lift."""
    options = sizes.options
    found = ["An epoch is one batch on one process, without validation, and skips no instruction."]
    job = SimpleNamespace(nodes=sizes.N, arcs=sizes.E, options=SimpleNamespace(state_dim=sizes.s))
    pays = schedule.pays(cast(Job, job))  # a comparison of symbols is a SymPy relation
    if len(candidates(options)) > 1 and pays is not True:
        found.append(f"{TEXT.write(pays)}. With fewer arcs, the table schedule runs.")
    if schedule is StreamedSchedule:
        found.append(f"s ≤ {WIDEST}, which the streamed schedule needs.")
    if not schedule.solver_for(options).takes_the_papers_steps:
        found.append("The solver makes progress, and so does not fall back on the paper's steps.")
    return found
