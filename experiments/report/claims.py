"""The claims of the paper's analysis as single statements, each with its own test.

A condition under which a claim might hold is a statement of its own, and is marked as ours.
"""

from collections.abc import Callable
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


class Statement(NamedTuple):
    """A sentence that is true or false, and the test that decides it from an experiment's rows."""

    text: str
    rule: Callable[[pd.DataFrame], Finding]

    @property
    def is_ours(self) -> bool:
        """Whether it is a condition, a setting or a bound of our own, and not a claim of the paper."""
        return self.text.startswith("Our ")


class Claim(NamedTuple):
    """One claim of the paper."""

    title: str
    source: str  # the experiment whose CSV file the rules read
    method: str  # the rules, in words
    statements: tuple[Statement, ...]
    draw: Callable[[Page, pd.DataFrame], None] | None = None  # unless the report itself has the figure


def _on_offenders(beta: float, prefix: str) -> tuple[Statement, Statement]:
    """The two statements on t_R, at one β."""
    return (
        Statement(f"{prefix}t_R is 0 in most epochs", partial(rules.mostly_no_offenders, beta=beta)),
        Statement(f"{prefix}t_R is 1 to 5 in the other epochs", partial(rules.otherwise_few_offenders, beta=beta)),
    )


def _on_same_cost(family: str) -> tuple[Statement, Statement]:
    """The statements that the positional and the nonlinear model cost the same on one family of graphs."""
    rule = partial(rules.positional_cost, family=family, same=True)
    return (
        Statement(f"On {family} graphs, the two take about the same flops", partial(rule, measure="flops")),
        Statement(f"On {family} graphs, the two take about the same time", partial(rule, measure="seconds")),
    )


CLAIMS = (
    Claim(
        "The cells of Table 5.2",
        "scaling",
        "A cell fails if flops ÷ bound keeps rising in any sweep, by the test of `complexity`. A fixed degree leaves "
        "the sweeps of s, of hi, and of N and E together.",
        (
            Statement(
                "Each cell bounds its instruction", partial(rules.cells_bound, sweeps=("N", "E", "NE", "s", "hi"))
            ),
            Statement(
                "Our condition: at a fixed degree, each cell does", partial(rules.cells_bound, sweeps=("NE", "s", "hi"))
            ),
        ),
        figures.add_cells,
    ),
    Claim(
        "The growth of an epoch",
        "scaling",
        f"At most linear means an exponent of the flops up to {1 + rules.SLACK}, in each of the three models. "
        f"Quadratic means one above {rules.QUADRATIC}.",
        (
            Statement("An epoch is at most linear in N", partial(rules.epoch_is_linear, sweep="N")),
            Statement("An epoch is at most linear in E", partial(rules.epoch_is_linear, sweep="E")),
            Statement("An epoch is at most linear in hi", partial(rules.epoch_is_linear, sweep="hi")),
            Statement(
                "Of the table's rows, only z·A, the Jacobian, the penalty gradient and the linear model's step are "
                "quadratic in s",
                partial(rules.only_the_named_are_quadratic, models=TABLE_MODELS),
            ),
            Statement(
                "Our condition: in the nonlinear and the positional model, only those rows are",
                partial(rules.only_the_named_are_quadratic, models=("nonlinear", "positional")),
            ),
        ),
    ),
    Claim(
        "The convergence of the loops",
        "convergence",
        "Convergence is exponential if the logarithm of a step's largest change falls along a straight line, with a "
        "median R² of 0.95 or more. Usually means in nine in ten of the trained models, at tol = 10⁻³.",
        (
            Statement("FORWARD converges exponentially", partial(rules.converges_exponentially, column="forward_r2")),
            Statement("BACKWARD converges exponentially", partial(rules.converges_exponentially, column="backward_r2")),
            Statement(
                "From a cold start, FORWARD usually takes at most 15 steps", partial(rules.few_steps, column="itf_cold")
            ),
            Statement(
                "From a warm start, FORWARD usually takes at most 15 steps", partial(rules.few_steps, column="itf_warm")
            ),
            Statement("BACKWARD usually takes at most 15 steps", partial(rules.few_steps, column="itb")),
        ),
    ),
    Claim(
        "The number of offending nodes",
        "penalty",
        f"The verdict depends on β. The paper's is taken to be that of its authors' toolbox, {TOOLBOX_WEIGHT:g}; "
        f"`GNN` has {Options.penalty_weight:g} by default. Most means more than half. The range 1 to 5 must cover nine "
        "in ten of the epochs in which t_R is not 0.",
        (
            *_on_offenders(TOOLBOX_WEIGHT, f"At β = {TOOLBOX_WEIGHT:g}, "),
            *_on_offenders(Options.penalty_weight, f"Our setting: at β = {Options.penalty_weight:g}, "),
        ),
        figures.add_offenders,
    ),
    Claim(
        "The cost of the penalty gradient",
        "scaling",
        "The paper counts 2s² + 12s·hi + 10s²·hi flops and one BP, which we take as 4 flops a weight. The nonlinear "
        f"model's counted flops must be within a factor of {rules.ABOUT:g} of that at every point of every sweep.",
        (
            Statement(
                "The paper's count is about the cost of one offending arc", partial(rules.penalty_count, unit="arc")
            ),
            Statement(
                "The paper's count is about the cost of one offending node", partial(rules.penalty_count, unit="node")
            ),
        ),
        figures.add_penalty_cost,
    ),
    Claim(
        "The positional against the nonlinear model",
        "degrees",
        f"About the same means within a factor of {rules.ABOUT:g}. Both run the table schedule. Only on the power-law "
        "graphs do the degrees vary widely.",
        (
            *_on_same_cost("regular"),
            *_on_same_cost("random"),
            Statement(
                "On power-law graphs, the positional model takes far more flops",
                partial(rules.positional_cost, family="power-law", measure="flops", same=False),
            ),
        ),
        figures.add_degrees,
    ),
    Claim(
        "The linear against the nonlinear model",
        "crossover",
        "The time of an epoch in the table schedule, with 10 steps in each loop. A statement must be true in every "
        "setting that it covers. The verdict depends on s, and on the machine.",
        (
            Statement(
                "The linear model is faster whenever hi > s", partial(rules.faster, winner="linear", where="hi > s")
            ),
            Statement(
                "Our condition: in the table schedule, the linear model is faster when hi > s and s ≤ 4",
                partial(rules.faster, winner="linear", where="hi > s and s <= 4"),
            ),
            Statement(
                "Our condition: in the table schedule, at s ≤ 4 it is faster at every hi tried",
                partial(rules.faster, winner="linear", where="s <= 4"),
            ),
            Statement(
                "Our condition: in the table schedule, at s ≥ 16 it is slower at every hi tried",
                partial(rules.faster, winner="nonlinear", where="s >= 16"),
            ),
        ),
        figures.add_crossover,
    ),
    Claim(
        "The shares of an epoch",
        "shares",
        "Real training at β = 1000 on a larger copy of the setting of the paper's Fig. 5: on the original, "
        f"launching a kernel takes longer than running it. Similar means within a factor of {rules.ABOUT:g}. To "
        "dominate is to exceed every other instruction.",
        (
            Statement("At s = 2, FORWARD and BACKWARD take similar time", rules.phases_take_similar_time),
            Statement(
                "At s = 20, the Jacobian dominates the time", partial(rules.jacobian_dominates, measure="seconds")
            ),
            Statement(
                "At s = 20, the Jacobian dominates the flops", partial(rules.jacobian_dominates, measure="flops")
            ),
        ),
        figures.add_shares,
    ),
    Claim(
        "Traffic from main memory",
        "traffic",
        "The paper counts only flops, so these statements are ours. Traffic is what the last level of a simulated "
        "cache fetches, when it is fed every load and store that the kernels execute. The bounds get the test of "
        "claim 1. The seconds are those of each instruction in each model, on one thread, as the graph outgrows this "
        f"machine's caches; any under {1000 * traffic.SHORTEST:g} ms are left out. The second statement fits one rate "
        "to the instructions that fetch at least the cache's size. The third takes all, and predicts each from rates "
        f"that are fitted to the others. A tanh counts as {TANH_FLOPS} flops.",
        (
            Statement("Our bounds: no instruction's traffic outgrows its bound in N, E and s", traffic.bounds_hold),
            Statement(
                "Our statement: beyond the cache, traffic explains the seconds better than flops do",
                traffic.traffic_explains_seconds,
            ),
            Statement(
                "Our statement: flops and traffic together explain the seconds better than flops alone",
                traffic.traffic_adds_to_flops,
            ),
        ),
        traffic.add_traffic,
    ),
)


def _numbered_statements() -> dict[str, tuple[Claim, Statement]]:
    numbered = {}
    for number, claim in enumerate(CLAIMS, 1):
        for letter, statement in zip(ascii_lowercase, claim.statements, strict=False):
            numbered[f"{number}{letter}"] = claim, statement
    return numbered


STATEMENTS = _numbered_statements()
"""Each statement with its claim, under its number in the report: "1a", "1b" and so on."""


def verdicts(data: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Test every statement on the rows of the experiments that were run. Returns a row for each statement."""
    rows = []
    for key, (claim, statement) in STATEMENTS.items():
        if claim.source in data:
            finding = statement.rule(data[claim.source])
        else:
            finding = Finding(NOT_RUN, f"It needs the {claim.source} experiment.")
        rows.append(
            (f"{key}. {statement.text}", finding.verdict, finding.evidence, "ours" if statement.is_ours else "paper")
        )
    return pd.DataFrame(rows, columns=["claim", "verdict", "evidence", "source"])
