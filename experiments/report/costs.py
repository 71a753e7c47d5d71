"""The sections on costs beyond the claims: what the table hides, memory, the estimate, and speed."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from ..ours.roofline import TANH_FLOPS
from .claim_figures import SIZES

_ON_THE_ROOFLINE = (
    "transition",
    "adjoint",
    "jacobian",
    "column_norms",
    "transition_weight_gradient",
    "output",
    "output_state_gradient",
    "output_weight_gradient",
    "residual",
)


def add_hidden_work(page: Page, scaling: pd.DataFrame) -> None:
    """Add the section on the work that Table 5.2 leaves out, and on what the factored schedule saves."""
    rows = scaling.query("sweep == 's' and repeat == 0")
    flops = rows.pivot(index="size", columns=["model", "instruction"], values="flops")
    nonlinear = flops["nonlinear"]
    unlisted = nonlinear.reindex(columns=["column_norms", "residual", "update"])
    percent = 100 * unlisted.div(nonlinear.sum(axis=1), axis=0)
    together = percent.sum(axis=1)
    page.add(
        "The table has no row for finding the offending nodes (`column_norms`), for the stopping tests (`residual`) "
        f"or for the optimiser (`update`). Together they are {together.min():.1f}% to {together.max():.1f}% of the "
        "nonlinear model's flops in the sweep of s."
    )
    caption = (
        "The share of the flops that the table leaves out (left), and what the factored schedule saves (right), "
        "for the nonlinear model at degree 4. The factored schedule gets the same gradient without forming A, so "
        "its saving on the Jacobian and the adjoint grows with s. Its adjoint step goes through the hidden layer, "
        "which takes more flops than z·A at small s."
    )
    with style.panels(1, 2) as (figure, (left, right)):
        for name in percent:
            left.plot(percent.index, percent[name], label=name, color=style.colour(name), marker="o")
        left.set(title="work outside the table", xlabel=SIZES["s"], ylabel="share of an epoch's flops (%)")
        style.logarithmic(left)
        if "factored" in flops:
            for name in ("transition", "adjoint", "jacobian", "transition_weight_gradient"):
                saving = nonlinear[name] / flops["factored"][name]
                right.plot(flops.index, saving, label=name, color=style.colour(name), marker="o")
        right.axhline(1, label="no saving", **style.BOUND)
        right.set(title="where the table is not tight", xlabel=SIZES["s"], ylabel="table flops ÷ factored flops")
        style.logarithmic(right)
        page.figure("hidden", figure, caption, "scaling")


def add_memory(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on the peak memory of `fit`, measured and in closed form."""
    labels = {"N": SIZES["N"], "E": SIZES["E"], "s": SIZES["s"], "steps": "steps in each loop"}
    hollow_markers = {"linestyle": "", "fillstyle": "none", "markersize": 7}
    caption = (
        "Peak allocation of the graph and `fit`. The table schedule stores A, which takes s²E; the factored one "
        "does not. The last panel should be flat, since the gradient is implicit."
    )
    with style.panels(1, 4, sharey=True) as (figure, axes):
        for ax, sweep in zip(axes, labels, strict=True):
            for model, line in rows[rows["sweep"] == sweep].groupby("model", sort=False):
                ax.plot(line["size"], line["bytes"] / 1e6, **hollow_markers, **style.model(model))
                ax.plot(line["size"], line["predicted_bytes"] / 1e6, label="closed form", **style.BOUND)
            ax.set(xlabel=labels[sweep])
        axes[0].set(ylabel="peak memory (MB)")
        for ax in axes:
            style.logarithmic(ax)
        page.figure("memory", figure, caption, "memory")


def _draw_estimates(ax: Axes, rows: pd.DataFrame, measure: str, scale: float, unit: str, target: float) -> None:
    """Draw estimated against measured values, over the band in which they agree within the factor `target`."""
    ends = scale * np.array([rows[measure].min() / 1.3, rows[measure].max() * 1.3])
    ax.fill_between(ends, ends / target, ends * target, color="#eeeeee", label="target: 1.2× on memory, 1.5× on time")
    ax.plot(ends, ends, **style.BOUND)
    for model, runs in rows.groupby("model", sort=False):
        ax.plot(scale * runs[measure], scale * runs[f"predicted_{measure}"], linestyle="", **style.model(model))
    ax.set(xlabel=f"measured ({unit})", ylabel=f"estimated ({unit})")
    style.logarithmic(ax)


def add_estimates(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on how near `estimate` comes to real runs."""
    memory = rows["predicted_bytes"] / rows["bytes"]
    time = rows["predicted_seconds"] / rows["seconds"]
    page.add(
        f"On {len(rows)} runs whose shapes the calibration does not use, `estimate` gave {memory.min():.2f} to "
        f"{memory.max():.2f} times the growth of resident memory, and {time.min():.2f} to {time.max():.2f} times the "
        "seconds."
    )
    caption = "Estimates against runs in a fresh process. Points in the grey band meet the target."
    with style.panels(1, 2) as (figure, (left, right)):
        _draw_estimates(left, rows, "bytes", scale=1e-6, unit="MB", target=1.2)
        _draw_estimates(right, rows, "seconds", scale=1e3, unit="ms per epoch", target=1.5)
        page.figure("estimates", figure, caption, "estimates")


def _draw_roofline(ax: Axes, medians: pd.DataFrame, measure: str, peak: float, bandwidth: float) -> None:
    """Draw each instruction's Gflop/s against its flops per byte of a measure, under the roof of this bandwidth.

    The peak is in Gflop/s, and the bandwidth in GB/s. An instruction that moves few bytes stands at the right edge.
    """
    ridge = peak / bandwidth
    intensities = np.array([ridge / 100, ridge, 30 * ridge])
    ax.plot(intensities, np.minimum(intensities * bandwidth, peak), label="the roof", **style.BOUND)
    for name in _ON_THE_ROOFLINE:
        point = medians.loc[name]
        if point["bytes"] == 0:
            continue  # it is fused into the steps
        intensity = min(point["work"] / max(point[measure], 1), intensities[-1])
        speed = point["work"] / point["seconds"] / 1e9
        ax.plot(intensity, speed, linestyle="", marker="o", markersize=7, color=style.colour(name), label=name)


def _add_gain_from_threads(page: Page, rows: pd.DataFrame, roofs: pd.DataFrame) -> None:
    seconds = rows.groupby(["model", "repeat", "threads"])["seconds"].sum().unstack()  # a column for each count
    if 2 not in seconds:
        return
    gains = (seconds[1] / seconds[2]).groupby("model").agg(["median", "min", "max"])
    text = {model: f"{row['median']:.2f}× ({row['min']:.2f} to {row['max']:.2f})" for model, row in gains.iterrows()}
    machine = roofs.loc[2] / roofs.loc[1]
    page.add(
        f"Going from one thread to two speeds up an epoch {text['factored']} in the factored schedule and "
        f"{text['nonlinear']} in the table schedule (median and range). The machine's own peak rises "
        f"{machine['peak_flops']:.2f}×, and its bandwidth {machine['bandwidth']:.2f}×."
    )


def add_roofline(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on each instruction's speed against the machine's peak and bandwidths."""
    rows = rows.assign(work=rows["flops"] + TANH_FLOPS * rows["activations"])
    threads = rows["threads"].max()
    roofs = rows.groupby("threads")[["peak_flops", "bandwidth", "cache_bandwidth"]].median()
    peak, memory, cache = roofs.loc[threads] / 1e9
    on_all_threads = rows[rows["threads"] == threads]
    medians = on_all_threads.groupby(["model", "instruction"])[["work", "bytes", "memory_bytes", "seconds"]].median()
    titles = {"nonlinear": "table schedule", "factored": "factored schedule"}
    levels = [("bytes", cache, "flops per byte loaded or stored")]
    if rows["memory_bytes"].notna().any():
        levels.insert(0, ("memory_bytes", memory, "flops per byte from main memory"))
    caption = (
        "Each instruction's speed against its flops per byte, for the nonlinear model "
        f"({rows['nodes'].max():,} nodes of degree 8, s = 8, hi = 16) on {threads} threads. The roofs are {peak:.0f} "
        f"Gflop/s, {memory:.0f} GB/s from main memory, and {cache:.0f} GB/s of loads from the first-level cache. A "
        f"tanh counts as {TANH_FLOPS} flops. An instruction whose data stays in the caches stands at the right edge."
    )
    with style.panels(len(levels), 2, sharey=True) as (figure, axes):
        for ax, ((measure, bandwidth, label), model) in zip(axes, product(levels, titles), strict=True):
            _draw_roofline(ax, medians.loc[model], measure, peak, bandwidth)
            ax.set(title=titles[model], xlabel=label)
            style.logarithmic(ax)
        for ax in axes[::2]:
            ax.set(ylabel="Gflop/s")
        page.figure("roofline", figure, caption, "roofline")
    page.add(
        "Loads and stores are those of array elements in the kernels' source. Most are of weights and scratch panels "
        "that stay in the caches. The bytes from main memory, which only the full run gives, are the lines that the "
        "last level fetches when those loads and stores run through a simulation of this machine's caches."
    )
    _add_gain_from_threads(page, rows, roofs)


def _fastest_form(ratios: pd.Series, library: str) -> str:
    """The lowest of a library's ratios, with the name of that form, as in "2.4 (factored)"."""
    ratios = ratios.filter(regex=f"^{library}").dropna()
    if ratios.empty:
        return "–"
    form = ratios.idxmin().removeprefix(library).strip() or "per arc"
    return f"{ratios.min():.1f} ({form})"


def add_peers(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on the time of an epoch beside JAX and PyTorch."""
    keys = ["model", "shape", "N", "E", "s", "hi"]
    seconds = rows.pivot_table("seconds", index=[*keys, "repeat"], columns="implementation", sort=False)
    ours = seconds["gnn_numba"]
    ratios = seconds.div(ours, axis=0).groupby(keys, sort=False).median()
    milliseconds = (1000 * ours).groupby(keys, sort=False).median()
    table = milliseconds.map("{:.1f}".format).to_frame("ours (ms)")
    for library, name in (("jax", "JAX"), ("torch", "PyTorch")):
        table[f"the fastest {name} ÷ ours"] = [_fastest_form(row, library) for _, row in ratios.iterrows()]
    if "gnn_numba table" in ratios:
        table["our table schedule ÷ ours"] = ratios["gnn_numba table"].map("{:.1f}".format).replace("nan", "–")
    page.add(
        "One float32 epoch with 10 steps in each loop and 1% of the nodes above μ, after a check that the gradients "
        "agree. The nonlinear model's peers run per arc and factored, and PyTorch also under `torch.compile`; the "
        "table names the fastest form of each. All run in turns, and a ratio is the median over the turns. The odd "
        f"shape has power-law in-degrees. Data: {csv_link('peers')}."
    )
    page.table("peers", table.reset_index())


def add_solvers(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on the steps and flops of each solver."""
    means = rows.groupby(["data", "solver"], sort=False).mean()
    over_plain = means.div(means.xs("plain", level="solver"), level="data")
    table = {
        "cold it_f": means["itf_cold"].map("{:.1f}".format),
        "cold it_b": means["itb_cold"].map("{:.1f}".format),
        "cold flops ÷ plain": over_plain["flops_cold"].map("{:.2f}".format),
        "it_f in training": means["itf"].map("{:.1f}".format),
        "it_b in training": means["itb"].map("{:.1f}".format),
        "flops in training ÷ plain": over_plain["flops"].map("{:.2f}".format),
        "lowest loss ÷ plain": over_plain["loss"].map("{:.2f}".format),
    }
    page.add(
        "`plain` is the paper's iteration. `settling` leaves out the connected components "
        "that have settled, and starts z from the last epoch's. `gauss-seidel` also reads each neighbour's newest "
        "value. `anderson` starts z warm, and blends the last five steps; its own flops are included.",
        f"The default model is trained for {rows['epochs'].max()} epochs on {rows['nodes'].max():,} nodes, with each "
        "solver from the same weights. The cold figures are one epoch from zero, with the weights that `plain` "
        f"trained. Runs drift apart, so the training figures hold some chance. Means over {rows['seed'].nunique()} "
        f"seed(s). Data: {csv_link('solvers')}.",
    )
    page.table("solvers", pd.DataFrame(table).reset_index())
