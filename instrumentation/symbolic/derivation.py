"""A model's costs as SymPy expressions: the closed forms of `formulas/`, at the sizes of `symbols.py`."""

from collections.abc import Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import cast

import sympy
from sympy import Expr, Symbol

from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.engine.job import Job
from gnn_numba.engine.schedules import Schedule, candidates
from gnn_numba.engine.schedules.streamed import StreamedSchedule
from gnn_numba.kernels.cpu.steps import WIDEST
from gnn_numba.options import Options
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import loss_for

from ..formulas import closed_forms
from ..formulas import executions as executions_of
from ..formulas.sizes import JobSizes
from .notation import TEXT, grouped
from .symbols import Glossary, symbolic_sizes

Expressions = dict[str, Expr]
"""By the name of the instruction."""


@dataclass(frozen=True)
class Derivation:
    """The costs of a model, and all that it takes to read them."""

    model: Snapshot
    schedule: type[Schedule]
    loss: str
    measure: str
    sizes: JobSizes
    """As symbols."""
    glossary: Glossary
    """Every symbol that was made, whether the costs have it or not."""
    steps: dict[str, Symbol]
    """The symbols for how often an instruction runs."""
    costs: Expressions
    """Of one execution of each instruction, of the "epoch" and of a "prediction", with abbreviations such as I."""
    executions: Expressions
    """In an epoch."""
    meanings: dict[Symbol, str]
    """Of the symbols that the costs and the definitions have."""
    definitions: dict[Symbol, Expr]
    """Of the abbreviations."""
    assumed: dict[str, set[Symbol]]
    """For "epoch" and "prediction", the symbols that an assumption has given a value."""
    assumptions: list[str]

    def written_out(self, expression: Expr) -> Expr:
        """An expression without abbreviations."""
        return _replaced(expression, self.definitions)


def derive(model: Snapshot, measure: str, optimizer: str, detailed: bool) -> Derivation:
    """The costs of a model. Under `detailed`, what would need an assumption about the job stays a symbol."""
    options = model.options
    schedule = candidates(options)[0]
    loss = options.loss or loss_for(options, model.head.task if model.head else options.task or "regression")
    glossary = Glossary()
    sizes = symbolic_sizes(model, schedule, loss, optimizer, glossary)
    steps = {
        "transition": glossary.add("it_f", "the steps of FORWARD"),
        "adjoint": glossary.add("it_b", "the steps of BACKWARD"),
        "anderson_blend": glossary.add("it_a", "the steps that end in a blend: all but at least two of each loop"),
    }

    costs = _costs_of_instructions(schedule, sizes, measure)
    is_fused = "fused_residual" in closed_forms(schedule, sizes)
    executions = _executions(costs, options, is_fused, steps, training=True)
    in_prediction = _executions(costs, options, is_fused, steps, training=False)
    costs["epoch"] = sum(times * costs[name] for name, times in executions.items())
    costs["prediction"] = sum(times * costs[name] for name, times in in_prediction.items())

    values = glossary.values_of_symbols(with_assumptions=not detailed)
    assuming = {symbol for symbol in values if glossary[symbol].assuming}
    assumed = {name: _needed([costs[name]], values) & assuming for name in ("epoch", "prediction")}
    about_the_graph = [quantity.assuming for symbol, quantity in glossary.items() if symbol in assumed["epoch"]]

    not_worth_a_symbol = {symbol: value for symbol, value in values.items() if value.is_Atom}
    costs = {name: grouped(_replaced(cost, not_worth_a_symbol)) for name, cost in costs.items()}
    needed = _needed([*costs.values(), *executions.values()], values)
    return Derivation(
        model=model,
        schedule=schedule,
        loss=loss,
        measure=measure,
        sizes=sizes,
        glossary=glossary,
        steps=steps,
        costs=costs,
        executions=executions,
        meanings={symbol: quantity.meaning for symbol, quantity in glossary.items() if symbol in needed},
        definitions={symbol: value for symbol, value in values.items() if symbol in needed},
        assumed=assumed,
        assumptions=[*_about_the_run(schedule, sizes), *dict.fromkeys(filter(None, about_the_graph))],
    )


def _costs_of_instructions(schedule: type[Schedule], sizes: JobSizes, measure: str) -> Expressions:
    """The instructions that run, in the order of a profile, and without the parts that need no entry of their own."""
    options = sizes.options
    one_or_zero = sizes.has_arc_labels
    costs = {}
    for name, cost in closed_forms(schedule, sizes).items():
        costs[name] = sympy.expand(getattr(cost, measure)).xreplace({one_or_zero**2: one_or_zero})
    costs["update"] += costs.pop("collect")
    if "fused_residual" in costs and options.solver != "anderson":  # which takes no fused loop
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
    # A fused step's test is listed as a `residual` that costs nothing, unless Anderson's solver makes its own.
    tests_are_apart = is_fused and options.solver == "anderson"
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
    if options.solver in ("anderson", "gauss-seidel"):
        found.append("The solver makes progress, and so does not fall back on the paper's steps.")
    return found
