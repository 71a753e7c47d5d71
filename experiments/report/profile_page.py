"""The one-page report of `gnn-numba profile --out`."""

from pathlib import Path

import numpy as np
import pandas as pd

from gnn_numba import Dataset, Diagnosis
from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.folders import write_csv
from gnn_numba.instrumentation.pages.page import Page, literal

from ..runner import machine


def _add_figure(page: Page, table: pd.DataFrame) -> None:
    means = table.groupby("instruction", sort=False)[["flops", "bound", "seconds"]].mean()
    means = means[::-1]  # the first instruction goes on top
    heights = np.arange(len(means))
    colours = [style.colour(name) for name in means.index]
    positive = means.where(means > 0)  # a logarithmic axis has no zero
    caption = (
        "Each instruction's flops beside its bound, and its time. A bound holds up to a constant: about 2 for a "
        "forward pass, 5 for a gradient."
    )
    with style.panels(1, 2, height=3.6, sharey=True) as (figure, (left, right)):
        left.scatter(positive["flops"], heights, c=colours, zorder=3)
        left.plot(positive["bound"], heights, "k|", markersize=12, label="Table 5.2's bound")
        left.set(xlabel="flops", yticks=heights, yticklabels=means.index)
        style.logarithmic(left, "x")
        right.barh(heights, 1000 * means["seconds"].fillna(0), color=colours)
        right.set(xlabel="milliseconds")
        page.figure("profile", figure, caption, "profile")


def write_profile_page(
    folder: Path,
    name: str,
    summary: str,
    table: pd.DataFrame,
    filled: pd.DataFrame,
    dataset: Dataset,
    diagnosis: Diagnosis,
) -> None:
    """Write profile.csv and the report of a profile on the data set called `name`.

    `table` is what `profile` returned, and `filled` is Table 5.2 filled in from it, as text.
    """
    write_csv(folder / "profile.csv", table, digits=None)
    page = Page(f"Table 5.2 measured on {name}")
    page.add(literal(summary))
    page.table("profile", filled)
    _add_figure(page, table)
    page.add(
        "## Convergence with the weights at the start",
        f"From a cold start: {diagnosis.status} after {diagnosis.itf} steps. ‖A‖₁ = {diagnosis.jacobian_norm:.3g}, "
        f"and the spectral radius is {diagnosis.spectral_radius:.3g}. These nodes have the largest column norms:",
    )
    page.table("worst-nodes", diagnosis.worst_nodes.head(5).astype({"node": str, "column_norm": float}).round(4))
    page.add("## What was read")
    counts = ", ".join(f"{label.replace('_', ' ')}: {count:,}" for label, count in dataset.counts().items())
    page.bullets([literal(line) for line in (counts, *dataset.notes)])
    facts = ", ".join(f"{label} {value}" for label, value in machine().items())
    page.add(literal(f"Machine: {facts}."))
    page.write(folder)
