"""The claims on traffic from main memory, which are ours: their tests, their table and their figure.

Each function takes the rows of the experiment `traffic`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gnn_numba.instrumentation.formulas.bounds import TRAFFIC
from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from ..ours.roofline import TANH_FLOPS
from . import analysis
from .corrected import by_instruction, cell_texts
from .verdicts import INCONCLUSIVE, Finding, every, ratio_of

SHORTEST = 1e-3
"""The seconds below which an instruction's time is mostly that of its launches, and is left out."""
_ALL_FITS = Finding(INCONCLUSIVE, "In this run the data did not outgrow the cache.")


def _cells(traffic: pd.DataFrame) -> pd.DataFrame:
    """The rows from the small cache that have a bound, with a column `ratio`: traffic ÷ bound."""
    rows = traffic[(traffic["sweep"] != "NE") & (traffic["bound"] > 0) & (traffic["memory_bytes"] > 0)]
    return rows.assign(ratio=rows["memory_bytes"] / rows["bound"])


def _timed(traffic: pd.DataFrame) -> pd.DataFrame:
    """The rows of the timed sweep, each with its traffic, and with its `work`: flops, with those of tanh."""
    rows = traffic[traffic["sweep"] == "NE"]
    point = rows.groupby(["model", "size", "instruction"])
    rows = rows.assign(
        memory_bytes=point["memory_bytes"].transform("first"),
        work=rows["flops"] + TANH_FLOPS * rows["activations"],
    )
    return rows[(point["seconds"].transform("median") >= SHORTEST) & (rows["work"] > 0)]


def _from_memory(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows whose traffic is at least the size of the cache."""
    return rows[rows["memory_bytes"] >= rows["cache_bytes"].max()]


def bounds_hold(traffic: pd.DataFrame) -> Finding:
    """Test that no instruction's traffic grows faster than our bound on it."""
    growth = analysis.growth(_cells(traffic))
    if growth.empty:
        return _ALL_FITS
    worst = growth.loc[growth["growth"].idxmax()]
    return Finding(
        every(growth["verdict"]),
        f"The largest exponent of traffic ÷ bound is {worst['growth']:.2f}, that of {worst['instruction']} "
        f"({worst['model']}) in {worst['sweep']}.",
    )


def _scatter(ratios: pd.Series) -> float:
    """The root mean square of the logarithms of some ratios of predicted to measured seconds."""
    return float(np.sqrt(np.mean(np.log(ratios) ** 2)))


def _error_of_one_rate(rows: pd.DataFrame, measure: str) -> float:
    """The scatter of the seconds about the best multiple of a measure."""
    rates = rows["seconds"] / rows[measure]
    return _scatter(rates / np.exp(np.log(rates).mean()))


def _error_on_unseen_instructions(rows: pd.DataFrame, measures: Sequence[str]) -> float:
    """The scatter of each instruction's seconds about a sum of the measures, with rates fitted to the others."""
    from scipy.optimize import nnls

    per_second = rows[list(measures)].div(rows["seconds"], axis=0)
    per_second /= per_second.max().clip(lower=1)  # which only conditions the fit
    ratios = []
    for name in rows["instruction"].unique():
        unseen = rows["instruction"] == name
        rates, _ = nnls(per_second[~unseen].to_numpy(), np.ones((~unseen).sum()))
        ratios.append(per_second[unseen] @ rates)
    return _scatter(pd.concat(ratios).clip(lower=1e-9))


def _compare(ours: list[float], of_flops: list[float], name: str) -> Finding:
    """The finding that one error is the smaller, from both errors in each repeat."""
    ratio = ratio_of(np.maximum(ours, 1e-9) / np.maximum(of_flops, 1e-9))
    return Finding(
        ratio.within(most=1),
        f"The seconds are typically off by a factor of {np.exp(np.mean(ours)):.2f} from {name}, and of "
        f"{np.exp(np.mean(of_flops)):.2f} from flops alone. The ratio of the logarithms is {ratio.text()}.",
    )


def explains_time(traffic: pd.DataFrame) -> Finding:
    """Test that the seconds are nearer to a multiple of the traffic than to a multiple of the flops."""
    rows = _from_memory(_timed(traffic))
    if rows["instruction"].nunique() < 3:
        return _ALL_FITS
    repeats = [run for _, run in rows.groupby("repeat")]
    of_traffic = [_error_of_one_rate(run, "memory_bytes") for run in repeats]
    return _compare(of_traffic, [_error_of_one_rate(run, "work") for run in repeats], "traffic alone")


def adds_to_flops(traffic: pd.DataFrame) -> Finding:
    """Test that flops and traffic together predict the seconds of an unseen instruction better than flops do."""
    rows = _timed(traffic)
    if _from_memory(rows)["instruction"].nunique() < 3:
        return _ALL_FITS
    repeats = [run for _, run in rows.groupby("repeat")]
    of_both = [_error_on_unseen_instructions(run, ["work", "memory_bytes"]) for run in repeats]
    return _compare(of_both, [_error_on_unseen_instructions(run, ["work"]) for run in repeats], "both")


def _add_column(page: Page, traffic: pd.DataFrame) -> None:
    cells = _cells(traffic)
    if cells.empty:
        return
    page.add(
        "This is the column that Table 5.2 lacks: the floats that one execution fetches from main memory, as our bound "
        f"times the measured range of traffic ÷ bound, in a cache of {cells['cache_bytes'].max() / 1024:.0f} KB. The "
        "labels and the slots M are held fixed, and so are in the constants. B = 16 is the number of floats in a "
        "cache line, which is the least that a gathered state costs. While part of a gathered array still fits the "
        "cache, its ratio rises toward the constant, and the test of the exponent takes that for growth. Data: "
        f"{csv_link('traffic')}."
    )
    page.table("traffic", by_instruction(cell_texts(cells, lambda model, name: TRAFFIC[name][model])).reset_index())


def add_traffic(page: Page, traffic: pd.DataFrame) -> None:
    """Add the table of bounds on traffic, and the figure of seconds against flops and against traffic."""
    _add_column(page, traffic)
    rows = _timed(traffic)
    if _from_memory(rows).empty:
        return
    medians = rows.groupby(["instruction", "model", "size"], sort=False)[["work", "memory_bytes", "seconds"]].median()
    caption = (
        "The seconds of each instruction, model and size against its flops (left) and its traffic from main memory "
        f"(middle), on one thread with a last-level cache of {rows['cache_bytes'].max() / 2**20:.0f} MB. A measure "
        "that explained the seconds would put all points on a line of slope 1. Right: the time per flop against "
        "the traffic per flop. Traffic under 1 MB is not drawn."
    )
    with style.panels(1, 3, height=3.4) as (figure, (left, middle, right)):
        for name, points in medians.groupby("instruction", sort=False):
            dots = {"linestyle": "", "marker": "o", "markersize": 4, "color": style.colour(name)}
            fetched = points["memory_bytes"].where(points["memory_bytes"] >= 1e6)
            left.plot(points["work"] / 1e6, 1000 * points["seconds"], label=name, **dots)
            middle.plot(fetched / 1e6, 1000 * points["seconds"], **dots)
            right.plot(fetched / points["work"], 1e9 * points["seconds"] / points["work"], **dots)
        left.set(xlabel="millions of flops", ylabel="milliseconds")
        middle.set(xlabel="MB from main memory", ylabel="milliseconds")
        right.set(xlabel="bytes from main memory per flop", ylabel="nanoseconds per flop")
        for ax in (left, middle, right):
            style.logarithmic(ax)
        page.figure("traffic", figure, caption, "traffic")
