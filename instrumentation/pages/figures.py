"""The figures of a training run and of a trace."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnn_numba import InputError, storage
from gnn_numba.training.trainer import ALWAYS

from . import style


def _draw_losses(ax: Axes, history: pd.DataFrame, marker: str | None) -> None:
    row_counts = history.attrs.get("rows", {})  # a history that was read from a CSV file has none
    curves = (("loss", "training", "-", "black"), ("validation_loss", "validation", "--", style.GREY))
    for column, part, line_style, colour in curves:
        if column in history:
            known = history.dropna(subset=column)
            losses = known[column] / row_counts.get(part, 1)
            ax.plot(known["epoch"], losses, line_style, color=colour, marker=marker, label=f"{part} loss")
    if history["loss"].between(1e-300, 1e300).all():
        style.logarithmic(ax, "y")
    ax.set(ylabel="loss for each row" if row_counts else "loss, summed over rows")


def _draw_steps(ax: Axes, history: pd.DataFrame, marker: str | None) -> None:
    for column, label, instruction in (("itf", "it_f (warm start)", "transition"), ("itb", "it_b", "adjoint")):
        colour = style.colour(instruction)
        ax.plot(history["epoch"], history[column], color=colour, linewidth=0.8, marker=marker, label=label)
    ax.set(ylabel="steps", ylim=(0, None))


def _draw_offending_nodes(ax: Axes, history: pd.DataFrame, marker: str | None) -> None:
    ax.plot(history["epoch"], history["t_r"], color=style.colour("penalty_gradient"), linewidth=0.8, marker=marker)
    top = max(1, 1.05 * np.max(history["t_r"]))
    ax.set(ylabel="t_R (nodes above μ)", ylim=(0, top))


def _draw_flops(ax: Axes, history: pd.DataFrame) -> None:
    flops = history.filter(regex="^flops_").fillna(0)
    parts = style.largest_parts(flops.rename(columns=lambda name: name.removeprefix("flops_")))
    colours = [style.colour(name) for name in parts]
    ax.stackplot(history["epoch"], parts.T.to_numpy(float), labels=list(parts), colors=colours, linewidth=0)
    ax.yaxis.set_major_formatter(style.SHORT_NUMBERS)
    ax.set(ylabel="flops, by instruction")


def plot_history(history: pd.DataFrame, path: storage.PathLike | None = None) -> Figure:
    """Draw a training run, epoch by epoch.

    The panels show the losses, the steps of the two loops (it_f and it_b), and the number of nodes above μ (t_R).
    After `fit(costs=True)`, a fourth shows the flops of each instruction.

    Args:
        history: The table that `GNN.fit` returned, with a row for each epoch.
        path: A file to write the figure to. Its ending chooses the format: .png, .svg or .pdf.

    Returns:
        The Matplotlib figure.

    Raises:
        InputError: If `history` is not such a table or is empty, or if `path` has another ending.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from gnn_numba import GNN, Graph
        >>> from gnn_numba.instrumentation import plot_history
        >>> ring = Graph([[0, 1, 2], [1, 2, 0]], node_labels=[[0.0], [0.5], [1.0]])
        >>> history = GNN().fit(ring, [0.5, -0.5, 0.0], epochs=5)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "history.pdf")
        ...     figure = plot_history(history, path)
        ...     path.read_bytes()[:4]
        b'%PDF'
    """
    if not isinstance(history, pd.DataFrame) or not set(ALWAYS) <= set(history) or history.empty:
        raise InputError("history must be the table that fit returned, with at least one epoch")
    suffix = Path(path or "").suffix.lower().removeprefix(".")
    if path is not None and suffix not in style.FORMATS:
        endings = ", ".join(f".{each}" for each in style.FORMATS)
        raise InputError(f"{path} must end in one of {endings}")

    has_costs = "flops" in history
    marker = "o" if len(history) < 30 else None
    panels = style.panels(2, 2, height=2.6) if has_costs else style.panels(1, 3)
    with panels as (figure, axes):
        _draw_losses(axes[0], history, marker)
        _draw_steps(axes[1], history, marker)
        _draw_offending_nodes(axes[2], history, marker)
        if has_costs:
            _draw_flops(axes[3], history)
        for ax in axes:
            ax.set(xlabel="epoch")
        style.finish(figure)
        if path is not None:
            content = style.render(figure, [suffix])[suffix]
            with storage.replacing(path) as file:
                file.write(content)
    return figure


_LOOPS = {"forward": ("FORWARD: x", "transition"), "backward": ("BACKWARD: z", "adjoint")}


def plot_trace(table: pd.DataFrame) -> Figure:
    """Each loop's error and change, against the step and against the flops so far."""
    with style.panels(1, 2, sharey=True) as (figure, axes):
        for ax, column in zip(axes, ("step", "flops"), strict=True):
            for loop, rows in table.groupby("loop", sort=False):
                name, instruction = _LOOPS[loop]
                for k, measure in enumerate(("error", "change")):
                    heights = rows[measure].where(rows[measure] > 0)
                    look = style.line(k) | {"color": style.colour(instruction), "markevery": len(rows) // 30 + 1}
                    ax.plot(rows[column], heights, label=f"{name}, {measure}", **look)
        axes[0].set(xlabel="step", ylabel="share of the fixed point's size")
        axes[0].xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes[1].set(xlabel="flops so far")
        axes[1].xaxis.set_major_formatter(style.SHORT_NUMBERS)
        if (table["change"] > 0).any():
            style.logarithmic(axes[0], "y")
        style.finish(figure)
    return figure
