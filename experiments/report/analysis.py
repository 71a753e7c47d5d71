"""Tables derived from the experiments' rows, which the verdicts and the figures share.

An argument that is named after an experiment holds the rows of its CSV file.
"""

import numpy as np
import pandas as pd

from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.instrumentation.asymptotics import verdicts
from gnn_numba.instrumentation.fits import exponent

TABLE_MODELS = ("positional", "nonlinear", "linear")


def cells(scaling: pd.DataFrame) -> pd.DataFrame:
    """The rows that Table 5.2 bounds, with a column `ratio`: flops ÷ bound."""
    rows = scaling[scaling["model"].isin(TABLE_MODELS) & (scaling["bound"] > 0)]
    return rows.assign(ratio=rows["flops"] / rows["bound"])


def growth(bounded: pd.DataFrame) -> pd.DataFrame:
    """The `verdict`, and the exponent of the ratio, for each model, instruction and sweep in some rows of `cells`."""
    keys = ["model", "instruction", "sweep"]
    rows = []
    for key, group in bounded.groupby(keys, sort=False):
        ratios = group.groupby("size")["ratio"].mean()
        rows.append((*key, verdicts.growth(ratios), verdicts.stays_bounded(ratios)))
    return pd.DataFrame(rows, columns=[*keys, "growth", "verdict"]).dropna()


def exponents(scaling: pd.DataFrame) -> pd.DataFrame:
    """For each model, instruction and sweep, the exponents of the bound, the flops and the seconds."""
    rows = []
    for (model, instruction, sweep), group in scaling.groupby(["model", "instruction", "sweep"], sort=False):
        ratio = group["flops"] / group["bound"].where(group["bound"] > 0)
        seconds = exponent(group["size"], group["seconds"])
        row = {
            "model": model,
            "instruction": instruction,
            "sweep": sweep,
            "ratio_min": ratio.min(),
            "ratio_max": ratio.max(),
            "bound_exponent": exponent(group["size"], group["bound"]).value,
            "flops_exponent": exponent(group["size"], group["flops"]).value,
            "seconds_exponent": seconds.value,
            "seconds_margin": seconds.margin,
        }
        rows.append(row)
    return pd.DataFrame(rows)


def epochs(scaling: pd.DataFrame) -> pd.DataFrame:
    """The flops and seconds of whole epochs, as medians over the repeats."""
    totals = scaling.groupby(["model", "sweep", "size", "repeat"], sort=False)[["flops", "seconds"]].sum(min_count=1)
    return totals.groupby(["model", "sweep", "size"], sort=False).median().reset_index()


def penalty_costs(scaling: pd.DataFrame) -> pd.DataFrame:
    """The flops of the nonlinear model's penalty gradient for each offending arc and node, and the paper's count."""
    rows = scaling.query("model == 'nonlinear' and instruction == 'penalty_gradient' and repeat == 0 and t_r > 0")
    s, hi = rows["s"], rows["hi"]
    return rows.assign(
        per_arc=rows["flops"] / rows["offending_arcs"],
        per_node=rows["flops"] / rows["t_r"],
        degree=rows["offending_arcs"] / rows["t_r"],
        paper=2 * s**2 + 12 * s * hi + 10 * s**2 * hi + 4 * rows["C"],  # a BP is about 4 flops a weight
    )


def positional_over_nonlinear(degrees: pd.DataFrame) -> pd.DataFrame:
    """For each family of graphs and each seed, the positional model's flops and seconds ÷ the nonlinear model's."""
    wide = degrees.pivot(index=["degrees", "seed"], columns="model")
    columns = {
        "flops": wide["flops"]["positional"] / wide["flops"]["nonlinear"],
        "seconds": wide["seconds"]["positional"] / wide["seconds"]["nonlinear"],
        "max_in_degree": wide["slots"]["positional"],
    }
    families = degrees["degrees"].unique()  # in the order of the file
    return pd.DataFrame(columns).loc[families].reset_index()


def nonlinear_over_linear(crossover: pd.DataFrame) -> pd.DataFrame:
    """For each s and hi, the nonlinear model's seconds in each schedule ÷ the linear model's."""
    ratios = crossover.assign(
        table=crossover["nonlinear"] / crossover["linear"],
        factored=crossover["factored"] / crossover["linear"],
    )
    return ratios.groupby(["s", "hi"])[["table", "factored"]].median().reset_index()


def share_table(shares: pd.DataFrame, measure: str, graphs: int) -> pd.DataFrame:
    """Each instruction's share of an epoch (columns) for each s and seed (rows), on the set of so many graphs."""
    table = shares[shares["graphs"] == graphs].pivot(index=["s", "seed"], columns="instruction", values=measure)
    return table.div(table.sum(axis=1), axis=0)


def backward_over_forward(table: pd.DataFrame) -> pd.Series:
    """For each row of a `share_table`, the share of BACKWARD ÷ that of FORWARD."""
    phases = table.T.groupby(lambda name: INSTRUCTIONS[name].phase).sum()
    return phases.loc["BACKWARD"] / phases.loc["FORWARD"]


def steps_for(tol: pd.Series, rate: pd.Series) -> pd.Series:
    """The steps that an error needs to fall by the factor `tol`, at `rate` in each step, and one step to confirm it."""
    contracting = (rate > 0) & (rate < 1)
    return 1 + np.log(tol) / np.log(rate.where(contracting))
