"""The test of each statement. `claims.py` pairs them with the statements' words.

Each test takes the rows of one experiment, under that experiment's name, and returns a `Finding`.
"""

import math
from collections.abc import Iterable, Sequence

import pandas as pd

from gnn_numba.engine.instructions import TABLE
from gnn_numba.instrumentation.fits import exponent

from . import analysis
from .verdicts import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    Finding,
    Measurement,
    every,
    exact,
    mean_of,
    ratio_of,
)

SLACK = 0.15
"""How far an exponent may exceed the one that is claimed."""
_PAPERS_ITB = 5
"""The paper's Fig. 5 shows 4 to 5 steps of BACKWARD."""
ABOUT = 2.0
"""The factor within which two costs are about the same."""
QUADRATIC = 1.5
"""The exponent above which a cost counts as quadratic."""
_NO_DATA = Finding(INCONCLUSIVE, "This run has no such setting.")


def listed(items: Sequence[str]) -> str:
    """The items as in "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def _name_cells(rows: pd.DataFrame) -> str:
    """The cells in these rows, as in "jacobian (positional and nonlinear)"."""
    models_of = rows.groupby("instruction", sort=False)["model"].unique()
    return listed([f"{instruction} ({listed(list(models))})" for instruction, models in models_of.items()])


def _count_cells(rows: pd.DataFrame) -> int:
    return rows.groupby(["model", "instruction"]).ngroups


def _all_within(counts: Iterable[float], least: float = -math.inf, most: float = math.inf) -> str:
    """The verdict on "each of these exact figures lies from `least` to `most`"."""
    return every(exact(count).within(least, most) for count in counts)


def _share_of(rows: pd.DataFrame, condition: pd.Series) -> Measurement:
    """The share of the rows that meet a condition, with each seed as one run."""
    return mean_of(condition.groupby(rows["seed"]).mean(), least=0, most=1)


def cells_bound(scaling: pd.DataFrame, sweeps: Sequence[str]) -> Finding:
    """Test that in these sweeps no instruction's flops grow faster than its bound."""
    growth = analysis.growth(analysis.cells(scaling[scaling["sweep"].isin(sweeps)]))
    verdict = every(growth["verdict"])
    cells = _count_cells(growth)
    if verdict != FAILS:
        highest = growth["growth"].max()
        return Finding(verdict, f"In all {cells} cells, the exponent of flops ÷ bound is at most {highest:.2f}.")
    broken = growth[growth["verdict"] == FAILS]
    worst = broken.loc[broken["growth"].idxmax()]
    size = "N and E together" if worst["sweep"] == "NE" else worst["sweep"]
    return Finding(
        verdict,
        f"Flops outgrow the bound in {_count_cells(broken)} of {cells} cells: {_name_cells(broken)}. At worst, "
        f"flops ÷ bound has the exponent {worst['growth']:.2f} in {size}.",
    )


def epoch_is_linear(scaling: pd.DataFrame, sweep: str) -> Finding:
    """Test that each model's flops for an epoch are at most linear in the size that this sweep varies."""
    epochs = analysis.epochs(scaling[scaling["model"].isin(analysis.TABLE_MODELS) & (scaling["sweep"] == sweep)])
    exponents = {model: exponent(rows["size"], rows["flops"]).value for model, rows in epochs.groupby("model")}
    texts = [f"{value:.2f} ({model})" for model, value in exponents.items()]
    return Finding(_all_within(exponents.values(), most=1 + SLACK), f"The exponents are {listed(texts)}.")


def only_the_named_are_quadratic(scaling: pd.DataFrame, models: Sequence[str]) -> Finding:
    """Test that in these models no row of Table 5.2 is quadratic in s, but for those that the paper names."""
    rows = scaling[scaling["model"].isin(models) & scaling["instruction"].isin(TABLE) & (scaling["sweep"] == "s")]
    fits = analysis.exponents(rows).dropna(subset="flops_exponent")
    linear_step = (fits["model"] == "linear") & (fits["instruction"] == "transition")
    named = fits["instruction"].isin(["adjoint", "jacobian", "penalty_gradient"]) | linear_step
    others = fits[~named]
    verdict = _all_within(others["flops_exponent"], most=QUADRATIC)
    highest = others["flops_exponent"].max()
    if verdict != FAILS:
        return Finding(verdict, f"The other rows have exponents of at most {highest:.2f}.")
    quadratic = others[others["flops_exponent"] > QUADRATIC]
    return Finding(verdict, f"These are quadratic too: {_name_cells(quadratic)}, with exponents up to {highest:.2f}.")


def converges_exponentially(convergence: pd.DataFrame, column: str) -> Finding:
    """Test that the logarithm of a loop's change falls along a straight line, whose R² is in this column."""
    r_squared = mean_of(convergence.groupby("seed")[column].median().dropna(), most=1)
    return Finding(r_squared.within(least=0.95), f"The median R² is {r_squared.text('.3f')}.")


def _at_the_usual_tol(convergence: pd.DataFrame) -> pd.DataFrame:
    """A row for each model that was trained at tol = 10⁻³. Every sweep has the base point, which counts once."""
    return convergence[convergence["tol"] == 1e-3].drop_duplicates(["model", "mu", "graphs", "seed"])


def few_steps(convergence: pd.DataFrame, column: str) -> Finding:
    """Test that the steps in this column are at most 15 for nine in ten of the models."""
    rows = _at_the_usual_tol(convergence)
    steps = rows[column]
    share = _share_of(rows, steps <= 15)
    evidence = (
        f"That is so for {share.text('.0%')} of the models. The median is {steps.median():.2g} steps, and the most "
        f"{steps.max():.0f}{', as means over the epochs' if column == 'itf_warm' else ''}."
    )
    if (steps > 15).any():
        over = (steps > 15).groupby(rows["model"], sort=False)
        evidence += f" Over 15 are {listed([f'{each.sum()} of {len(each)} {model} models' for model, each in over])}."
    return Finding(share.within(least=0.9), evidence)


def steps_in_words(convergence: pd.DataFrame) -> str:
    """What it_f and it_b come to at the usual tolerance, for each model."""
    rows = _at_the_usual_tol(convergence)
    texts = []
    for model, runs in rows.groupby("model", sort=False):
        cold, warm, backward = (
            f"{runs[name].median():.0f} (at most {runs[name].max():.0f})" for name in ("itf_cold", "itf_warm", "itb")
        )
        texts.append(
            f"In the {model} model, it_f is {cold} from a cold start and {warm} in training, and it_b {backward}."
        )
    return (
        "An epoch repeats `transition` it_f times and `adjoint` it_b times. These are medians over trained models in "
        "the setting of the paper's Fig. 5, at several μ and sizes, when a loop stops at a relative change of 10⁻³. "
        "A model's steps in training are a mean over its epochs, of which some take more. " + " ".join(texts)
    )


def mostly_no_offenders(penalty: pd.DataFrame, beta: float) -> Finding:
    """Test that t_R is 0 in more than half of the epochs at this β."""
    rows = penalty[penalty["beta"] == beta]
    share = _share_of(rows, rows["t_r"] == 0)
    more_than_half = math.nextafter(0.5, 1)
    return Finding(share.within(least=more_than_half), f"t_R is 0 in {share.text('.0%')} of the epochs.")


def otherwise_few_offenders(penalty: pd.DataFrame, beta: float) -> Finding:
    """Test that t_R is at most 5 in nine in ten of the epochs at this β in which it is not 0."""
    rows = penalty[(penalty["beta"] == beta) & (penalty["t_r"] > 0)]
    if rows.empty:
        return Finding(INCONCLUSIVE, "No epoch had a node above μ.")
    share = _share_of(rows, rows["t_r"] <= 5)
    return Finding(
        share.within(least=0.9),
        f"That is so in {share.text('.0%')} of those epochs. Their median t_R is {rows['t_r'].median():.0f}, and "
        f"the largest {rows['t_r'].max()} of 200 nodes.",
    )


def penalty_count(scaling: pd.DataFrame, unit: str) -> Finding:
    """Test that the paper's count for the penalty gradient is about the cost of one offending "arc" or "node"."""
    rows = analysis.penalty_costs(scaling)
    if rows.empty:
        return _NO_DATA
    ratios = rows[f"per_{unit}"] / rows["paper"]
    evidence = f"An offending {unit} costs {ratios.min():.2f} to {ratios.max():.2f} times the paper's count"
    if unit == "node":
        evidence += f", at out-degrees from {rows['degree'].min():.0f} to {rows['degree'].max():.0f}"
    return Finding(_all_within(ratios, 1 / ABOUT, ABOUT), f"{evidence}.")


def positional_cost(degrees: pd.DataFrame, family: str, measure: str, same: bool) -> Finding:
    """Test that on this family the positional model costs about the `same` as the nonlinear one, or else far more."""
    rows = analysis.positional_over_nonlinear(degrees[degrees["degrees"] == family])
    is_one_count = measure == "flops" and len(rows) == 1
    ratio = exact(rows[measure].iloc[0]) if is_one_count else ratio_of(rows[measure])
    verdict = ratio.within(1 / ABOUT, ABOUT) if same else ratio.within(least=ABOUT)
    return Finding(
        verdict,
        f"The positional model takes {ratio.text()} times the {measure} of the nonlinear one, with M = "
        f"{rows['max_in_degree'].median():.0f} slots for a mean in-degree of 8.",
    )


def faster(crossover: pd.DataFrame, winner: str, where: str) -> Finding:
    """Test that the "linear" or the "nonlinear" model is the faster at each s and hi that meet the query `where`."""
    loser = "nonlinear" if winner == "linear" else "linear"
    settings = crossover.query(where).groupby(["s", "hi"])
    speedups = {setting: ratio_of(runs[loser] / runs[winner]) for setting, runs in settings}
    if not speedups:
        return _NO_DATA
    verdicts = [speedup.within(least=1) for speedup in speedups.values()]
    s, hi = min(speedups, key=lambda setting: speedups[setting].value)
    return Finding(
        every(verdicts),
        f"Of {len(speedups)} settings, the {winner} model is clearly faster in {verdicts.count(HOLDS)} and clearly "
        f"slower in {verdicts.count(FAILS)}. At worst, with s = {s} and hi = {hi}, it runs at "
        f"{speedups[s, hi].text()} times the other's speed.",
    )


def phases_take_similar_time(shares: pd.DataFrame) -> Finding:
    """Test that FORWARD and BACKWARD take about the same time at s = 2."""
    table = analysis.share_table(shares, "seconds", shares["graphs"].max()).xs(2, level="s")
    ratio = ratio_of(analysis.backward_over_forward(table))
    return Finding(ratio.within(1 / ABOUT, ABOUT), f"BACKWARD takes {ratio.text('.1f')} times as long as FORWARD.")


def jacobian_dominates(shares: pd.DataFrame, measure: str) -> Finding:
    """Test that at s = 20 the Jacobian takes more flops, or more seconds, than any other instruction."""
    table = analysis.share_table(shares, measure, shares["graphs"].max()).xs(20, level="s")
    others = table.drop(columns="jacobian")
    lead = ratio_of(table["jacobian"] / others.max(axis=1))
    runner_up = others.mean().idxmax()
    itb = shares.query("s == 20 and instruction == 'adjoint' and graphs == graphs.max()")["executions"].mean()
    worth_in_steps = itb * (table["jacobian"] / table["adjoint"]).mean()
    at_the_papers_steps = "more" if worth_in_steps > _PAPERS_ITB else "less"
    return Finding(
        lead.within(least=1),
        f"The Jacobian takes {table['jacobian'].mean():.0%} of an epoch's {measure}. The largest other "
        f"instruction, {runner_up}, takes {others[runner_up].mean():.0%}. The ratio of the two is {lead.text()}. That "
        f"is at it_b = {itb:.1f}; the Jacobian costs as much as {worth_in_steps:.1f} steps of the adjoint. So at the "
        f"{_PAPERS_ITB} steps of the paper's Fig. 5, it would cost {at_the_papers_steps} than the adjoint.",
    )
