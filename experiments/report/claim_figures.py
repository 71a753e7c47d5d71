"""The figures and tables behind each claim. Each function adds one claim's to the page."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.image import AxesImage

from gnn_numba.engine.instructions import TABLE
from gnn_numba.instrumentation.fits import TAIL
from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from . import analysis

SIZES = {"N": "nodes N", "E": "arcs E", "NE": "nodes N, with E = 4N", "s": "state size s", "hi": "hidden units hi"}
"""The label of an axis, for each sweep."""


def add_cells(page: Page, scaling: pd.DataFrame) -> None:
    """Show flops ÷ bound for each row of Table 5.2, and tabulate the exponents."""
    rows = analysis.cells(scaling).query("repeat == 0")
    growth = analysis.growth(rows)
    steepest = growth.loc[growth.groupby("instruction")["growth"].idxmax()]
    steepest_sweep = steepest.set_index("instruction")["sweep"]
    names = [name for name in TABLE if name in set(rows["instruction"])]
    caption = (
        "Counted flops ÷ the cell of Table 5.2 for each instruction, in the sweep where that ratio grows fastest. A "
        "cell is an order of growth, without a constant. So a line that levels off passes at any height, which is "
        "that constant, and a line that keeps climbing fails."
    )
    with style.panels(2, 5, height=2.1) as (figure, axes):
        for k, model in enumerate(analysis.TABLE_MODELS):
            axes[0].plot([], [], color=style.GREY, label=model, **style.line(k))  # only for the legend
        for ax, name in zip(axes, names, strict=False):
            sweep = steepest_sweep.get(name, "E")
            for k, model in enumerate(analysis.TABLE_MODELS):
                line = rows[(rows["model"] == model) & (rows["sweep"] == sweep) & (rows["instruction"] == name)]
                ax.plot(line["size"], line["ratio"], color=style.colour(name), **style.line(k))
            ax.set_title(name, fontsize=8.5)
            ax.set(xlabel=SIZES[sweep], ylim=(0.7, 1.5 * max(rows["ratio"])))
            style.logarithmic(ax)
        for ax in axes[::5]:
            ax.set(ylabel="flops ÷ cell")
        page.figure("cells", figure, caption, "scaling")
    _add_exponents(page, scaling)


def _add_exponents(page: Page, scaling: pd.DataFrame) -> None:
    page.add(
        f"The exponents of each sweep (NE is N and E together), fitted to its {TAIL} largest sizes, as **bound / "
        "flops / seconds ± 95% interval**. Seconds can fall below the flops where a launch dominates, and rise above "
        f"them where the data leaves the cache. Data: {csv_link('exponents')}."
    )
    fits = analysis.exponents(scaling)
    fits = fits[fits["instruction"].isin(TABLE) & fits["model"].isin(analysis.TABLE_MODELS)]
    texts = []
    for row in fits.itertuples():
        seconds = f"{row.seconds_exponent:z.1f} ± {row.seconds_margin:.1f}"
        texts.append(f"{row.bound_exponent:z.2f} / {row.flops_exponent:z.2f} / {seconds}".replace("nan", "–"))
    table = fits.assign(text=texts).pivot_table(
        "text", index=["model", "instruction"], columns="sweep", aggfunc="first", sort=False
    )
    with page.folded("The exponents of every instruction"):
        page.table("exponents", table.reset_index())


def _draw_claimed_slope(ax: Axes, sizes: pd.Series, costs: pd.Series, power: int) -> None:
    """Draw size^power over the largest sizes, a little above the costs."""
    largest = np.unique(sizes)[-TAIL:]
    heights = 1.8 * costs.max() * (largest / largest[-1]) ** power
    ax.plot(largest, heights, label="the claimed slope (2 in s, else 1)", **style.BOUND)


def add_growth(page: Page, scaling: pd.DataFrame) -> None:
    """Show the flops and the time of whole epochs against each size."""
    epochs = analysis.epochs(scaling)
    epochs["milliseconds"] = 1000 * epochs["seconds"]
    measures = ["flops", "milliseconds"] if scaling["seconds"].notna().all() else ["flops"]
    sweeps = list(scaling["sweep"].unique())
    caption = (
        "Whole epochs against each size, with the others fixed. No line of flops should be steeper than the dashed "
        "one. Times can be, as where the data leaves the cache. "
        "The factored schedule is the nonlinear model without forming A. It saves arithmetic at large s, and costs "
        "more where nodes outnumber arcs."
    )
    with style.panels(len(measures), len(sweeps), height=2.4, sharex="col") as (figure, axes):
        for ax, (measure, sweep) in zip(axes, product(measures, sweeps), strict=True):
            rows = epochs[epochs["sweep"] == sweep]
            for model, line in rows.groupby("model", sort=False):
                ax.plot(line["size"], line[measure], **style.model(model))
            _draw_claimed_slope(ax, rows["size"], rows[measure], power=2 if sweep == "s" else 1)
            ax.set(xlabel=SIZES[sweep])
            if sweep == "N":
                ax.set(ylabel=f"{measure} per epoch")
            style.logarithmic(ax)
        page.figure("growth", figure, caption, "scaling")


def _draw_steps(ax: Axes, medians: pd.DataFrame) -> None:
    """Draw the steps that the loops took, and the two predictions of them."""
    forward, backward = style.colour("transition"), style.colour("adjoint")
    x = medians.index
    ax.plot(x, medians["itf_cold"], label="it_f, cold", color=forward, **style.line(0))
    ax.plot(x, medians["itf_warm"], label="it_f, warm", color=forward, **style.line(1))
    ax.plot(x, medians["itb"], label="it_b", color=backward, **style.line(0))
    ax.plot(x, medians["from_norm"], label="estimate from ‖A‖₁", **style.BOUND)
    ax.plot(x, medians["spectral"], label="estimate from the spectral radius", **{**style.BOUND, "linestyle": ":"})


def add_loops(page: Page, convergence: pd.DataFrame) -> None:
    """Show it_f and it_b against the tolerance, μ and the number of graphs."""
    rows = convergence.assign(
        from_norm=analysis.steps_for(convergence["tol"], convergence["jacobian_norm"]),
        spectral=analysis.steps_for(convergence["tol"], convergence["spectral_radius"]),
    )
    labels = {"tol": "tolerance", "mu": "μ", "graphs": "graphs of 20 nodes"}
    caption = (
        "Steps of trained models (medians over seeds). Both estimates are 1 + ln tol ÷ ln rate, for a cold start. "
        "‖A‖₁ limits the rate of the error summed over all nodes, and the spectral radius is the rate in the long "
        "run. Neither is a bound on the steps, as a loop stops only when every single node has settled."
    )
    with style.panels(2, 3, height=2.5, sharey=True) as (figure, axes):
        for ax, (model, sweep) in zip(axes, product(("nonlinear", "linear"), labels), strict=True):
            runs = rows[(rows["model"] == model) & (rows["sweep"] == sweep)]
            _draw_steps(ax, runs.groupby(sweep).median(numeric_only=True))
            ax.set(xlabel=labels[sweep])
            if sweep == "tol":
                ax.set(ylabel=f"{model}\nsteps")
            if sweep != "mu":
                style.logarithmic(ax, "x")
        style.logarithmic(axes[0], "y")
        page.figure("convergence", figure, caption, "convergence")


def _draw_training_run(column: np.ndarray, run: pd.DataFrame) -> None:
    """Draw t_R, ‖A‖₁ and the steps of each epoch in a column of three panels."""
    top, middle, bottom = column
    epochs = run["epoch"]
    top.plot(epochs, run["t_r"], color=style.colour("penalty_gradient"), linewidth=0.7)
    top.axhline(5, label="the claimed limits: t_R = 5, μ = 0.9", **style.BOUND)
    top.set_yscale("symlog", linthresh=5)
    top.set(ylim=(0, 250), yticks=[0, 5, 20, 200], yticklabels=["0", "5", "20", "200"])
    middle.plot(epochs, run["jacobian_norm"], color=style.colour("column_norms"), linewidth=0.7)
    middle.axhline(0.9, **style.BOUND)
    bottom.plot(epochs, run["itb"], color=style.colour("adjoint"), linewidth=0.7, label="it_b")
    bottom.plot(epochs, run["itf"], color=style.colour("transition"), linewidth=0.7, label="it_f, warm")
    bottom.set(xlabel="epoch")


def add_offenders(page: Page, penalty: pd.DataFrame) -> None:
    """Show one training run for each weight of the penalty."""
    runs = list(penalty.query("seed == 0").groupby("beta"))
    epochs = penalty.query("beta == 0").groupby("seed")["epoch"].max()
    ended_early = (epochs < penalty["epoch"].max()).sum()
    caption = (
        "The first seed's training in the setting of the paper's Fig. 5 (10 graphs of 20 nodes and 40 edges, s = 2, "
        "hi = 5), for each β. A run ends where a value is no longer finite. Without the penalty, the runs last "
        f"{epochs.min():,} to {epochs.max():,} epochs, and {ended_early} of {len(epochs)} end early."
    )
    with style.panels(3, len(runs), height=1.9, sharex=True, sharey="row") as (figure, axes):
        grid = axes.reshape(3, -1)
        for column, (beta, run) in zip(grid.T, runs, strict=True):
            _draw_training_run(column, run)
            column[0].set(title=f"β = {beta:g}")
        for ax, label in zip(grid[:, 0], ("t_R (nodes)", "‖A‖₁", "steps"), strict=True):
            ax.set(ylabel=label)
        for ax in grid[1:, 0]:
            style.logarithmic(ax, "y")
        page.figure("penalty", figure, caption, "penalty")


def add_penalty_cost(page: Page, scaling: pd.DataFrame) -> None:
    """Show the counted flops of the penalty gradient beside the paper's count."""
    rows = analysis.penalty_costs(scaling)
    panels = (  # the sweep, the column on the x axis, its label, and what the flops are divided among
        ("s", "size", SIZES["s"], "arc"),
        ("hi", "size", SIZES["hi"], "arc"),
        ("E", "degree", "mean out-degree of the offending nodes", "node"),
    )
    caption = (
        "The nonlinear model's penalty gradient. The paper's count should follow the cost of an arc (left, "
        "middle), but t_R counts nodes (right)."
    )
    with style.panels(1, 3) as (figure, axes):
        for ax, (sweep, x, xlabel, unit) in zip(axes, panels, strict=True):
            line = rows[rows["sweep"] == sweep]
            ax.plot(line[x], line[f"per_{unit}"], label="counted", color=style.colour("penalty_gradient"), marker="o")
            ax.plot(line[x], line["paper"], label="the paper's count", **style.BOUND)
            ax.set(xlabel=xlabel, ylabel=f"flops per offending {unit}")
            style.logarithmic(ax)
        page.figure("penalty-cost", figure, caption, "scaling")


def add_degrees(page: Page, degrees: pd.DataFrame) -> None:
    """Show the positional model's cost ÷ the nonlinear model's on each family of graphs."""
    ratios = analysis.positional_over_nonlinear(degrees).groupby("degrees", sort=False).median()
    heights = np.arange(len(ratios))[::-1]
    names = [f"{family}\nM = {slots:.0f}" for family, slots in ratios["max_in_degree"].items()]
    caption = (
        "The cost of an epoch of the positional model ÷ that of the nonlinear one, on three kinds of graph. "
        "Every node of the positional model pays for M slots, so its cost follows the largest in-degree."
    )
    with style.panels(height=2.2) as (figure, (ax,)):
        ax.axvspan(0.5, 2, color="#eeeeee", label="about the same")
        ax.axvline(1, **style.BOUND)
        for k, measure in enumerate(("flops", "seconds")):
            markers = style.line(k) | {"linestyle": "", "markersize": 8, "color": "black"}
            ax.plot(ratios[measure], heights + 0.1 - 0.2 * k, label=measure, **markers)
        ax.set(xlabel="positional ÷ nonlinear, for one epoch")
        ax.set(yticks=heights, yticklabels=names, ylim=(-0.5, len(ratios) - 0.5))
        style.logarithmic(ax, "x")
        page.figure("degrees", figure, caption, "degrees")


def _draw_ratio_grid(ax: Axes, grid: pd.DataFrame) -> AxesImage:
    """Draw a heat map of ratios by s (rows) and hi (columns), with the staircase beyond which hi > s."""
    image = ax.imshow(grid, cmap="PuOr", norm=LogNorm(1 / 8, 8), origin="lower", aspect="auto")
    for (row, column), ratio in np.ndenumerate(grid):
        is_pale = 0.3 < ratio < 3
        ax.text(column, row, f"{ratio:.2f}", ha="center", va="center", color="black" if is_pale else "white")
    stairs = np.repeat(np.arange(len(grid) + 1), 2)
    ax.plot(stairs[:-2] + 0.5, stairs[1:-1] - 0.5, label="hi > s to the right of this line", **style.BOUND)
    ax.set(xlabel=SIZES["hi"], xticks=range(grid.shape[1]), xticklabels=grid.columns)
    ax.set(ylabel=SIZES["s"], yticks=range(grid.shape[0]), yticklabels=grid.index)
    ax.grid(False)
    return image


def add_crossover(page: Page, crossover: pd.DataFrame) -> None:
    """Show where the linear model is faster than the nonlinear one, in each of two schedules."""
    ratios = analysis.nonlinear_over_linear(crossover)
    caption = (
        "The time of an epoch of the nonlinear model ÷ that of the linear one, for each s and hi. Above 1 "
        "(purple) the linear model is faster; the claim expects that everywhere right of the line."
    )
    with style.panels(1, 2, height=3.4) as (figure, axes):
        for ax, schedule in zip(axes, ("table", "factored"), strict=True):
            image = _draw_ratio_grid(ax, ratios.pivot(index="s", columns="hi", values=schedule))
            ax.set(title=f"{schedule} schedule")
        ticks = [1 / 8, 1 / 2, 1, 2, 8]
        colour_bar = figure.colorbar(image, label="nonlinear ÷ linear, in seconds", ticks=ticks, format="%.3g")
        colour_bar.minorticks_off()
        page.figure("crossover", figure, caption, "crossover")


def add_shares(page: Page, shares: pd.DataFrame) -> None:
    """Show each instruction's share of an epoch as s grows."""
    small, large = shares["graphs"].min(), shares["graphs"].max()
    panels = (("flops", large), ("seconds", large), ("seconds", small))
    tables = [100 * analysis.share_table(shares, measure, graphs).groupby("s").mean() for measure, graphs in panels]
    named = [name for name in style.largest_parts(pd.concat(tables)) if name != "others"]
    caption = (
        "Each instruction's share of real training epochs of the nonlinear model with hi = 5, as s grows. The "
        "right panel is the paper's own size, where launches take much of the time."
    )
    with style.panels(1, 3, sharey=True) as (figure, axes):
        for ax, (measure, graphs), table in zip(axes, panels, tables, strict=True):
            style.stacked_bars(ax, table[named].assign(others=100 - table[named].sum(axis=1)))
            ax.set(title=f"{measure}, {graphs} graphs", xlabel="share of an epoch (%)", xlim=(0, 100))
        axes[0].set(ylabel=SIZES["s"])
        axes[0].invert_yaxis()
        page.figure("shares", figure, caption, "shares")
