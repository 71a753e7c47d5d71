"""The claims of the paper's analysis as single statements, each with its own test.

A condition under which a claim might hold is a statement of its own, and is marked as ours.
"""

from collections.abc import Callable, Mapping
from functools import partial
from string import ascii_lowercase
from typing import NamedTuple

import pandas as pd

from gnn_numba.instrumentation.pages.page import Page
from gnn_numba.options import Options

from ..ours.roofline import TANH_FLOPS
from ..paper_costs.penalty import TOOLBOX_WEIGHT
from . import claim_figures as figures
from . import rules, traffic
from .analysis import TABLE_MODELS
from .verdicts import NOT_RUN, Finding

Rule = Callable[[pd.DataFrame], Finding]
"""The test that decides a statement from an experiment's rows."""


class Section(NamedTuple):
    """A part of a linked page, which shows the rows of one experiment. A claim is a section with statements."""

    title: str
    source: str  # the experiment
    draw: Callable[[Page, pd.DataFrame], None] | None  # None where the report itself has the figure
    method: str = ""  # the rules, in words
    statements: Mapping[str, Rule] = {}
    """Sentences that are true or false. One that starts with "Our" is not the paper's."""


def _on_offenders(beta: float, prefix: str) -> dict[str, Rule]:
    """The two statements on t_R, at one β."""
    return {
        f"{prefix}t_R is 0 in most epochs": partial(rules.mostly_no_offenders, beta=beta),
        f"{prefix}t_R is 1 to 5 in the other epochs": partial(rules.otherwise_few_offenders, beta=beta),
    }


def _on_same_cost(family: str) -> dict[str, Rule]:
    """The statements that the positional and the nonlinear model cost the same on one family of graphs."""
    rule = partial(rules.positional_cost, family=family, same=True)
    return {
        f"On {family} graphs, the two take about the same flops": partial(rule, measure="flops"),
        f"On {family} graphs, the two take about the same time": partial(rule, measure="seconds"),
    }


CLAIMS = (
    Section(
        "The cells of Table 5.2",
        "scaling",
        figures.add_cells,
        "A cell fails if flops ÷ bound keeps rising in any sweep, by the test of `complexity`. A fixed degree leaves "
        "the sweeps of s, of hi, and of N and E together.",
        {
            "Each cell bounds its instruction": partial(rules.cells_bound, sweeps=("N", "E", "NE", "s", "hi")),
            "Our condition: at a fixed degree, each cell does": partial(rules.cells_bound, sweeps=("NE", "s", "hi")),
        },
    ),
    Section(
        "The growth of an epoch",
        "scaling",
        None,
        f"At most linear means an exponent of the flops up to {1 + rules.SLACK}, in each of the three models. "
        f"Quadratic means one above {rules.QUADRATIC}.",
        {
            "An epoch is at most linear in N": partial(rules.epoch_is_linear, sweep="N"),
            "An epoch is at most linear in E": partial(rules.epoch_is_linear, sweep="E"),
            "An epoch is at most linear in hi": partial(rules.epoch_is_linear, sweep="hi"),
            "Of the table's rows, only z·A, the Jacobian, the penalty gradient and the linear model's step are "
            "quadratic in s": partial(rules.only_the_named_are_quadratic, models=TABLE_MODELS),
            "Our condition: in the nonlinear and the positional model, only those rows are": partial(
                rules.only_the_named_are_quadratic, models=("nonlinear", "positional")
            ),
        },
    ),
    Section(
        "The convergence of the loops",
        "convergence",
        None,
        "Convergence is exponential if the logarithm of a step's largest change falls along a straight line, with a "
        "median R² of 0.95 or more. Usually means in nine in ten of the trained models, at tol = 10⁻³.",
        {
            "FORWARD converges exponentially": partial(rules.converges_exponentially, column="forward_r2"),
            "BACKWARD converges exponentially": partial(rules.converges_exponentially, column="backward_r2"),
            "From a cold start, FORWARD usually takes at most 15 steps": partial(rules.few_steps, column="itf_cold"),
            "From a warm start, FORWARD usually takes at most 15 steps": partial(rules.few_steps, column="itf_warm"),
            "BACKWARD usually takes at most 15 steps": partial(rules.few_steps, column="itb"),
        },
    ),
    Section(
        "The number of offending nodes",
        "penalty",
        figures.add_offenders,
        f"The verdict depends on β. The paper's is taken to be that of its authors' toolbox, {TOOLBOX_WEIGHT:g}; "
        f"`GNN` has {Options.penalty_weight:g} by default. Most means more than half. The range 1 to 5 must cover nine "
        "in ten of the epochs in which t_R is not 0.",
        _on_offenders(TOOLBOX_WEIGHT, f"At β = {TOOLBOX_WEIGHT:g}, ")
        | _on_offenders(Options.penalty_weight, f"Our setting: at β = {Options.penalty_weight:g}, "),
    ),
    Section(
        "The cost of the penalty gradient",
        "scaling",
        figures.add_penalty_cost,
        "The paper counts 2s² + 12s·hi + 10s²·hi flops and one BP, which we take as 4 flops a weight. The nonlinear "
        f"model's counted flops must be within a factor of {rules.ABOUT:g} of that at every point of every sweep.",
        {
            "The paper's count is about the cost of one offending arc": partial(rules.penalty_count, unit="arc"),
            "The paper's count is about the cost of one offending node": partial(rules.penalty_count, unit="node"),
        },
    ),
    Section(
        "The positional against the nonlinear model",
        "degrees",
        figures.add_degrees,
        f"About the same means within a factor of {rules.ABOUT:g}. Both run the table schedule. Only on the power-law "
        "graphs do the degrees vary widely.",
        {
            **_on_same_cost("regular"),
            **_on_same_cost("random"),
            "On power-law graphs, the positional model takes far more flops": partial(
                rules.positional_cost, family="power-law", measure="flops", same=False
            ),
        },
    ),
    Section(
        "The linear against the nonlinear model",
        "crossover",
        figures.add_crossover,
        "The time of an epoch in the table schedule, with 10 steps in each loop. A statement must be true in every "
        "setting that it covers. The verdict depends on s, and on the machine.",
        {
            "The linear model is faster whenever hi > s": partial(rules.faster, winner="linear", where="hi > s"),
            "Our condition: in the table schedule, the linear model is faster when hi > s and s ≤ 4": partial(
                rules.faster, winner="linear", where="hi > s and s <= 4"
            ),
            "Our condition: in the table schedule, at s ≤ 4 it is faster at every hi tried": partial(
                rules.faster, winner="linear", where="s <= 4"
            ),
            "Our condition: in the table schedule, at s ≥ 16 it is slower at every hi tried": partial(
                rules.faster, winner="nonlinear", where="s >= 16"
            ),
        },
    ),
    Section(
        "The shares of an epoch",
        "shares",
        figures.add_shares,
        "Real training at β = 1000 on a larger copy of the setting of the paper's Fig. 5: on the original, "
        f"launching a kernel takes longer than running it. Similar means within a factor of {rules.ABOUT:g}. To "
        "dominate is to exceed every other instruction.",
        {
            "At s = 2, FORWARD and BACKWARD take similar time": rules.phases_take_similar_time,
            "At s = 20, the Jacobian dominates the time": partial(rules.jacobian_dominates, measure="seconds"),
            "At s = 20, the Jacobian dominates the flops": partial(rules.jacobian_dominates, measure="flops"),
        },
    ),
    Section(
        "Traffic from main memory",
        "traffic",
        traffic.add_traffic,
        "The paper counts only flops, so these statements are ours. Traffic is what the last level of a simulated "
        "cache fetches, when it is fed every load and store that the kernels execute. The bounds get the test of "
        "claim 1. The seconds are those of each instruction in each model, on one thread, as the graph outgrows this "
        f"machine's caches; any under {1000 * traffic.SHORTEST:g} ms are left out. The second statement fits one rate "
        "to the instructions that fetch at least the cache's size. The third takes all, and predicts each from rates "
        f"that are fitted to the others. A tanh counts as {TANH_FLOPS} flops.",
        {
            "Our bounds: no instruction's traffic outgrows its bound in N, E and s": traffic.bounds_hold,
            "Our statement: beyond the cache, traffic explains the seconds better than flops do": traffic.explains_time,
            "Our statement: flops and traffic together explain the seconds better than flops alone": (
                traffic.adds_to_flops
            ),
        },
    ),
)
STATEMENTS = {
    f"{number}{letter}": (claim, text)
    for number, claim in enumerate(CLAIMS, 1)
    for letter, text in zip(ascii_lowercase, claim.statements, strict=False)
}
"""Each statement with its claim, under its number in the report: "1a", "1b" and so on."""


def verdicts(data: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Test every statement on the rows of the experiments that were run. Returns a row for each statement."""
    rows = []
    for key, (claim, text) in STATEMENTS.items():
        finding = Finding(NOT_RUN, f"It needs the {claim.source} experiment.")
        if claim.source in data:
            finding = claim.statements[text](data[claim.source])
        rows.append((f"{key}. {text}", *finding, "ours" if text.startswith("Our ") else "paper"))
    return pd.DataFrame(rows, columns=["claim", "verdict", "evidence", "source"])
