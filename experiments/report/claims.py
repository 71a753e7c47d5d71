"""The eight claims of the paper's analysis, and the rule that turns measurements into a verdict on each.

A rule's docstring is printed in the report.
"""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from experiments.penalty import TOOLBOX_WEIGHT
from experiments.report import analysis
from gnn_numba.engine.instructions import TABLE
from instrumentation.scaling import exponent

HOLDS, CONDITION, FAILS, NOT_RUN = "holds", "holds with a condition", "fails", "not run"
Verdict = tuple[str, str]
SLACK = 0.15


def _about(ratio: float, factor: float = 2) -> bool:
    return 1 / factor <= ratio <= factor


def _names(rows: pd.DataFrame) -> str:
    return "; ".join(
        f"{name} ({', '.join(group['model'].unique())})" for name, group in rows.groupby("instruction", sort=False)
    )


def cells_bound(scaling: pd.DataFrame) -> Verdict:
    """A cell breaks if flops ÷ bound grows with an exponent above 0.15 in some sweep. The claim holds if none
    breaks, and with a condition if only the penalty gradient does and stops once it is counted per offending arc."""
    cells, broken = analysis.cells(scaling), []
    for (model, instruction, sweep), rows in cells.groupby(["model", "instruction", "sweep"], sort=False):
        if (growth := exponent(rows["size"], rows["ratio"]).value) > SLACK:
            per_arc = exponent(rows["size"], rows["ratio"] * rows["t_r"] / rows["offending_arcs"].clip(lower=1)).value
            broken.append(
                {"model": model, "instruction": instruction, "sweep": sweep, "growth": growth, "per_arc": per_arc}
            )
    count, rows = len(cells.groupby(["model", "instruction"])), pd.DataFrame(broken)
    if rows.empty:
        return HOLDS, f"In all {count} cells flops ÷ bound levels off, and it never exceeds {cells['ratio'].max():.1f}."
    worst = rows.loc[rows["growth"].idxmax()]
    evidence = (
        f"In {count - len(rows.groupby(['model', 'instruction']))} of {count} cells flops ÷ bound levels off. It "
        f"grows for {_names(rows)}, at worst as {worst['sweep']}^{worst['growth']:.2f}."
    )
    if ((rows["instruction"] == "penalty_gradient") & (rows["per_arc"] <= SLACK)).all():
        return CONDITION, f"{evidence} The condition is a bounded out-degree."
    return FAILS, evidence


def epoch_growth(scaling: pd.DataFrame) -> Verdict:
    """The claim fails if an epoch's flops have an exponent above 1.15 in N, E or hi, or if a table row that the paper
    does not name has one above 1.5 in s. If only rows that run the linear model's φ do, that is a condition."""
    epochs = analysis.epochs(scaling[scaling["model"].isin(analysis.TABLE_MODELS) & (scaling["sweep"] != "s")])
    growth = pd.Series(
        {key: exponent(rows["size"], rows["flops"]).value for key, rows in epochs.groupby(["sweep", "model"])}
    )
    fits = analysis.exponents(
        scaling[scaling["model"].isin(analysis.TABLE_MODELS) & scaling["instruction"].isin(TABLE)]
    )
    named = fits["instruction"].isin(["adjoint", "jacobian", "penalty_gradient"]) | (
        (fits["model"] == "linear") & (fits["instruction"] == "transition")
    )
    extra = fits[(fits["sweep"] == "s") & (fits["flops_exponent"] > 1.5) & ~named]
    evidence = (
        "An epoch's flops have exponents of at most "
        + ", ".join(f"{growth[sweep].max():.2f} in {sweep}" for sweep in ("N", "E", "hi"))
        + "."
    )
    evidence += f" Also quadratic in s: {_names(extra)}." if len(extra) else " No other row is quadratic in s."
    of_phi = (extra["model"] == "linear") & extra["instruction"].isin(["linear_setup", "transition_weight_gradient"])
    if growth.max() > 1 + SLACK or not of_phi.all():
        return FAILS, evidence
    return (
        (CONDITION, f"{evidence} The list is complete only if C_φ is read as growing with s².")
        if len(extra)
        else (HOLDS, evidence)
    )


def loops_converge(convergence: pd.DataFrame) -> Verdict:
    """Convergence is exponential if log max|Δ| against the step has a median R² of 0.95 or more in both loops. The
    claim holds if also, at tol = 10⁻³, nine in ten trained models need at most 15 steps from a cold start in both
    loops. It holds with a condition if that is true only of warm forward starts."""
    straight, rows = convergence[["forward_r2", "backward_r2"]].median().min(), convergence[convergence["tol"] == 1e-3]
    cold, warm = ((rows["itf_cold"] <= 15) & (rows["itb"] <= 15)).mean(), (rows["itf_warm"] <= 15).mean()
    evidence = (
        f"Median R² is {straight:.3f}. At tol = 10⁻³ the median it_f is {rows['itf_cold'].median():.0f} cold (at most "
        f"{rows['itf_cold'].max()}) and {rows['itf_warm'].median():.1f} warm, and it_b is {rows['itb'].median():.0f} "
        f"(at most {rows['itb'].max()}). {cold:.0%} of the models stay within 15 cold steps in both loops."
    )
    if not straight >= 0.95 or warm < 0.9:
        return FAILS, evidence
    return (HOLDS, evidence) if cold >= 0.9 else (CONDITION, f"{evidence} The condition is a warm start.")


def few_offenders(penalty: pd.DataFrame) -> Verdict:
    """With the β of the authors' toolbox (1000): t_R must be 0 in more than half of the epochs, and at most 5 in nine
    in ten of the others. One of the two gives a condition; neither fails."""
    t_r, free = penalty.loc[penalty["beta"] == TOOLBOX_WEIGHT, "t_r"], penalty.loc[penalty["beta"] == 0, "t_r"]
    zero, few = (t_r == 0).mean(), (t_r[t_r > 0] <= 5).mean() if t_r.any() else 1.0
    evidence = (
        f"t_R is 0 in {zero:.0%} of the epochs, and at most 5 in {few:.0%} of the others (largest {t_r.max()} of 200 "
        f"nodes). Without the penalty its median is {free.median():.0f}."
    )
    if (zero > 0.5) != (few >= 0.9):
        return CONDITION, evidence + (
            " It is small, but not usually 0." if few >= 0.9 else " It is usually 0, but not always small otherwise."
        )
    return HOLDS if zero > 0.5 else FAILS, evidence


def penalty_count(scaling: pd.DataFrame) -> Verdict:
    """The claim holds if the flops for one offending arc are within a factor of 3 of the paper's count at every s and
    hi, and the flops for one offending node grow with its out-degree (exponent above 0.5). The first alone
    gives a condition."""
    rows = analysis.penalty_costs(scaling)
    ratio, by_degree = rows["per_arc"] / rows["paper"], rows[rows["sweep"] == "E"]
    growth = exponent(by_degree["degree"], by_degree["per_node"]).value
    evidence = (
        f"An offending arc costs {ratio.min():.2f} to {ratio.max():.2f} times the paper's count. An offending node "
        f"costs that times its out-degree (exponent {growth:.2f}), which the table's cell leaves out."
    )
    return FAILS if not (
        _about(ratio.min(), 3) and _about(ratio.max(), 3)
    ) else HOLDS if growth > 0.5 else CONDITION, evidence


def positional_cost(degrees: pd.DataFrame) -> Verdict:
    """About the same means within a factor of 2, in flops and in seconds. The claim holds if that is so on regular
    and random graphs but not on power-law ones, with a condition if it is so on regular graphs, and otherwise fails."""
    ratios = analysis.positional_over_nonlinear(degrees)
    same = {name: _about(row["flops"]) and _about(row["seconds"]) for name, row in ratios.iterrows()}
    evidence = "Positional ÷ nonlinear, in flops and seconds: " + "; ".join(
        f"{row['flops']:.2f} and {row['seconds']:.2f} on {name} graphs (M = {row['max_in_degree']:.0f})"
        for name, row in ratios.iterrows()
    )
    if not same["regular"]:
        return FAILS, f"{evidence}."
    return (
        (HOLDS, f"{evidence}.")
        if same["random"] and not same["power-law"]
        else (CONDITION, f"{evidence}. The condition is near-equal in-degrees.")
    )


def linear_is_faster(crossover: pd.DataFrame) -> Verdict:
    """With 10 steps in each loop and the table schedule, the claim holds if the linear model's epoch is the shorter in
    nine in ten of the (s, hi) with hi > s, with a condition if in half of them, and otherwise fails."""
    rows = analysis.nonlinear_over_linear(crossover).query("hi > s")
    wins, lost = (rows["table"] > 1).mean(), rows[rows["table"] <= 1]
    evidence = (
        f"The linear model is faster in {wins:.0%} of the {len(rows)} settings with hi > s (nonlinear ÷ linear runs "
        f"from {rows['table'].min():.2f} to {rows['table'].max():.2f}), and beats the factored schedule in "
        f"{(rows['factored'] > 1).mean():.0%}."
    )
    if 0.5 <= wins < 0.9:
        return (
            CONDITION,
            f"{evidence} It is not faster at (s, hi) = "
            f"{', '.join(f'({row.s}, {row.hi})' for row in lost.itertuples())}.",
        )
    return HOLDS if wins >= 0.9 else FAILS, evidence


def epoch_shares(shares: pd.DataFrame) -> Verdict:
    """In seconds, on the larger copy of Fig. 5's setting (on the original, launches hide the kernels): BACKWARD must be
    within a factor of 2 of FORWARD at s = 2, and the Jacobian the longest instruction at s = 20. If one of the two
    is true, in seconds or in flops, the claim holds with a condition; if neither, it fails."""
    found, parts = {}, []
    for measure in ("seconds", "flops"):
        table = analysis.share_table(shares, measure, shares["graphs"].max())
        ratio, top = analysis.backward_over_forward(table)[2], table.loc[20].idxmax()
        found[measure] = (_about(ratio), top == "jacobian")
        lead = "the largest share" if top == "jacobian" else f"behind {top} with {table.loc[20, top]:.0%}"
        parts.append(
            f"In {measure}, BACKWARD is {ratio:.1f} times FORWARD at s = 2, and at s = 20 the Jacobian has "
            f"{table.loc[20, 'jacobian']:.0%}, {lead}."
        )
    if all(found["seconds"]):
        return HOLDS, " ".join(parts)
    true = [
        f"{what} in {measure}"
        for measure, pair in found.items()
        for what, ok in zip(("the balance", "the Jacobian's lead"), pair, strict=True)
        if ok
    ]
    return (
        (CONDITION, " ".join(parts) + f" Only this much is true: {', '.join(true)}.")
        if true
        else (FAILS, " ".join(parts))
    )


class Claim(NamedTuple):
    text: str
    source: str  # the experiment whose CSV file the rule reads
    rule: Callable[[pd.DataFrame], Verdict]


CLAIMS = (
    Claim("1. Each cell of Table 5.2 bounds its instruction", "scaling", cells_bound),
    Claim(
        "2. An epoch is linear in N, E and hi, and only four instructions are quadratic in s", "scaling", epoch_growth
    ),
    Claim("3. Both loops converge exponentially, in 5 to 15 steps", "convergence", loops_converge),
    Claim("4. t_R is 0 in most epochs, and otherwise 1 to 5", "penalty", few_offenders),
    Claim(
        "5. The penalty gradient costs about 2s² + 12s·hi + 10s²·hi and one BP for each arc", "scaling", penalty_count
    ),
    Claim(
        "6. Positional and nonlinear cost about the same, except where degrees vary widely", "degrees", positional_cost
    ),
    Claim("7. The linear model is faster than the nonlinear one when hi > s", "crossover", linear_is_faster),
    Claim("8. FORWARD and BACKWARD take similar time, and at s = 20 the Jacobian dominates", "shares", epoch_shares),
)


def verdicts(data: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = [
        (
            claim.text,
            *(
                claim.rule(data[claim.source])
                if claim.source in data
                else (NOT_RUN, f"It needs the {claim.source} experiment.")
            ),
        )
        for claim in CLAIMS
    ]
    return pd.DataFrame(rows, columns=["claim", "verdict", "evidence"])
