"""The sections on depth: other gradients than the paper's, the course of the loops, and long chains."""

import pandas as pd
from matplotlib import ticker

from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from ..ours.gradients import CUT_SHORT, EXACT, TRUNCATED, UNROLLED
from ..ours.reach import LINEAR_ONLY_FROM, MOST_STEPS
from .rules import listed
from .verdicts import spread_text

SOLVED = 97
"""The accuracy in percent from which a length of chain counts as solved."""
_GRADIENTS = {
    TRUNCATED: {"color": "#E69F00", "marker": "s"},
    UNROLLED: {"color": "#0072B2", "marker": "o"},
    CUT_SHORT: {"color": style.GREY, "marker": "^", "linestyle": ":"},
}
_TASK_COLOURS = ("#0072B2", "#009E73", "#E69F00", "#999999", "#D55E00")
_FAINTEST = 1e-7  # the share of the largest value that float32 still resolves


def _add_costs_of_gradients(page: Page, costs: pd.DataFrame) -> None:
    exact = costs[costs["gradient"] == EXACT].iloc[0]
    panels = {"error": (1, "error of the gradient of F"), "flops": (1, "flops of an epoch"), "bytes": (1e-6, "peak MB")}
    caption = (
        "One epoch from a cold start at the weights of a trained model, on subgraph matching. The error is relative "
        "to the gradient at a tight fixed point. Truncated: x converges, and z takes k steps. Unrolled: x takes k "
        "steps, and the gradient goes back through them, so it is exact for that shallower model."
    )
    with style.panels(1, 3, height=2.6) as (figure, axes):
        for ax, (measure, (factor, label)) in zip(axes, panels.items(), strict=True):
            for gradient, look in _GRADIENTS.items():
                line = costs[costs["gradient"] == gradient]
                ax.plot(line["depth"], factor * line[measure].clip(lower=_FAINTEST), label=gradient, **look)
            ax.axhline(factor * exact[measure], label=f"exact, to tol = 0.001 ({exact['depth']} steps)", **style.BOUND)
            ax.set(xlabel="steps k", ylabel=label)
            style.logarithmic(ax)
        page.figure("gradients", figure, caption, "gradients")


def add_gradients(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on the three gradients' error, flops, memory and final accuracy."""
    costs = rows[rows["measure"] == "cost"]
    shares = costs.set_index(["gradient", "depth"])[["flops", "bytes"]]
    shares /= shares.loc[EXACT].iloc[0]
    deepest = costs["depth"][costs["gradient"] == UNROLLED].max()
    unrolled, cut_short = shares.loc[UNROLLED, deepest], shares.loc[CUT_SHORT, deepest]
    page.add(
        "The paper finds the gradient by a second loop at the fixed point, so that it need not keep the states of "
        "every round, as back-propagation through time does. With both made to take "
        f"{deepest} rounds, where this model needs {costs.loc[costs['gradient'] == EXACT, 'depth'].iloc[0]}, "
        f"going back through them takes {unrolled['flops'] / cut_short['flops']:.1f} times the flops "
        f"of the paper's way, and {unrolled['bytes'] / cut_short['bytes']:.1f} times the memory. At fewer rounds less "
        "memory is saved, as the figure shows. Stopping the second "
        f"loop after one step leaves {shares.loc[(TRUNCATED, 1), 'flops']:.0%} of an epoch's flops."
    )
    _add_costs_of_gradients(page, costs)
    runs = rows[rows["measure"] == "accuracy"]
    names = [
        EXACT if kind == EXACT else f"{kind}, k = {k}" for kind, k in zip(runs["gradient"], runs["depth"], strict=True)
    ]
    scores = runs.assign(gradient=names).pivot_table("test_score", "task", "gradient", spread_text, sort=False)
    page.add(
        f"The test score in percent after training with each gradient, over {runs['seed'].nunique()} seed(s). All "
        "other settings are the same: the default ones or, on chains, the first long-range ones."
    )
    page.table("gradients", scores.reset_index())


def add_traces(page: Page, rows: pd.DataFrame) -> None:
    """Add the section with the error of both loops against the step, and influence against hops."""
    page.add(
        "A loop's error falls by about the same factor in each step: the rate of contraction. That rate limits how far "
        "a label acts, but does not set it: where paths branch, one label's effect falls much faster with each hop. A "
        "directed chain has no cycles, so there a loop can keep its error until it reaches the end, and is then exact. "
        "Influence is a derivative, so it misses a label that saturated units pass on like a switch."
    )
    panels = {
        "forward": ("steps of FORWARD", "error of the states"),
        "backward": ("steps of BACKWARD", "error of the gradient at the states"),
        "influence": ("hops from the label to the output", "influence ÷ its largest"),
    }
    caption = (
        "Trained models, with the default settings unless the legend says otherwise. Errors are from `trace`, as "
        "shares of the fixed point's size. Influence is the mean size of the derivative of an output in a label, from "
        "`influence`. Values below float32's precision are not drawn. So a chain's line ends, or is missing, "
        "once its loop is exact."
    )
    with style.panels(1, 3, height=2.6, sharey=True) as (figure, axes):
        for ax, (curve, (xlabel, title)) in zip(axes, panels.items(), strict=True):
            lines = rows[rows["curve"] == curve].groupby("task", sort=False)
            for colour, (task, line) in zip(_TASK_COLOURS[-len(lines) :], lines, strict=True):
                heights = line["y"] / (line["y"].max() if curve == "influence" else 1)
                ax.plot(line["x"], heights.where(heights > _FAINTEST), label=task, color=colour, marker=".")
            ax.set(xlabel=xlabel, title=title)
            ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        style.logarithmic(axes[0], "y")
        page.figure("traces", figure, caption, "traces")


def _longest_solved(runs: pd.DataFrame) -> str:
    """The longest chains that the median seed solves, and the steps that it takes there."""
    medians = runs.fillna({"test_score": 0}).groupby("length")[["test_score", "itf"]].median()
    solved = medians[medians["test_score"] >= SOLVED]
    if solved.empty:
        return "none"
    missed = [str(length) for length in medians.index.difference(solved.index) if length < solved.index[-1]]
    exception = f" (but not {listed(missed)})" if missed else ""
    return f"{solved.index[-1]} nodes{exception}, at it_f = {solved['itf'].iloc[-1]:,.0f}"


def _chain_text(runs: pd.DataFrame) -> str:
    settled = runs.dropna(subset="test_score")
    texts = [f"{row.test_score:.0f} ({row.itf:,})" for row in settled.itertuples()]
    return ", ".join(texts + ["no fixed point"] * (len(runs) - len(settled)))


def add_reach(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on how long a chain the model can learn."""
    rows = rows.assign(arcs=rows["undirected"].map({False: "directed", True: "undirected"}))
    page.add(
        "In the chains of Gu et al. (2020), only the first node's label shows the class of all nodes, so chance is "
        "50%. The default penalty damps every hop. The long-range settings are those that `gnn-numba train --tune` "
        "tries on such graphs: no penalty, a tight tolerance and enough steps. Every model is scored at its fixed "
        f"point, with as many steps as that takes. A length counts as solved if the median seed reaches {SOLVED}%."
    )
    findings = []
    for arcs, runs in rows.groupby("arcs"):
        default, tuned = (_longest_solved(runs[runs["settings"] == name]) for name in ("default", "long-range"))
        findings.append(
            f"**The longest {arcs} chains that are solved,** of up to {runs['length'].max()} nodes. By the defaults: "
            f"{default}. By the long-range settings: {tuned}."
        )
    page.bullets(findings)
    page.add(
        "On an undirected chain a label spreads both ways, and the models that carry it far take many "
        f"steps. From {LINEAR_ONLY_FROM} nodes, the only long-range model that is tried is the linear one with "
        "μ = 0.999. The table gives each seed's test accuracy in percent, "
        f"and in brackets its it_f, out of at most {MOST_STEPS:,}. Data: {csv_link('reach')}."
    )
    cells = rows.groupby(["arcs", "length", "settings"])[["test_score", "itf"]].apply(_chain_text)
    page.table("reach", cells.unstack().reset_index())
